"""Building any network that a recipe or a model file names."""

from typing import Any

from rawdenoise_gui.nets.demosaicer import Demosaicer
from rawdenoise_gui.nets.estimator import NoiseEstimator
from rawdenoise_gui.nets.layouts import Layout
from rawdenoise_gui.nets.network import Network

type AnyNetwork = Network | NoiseEstimator | Demosaicer

# Every other architecture is a denoiser's backbone.
AUXILIARY_ARCHITECTURES: dict[str, type[NoiseEstimator | Demosaicer]] = {
    "noise-estimator": NoiseEstimator,
    "demosaicer": Demosaicer,
}


def create_network(layout: Layout, architecture: str, sizes: dict[str, Any], conditioned: bool) -> AnyNetwork:
    """Raises `KeyError`, `TypeError` or `ValueError` if the arguments do not fit the architecture."""
    if architecture in AUXILIARY_ARCHITECTURES:
        return AUXILIARY_ARCHITECTURES[architecture](layout, **sizes)
    return Network(layout, architecture, sizes, conditioned)
