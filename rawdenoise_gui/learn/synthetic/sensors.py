"""Simulated sensors: a different camera, ISO and exposure for every image."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from rawdenoise_gui.learn.synthetic.filters import build_gaussian, convolve, get_taps
from rawdenoise_gui.learn.synthetic.processing import Processing, sample_log_lift
from rawdenoise_gui.learn.synthetic.rng import BatchRng
from rawdenoise_gui.learn.synthetic.scenes import SceneGenerator, sample_layout
from rawdenoise_gui.nets.conditioning import decode_correlation, encode_correlation
from rawdenoise_gui.nets.layouts import BAYER, Layout
from rawdenoise_gui.nets.network import NoiseCondition
from rawdenoise_gui.nets.packing import tile_colour_indices


@dataclass(frozen=True)
class Batch:
    """Pairs of (batch, channels, height, width) images in electrons, with (batch, 1, 1, 1) parameters."""

    noisy: Tensor
    clean: Tensor
    read_noise: Tensor  # in electrons; the estimate that the network receives
    clipped: Tensor  # whether the camera clipped at black
    white: Tensor  # the electron count that is displayed as white
    to_srgb: Tensor  # (batch, colours, colours)
    correlation: Tensor  # (batch, 2, len(LAGS)): of the shot noise and of the read noise
    valid: Tensor | None = None  # mask of the pixels where `clean` is reliable; None means all

    @property
    def condition(self) -> NoiseCondition:
        return NoiseCondition(self.read_noise, self.clipped, self.correlation)


@dataclass(frozen=True)
class Exposure:
    """A batch with exact noise parameters, and the further targets of estimators and demosaicers."""

    batch: Batch
    saturation: Tensor  # (batch, 1, 1, 1), in electrons
    radial_lift: Tensor  # (batch, 1, height, width): the log gain that the camera applies to `batch` before saving
    local_lift: Tensor
    full_colour: Tensor  # (batch, colours, height, width): the scene in electrons, before any processing
    neutral: Tensor  # (batch, colours, 1, 1)
    is_smoothed: Tensor


@dataclass(frozen=True)
class SensorRanges:
    """Sampling ranges for the read noise's distribution. Stabilisation removes its magnitude."""

    tukey_lambda: tuple[float, float] = (-0.24, 0.2)
    row_noise: tuple[float, float] = (0.01, 0.3)  # fraction of the read noise, like `column_noise`
    column_noise: tuple[float, float] = (0.003, 0.2)
    gaussian_fraction: float = 0.0  # fraction of images with only Poisson and Gaussian noise
    processing_factor: float = 1.0  # scales the fraction of images whose noise is correlated or strongly banded


FULL_RANGES = SensorRanges()


def build_virtual_cameras(count: int, gaussian_fraction: float, processing_factor: float) -> list[SensorRanges]:
    """Split every range into `count` disjoint intervals, as LED's virtual cameras do."""
    tukey_lambda = pairwise(np.linspace(*FULL_RANGES.tukey_lambda, count + 1))
    row_noise, column_noise = (
        pairwise(np.geomspace(*bounds, count + 1)) for bounds in (FULL_RANGES.row_noise, FULL_RANGES.column_noise)
    )
    return [
        SensorRanges(*ranges, gaussian_fraction, processing_factor)
        for ranges in zip(tukey_lambda, row_noise, column_noise, strict=True)
    ]


def simulate_exposure(
    generator: SceneGenerator,
    size: int,
    white_range: tuple[float, float],
    rng: BatchRng,
    sensor: SensorRanges = FULL_RANGES,
) -> Exposure:
    """Return images of `size` pixels a side. `white_range` bounds the electron count at white, and so the noise level.

    Pixels are scaled so that their variance is `clean + read_noise**2`, whatever the processing did to it.
    """
    layout, white = generator.layout, rng.log_uniform(*white_range)
    scenes = generator.generate_scenes(rng, size, white)
    radial_lift, local_lift = sample_log_lift(rng, size, scenes.radiance)
    full_colour = scenes.radiance.clamp(min=0) * white * (-radial_lift - local_lift).exp()
    signal = sample_layout(full_colour, layout)
    read_noise = rng.log_uniform(0.7, 8) * torch.where(rng.bernoulli(0.1), rng.log_uniform(1, 6), 1.0)

    is_gaussian = rng.bernoulli(sensor.gaussian_fraction)
    processing_factor = ~is_gaussian * sensor.processing_factor
    read_kernels = _sample_read_kernels(rng, processing_factor)
    electronic = convolve(sample_tukey_noise(rng, signal.shape[1:], sensor), *read_kernels)
    defects = _sample_sensitivity(rng, layout, size) * signal
    defects += read_noise * _sample_banding(rng, size, sensor, processing_factor)
    defects += sample_hot_pixels(rng, signal.shape[1:], (read_noise**2 + signal.mean((1, 2, 3), keepdim=True)).sqrt())
    noise = read_noise * electronic + defects
    if sensor.gaussian_fraction:
        noise = torch.where(is_gaussian, read_noise * rng.normal(signal.shape[1:]), noise)
    processing = Processing(layout, rng, processing_factor)
    signal, noise = processing.process(signal, noise + rng.poisson(signal) - signal)
    variance, correlation = processing.measure_response(read_kernels)
    gain, read_variance = variance[..., None, None].unbind(1)

    def expand_colours(values: Tensor) -> Tensor:
        return sample_layout(values.expand(-1, -1, size, size), layout)

    # A black level error is indistinguishable from signal in one frame, so the target keeps it.
    bias = rng.bernoulli(0.25) * 0.12 * read_noise * (rng.normal() + rng.normal((layout.colour_count, 1, 1)))
    clean = signal + expand_colours(bias)
    analogue_noise = read_noise * read_variance.mean(1, keepdim=True).sqrt()
    step = analogue_noise * torch.where(rng.bernoulli(0.15), rng.uniform(1, 2.8), rng.log_uniform(0.02, 0.7))
    read_noise = (analogue_noise**2 + step**2 / 12).sqrt()
    correlation[:, 1].mul_((analogue_noise / read_noise).flatten(1) ** 2)  # Quantisation noise is white.
    clipped = rng.bernoulli(0.16)
    saturation = white * torch.where(rng.bernoulli(0.13), rng.uniform(0.3, 1.3), 100.0)
    saturation = torch.maximum(saturation, 20 * read_noise)
    noisy = (((clean + noise) / step).round_() * step).clamp(torch.where(clipped, 0.0, -torch.inf), saturation)

    mean_gain, pixel_gain = gain.mean(1, keepdim=True), expand_colours(gain)
    batch = Batch(
        noisy / pixel_gain,
        torch.minimum(clean, saturation) / pixel_gain,
        read_noise / mean_gain,
        clipped,
        white / mean_gain,
        scenes.to_srgb * (gain / mean_gain)[:, None, :, 0, 0],
        correlation,
    )
    full_colour = torch.minimum(full_colour + bias, saturation) / gain
    saturation = saturation / gain.amax(1, keepdim=True)
    return Exposure(batch, saturation, radial_lift, local_lift, full_colour, scenes.neutral, processing.is_smoothed)


def perturb_estimate(batch: Batch, rng: BatchRng) -> Batch:
    """Disturb the noise parameters by the error of a blind estimate: mostly 5%, and sometimes 18%."""
    error = torch.where(rng.bernoulli(0.15), 0.18, 0.05)
    scale = (error * rng.normal()).exp()
    correlation = encode_correlation(batch.correlation) * (error * rng.normal((2, 1, 1))).exp()[..., 0]
    correlation += 0.25 * error[..., 0] * rng.normal(correlation.shape[1:])
    return replace(
        batch,
        noisy=batch.noisy * scale,
        clean=batch.clean * scale,
        read_noise=batch.read_noise * scale * (error * rng.normal()).exp(),
        white=batch.white * scale,
        correlation=decode_correlation(correlation),
    )


def sample_tukey_noise(rng: BatchRng, shape: tuple[int, ...], sensor: SensorRanges = FULL_RANGES) -> Tensor:
    """Return (batch, *shape) Tukey-lambda noise of variance 1, for a `shape` of (channels, height, width)."""
    tail = rng.uniform(*sensor.tukey_lambda)
    tail = torch.where(tail.abs() < 0.01, 0.01, tail)
    quantile = rng.uniform(1e-6, 1 - 1e-6, shape)
    noise = (quantile**tail - (1 - quantile) ** tail) / tail
    return noise / noise.std((2, 3), keepdim=True)


def sample_hot_pixels(rng: BatchRng, shape: tuple[int, ...], sigma: Tensor) -> Tensor:
    """Return (batch, *shape) excesses of 4 to 300 `sigma`: a few, or thousands as in a long exposure; some in pairs."""
    density = rng.bernoulli(0.3) * rng.log_uniform(1e-5, 3e-4) + rng.bernoulli(0.04) * rng.log_uniform(3e-4, 5e-3)
    rank = rng.uniform(shape=shape) / density.clamp(min=1e-12)  # uniform from 0 to 1 for the hot pixels
    excess = torch.where(rank < 1, 4 * sigma * (rank.clamp(max=1) * rng.uniform(1.5, 4.4)).exp(), 0.0)
    neighbour = torch.where(rng.bernoulli(0.5), excess.roll(1, 3), excess.roll(1, 2))
    return excess + rng.bernoulli(0.1) * neighbour * rng.uniform(-2, 1.3, shape).clamp_(min=0)


def _sample_read_kernels(rng: BatchRng, processing_factor: Tensor) -> tuple[Tensor, Tensor]:
    """Return kernels that correlate read noise along one axis: a low-pass filter, or an echo of an earlier pixel."""
    taps = get_taps(rng.device)
    impulse = (taps == 0).float()
    low_pass = build_gaussian(rng.log_uniform(0.4, 2.4)) + impulse * rng.bernoulli(0.3) * rng.uniform(0, 0.4)
    echo = impulse + rng.uniform(-0.3, 0.7) * (taps == 1 + rng.bernoulli(0.5))
    is_correlated = rng.bernoulli(0.16 * processing_factor)
    kernel = torch.where(is_correlated, torch.where(rng.bernoulli(0.7), low_pass, echo), impulse)
    kernel, is_vertical = kernel / kernel.norm(dim=3, keepdim=True), rng.bernoulli(0.2)
    return torch.where(is_vertical, impulse, kernel), torch.where(is_vertical, kernel, impulse)


def _sample_banding(rng: BatchRng, size: int, sensor: SensorRanges, processing_factor: Tensor) -> Tensor:
    """Return (batch, 1, size, size) offsets of rows, columns and bands of rows, in units of the read noise."""
    is_strong = rng.bernoulli(0.06 * processing_factor)
    rows, columns = (
        torch.where(is_strong, rng.uniform(0, 0.6), rng.log_uniform(*bounds)) * rng.normal((1, size, 1))
        for bounds in (sensor.row_noise, sensor.column_noise)
    )
    distance = torch.arange(size, device=rng.device) - torch.arange(size, device=rng.device)[:, None]
    kernel = torch.nn.functional.normalize((-0.5 * (distance / rng.log_uniform(1.5, 6)) ** 2).exp(), dim=3)
    bands = rng.bernoulli(0.1 * processing_factor) * rng.log_uniform(0.03, 0.25) * (kernel @ rng.normal((1, size, 1)))
    return rows + bands + columns.mT


def _sample_sensitivity(rng: BatchRng, layout: Layout, size: int) -> Tensor:
    """Return each pixel's relative error of sensitivity: PRNU, dead pixels, green imbalance, phase-detection rows."""
    shape = (layout.channel_count, size, size)
    error = rng.log_uniform(0.0005, 0.007) * rng.normal(shape)
    is_dead = rng.uniform(shape=shape) < rng.bernoulli(0.08) * rng.log_uniform(2e-5, 3e-4)
    error -= is_dead * rng.uniform(0.4, 1.5).clamp(max=1)
    if layout != BAYER:
        return error
    rows = torch.arange(size, device=rng.device)[:, None]
    is_green = tile_colour_indices(layout, (size, size), rng.device) == 1
    imbalance = rng.bernoulli(0.08) * 0.02 * rng.normal() * (1 - rows % 2 * 2) * is_green
    is_striped = (rows + rng.integers(24, (1, 1, 1))) % (6 + 6 * rng.integers(4, (1, 1, 1))) == 0
    stripes = rng.bernoulli(0.05) * rng.log_uniform(0.01, 0.12) * rng.uniform(-0.3, 1).sign() * is_striped
    return error + imbalance + stripes * (rng.bernoulli(0.3) | (is_green ^ rng.bernoulli(0.5)))
