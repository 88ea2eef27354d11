"""Locating and validating a RAW file's image data without decoding it."""

import io
import math
import os
import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.failures import require_regular_file
from rawdenoise_gui.raw.opcodes import check_lossy_opcodes
from rawdenoise_gui.raw.tags import Compression, Photometric, Tag
from rawdenoise_gui.raw.tiff import Directory, get_byte_order, get_integer, get_numbers, is_tiff, read_directories

MAX_PIXEL_COUNT = 500_000_000
TRUNCATED_MESSAGE = "the file is truncated or holds no image; copy it from the card again"
_CONVERT_ADVICE = "convert it with Adobe DNG Converter, without lossy compression, and open the DNG"
_OTHER_FORMATS = {b"\xff\xd8\xff": "a JPEG", b"\x89PNG": "a PNG", b"GIF8": "a GIF", b"RIFF": "a WebP image or a video"}
RW2_MAGIC = b"IIU\0"


def check_size(height: int, width: int) -> None:
    if height * width > MAX_PIXEL_COUNT:
        raise UserError(f"the image has {height * width / 1e6:.0f} MP, and the limit is {MAX_PIXEL_COUNT // 10**6} MP")


def find_raw_directory(directories: list[Directory]) -> Directory:
    """Return the largest directory that is not a preview, or an empty one."""

    def get_rank(directory: Directory) -> tuple[bool, bool, int]:
        return (
            get_integer(directory, Tag.NewSubfileType) == 0,
            get_integer(directory, Tag.PhotometricInterpretation) in (Photometric.CFA, Photometric.LINEAR_RAW),
            int(get_segments(directory)[1].sum()),
        )

    return max(directories, key=get_rank, default={})


def count_raw_images(directories: list[Directory]) -> int:
    """Return the number of full-size raw images, as in a pixel-shift DNG. Previews and masks do not count."""

    def get_format(directory: Directory) -> list[int]:
        tags = Tag.NewSubfileType, Tag.PhotometricInterpretation, Tag.ImageLength, Tag.ImageWidth
        return [get_integer(directory, tag) for tag in tags]

    return [*map(get_format, directories)].count(get_format(find_raw_directory(directories)))


def get_segments(directory: Directory) -> tuple[np.ndarray, np.ndarray]:
    """Return the byte offsets and lengths of an image's tiles or strips."""
    tiled = Tag.TileOffsets in directory
    offsets = get_numbers(directory, Tag.TileOffsets if tiled else Tag.StripOffsets).astype(np.int64)
    lengths = get_numbers(directory, Tag.TileByteCounts if tiled else Tag.StripByteCounts).astype(np.int64)
    return offsets[: len(lengths)], lengths[: len(offsets)]


def _find_rw2_range(directory: Directory) -> tuple[int, int]:
    """RW2 states no length, but most of its encodings store a fixed number of pixels in each 16 bytes."""
    width, height, bits, coding, start = (get_integer(directory, tag) for tag in (0x2, 0x3, 0xA, 0x2D, 0x118))
    per_block = {(5, 12): 10, (5, 14): 9, (6, 12): 14, (6, 14): 11, (7, 12): 10, (7, 14): 9}.get((coding, bits), 14)
    return start, start + (0 if coding > 7 else height * (width // per_block) * 16)


def _find_cr3_range(file: BinaryIO) -> tuple[int, int]:
    """Return the byte range of the `mdat` box."""
    start = 0
    while len(header := _read_at(file, start, 16)) == 16:
        length, name, long_length = struct.unpack(">I4sQ", header)
        length = long_length if length == 1 else length
        if name == b"mdat" or not 8 <= length < 2**48:
            return start + 16, start + length
        start += length
    return start, start + 16


def _find_crw_range(file: BinaryIO) -> tuple[int, int]:
    """A CRW ends with the offset of its heap table. If that is invalid, the range ends past the end of `file`."""
    size = file.seek(0, os.SEEK_END)
    (heap,), (table,) = (struct.unpack("<I", _read_at(file, offset, 4)) for offset in (2, size - 4))
    entry_count = int.from_bytes(_read_at(file, heap + table, 2), "little")
    if not entry_count or heap + table + 10 * entry_count + 6 > size:
        return 0, size + 1
    entries = struct.iter_unpack("<HII", _read_at(file, heap + table + 2, 10 * entry_count))
    return next(((heap + start, heap + start + length) for tag, length, start in entries if tag == 0x2005), (0, 0))


def _read_at(file: BinaryIO, offset: int, length: int) -> bytes:
    file.seek(offset)
    return file.read(length)


def find_image_range(file: BinaryIO) -> tuple[int, int]:
    """Return the (start, end) byte offsets of the sensor data, or (0, 0) if the format does not state them."""
    header = _read_at(file, 0, 108)
    if header.startswith(b"FUJIFILM") and len(header) == 108:
        start, length = struct.unpack(">II", header[100:])
        return start, start + length
    if header[4:12] == b"ftypcrx ":
        return _find_cr3_range(file)
    if header.startswith(b"II") and header[6:14] == b"HEAPCCDR":
        return _find_crw_range(file)
    directories = read_directories(file)
    if header.startswith(RW2_MAGIC) and directories:
        return _find_rw2_range(directories[0])
    offsets, lengths = get_segments(find_raw_directory(directories))
    return (int(offsets.min()), int((offsets + lengths).max())) if len(offsets) else (0, 0)


def read_without_sensor_data(path: Path) -> np.ndarray:
    """Return the file as uint8, with zeros for most of the sensor data, which is slow to read from a card."""
    require_regular_file(path)
    with path.open("rb") as file:
        data = np.zeros(file.seek(0, os.SEEK_END), np.uint8)
        start, end = find_image_range(file)
        start += 1 << 16  # RAF keeps tags at the start of its data
        for first, last in ((0, start), (end, len(data))) if start < end <= len(data) else ((0, len(data)),):
            file.seek(first)
            file.readinto(data[first:last].data)
    return data


def hide_invalid_pointers(data: bytes, main: Directory) -> bytes:
    """Hide an EXIF or GPS tag that points past the end of `data`, for which LibRaw would reject the whole file."""
    for tag in (Tag.ExifOffset, Tag.GPSInfo):
        if tag in main and (offset := get_integer(main, tag)) > len(data) - 6:
            entry = struct.pack(get_byte_order(data) + "HHII", tag, main[tag].field_type, 1, offset % 2**32)
            data = data.replace(entry, b"\xff\xff" + entry[2:], 1)
    return data


def check_container(data: bytes, directories: list[Directory]) -> None:
    """Raise `UserError` for files that LibRaw would reject without a cause, or decode to invalid pixels."""
    if not data:
        raise UserError("the file is empty")
    for magic, name in _OTHER_FORMATS.items():
        if data.startswith(magic):
            raise UserError(f"this is {name}, not a RAW file")
    if is_tiff(data) and not any(directories):
        raise UserError(TRUNCATED_MESSAGE)
    image = find_raw_directory(directories)
    check_size(get_integer(image, Tag.ImageLength), get_integer(image, Tag.ImageWidth))
    _check_compression(data, image, is_dng=bool(directories) and Tag.DNGVersion in directories[0])
    if find_image_range(io.BytesIO(data))[1] > len(data):
        raise UserError(TRUNCATED_MESSAGE)
    if any(get_integer(directory, Tag.Compression) == Compression.LOSSY_JPEG for directory in directories):
        try:
            for field in filter(None, (directory.get(Tag.OpcodeList2) for directory in directories)):
                check_lossy_opcodes(field.data)
        except (struct.error, ValueError) as error:
            raise UserError("the tone curve in OpcodeList2 is damaged; copy the file again") from error


def _check_compression(data: bytes, image: Directory, is_dng: bool) -> None:
    compression = get_integer(image, Tag.Compression)
    offsets, lengths = get_segments(image)
    if len(offsets) and data.startswith(b"\xff\x10\xff\x50", offsets[0]):  # JPEG XS
        raise UserError(f"Nikon's High Efficiency NEF cannot be decoded; {_CONVERT_ADVICE}")
    if not is_dng:
        return
    if compression == Compression.VC5:
        raise UserError(f"GoPro's GPR cannot be decoded; {_CONVERT_ADVICE}")
    if compression == Compression.JPEG_XL:
        raise UserError(
            "a JPEG XL DNG cannot be decoded; convert it with Adobe DNG Converter, set to Camera Raw 14.0 or earlier"
        )
    shape = (Tag.ImageLength, Tag.ImageWidth, Tag.SamplesPerPixel, Tag.BitsPerSample)
    if compression == Compression.NONE and 0 < lengths.sum() * 8 < math.prod(get_integer(image, t, 1) for t in shape):
        raise UserError(TRUNCATED_MESSAGE)
    # LibRaw leaves a tile black if it lacks the JPEG SOI marker.
    if compression == Compression.JPEG and not all(data.startswith(b"\xff\xd8", start) for start in offsets):
        raise UserError(TRUNCATED_MESSAGE)
    # libjpeg would print a warning for a tile without an EOI marker, and fill it with grey.
    ends = (data.rfind(b"\xff\xd9", start, start + length) for start, length in zip(offsets, lengths, strict=True))
    if compression == Compression.LOSSY_JPEG and -1 in ends:
        raise UserError(TRUNCATED_MESSAGE)
