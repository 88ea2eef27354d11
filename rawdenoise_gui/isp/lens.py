"""Applying a lens profile and gain maps to float32 planes (planes, rows, columns).

Planes cover a region of the frame, with one sample for every `step` by `step` pixels.
"""

from collections.abc import Sequence

import numpy as np
lazy import torch

from rawdenoise_gui.raw.frame import Frame, Region
from rawdenoise_gui.raw.lens_profile import RadialModel
from rawdenoise_gui.raw.opcodes import sample_gain_maps

_KERNEL_RADIUS = 3  # samples: bicubic interpolation's 2, and 1 for extremes between the probed points


def apply_gains(
    planes: np.ndarray, colours: Sequence[int], frame: Frame, vignetting: RadialModel | None, region: Region, step: int
) -> None:
    """Multiply `planes`, whose indices into `frame.colours` are `colours`, by the gain maps and `vignetting`."""
    rows, columns = _get_sample_centres(region, step)
    if (gains := sample_gain_maps(frame, rows, columns)) is not None:
        for plane, colour in zip(planes, colours, strict=True):
            plane *= gains[..., colour]
    if vignetting:
        y, x = _normalise_coordinates(vignetting, rows, columns)
        table_size = 4096
        radii = np.sqrt(np.linspace(0, 1, table_size))
        table = np.interp(radii, np.linspace(0, 1, len(vignetting.values)), vignetting.values).astype(np.float32)
        planes *= table.take((y * y * table_size + x * x * table_size).astype(np.intp), mode="clip")


def find_source_region(warp: RadialModel, region: Region, bounds: Region, step: int = 1, multiple: int = 1) -> Region:
    """Return the part of `bounds` that `warp_planes` reads for `region`, with edges at multiples of `multiple`."""
    rows, columns = (np.linspace(extent.start, extent.stop - 1, 33) for extent in region.slices)
    offsets = np.array([_warp_coordinates(warp, values, rows, columns) for values in warp.values])
    positions = offsets.swapaxes(0, 1).reshape(2, -1) * warp.unit + np.array(warp.centre)[:, None]
    limits = np.array(bounds[2:]) // multiple
    starts = ((positions.min(1) - _KERNEL_RADIUS * step) // multiple).clip(0, limits - 1)
    stops = ((positions.max(1) + _KERNEL_RADIUS * step) // multiple + 1).clip(starts + 1, limits)
    return Region(*(int(value) * multiple for value in (*starts, *(stops - starts))))


def compute_max_displacement(warp: RadialModel) -> int:
    """Return a bound, in pixels, on the distance between a corrected pixel and those that it is interpolated from."""
    radii = np.linspace(0, 1, 33)
    radial = abs(radii * (np.polynomial.polynomial.polyval(radii**2, warp.values[:, :4].T) - 1)).max()
    return int((radial + 3 * abs(warp.values[:, 4:]).sum(1).max()) * warp.unit) + _KERNEL_RADIUS


def warp_planes(
    planes: np.ndarray, colours: Sequence[int], warp: RadialModel, source: Region, target: Region, step: int = 1
) -> np.ndarray:
    """Resample `planes` of the recorded `source` region to the corrected `target`. Edge values extend outwards."""
    rows, columns = _get_sample_centres(target, step)
    result = np.empty((len(planes), len(rows), len(columns)), np.float32)
    grid = np.empty((1, len(rows), len(columns), 2), np.float32)
    for index, values in enumerate(warp.values):
        selected = [plane for plane, colour in enumerate(colours) if min(colour, len(warp.values) - 1) == index]
        for axis, offsets in enumerate(_warp_coordinates(warp, values, rows, columns)):
            offsets *= 2 * warp.unit / source[axis + 2]
            np.add(
                offsets, (2 * (warp.centre[axis] - source[axis]) + 1) / source[axis + 2] - 1, out=grid[0, ..., ~axis]
            )
        result[selected] = torch.nn.functional.grid_sample(
            torch.from_numpy(planes[selected])[None], torch.from_numpy(grid), "bicubic", "border", align_corners=False
        )[0].numpy()
    return result


def _get_sample_centres(region: Region, step: int) -> tuple[np.ndarray, np.ndarray]:
    rows, columns = (np.arange(extent.start, extent.stop, step) + (step - 1) / 2 for extent in region.slices)
    return rows, columns


def _normalise_coordinates(model: RadialModel, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    y, x = (rows[:, None] - model.centre[0]) / model.unit, (columns - model.centre[1]) / model.unit
    return y.astype(np.float32), x.astype(np.float32)


def _warp_coordinates(
    warp: RadialModel, coefficients: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the recorded (y, x) of each corrected position, each (rows, columns), in the units of `warp`."""
    y, x = _normalise_coordinates(warp, rows, columns)
    k0, k1, k2, k3, t0, t1 = coefficients.tolist()
    squared = y * y + x * x
    ratio = ((k3 * squared + k2) * squared + k1) * squared + k0
    if not (t0 or t1):
        return y * ratio, x * ratio
    ratio += 2 * (t0 * y + t1 * x)
    return y * ratio + t0 * squared, x * ratio + t1 * squared
