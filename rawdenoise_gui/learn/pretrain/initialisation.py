"""Building and initialising the network for pretraining."""

from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
lazy from huggingface_hub import hf_hub_download

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.learn.pretrain.recipe import TrainingConfig
from rawdenoise_gui.library.catalogue import describe_model
from rawdenoise_gui.library.model_file import select_tensors
from rawdenoise_gui.library.weights import decode_weights, load_weights
from rawdenoise_gui.nets.conditioning import LAGS
from rawdenoise_gui.nets.estimator import NoiseEstimator
from rawdenoise_gui.nets.factory import AnyNetwork, create_network
from rawdenoise_gui.nets.layouts import LAYOUTS
from rawdenoise_gui.nets.network import NoiseCondition

NEW_WEIGHT_SCALE = 0.1  # scales the random initialisation, so that added channels barely change the output


def build_network(config: TrainingConfig) -> AnyNetwork:
    """Return a randomly initialised network. Raises `UserError` if `sizes` or `crop` do not fit the architecture."""
    torch.manual_seed(config.seed)
    try:
        network = create_network(LAYOUTS[config.layout], config.architecture, config.sizes, config.conditioned)
    except (TypeError, ValueError) as error:
        raise UserError(f"the recipe's sizes do not fit {config.architecture} ({error})") from error
    if config.crop_size % network.multiple:
        raise UserError(f"the recipe's {config.layout} crop must be a multiple of {network.multiple}")
    return network


def initialise_network(config: TrainingConfig, existing: dict[str, np.ndarray]) -> AnyNetwork:
    """Apply `start_from`, `grow_from` and `prior`. `existing` holds the tensors of the layouts trained so far."""
    network = build_network(config)
    if isinstance(network, NoiseEstimator):
        network.initialise_filters()
    if config.start_from:
        if not (source := decode_weights(select_tensors(config.start_from, existing))):
            raise UserError(f"{config.layout} starts from {config.start_from}, which must be trained first")
        for name, weight in network.state_dict().items():
            if name in source and source[name].shape == weight.shape:
                weight.copy_(source[name])
    if config.grow_from:
        _load_smaller_network(network, Path(config.grow_from))
    if config.prior:
        _load_prior(network, config.prior)
    return network


def _load_smaller_network(network: AnyNetwork, path: Path) -> None:
    """Copy each weight of the model at `path` into the leading slice of the weight with the same name."""
    smaller = load_weights(describe_model(path).path)[0].get(network.layout.name)
    # A conditioner's outputs depend on the widths, so it is folded in for typical white noise.
    typical = NoiseCondition(torch.full((1, 1, 1, 1), 3.0), torch.zeros(1, 1, 1, 1), torch.zeros(1, 2, len(LAGS)))
    source = smaller.specialise(typical).state_dict() if smaller else {}
    weights = {name: weight for name, weight in network.state_dict().items() if name in source}
    if not weights or any(np.greater(source[name].shape, weight.shape).any() for name, weight in weights.items()):
        raise UserError(f"{path} holds no smaller {network.layout.name} network of this architecture")
    for name, weight in weights.items():
        weight.mul_(NEW_WEIGHT_SCALE)[tuple(map(slice, source[name].shape))] = source[name]


def _load_prior(network: AnyNetwork, source: str) -> None:
    """`source` is a file, or the name of a model on Hugging Face."""
    try:
        prior = network.get_submodule("backbone.prior")
        path = source if Path(source).is_file() else hf_hub_download(source, "model.safetensors", token=False)
        published = load_file(path)
        # Larger ConvNeXts store their 1 × 1 convolutions as matrices.
        prior.load_state_dict({name: published[name].view_as(weight) for name, weight in prior.state_dict().items()})
    except (AttributeError, KeyError, OSError, RuntimeError, SafetensorError, ValueError) as error:
        raise UserError(f"the prior {source} cannot be loaded ({error})") from error
