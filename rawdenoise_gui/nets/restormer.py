"""Restormer (Zamir et al., 2022): a U-shaped transformer whose attention runs across channels."""

from collections.abc import Sequence

from torch import nn

from rawdenoise_gui.nets.attention import ChannelAttention, TransformerBlock
from rawdenoise_gui.nets.blocks import UpAndJoin, UShaped, build_stages, zero_parameters
from rawdenoise_gui.nets.local_pooling import CELL, HALO


class Restormer(UShaped):
    """The top decoder level keeps its concatenated skip, at twice the width, and ends in `refinement` more blocks."""

    multiple, halo = CELL, HALO

    def __init__(
        self,
        inputs: int,
        outputs: int,
        width: int = 16,
        blocks: Sequence[int] = (1, 1, 1, 1),
        refinement: int = 1,
        heads: Sequence[int] = (1, 2, 4, 8),
        expansion: float = 2.66,
    ) -> None:
        super().__init__()
        if len(heads) != len(blocks):
            raise ValueError(f"heads and blocks must have the same length, got {heads} and {blocks}")

        def build_block(channels: int, depth: int) -> nn.Module:
            return TransformerBlock(ChannelAttention(channels, heads[depth], depth), channels, expansion)

        upper_widths = [width << depth for depth in range(len(blocks) - 1)]
        self.head = _build_conv(inputs, width)
        self.encoders = build_stages(lambda depth: build_block(width << depth, depth), blocks)
        self.downs = nn.ModuleList(nn.Sequential(_build_conv(n, n // 2), nn.PixelUnshuffle(2)) for n in upper_widths)
        self.ups = nn.ModuleList(
            UpAndJoin(
                nn.Sequential(_build_conv(2 * n, 4 * n), nn.PixelShuffle(2)),
                nn.Conv2d(2 * n, n, 1, bias=False) if depth else nn.Identity(),
            )
            for depth, n in enumerate(upper_widths)
        )
        counts = blocks[0] + refinement, *blocks[1:-1]
        self.decoders = build_stages(lambda depth: build_block(width << max(depth, 1), depth), counts)
        self.tail = zero_parameters(nn.Conv2d(2 * width, outputs, 3, padding=1))


def _build_conv(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
