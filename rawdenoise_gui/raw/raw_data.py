"""A frame's pixels as the strips or tiles of a DNG."""

import math
import os
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
lazy from imagecodecs import floatpred_encode

from rawdenoise_gui.raw import lossless_jpeg
from rawdenoise_gui.raw.frame import Frame, FrameKind
from rawdenoise_gui.raw.tags import FLOAT_SAMPLES, Compression, Tag
from rawdenoise_gui.raw.tiff import Directory, FieldType, TiffWriter, make_fields

_MAX_TILE_SIZE = 512  # pixels. Much smaller tiles spend much of their time in Python, which threads do not share
_FLOAT_PREDICTOR = 3


def get_storage_scale(frame: Frame) -> float:
    """Return the factor from `frame.pixels` to stored values: an integer, so that source values stay exact."""
    if frame.passthrough.float_scale:
        return 1 / frame.passthrough.float_scale
    return 65535 // frame.white or 65535 / frame.white


def get_sensor_shape(frame: Frame) -> tuple[int, int]:
    """Return (height, width) including the margins, which editors that crop by camera model need."""
    height, width = frame.pixels.shape[:2]
    margins = frame.passthrough.margins
    return (len(margins.top) + height + len(margins.bottom), margins.top.shape[1]) if margins else (height, width)


def _get_stored_rows(frame: Frame, start: int, row_count: int, width: int) -> np.ndarray:
    """Return stored sensor rows from `start`, zero-padded to `row_count` and `width`."""
    parts, is_float = [(0, 0, frame.pixels)], bool(frame.passthrough.float_scale)
    if margins := frame.passthrough.margins:
        top, left, (height, columns) = len(margins.top), margins.left.shape[1], frame.pixels.shape[:2]
        parts = [(0, 0, margins.top), (top, 0, margins.left), (top, left, frame.pixels)]
        parts += [(top, left + columns, margins.right), (top + height, 0, margins.bottom)]
    band = np.zeros((row_count, width, *frame.pixels.shape[2:]), np.float32 if is_float else np.uint16)
    scale = np.float32(get_storage_scale(frame))
    for top, left, part in parts:
        for first in range(max(start - top, 0), min(start + row_count - top, len(part)), 32):  # stays in the cache
            values = part[first : min(first + 32, start + row_count - top)] * scale
            if not is_float:
                np.rint(np.clip(values, 0, round(frame.white * get_storage_scale(frame)), out=values), out=values)
            band[top + first - start :, left:][: len(values), : values.shape[1]] = values
    return band


def _deflate_tile(tile: np.ndarray) -> bytes:
    return zlib.compress(floatpred_encode(np.ascontiguousarray(tile), axis=1).data, level=1)


def _get_tile_shape(frame: Frame) -> tuple[int, int]:
    """Return the (height, width), in multiples of 16, that cover the sensor with the least padding."""
    shape = get_sensor_shape(frame)
    # LibRaw misreads a tile that exceeds the image along either axis, or is exactly half as wide.
    height, width = (
        16 * min(math.ceil(length / math.ceil(length / _MAX_TILE_SIZE) / 16), max(length // 16, 1)) for length in shape
    )
    return height, width + 16 * (2 * width == shape[1])


def _encode_tile_row(frame: Frame, start: int) -> list[bytes]:
    height, width = _get_tile_shape(frame)
    columns = range(0, get_sensor_shape(frame)[1], width)
    band = _get_stored_rows(frame, start, height, len(columns) * width)
    tiles = (band[:, left : left + width] for left in columns)
    if frame.passthrough.float_scale:
        return [_deflate_tile(tile) for tile in tiles]
    # As two components, a Bayer pixel is predicted from the last one of its own colour.
    components = 2 if frame.kind is FrameKind.MOSAIC else np.atleast_3d(band).shape[2]
    return [lossless_jpeg.encode_tile(tile.reshape(height, -1), components) for tile in tiles]


def _iter_encoded_tiles(frame: Frame) -> Iterator[bytes]:
    starts = range(0, get_sensor_shape(frame)[0], _get_tile_shape(frame)[0])
    with ThreadPoolExecutor(min(os.process_cpu_count() or 1, 8), "dng") as pool:
        for row in pool.map(lambda start: _encode_tile_row(frame, start), starts):
            yield from row


def write_raw_data(writer: TiffWriter, frame: Frame, compress: bool) -> Directory:
    """Write the pixels, and return the tags of their layout and compression."""
    height, width = get_sensor_shape(frame)
    samples, is_float = np.atleast_3d(frame.pixels).shape[2], bool(frame.passthrough.float_scale)
    shorts = {Tag.SamplesPerPixel: [samples], Tag.BitsPerSample: [32 if is_float else 16] * samples}
    longs = {Tag.ImageWidth: [width], Tag.ImageLength: [height]}
    if is_float:
        shorts[Tag.SampleFormat] = [FLOAT_SAMPLES] * samples
    if compress:
        segments = [(writer.add(tile), len(tile)) for tile in _iter_encoded_tiles(frame)]
        longs[Tag.TileLength], longs[Tag.TileWidth] = ([length] for length in _get_tile_shape(frame))
        longs[Tag.TileOffsets], longs[Tag.TileByteCounts] = map(list, zip(*segments, strict=True))
        shorts[Tag.Compression] = [Compression.DEFLATE if is_float else Compression.JPEG]
        if is_float:
            shorts[Tag.Predictor] = [_FLOAT_PREDICTOR]
    else:
        starts = range(0, height, _MAX_TILE_SIZE)
        bands = (_get_stored_rows(frame, start, min(_MAX_TILE_SIZE, height - start), width) for start in starts)
        offsets = [writer.add(band.astype(writer.order + band.dtype.char, copy=False).data) for band in bands]
        length = writer.file.tell() - offsets[0]
        longs |= {Tag.RowsPerStrip: [height], Tag.StripOffsets: offsets[:1], Tag.StripByteCounts: [length]}
        shorts[Tag.Compression] = [Compression.NONE]
    return make_fields(FieldType.SHORT, shorts | {Tag.PlanarConfiguration: [1]}) | make_fields(FieldType.LONG, longs)
