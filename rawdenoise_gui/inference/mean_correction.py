"""Preserving local means, so that shadows get no colour cast.

A network biases faint colours towards its prior. Over a wide area the recorded mean is the better estimate, so the
low-frequency difference is added back.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from rawdenoise_gui.nets.layouts import Layout
from rawdenoise_gui.nets.packing import compute_box_mean, tile_colour_masks

BLOCK_SIZE = 12  # pixels; a multiple of every layout's period
BLUR_PASSES = 3  # of a box filter: together a Gaussian with a sigma of about 40 pixels
MAX_ERROR = 5.0  # sigmas. A larger error is a hot pixel, which must not shift the mean


def compute_mean_errors(noisy: Tensor, denoised: Tensor, read_noise: float, clipped: bool, layout: Layout) -> Tensor:
    """For (channels, height, width) electrons, return each block's weighted error and its weight.

    The result is (2, colours, rows, columns).
    """
    sigma = denoised.clamp(min=0).add_(read_noise**2).sqrt_()
    expected, response = denoised, None
    if clipped:
        # The camera recorded max(value, 0), whose mean is higher than the value's and follows it more slowly.
        z_score = denoised / sigma
        response = torch.special.ndtr(z_score)
        expected = denoised * response + sigma * (-0.5 * z_score**2).exp() / math.sqrt(2 * math.pi)
    error = _average_blocks((noisy - expected).div_(sigma).clamp_(-MAX_ERROR, MAX_ERROR).mul_(sigma), layout)
    # Weights of single pixels would follow their noise, and bias the mean.
    block_sigma = _average_blocks(sigma, layout)
    weight = (error.abs() < 2 * block_sigma) / block_sigma**2  # a larger error indicates a blank border
    return torch.stack([weight * error, weight if response is None else weight * _average_blocks(response, layout)])


def compute_mean_correction(errors: Tensor) -> Tensor:
    """Blur the result of `compute_mean_errors`, and return the electrons to add: (colours, rows, columns)."""
    margin = 3 * BLUR_PASSES
    smooth = functional.pad(errors, (margin,) * 4)
    for _ in range(BLUR_PASSES):
        smooth = compute_box_mean(smooth)
    error, weight = smooth[..., margin:-margin, margin:-margin]
    return error / weight.clamp(min=1e-20)


def _average_blocks(pixels: Tensor, layout: Layout) -> Tensor:
    period, repeats = layout.period, BLOCK_SIZE // layout.period
    rows = pixels.unflatten(1, (-1, repeats, period)).sum(2).unflatten(3, (-1, BLOCK_SIZE))
    masks = tile_colour_masks(layout, (period, BLOCK_SIZE), pixels.device)
    return torch.einsum("nrycx,knyx->krc", rows, masks / (repeats * masks.sum((1, 2, 3), keepdim=True)))
