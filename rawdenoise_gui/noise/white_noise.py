"""Fitting white, even noise to a frame. It needs no network, but reads correlated noise too low and texture too high.

Camera models of format 1 were trained against this fit, so a change to it changes their results.

At each brightness, take the blocks that are flattest in the *other* colours, so that the selection is independent
of their own noise. Then fit a line to the lower envelope of their variances, since texture only adds variance.
"""

import math
from typing import NamedTuple

import numpy as np

from rawdenoise_gui.noise.blocks import BlockStatistics, measure_blocks
from rawdenoise_gui.noise.profile import NoiseProfile
from rawdenoise_gui.raw.frame import Frame

BINS = 24
PRIOR_READ_NOISE = 3.0  # electrons. Decides the fit if the frame does not constrain it, as in a dark frame
READ_NOISE_RANGE = (0.5, 200.0)  # electrons
MIN_SIGMA = 1e-6  # as a fraction of the sensor's range


class Points(NamedTuple):
    level: np.ndarray
    variance: np.ndarray
    error: np.ndarray  # of the variance's logarithm
    colour: np.ndarray
    is_white: np.ndarray  # 1 if the blocks hold nothing but white noise


def fit_white_noise(frame: Frame) -> NoiseProfile:
    """Return gain and read noise in the frame's units, both positive for a frame of any size."""
    return _fit_profile(frame)[0]


def measure_noise(frame: Frame) -> tuple[np.ndarray, np.ndarray]:
    """Return the fitted points: signals above black and standard deviations, (points,) in the frame's units."""
    points = _fit_profile(frame)[1]
    return points.level, np.sqrt(points.variance)


def _fit_profile(frame: Frame) -> tuple[NoiseProfile, Points]:
    blocks = measure_blocks(frame)
    min_sigma = max(blocks.step / math.sqrt(12), MIN_SIGMA * frame.value_range)
    ones = np.ones(len(frame.colours))
    profile = NoiseProfile(ones * min_sigma**2 / frame.value_range, ones * min_sigma)  # kept if no block is usable
    for _ in range(2):
        points = _select_flat_points(blocks, profile, min_sigma)
        if not len(points.level):
            break
        gain, read_noise = _fit_colours(points, len(ones))
        is_clipped = blocks.floor is not None and blocks.floor > -2.5 * read_noise.max()
        profile = NoiseProfile(gain, read_noise, blocks.floor if is_clipped else None)
    return profile, points


def _select_flat_points(blocks: BlockStatistics, initial: NoiseProfile, min_sigma: float) -> Points:
    colours = np.arange(blocks.level.shape[1])
    activity = np.where(blocks.usable, blocks.coarse / initial.sigma(blocks.level, colours) ** 2, 0)
    if len(colours) > 1:
        activity = (activity.sum(1, keepdims=True) - activity) / np.maximum(blocks.usable.sum(1, keepdims=True) - 1, 1)
    rows = []
    for colour, count in enumerate(blocks.fine_counts):
        mask = blocks.usable[:, colour]
        level, fine, coarse, texture = (a[mask, colour] for a in (blocks.level, blocks.fine, blocks.coarse, activity))
        if not len(level):
            continue
        for members in np.array_split(np.argsort(level), np.clip(len(level) // 60, 1, BINS)):
            ranked = members[np.argsort(texture[members])]
            # Keep the blocks whose texture is within sampling error of the flattest ones.
            min_count = min(len(ranked), max(12, len(ranked) // 25))
            flat = ranked[: max(min_count, np.searchsorted(texture[ranked], 1.15 * texture[ranked[min_count // 4]]))]
            flat = flat[fine[flat] <= (3 + 12 / count) * np.median(fine[flat])]  # hot pixels and stars
            mean, variance = float(level[flat].mean()), float(fine[flat].mean())
            is_white = coarse[flat].mean() < 1.5 * variance
            if blocks.floor is not None:
                mean, variance = _unclip_moments(mean, variance, blocks.floor)
            error = math.sqrt(2 / (len(flat) * count) + 0.02**2)
            rows.append((mean, max(variance, min_sigma**2), error, colour, is_white))
    return Points(*np.array(rows).reshape(-1, 5).T)


def _unclip_moments(mean: float, variance: float, floor: float) -> tuple[float, float]:
    """Return the moments of the normal distribution that has `mean` and `variance` after clipping at `floor`."""
    offsets = np.linspace(-1.5, 4, 111)
    cdf = np.array([math.erfc(-offset / math.sqrt(2)) / 2 for offset in offsets])
    density = np.exp(-(offsets**2) / 2) / math.sqrt(2 * math.pi)
    means = offsets * cdf + density
    sigmas = np.sqrt((offsets**2 + 1) * cdf + offsets * density - means**2)
    ratio = (mean - floor) / math.sqrt(variance + 1e-30)
    if ratio >= offsets[-1]:
        return mean, variance
    sigma = math.sqrt(variance) / np.interp(ratio, means / sigmas, sigmas)
    return float(floor + sigma * np.interp(ratio, means / sigmas, offsets)), float(sigma**2)


def _fit_colours(points: Points, colours: int) -> tuple[np.ndarray, np.ndarray]:
    """Fit one line to all colours, with a scale factor for each colour that the camera amplified."""
    main = 1 if 1 in points.colour else points.colour[0]
    gain, read_noise = _fit_line(_select_points(points, points.colour == main))
    factors = np.ones(colours)
    candidates = np.exp(np.linspace(-1.2, 1.2, 121))[:, None]
    reliable = (points.is_white > 0) & (gain * points.level > 4 * read_noise**2)  # no texture, and shot noise dominates
    for colour in set(points.colour.astype(int)) - {main}:
        subset = _select_points(points, (points.colour == colour) & reliable)
        if len(subset.level) < 8:
            continue
        costs = _compute_cost(subset, candidates * gain, candidates * read_noise)
        best = int(costs.argmin())
        if abs(math.log(candidates[best, 0])) > 0.17 and costs[best] < 0.5 * costs[len(candidates) // 2]:
            factors[colour] = candidates[best, 0]
    scale = factors[points.colour.astype(int)]
    gain, read_noise = _fit_line(points._replace(level=points.level / scale, variance=points.variance / scale**2))
    return gain * factors, read_noise * factors


def _select_points(points: Points, mask: np.ndarray) -> Points:
    return Points(*(column[mask] for column in points))


def _fit_line(points: Points) -> tuple[float, float]:
    """Coarse-to-fine grid search over the read noise in electrons and the variance at the median level."""
    median_level = max(float(np.median(points.level)), 0.0)
    bounds = np.log([READ_NOISE_RANGE, (points.variance.min() / 1.5, np.median(points.variance) * 1.5)])
    low, high = bounds.T
    for _ in range(3):
        electrons, variance = (np.exp(axis) for axis in np.meshgrid(*np.linspace(low, high, 33).T))
        gain = 2 * variance / (median_level + np.sqrt(median_level**2 + 4 * electrons**2 * variance))
        cost = _compute_cost(points, gain[..., None], (gain * electrons)[..., None])
        cost += np.log(electrons / PRIOR_READ_NOISE) ** 2
        best = np.unravel_index(cost.argmin(), cost.shape)
        centre, radius = np.log([electrons[best], variance[best]]), (high - low) / 8
        low, high = np.maximum(centre - radius, bounds[:, 0]), np.minimum(centre + radius, bounds[:, 1])
    return float(gain[best]), float(gain[best] * electrons[best])


def _compute_cost(points: Points, gain: np.ndarray, read_noise: np.ndarray) -> np.ndarray:
    """An asymmetric robust loss: a point above the line may be texture, so it costs less than one below."""
    excess = np.log(points.variance / (gain * points.level.clip(min=0) + read_noise**2)) / points.error
    cost_above = (0.25 + 0.75 * points.is_white) * np.log1p(excess**2 / 2)
    return np.where(excess > 0, cost_above, 4 * np.log1p(excess**2 / 8)).sum(-1)
