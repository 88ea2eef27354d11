"""Learning a sensor's pattern, and nothing else, from ordinary photos."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from rawdenoise_gui.learn.album import photo as photo_module
from rawdenoise_gui.learn.album import selection
from rawdenoise_gui.learn.album.album import Album, calibrate_album
from rawdenoise_gui.learn.album.selection import SAMPLE_SIZE, mark_ordinary, select_files
from rawdenoise_gui.learn.finetune.evidence import check_evidence, sort_evidence
from rawdenoise_gui.learn.pairs.captures import Capture, Role
from rawdenoise_gui.learn.pairs.crops import PairCrop
from rawdenoise_gui.learn.pairs.fitted_noise import fit_noise
from rawdenoise_gui.noise.calibration import Correction
from rawdenoise_gui.noise.profile import NoiseProfile
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.frame import CaptureMetadata, Region
from tests.builders import save_dng
from tests.learn.capture_sets import COLUMNS, GLOW, HOT, SIZE, make_album_scene, make_noisy_frame, write_album
from tests.learn.commands import run_command

Y, X = np.indices(SIZE) / SIZE[0]
CORNER = np.exp(-((Y**2 + X**2) / 0.08))[..., None]
STARS = ndimage.gaussian_filter(HOT / 100, 0.7)[..., None]
WINDOW = ((Y < 0.45) & (abs(X - 0.5) < 0.3) & (np.sin(60 * X) > 0))[..., None]
SCENES = [make_album_scene(number) for number in range(8)]


@pytest.fixture
def measure_pattern(monkeypatch):
    """The noise estimate is 6% off, as a blind one may be."""
    profile = NoiseProfile(np.full(3, 4.25), np.full(3, 9.4))
    monkeypatch.setattr(photo_module, "estimate_noise", lambda frame: profile)

    def measure(frames):
        calibration = calibrate_album(Album([photo_module.measure_photo(Path(), frame, False) for frame in frames]))
        return Correction(calibration, 1, 1, calibration.hot_values).compute_pattern(Region(0, 0, *SIZE))

    return measure


@pytest.mark.parametrize(("layout", "veil"), [("RGGB", 0), ("xtrans", 0), ("RGGB", 0.03)])
def test_calibrate_album_measures_fixed_pattern_but_not_flare(layout, veil, measure_pattern):
    frames = (make_noisy_frame(scene + veil, seed, layout=layout) for seed, scene in enumerate(SCENES))
    error = (pattern := measure_pattern(frames)) - COLUMNS - GLOW
    assert abs(error[HOT == 0].mean()) < 2 and error[HOT == 0].std() < 2 and np.median(pattern[HOT > 0]) > 550


@pytest.mark.parametrize(
    "light",
    [
        0.03,
        0.02 / np.array([0.45, 1, 0.7]),
        0.08 * np.exp(-((Y - 0.5) ** 2 + (X - 0.75) ** 2))[..., None],
        0.1 * CORNER,
        0.05 * WINDOW + STARS,
    ],
    ids=["veil", "veil equal in all colours", "vignetted veil", "flare in a corner", "repeated subject"],
)
def test_calibrate_album_learns_no_light_that_all_photos_share(light, measure_pattern):
    frames = (make_noisy_frame(scene + light, seed, 0, seconds=2) for seed, scene in enumerate(SCENES))
    assert not measure_pattern(frames).any()


def test_calibrate_album_takes_no_offset_from_bands_that_change_between_photos(measure_pattern):
    rng, frames = np.random.default_rng(0), (make_noisy_frame(scene, seed, 0) for seed, scene in enumerate(SCENES))
    bands = ndimage.gaussian_filter1d(rng.normal(0, 12, (len(SCENES), SIZE[0], 1)), 3, axis=1).astype(np.float32)
    assert not measure_pattern(
        replace(it, pixels=it.pixels + band) for it, band in zip(frames, bands, strict=True)
    ).any()


def test_calibrate_album_measures_dark_current_of_long_exposures(measure_pattern):
    glow, rng = 40 * CORNER[..., 0], np.random.default_rng(0)
    frames = (make_noisy_frame(scene, seed, 0, seconds=20) for seed, scene in enumerate(SCENES))
    pattern = measure_pattern(
        replace(it, pixels=it.pixels + 4 * rng.poisson(glow / 4).astype(np.uint16)) for it in frames
    )
    assert np.linalg.norm(pattern - glow) < 0.25 * np.linalg.norm(glow)


def test_check_evidence_counts_a_repeated_scene_once(tmp_path):
    paths = [save_dng(make_noisy_frame(SCENES[seed % 5], seed), tmp_path / f"{seed}.dng") for seed in range(6)]
    evidence = check_evidence(sort_evidence(paths, paths, Progress()), Progress())
    messages = {finding.path.stem: finding.message for finding in evidence.findings if not finding.used}
    assert not evidence.frames and messages["5"] == "shows the same scene as 0.dng" and "6 different" in messages["0"]


def test_finetune_keeps_standard_model_for_album_with_flare_and_no_pattern(tmp_path):
    write_album(tmp_path, 6, flaws=0, veil=0.03)
    result = run_command("finetune", tmp_path, "-o", tmp_path / "a.safetensors", "--recipe", "calibration")
    assert result.stdout.count("ordinary photo") == 6 and "No better than standard" in result.stdout


@pytest.mark.parametrize(
    ("scene_sizes", "expected_count"), [([1] * 5, 0), ([1, 2] * 3, 9), ([1] * 6 + [4], 6), ([4] * 5, 0), ([4] * 6, 24)]
)
def test_mark_ordinary_keeps_pairs_and_a_few_bursts(scene_sizes, expected_count):
    captures = [Capture(Path(), role, 99) for role in (Role.CLEAN, Role.NOISY)]
    captures += [Capture(Path(), Role.NOISY, scene) for scene, size in enumerate(scene_sizes, 1) for _ in range(size)]
    roles = [capture.role for capture in mark_ordinary(captures)]
    assert roles.count(Role.ORDINARY) == expected_count and roles[:2] == [Role.CLEAN, Role.NOISY]


def test_select_files_samples_high_isos_of_large_album_and_keeps_shoot_whole(tmp_path, monkeypatch):
    def read_metadata(path):
        number = int(path.stem)
        return CaptureMetadata(model="Two" if number % 7 == 0 else "One", iso=(100, 200, 1600, 6400, 12800)[number % 5])

    monkeypatch.setattr(selection, "read_capture_metadata", read_metadata)
    for name, count in (("album", 500), ("shoot", 40)):
        (tmp_path / name).mkdir()
        for number in range(count):
            (tmp_path / name / f"{number}.nef").touch()
    paths, sampled, skipped_count = select_files([tmp_path / "album", tmp_path / "shoot"], Progress())
    assert (len(paths), len(sampled), skipped_count) == (40 + SAMPLE_SIZE, SAMPLE_SIZE, 500 - SAMPLE_SIZE)
    assert {(each.model, each.iso) for each in map(read_metadata, sampled)} == {
        ("One", iso) for iso in (1600, 6400, 12800)
    }


def test_fit_noise_returns_blind_estimate_without_valid_pixels():
    noise = fit_noise([PairCrop(*np.zeros((3, 1, 72, 72), np.float32))], 2.5, 0)
    assert (noise.shot, noise.row, noise.read_covariance.sum()) == (1, 0, 2.5**2)


def test_check_evidence_rejects_photo_of_another_bit_depth(tmp_path):
    frame = make_noisy_frame(SCENES[7], 7)
    frame = replace(frame, pixels=frame.pixels // 4, black=frame.black / 4, white=4095.0)
    paths = [save_dng(frame, tmp_path / "12-bit.dng"), *write_album(tmp_path, 6)]
    evidence = check_evidence(sort_evidence(paths, paths, Progress()), Progress())
    assert [finding.path for finding in evidence.findings if not finding.used] == paths[:1]
    assert [each.white for each in evidence.frames] == [16383] * 6
