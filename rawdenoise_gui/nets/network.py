"""The wrapper of every denoising backbone: it maps stabilised pixels to denoised ones."""

import copy
from contextlib import nullcontext
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional

from rawdenoise_gui.nets.catalogue import ARCHITECTURES
from rawdenoise_gui.nets.conditioning import HINT_COUNT, Conditioner
from rawdenoise_gui.nets.layouts import Layout
from rawdenoise_gui.nets.packed_network import PackedNetwork

MAX_CHANGE = 16.0  # sigmas, for any pixel but a hot one


class NoiseCondition(NamedTuple):
    """What a network is told about each image's noise."""

    read_noise: Tensor  # (batch, 1, 1, 1), in electrons
    clipped: Tensor  # (batch, 1, 1, 1): whether values are clipped at black
    correlation: Tensor  # (batch, 2, len(LAGS)); only a conditioned network uses it

    def encode_hints(self) -> Tensor:
        """Return (batch, HINT_COUNT, 1, 1)."""
        return torch.cat([self.read_noise.clamp(max=40).log1p() - 1.5, self.clipped.float()], 1)


class DecodeContext(NamedTuple):
    stabilised: Tensor  # the input, with hot pixels clamped
    neighbour_max: Tensor
    detail: Tensor  # each plane minus the local mean of its colour


class Network(PackedNetwork):
    """The backbone gets each pixel's difference from the local mean of its colour, and that mean compressed.

    Half precision cannot hold a bright level and its noise in one number, so only the backbone runs in it.
    """

    def __init__(self, layout: Layout, architecture: str, sizes: dict[str, Any], conditioned: bool = False) -> None:
        super().__init__(layout, architecture, sizes)
        inputs = self.packing.plane_count + layout.colour_count + HINT_COUNT + self.packing.alternates
        self.backbone = ARCHITECTURES[architecture](inputs, 2 * self.packing.plane_count, **sizes)
        self.backbone.to(memory_format=torch.channels_last)
        self.conditioner = Conditioner(self.backbone) if conditioned else None

    def specialise(self, condition: NoiseCondition) -> Self:
        """Return a network that needs no conditioner for this one image's `condition`: a copy, or else `self`."""
        if self.conditioner is None:
            return self
        network = copy.deepcopy(self)
        self.conditioner.fold(network.backbone, condition.encode_hints(), condition.correlation)
        network.conditioner = None
        return network

    def forward(self, stabilised: Tensor, condition: NoiseCondition, precision: torch.dtype = torch.float32) -> Tensor:
        """Denoise float32 (batch, channels, height, width) pixels, in units of the noise's sigma."""
        hints = condition.encode_hints()
        features, context = self.encode(stabilised, hints, precision)
        conditioner = self.conditioner
        with conditioner.modulate(self.backbone, hints, condition.correlation) if conditioner else nullcontext():
            return self.decode(self.run_backbone(features), context)

    def encode(self, stabilised: Tensor, hints: Tensor, precision: torch.dtype) -> tuple[Tensor, DecodeContext]:
        """Return the backbone's input, (batch, channels, height / cell, width / cell) in `precision`."""
        neighbour_max = _compute_neighbour_max(stabilised)
        # Clamp hot pixels to 3 * max(5x5 neighbours, 0) + 6.
        stabilised = torch.minimum(stabilised, neighbour_max.clamp(min=0).mul_(3).add_(6))
        detail, means, phase = self.packing.pack(stabilised)
        level = means.abs().log1p_().copysign_(means).sub_(1.5)
        groups = 0.5 * detail, level, hints.expand(len(level), -1, *level.shape[2:]), *phase
        features = torch.cat([group.to(precision) for group in groups], 1)
        return features, DecodeContext(stabilised, neighbour_max, detail)

    def decode(self, output: Tensor, context: DecodeContext) -> Tensor:
        """Apply the backbone's `output` to the pixels, and return (batch, channels, height, width)."""
        (stabilised, neighbour_max, detail), (offset, gate) = context, output.chunk(2, 1)
        # The gate can keep or drop a pixel's own value exactly, which an offset in half precision cannot.
        result = self.packing.add_planes(stabilised, offset - gate.sigmoid() * detail)
        if self.training:
            return result
        # Bound the change, so that contrast outside the training range, as in a noise-free file, is preserved.
        return result.clamp(torch.minimum(stabilised, neighbour_max).sub_(MAX_CHANGE), stabilised + MAX_CHANGE)


def _compute_neighbour_max(stabilised: Tensor) -> Tensor:
    """Return the maximum of each pixel's 5x5 neighbourhood, excluding the pixel itself."""
    padded = functional.pad(stabilised, (2, 2, 2, 2))
    pairs = torch.maximum(padded[..., :-1], padded[..., 1:])
    left_right = torch.maximum(pairs[..., :-3], pairs[..., 3:])
    rows = torch.maximum(left_right, padded[..., 2:-2])
    pairs = torch.maximum(rows[..., :-1, :], rows[..., 1:, :])
    return torch.maximum(pairs[..., :-3, :], pairs[..., 3:, :]).clamp_(min=left_right[..., 2:-2, :])
