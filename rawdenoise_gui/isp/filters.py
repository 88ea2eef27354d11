"""Small filters over the last two axes of float32 arrays. A convolution's result is smaller by its kernel's extent."""

from collections.abc import Sequence

import numpy as np

from rawdenoise_gui.raw.frame import Region


def sum_shifts(values: np.ndarray, shifts: Sequence[int]) -> np.ndarray:
    """Add `values` to themselves at each of `shifts`: (1, 1) is the kernel [1, 2, 1], and (1, 2, 4) a box of 8."""
    (height, width), extent = values.shape[-2:], sum(shifts)
    flat = values.ravel()  # numpy is much faster on one run. Sums that wrap around a row are dropped at the end
    for stride in (width, 1):
        for shift in shifts:
            flat = _combine_shifted(np.add, flat, shift * stride)
    return flat.reshape(values.shape)[..., : height - extent, : width - extent]


def reduce_3x3(values: np.ndarray, operation: np.ufunc) -> np.ndarray:
    """Reduce each 3 × 3 window with `np.add`, `np.minimum` or `np.maximum`."""
    flat = values.ravel()
    for stride in (values.shape[-1], 1):
        pairs = _combine_shifted(operation, flat, stride)
        operation(pairs[: -2 * stride], flat[2 * stride :], out=pairs[: -2 * stride])
        flat = pairs
    return flat.reshape(values.shape)[..., :-2, :-2]


def clip_negatives(plane: np.ndarray, block_size: int = 24) -> np.ndarray:
    """Clip (height, width) values at 0, and keep each block's mean, if that is positive, by lowering the rest."""
    if plane.min() >= 0:
        return plane
    clipped, (rows, columns) = np.maximum(plane, 0), (np.arange(length) for length in plane.shape)
    before, after = (
        np.add.reduceat(np.add.reduceat(each, columns[::block_size], 1), rows[::block_size])
        for each in (plane, clipped)
    )
    clipped *= (before.clip(0) / after.clip(1e-30)).take(columns // block_size, 1).take(rows // block_size, 0)
    return clipped


def trim_border(values: np.ndarray, margin: int) -> np.ndarray:
    return values[..., margin : -margin or None, margin : -margin or None]


def pad_to_margin(values: np.ndarray, inner: Region, margin: int) -> np.ndarray:
    """Reflect `values` at their edges, until they extend `margin` beyond their part `inner` on every side."""
    bottom, right = values.shape[-2] - inner.top - inner.height, values.shape[-1] - inner.left - inner.width
    widths = [(margin - inner.top, margin - bottom), (margin - inner.left, margin - right)]
    return np.pad(values, [(0, 0)] * (values.ndim - 2) + widths, "reflect") if any(map(any, widths)) else values


def take_indices(values: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return `values` at the indices of their first two axes: a view, if both are consecutive."""
    values = values[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    for axis, indices in enumerate((rows, columns)):
        if (np.diff(indices) != 1).any():
            values = values.take(indices - indices.min(), axis)
    return values


def _combine_shifted(operation: np.ufunc, flat: np.ndarray, shift: int) -> np.ndarray:
    result = np.empty_like(flat)
    operation(flat[:-shift], flat[shift:], out=result[:-shift])
    result[-shift:] = 0
    return result
