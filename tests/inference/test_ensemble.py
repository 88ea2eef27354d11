from dataclasses import replace

import numpy as np
import pytest
import torch
from click.testing import CliRunner

from rawdenoise_gui.cli.main import main
from rawdenoise_gui.inference.augmentation import EIGHT_TRANSFORMS, FOUR_INPUTS, run_transformed
from rawdenoise_gui.inference.ensemble import load_ensemble
from rawdenoise_gui.inference.noise_estimate import estimate_noise
from rawdenoise_gui.inference.pipeline import run_pipeline
from rawdenoise_gui.library.catalogue import choose_model
from rawdenoise_gui.library.model_file import Camera
from rawdenoise_gui.nets.layouts import LAYOUTS
from rawdenoise_gui.raw.frame import CaptureMetadata
from tests.builders import make_dng, make_frame


def choose_models(*names):
    return [choose_model(name, CaptureMetadata()) for name in names]


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=list(LAYOUTS))
def test_run_transformed_aligns_pattern_and_inverts_transform(layout):
    colours = torch.tensor(layout.pattern).repeat(24 // layout.period, 48 // layout.period)
    mosaic, inputs = (colours + torch.rand(24, 48))[None], []

    def run(batch):
        expected = torch.tensor(layout.pattern).repeat(*(size // layout.period for size in batch.shape[1:]))
        assert torch.equal(batch[0].long(), expected) and not any(size % 24 for size in batch.shape[1:])
        inputs.append(batch.numpy().tobytes())
        return 2 * batch

    for transform in EIGHT_TRANSFORMS:
        assert torch.equal(run_transformed(run, mosaic, transform, layout, 24), 2 * mosaic)
    assert len(set(inputs)) == 8


@pytest.mark.parametrize("layout", ["GRBG", "xtrans"])
def test_self_ensemble_reduces_error(layout):
    noisy, reference = (make_frame(144, 192, layout, gain=gain) for gain in (30, 0))
    results = (
        run_pipeline(noisy, load_ensemble(choose_models("standard"), "cpu", enabled)) for enabled in (False, True)
    )
    plain, eight = (np.square(result.pixels - reference.pixels).mean() for result in results)
    assert eight < plain


def test_ensemble_returns_mean_of_models():
    frame = make_frame(gain=30)
    profile, both = estimate_noise(frame), choose_models("standard", "fast")
    alone = [load_ensemble([model], "cpu").denoise(frame, profile).pixels for model in both]
    assert not np.allclose(*alone, atol=1)
    np.testing.assert_allclose(load_ensemble(both, "cpu").denoise(frame, profile).pixels, np.mean(alone, 0), atol=0.01)


def test_load_ensemble_distributes_four_inputs():
    frame = make_frame(192, 256, gain=30, read=400, black=4000)
    profile = estimate_noise(frame)
    one, four = (load_ensemble(choose_models("nafnet") * count, "cpu", four_inputs=True) for count in (1, 4))
    assert [variant for _, views in four.members for _, variant in views] == list(FOUR_INPUTS)
    separate = [denoiser.denoise(frame, profile, views=views).pixels for denoiser, views in four.members]
    assert len({each.tobytes() for each in separate}) == 4
    assert np.abs(one.denoise(frame, profile).pixels - np.mean(separate, 0)).mean() < 0.02 * 400


def test_ensemble_drops_duplicate_members_and_views():
    ensemble = load_ensemble(choose_models("nafnet", "led-unet"), "cpu", four_inputs=True)
    assert ensemble.describe_weights(make_frame()) == "nafnet/bayer x4 + led-unet/bayer x2"
    assert ensemble.describe_weights(make_frame(layout="xtrans")) == "standard/xtrans x2"


def test_load_ensemble_never_transposes_for_camera_model():
    camera_model = replace(choose_models("standard")[0], camera=Camera("Acme", "One", "", 100, 200, ""))
    ((_, views),) = load_ensemble([camera_model], "cpu", self_ensemble=True).members
    assert len(views) == 4 and not any(transform.transposed for transform, _ in views)


def test_denoise_command_distinguishes_results_by_ensemble(tmp_path):
    source = str(make_dng(tmp_path / "photo.dng"))
    options = ["--self-ensemble"], [], ["--average-with", "fast"], ["--self-ensemble"]
    summaries = [CliRunner().invoke(main, ["denoise", source, *each]).stdout.rpartition(" (")[2] for each in options]
    assert summaries == [
        "standard/bayer x8)\n",
        "standard/bayer)\n",
        "standard/bayer + fast/bayer)\n",
        "already done)\n",
    ]
    failed = CliRunner().invoke(main, ["denoise", source, "--average-with", "nothing"])
    assert failed.exit_code == 1 and failed.stderr.startswith("--average-with: there is no model")
