"""Measuring black error and glow from the darkest blocks of ordinary photos.

The darkest level only bounds an offset, because flare raises it too. Light differs from an offset by its shot noise,
which adds variance and skew. The variance is precise but relative, and gives the offset's shape over the frame. The
skew is absolute: it confirms that shape, and gives each colour's constant. Dark current has shot noise like light, and
differs by being equal in all colours, at an edge, in long exposures.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy import ndimage

from rawdenoise_gui.learn.album.shadows import Moments, ShadowBlocks, measure_moments
from rawdenoise_gui.noise.calibration import LONG_EXPOSURE, build_shading_basis
from rawdenoise_gui.noise.profile import NoiseProfile
from rawdenoise_gui.raw.frame import Frame

MIN_SIGNIFICANCE = 4.0  # standard errors
MIN_OFFSET = 0.03  # of the read noise
SHADING_PRIOR = 0.2  # of the read noise, for each coefficient
SLOPE_PRIOR = 0.05  # the relative error of the blind estimate's gain
TEXTURE_PRIOR = 0.01
LIGHT_MARGIN = 0.12  # the fraction by which the skew may underestimate the light, through an error of the gain
MAX_SHRINKAGE = 0.1  # of the read noise: the most light that is taken for an offset because it is uncertain
FLOOR_FRACTION = 0.02  # of all blocks: the darkest, whose median is the floor
BASE_FRACTION = 0.08  # of all blocks
MAX_HEIGHT = 0.7  # above the floor: the light that adds this multiple of the floor's variance
MIN_BLOCKS = 200
MIN_READ_NOISE = 1.0  # DN. Below this, rounding distorts the moments
CELL_FLOOR_PHOTOS = 3  # the darkest photos in a cell, which must all show its dark current
MIN_DARK_CURRENT = 0.3  # of the read noise
MIN_NEUTRAL_RANGE = 0.3  # with less, grey light is as equal in all colours as dark current
MAX_GLOW_FRACTION = 0.4  # of the frame
MAX_COLOUR_DIFFERENCE = 0.25  # of dark current, relative to its level


class Offsets(NamedTuple):
    """As in `Calibration`."""

    black_error: np.ndarray
    shading: np.ndarray


def measure_offsets(
    shadows: Sequence[ShadowBlocks],
    sensor: Frame,
    seconds: float,
    profile: NoiseProfile,
    block_size: int,
    is_lifted: bool,
) -> Offsets:
    """`shadows` are of different scenes at one ISO, without the column pattern. What is uncertain is returned as 0.

    `sensor` gives the size, pattern and white balance. `is_lifted` says that the gain changes over the frame, so
    that the moments prove nothing and only a floor below black counts.
    """
    grid_shape = tuple(length // block_size for length in sensor.pixels.shape)
    black_error, shading = np.zeros(len(sensor.colours)), np.zeros(grid_shape)
    if sum(len(each.signal) for each in shadows) < MIN_BLOCKS:
        return Offsets(black_error, shading)
    parts = [measure_moments(each.signal, sensor.pattern, profile) for each in shadows if len(each.signal)]
    moments = Moments(*map(np.concatenate, zip(*parts, strict=True)))
    photos = np.repeat(np.arange(len(shadows)), [2 * len(each.signal) for each in shadows])
    centres = np.concatenate([np.tile(each.corners, (2, 1)) + each.signal.shape[1] / 2 for each in shadows])
    positions = (centres / block_size - 0.5).T

    def sample_grid(values: np.ndarray) -> np.ndarray:
        return ndimage.map_coordinates(values, positions, order=1, mode="nearest")

    read_noise, sigma = profile.read_noise.mean(), profile.sigma(moments.selector, np.arange(len(black_error)))
    is_measurable = not is_lifted and read_noise >= MIN_READ_NOISE and moments.weight[:, 0].astype(bool).sum() > 50
    unlit = moments.level  # the level without the light
    skew_weight = moments.weight / sigma**6
    if is_measurable:
        basis = build_shading_basis(*grid_shape)
        terms = np.column_stack([sample_grid(each) for each in np.moveaxis(basis, 2, 0)])
        coefficients, gain = _fit_variance(moments, terms, photos % 2 == 1, sigma, profile)
        unlit = moments.level - moments.cumulant / gain**2
        shading = basis @ coefficients
        shading -= np.median(shading)
        shading *= _confirm_shading(sample_grid(shading), unlit, skew_weight) * (
            shading.std() > MIN_OFFSET * read_noise
        )

    shape = sample_grid(shading)[:, None]
    surroundings = np.concatenate([np.tile(each.surroundings, 2) for each in shadows])
    floor, floor_error = _measure_floor((moments.level + moments.selector) / 2 - shape, surroundings - shape[:, 0])
    is_negative = floor < -np.maximum(MIN_SIGNIFICANCE * floor_error, MIN_OFFSET * read_noise)
    black_error = is_negative * floor  # light is never negative
    if is_measurable:
        # The very darkest blocks may owe that to an error of the shading, so heights count from a higher quantile.
        height = moments.selector - shape - np.quantile(moments.selector - shape, BASE_FRACTION, 0)
        is_low = height < MAX_HEIGHT * (profile.sigma(floor, np.arange(len(floor))) ** 2 / profile.gain)
        offset, error = _extrapolate_to_floor(unlit - shape, height, skew_weight * is_low)
        excess = np.minimum(offset - LIGHT_MARGIN * abs(floor - offset), floor).clip(min=0) / error
        if np.linalg.norm(excess) > MIN_SIGNIFICANCE:
            # The floor is far more precise, so the light in it is shrunk towards 0 unless it is significant.
            light = (floor - offset).clip(min=0)
            shrinkage = min(9 / (np.square(light / error).sum() + 1e-12), 1)
            light -= np.minimum(shrinkage * light, MAX_SHRINKAGE * read_noise)
            black_error = np.maximum(floor - light, black_error)
    if seconds >= LONG_EXPOSURE and np.ptp(sensor.neutral) > MIN_NEUTRAL_RANGE:
        cells = np.concatenate([np.tile(each.cells, (2, 1)) for each in shadows])
        remainder = moments._replace(level=moments.level - shape - black_error)
        shading += _measure_dark_current(remainder, cells, photos, read_noise, grid_shape)
    return Offsets(black_error, shading)


def _fit_variance(
    moments: Moments, terms: np.ndarray, is_odd_photo: np.ndarray, sigma: np.ndarray, profile: NoiseProfile
) -> tuple[np.ndarray, np.ndarray]:
    """Fit variance = gain × (level − shading) + constant + texture × level², where shading = `terms` @ coefficients.

    Return the coefficients, shrunk by how well two halves of the photos agree, and each colour's gain.
    """
    count, colour_count = moments.level.shape
    read_noise = profile.read_noise.mean()
    level, identity = (moments.level + moments.selector)[..., None] / 2 / read_noise, np.eye(colour_count)
    columns = -terms[:, None] * SHADING_PRIOR, identity, identity * level, level**2
    design = np.concatenate([np.broadcast_to(each, (count, colour_count, each.shape[-1])) for each in columns], 2)
    design, target = design.reshape(count * colour_count, -1), (moments.variance / profile.gain / read_noise).ravel()
    # The variance of n correlated, heavy-tailed differences has a relative error of about 2.5 / sqrt(n).
    precision = (moments.weight * (profile.gain * read_noise / (2.5 * sigma**2)) ** 2).ravel()
    # The slopes count from the blind estimate's gain, which decides where flat blocks span few levels.
    target = target - level.ravel()
    deviations = np.r_[np.ones(terms.shape[1]), [1e3] * colour_count, [SLOPE_PRIOR] * colour_count, TEXTURE_PRIOR]

    def solve(weight: np.ndarray) -> np.ndarray:
        return np.linalg.solve((design.T * weight) @ design + np.diag(deviations**-2), (design.T * weight) @ target)

    weight = precision
    for _ in range(3):  # Cauchy weights reject texture
        weight = precision / (1 + precision * (target - design @ solve(weight)) ** 2 / 9)
    is_odd = np.repeat(is_odd_photo, colour_count)
    first, second, solution = solve(weight * is_odd), solve(weight * ~is_odd), solve(weight)
    first_shape, second_shape = (terms @ each[: terms.shape[1]] for each in (first, second))
    agreement = np.cov(first_shape, second_shape)[0, 1] / (np.var(first_shape + second_shape) / 4 + 1e-20)
    slopes = (1 + solution[-1 - colour_count : -1]).clip(0.05, 2)
    coefficients = solution[: terms.shape[1]] * SHADING_PRIOR * read_noise / slopes.mean()
    # Texture raises either estimate of the gain, and too high a gain would pass light off as an offset.
    return coefficients * min(agreement, 1) * (agreement > 0.5), profile.gain * min(slopes.mean(), 1)


def _confirm_shading(shape: np.ndarray, unlit: np.ndarray, weight: np.ndarray) -> float:
    """Return 1 if the skew finds the (blocks,) `shape` too, its least-squares scale if that is clearly less, or 0."""
    x, y = (values - _average(values, weight)[0] for values in (np.broadcast_to(shape[:, None], unlit.shape), unlit))
    if not (energy := np.sum(weight * x * x)):
        return 0.0
    scale = np.sum(weight * x * y) / energy
    error = np.linalg.norm(weight * x * (y - scale * x)) / energy
    return 0.0 if scale < 2.5 * error else 1.0 if scale > 1 - 2 * error else float(scale)


def _measure_floor(level: np.ndarray, surroundings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each colour's median over the blocks with the darkest `surroundings`, and its standard error."""
    darkest = level[surroundings <= np.quantile(surroundings, FLOOR_FRACTION)]
    median = np.median(darkest, 0)
    # Each block is in `level` twice. The factor also converts a median deviation to the error of a median.
    return median, 2.6 * np.median(abs(darkest - median), 0) / len(darkest) ** 0.5


def _extrapolate_to_floor(unlit: np.ndarray, height: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each colour's `unlit` level where its `height` above the floor is 0, and the standard error.

    Texture, and an error of the gain, add skew that grows with the height. All arguments are (blocks, colours).
    """
    colour_count = unlit.shape[1]
    intercepts = np.tile(np.eye(colour_count), (len(unlit), 1))
    design = np.column_stack([intercepts, intercepts * height.reshape(-1, 1)])
    weighted = design.T * (weight / weight.max()).ravel()
    projection = np.linalg.pinv(weighted @ design) @ weighted
    solution = projection @ unlit.ravel()
    error = np.linalg.norm(projection * (unlit.ravel() - design @ solution), axis=1)
    return solution[:colour_count], error[:colour_count] + 1e-12


def _measure_dark_current(
    moments: Moments, cells: np.ndarray, photos: np.ndarray, read_noise: float, grid_shape: tuple[int, ...]
) -> np.ndarray:
    """Return the part of the floor that rises at an edge, equally in all colours and in several photos."""
    shape = tuple(cells.max(0) + 1)
    floors = np.full((CELL_FLOOR_PHOTOS, *shape, moments.level.shape[1]), np.nan)
    order = np.argsort(moments.selector.sum(1))
    for row, column in np.unique(cells, axis=0):
        members = order[(cells[order] == (row, column)).all(1)]
        darkest = members[np.sort(np.unique(photos[members], return_index=True)[1])[:CELL_FLOOR_PHOTOS]]
        floors[: len(darkest), row, column] = moments.level[darkest]
    floor = floors.mean(0)
    if np.isnan(floor).all():
        return np.zeros(grid_shape)
    excess = np.nan_to_num(floor - np.nanquantile(floor, 0.25, (0, 1)))
    level = excess.min(2)
    tolerance = MAX_COLOUR_DIFFERENCE * level + 0.1 * read_noise
    is_equal = np.maximum(np.ptp(excess, 2), np.ptp(floors.mean(3), 0) / 2) < tolerance
    labels, count = ndimage.label(level > MIN_DARK_CURRENT * read_noise, np.ones((3, 3)))
    glow = np.zeros(shape)
    for region in (labels == label for label in range(1, count + 1)):
        touches_edge = region.sum() > region[1:-1, 1:-1].sum()
        if touches_edge and 4 <= region.sum() <= MAX_GLOW_FRACTION * region.size and is_equal[region].mean() > 0.7:
            glow += level.clip(min=0) * ndimage.binary_dilation(region)
    return ndimage.zoom(glow, np.divide(grid_shape, shape), order=1, mode="nearest", grid_mode=True)


def _average(values: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted mean along the first axis, and its standard error."""
    weight = weight / weight.sum(0)
    mean = (weight * values).sum(0)
    return mean, np.linalg.norm(weight * (values - mean), axis=0)
