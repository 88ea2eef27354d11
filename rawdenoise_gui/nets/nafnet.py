"""NAFNet (Chen et al., "Simple Baselines for Image Restoration", 2022): a U-Net with products for activations."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rawdenoise_gui.nets.blocks import ChannelNorm, Gate, UShaped, build_separable, build_stages, zero_parameters
from rawdenoise_gui.nets.local_pooling import CELL, HALO, LocalPooling

INITIAL_GAIN = 0.3  # of a block's branches. The paper's 0 converges too slowly for a short training


class NAFNet(UShaped):
    """The width doubles at each level. The last of `encoder` counts the middle blocks."""

    multiple, halo = CELL, HALO

    def __init__(
        self,
        inputs: int,
        outputs: int,
        width: int = 16,
        encoder: Sequence[int] = (1, 1, 1, 1),
        decoder: Sequence[int] = (1, 1, 1),
    ) -> None:
        super().__init__()
        if len(encoder) != len(decoder) + 1:
            raise ValueError(f"encoder must have one entry more than decoder, got {encoder} and {decoder}")
        upper_widths = [width << depth for depth in range(len(decoder))]
        self.head = nn.Conv2d(inputs, width, 3, padding=1)
        self.encoders = build_stages(lambda depth: NAFBlock(width << depth, depth), encoder)
        self.downs = nn.ModuleList(nn.Conv2d(channels, 2 * channels, 2, 2) for channels in upper_widths)
        self.ups = nn.ModuleList(_ShuffleAndAdd(channels) for channels in upper_widths)
        self.decoders = build_stages(lambda depth: NAFBlock(width << depth, depth), decoder)
        self.tail = zero_parameters(nn.Conv2d(width, outputs, 3, padding=1))


class NAFBlock(nn.Module):
    def __init__(self, width: int, depth: int, initial_gain: float = INITIAL_GAIN) -> None:
        super().__init__()
        self.spatial = nn.Sequential(ChannelNorm(width), Gate(lambda: build_separable(width, width)))
        self.pooling, self.attention = LocalPooling(depth), nn.Conv2d(width, width, 1)
        assert self.attention.bias is not None
        nn.init.ones_(self.attention.bias)
        self.project = nn.Conv2d(width, width, 1)
        self.mix = nn.Sequential(
            ChannelNorm(width), Gate(lambda: nn.Conv2d(width, width, 1)), nn.Conv2d(width, width, 1)
        )
        self.gains = nn.Parameter(torch.full((2, width, 1, 1), float(initial_gain)))

    def forward(self, x: Tensor) -> Tensor:
        beta, gamma = self.gains.to(x.dtype)
        gated = self.spatial(x)
        x = x.addcmul(self.project(gated * self.pooling.upsample(self.attention(self.pooling.pool_mean(gated)))), beta)
        return x.addcmul(self.mix(x), gamma)


class _ShuffleAndAdd(nn.Module):
    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.enlarge = nn.Sequential(nn.Conv2d(2 * outputs, 4 * outputs, 1, bias=False), nn.PixelShuffle(2))

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        return skip + self.enlarge(x)
