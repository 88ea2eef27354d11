"""The residual U-Net, with one of NAFNet's blocks to end each stage but the first.

CPUs run plain convolutions fastest. The gates add products of features, which convolutions learn slowly.
"""

from collections.abc import Sequence
from typing import Any

from torch import nn

from rawdenoise_gui.nets.local_pooling import CELL, HALO
from rawdenoise_gui.nets.nafnet import NAFBlock
from rawdenoise_gui.nets.unet import ResidualUNet


class GatedUNet(ResidualUNet):
    """The added blocks start as the identity, so it can be initialised from a trained residual U-Net."""

    def __init__(self, inputs: int, outputs: int, widths: Sequence[int] = (32, 48, 64, 96), **sizes: Any) -> None:
        super().__init__(inputs, outputs, widths, **sizes)
        self.multiple, self.halo = CELL, HALO
        for depth, stage in [*enumerate(self.encoders), *enumerate(self.decoders)][1:]:
            assert isinstance(stage, nn.Sequential)
            stage.add_module("gated", NAFBlock(widths[depth], depth, initial_gain=0))
