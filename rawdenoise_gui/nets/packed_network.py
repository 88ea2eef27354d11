"""The base of the networks that run a backbone on the packed planes of a sensor layout."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rawdenoise_gui.nets.blocks import Backbone
from rawdenoise_gui.nets.layouts import Layout
from rawdenoise_gui.nets.packing import Packing


class PackedNetwork(nn.Module):
    backbone: Backbone

    def __init__(self, layout: Layout, architecture: str, sizes: dict[str, Any]) -> None:
        super().__init__()
        self.layout, self.architecture, self.sizes = layout, architecture, sizes
        self.packing = Packing(layout)

    @property
    def multiple(self) -> int:
        """An input's height and width must be multiples of this many pixels."""
        return int(np.lcm(self.backbone.multiple * self.layout.cell, self.layout.period))

    @property
    def halo(self) -> int:
        return self.backbone.halo * self.layout.cell

    def run_backbone(self, features: Tensor) -> Tensor:
        """Run in the dtype of `features`, and return float32 of shape (batch, outputs, rows, columns)."""
        is_reduced = features.dtype != torch.float32
        with torch.autocast(features.device.type, features.dtype, enabled=is_reduced, cache_enabled=False):
            output = self.backbone(features.contiguous(memory_format=torch.channels_last))
        return output.to(torch.float32, memory_format=torch.contiguous_format)
