"""A recipe, checkpoints and `evaluate` reports as version 0.2.0 read or wrote them. Never rewrite these files."""

import json
import math
import shutil
from copy import replace
from pathlib import Path

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.learn.evaluate.ranking import Metrics, ModelScores
from rawdenoise_gui.learn.evaluate.report import format_csv, format_json
from rawdenoise_gui.learn.pretrain.recipe import TrainingConfig, read_recipe
from rawdenoise_gui.learn.pretrain.run import restore_checkpoint
from rawdenoise_gui.library.model_file import read_header, read_tensors
from tests.learn.commands import run_command

STORED = Path(__file__).parent
RANKING = [
    ModelScores(
        "=mine",
        [(Path("noisy/夜.dng"), Metrics(31.25, 32.5, 0.875, 1.5)), (Path("b,c.dng"), Metrics(30.0, 31.0, 0.75, 0.25))],
        rank=1,
    ),
    ModelScores("(noisy input)", [(Path("noisy/夜.dng"), Metrics(math.inf, math.inf, 1.0, 0))]),
]


@pytest.fixture
def recipe(monkeypatch):
    monkeypatch.chdir(STORED)  # The checkpoints store `grow_from` relative to the working directory.
    return read_recipe(Path("recipe-1.toml"))


def test_read_recipe_maps_every_key(recipe):
    assert recipe.card == {"description": "Every key", "group": "preset", "finetune": "led", "released": "2026-12-31"}
    assert recipe.configs[1] == TrainingConfig(
        layout="xtrans",
        architecture="nafnet-convnext",
        minutes=1.5,
        sizes={"widths": [8, 16]},
        crop_size=96,
        batch_size=4,
        accumulation_steps=2,
        steps=9,
        optimiser="adamw",
        learning_rate=0.003,
        min_learning_rate=0.0002,
        schedule="restarts",
        warmup_steps=5,
        weight_decay=0.05,
        loss="charbonnier",
        balanced=False,
        white_range=(30, 900),
        gaussian_fraction=0.1,
        real_fraction=0.2,
        virtual_cameras=3,
        two_resolutions=True,
        start_from="bayer",
        grow_from="small.safetensors",
        prior="timm/convnext_atto.d2_in1k",
        seed=11,
    )


@pytest.mark.parametrize("index", [1, 2], ids=["every key", "defaults"])
def test_restore_checkpoint_accepts_only_the_same_config(index, recipe):
    config, state = recipe.configs[index], {"steps": torch.zeros(())}
    path = STORED / f"checkpoint-1.{config.layout}"
    assert (restore_checkpoint(path, config, state).elapsed_seconds, state["steps"]) == (12.5, 5)
    with pytest.raises(UserError, match="another recipe"):
        restore_checkpoint(path, replace(config, warmup_steps=6), state)


def test_pretrain_resumes_an_interrupted_run(tmp_path):
    """The checkpoint holds 3 of the recipe's 4 steps."""
    shutil.copy(STORED / "checkpoint-1.bayer", tmp_path / "model.bayer.checkpoint")
    Image.effect_noise((64, 64), 50).save(tmp_path / "photo.png")
    output = tmp_path / "model.safetensors"
    result = run_command("pretrain", tmp_path, "--recipe", STORED / "recipe-1.toml", "--layout", "bayer", "-o", output)
    assert result.exit_code == 0 and result.stderr.startswith("bayer: 100% after"), result.stderr
    assert read_header(output).networks["bayer"]["training"]["steps"] == 4
    weight = load_file(STORED / "checkpoint-1.bayer")["backbone.tail.weight"].numpy()
    assert abs(read_tensors(output)["bayer/backbone.tail.weight"] - weight).mean() < 0.5 * abs(weight).mean()


def test_format_json_matches_the_stored_report():
    expected = (STORED / "evaluate-1.json").read_text()
    assert json.loads(format_json(RANKING), object_pairs_hook=list) == json.loads(expected, object_pairs_hook=list)


def test_format_csv_matches_the_stored_report():
    assert format_csv(RANKING, str).splitlines() == (STORED / "evaluate-1.csv").read_text("utf-8").splitlines()
