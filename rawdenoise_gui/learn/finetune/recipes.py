"""Fine-tuning recipes: sequences of phases that follow calibration. This module does not import torch."""

from enum import Enum
from typing import Any, NamedTuple

DEFAULT_RECIPE = "combined"
DEFAULT_MINUTES = 1.0

BatchKind = Enum("BatchKind", ["REAL", "BRIGHTENED", "FITTED", "MIXED"])
AdapterKind = Enum("AdapterKind", ["ALL", "ALIGNMENT", "OMNR"])


class Phase(NamedTuple):
    weight: float  # its duration relative to the other phases
    batch_kind: BatchKind
    learning_rate: float
    adapter_kind: AdapterKind = AdapterKind.ALL


class FinetuneRecipe(NamedTuple):
    description: str
    phases: tuple[Phase, ...]


_LED_PHASES = Phase(2, BatchKind.REAL, 1e-2, AdapterKind.ALIGNMENT), Phase(1, BatchKind.REAL, 3e-4, AdapterKind.OMNR)

RECIPES = {
    "combined": FinetuneRecipe(
        "Any pairs, your camera's noise on your scenes in new light, and other subjects, all together",
        (Phase(1, BatchKind.MIXED, 1.6e-3),),
    ),
    "plain": FinetuneRecipe("All weights, on your pairs as they are", (Phase(1, BatchKind.REAL, 4e-4),)),
    "pmn": FinetuneRecipe("All weights, on your pairs with added light", (Phase(1, BatchKind.BRIGHTENED, 4e-4),)),
    "fitted-noise": FinetuneRecipe(
        "Noise synthesised from a fit to your pairs, then the pairs themselves",
        (Phase(3, BatchKind.FITTED, 6e-4), Phase(1, BatchKind.REAL, 1e-4)),
    ),
    "led": FinetuneRecipe("Alignment layers, then a branch for the remaining noise", _LED_PHASES),
    "led-repeated": FinetuneRecipe("Three rounds of the same", 3 * _LED_PHASES),
    "calibration": FinetuneRecipe("Only the sensor's fixed pattern, with no training", ()),
}


def choose_recipe(card: dict[str, Any]) -> str:
    """Return the recipe name in a base model's `card`, or the default if that names no known recipe."""
    name = str(card.get("finetune"))
    return name if name in RECIPES else DEFAULT_RECIPE
