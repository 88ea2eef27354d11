"""Modules that the architectures share."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional

_CPU_BAND_ROWS = 24  # an upsampled band stays in the cache until it is added
HAS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")


class Backbone(nn.Module):
    """Maps (batch, inputs, height, width) to (batch, outputs, height, width), initially with outputs near zero.

    Subclasses are built as `Backbone(inputs, outputs, **sizes)`.
    """

    multiple: int  # height and width are multiples of this
    halo: int  # positions of context that a tile needs on each side to match an untiled result


class UShaped(Backbone):
    """An encoder and a decoder with skips. Each of `ups` takes the deeper level's output and the skip."""

    head: nn.Module
    encoders: nn.ModuleList
    downs: nn.ModuleList
    ups: nn.ModuleList
    decoders: nn.ModuleList
    tail: nn.Module

    def forward(self, x: Tensor) -> Tensor:
        return self.tail(self.run_level(self.head(x), 0))

    def run_level(self, x: Tensor, depth: int, extras: dict[int, Tensor] | None = None) -> Tensor:
        """Run the level at `depth` and all deeper ones. `extras[depth]` is added to that encoder's input."""
        x = self.encoders[depth](x + extras[depth] if extras and depth in extras else x)
        if depth == len(self.downs):
            return x
        below = self.run_level(self.downs[depth](x), depth + 1, extras)
        return self.decoders[depth](self.ups[depth](below, x))


def build_stages(block: Callable[[int], nn.Module], counts: Iterable[int]) -> nn.ModuleList:
    """Return one Sequential for each depth, of `counts[depth]` instances of `block(depth)`."""
    return nn.ModuleList(nn.Sequential(*(block(depth) for _ in range(count))) for depth, count in enumerate(counts))


class ChannelNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class DoubleConvolution(nn.Sequential):
    """The classic U-Net's stage."""

    def __init__(self, inputs: int, outputs: int) -> None:
        first, second = nn.Conv2d(inputs, outputs, 3, padding=1), nn.Conv2d(outputs, outputs, 3, padding=1)
        for convolution in (first, second):
            nn.init.kaiming_normal_(convolution.weight, 0.2)  # the default initialisation vanishes without residuals
        super().__init__(first, nn.LeakyReLU(0.2, inplace=True), second, nn.LeakyReLU(0.2, inplace=True))


class UpAndJoin(nn.Module):
    """Upsamples with `enlarge`, concatenates the skip, and applies `merge`."""

    def __init__(self, enlarge: nn.Module, merge: nn.Module) -> None:
        super().__init__()
        self.enlarge, self.merge = enlarge, merge

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        return self.merge(torch.cat([self.enlarge(x), skip], 1))


class Gate(nn.Module):
    """The product of two branches. Papers split one of twice the width, which is the same, but slower on a CPU."""

    def __init__(self, branch: Callable[[], nn.Module], activation: nn.Module | None = None) -> None:
        super().__init__()
        self.gate, self.value, self.activation = branch(), branch(), activation or nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(self.gate(x)) * self.value(x)


def build_separable(inputs: int, outputs: int, bias: bool = True) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 1, bias=bias), build_depthwise(outputs, bias=bias))


def build_depthwise(width: int, kernel_size: int = 3, bias: bool = True) -> nn.Conv2d:
    return nn.Conv2d(width, width, kernel_size, padding=kernel_size // 2, groups=width, bias=bias)


class ResidualBlock(nn.Module):
    """Initially the identity. In inference mode it may overwrite its input."""

    negative_slope = 0.03  # With a plain ReLU, deep blocks die at a high learning rate.

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.second = zero_parameters(nn.Conv2d(width, width, 3, padding=1))

    def forward(self, x: Tensor) -> Tensor:
        if not (x.is_cpu and torch.is_inference_mode_enabled() and HAS_ONEDNN):
            return self.second(functional.leaky_relu_(self.first(x), self.negative_slope)).add_(x)
        # oneDNN fuses the activation and the in-place addition, which saves two passes over memory.
        inner = torch.ops.mkldnn._convolution_pointwise(
            x, *_get_operands(self.first, x), "leaky_relu", [self.negative_slope], ""
        )
        add = torch.ops.mkldnn._convolution_pointwise_.binary
        return add(x, inner, *_get_operands(self.second, x), "add", None, None, [], None)


class Head(nn.Conv2d):
    """A first convolution. In bfloat16, oneDNN takes an even number of channels nearly three times as fast."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        if not (self.in_channels % 2 and x.dtype == torch.bfloat16 and self.out_channels > 16):
            return super().forward(x)
        x, weight = (functional.pad(each.permute(0, 2, 3, 1), (0, 1)).permute(0, 3, 1, 2) for each in (x, self.weight))
        return functional.conv2d(x, weight, self.bias, padding=1)


class UpAndAdd(nn.ConvTranspose2d):
    """Doubles the size and adds a skip connection, which in inference mode it overwrites."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 2, 2)

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:  # type: ignore[override]
        if not torch.is_inference_mode_enabled():
            return super().forward(x).add_(skip)
        # It equals a 1×1 convolution to four times the channels, which CPUs run much faster.
        assert self.bias is not None
        weight, bias = self.weight.permute(2, 3, 1, 0).flatten(0, 2)[..., None, None].contiguous(), self.bias.repeat(4)
        row_count = _CPU_BAND_ROWS if x.is_cpu else x.shape[2]
        for band, target in zip(x.split(row_count, 2), skip.split(2 * row_count, 2), strict=True):
            cells = functional.conv2d(band, weight, bias).permute(0, 2, 3, 1).unflatten(3, (2, 2, -1))
            target.permute(0, 2, 3, 1).unflatten(2, (-1, 2)).unflatten(1, (-1, 2)).add_(cells.transpose(2, 3))
        return skip


def _get_operands(convolution: nn.Conv2d, x: Tensor) -> tuple:
    weight, bias = (parameter.to(x.dtype) for parameter in convolution.parameters())
    return weight, bias, convolution.padding, convolution.stride, convolution.dilation, convolution.groups


def zero_parameters(convolution: nn.Conv2d) -> nn.Conv2d:
    for parameter in convolution.parameters():
        nn.init.zeros_(parameter)
    return convolution
