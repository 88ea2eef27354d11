import csv
import json
import math
import shutil
from dataclasses import replace

import numpy as np
import pytest
from skimage.color import rgb2gray
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from rawdenoise_gui.learn.evaluate.ranking import compute_metrics
from rawdenoise_gui.learn.evaluate.samples import EvaluationSample
from rawdenoise_gui.library.catalogue import choose_model
from rawdenoise_gui.library.model_file import read_header
from rawdenoise_gui.raw.frame import CaptureMetadata
from tests.builders import save_dng
from tests.learn.capture_sets import SIZE, make_clean_frame, make_noisy_frame, make_scene, write_capture_set
from tests.learn.commands import run_command
from tests.learn.layouts import save_npz, write_camera


def run_evaluate(directory, *options):
    result = run_command("evaluate", directory, "--format", "json", *options)
    assert result.exit_code == 0, result.stderr
    return {row["model"]: row for row in json.loads(result.stdout)}, result.stderr


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("challenge")
    write_camera(root / "Camera1")
    write_camera(root / "Camera2", 2, [(2, 60)])
    return root


def render_like_challenge(path, gain):
    with np.load(path) as file:
        planes = np.minimum((file["im"] - file["black_level"]) / (file["white_level"] - file["black_level"]) * gain, 1)
        planes = (planes * file["wb"][:, None, None]).clip(0, 1)
        light = np.einsum("ij,jyx->yxi", file["ccm"], [planes[0], planes[[1, 3]].mean(0), planes[2]])
    return (light.clip(0, 1) ** (1 / 2.2) * 255).astype(np.uint8)


def test_evaluate_uses_challenge_isp_and_metric(root):
    rows, _ = run_evaluate(root)
    standard, noisy = rows.values()
    assert (standard["rank"], noisy["rank"], len(noisy["pictures"])) == (1, None, 6)
    assert standard["score"] > noisy["score"] + 2 and standard["seconds"] > 0
    assert noisy["score"] == pytest.approx(np.mean([image["score"] for image in noisy["pictures"]]))
    reference = render_like_challenge(root / "Camera2/long/scene_3000.npz", 1)
    image = render_like_challenge(root / "Camera2/short/scene_1_60.npz", 50)
    psnr = peak_signal_noise_ratio(reference, image)
    ssim = structural_similarity(rgb2gray(reference), rgb2gray(image), data_range=2)
    found = [noisy["pictures"][-1][name] for name in ("psnr", "ssim", "score")]
    assert found == pytest.approx([psnr, ssim, psnr + math.log(ssim, 1.2)], abs=1e-3)


def test_evaluate_applies_calibration_only_to_its_camera(root, tmp_path):
    model = tmp_path / "one.safetensors"
    result = run_command("finetune", root / "Camera1", "-o", model, "--recipe", "calibration")
    assert "dB better than standard" in result.stdout and "gain 100" in result.stdout
    header = read_header(model)
    assert len(header.calibrations) == 2 and str(header.camera) == "MIPI 2024 Camera1"
    rows, warnings = run_evaluate(
        write_camera(tmp_path / "camera1", 3, [(4, 50)]), "--model", "standard", "--model", model
    )
    assert rows[str(model)]["score"] > rows["standard"]["score"] + 1 and "warning" not in warnings
    rows, warnings = run_evaluate(root / "Camera2", "--model", "standard", "--model", model)
    assert rows[str(model)]["score"] == rows["standard"]["score"] and warnings.count("uncalibrated") == 1


def test_finetune_trains_on_challenge_pairs(root, tmp_path):
    result = run_command("finetune", root / "Camera1", "-o", tmp_path / "one.safetensors", "--minutes", 0.01)
    assert result.exit_code == 0 and result.stderr.count("on held-out data") > 1


def test_evaluate_rejects_challenge_subdirectory(root):
    result = run_command("evaluate", root / "Camera1" / "short")
    assert result.exit_code == 1 and "the directory with train.txt" in result.stderr


def test_evaluate_supports_four_inputs(root):
    plain, four = (run_evaluate(root / "Camera2", "--model", "nafnet", *extra)[0] for extra in ([], ["--four-inputs"]))
    assert 0 < abs(four["nafnet"]["score"] - plain["nafnet"]["score"]) < 1


def test_finetune_rejects_two_cameras(root, tmp_path):
    result = run_command("finetune", root, "-o", tmp_path / "both.safetensors")
    assert result.exit_code == 1 and "Camera1 or Camera2" in result.stderr


@pytest.mark.parametrize(
    ("line", "changes", "message"),
    [
        ("short/x_30.npz long/x.npz", {"wb": np.array([{}])}, "x_30.npz: is damaged"),
        ("short/x_30.npz long/x.npz", {"im": np.zeros((3, 99, 99))}, "not four planes"),
        ("short/x_30.npz long/x.npz", {"im": np.zeros((4, 99, 99))}, "differs from its clean frame"),
        ("short/x_30.npz long/x.npz", {"white_level": 0}, "black_level below white_level"),
        ("short/x_30.npz train.txt", {}, "train.txt: is damaged"),
        ("long/x.npz long/x.npz", {}, "does not end in its exposure"),
        ("\nshort/x_30.npz long/gone.npz", {}, "line 2: there is no file"),
        ("short/x_30.npz long/x_1.npz", {}, "for longer than x_1.npz"),
        ("long/x.npz short/x_30.npz", {}, "names the noisy file first"),
        ("short/x_30.npz", {}, "line 1: expected"),
        (None, {}, "has no train.txt"),
    ],
)
def test_evaluate_reports_invalid_challenge_data(line, changes, message, tmp_path):
    pixels = np.full((64, 64), 600, np.uint16)
    for name in ("x", "x_1"):
        save_npz(pixels, tmp_path / f"long/{name}.npz")
    save_npz(pixels, tmp_path / "short/x_30.npz", **changes)
    if line:
        (tmp_path / "train.txt").write_text(line)
    result = run_command("evaluate", tmp_path)
    assert result.exit_code == 1 and message in result.stderr and not result.stdout


def test_evaluate_ranks_models_on_unsorted_files(tmp_path):
    write_capture_set(tmp_path, noisy=1, darks=1, flaws=0)
    (tmp_path / "broken.NEF").write_text("not a photo")
    result = run_command("evaluate", tmp_path, "--self-ensemble")
    head, standard, noisy = (line.split() for line in result.stdout.splitlines())
    assert head == ["Rank", "Model", "Score", "PSNR", "SSIM", "Seconds"] and standard[:2] == ["1", "standard"]
    assert float(standard[2]) > float(noisy[2]) + 5
    assert result.stderr.count(": scored") == 2 and "broken.NEF: not used" in result.stderr


def test_evaluate_pairs_by_stem_and_escapes_csv_formulas(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_dng(make_clean_frame(make_scene(1), layout="xtrans"), tmp_path / "Clean/夜.DNG")
    for name in ("夜", "alone"):
        save_dng(make_noisy_frame(make_scene(1), 0, 0, layout="xtrans"), tmp_path / f"noisy/{name}.dng")
    shutil.copy(choose_model("standard", CaptureMetadata()).path, "=twin.safetensors")
    result = run_command(
        "evaluate", ".", "--model", "standard", "--model", "=twin.safetensors", "--average", "--format", "csv"
    )
    rows = {row["model"]: row for row in csv.DictReader(result.stdout.splitlines()) if row["file"] == "noisy/夜.dng"}
    assert list(rows) == ["standard", "'=twin.safetensors", "(average)", "(noisy input)"]
    assert rows["(average)"]["psnr"] == rows["standard"]["psnr"] != rows["(noisy input)"]["psnr"]
    assert "alone.dng: not used" in result.stderr


def test_evaluate_reports_directory_without_pairs(tmp_path):
    result = run_command("evaluate", tmp_path, "--model", "all")
    assert result.exit_code == 1 and "no usable pair" in result.stderr


def test_compute_metrics_ignores_masked_pixels():
    rng, all_valid = np.random.default_rng(0), np.ones(SIZE, bool)
    reference = rng.integers(100, 120, (*SIZE, 3), np.uint8)
    image = reference + rng.integers(0, 20, reference.shape, np.uint8)
    sample = EvaluationSample(None, None, None, lambda result: result, reference, all_valid)
    whole = compute_metrics(sample, image, 0)
    image[:150] = 0
    masked = replace(sample, valid=all_valid & (np.arange(SIZE[0]) >= 150)[:, None])
    assert compute_metrics(masked, image, 0) == pytest.approx(whole, abs=0.03)
