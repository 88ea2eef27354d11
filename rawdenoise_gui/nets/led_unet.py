"""The classic U-Net of "Learning to See in the Dark", as LED (Jin et al., 2023) uses it.

LED's alignment layers and OMNR branch exist only in training, and fold into these convolutions: see `adapters`.
"""

from collections.abc import Sequence
from itertools import pairwise

from torch import nn

from rawdenoise_gui.nets.blocks import DoubleConvolution, UpAndJoin, UShaped, zero_parameters


class LedUNet(UShaped):
    def __init__(self, inputs: int, outputs: int, widths: Sequence[int] = (16, 32, 48, 64, 96)) -> None:
        super().__init__()
        self.multiple = 2 ** (len(widths) - 1)
        self.halo = 3 * self.multiple
        self.head = nn.Identity()
        self.encoders = nn.ModuleList(DoubleConvolution(*pair) for pair in pairwise([inputs, *widths]))
        self.downs = nn.ModuleList(nn.MaxPool2d(2) for _ in widths[1:])
        self.ups = nn.ModuleList(
            UpAndJoin(nn.ConvTranspose2d(below, above, 2, 2), nn.Identity()) for above, below in pairwise(widths)
        )
        self.decoders = nn.ModuleList(DoubleConvolution(2 * width, width) for width in widths[:-1])
        self.tail = zero_parameters(nn.Conv2d(widths[0], outputs, 1))
