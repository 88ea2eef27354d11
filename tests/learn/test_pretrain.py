import subprocess
import sys
import tomllib
from copy import replace

import numpy as np
import pytest
import torch
from PIL import Image

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.learn.pretrain import run as pretraining
from rawdenoise_gui.learn.pretrain.output import ModelOutput
from rawdenoise_gui.learn.pretrain.photos import load_photos
from rawdenoise_gui.learn.pretrain.recipe import TrainingConfig, read_recipe
from rawdenoise_gui.learn.synthetic.rng import BatchRng
from rawdenoise_gui.learn.synthetic.scenes import SceneGenerator
from rawdenoise_gui.learn.synthetic.sensors import simulate_exposure
from rawdenoise_gui.learn.synthetic.textures import generate_textures
from rawdenoise_gui.learn.training.loop import TrainingPlan, run_training
from rawdenoise_gui.learn.training.optimiser import Optimiser
from rawdenoise_gui.library.model_file import read_header, read_tensors, select_tensors
from rawdenoise_gui.library.weights import decode_weights
from rawdenoise_gui.nets.layouts import BAYER
from rawdenoise_gui.noise.stabilise import stabilise
from rawdenoise_gui.paths import RESOURCES, SHIPPED_MODELS
from tests.builders import make_dng
from tests.learn.commands import TINY_SIZES, TINY_TABLE, run_command

CPU = torch.device("cpu")
IMAGES = generate_textures(2, np.random.default_rng(0))


@pytest.fixture
def photos(tmp_path):
    (directory := tmp_path / "фото").mkdir()
    Image.fromarray(IMAGES[0]).save(directory / "A.JPG")
    (directory / "._A.JPG").write_bytes(b"resource fork")
    (directory / "$RECYCLE.BIN").mkdir()
    (directory / "$RECYCLE.BIN" / "$I1.JPG").write_bytes(b"where it came from")
    (directory / "LICENSE").write_text("text")
    return directory


def test_pretrain_runs_without_qt_or_rawpy(photos, tmp_path):
    recipe, output = tmp_path / "recipe.toml", tmp_path / "out" / "model.safetensors"
    table = f"{TINY_TABLE}minutes = 9\n"
    recipe.write_text(f'[card]\ndescription = "Mine"\n[bayer]\n{table}[mono]\n{table}start_from = "bayer"')
    absent = ["PySide6", "pyqtgraph", "rawpy", "exiv2", "tifffile", "imagecodecs", "imageio", "skimage", "platformdirs"]
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({absent})); from rawdenoise_gui.cli.main import main; main()"
    )
    arguments = ["pretrain", photos, "--recipe", recipe, "-o", output, "--minutes", "0.005"]
    run = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert "noise left" in run.stderr
    header = read_header(output)
    assert list(header.networks) == ["bayer", "mono"] and header.card == {"description": "Mine"}
    assert list(output.parent.iterdir()) == [output]


def test_pretrain_layout_resumes_from_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr(pretraining, "CHECKPOINT_SECONDS", 0)
    config, output, steps = (
        TrainingConfig("bayer", "residual-unet", 10, TINY_SIZES, 32, 2),
        tmp_path / "model.safetensors",
        [],
    )

    def interrupt(step):
        steps.append(step)
        if len(steps) == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pretraining.pretrain_layout(IMAGES, config, {}, ModelOutput(output), CPU, interrupt)
    with pytest.raises(UserError, match="another recipe"):
        pretraining.pretrain_layout(IMAGES, replace(config, crop_size=48), {}, ModelOutput(output), CPU, interrupt)
    config = replace(config, learning_rate=1e-4, batch_size=1, accumulation_steps=2)  # These may change on resuming.
    for minutes in ((steps[-1].seconds + 1e-4) / 60, steps[-1].seconds / 61):  # one more step, then none
        pretraining.pretrain_layout(IMAGES, replace(config, minutes=minutes), {}, ModelOutput(output), CPU, interrupt)
    assert len(steps) == read_header(output).networks["bayer"]["training"]["steps"] == 6


def test_gradient_accumulation_equals_one_large_batch():
    def train_weight(passes):
        weight = torch.nn.Parameter(torch.zeros(3))
        batches = iter(torch.randn(8, 3, generator=torch.Generator().manual_seed(0)).chunk(2 * passes))
        optimiser = Optimiser([("weight", weight)], torch.float32, 0, False)
        plan = TrainingPlan(0.1, 60, 2, accumulation_steps=passes)
        losses = [step.loss for step in run_training(lambda: (weight - next(batches)).square().mean(), optimiser, plan)]
        return [*losses, *weight.tolist()]

    assert train_weight(4) == pytest.approx(train_weight(1))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_load_photos_scales_16_bit_greyscale(suffix, tmp_path):
    grey = IMAGES[0][..., 1]
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / f"grey{suffix}")
    assert np.array_equal(load_photos(tmp_path, 64)[0], np.dstack([grey] * 3))


def test_load_photos_develops_raw_files(photos):
    make_dng(photos / "clean.DNG", height=200, width=300, gain=0)
    assert [photo.shape for photo in load_photos(photos, 64)] == [(384, 384, 3), (100, 150, 3)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("not toml", "not a usable recipe"),
        (f"[bayer]\n{TINY_TABLE}minutes = 1\ncolour = 3", "colour"),
        ('[bayer]\narchitecture = "gan"\nminutes = 1', "'gan' is not one of"),
        ('[bayer]\narchitecture = "residual-unet"\nminutes = 1\ncrop = 50', "multiple of 16"),
        (f'[bayer]\n{TINY_TABLE}minutes = 99\n[mono]\narchitecture = "nafnet"\nminutes = 1\ncrop = 50', "mono crop"),
        (f"[bayer]\n{TINY_TABLE}minutes = 1\nbatch = 2.0", "got `float` - at `$.batch`"),
        (f"[bayer]\n{TINY_TABLE}minutes = 1\nwhite = [1000, 10]", "white must be"),
        (f"[bayer]\n{TINY_TABLE}minutes = 1\nvirtual_cameras = -1", ">= 0 - at `$.virtual_cameras`"),
    ],
)
def test_pretrain_reports_invalid_recipe(text, message, photos, tmp_path):
    (recipe := tmp_path / "recipe.toml").write_text(text)
    arguments = ["pretrain", str(photos), "--recipe", str(recipe), "-o", str(tmp_path / "model.safetensors")]
    result = run_command(*arguments)
    assert result.exit_code == 1 and message in result.stderr


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\n"), ("utf-8-sig", "\r\n"), ("utf-8", "\r")])
def test_read_recipe_accepts_byte_order_mark_and_any_newline(encoding, newline, tmp_path):
    (path := tmp_path / "a.toml").write_text(
        f'[card]\ngroup = "é"\n[bayer]\n{TINY_TABLE}steps = 2', encoding, None, newline
    )
    assert read_recipe(path) == (
        [TrainingConfig("bayer", "residual-unet", sizes=TINY_SIZES, crop_size=48, steps=2)],
        {"group": "é"},
    )


def test_simulate_exposure_matches_stated_noise_level():
    rng = BatchRng(64, torch.Generator().manual_seed(0))
    batch = simulate_exposure(SceneGenerator(IMAGES, BAYER, CPU, 0), 48, (10, 10000), rng).batch
    error = (stabilise(batch.noisy, batch.read_noise) - stabilise(batch.clean, batch.read_noise)).flatten(1)
    assert float(error.abs().median(1).values.median()) == pytest.approx(0.67, abs=0.07)
    assert batch.noisy[batch.clipped.flatten()].min() == 0 > batch.noisy.min()


@pytest.mark.parametrize("path", sorted(SHIPPED_MODELS.glob("*.safetensors")), ids=lambda path: path.stem)
def test_shipped_model_matches_its_recipe_and_card(path):
    networks = read_header(path).networks
    configs = read_recipe(path.with_suffix(".toml")).configs
    assert {name: (entry["architecture"], entry["sizes"]) for name, entry in networks.items()} == {
        config.layout: (config.architecture, config.sizes) for config in configs
    }
    card = path.with_suffix(".md").read_text()
    assert all(f"{entry['training']['steps']:,}" in card for entry in networks.values())


def test_models_table_matches_weights_and_figures_file():
    table = (SHIPPED_MODELS.parent / "docs" / "models.md").read_text(encoding="utf-8")
    metrics = tomllib.loads((RESOURCES / "figures.toml").read_text(encoding="utf-8"))
    assert set(metrics) == {path.stem for path in SHIPPED_MODELS.glob("*.safetensors")}
    for name, measured in metrics.items():
        (row,) = (line for line in table.splitlines() if line.startswith(f"| [`{name}`]"))
        weights = decode_weights(select_tensors("bayer", read_tensors(SHIPPED_MODELS / f"{name}.safetensors"))).values()
        size, score, _, seconds = (cell.strip() for cell in row.split("|")[-5:-1])
        assert size == f"{sum(weight.numel() for weight in weights) / 1e6:.2f} M"
        assert {"score": float(score), "seconds": float(seconds)} == measured


def test_shipped_models_total_under_25_megabytes():
    assert sum(path.stat().st_size for path in SHIPPED_MODELS.rglob("*")) < 25e6
