"""NAFNet with a prior branch: the first two stages of a ConvNeXt (Liu et al., 2022) that was trained on ImageNet."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from rawdenoise_gui.nets.blocks import ChannelNorm, build_depthwise
from rawdenoise_gui.nets.nafnet import NAFNet

PRIOR_DEPTHS = (2, 3)  # the U-Net levels at the resolutions of ConvNeXt's two stages
DETAIL_WEIGHT = 0.25


class NAFNetConvNeXt(NAFNet):
    def __init__(
        self,
        inputs: int,
        outputs: int,
        width: int = 16,
        prior_widths: Sequence[int] = (40, 80),
        prior_blocks: Sequence[int] = (2, 2),
        **sizes: Any,
    ) -> None:
        super().__init__(inputs, outputs, width, **sizes)
        self.planes = outputs // 2
        self.colours = min(inputs - self.planes - 2, 3)
        self.prior = ConvNeXt(prior_widths, prior_blocks).requires_grad_(False)
        self.bridges = nn.ModuleList(
            nn.Sequential(ChannelNorm(channels), nn.Conv2d(channels, width << depth, 1))
            for channels, depth in zip(prior_widths, PRIOR_DEPTHS, strict=True)
        )

    def forward(self, x: Tensor) -> Tensor:
        # The compressed means plus a fraction of the detail approximate the range of ConvNeXt's training images.
        detail, levels = x[:, : self.planes], x[:, self.planes : self.planes + self.colours]
        image = levels.expand(-1, 3, -1, -1) + DETAIL_WEIGHT * detail.mean(1, keepdim=True)
        features = zip(PRIOR_DEPTHS, self.bridges, self.prior(image), strict=True)
        return self.tail(self.run_level(self.head(x), 0, {depth: bridge(each) for depth, bridge, each in features}))


class ConvNeXt(nn.Module):
    """Its weights are named as timm names them, so that a published file loads as it is."""

    def __init__(self, widths: Sequence[int], blocks: Sequence[int]) -> None:
        super().__init__()
        first, second = widths
        self.stem = nn.Sequential(nn.Conv2d(3, first, 4, 4), ChannelNorm(first, 1e-6))
        halve = nn.Sequential(ChannelNorm(first, 1e-6), nn.Conv2d(first, second, 2, 2))
        self.stages = nn.ModuleList(
            _chain_named(downsample=down, blocks=nn.Sequential(*(_Block(width) for _ in range(count))))
            for down, width, count in zip((nn.Identity(), halve), widths, blocks, strict=True)
        )

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        quarter = self.stages[0](self.stem(image))
        return quarter, self.stages[1](quarter)


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv_dw, self.norm = build_depthwise(width, 7), ChannelNorm(width, 1e-6)
        self.mlp = _chain_named(fc1=nn.Conv2d(width, 4 * width, 1), act=nn.GELU(), fc2=nn.Conv2d(4 * width, width, 1))
        self.gamma = nn.Parameter(self.norm.weight.detach() * 1e-6)

    def forward(self, x: Tensor) -> Tensor:
        return x.addcmul(self.mlp(self.norm(self.conv_dw(x))), self.gamma.to(x.dtype)[:, None, None])


def _chain_named(**modules: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(modules))
