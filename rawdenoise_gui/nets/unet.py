"""A residual U-Net of plain convolutions, which CPUs run at close to their peak rate."""

from collections.abc import Sequence
from itertools import pairwise

from torch import nn

from rawdenoise_gui.nets.blocks import Head, ResidualBlock, UpAndAdd, UShaped, build_stages, zero_parameters


class ResidualUNet(UShaped):
    """`encoder` counts the blocks at each of `widths`, `decoder` at each but the deepest."""

    block_class = ResidualBlock

    def __init__(
        self,
        inputs: int,
        outputs: int,
        widths: Sequence[int] = (32, 48, 64, 96),
        encoder: Sequence[int] = (1, 1, 1, 1),
        decoder: Sequence[int] = (1, 1, 1),
    ) -> None:
        super().__init__()
        if not len(widths) == len(encoder) == len(decoder) + 1:
            raise ValueError(
                f"expected len(widths) == len(encoder) == len(decoder) + 1, got {widths, encoder, decoder}"
            )
        self.multiple = 2 ** (len(widths) - 1)
        self.halo = 3 * self.multiple
        self.head = Head(inputs, widths[0])
        self.encoders = build_stages(lambda depth: self.block_class(widths[depth]), encoder)
        self.downs = nn.ModuleList(nn.Conv2d(above, below, 2, 2) for above, below in pairwise(widths))
        self.ups = nn.ModuleList(UpAndAdd(below, above) for above, below in pairwise(widths))
        self.decoders = build_stages(lambda depth: self.block_class(widths[depth]), decoder)
        self.tail = zero_parameters(nn.Conv2d(widths[0], outputs, 3, padding=1))
