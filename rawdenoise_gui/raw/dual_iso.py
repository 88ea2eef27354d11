"""Detecting Magic Lantern's dual ISO, in which pairs of rows alternate between two gains. No tag records it."""

import numpy as np

from rawdenoise_gui.raw.frame import Frame, repeat_cell

_BLOCK_WIDTH = 64
_SAMPLED_BAND_COUNT = 64
_MIN_GAIN_RATIO = 1.6  # the two ISOs are at least a stop apart
_MIN_SIGNAL = 0.004  # of the range, in the brighter rows


def is_dual_iso(frame: Frame) -> bool:
    """Return whether, all over a Bayer `frame`, each row's signal differs from that two rows on by a stop or more."""
    band_count, block_count = frame.bounds.height // 4, frame.bounds.width // _BLOCK_WIDTH
    if frame.pattern.shape != (2, 2) or not band_count or not block_count:
        return False
    bands = np.arange(0, band_count, max(band_count // _SAMPLED_BAND_COUNT, 1))
    rows, width = (4 * bands[:, None] + np.arange(4)).ravel(), block_count * _BLOCK_WIDTH
    black = repeat_cell(frame.black, (len(frame.black), width))[rows % len(frame.black)]
    signal = (frame.pixels[rows, :width] - black) / (frame.white - black)
    # Four column phases, so that the colours of a Quad Bayer mosaic do not pass for two gains.
    means = signal.reshape(len(bands), 4, block_count, -1, 4).mean(3)
    return _alternates(means[:, 0], means[:, 2]) and _alternates(means[:, 1], means[:, 3])


def _alternates(first: np.ndarray, second: np.ndarray) -> bool:
    """The arguments are (bands, blocks, column phases) means, in 0..1, of rows that have the same colours."""
    dark, bright = (first, second) if first.sum() < second.sum() else (second, first)
    usable = (np.maximum(dark, bright).min(2) > _MIN_SIGNAL) & (dark.max(2) < 0.5)
    differs = (bright > _MIN_GAIN_RATIO * dark).all(2)
    return bool(usable.sum() >= max(8, 0.05 * usable.size) and differs[usable].mean() > 0.9)
