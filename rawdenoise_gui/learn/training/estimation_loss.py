"""The loss that noise estimators are trained with."""

import torch
from torch import Tensor
from torch.nn import functional

from rawdenoise_gui.learn.synthetic.rng import BatchRng
from rawdenoise_gui.learn.synthetic.scenes import sample_layout
from rawdenoise_gui.learn.synthetic.sensors import Exposure
from rawdenoise_gui.nets.conditioning import encode_correlation
from rawdenoise_gui.nets.estimator import BLOCK_SIZE, NoiseEstimator, compute_radius_squared

# A variance that is too high destroys detail, and one that is too low only leaves noise.
OVERESTIMATE_TOLERANCE = 0.15
OVERESTIMATE_PENALTY = 1.5


def compute_estimation_loss(estimator: NoiseEstimator, exposure: Exposure, rng: BatchRng) -> Tensor:
    """Return a scalar: chiefly the error of the log variance, at the true level of each block and colour."""
    batch, layout = exposure.batch, estimator.layout
    # Some cameras apply part of the white balance before saving.
    log_gain = rng.bernoulli(0.15) * rng.uniform(0, 1.1) * -exposure.neutral.log()
    log_gain = log_gain + (layout.channel_count > 1) * 0.1 * rng.normal((layout.colour_count, 1, 1))
    lift = exposure.radial_lift + exposure.local_lift
    recorded = batch.noisy * (sample_layout(log_gain.expand(-1, -1, *lift.shape[2:]), layout) + lift).exp()
    lowest, highest = _split_blocks(batch.noisy).flatten(3).aminmax(dim=3)
    valid = (highest < 0.999 * exposure.saturation[:, 0]) & (highest > lowest)
    radius_squared = _pool(compute_radius_squared(lift.shape[2:], lift.device)[None, None]).expand_as(valid)
    estimate = estimator(_split_blocks(recorded), radius_squared, valid, batch.clipped.flatten())

    lift_error = estimate.radial_lift + estimate.local_lift - _pool(lift.exp()).log()
    gain_error = (estimate.log_gain - log_gain.flatten(1))[:, None, None] + lift_error[..., None]
    averaging = estimator.masks / estimator.masks.sum(1, keepdim=True)
    level = (_split_blocks(batch.clean).flatten(3) @ averaging.T).clamp(min=0)
    read_variance = batch.read_noise**2
    estimated_variance = level + gain_error.clamp(-15, 15).exp() * (
        2 * estimate.log_read_noise.clamp(-3, 7).view(-1, 1, 1, 1)
    ).exp()  # fmt: skip
    variance_error = gain_error + (estimated_variance / (level + read_variance)).log()
    block_loss = (
        _smooth_abs(variance_error)
        + OVERESTIMATE_PENALTY * functional.relu(variance_error - OVERESTIMATE_TOLERANCE)
        + 0.15 * _smooth_abs(gain_error)
    ).mean(3)
    is_even = exposure.local_lift.abs().amax((2, 3), keepdim=True)[:, 0] == 0
    block_loss = block_loss + 0.3 * is_even * _smooth_abs(estimate.local_lift)
    block_loss = block_loss + 0.15 * _smooth_abs(estimate.radial_lift - _pool(exposure.radial_lift))
    weight = valid / valid.sum((1, 2), keepdim=True).clamp(min=1)
    loss = (weight * block_loss).sum((1, 2))
    loss = loss + 0.15 * _smooth_abs(estimate.log_read_noise - batch.read_noise.flatten().log())

    # Each kind of noise matters by its fraction of the variance.
    read_fraction = (weight * (read_variance / (level + read_variance)).mean(3)).sum((1, 2))
    importance = torch.stack([1.15 - read_fraction, read_fraction + 0.15], 1)[..., None]
    correlation_error = _smooth_abs(estimate.correlation - encode_correlation(batch.correlation))
    loss = loss + 0.25 * (importance * correlation_error).sum((1, 2))
    return (loss * (valid.sum((1, 2)) >= 4)).mean()


def _split_blocks(pixels: Tensor) -> Tensor:
    """Return (batch, rows, columns, channels, BLOCK_SIZE, BLOCK_SIZE)."""
    return pixels.unfold(2, BLOCK_SIZE, BLOCK_SIZE).unfold(3, BLOCK_SIZE, BLOCK_SIZE).movedim(1, 3)


def _pool(values: Tensor) -> Tensor:
    return functional.avg_pool2d(values, BLOCK_SIZE)[:, 0]


def _smooth_abs(error: Tensor) -> Tensor:
    return (error.square() + 0.02**2).sqrt()
