"""Registration of a clean reference frame to a noisy frame of the same scene, in position and in exposure."""

import math
import operator
from dataclasses import replace
from functools import reduce

import numpy as np
lazy from scipy import fft, ndimage
lazy from skimage.registration import phase_cross_correlation

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.isp.demosaic import compute_block_means, interpolate, normalise_pixels, split_into_bands
from rawdenoise_gui.isp.parallel import map_parts
from rawdenoise_gui.raw.frame import Frame, Region, repeat_cell

type Shift = tuple[float, float]  # (down, right) in pixels: the translation that aligns the reference with the frame

_WINDOW_SIZE = 1024  # pixels: the size of the region in which the shift is refined, in a frame of over 1.5 times that
_MIN_FRACTION = 0.12  # pixels: a smaller fractional shift is rounded, since resampling blurs
_MIN_PEAK = 10  # in median deviations: the maximum of a million random correlations is lower
_LANCZOS_RADIUS = 3
_MIN_QUICK_PIXELS = 8_000_000  # a lens resolves less than such a sensor, so quick demosaicing loses little


def match_reference(frame: Frame, reference: Frame) -> Frame:
    """Return `frame` with the pixels of `reference`, aligned and scaled to its exposure and levels, as float32."""
    moved = shift_frame(reference, find_shift(frame, reference))
    values = normalise_pixels(moved)
    values /= measure_exposure_ratio(frame, moved)
    for phase, black in enumerate(repeat_cell(frame.black, (len(frame.black), values.shape[1]))):
        rows = values[phase :: len(frame.black)]
        rows *= frame.white - black
        rows += black
    return replace(frame, pixels=np.minimum(values, frame.white, out=values))


def find_shift(frame: Frame, reference: Frame) -> Shift:
    """Return the subpixel shift, independent of exposure; zero without detail. Raises `UserError` if sensors differ."""
    _require_same_sensor(frame, reference)
    height, width = frame.pixels.shape[:2]
    coarse = np.zeros(2, int)
    window = frame.bounds
    if max(height, width) > 1.5 * _WINDOW_SIZE:
        block = _choose_block_size(frame, 512)
        binned = [_filter_bandpass(compute_block_means(item, block).mean(2)) for item in (frame, reference)]
        coarse = np.rint(_correlate(*binned) * block).astype(int)
        window = _find_detailed_window(binned[0] * binned[1], block, compute_overlap(frame, (coarse[0], coarse[1])))
    reference_window = window._replace(top=window.top - int(coarse[0]), left=window.left - int(coarse[1]))
    crops = frame.extract_region(window), reference.extract_region(reference_window)
    shift = coarse + _correlate(*(_filter_bandpass(_compute_luminance(crop)) for crop in crops))
    down, right = np.where(abs(shift - np.rint(shift)) < _MIN_FRACTION, np.rint(shift), shift) + 0.0
    return float(down), float(right)


def shift_frame(reference: Frame, shift: Shift) -> Frame:
    """Translate `reference` by `shift`, keeping its CFA phase. Edge pixels repeat outside `compute_overlap`."""
    if not any(shift):
        return reference
    height, width = reference.pixels.shape[:2]
    integer = np.floor(shift).astype(int)
    fraction = np.subtract(shift, integer)
    values = np.empty(reference.pixels.shape, np.float32)

    is_quick = height * width > _MIN_QUICK_PIXELS
    taps = np.arange(-_LANCZOS_RADIUS, _LANCZOS_RADIUS)
    distances = taps + fraction[:, None]
    kernels = np.sinc(distances) * np.sinc(distances / _LANCZOS_RADIUS)
    kernels = (kernels / kernels.sum(1, keepdims=True)).astype(np.float32)

    def shift_band(band: Region) -> None:
        rows = (np.arange(band.top + taps[0], band.top + band.height + taps[-1]) - integer[0]).clip(0, height - 1)
        columns = (np.arange(taps[0], width + taps[-1]) - integer[1]).clip(0, width - 1)
        # An odd shift puts each pixel under another colour's filter, so all colours are needed everywhere.
        linear = interpolate(reference, Region(int(rows[0]), 0, int(rows[-1] - rows[0]) + 1, width), is_quick)
        target, output = reference.extract_region(band), values[band.slices]
        row_step, column_step = target.pattern.shape
        for (y, x), colour in np.ndenumerate(target.pattern):
            plane = linear if reference.pixels.ndim == 3 else linear[..., colour]
            plane = _convolve_at(plane, rows - rows[0], kernels[0], slice(y, band.height, row_step), 0)
            output[y::row_step, x::column_step] = _convolve_at(
                plane, columns, kernels[1], slice(x, width, column_step), 1
            )
        black = repeat_cell(target.black, output.shape)
        output *= reference.white - black
        output += black

    map_parts(shift_band, split_into_bands(reference.bounds))
    return replace(reference, pixels=values)


def compute_overlap(frame: Frame, shift: Shift) -> Region:
    """Return the region of `frame` that the reference covers after `shift`."""
    down, right = (int(math.copysign(math.ceil(abs(step)), step)) for step in shift)
    return Region(max(down, 0), max(right, 0), frame.bounds.height - abs(down), frame.bounds.width - abs(right))


def measure_exposure_ratio(frame: Frame, reference: Frame) -> float:
    """Return the normalised signal of `reference` over that of `frame`. Raises `UserError` if they do not match.

    It is a regression slope over block means, so it tolerates a black level error and a shift of a few pixels.
    """
    _require_same_sensor(frame, reference)
    block = _choose_block_size(frame, 96)
    noisy, clean = compute_block_means(frame, block), compute_block_means(reference, block)
    saturated = (_compute_fractions(item, item.pixels >= 0.99 * item.white, block) for item in (frame, reference))
    usable = np.maximum(*saturated) < 0.01
    if not usable.any():
        raise UserError("the reference or the photo is overexposed all over")
    # Where the camera clipped the noise at its minimum value, the block mean is biased upwards.
    floor_fraction = _compute_fractions(frame, frame.pixels <= frame.pixels.min(), block)
    usable &= floor_fraction <= max(0.02, np.quantile(floor_fraction[usable], 0.25))

    signal, measured = clean[usable].astype(float), noisy[usable].astype(float)
    design = np.column_stack([signal, np.eye(len(frame.colours))[np.nonzero(usable)[2]]])
    # A ridge penalty on the offsets keeps the fit determined for a featureless scene.
    ridge = np.diag([0] + [1e-4 * len(signal)] * len(frame.colours))
    weights = np.ones_like(signal)
    for _ in range(8):  # Cauchy weights reject blocks that moved between the exposures
        weighted = design.T * weights
        fit = np.linalg.lstsq(weighted @ design + ridge, weighted @ measured)[0]
        residual = abs(measured - design @ fit)
        weights = 1 / (1 + (residual / (4 * np.median(residual) + 1e-12)) ** 2)
    if fit[0] <= 1e-6 or _are_unrelated(noisy, clean, usable):
        raise UserError("the reference does not show the same scene")
    return float(1 / fit[0])


def _convolve_at(values: np.ndarray, indices: np.ndarray, kernel: np.ndarray, outputs: slice, axis: int) -> np.ndarray:
    """Return the `outputs` of a correlation of `kernel` with `values` at `indices`, along `axis`."""
    terms = (
        weight * values.take(indices[tap:][outputs], axis) for tap, weight in enumerate(kernel) if abs(weight) > 1e-6
    )
    return reduce(operator.iadd, terms)


def _are_unrelated(noisy: np.ndarray, clean: np.ndarray, usable: np.ndarray) -> bool:
    """Return whether the reference has contrast that is uncorrelated with the frame's block means."""
    measured, signal = (means.mean(2)[usable.all(2)] for means in (noisy, clean))
    if len(signal) < 50:
        return False
    covariance = np.mean((measured - measured.mean()) * (signal - signal.mean()))
    return bool(signal.std() > 0.2 * signal.mean() and covariance < 0.4 * measured.std() * signal.std())


def _require_same_sensor(frame: Frame, reference: Frame) -> None:
    if frame.pixels.shape != reference.pixels.shape or not np.array_equal(frame.pattern, reference.pattern):
        raise UserError("the reference has another size or sensor: take it with the same camera and crop")


def _choose_block_size(frame: Frame, count: int) -> int:
    """Return a multiple of the CFA period that divides the frame's longer dimension into about `count` blocks."""
    size = min(max(max(frame.pixels.shape[:2]) // count, 6), *frame.pixels.shape[:2])
    return max(size // frame.period, 1) * frame.period


def _compute_fractions(frame: Frame, mask: np.ndarray, block: int) -> np.ndarray:
    """Return the fraction of true pixels in `mask`, for each block and colour."""
    return compute_block_means(replace(frame, pixels=mask, black=np.zeros_like(frame.black), white=1), block)


def _compute_luminance(frame: Frame) -> np.ndarray:
    """Return full-size luminance without the CFA pattern, which would bias the shift towards whole cells."""
    values = normalise_pixels(frame)
    return values.mean(2) if values.ndim == 3 else ndimage.uniform_filter(values, frame.pattern.shape)


def _filter_bandpass(luminance: np.ndarray) -> np.ndarray:
    """Remove noise, low frequencies, which widen the correlation peak, and banding. The result is in -1..1."""
    detail = ndimage.gaussian_filter(luminance, 1) - ndimage.uniform_filter(luminance, 17)
    step = 1 + min(detail.shape) // 512  # neighbours are correlated after the blur, so they add little to a median
    detail -= np.median(detail[:, ::step], 1, keepdims=True)
    detail -= np.median(detail[::step], 0, keepdims=True)
    # Hot pixels have the same coordinates in both frames, and would bias the shift towards zero.
    limit = np.quantile(abs(detail[::3, ::3]), 0.99) + 1e-12
    return (detail / limit).clip(-1, 1)


def _correlate(detail: np.ndarray, reference_detail: np.ndarray) -> np.ndarray:
    """Return the shift at the cross-correlation's peak, or zero if the peak is not significant."""
    # A Tukey window over a tenth of each end. Importing scipy.signal for it would take most of a second.
    ramps = (np.interp(np.linspace(0, 1, length), (0, 0.1, 0.9, 1), (0, 1, 1, 0)) for length in detail.shape)
    taper = np.outer(*(np.sin(np.pi / 2 * ramp, dtype=np.float32) ** 2 for ramp in ramps))
    spectra = [fft.fft2(item * taper) for item in (detail, reference_detail)]
    correlation = fft.ifft2(spectra[0] * spectra[1].conj()).real
    if correlation.max() <= _MIN_PEAK * np.median(abs(correlation[::3, ::3])):
        return np.zeros(2)
    # No whitening: it would weight noise-only frequencies like the scene's.
    return phase_cross_correlation(*spectra, space="fourier", upsample_factor=50, normalization=None)[0].astype(float)


def _find_detailed_window(detail_product: np.ndarray, block: int, bounds: Region) -> Region:
    """Return the window inside `bounds` where both frames have the most detail."""
    energy = ndimage.uniform_filter(abs(detail_product), _WINDOW_SIZE // block, mode="constant")
    row, column = np.unravel_index(energy.argmax(), energy.shape)
    height, width = min(_WINDOW_SIZE, bounds.height), min(_WINDOW_SIZE, bounds.width)
    top = np.clip(row * block - height // 2, bounds.top, bounds.top + bounds.height - height)
    left = np.clip(column * block - width // 2, bounds.left, bounds.left + bounds.width - width)
    return Region(int(top), int(left), height, width)
