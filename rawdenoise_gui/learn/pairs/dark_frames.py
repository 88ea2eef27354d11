"""Telling a lens-cap frame's glow from light. Dark current is smooth, and equal in all colours: it passes no filter."""

import math
from enum import Enum, auto

import numpy as np
lazy from scipy import ndimage

from rawdenoise_gui.isp.demosaic import compute_block_means
from rawdenoise_gui.noise.profile import NoiseProfile
from rawdenoise_gui.raw.frame import Frame

GRID_SIZE = 64  # blocks along the longer axis
MIN_GLOW_SNR = 5.0  # at the 99th percentile
MAX_COLOUR_DIFFERENCE = 0.2  # relative to the level; some cameras scale red and blue by nearly this much
MAX_BLACK_ERROR = 0.6  # between colours, in sigmas of the noise
MAX_DETAIL = 0.1  # relative to the highest level nearby
MAX_OUTLIER_FRACTION = 0.03  # of the blocks with signal
MIN_STRUCTURE = 0.15  # of the noise's sigma
MAX_GLOW_CURVATURE = 0.04  # difference from the local mean, relative to the level
MIN_STRUCTURE_FRACTION = 0.1  # of the blocks; the curvature of glow in all four corners covers less


class SignalSource(Enum):
    GLOW = auto()
    FAINT_GLOW = auto()  # too faint to rule out a scene
    GLOW_OR_SKY = auto()  # strong, broad and smooth, where colour does not tell them apart
    LIGHT = auto()
    UNKNOWN = auto()


def classify_signal(frame: Frame, profile: NoiseProfile) -> SignalSource:
    """If grey light is equal in all colours too (monochrome or white-balanced data), only edge glow is certain."""
    block = frame.period * math.ceil(max(frame.pixels.shape[:2]) / GRID_SIZE / frame.period)
    if min(frame.pixels.shape[:2]) < 3 * block:
        return SignalSource.UNKNOWN
    means = compute_block_means(frame, block) * frame.value_range
    # Columns hold different colours, so remove the column pattern from the colour differences.
    column_colours = np.median(means - means.mean(2, keepdims=True), 0)
    means -= column_colours - np.median(column_colours, 0)
    means = ndimage.median_filter(means, (3, 3, 1), mode="nearest")  # removes hot pixels
    level = means.mean(2).clip(min=0)
    sigma = profile.sigma(level, 0)
    block_sigma = sigma * (block**2 * frame.pixels[0, 0].size) ** -0.5

    low, high, peak = np.quantile(level, [0.1, 0.9, 0.99])
    bright, dim = means[level >= high].mean(0), means[level <= low].mean(0)
    if _is_coloured(bright - dim, 2 * block_sigma.mean()):  # The difference cancels each colour's black level error.
        return SignalSource.LIGHT
    if _is_coloured(np.median(means, (0, 1)), MAX_BLACK_ERROR * sigma.mean()):  # an even sky
        return SignalSource.LIGHT
    # Saturated light is smooth and equal in all colours too.
    if np.median(level) > 0.25 * frame.value_range or _is_coloured(bright, 0.25 * sigma.mean()):
        return SignalSource.UNKNOWN
    # The mixed difference cancels row and column patterns.
    detail = abs(np.diff(np.diff(level, axis=0), axis=1))
    has_detail = detail > (MAX_DETAIL * ndimage.maximum_filter(level, 3) + 6 * block_sigma)[1:, 1:]
    outlier_count = has_detail.sum() + _is_coloured(means, 6 * block_sigma + 0.25 * sigma).sum()
    if outlier_count > MAX_OUTLIER_FRACTION * (level > sigma).sum():
        return SignalSource.UNKNOWN
    is_strong = peak >= MIN_GLOW_SNR * profile.sigma(peak, 0)
    if frame.neutral.min() > 0.7 * frame.neutral.max() and not _is_edge_glow(level, peak):
        return SignalSource.GLOW_OR_SKY if is_strong else SignalSource.UNKNOWN
    return SignalSource.GLOW if is_strong else SignalSource.FAINT_GLOW


def has_structure(means: np.ndarray, sigma: float, block_sigma: float) -> bool:
    """Return whether (rows, columns) block `means` have shapes of a few blocks, which a scene has and glow has not.

    `sigma` is the noise of a pixel and `block_sigma` that of a mean, both in the units of `means`.
    """
    threshold = np.maximum(max(MIN_STRUCTURE * sigma, 1.7 * block_sigma), MAX_GLOW_CURVATURE * means)
    means = means - np.median(means, 0)  # removes the column pattern
    means = ndimage.median_filter(means - np.median(means, 1, keepdims=True), 3)  # and row noise and hot pixels
    contrast = abs(means - ndimage.gaussian_filter(means, 4, mode="nearest"))
    return bool((contrast > threshold).mean() > MIN_STRUCTURE_FRACTION)


def _is_edge_glow(level: np.ndarray, peak: float) -> bool:
    """Whether the signal is one region that touches the border, in a frame that is otherwise nearly black."""
    is_bright = level > 0.2 * peak
    touches_border = is_bright.sum() > is_bright[1:-1, 1:-1].sum()
    return bool(touches_border and ndimage.label(is_bright)[1] == 1 and np.median(level) < 0.1 * peak)


def _is_coloured(values: np.ndarray, tolerance: np.ndarray | float) -> np.ndarray:
    """Whether the colours on the last axis differ by more than a camera's scaling plus `tolerance`."""
    return np.ptp(values, axis=-1) > MAX_COLOUR_DIFFERENCE * abs(values).max(-1) + tolerance
