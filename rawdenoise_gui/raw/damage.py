"""Detecting the runs of 0x00 or 0xFF bytes that a failed copy leaves in the pixel data.

True black and saturated areas are stored as such runs too, so a run alone proves nothing. It is damage if the coding
cannot produce it, if it decodes to a stripe that no lens draws, or if the image has no flat area that it could encode.
"""

import io
import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rawdenoise_gui.raw.container import find_image_range, get_segments
from rawdenoise_gui.raw.frame import Frame
from rawdenoise_gui.raw.tags import Compression, Tag
from rawdenoise_gui.raw.tiff import Directory, get_integer

_BLOCK_BYTES = 256  # any run of a sector's 512 bytes contains a whole block
_MAX_PADDING_BYTES = 65_536  # before or after the pixels
_MIN_STRIPE_SAMPLES = 184
_BORDER_ROWS = 4  # at the top and bottom, where some sensors have blank rows
_JPEG_COMPRESSIONS = (6, Compression.JPEG, Compression.LOSSY_JPEG)  # CR2 has the old number
_HUFFMAN_COMPRESSIONS = (34713, 65535)  # Nikon's and Pentax's
_DHT, _SOS, _EOI = 0xFFC4, 0xFFDA, b"\xff\xd9"


class ByteRun(NamedTuple):
    start: int
    end: int
    value: int


def find_byte_runs(data: bytes) -> list[ByteRun]:
    """Return the runs of 0x00 and of 0xFF in the pixel data of a file, rounded inwards to blocks of 256 bytes."""
    start, end = find_image_range(io.BytesIO(data))
    start, runs = min(max(start, 0), len(data)), []
    count = max((end or len(data)) - start, 0) // _BLOCK_BYTES
    blocks = np.frombuffer(data, np.uint64, count * _BLOCK_BYTES // 8, start).reshape(count, _BLOCK_BYTES // 8)
    for value in (0x00, 0xFF):
        word = int.from_bytes(bytes([value]) * 8)
        flags = blocks[:, 0] == word
        flags[flags] = (blocks[flags] == word).all(1)
        runs += [ByteRun(first, last, value) for first, last in (start + _BLOCK_BYTES * _find_runs(flags)).tolist()]
    return runs


def has_erased_jpeg_data(data: bytes, image: Directory, runs: list[ByteRun]) -> bool:
    """Return whether a JPEG tile or strip of `image` holds a run that its coding cannot produce. Decodes nothing."""
    compression = get_integer(image, Tag.Compression)
    if compression not in _JPEG_COMPRESSIONS:
        return False
    # JPEG escapes each 0xFF. Zero bits repeat each table's first symbol, which is 0 if they encode a flat area.
    combine = any if compression == Compression.LOSSY_JPEG else all  # a lossless file may have an unused table
    for run, start, _ in _iter_segment_runs(image, runs):
        is_padding = data.find(_EOI, max(run.start - _BLOCK_BYTES - 2, start), run.start) >= 0
        symbols = list(_iter_first_symbols(data[start : min(run.start, start + 2048)]))
        if symbols and not is_padding and (run.value or combine(symbols)):
            return True
    return False


def has_erased_pixels(data: bytes, image: Directory, runs: list[ByteRun], frame: Frame) -> bool:
    """Return whether any of the `runs` in the file `data` is damage. `frame` is the decoded `image`."""
    if any(_has_stripe(frame, value) for value in {run.value for run in runs}):
        return True
    start, end = find_image_range(io.BytesIO(data))
    # The format does not say which bytes are pixels, or they are a preview's, or tiles are padded.
    if end - start < frame.pixels.size // 4 or Tag.TileOffsets in image:
        return False
    lengths = [run.end - run.start for run in runs if run.end - run.start > _MAX_PADDING_BYTES]
    if get_integer(image, Tag.Compression) in _HUFFMAN_COMPRESSIONS:
        inner_runs = (run for run, _, last in _iter_segment_runs(image, runs) if last - run.end >= _BLOCK_BYTES)
        lengths += [run.end - run.start for run in inner_runs]
    return bool(lengths) and max(lengths) > 4 * _count_flat_samples(frame)  # no sample takes more than 4 bytes


def _find_runs(flags: np.ndarray) -> np.ndarray:
    """Return the (start, end) indices of each run of true values in 1D `flags`."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def _iter_segment_runs(image: Directory, runs: list[ByteRun]) -> Iterator[tuple[ByteRun, int, int]]:
    """Yield each run that starts in a tile or strip, with that segment's start and end offsets."""
    offsets, lengths = get_segments(image)
    order = offsets.argsort()
    for run, rank in zip(runs, np.searchsorted(offsets[order], [run.start for run in runs], "right"), strict=True):
        if rank and run.start < (end := offsets[order[rank - 1]] + lengths[order[rank - 1]]):
            yield run, int(offsets[order[rank - 1]]), int(end)


def _iter_first_symbols(header: bytes) -> Iterator[int]:
    """Yield the symbol of the all-zero code in each Huffman table of a JPEG header."""
    offset = 2
    while offset + 4 <= len(header):
        marker, length = struct.unpack_from(">HH", header, offset)
        if marker == _SOS:
            return
        tables = header[offset + 4 : offset + 2 + length] if marker == _DHT else b""
        while len(tables) > 17:  # an identifier, 16 counts of codes, the symbols
            yield tables[17]
            tables = tables[17 + sum(tables[1:17]) :]
        offset += 2 + length


def _count_flat_samples(frame: Frame) -> int:
    """Count the samples, margins included, that start a horizontal run of 16 that repeat with the CFA cell."""
    period, count = frame.pattern.shape[1], 0
    for part in (frame.pixels, *(frame.passthrough.margins or ())):
        for top in range(0, len(part), 64):
            flat = part[top : top + 64, period:] == part[top : top + 64, :-period]
            for step in (1, 2, 4, 8):
                flat = flat[:, step:] & flat[:, :-step]
            count += int(np.count_nonzero(flat))
    return count


def _has_stripe(frame: Frame, byte: int) -> bool:
    """Return whether a run of the level that `byte` decodes to, in raster order, cannot be part of the scene."""
    level = frame.pixels.max() if byte else 0
    flags, width = (frame.pixels[_BORDER_ROWS:-_BORDER_ROWS] == level).ravel(), frame.pixels[0].size
    # No sensor records zeros across its pedestal, or twice its white level.
    is_impossible = level > 2 * frame.white if byte else frame.black.min() >= 8
    is_left_blank, is_right_blank = flags[::width].all(), flags[width - 1 :: width].all()

    def get_fraction(start: int, length: int) -> float:
        return np.count_nonzero(flags[start : start + length]) / length

    runs = 8 * _find_runs(flags[: len(flags) // 8 * 8].view(np.uint64) == 0x0101_0101_0101_0101)
    for start, end in runs[runs[:, 1] - runs[:, 0] >= _MIN_STRIPE_SAMPLES].tolist():
        start -= int(flags[max(start - 8, 0) : start][::-1].cumprod().sum())
        end += int(flags[end : end + 8].cumprod().sum())
        length = min(end - start, width)
        is_padding = (start % width == 0 and is_left_blank) or (end % width == 0 and is_right_blank)
        if is_impossible and (length == width or not is_padding):
            return True
        # Optics blur an edge over several rows. A band of whole rows may have a partly erased one on each side.
        gap, max_fraction = (width, 0.45) if length == width else (0, 0.2)
        if start < width + gap:
            continue
        above, below = get_fraction(start - width - gap, length), get_fraction(end + width + gap - length, length)
        if max(above, below) < max_fraction:
            # Generated images have bands of whole rows alone, which a failed copy seldom leaves.
            excess = max(get_fraction(start - width, width) - above, get_fraction(end, width) - below)
            if start % width or end % width or excess > 0.1:
                return True
    return False
