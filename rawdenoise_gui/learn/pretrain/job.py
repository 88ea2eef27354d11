"""A whole pretraining job: selecting a recipe's tables, validating their data, and training them in order."""

import math
from collections.abc import Callable, Sequence
from copy import replace
from pathlib import Path

import torch

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.learn.pretrain.initialisation import build_network
from rawdenoise_gui.learn.pretrain.output import ModelOutput
from rawdenoise_gui.learn.pretrain.photos import load_photos
from rawdenoise_gui.learn.pretrain.recipe import PretrainRecipe, TrainingConfig, read_recipe
from rawdenoise_gui.learn.pretrain.run import check_output, pretrain_layout
from rawdenoise_gui.learn.synthetic.filters import FILTER_RADIUS
from rawdenoise_gui.learn.training.loop import TrainingStep
lazy from rawdenoise_gui.learn.pretrain.real_pairs import build_pair_pools  # Photos alone need no rawpy.


def select_tables(path: Path, layouts: Sequence[str], minutes: float | None) -> PretrainRecipe:
    """Read a recipe's tables for `layouts`, or all. `minutes` is divided in proportion to their own budgets."""
    configs, card = read_recipe(path)
    configs = [config for config in configs if not layouts or config.layout in layouts]
    if len(configs) < max(len(set(layouts)), 1):
        raise UserError(f"{path} lacks a table for {' or '.join(layouts) or 'any layout'}")
    if minutes:
        weights = {config.layout: config.minutes if math.isfinite(config.minutes) else 1 for config in configs}
        scale = minutes / sum(weights.values())
        configs = [replace(config, minutes=scale * weights[config.layout], steps=math.inf) for config in configs]
    return PretrainRecipe(configs, card)


def pretrain_model(
    recipe: PretrainRecipe,
    photo_directory: Path | None,
    pair_lists: Sequence[Path],
    output: ModelOutput,
    device: torch.device,
    create_listener: Callable[[TrainingConfig], Callable[[TrainingStep], object]],
    log: Callable[[str], object],
) -> None:
    """Train each table into `output`, resuming from its checkpoint. All tables are validated before any training."""
    for config in recipe.configs:
        check_output(output, config)
    pools = build_pair_pools(pair_lists, recipe.configs, device, log) if pair_lists else {}
    for config in recipe.configs:
        build_network(config)
        if config.real_fraction >= 1 and config.layout not in pools:
            raise UserError(f"{config.layout} trains on real pairs alone (real_share = 1): give --pairs of its sensor")
        if config.real_fraction < 1 and not photo_directory:
            raise UserError(f"{config.layout} trains on simulated noise (real_share < 1): give a directory of PHOTOS")
    sizes = [config.crop_size + 2 * FILTER_RADIUS for config in recipe.configs if config.real_fraction < 1]
    all_photos = load_photos(photo_directory, max(sizes)) if photo_directory and sizes else []
    output.path.parent.mkdir(parents=True, exist_ok=True)
    for config in recipe.configs:
        photos, pool = all_photos if config.real_fraction < 1 else [], pools.pop(config.layout, None)
        pretrain_layout(photos, config, recipe.card, output, device, create_listener(config), pool)
    for config in recipe.configs:
        output.get_checkpoint_path(config.layout).unlink()
