"""Measuring the column pattern and the hot pixels, which are the fine detail that different scenes share."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy import ndimage

from rawdenoise_gui.noise.calibration import MAX_HOT_PIXELS, gather_same_colour
from rawdenoise_gui.noise.profile import NoiseProfile
from rawdenoise_gui.raw.frame import Frame

SEGMENT_COUNT = 24  # into which each column is cut
MIN_COLUMN_AGREEMENT = 0.3  # the fraction of the measured variance that is pattern
MAX_COLUMN_SIGMA = 3.0  # of the read noise; stronger lines are a subject's
MIN_HOT_EXCESS = 3.0  # sigmas above the brightest neighbour of the same colour
MAX_CANDIDATES = 200_000  # in one photo
MIN_HOT_FRACTION = 0.3  # of the photos; bright areas hide a hot pixel in the others
MAX_SPILL = 0.12  # the excess of the adjacent pixels relative to a hot pixel's. A lens spreads a star further
_STRIP_ROWS = 32


class HotCandidates(NamedTuple):
    indices: np.ndarray  # into the flattened pixels
    excess: np.ndarray  # over the median of the same colour's neighbours, in DN
    spill: np.ndarray  # the mean excess of the four adjacent pixels


def measure_columns(frame: Frame, profile: NoiseProfile) -> np.ndarray:
    """Return (2, 2, width): for the top and the bottom half, each column's weighted offset and its weight."""
    (height, width), period = frame.pixels.shape, frame.period
    length = max(height // SEGMENT_COUNT // period, 1) * period
    count = height // length // 2 * 2
    means = frame.pixels[: count * length].reshape(count, length, width).mean(1, dtype=np.float32)
    means -= np.resize(frame.black.mean(0), width)
    level = _smooth_columns(means, period)
    detail = means - level
    noise = (profile.gain.mean() * level.clip(min=0) + profile.read_noise.mean() ** 2) / length
    weight = (means < 0.9 * frame.value_range) / np.maximum(ndimage.gaussian_filter1d(detail**2, 8), noise)
    return np.stack([each.reshape(2, -1, width).sum(1) for each in (weight * detail, weight)], 1)


def combine_columns(measurements: np.ndarray, period: int, read_noise: float) -> np.ndarray:
    """Return the (width,) pattern from the `measure_columns` of several photos, or zeros if they share none."""

    def average(parts: np.ndarray) -> np.ndarray:
        total, weight = parts.reshape(-1, *parts.shape[-2:]).sum(0)
        mean = total / weight.clip(min=1e-20)
        # The weights favour a scene's minima, which lie below their surroundings in every photo.
        return mean - _smooth_columns(mean, period)

    # Compare different halves of different photos: a tall subject is in one photo, and a repeated one in one half.
    even, odd, columns = measurements[::2], measurements[1::2], average(measurements)
    products = [average(even[:, half]) * average(odd[:, 1 - half]) for half in (0, 1)]
    agreement = float(np.mean(products) / (np.mean(columns**2) + 1e-20))
    # A subject's lines are few, so they agree in the mean alone, and not in the sign of most products.
    is_widespread = np.mean(np.sign(products)) > 3 / len(columns) ** 0.5
    if agreement < MIN_COLUMN_AGREEMENT or not is_widespread or columns.std() > MAX_COLUMN_SIGMA * read_noise:
        return np.zeros_like(columns)
    return min(agreement, 1) * columns


def find_hot_candidates(frame: Frame, profile: NoiseProfile) -> HotCandidates:
    """Return the pixels that stand out from the four nearest at their position of the CFA pattern."""
    pixels, (down, across) = frame.pixels, frame.pattern.shape
    height, width = pixels.shape
    gain, read_variance, black = profile.gain.max(), profile.read_noise.max() ** 2, frame.black.min()
    slope, intercept = (np.float32(MIN_HOT_EXCESS**2 * each) for each in (gain, read_variance - gain * black))
    found = []
    for top in range(down, height - down, _STRIP_ROWS):
        bottom = min(top + _STRIP_ROWS, height - down)
        centre, inner = pixels[top:bottom], slice(across, width - across)
        brightest = np.maximum(pixels[top - down : bottom - down, inner], pixels[top + down : bottom + down, inner])
        np.maximum(brightest, centre[:, : -2 * across], out=brightest)
        neighbour = np.maximum(brightest, centre[:, 2 * across :], dtype=np.float32)
        excess = centre[:, inner] - neighbour
        is_hot = excess * abs(excess) > slope * np.maximum(neighbour, black) + intercept
        rows, columns = np.divmod(np.flatnonzero(is_hot), is_hot.shape[1])
        found.append(np.column_stack([rows + top, columns + across]))
    coordinates = np.concatenate(found)

    def measure_excess(at: np.ndarray) -> np.ndarray:
        return pixels[at[:, 0], at[:, 1]] - np.median(gather_same_colour(frame, at), 1)

    coordinates = coordinates[np.sort(np.argsort(-measure_excess(coordinates))[:MAX_CANDIDATES])]
    spill = np.mean([measure_excess(coordinates + step) for step in np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])], 0)
    return HotCandidates(coordinates[:, 0] * width + coordinates[:, 1], measure_excess(coordinates), spill)


def combine_hot_pixels(candidates: Sequence[HotCandidates], width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the (count, 2) coordinates, sorted by row, and the excess of the pixels that are hot in many photos."""
    indices, excess, spill = map(np.concatenate, zip(*candidates, strict=True))
    unique, inverse, counts = np.unique(indices, return_inverse=True, return_counts=True)
    mean_excess, mean_spill = (np.bincount(inverse, each, len(unique)) / counts for each in (excess, spill))
    is_hot = (counts >= max(3, MIN_HOT_FRACTION * len(candidates))) & (mean_spill < MAX_SPILL * mean_excess)
    hottest = np.sort(np.argsort(-mean_excess[is_hot])[:MAX_HOT_PIXELS])
    return np.column_stack(np.divmod(unique[is_hot][hottest], width)), mean_excess[is_hot][hottest]


def _smooth_columns(values: np.ndarray, period: int) -> np.ndarray:
    """Smooth the last axis among the columns that have the same colours."""
    result = np.empty_like(values)
    for phase in range(period):
        result[..., phase::period] = ndimage.gaussian_filter1d(values[..., phase::period], 8)
    return result
