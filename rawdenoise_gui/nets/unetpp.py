"""UNet++ (Zhou et al., 2018), with a CBAM (Woo et al., 2018) after each downsampling."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from rawdenoise_gui.nets.blocks import Backbone, DoubleConvolution, zero_parameters
from rawdenoise_gui.nets.local_pooling import CELL, HALO, LocalPooling


class UNetPlusPlus(Backbone):
    """Each node takes all earlier nodes of its level, and the latest of the level below."""

    multiple, halo = CELL, HALO

    def __init__(self, inputs: int, outputs: int, widths: Sequence[int] = (16, 32, 48, 64, 96)) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(DoubleConvolution(*pair) for pair in pairwise([inputs, *widths]))
        self.attentions = nn.ModuleList(_Cbam(width, depth) for depth, width in enumerate(widths[1:], 1))
        # In the order of use: after each downsampling, a diagonal from that depth back to the top.
        grid = [(depth, bottom - depth) for bottom in range(len(widths)) for depth in reversed(range(bottom))]
        self.ups = nn.ModuleList(nn.ConvTranspose2d(widths[depth + 1], widths[depth], 2, 2) for depth, _ in grid)
        self.nodes = nn.ModuleList(DoubleConvolution((column + 1) * widths[d], widths[d]) for d, column in grid)
        self.tail = zero_parameters(nn.Conv2d(widths[0], outputs, 1))

    def forward(self, x: Tensor) -> Tensor:
        levels, index = [[self.encoders[0](x)]], 0
        for bottom, attention in enumerate(self.attentions, 1):
            x = attention(self.encoders[bottom](functional.max_pool2d(levels[-1][0], 2)))
            levels.append([x])
            for level in levels[-2::-1]:
                x = self.nodes[index](torch.cat([*level, self.ups[index](x)], 1))
                level.append(x)
                index += 1
        return self.tail(x)


class _Cbam(nn.Module):
    """Channel attention, then spatial attention, each from means and maxima."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        hidden = max(width // 16, 4)
        self.pooling = LocalPooling(depth)
        self.channels = nn.Sequential(nn.Conv2d(width, hidden, 1), nn.ReLU(), nn.Conv2d(hidden, width, 1))
        self.places = nn.Conv2d(2, 1, 7, padding=3)

    def forward(self, x: Tensor) -> Tensor:
        logits = self.channels(self.pooling.pool_mean(x)) + self.channels(self.pooling.pool_max(x))
        x = x * self.pooling.upsample(logits.sigmoid())
        return x * self.places(torch.cat([x.mean(1, keepdim=True), x.amax(1, keepdim=True)], 1)).sigmoid()
