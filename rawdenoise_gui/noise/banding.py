"""Measuring the offsets that a sensor adds to whole rows and columns.

A network sees too little of a line to tell its offset from the scene. Here each line is cut into segments, and at each
scale the segments vote on the offset, weighted by how little else they contain.
"""

import math
from dataclasses import dataclass

import numpy as np

from rawdenoise_gui.raw.frame import Frame

MAX_SEGMENTS = 24
MIN_SEGMENTS = 8
MIN_SEGMENT_LENGTH = 24  # pixels
OCTAVES = 4  # of line spacing; the remainder is one more frequency band
FINE_OCTAVES = 2
MAX_AMPLITUDE = 1.0  # of the read noise, in one frequency band. With stronger lines, the scene is striped
MIN_AMPLITUDE = 0.02
_SIGMA_PER_MAD = 1.4826


@dataclass(frozen=True, eq=False)
class Banding:
    """Offsets and their standard deviations, in the frame's units."""

    origin: tuple[int, int]  # the `Frame.origin` that the offsets count from
    rows: np.ndarray  # (height,)
    columns: np.ndarray  # (width,)
    row_sigma: float  # of single rows
    column_sigma: float
    broad_sigma: float  # of bands several rows or columns wide


def measure_banding(frame: Frame, gain: float, read_noise: float) -> Banding | None:
    """Return None if `frame` shows no banding. `gain` and `read_noise` are in the frame's units."""
    rows, columns = (_measure_lines(frame, axis, gain, read_noise) for axis in (0, 1))
    if not (rows.any() or columns.any()):
        return None
    (row_sigma, broad_row_sigma), (column_sigma, broad_column_sigma) = rows.std(1).tolist(), columns.std(1).tolist()
    broad_sigma = math.hypot(broad_row_sigma, broad_column_sigma)
    return Banding(frame.origin, rows.sum(0), columns.sum(0), row_sigma, column_sigma, broad_sigma)


def _measure_lines(frame: Frame, axis: int, gain: float, read_noise: float) -> np.ndarray:
    """Return the fine and the broad offsets of the lines that `axis` indexes: (2, lines)."""
    pixels, black = np.atleast_3d(frame.pixels), np.atleast_3d(frame.black)
    line_count, length, period = pixels.shape[axis], pixels.shape[1 - axis], frame.period
    offsets = np.zeros((2, line_count), np.float32)
    segment_count = min(length // MIN_SEGMENT_LENGTH, MAX_SEGMENTS) // 2 * 2
    if segment_count < MIN_SEGMENTS or line_count < 32 * period:
        return offsets
    size = length // segment_count // period * period
    if axis == 0:
        means = pixels[:, : segment_count * size].reshape(line_count, segment_count, -1).mean(2, dtype=np.float32).T
    else:
        means = pixels[: segment_count * size].reshape(segment_count, size, line_count, -1).mean(1, dtype=np.float32)
        means = means.mean(2)
    means = means - np.resize(black.mean((1 - axis, 2)), line_count)
    level = means
    for octave in range(OCTAVES):  # among lines of the same colours
        level = _smooth(level, period << octave)
    variance = (gain * level.clip(min=0) + read_noise**2) / size
    remainder = means - level
    for octave in range(OCTAVES + 1):
        coarser = _smooth(remainder, 1 << octave) if octave < OCTAVES else 0 * remainder
        # About this fraction of white noise falls into the band.
        noise = variance * (0.375 if octave == 0 else 0.15 / 2**octave)
        band = _vote(remainder - coarser, noise, 1 << octave, read_noise)
        if _estimate_variance(band) > (MAX_AMPLITUDE * read_noise) ** 2:
            return np.zeros_like(offsets)
        offsets[int(octave >= FINE_OCTAVES)] += band
        remainder = coarser
    return offsets


def _vote(values: np.ndarray, noise: np.ndarray, scale: int, read_noise: float) -> np.ndarray:
    """Return the Wiener estimate of what all (segments, lines) `values` share. `noise` is their least variance."""
    offsets = np.zeros(values.shape[1], np.float32)
    for _ in range(2):
        energy = _smooth(_smooth(np.square(values - offsets), scale), 2 * scale)
        weights = 1 / np.maximum(energy, 1.5 * noise)
        totals, weights = (each.reshape(2, -1, len(offsets)).sum(1) for each in (weights * values, weights))
        first, second = totals / weights  # from the two halves of the frame, which share banding but little scene
        error = _estimate_variance(first - second) / 4
        variance = _estimate_variance(first + second) / 4 - error
        # Noise cannot explain this part of the error, so it is the scene's, of which the halves may share as much.
        scene_variance = max(error - 1 / float(np.median((1 / noise).sum(0))), 0)
        is_significant = variance > scene_variance + error * 8 * (scale / len(offsets)) ** 0.5
        if not (is_significant and variance > (MIN_AMPLITUDE * read_noise) ** 2):
            return np.zeros_like(offsets)
        weight = weights.sum(0)
        line_error = error * np.median(weight) / weight
        offsets = totals.sum(0) / weight * variance / (variance + line_error)
        offsets = offsets.clip(-3.5 * variance**0.5, 3.5 * variance**0.5)
    return offsets


def _estimate_variance(values: np.ndarray) -> float:
    return float(_SIGMA_PER_MAD * np.median(np.abs(values))) ** 2


def _smooth(values: np.ndarray, step: int) -> np.ndarray:
    """Filter the last axis with (1, 2, 1) / 4, whose taps are `step` apart. A missing tap takes the centre's value."""
    result = 0.5 * values
    result[:, step:] += 0.25 * values[:, :-step]
    result[:, :step] += 0.25 * values[:, :step]
    result[:, :-step] += 0.25 * values[:, step:]
    result[:, -step:] += 0.25 * values[:, -step:]
    return result
