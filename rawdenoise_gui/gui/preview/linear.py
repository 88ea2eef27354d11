"""Linear camera colours for a part of a frame, at full size or reduced."""

import math
from typing import NamedTuple

import numpy as np

from rawdenoise_gui.inference.tiling import translate_region
from rawdenoise_gui.isp.demosaic import compute_block_means, interpolate_planes, normalise_pixels
from rawdenoise_gui.isp.lens import apply_gains
from rawdenoise_gui.raw.frame import Frame, Region

FILTER_RADIUS = 18  # pixels; the support of demosaicing
_XTRANS_STEP = 3  # each quarter of the X-Trans cell holds all three colours


class SampledRegion(NamedTuple):
    """A region, with one sample for every `step` by `step` of its pixels."""

    region: Region
    step: int

    def get_sample_slices(self, part: Region) -> tuple[slice, slice]:
        return Region(*(value // self.step for value in translate_region(part, self.region))).slices


def choose_step(frame: Frame, zoom: float) -> int:
    """Return the largest sampling step, in pixels, that looks sharp at `zoom`."""
    period = frame.period
    max_step = min(int(1.2 / zoom), min(frame.pixels.shape[:2]) // period)
    if max_step >= period:
        return max_step // period * period
    return _XTRANS_STEP if frame.pattern.shape == (6, 6) and max_step >= _XTRANS_STEP else 1


def get_alignment(frame: Frame, step: int) -> int:
    return 1 if step == 1 else math.lcm(step, *frame.pattern.shape)


def align_region(frame: Frame, region: Region, step: int) -> SampledRegion:
    """Expand `region` to the grid shared by all regions of `step`, so that their samples are interchangeable."""
    unit = get_alignment(frame, step)

    def align_range(start: int, length: int, size: int) -> tuple[int, int]:
        end = min(math.ceil((start + length) / unit), size // unit)
        first = min(start // unit, end - 1)
        return first * unit, (end - first) * unit

    top, height = align_range(region.top, region.height, frame.bounds.height)
    left, width = align_range(region.left, region.width, frame.bounds.width)
    return SampledRegion(Region(top, left, height, width), step)


def sample_planes(frame: Frame, area: SampledRegion) -> np.ndarray:
    """Return linear float32 (colours, rows, columns), without gain maps."""
    region, step = area
    if step == 1:
        return interpolate_planes(frame, region)
    part = frame.extract_region(region)
    means = _compute_xtrans_quadrant_means(part) if step % len(frame.pattern) else compute_block_means(part, step)
    return np.ascontiguousarray(np.moveaxis(means, 2, 0))


def sample_linear(frame: Frame, area: SampledRegion) -> np.ndarray:
    """Return linear float32 (rows, columns, colours), with gain maps."""
    planes = sample_planes(frame, area)
    apply_gains(planes, range(len(planes)), frame, None, *area)
    return np.moveaxis(planes, 0, 2)


def _compute_xtrans_quadrant_means(frame: Frame) -> np.ndarray:
    values, size = normalise_pixels(frame), _XTRANS_STEP
    means = np.zeros((len(values) // size, values.shape[1] // size, len(frame.colours)), np.float32)
    for (row, column), colour in np.ndenumerate(frame.pattern):
        quadrant_row, quadrant_column = row // size, column // size
        quadrant = frame.pattern[Region(quadrant_row * size, quadrant_column * size, size, size).slices]
        weight = np.float32(1 / np.count_nonzero(quadrant == colour))
        means[quadrant_row::2, quadrant_column::2, colour] += values[row::6, column::6] * weight
    return means
