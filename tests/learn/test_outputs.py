"""`pretrain` and `finetune` lose neither an existing file nor their own result."""

import json
import shutil
import signal
import sys
from copy import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file
from safetensors.torch import load_file

from rawdenoise_gui.learn.training.checkpoint import open_checkpoint, save_checkpoint
from rawdenoise_gui.library.model_file import read_header, read_tensors, write_model
from rawdenoise_gui.paths import SHIPPED_MODELS
from tests.learn.capture_sets import write_capture_set
from tests.learn.commands import TINY_TABLE, run_command

STORED = Path(__file__).parents[1] / "stored"
EXISTING_FILES = {
    "finished weights": lambda path: shutil.copy(SHIPPED_MODELS / "fast.safetensors", path),
    "camera model": lambda path: shutil.copy(STORED / "camera-1.safetensors", path),
    "newer format": lambda path: save_file({"a": np.ones(1)}, path, {"rawdenoise": json.dumps({"format": 999})}),
    "foreign tensors": lambda path: save_file({"a": np.ones(1)}, path),
    "unreadable": lambda path: path.write_bytes(b"truncated"),
}


@pytest.fixture
def output(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "model.safetensors"


@pytest.fixture
def pretrain(tmp_path, output, monkeypatch):
    """Returns a function that runs the command and returns its result and the layout of each step."""
    Image.effect_noise((64, 64), 50).save(tmp_path / "photo.png")
    (recipe := tmp_path / "recipe.toml").write_text(f"[bayer]\n{TINY_TABLE}steps = 3\n[mono]\n{TINY_TABLE}steps = 3")

    def run_pretrain(*options, after_step=None):
        layouts = []

        def record_step(config):
            layouts.append(config.layout)
            (after_step or {}).get(len(layouts), lambda: None)()

        module = sys.modules["rawdenoise_gui.cli.pretrain"]
        monkeypatch.setattr(module, "_ProgressLogger", lambda config: lambda step: record_step(config))
        return run_command("pretrain", tmp_path, "--recipe", recipe, "-o", output, *options), layouts

    return run_pretrain


@pytest.fixture(scope="module")
def captures(tmp_path_factory):
    return write_capture_set(tmp_path_factory.mktemp("captures"), scenes=1)[0].parent


@pytest.fixture
def finetune(captures, output, monkeypatch):
    def run_finetune(*options, on_status=lambda: None):
        monkeypatch.setattr(sys.modules["rawdenoise_gui.cli.finetune"], "_print_status", lambda status: on_status())
        return run_command("finetune", captures, "-o", output, "--recipe", "calibration", *options)

    return run_finetune


def interrupt():
    signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("create_file", EXISTING_FILES.values(), ids=EXISTING_FILES)
def test_pretrain_replaces_existing_file_only_with_overwrite(create_file, pretrain, output):
    create_file(output)
    original = output.read_bytes()
    result, steps = pretrain()
    assert (result.exit_code, steps) == (1, []) and "--overwrite" in result.stderr
    assert output.read_bytes() == original and list(output.parent.iterdir()) == [output]
    assert pretrain("--overwrite", "--layout", "bayer")[0].exit_code == 0
    header = read_header(output)
    assert header.networks["bayer"]["training"]["steps"] == 3 and not header.camera


def test_pretrain_adds_layout_and_checks_every_table_before_training(pretrain, output):
    assert pretrain("--layout", "mono")[0].exit_code == 0
    mono_tensors = read_tensors(output)
    result, steps = pretrain()
    assert (result.exit_code, steps) == (1, []) and "mono weights from another run" in result.stderr
    for options in ([], ["--overwrite"]):
        assert pretrain("--layout", "bayer", *options)[0].exit_code == 0
        assert set(read_header(output).networks) == {"mono", "bayer"}
        np.testing.assert_equal({name: read_tensors(output)[name] for name in mono_tensors}, mono_tensors)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_pretrain_checkpoints_on_signal_and_resumes_into_its_own_file(number, pretrain, output):
    handler = signal.getsignal(number)
    result, steps = pretrain(after_step={4: lambda: signal.raise_signal(number)})
    assert (result.exit_code, steps) == (1, ["bayer"] * 3 + ["mono"]) and "to resume" in result.stderr
    assert signal.getsignal(number) is handler and list(read_header(output).networks) == ["bayer"]
    result, steps = pretrain()
    assert (result.exit_code, steps) == (0, ["mono"] * 2) and list(output.parent.iterdir()) == [output]


def test_pretrain_checkpoint_does_not_permit_replacing_another_runs_weights(pretrain, output, tmp_path):
    pretrain()
    other_run = output.rename(tmp_path / "other.safetensors")
    pretrain(after_step={4: interrupt})
    shutil.copy(other_run, output)
    assert pretrain()[0].exit_code == 1 and output.read_bytes() == other_run.read_bytes()


@pytest.mark.parametrize(("step_count", "exit_code"), [(3, 0), (900, 1)])
def test_pretrain_recognises_own_weights_without_run_id(step_count, exit_code, pretrain, output):
    """Version 0.2.0 stored no `run_id` in either file."""
    pretrain(after_step={4: interrupt})
    path = output.with_suffix(".bayer.checkpoint")
    with open_checkpoint(path) as (checkpoint, _):
        save_checkpoint(path, replace(checkpoint, run_id=""), {k: v.clone() for k, v in load_file(path).items()})
    header = read_header(output)
    header.networks["bayer"]["training"] |= {"run_id": None, "steps": step_count}
    write_model(output, header, read_tensors(output))
    assert pretrain()[0].exit_code == exit_code


def test_pretrain_keeps_result_and_file_that_appears_during_training(pretrain, output):
    result, _ = pretrain("--layout", "bayer", after_step={1: lambda: output.write_bytes(b"another program's")})
    assert result.exit_code == 1 and "result is kept" in result.stderr and output.read_bytes() == b"another program's"
    output.unlink()
    result, steps = pretrain("--layout", "bayer")
    assert (result.exit_code, steps) == (0, []) and read_header(output).networks["bayer"]["training"]["steps"] == 3


@pytest.mark.parametrize("create_file", EXISTING_FILES.values(), ids=EXISTING_FILES)
def test_finetune_refuses_existing_file_before_reading_captures(create_file, finetune, output):
    create_file(output)
    original = output.read_bytes()
    result = finetune()
    assert (result.exit_code, result.stdout) == (1, "") and "--overwrite" in result.stderr
    assert output.read_bytes() == original


def test_finetune_overwrites_only_with_better_model(finetune, output, monkeypatch):
    output.write_bytes(b"earlier")
    with monkeypatch.context() as patch:
        patch.setattr("rawdenoise_gui.learn.finetune.run.MIN_GAIN_DB", 99)
        assert "was left as it is" in finetune("--overwrite").stdout and output.read_bytes() == b"earlier"
    assert finetune("--overwrite").exit_code == 0 and read_header(output).camera.model == "One"


def test_finetune_keeps_result_and_file_that_appears_during_training(finetune, output):
    output.with_stem("model-2").write_bytes(b"second")
    result = finetune(on_status=lambda: output.write_bytes(b"first"))
    assert result.exit_code == 1 and "model-3.safetensors" in result.stderr
    assert (output.read_bytes(), output.with_stem("model-2").read_bytes()) == (b"first", b"second")
    assert read_header(output.with_stem("model-3")).calibrations


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_finetune_saves_best_model_on_signal(number, finetune, output):
    result = finetune("--recipe", "plain", "--minutes", 60, on_status=lambda: signal.raise_signal(number))
    assert result.exit_code == 0 and read_header(output).networks["bayer"]["training"]["recipe"] == "plain"
