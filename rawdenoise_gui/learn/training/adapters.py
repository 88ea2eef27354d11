"""The trainable parameters of a phase. Each adapter folds into the network's weights, so inference costs no more."""

from typing import Protocol

import torch
from torch import Tensor, nn


class Adapter(Protocol):
    parameters: dict[str, nn.Parameter]

    def __init__(self, network: nn.Module) -> None: ...

    def compute_weights(self) -> dict[str, Tensor]:
        """Return replacements for the network's weights, computed from `parameters`."""


class AllWeights:
    def __init__(self, network: nn.Module) -> None:
        self.parameters = {name: nn.Parameter(weight.clone()) for name, weight in network.named_parameters()}

    def compute_weights(self) -> dict[str, Tensor]:
        return dict(self.parameters)


class Alignment:
    """LED's first phase: for each camera, a scale and a shift for each channel that enters a convolution."""

    def __init__(self, network: nn.Module, camera_count: int = 1) -> None:
        self.convolutions = _find_convolutions(network)
        self.parameters = {
            f"{name}.{kind}": nn.Parameter(convolution.weight.new_zeros(camera_count, convolution.in_channels))
            for name, convolution in self.convolutions.items()
            for kind in (("scale",) if convolution.bias is None else ("scale", "shift"))
        }

    def compute_weights(self, camera_index: int | None = None) -> dict[str, Tensor]:
        """Fold in one camera's parameters, or the mean of all if `camera_index` is None."""
        folded = {}
        selected = {
            name: rows.mean(0) if camera_index is None else rows[camera_index] for name, rows in self.parameters.items()
        }
        for name, convolution in self.convolutions.items():
            folded[f"{name}.weight"] = convolution.weight * (1 + selected[f"{name}.scale"][:, None, None])
            if convolution.bias is not None:
                folded[f"{name}.bias"] = convolution.bias + convolution.weight.sum((2, 3)) @ selected[f"{name}.shift"]
        return folded


class OutOfModelBranch:
    """LED's second phase, OMNR: a zero-initialised convolution in parallel with each convolution."""

    def __init__(self, network: nn.Module) -> None:
        self.frozen = {
            f"{name}.{kind}": weight
            for name, convolution in _find_convolutions(network).items()
            for kind, weight in convolution.named_parameters()
        }
        self.parameters = {name: nn.Parameter(torch.zeros_like(weight)) for name, weight in self.frozen.items()}

    def compute_weights(self) -> dict[str, Tensor]:
        return {name: weight + self.parameters[name] for name, weight in self.frozen.items()}


def _find_convolutions(network: nn.Module) -> dict[str, nn.Conv2d]:
    """Return the ungrouped convolutions by name, except those of a pretrained prior."""
    modules = ((name, module) for name, module in network.named_modules() if ".prior." not in name)
    return {name: module for name, module in modules if isinstance(module, nn.Conv2d) and module.groups == 1}
