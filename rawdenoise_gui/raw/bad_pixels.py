"""Repairing the pixels that a file marks as bad. They hold no signal, so no strength may bring them back."""

import struct

import numpy as np

from rawdenoise_gui.raw.frame import Region
from rawdenoise_gui.raw.opcodes import FIX_BAD_PIXELS_CONSTANT, FIX_BAD_PIXELS_LIST, Opcode

_RADIUS = 4  # pixels: reaches the same colour on both sides of two adjacent bad columns
_MAX_BAD_FRACTION = 1 / 16
_CHUNK_PIXELS = 16_384
_OFFSETS = np.mgrid[-_RADIUS : _RADIUS + 1, -_RADIUS : _RADIUS + 1].reshape(2, 1, -1)
_WEIGHTS = np.square(_OFFSETS).sum(0).clip(1).astype(np.float32) ** -2  # the nearest neighbours dominate


def find_marked_pixels(sensor: np.ndarray, value: float) -> np.ndarray:
    """Return the (height, width) mask of pixels that equal `value`; empty if so many do that it is clipped signal."""
    mask = sensor == value if sensor.ndim == 2 else (sensor == value).all(2)
    return mask if np.count_nonzero(mask) <= _MAX_BAD_FRACTION * mask.size else np.zeros_like(mask)


def find_bad_pixels(opcodes: list[Opcode], sensor: np.ndarray, linearisation: np.ndarray) -> np.ndarray:
    """Return the (height, width) mask of the pixels that `opcodes` mark on the whole, linearised `sensor`.

    `linearisation` is the DNG's table, or empty. Raises `struct.error` or `ValueError` for a damaged opcode.
    """
    mask, bounds, area = np.zeros(sensor.shape[:2], bool), Region(0, 0, *sensor.shape[:2]), 0
    for parameters in {opcode.parameters[:4] for opcode in opcodes if opcode.code == FIX_BAD_PIXELS_CONSTANT}:
        (value,) = struct.unpack(">I", parameters)
        value = linearisation[min(value, len(linearisation) - 1)] if len(linearisation) else value
        mask |= find_marked_pixels(sensor, value)
    for parameters in (opcode.parameters for opcode in opcodes if opcode.code == FIX_BAD_PIXELS_LIST):
        _, point_count, rectangle_count = struct.unpack_from(">3I", parameters)
        if len(parameters) != 12 + 8 * point_count + 16 * rectangle_count:
            raise ValueError(f"{len(parameters)} bytes cannot be {point_count} points and {rectangle_count} rectangles")
        values = np.frombuffer(parameters, ">u4", offset=12)
        points = values[: 2 * point_count].reshape(-1, 2)
        mask[*points[(points < mask.shape).all(1)].T] = True
        for top, left, bottom, right in values[2 * point_count :].reshape(-1, 4).tolist():
            if region := Region(top, left, bottom - top, right - left).intersect(bounds):
                if (area := area + region.height * region.width) > _MAX_BAD_FRACTION * mask.size:
                    raise ValueError(f"the bad rectangles cover more than {_MAX_BAD_FRACTION:.0%} of the sensor")
                mask[region.slices] = True
    return mask


def repair_bad_pixels(pixels: np.ndarray, pattern: np.ndarray, mask: np.ndarray) -> None:
    """In place, replace each pixel under the 2D `mask` by a weighted mean of good neighbours of its own colour.

    A pixel with no good neighbour within 4 pixels keeps its value.
    """
    (height, width), planes, indices = mask.shape, np.atleast_3d(pixels), np.flatnonzero(mask)
    for start in range(0, len(indices), _CHUNK_PIXELS):
        y, x = np.divmod(indices[start : start + _CHUNK_PIXELS], width)
        rows, columns = (y[:, None] + _OFFSETS[0]).clip(0, height - 1), (x[:, None] + _OFFSETS[1]).clip(0, width - 1)
        colours = pattern[rows % pattern.shape[0], columns % pattern.shape[1]]
        weights = _WEIGHTS * ((colours == colours[:, [_WEIGHTS.size // 2]]) & ~mask[rows, columns])
        totals = weights.sum(1, keepdims=True)
        values = np.einsum("pn,pnc->pc", weights, planes[rows, columns]) / np.maximum(totals, 1e-9)
        planes[y, x] = np.where(totals > 0, values if pixels.dtype.kind == "f" else np.rint(values), planes[y, x])
