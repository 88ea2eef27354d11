"""A network that interpolates three colours at every pixel of a denoised mosaic."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from rawdenoise_gui.nets.layouts import Layout
from rawdenoise_gui.nets.packed_network import PackedNetwork
from rawdenoise_gui.nets.packing import tile_colour_masks
from rawdenoise_gui.nets.unet import ResidualUNet

# A demosaicer's input and output are `stabilise(WHITE * pixels, KNEE)`, for white-balanced pixels with white at 1.
WHITE = 4096.0
KNEE = 2.0


class Demosaicer(PackedNetwork):
    """Corrects a linear interpolation. Its biases stay at 0, so the correction scales with the input's contrast."""

    def __init__(self, layout: Layout, **sizes: Any) -> None:
        super().__init__(layout, "demosaicer", sizes)
        # X-Trans has two kinds of cell, each with its own outputs.
        output_count = 3 * layout.cell**2 * (1 + self.packing.alternates)
        self.backbone = ResidualUNet(self.packing.plane_count + 3, output_count, **sizes)
        self.backbone.to(memory_format=torch.channels_last)
        for name, parameter in self.backbone.named_parameters():
            if name.endswith(".bias"):
                nn.init.zeros_(parameter.requires_grad_(False))

    def forward(self, mosaic: Tensor, precision: torch.dtype = torch.float32) -> Tensor:
        """Map a (batch, 1, height, width) `mosaic` to (batch, 3, height, width) camera colours."""
        detail, means, phase = self.packing.pack(mosaic)
        output = self.run_backbone(torch.cat([0.5 * detail, 0.03 * means], 1).to(precision))
        if phase:
            first, second = output.chunk(2, 1)
            output = torch.where(phase[0] > 0, first, second)
        return self._interpolate(mosaic) + functional.pixel_shuffle(output, self.layout.cell)

    def _interpolate(self, mosaic: Tensor) -> Tensor:
        masks = tile_colour_masks(self.layout, mosaic.shape[2:], mosaic.device)[:, 0]
        taps = (0.3, 2, 4, 2, 0.3) if self.packing.alternates else (1, 2, 1)
        return _filter_separably(mosaic * masks, taps) / _filter_separably(masks, taps)


def _filter_separably(planes: Tensor, taps: tuple[float, ...]) -> Tensor:
    planes = functional.pad(planes, (len(taps) // 2,) * 4)
    for axis in (-2, -1):
        length = planes.shape[axis] - len(taps) + 1
        total = taps[0] * planes.narrow(axis, 0, length)
        for start, tap in enumerate(taps[1:], 1):
            total.add_(planes.narrow(axis, start, length), alpha=tap)
        planes = total
    return planes
