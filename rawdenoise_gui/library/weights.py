"""Serialising networks to and from the contents of model files."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.library import model_file
from rawdenoise_gui.library.model_file import DAMAGED, Header, NetworkEntry, read_header, read_tensors, select_tensors
from rawdenoise_gui.nets.factory import AnyNetwork
from rawdenoise_gui.nets.layouts import LAYOUTS, Layout
from rawdenoise_gui.nets.network import Network
from rawdenoise_gui.noise.calibration import Calibration
from rawdenoise_gui.paths import AUXILIARY_MODELS

MAX_MULTIPLE = 512  # positions. Every frame is padded to this, and no tensor's shape bounds it
MIN_COMPACT_SIZE = 10_000  # elements. The smaller first and last layers are the most sensitive
_STEP_SUFFIX = ":step"

_RANGE = msgspec.Meta(ge=0, le=2**16)
type _Size = Annotated[int, _RANGE] | Annotated[float, _RANGE] | Annotated[str, msgspec.Meta(max_length=64)] | bool
type _Sizes = dict[str, _Size | Annotated[list[_Size], msgspec.Meta(max_length=16)] | None]


class _AllocationLimit(TorchFunctionMode):
    """Raises `ValueError` before this thread allocates many more tensors or elements than `weights` holds.

    Each allocation is tried on the meta device first. Building a whole network there would not bound its block count.
    """

    def __init__(self, weights: dict[str, np.ndarray]) -> None:
        super().__init__()
        # The margins are for buffers that are not stored.
        self.remaining_tensors = 2 * len(weights) + 64
        self.remaining_elements = 2 * sum(weight.size for weight in weights.values()) + 2**16

    def __torch_function__(self, function: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function in (torch.empty, torch.full, torch.ones, torch.zeros):
            element_count = function(*args, **kwargs | {"device": "meta"}).numel()
            self.remaining_tensors -= 1
            self.remaining_elements -= element_count
            if not element_count or min(self.remaining_tensors, self.remaining_elements) < 0:
                raise ValueError("the declared sizes do not fit the stored tensors")
        return function(*args, **kwargs)


def load_weights(path: Path) -> tuple[dict[str, Network], list[Calibration]]:
    """Return a model file's networks, by layout name, and calibrations. Raises a `UserError` that names the file."""
    try:
        header, tensors = read_header(path), read_tensors(path)
        return build_networks(header, tensors), model_file.unpack_calibrations(header, tensors)
    except UserError as error:
        raise UserError(f"{path.name}: {error}") from error


def build_networks(header: Header, tensors: dict[str, np.ndarray]) -> dict[str, Network]:
    """Raises `UserError` unless `tensors` fit the header. Time and memory are bounded by the size of `tensors`."""
    networks = {}
    try:
        for layout, entry in header.networks.items():
            weights = select_tensors(layout, tensors)
            msgspec.convert(entry["sizes"], _Sizes)
            with _AllocationLimit(weights):
                network = networks[layout] = Network(
                    LAYOUTS[layout], entry["architecture"], entry["sizes"], entry.get("conditioned", False)
                ).eval()
            if network.backbone.multiple not in range(1, MAX_MULTIPLE + 1):
                raise ValueError(f"multiple must be 1 to {MAX_MULTIPLE}, got {network.backbone.multiple}")
            network.load_state_dict(decode_weights(weights))
    except (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise UserError(DAMAGED) from error
    if not networks:
        raise UserError(DAMAGED)
    return networks


def load_auxiliary_network[T: torch.nn.Module](name: str, network_class: Callable[..., T], layout: Layout) -> T:
    """Load one network of the shipped file `name`. Raises a `UserError` that names the file if it is damaged."""
    path = AUXILIARY_MODELS / f"{name}.safetensors"
    try:
        entry, weights = read_header(path).networks[layout.name], select_tensors(layout.name, read_tensors(path))
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    network = network_class(layout, **entry["sizes"])
    network.load_state_dict(decode_weights(weights))
    return network.eval()


def describe_network(network: AnyNetwork, training: dict[str, Any]) -> NetworkEntry:
    entry: NetworkEntry = {"architecture": network.architecture, "sizes": network.sizes, "training": training}
    if isinstance(network, Network) and network.conditioner is not None:
        entry["conditioned"] = True
    return entry


def extract_tensors(network: AnyNetwork, compact: bool = False) -> dict[str, np.ndarray]:
    """Return the weights as float16, under their names in a model file.

    If `compact`, large weights are int8, with a float32 step for each index of their first axis.
    """
    tensors = {}
    for name, weight in network.state_dict().items():
        key, values = f"{network.layout.name}/{name}", weight.cpu().float()
        if compact and values.ndim > 1 and values.numel() >= MIN_COMPACT_SIZE:
            step = values.abs().amax(tuple(range(1, values.ndim)), keepdim=True).clamp(min=1e-12) / 127
            tensors[key], tensors[key + _STEP_SUFFIX] = (values / step).round().to(torch.int8).numpy(), step.numpy()
        else:
            tensors[key] = values.half().numpy()
    return tensors


def decode_weights(weights: dict[str, np.ndarray]) -> dict[str, torch.Tensor]:
    """Invert `extract_tensors` for one layout's tensors, whose prefix is removed, and return float32."""
    return {
        name: torch.tensor(weight).float() * torch.tensor(weights.get(name + _STEP_SUFFIX, 1.0))
        for name, weight in weights.items()
        if not name.endswith(_STEP_SUFFIX)
    }
