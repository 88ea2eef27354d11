"""A DNG's opcode lists, and the gain maps among them."""

import math
import struct
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rawdenoise_gui.raw.frame import Frame, FrameKind, GainMap, Region

WARP_RECTILINEAR = 1
FIX_VIGNETTE_RADIAL = 3
FIX_BAD_PIXELS_CONSTANT = 4
FIX_BAD_PIXELS_LIST = 5
MAP_POLYNOMIAL = 8
GAIN_MAP = 9
_GAIN_MAP_HEADER = struct.Struct(">10I4dI")
_MAX_OPCODE_COUNT = 256
_MAX_GAIN_MAP_SIZE = 1024  # points along one axis
_MAX_GAIN = 1000


class Opcode(NamedTuple):
    code: int
    version: int
    flags: int
    parameters: bytes


def parse_opcodes(data: bytes) -> list[Opcode]:
    """Raises `struct.error` or `ValueError` for a damaged list."""
    opcodes, offset, (count,) = [], 4, struct.unpack_from(">I", data)
    if count > _MAX_OPCODE_COUNT:
        raise ValueError(f"expected at most {_MAX_OPCODE_COUNT} opcodes, got {count}")
    for _ in range(count):
        code, version, flags, length = struct.unpack_from(">4I", data, offset)
        opcodes.append(Opcode(code, version, flags, *struct.unpack_from(f"{length}s", data, offset + 16)))
        offset += 16 + length
    return opcodes


def pack_opcodes(opcodes: list[Opcode]) -> bytes:
    packed = (struct.pack(">4I", *opcode[:3], len(opcode.parameters)) + opcode.parameters for opcode in opcodes)
    return struct.pack(">I", len(opcodes)) + b"".join(packed)


def check_lossy_opcodes(data: bytes) -> None:
    """Raise `struct.error` or `ValueError` unless a lossy DNG's OpcodeList2 is sound.

    LibRaw builds the tone curves from it, and trusts each count and length: a wrong one costs minutes, or the colours.
    """
    for parameters in (opcode.parameters for opcode in parse_opcodes(data) if opcode.code == MAP_POLYNOMIAL):
        plane, degree = struct.unpack_from(">16xI12xI", parameters)
        coefficients = np.frombuffer(parameters, ">f8", offset=36).tolist()
        if plane > 3 or degree > 8 or len(coefficients) != degree + 1 or not all(abs(c) < 1e6 for c in coefficients):
            raise ValueError(f"invalid polynomial of degree {degree} for plane {plane}: {coefficients[:9]}")


def parse_gain_map(opcode: Opcode, height: int, width: int, is_after_demosaicing: bool = False) -> GainMap:
    """Raises `struct.error` or `ValueError` for a damaged map."""
    header = _GAIN_MAP_HEADER.unpack_from(opcode.parameters)
    top, left, bottom, right, plane, planes, row_pitch, column_pitch, rows, columns = header[:10]
    row_spacing, column_spacing, row_origin, column_origin, map_planes = header[10:]
    gains = np.frombuffer(opcode.parameters, ">f4", offset=_GAIN_MAP_HEADER.size).reshape(rows, columns, map_planes)
    # Comparisons with NaN are false, so these bounds also exclude it.
    has_valid_grid = all(abs(value) < 1000 and not 0 < abs(value) < 1e-30 for value in header[10:14])
    if not (gains.size and row_pitch and column_pitch and has_valid_grid and max(rows, columns) <= _MAX_GAIN_MAP_SIZE):
        raise ValueError(f"a gain map needs a bounded grid and a positive pitch, got the header {header}")
    if not (np.isfinite(gains).all() and np.abs(gains).max() < _MAX_GAIN):
        raise ValueError(f"a gain map needs finite gains below {_MAX_GAIN}")
    return GainMap(
        area=Region(top, left, bottom - top, right - left) if bottom > top else Region(0, 0, height, width),
        pitch=(row_pitch, column_pitch),
        planes=range(plane, plane + planes),
        # The map's coordinates are fractions of the image, in which a pixel's centre lies at +0.5.
        origin=(row_origin * height - 0.5, column_origin * width - 0.5),
        spacing=(row_spacing * height or 1.0, column_spacing * width or 1.0),
        gains=gains.astype(np.float32),
        is_after_demosaicing=is_after_demosaicing,
    )


def sample_gain_maps(frame: Frame, rows: np.ndarray, columns: np.ndarray) -> np.ndarray | None:
    """Return float32 (rows, columns, colours) gains at coordinates of `frame.pixels`, or None without gain maps.

    The two greens of a Bayer sensor have a map each, and get their mean.
    """
    if not frame.gain_maps:
        return None
    rows, columns = np.asarray(rows) + frame.origin[0], np.asarray(columns) + frame.origin[1]
    weights = {
        m: (_get_interpolation_weights(m, rows, axis=0), _get_interpolation_weights(m, columns, axis=1))
        for m in frame.gain_maps
    }
    total = np.zeros((len(frame.colours), len(rows), len(columns)), np.float32)
    for colour in range(len(frame.colours)):
        sites = Counter(_iter_site_maps(frame, colour))
        for maps, count in sites.items():
            gains = (1 + weights[m][0] @ (m.gains[..., plane] - 1) @ weights[m][1].T for m, plane in maps)
            total[colour] += math.prod(gains, start=count / sites.total())
    return np.moveaxis(total, 0, -1)


def _get_interpolation_weights(gain_map: GainMap, coordinates: np.ndarray, axis: int) -> np.ndarray:
    """Return (coordinates, map points) weights for linear interpolation, which are zero outside the map's area."""
    count, start = gain_map.gains.shape[axis], gain_map.area[axis]
    position = np.clip((coordinates - gain_map.origin[axis]) / gain_map.spacing[axis], 0, count - 1)
    margin = gain_map.pitch[axis]  # a colour's map starts at that colour's first pixel
    inside = (coordinates > start - margin) & (coordinates < start + gain_map.area[axis + 2] + margin - 1)
    return (np.maximum(1 - np.abs(position[:, None] - np.arange(count)), 0) * inside[:, None]).astype(np.float32)


def _iter_site_maps(frame: Frame, colour: int) -> Iterator[tuple[tuple[GainMap, int], ...]]:
    """For each site of `colour` in the CFA cell, yield the (gain map, plane) pairs that apply to it."""
    by_colour = [m for m in frame.gain_maps if m.is_after_demosaicing or frame.kind is FrameKind.LINEAR]
    pairs = [(m, min(colour - m.planes.start, m.gains.shape[2] - 1)) for m in by_colour if colour in m.planes]
    if frame.kind is FrameKind.LINEAR:
        yield tuple(pairs)
        return
    by_site = [m for m in frame.gain_maps if m not in by_colour]
    for site in np.argwhere(frame.pattern == colour) + frame.origin:
        yield (*pairs, *((m, 0) for m in by_site if not np.any((site - m.area[:2]) % m.pitch)))
