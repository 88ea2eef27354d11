"""Learning how much of the 8-bit range each channel of a `BoundedUNet` uses."""

import torch
from torch import Tensor, nn

from rawdenoise_gui.nets.bounded_unet import BoundedBlock, BoundedUNet
from rawdenoise_gui.nets.network import Network

RATE_FACTOR = 30  # Scales must move much faster than weights, at the same learning rate.


class ChannelScales:
    """An `Adapter` with a factor for each channel, which the layers that read the channel divide out again.

    The floating-point result stays the same, so a factor's gradient only weighs rounding against saturation.
    """

    def __init__(self, network: Network) -> None:
        assert isinstance(network.backbone, BoundedUNet)
        self._network, self._depth_count = network, len(network.backbone.encoders)
        self._blocks = {name: module for name, module in network.named_modules() if isinstance(module, BoundedBlock)}
        writers = ["backbone.head", *(f"backbone.downs.{depth}" for depth in range(self._depth_count - 1))]
        layers = {f"level-{depth}": name for depth, name in enumerate(writers)}
        layers |= {name: f"{name}.first" for name in self._blocks}
        self.parameters = {
            f"{group}.scale": nn.Parameter(torch.zeros_like(network.get_parameter(f"{layer}.bias")))
            for group, layer in layers.items()
        }

    def compute_weights(self) -> dict[str, Tensor]:
        factors = {name.removesuffix(".scale"): (RATE_FACTOR * value).exp() for name, value in self.parameters.items()}
        levels = [factors[f"level-{depth}"] for depth in range(self._depth_count)]
        one = levels[0].new_ones(1)
        layers = {"backbone.head": (one, levels[0]), "backbone.tail": (levels[0], one)}  # factors of inputs and outputs
        for depth in range(self._depth_count - 1):
            layers[f"backbone.downs.{depth}"] = levels[depth], levels[depth + 1]
            layers[f"backbone.ups.{depth}"] = levels[depth + 1], levels[depth]
        for name in self._blocks:
            level = levels[int(name.split(".")[2])]
            layers[f"{name}.first"], layers[f"{name}.second"] = (level, factors[name]), (factors[name], level)

        original, weights = dict(self._network.named_parameters()), {}
        for name, (inputs, outputs) in layers.items():
            ratio = outputs[:, None] / inputs
            is_transposed = isinstance(self._network.get_submodule(name), nn.ConvTranspose2d)
            ratio = ratio.T if is_transposed else ratio
            weights[f"{name}.weight"] = original[f"{name}.weight"] * ratio[..., None, None]
            weights[f"{name}.bias"] = original[f"{name}.bias"] * outputs
        if self._network.conditioner:
            shifts, name = torch.cat([factors[name] for name in self._blocks]), "conditioner.modulation.weight"
            weights[name] = original[name] * torch.cat([torch.ones_like(shifts), shifts])[:, None]
        return weights
