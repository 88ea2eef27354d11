"""The colourless part of the noise that denoising removed, which blending gives back.

Its statistics are taken on a grid that is anchored to the frame. A pixel therefore has the same values in any region
that holds it, so the preview's grain is that of the saved result.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from rawdenoise_gui.inference.tiling import expand_region, reflect_indices, round_up, translate_region
from rawdenoise_gui.isp.filters import pad_to_margin, reduce_3x3, sum_shifts, take_indices, trim_border
from rawdenoise_gui.isp.levels import multiply_by_colour, subtract_black
from rawdenoise_gui.raw.frame import Frame, Region

_BLOCK_SIZE = 32  # pixels that share an estimate of the noise's magnitude, along each axis
_BLOCKS_PER_CELL = 3
CELL_SIZE = _BLOCKS_PER_CELL * _BLOCK_SIZE  # pixels of a row or column that share an estimate of its banding
_SAMPLE_STEP = 5  # coprime to every pattern's period
_MIN_LIMIT = np.float32(1e-12)
_COARSE_SHIFTS = (1, 1, 2, 4)  # a box of 8 pixels. Noise that passes it looks like mottling, not grain
_COARSE_RADIUS = sum(_COARSE_SHIFTS) // 2
_LUMINANCE_RADIUS = 2
_UNFILTERED_GRAIN = 0.5  # approximates the attenuation of a mosaic's luminance filter, for equal grain


class LuminanceNoise(Protocol):
    """float32 (height, width), white-balanced, with black at 0 and white at 1."""

    @property
    def luminance(self) -> np.ndarray: ...  # the colourless part of the removed noise, without hot pixels and banding
    @property
    def grain(self) -> np.ndarray: ...  # its finest part
    @property
    def level(self) -> np.ndarray: ...  # the denoised brightness: at least half the noise's sigma


@dataclass(frozen=True)
class RegionLuminanceNoise:
    """The `LuminanceNoise` of `region`, each plane computed on first use."""

    noisy: Frame
    denoised: Frame
    region: Region

    @cached_property
    def luminance(self) -> np.ndarray:
        return self._remove_banding(trim_border(self._filtered_noise[0], _COARSE_RADIUS).copy())

    @cached_property
    def grain(self) -> np.ndarray:
        luminance = self._filtered_noise[0]
        grain = sum_shifts(luminance, _COARSE_SHIFTS) * (-1 / 4 ** len(_COARSE_SHIFTS))
        grain += trim_border(luminance, _COARSE_RADIUS)
        if self.noisy.pattern.size == 1:
            grain *= _UNFILTERED_GRAIN
        return self._remove_banding(grain)

    @cached_property
    def level(self) -> np.ndarray:
        frame, inner = self.denoised, translate_region(self.region, self._cells)
        context = expand_region(self.region, _LUMINANCE_RADIUS, frame.bounds)
        signal = self._balance_colours(subtract_black(frame, context), context)
        signal = pad_to_margin(signal, translate_region(self.region, context), _LUMINANCE_RADIUS)
        floor = (self._filtered_noise[1] * (_get_kernel_sum(frame) / 8)).repeat(_BLOCK_SIZE, 1).repeat(_BLOCK_SIZE, 0)
        return np.maximum(_filter_luminance(signal, frame.pattern), floor[inner.slices])

    @cached_property
    def _cells(self) -> Region:
        """The whole cells that cover `region`. They may extend beyond the frame."""
        top, left = (extent.start // CELL_SIZE * CELL_SIZE for extent in self.region.slices)
        bottom, right = (round_up(extent.stop, CELL_SIZE) for extent in self.region.slices)
        return Region(top, left, bottom - top, right - left)

    @cached_property
    def _filtered_noise(self) -> tuple[np.ndarray, np.ndarray]:
        """The luminance noise of `_cells` with a margin of `_COARSE_RADIUS`, and each block's outlier limit."""
        top, left, height, width = self._cells
        context = Region(top - _BLOCK_SIZE, left - _BLOCK_SIZE, height + 2 * _BLOCK_SIZE, width + 2 * _BLOCK_SIZE)
        rows, columns = (
            reflect_indices(start, count, length, self.noisy.period)
            for start, count, length in zip(context[:2], context[2:], self.noisy.pixels.shape, strict=False)
        )
        removed = take_indices(self.noisy.pixels, rows, columns).astype(np.float32)
        removed -= take_indices(self.denoised.pixels, rows, columns)
        removed = self._balance_colours(removed, context)
        limits = _compute_outlier_limits(removed)
        bands, band_limits = removed.reshape(len(limits), _BLOCK_SIZE, -1), limits.repeat(_BLOCK_SIZE, 1)[:, None]
        np.minimum(bands, band_limits, out=bands)
        np.maximum(bands, -band_limits, out=bands)
        padded = trim_border(removed, _BLOCK_SIZE - _COARSE_RADIUS - _LUMINANCE_RADIUS)
        return _filter_luminance(padded, self.noisy.pattern), trim_border(limits, 1)

    def _balance_colours(self, values: np.ndarray, region: Region) -> np.ndarray:
        """Return (height, width) for `_filter_luminance`, whose kernel is normalised here to save a pass."""
        frame = self.noisy
        multiply_by_colour(values, frame, region, 1 / (frame.neutral * frame.value_range * _get_kernel_sum(frame)))
        return values if values.ndim == 2 else values @ np.ones(values.shape[2], np.float32)

    def _remove_banding(self, plane: np.ndarray) -> np.ndarray:
        """Subtract the means of each cell's rows and columns from `plane`, which covers `_cells`. Return `region`."""
        # Inverse variances keep a highlight's noise out of the shadow beside it. Saturated blocks hold no noise.
        limits = self._filtered_noise[1]
        weights = np.where(limits > _MIN_LIMIT, limits**-2, _MIN_LIMIT)
        for lines, line_weights in ((plane, weights), (plane.T, weights.T)):
            cells = lines.reshape(len(lines), -1, _BLOCKS_PER_CELL, _BLOCK_SIZE, copy=False)
            shares = line_weights.reshape(len(line_weights), -1, _BLOCKS_PER_CELL)
            shares = (shares / (_BLOCK_SIZE * shares.sum(2, keepdims=True))).repeat(_BLOCK_SIZE, 0)
            means = np.einsum("lcb,lcb->lc", np.einsum("lcbp->lcb", cells), shares)
            cells -= np.asarray(means, order="C" if lines is plane else "F")[..., None, None]
        return plane[translate_region(self.region, self._cells).slices]


def _compute_outlier_limits(noise: np.ndarray) -> np.ndarray:
    """Return about 4 sigmas for each block. The mean of square roots is insensitive to a hot pixel."""
    blocks = noise.reshape(len(noise) // _BLOCK_SIZE, _BLOCK_SIZE, -1, _BLOCK_SIZE)
    means = np.sqrt(abs(blocks[:, ::_SAMPLE_STEP, :, ::_SAMPLE_STEP])).mean(1).mean(2)
    return np.maximum(6 * means**2, _MIN_LIMIT)


def _get_kernel_sum(frame: Frame) -> int:
    """Return the gain of the sum over a demosaiced frame's colours and of `_filter_luminance` together."""
    return len(frame.colours) if frame.pattern.size == 1 else 9 if frame.pattern.shape == (6, 6) else 16


def _filter_luminance(values: np.ndarray, pattern: np.ndarray) -> np.ndarray:
    """Null the frequencies at which `pattern` carries colour, and lose `_LUMINANCE_RADIUS` pixels on every side."""
    if pattern.size == 1:
        return trim_border(values, _LUMINANCE_RADIUS)
    if pattern.shape == (6, 6):
        return reduce_3x3(trim_border(values, 1), np.add)
    return sum_shifts(values, (2, 2)) if pattern.shape == (4, 4) else sum_shifts(trim_border(values, 1), (1, 1))
