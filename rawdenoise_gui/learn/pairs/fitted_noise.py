"""A camera's noise as measured from pairs, to be synthesised on any image."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import fft
from torch import Tensor

from rawdenoise_gui.learn.pairs.crops import PairCrop
from rawdenoise_gui.learn.synthetic.rng import BatchRng
from rawdenoise_gui.learn.synthetic.sensors import sample_hot_pixels, sample_tukey_noise

CORRELATION_RADIUS = 8  # pixels over which the noise may be correlated
MIN_SHOT_CORRELATION = 0.1  # less may come from the error of a reference
MIN_VALID_FRACTION = 0.02  # of the crops' pixels


@dataclass(frozen=True, eq=False)
class FittedNoise:
    """variance = shot * signal + the read noise's, in the electrons of the blind estimate."""

    shot: float
    row: float  # standard deviation
    read_covariance: np.ndarray  # between pixels, with lag 0 at the centre
    shot_correlation: np.ndarray | None  # likewise; None if the shot noise is white

    def add_noise(self, clean: Tensor, rng: BatchRng, read_noise: Tensor | None = None) -> Tensor:
        """`clean` is (batch, channels, height, width), in electrons. So is `read_noise`, which replaces the fit's."""
        if read_noise is None:
            read_noise = _correlate_noise(sample_tukey_noise(rng, clean.shape[1:]), self.read_covariance)
            read_noise += self.row * rng.normal((1, clean.shape[2], 1))
        read_noise = read_noise * rng.log_uniform(0.92, 1.08)
        shot_noise = self.shot * rng.poisson(clean.clamp(min=0) / self.shot) - clean.clamp(min=0)
        if self.shot_correlation is not None:
            shot_noise = _correlate_noise(shot_noise, self.shot_correlation)
        noise = shot_noise + read_noise
        return clean.clamp(min=0) + noise + sample_hot_pixels(rng, clean.shape[1:], noise.std((2, 3), keepdim=True))


def fit_noise(crops: list[PairCrop], read_noise: float, burst_size: int) -> FittedNoise:
    """`read_noise` is the blind estimate in electrons. `burst_size` accounts for the noise of a burst's reference.

    With under `MIN_VALID_FRACTION` of valid pixels, as in dark photos clipped at black, return the blind estimate.
    """
    noisy, clean, valid = (np.concatenate(planes) for planes in zip(*crops, strict=True))
    if valid.mean() < MIN_VALID_FRACTION:
        return FittedNoise(1.0, 0.0, np.pad([[read_noise**2]], CORRELATION_RADIUS), None)
    variance_fraction = (burst_size - 1) / burst_size if burst_size else 1.0
    signal = clean.clip(min=0)
    if burst_size:  # Weights must be independent of the reference's noise.
        signal = np.broadcast_to(signal.mean((1, 2), keepdims=True), signal.shape)
    expected = signal + read_noise**2
    error = ((noisy - clean) * variance_fraction**0.5).clip(-8 * expected**0.5, 8 * expected**0.5)
    weight, root = valid / expected, np.sqrt(signal)

    def sum_products(values: np.ndarray) -> np.ndarray:
        return fft.irfft2((abs(fft.rfft2(values.astype(np.float32))) ** 2).sum(0, dtype=float), values.shape[1:])

    # At each lag, regress the product of two errors on the geometric mean of their signals. For signals of little
    # variance, a prior decides: the shot noise is white, with a slope of 1.
    count, linear, square = (sum_products(weight * root**power) for power in range(3))
    constant_target, slope_target = (sum_products(weight * error * factor) for factor in (1, root))
    prior_weight = 1e-3 * valid.sum()
    square += prior_weight
    slope_target[0, 0] += prior_weight
    shot = (count * slope_target - linear * constant_target) / (count * square - linear**2 + 1e-20)
    shot[0, 0] = variance = float(np.clip(shot[0, 0], 0.5, 2))
    shot[abs(shot) < MIN_SHOT_CORRELATION * variance] = 0
    covariance = (constant_target - linear * shot) / count.clip(1e-20)

    covariance[0, 0] = max(covariance[0, 0], 0.1 * read_noise**2)
    distant = covariance[:, 2 * CORRELATION_RADIUS : len(covariance) // 3]
    row = max(float(distant[0].mean() - distant[2].mean()), 0.0)
    covariance[0] -= row
    covariance *= abs(covariance) > 0.02 * covariance[0, 0]
    lags = np.ix_(*[np.arange(-CORRELATION_RADIUS, CORRELATION_RADIUS + 1)] * 2)
    shot_correlation = shot[lags] / variance if np.count_nonzero(shot[lags]) > 1 else None
    return FittedNoise(variance, row**0.5, covariance[lags], shot_correlation)


def _correlate_noise(white_noise: Tensor, covariance: np.ndarray) -> Tensor:
    """Filter the last two axes, so that noise of variance 1 gets `covariance`."""
    shape, lags = white_noise.shape[2:], np.arange(-CORRELATION_RADIUS, CORRELATION_RADIUS + 1)
    padded = np.zeros(shape, np.float32)
    padded[np.ix_(lags, lags)] = covariance
    amplitude = torch.from_numpy(np.sqrt(fft.rfft2(padded).real.clip(min=0)))
    # Not every GPU backend has an FFT.
    return torch.fft.irfft2(torch.fft.rfft2(white_noise.cpu()) * amplitude, shape).to(white_noise.device)
