"""Separable filters with another kernel for each image of a batch."""

import torch
from torch import Tensor
from torch.nn import functional

FILTER_RADIUS = 5


def get_taps(device: torch.device) -> Tensor:
    """Return the offsets of a kernel's taps from its centre."""
    return torch.arange(-FILTER_RADIUS, FILTER_RADIUS + 1.0, device=device)


def build_gaussian(sigma: Tensor, centre: Tensor | float = 0.0) -> Tensor:
    """Return (batch, channels, 1, taps) kernels for a (batch, channels, 1, 1) `sigma`; 0 gives the identity."""
    return (-0.5 * ((get_taps(sigma.device) - centre) / sigma.clamp(min=0.01)) ** 2).softmax(-1)


def convolve(images: Tensor, horizontal: Tensor, vertical: Tensor) -> Tensor:
    """Filter (batch, channels, height, width) `images` circularly, with (batch, 1 or channels, 1, taps) kernels."""
    planes = functional.pad(images, (FILTER_RADIUS,) * 4, mode="circular").flatten(0, 1)[None]
    for kernel in (horizontal, vertical.mT):
        kernel = kernel.expand(*images.shape[:2], -1, -1).flatten(0, 1)[:, None].contiguous()
        planes = functional.conv2d(planes.contiguous(), kernel, groups=len(kernel))
    return planes.reshape(images.shape)
