"""A synthetic image in stabilised units, for checking reduced precision."""

import torch
from torch import Tensor
from torch.nn import functional

from rawdenoise_gui.nets.layouts import Layout
from rawdenoise_gui.nets.packing import tile_colour_masks

LEVEL = 6.0  # sigmas above black
MAX_CONTRAST = 3.4  # sigmas, of the edges at each scale
EDGE_SPACINGS = (3, 8, 32)  # pixels


def create_probe(layout: Layout, size: int, clipped: bool) -> Tensor:
    """Return a noisy (1, channels, size, size) image that is flat on the left and detailed on the right."""
    generator = torch.Generator().manual_seed(1)

    def sample_field(spacing: int, channel_count: int = 1) -> Tensor:
        coarse = torch.randn(1, channel_count, *[size // spacing + 2] * 2, generator=generator)
        return functional.interpolate(coarse, (size, size), mode="bicubic")

    contrast = MAX_CONTRAST * torch.linspace(-2, 3, size).clamp(0, 1)
    edges = sum(sample_field(spacing).mul(4).tanh() for spacing in EDGE_SPACINGS)
    tint = 1 + 0.2 * torch.randn(1, layout.colour_count, 1, 1, generator=generator)
    scene = (LEVEL + contrast * (edges + 0.3 * sample_field(16, layout.colour_count))).clamp(min=0) * tint
    probe = (scene[:, :, None] * tile_colour_masks(layout, (size, size), scene.device)).sum(1)
    probe += torch.randn(probe.shape, generator=generator)
    return probe.clamp(min=0) if clipped else probe
