"""Files as released versions stored them. Add one for each new format, and never rewrite these."""

import json
import shutil
from pathlib import Path
from unittest.mock import ANY

import numpy as np
import pytest
from click.testing import CliRunner
from safetensors import safe_open

from rawdenoise_gui.cli.models import models
from rawdenoise_gui.inference.denoiser import load_denoiser
from rawdenoise_gui.inference.ensemble import load_ensemble
from rawdenoise_gui.inference.pipeline import run_pipeline
from rawdenoise_gui.library import model_file
from rawdenoise_gui.library.catalogue import choose_model, describe_model
from rawdenoise_gui.noise.profile import NoiseProfile
from rawdenoise_gui.noise.white_noise import fit_white_noise
from tests.builders import make_frame

STORED = Path(__file__).parent
ALL_KEYS = STORED / "camera-1-all-keys.safetensors"
ALL_KEYS_FRAME = make_frame(24, 36, gain=0, serial="SN-0451", seconds=0.02)


@pytest.mark.parametrize(
    ("stem", "result_stem", "name", "frame"),
    [
        ("camera-1", "camera-1", "Random weights", make_frame(48, 72, gain=0)),
        ("camera-1-all-keys", "camera-1-all-keys", "Every key", ALL_KEYS_FRAME),
        ("camera-2-all-keys", "camera-1-all-keys", "Every key", ALL_KEYS_FRAME),
        ("camera-2-weight", "camera-1-all-keys", "Every key", ALL_KEYS_FRAME),
    ],
)
def test_stored_camera_model_is_chosen_and_gives_same_pixels(stem, result_stem, name, frame, home):
    (home / "cameras").mkdir()
    shutil.copy(STORED / f"{stem}.safetensors", home / "cameras")
    model = choose_model(None, frame.metadata)
    result = load_denoiser(model, "cpu").denoise(frame, NoiseProfile(np.full(3, 4.0), np.full(3, 6.0)))
    assert model.name == name and np.abs(result.pixels - np.load(STORED / f"{result_stem}-result.npy")).mean() < 2


def read_stored_header(path):
    with safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["rawdenoise"])


def test_write_model_keeps_every_stored_key(tmp_path):
    header, tensors = model_file.read_header(ALL_KEYS), model_file.read_tensors(ALL_KEYS)
    entries, arrays = model_file.pack_calibrations(model_file.unpack_calibrations(header, tensors))
    assert entries == header.calibrations and arrays.keys() == {name for name in tensors if "calibration" in name}
    model_file.write_model(path := tmp_path / "copy.safetensors", header, tensors)
    written, expected = read_stored_header(path), read_stored_header(ALL_KEYS)
    expected["camera"] |= {"serial": "", "serial_digest": ANY, "learned_estimate": False}
    assert written == expected | {"format": 2, "digest": ANY, "checksum": ANY}


@pytest.mark.parametrize(("stem", "expected"), [("camera-1-all-keys", 4), ("camera-2-weight", 0.1)])
def test_stored_calibration_has_its_weight_or_that_of_four_darks(stem, expected):
    assert {entry.weight for entry in model_file.read_header(STORED / f"{stem}.safetensors").calibrations} == {expected}


def test_models_command_prints_released_json(home):
    (home / "cameras").mkdir()
    path, expected = shutil.copy(ALL_KEYS, home / "cameras"), json.loads((STORED / "models-1.json").read_bytes())
    assert expected | {"path": str(path)} in json.loads(CliRunner().invoke(models, ["--json"]).stdout)


def test_camera_model_of_format_1_gets_the_white_noise_fit_that_it_was_trained_against():
    frame = make_frame(144, 192)
    ensemble = load_ensemble([describe_model(STORED / "camera-1.safetensors")], "cpu")
    expected = ensemble.first.denoise(frame, fit_white_noise(frame))
    assert np.array_equal(run_pipeline(frame, ensemble).pixels, expected.pixels)
