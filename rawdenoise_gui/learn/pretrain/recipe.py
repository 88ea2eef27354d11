"""Pretraining recipes: a TOML file with a card, and a table for each sensor layout to train."""

import ast
import json
import math
import tomllib
from copy import replace
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta, field

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.learn.training.distances import DISTANCES
from rawdenoise_gui.learn.training.schedules import SCHEDULES
from rawdenoise_gui.nets.catalogue import ARCHITECTURES
from rawdenoise_gui.nets.factory import AUXILIARY_ARCHITECTURES
from rawdenoise_gui.nets.layouts import LAYOUTS

type PositiveInt = Annotated[int, Meta(gt=0)]
type PositiveFloat = Annotated[float, Meta(gt=0)]
type NonNegativeFloat = Annotated[float, Meta(ge=0)]


class TrainingConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How one layout's network is trained. docs/training.md explains each key; recipes and checkpoints store them."""

    layout: str
    architecture: str
    minutes: PositiveFloat = math.inf
    sizes: dict[str, Any] = field(default_factory=dict)
    crop_size: PositiveInt = field(default=128, name="crop")
    batch_size: PositiveInt = field(default=8, name="batch")
    accumulation_steps: PositiveInt = field(default=1, name="passes")
    steps: PositiveFloat = math.inf
    optimiser: Literal["muon", "adamw"] = "muon"
    learning_rate: PositiveFloat = field(default=0.0012, name="rate")
    min_learning_rate: float = field(default=0.0, name="least_rate")
    schedule: str = "hold-and-fall"
    warmup_steps: int = field(default=60, name="warm_up")
    weight_decay: NonNegativeFloat = field(default=0.15, name="decay")
    loss: str = "l2"
    balanced: bool = True
    white_range: tuple[PositiveFloat, PositiveFloat] = field(default=(10, 16000), name="white")
    gaussian_fraction: NonNegativeFloat = field(default=0.0, name="gaussian_share")
    real_fraction: NonNegativeFloat = field(default=0.5, name="real_share")
    virtual_cameras: Annotated[int, Meta(ge=0)] = 0
    two_resolutions: bool = False
    start_from: str | None = None
    grow_from: str | None = None
    prior: str | None = None
    seed: int = 0
    conditioned: bool = False
    compact: bool = False
    processing_factor: NonNegativeFloat = field(default=1.0, name="processing")
    teacher: str | None = None
    teacher_turns: Annotated[int, Meta(ge=1, le=8)] = 1

    def __post_init__(self) -> None:
        if self.white_range[0] > self.white_range[1]:
            raise ValueError(f"white must be [minimum, maximum], got {list(self.white_range)}")
        if math.isinf(min(self.minutes, self.steps)):
            raise ValueError("minutes or steps is required")
        tables = {
            "layout": LAYOUTS,
            "architecture": [*ARCHITECTURES, *AUXILIARY_ARCHITECTURES],
            "schedule": SCHEDULES,
            "loss": DISTANCES,
        }
        for key, choices in tables.items():
            if getattr(self, key) not in choices:
                raise ValueError(f"{key} {getattr(self, key)!r} is not one of {', '.join(choices)}")


class PretrainRecipe(NamedTuple):
    configs: list[TrainingConfig]
    card: dict[str, Any]


def read_recipe(path: Path) -> PretrainRecipe:
    """Raises `UserError` if the file is unreadable or invalid. Model paths are resolved against its directory."""
    try:
        tables = msgspec.convert(tomllib.loads(path.read_text("utf-8-sig")), dict[str, dict[str, Any]])
        card = json.loads(json.dumps(tables.pop("card", {}), default=str))  # TOML dates become text.
        configs = [msgspec.convert(dict(layout=layout, **table), TrainingConfig) for layout, table in tables.items()]
    except (OSError, TypeError, ValueError) as error:
        raise UserError(f"{path}: not a usable recipe ({error})") from error

    def resolve_path(name: str | None) -> str | None:
        return name and str(path.parent / name)

    resolved = [
        replace(each, grow_from=resolve_path(each.grow_from), teacher=resolve_path(each.teacher)) for each in configs
    ]
    return PretrainRecipe(resolved, card)


def serialise_config(config: TrainingConfig) -> str:
    """Return the JSON that a checkpoint stores. The keys that may change when a run resumes are set to 1."""
    fixed = replace(config, minutes=1, steps=1, learning_rate=1, batch_size=1, accumulation_steps=1)
    return json.dumps(msgspec.to_builtins(fixed))


def parse_config(text: str) -> TrainingConfig:
    """Invert `serialise_config`, or parse version 0.2.0's `Stage(key=value, ...)`. Nothing is executed."""
    if text.startswith("Stage(") and isinstance(call := ast.parse(text, mode="eval").body, ast.Call):
        return msgspec.convert({item.arg: ast.literal_eval(item.value) for item in call.keywords}, TrainingConfig)
    return msgspec.convert(json.loads(text), TrainingConfig)
