"""MS-Denoimer: U-shaped transformers in a cascade, whose blocks alternate spatial and channel attention."""

import math
from collections.abc import Sequence

from torch import Tensor, nn

from rawdenoise_gui.nets.attention import ChannelAttention, SpatialAttention, TransformerBlock
from rawdenoise_gui.nets.blocks import Backbone, UpAndJoin, UShaped, build_stages, zero_parameters
from rawdenoise_gui.nets.local_pooling import CELL, HALO


class MultiStageDenoimer(Backbone):
    """`pairs` counts the pairs of blocks at each level. Non-local attention spans `reach` positions at full size."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        width: int = 16,
        cascade: int = 2,
        pairs: Sequence[int] = (1, 1, 1),
        decoder: Sequence[int] = (1, 1),
        window: int = 4,
        reach: int = 32,
        expansion: float = 2,
    ) -> None:
        super().__init__()
        if len(pairs) != len(decoder) + 1 or reach % (window << len(decoder)):
            raise ValueError("expected len(pairs) == len(decoder) + 1 and reach % (window << len(decoder)) == 0")
        self.multiple, self.halo = math.lcm(reach, CELL), max(2 * reach, HALO)
        self.head = nn.Conv2d(inputs, width, 3, padding=1)
        self.cascade = nn.ModuleList(_Denoimer(width, pairs, decoder, window, reach, expansion) for _ in range(cascade))
        self.tail = zero_parameters(nn.Conv2d(width, outputs, 3, padding=1))

    def forward(self, x: Tensor) -> Tensor:
        x = self.head(x)
        for denoimer in self.cascade:
            x = x + denoimer(x)
        return self.tail(x)


class _Denoimer(UShaped):
    def __init__(
        self, width: int, pairs: Sequence[int], decoder: Sequence[int], window: int, reach: int, expansion: float
    ) -> None:
        super().__init__()

        def build_pair(depth: int) -> nn.Module:
            size, heads = width << depth, 1 << depth
            attentions = SpatialAttention(size, heads, window, reach >> depth), ChannelAttention(size, heads, depth)
            return nn.Sequential(*(TransformerBlock(attention, size, expansion) for attention in attentions))

        upper_widths = [width << depth for depth in range(len(decoder))]
        self.head, self.tail = (nn.Conv2d(width, width, 3, padding=1, bias=False) for _ in range(2))
        self.encoders, self.decoders = build_stages(build_pair, pairs), build_stages(build_pair, decoder)
        self.downs = nn.ModuleList(nn.Conv2d(n, 2 * n, 4, 2, 1, bias=False) for n in upper_widths)
        self.ups = nn.ModuleList(
            UpAndJoin(nn.ConvTranspose2d(2 * n, n, 2, 2), nn.Conv2d(2 * n, n, 1, bias=False)) for n in upper_widths
        )
