from dataclasses import replace
from functools import partial
from itertools import islice
from threading import Event

import numpy as np
import pytest
import torch
from torch.func import functional_call

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.inference import denoiser, device, mosaic
from rawdenoise_gui.inference.denoiser import load_denoiser
from rawdenoise_gui.inference.noise_estimate import estimate_noise
from rawdenoise_gui.learn.finetune import phases, preparation
from rawdenoise_gui.learn.finetune import run as finetuning
from rawdenoise_gui.learn.finetune.evidence import check_evidence, sort_evidence
from rawdenoise_gui.learn.finetune.recipes import RECIPES, AdapterKind, BatchKind, Phase
from rawdenoise_gui.learn.finetune.run import finetune_model
from rawdenoise_gui.learn.pairs.batches import BatchSampler
from rawdenoise_gui.learn.pairs.capture_set import check_captures
from rawdenoise_gui.learn.pairs.captures import sort_captures
from rawdenoise_gui.learn.training.adapters import Alignment
from rawdenoise_gui.learn.training.loop import TrainingPlan
from rawdenoise_gui.library.cameras import delete_camera, export_camera, import_camera, rename_camera, save_camera
from rawdenoise_gui.library.catalogue import choose_model, list_models
from rawdenoise_gui.library.model_file import Header, read_header, read_tensors, write_model
from rawdenoise_gui.library.weights import describe_network, extract_tensors
from rawdenoise_gui.nets.catalogue import ARCHITECTURES
from rawdenoise_gui.nets.layouts import BAYER
from rawdenoise_gui.nets.network import Network
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.frame import CaptureMetadata
from rawdenoise_gui.raw.read import read_frame
from tests.builders import save_dng
from tests.learn.capture_sets import SIZE, make_noisy_frame, make_scene, write_album, write_capture_set
from tests.learn.commands import run_command


def finetune_paths(paths, recipe="calibration", minutes=0.01, stop=None, listener=lambda status: None, base="standard"):
    evidence = check_evidence(sort_evidence(paths, (), Progress()), Progress())
    return finetune_model(
        evidence, choose_model(base, CaptureMetadata()), recipe, minutes, "cpu", Progress(), stop or Event(), listener
    )


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    return write_capture_set(tmp_path_factory.mktemp("shoot"), scenes=1, serial="17")


@pytest.fixture(scope="module")
def finetuned(paths):
    return finetune_paths(paths)


def denoise_pixels(model, frame):
    return load_denoiser(model, "cpu").denoise(frame, estimate_noise(frame)).pixels


@pytest.mark.parametrize("recipe", [name for name, recipe in RECIPES.items() if recipe.phases])
def test_finetune_model_returns_best_validation_for_every_recipe(recipe, paths):
    status = finetune_paths(paths, recipe).status
    scores = [score for _, score in status.history]
    assert len(set(scores)) > 1 and status.best.score == max(scores) and status.gain > 1


@pytest.mark.parametrize(
    ("layout", "calibrates"), [("xtrans", True), ("mono", True), ("cmyg", True), ("linear", False)]
)
def test_finetune_model_trains_every_sensor_layout(layout, calibrates, tmp_path, monkeypatch):
    """A step count replaces the time budget, so that the gain does not depend on the machine's speed."""
    monkeypatch.setattr(phases, "TrainingPlan", lambda rate, *_, **__: TrainingPlan(rate / 8, 600, 4, warmup_steps=0))
    status = finetune_paths(write_capture_set(tmp_path, scenes=1, darks=0, layout=layout), "combined", 1e-4).status
    (_, calibrated_score), *_, (_, trained_score) = status.history
    assert (calibrated_score > status.base.score + 0.15) == calibrates and trained_score > calibrated_score


@pytest.fixture(scope="module")
def capture_set(paths):
    return check_captures(sort_captures(paths, Progress()), Progress())


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_train_phases_supports_every_architecture_and_adapter_and_freezes_prior(architecture, capture_set):
    network = Network(BAYER, architecture, {}).eval()
    sampler = BatchSampler(capture_set.pairs, BAYER, 2 * network.multiple, torch.device("cpu"))
    sampler.batch_size = 1
    for kind in AdapterKind:
        before = {name: weight.clone() for name, weight in network.state_dict().items()}
        list(islice(phases.train_phases(network, sampler, (Phase(1, BatchKind.REAL, 0.01, kind),), 600), 3))
        changed = [name for name, weight in network.state_dict().items() if not torch.equal(weight, before[name])]
        assert changed and not any(".prior." in name for name in changed)


@pytest.mark.parametrize(
    ("card_recipe", "options", "expected"),
    [("led", [], "led"), ("led", ["--recipe", "pmn"], "pmn"), ("unheard of", [], "combined")],
)
def test_finetune_uses_recipe_of_base_model_card(card_recipe, options, expected, paths, tmp_path):
    network, base, output = Network(BAYER, "nafnet", {}), tmp_path / "base.safetensors", tmp_path / "mine.safetensors"
    write_model(
        base, Header({"bayer": describe_network(network, {})}, {"finetune": card_recipe}), extract_tensors(network)
    )
    arguments = ["finetune", paths[0].parent, "-o", output, "--base", base, "--minutes", 0.001, *options]
    assert run_command(*arguments).exit_code == 0
    assert read_header(output).networks["bayer"]["training"]["recipe"] == expected


def test_finetune_model_improves_on_burst_with_darks(tmp_path):
    assert finetune_paths(write_capture_set(tmp_path, scenes=1, noisy=4, clean=False), "combined").status.is_better


def test_finetune_model_calibrates_from_darks_alone_without_training(paths):
    result = finetune_paths([path for path in paths if path.stem.startswith("dark")], "combined", 60)
    assert result.status.is_better and result.status.is_estimate and len(result.status.history) == 1
    assert [(entry.iso, entry.weight) for entry in result.header.calibrations] == [(3200, 2)]


def test_finetune_model_combines_pairs_with_album_at_another_iso(paths, tmp_path):
    result = finetune_paths([*paths, *write_album(tmp_path, 6, serial="17", iso=12800)])
    assert [entry.iso for entry in result.header.calibrations] == [3200, 12800]
    assert result.status.is_estimate and {reference is None for reference in result.status.references} == {True, False}
    assert (result.header.camera.min_iso, result.header.camera.max_iso) == (2200, 19000)


def test_finetune_model_adds_later_shots_to_camera_model_of_same_body_only(finetuned, tmp_path):
    save_camera("Mine", finetuned.header, finetuned.tensors)
    darks = [
        make_noisy_frame(np.zeros(SIZE), seed, serial=serial, iso=800) for seed, serial in enumerate(["17", "17", "18"])
    ]
    *own, other = (save_dng(frame, tmp_path / f"{index}.dng") for index, frame in enumerate(darks))
    result = finetune_paths(own, base="Mine")
    assert sorted(entry.iso for entry in result.header.calibrations) == [800, 3200]
    assert (result.header.camera.min_iso, result.header.camera.max_iso) == (550, 4600)
    with pytest.raises(UserError, match="another camera body"):
        finetune_paths([other], base="Mine")


@pytest.mark.parametrize(
    ("scores", "expected"),
    [([5, 5], False), ([5, 5, 5.01], True), ([5, 4, 5.1], False), ([5, 6, 6.01, 6], True), ([5, 6, 6.1, 6], False)],
)
def test_has_stalled_needs_two_scores_without_improvement(scores, expected):
    assert finetuning._has_stalled(list(enumerate(scores)), 1) == expected


def test_finetune_model_stops_when_score_stalls(paths, monkeypatch):
    monkeypatch.setattr(finetuning, "train_phases", lambda *_: (float(second) for second in range(60)))
    assert finetune_paths(paths, "combined", 1).status.history[-1][0] < 25


def test_finetune_model_keeps_best_weights_on_stop(paths):
    stop = Event()
    status = finetune_paths(paths, "plain", 60, stop, lambda status: stop.set()).status
    assert status.is_better and status.remaining_seconds > 3000


def test_finetune_model_holds_device_lock_except_during_validation(paths, monkeypatch):
    lock_states, stop = {}, Event()

    def call_and_record(name, function, *arguments, **options):
        lock_states.setdefault(name, set()).add(device._GPU_LOCK.locked())
        return function(*arguments, **options)

    for module in (finetuning, preparation, denoiser, mosaic):
        monkeypatch.setattr(module, "lock_device", lambda _: device.lock_device(torch.device("mps")))
    for module, name in ((preparation, "BatchSampler"), (phases, "compute_loss"), (finetuning, "extract_tensors")):
        monkeypatch.setattr(module, name, partial(call_and_record, name, getattr(module, name)))
    status = finetune_paths(paths, "plain", 60, stop, lambda status: stop.set()).status
    assert lock_states == {"BatchSampler": {True}, "compute_loss": {True}, "extract_tensors": {True}}
    assert len(status.history) == 2 and not device._GPU_LOCK.locked()


def test_finetune_model_returns_base_weights_without_gain(tmp_path):
    finetuned = finetune_paths(write_capture_set(tmp_path, flaws=0))
    standard = read_tensors(choose_model("standard", CaptureMetadata()).path)
    assert not finetuned.status.is_better and not finetuned.header.calibrations
    assert all(np.array_equal(tensor, standard[name]) for name, tensor in finetuned.tensors.items())


def test_alignment_folds_into_convolution():
    convolution, x = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3)), torch.randn(1, 3, 8, 8)
    adapter = Alignment(convolution)
    scale, shift = (torch.nn.init.normal_(parameter)[..., None, None] for parameter in adapter.parameters.values())
    torch.testing.assert_close(
        functional_call(convolution, adapter.compute_weights(), x), convolution(x * (1 + scale) + shift)
    )


def test_choose_model_selects_camera_model_by_body_and_iso(finetuned):
    save_camera("Мой <b>/", finetuned.header, finetuned.tensors)
    metadata = CaptureMetadata("Testcam", "One", "17", iso=4000)
    assert choose_model(None, metadata).name == "Мой <b>/" and choose_model("standard", metadata).name == "standard"
    for other in (replace(metadata, serial="18"), replace(metadata, model="Two"), replace(metadata, iso=800)):
        assert choose_model(None, other).name == "standard"


def test_calibration_is_not_applied_to_another_body(finetuned):
    model, frame = (
        save_camera("Mine", finetuned.header, finetuned.tensors),
        make_noisy_frame(make_scene(5), 1, serial="18"),
    )
    assert np.array_equal(
        denoise_pixels(model, frame), denoise_pixels(choose_model("standard", CaptureMetadata()), frame)
    )


@pytest.mark.parametrize(("serial", "warned"), [("17", False), ("18", True)])
def test_denoise_warns_about_camera_model_of_another_body(serial, warned, finetuned, tmp_path):
    save_camera("Mine", finetuned.header, finetuned.tensors)
    photo = save_dng(make_noisy_frame(make_scene(5), 1, serial=serial), tmp_path / "photo.dng")
    result = run_command("denoise", photo, "--model", "Mine")
    assert result.exit_code == 0
    assert ("warning: Mine was taught Testcam One, and runs uncalibrated" in result.stderr) == warned


def test_camera_models_can_be_renamed_exported_deleted_and_imported(finetuned, tmp_path):
    model = rename_camera(save_camera("First", finetuned.header, finetuned.tensors), "Second")
    with pytest.raises(UserError, match="already"):
        rename_camera(model, "standard")
    export_camera(model, file := tmp_path / "mine.safetensors")
    frame = make_noisy_frame(make_scene(5), 1, serial="17")
    expected = denoise_pixels(model, frame)
    assert import_camera(file).name == "Second 2"
    delete_camera(model)
    (remaining,) = (model for model in list_models() if model.group == "camera")
    assert np.array_equal(denoise_pixels(remaining, frame), expected)


def test_denoise_applies_calibration_of_finetune_output(paths, tmp_path):
    model = str(tmp_path / "mine.safetensors")
    result = run_command("finetune", paths[0].parent, "-o", model, "--recipe", "calibration")
    assert result.exit_code == 0 and "dB better than standard" in result.stdout
    photo, errors = save_dng(make_noisy_frame(make_scene(5), 1, serial="17"), tmp_path / "photo.dng"), {}
    reference = (make_noisy_frame(make_scene(5), 1, 0, gain=0).pixels - 512.0) / (16383 - 512)
    for index, name in enumerate((model, "standard")):
        run_command("denoise", photo, "-o", str(tmp_path / str(index)), "--model", name)
        frame = read_frame(tmp_path / str(index) / "photo-denoised.dng")
        errors[name] = np.mean(((frame.pixels - frame.black) / (frame.white - frame.black) - reference) ** 2)
    assert errors[model] < 0.3 * errors["standard"]


def test_finetune_reports_missing_pairs(paths, tmp_path):
    result = run_command("finetune", paths[0], "-o", tmp_path / "mine.safetensors")
    assert result.exit_code == 1 and "no usable pair" in result.stderr and not list(tmp_path.iterdir())
