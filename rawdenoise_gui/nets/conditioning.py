"""Conditioning a backbone on a frame's noise, through a scale and a shift in each residual block (FiLM)."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor, nn

from rawdenoise_gui.nets.blocks import ResidualBlock

# The (channel, row, column) offsets at which autocorrelation is described, for shot noise and then for read noise.
LAGS = ((0, 0, 1), (0, 0, 2), (0, 0, 4), (0, 1, 0), (0, 2, 0), (0, 4, 0), (0, 1, 1), (1, 0, 0))
TRANSPOSED_LAGS = [LAGS.index((channel, column, row)) for channel, row, column in LAGS]
HINT_COUNT = 2
_MAX_CORRELATION = 0.98


def encode_correlation(correlation: Tensor) -> Tensor:
    """Map coefficients from -1 to 1 to a scale that resolves strong correlation too."""
    return (_MAX_CORRELATION * correlation.clamp(-1, 1)).atanh()


def decode_correlation(encoded: Tensor) -> Tensor:
    return (encoded.tanh() / _MAX_CORRELATION).clamp(-1, 1)


class Conditioner(nn.Module):
    """`hints` is (batch, HINT_COUNT, 1, 1), and `correlation` is (batch, 2, len(LAGS))."""

    def __init__(self, backbone: nn.Module) -> None:
        super().__init__()
        self.widths = [convolution.out_channels for convolution in _find_convolutions(backbone)]
        if not self.widths:
            raise ValueError("only an architecture with residual blocks can be conditioned")
        self.embedding = nn.Sequential(
            nn.Linear(HINT_COUNT + 2 * len(LAGS), 96), nn.SiLU(), nn.Linear(96, 32), nn.SiLU()
        )
        self.modulation = nn.Linear(32, 2 * sum(self.widths), bias=False)
        nn.init.zeros_(self.modulation.weight)

    @contextmanager
    def modulate(self, backbone: nn.Module, hints: Tensor, correlation: Tensor) -> Iterator[None]:
        """Inside the block, `backbone` uses another condition for each image. It is for training, on one thread."""
        with ExitStack() as hooks:
            for convolution, scale, shift in self._compute_modulation(backbone, hints, correlation):
                hooks.enter_context(convolution.register_forward_hook(partial(_modulate_output, scale, shift)))
            yield

    @torch.no_grad()
    def fold(self, backbone: nn.Module, hints: Tensor, correlation: Tensor) -> None:
        """Multiply one image's condition into the weights of `backbone`, where it costs no time."""
        for convolution, scale, shift in self._compute_modulation(backbone, hints, correlation):
            assert convolution.bias is not None
            convolution.weight.mul_(scale.view(-1, 1, 1, 1))
            convolution.bias.mul_(scale[0]).add_(shift[0])

    def _compute_modulation(
        self, backbone: nn.Module, hints: Tensor, correlation: Tensor
    ) -> Iterator[tuple[nn.Conv2d, Tensor, Tensor]]:
        condition = torch.cat([hints.flatten(1), 2 * encode_correlation(correlation).flatten(1)], 1)
        scales, shifts = self.modulation(self.embedding(condition)).chunk(2, 1)
        return zip(
            _find_convolutions(backbone), (1 + scales).split(self.widths, 1), shifts.split(self.widths, 1), strict=True
        )


def _find_convolutions(backbone: nn.Module) -> list[nn.Conv2d]:
    return [module.first for module in backbone.modules() if isinstance(module, ResidualBlock)]


def _modulate_output(scale: Tensor, shift: Tensor, _module: nn.Module, _inputs: object, output: Tensor) -> Tensor:
    scale, shift = (values.to(output.dtype)[..., None, None] for values in (scale, shift))
    return torch.addcmul(shift, output, scale)
