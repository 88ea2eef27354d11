"""Sorting, checking and calibrating captures."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from rawdenoise_gui.learn.finetune.calibrate import calibrate_pairs
from rawdenoise_gui.learn.pairs.capture_set import check_captures
from rawdenoise_gui.learn.pairs.captures import Role, sort_captures
from rawdenoise_gui.learn.pairs.crops import sample_crop
from rawdenoise_gui.learn.pairs.fitted_noise import fit_noise
from rawdenoise_gui.learn.synthetic.rng import BatchRng
from rawdenoise_gui.nets.layouts import BAYER, XTRANS
from rawdenoise_gui.noise.calibration import fit_correction, merge_calibrations
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.frame import Region
from tests.builders import make_dng, save_dng
from tests.learn.capture_sets import (
    COLUMNS,
    GLOW,
    HOT,
    RATIO,
    SIZE,
    make_clean_frame,
    make_noisy_frame,
    make_scene,
    write_capture_set,
)


def check_directory(directory):
    return check_captures(sort_captures(sorted(directory.iterdir()), Progress()), Progress())


def get_finding(capture_set, stem):
    (found,) = (finding for finding in capture_set.findings if finding.path.stem == stem)
    return found


def calibrate_directory(directory):
    capture_set = check_directory(directory)
    return calibrate_pairs(capture_set.pairs + capture_set.darks, Progress())[0]


def compute_removed_pattern(frame, calibrations):
    return frame.pixels - fit_correction(calibrations, frame).apply(frame, frame.bounds).pixels


def test_sort_captures_assigns_role_and_scene_by_content(tmp_path):
    captures = sort_captures(write_capture_set(tmp_path, scenes=3), Progress())
    for capture in captures:
        first, *rest = capture.path.stem.split("-")
        assert (capture.role, capture.scene) == ((Role.DARK, None) if first == "dark" else (rest[0], int(first)))


def test_check_captures_reports_why_each_file_is_unused(tmp_path):
    paths = write_capture_set(tmp_path, scenes=1, darks=0)
    save_dng(make_noisy_frame(make_scene(1), 5, model="Two"), tmp_path / "other.dng")
    make_dng(tmp_path / "cropped.dng", height=300, width=300)
    shutil.copy(paths[1], tmp_path / "twin.dng")
    (tmp_path / "empty.dng").touch()
    save_dng(make_noisy_frame(np.roll(make_scene(1), 3, 1), 6), tmp_path / "shaken.dng")
    save_dng(make_noisy_frame(make_scene(4), 7), tmp_path / "alone.dng")
    save_dng(make_noisy_frame(np.zeros(SIZE), 8, iso=200), tmp_path / "wrong-iso.dng")
    capture_set = check_directory(tmp_path)
    messages = {"other": "another camera", "cropped": "size", "twin": "copy", "empty": "empty", "shaken": "tripod"}
    for stem, message in (messages | {"alone": "needs a clean frame", "wrong-iso": "ISO"}).items():
        assert not get_finding(capture_set, stem).used and message in get_finding(capture_set, stem).message
    assert len(capture_set.pairs) == 2


def test_check_captures_aligns_reference_and_masks_motion_and_saturation(tmp_path):
    write_capture_set(tmp_path, scenes=1, darks=0, flaws=0)
    light = np.roll(make_scene(1), (2, -4), (0, 1)) * 1.1
    light[100:160, 100:160] += 0.4
    light[250:280, 400:430] = 9
    save_dng(make_clean_frame(light), tmp_path / "1-clean.dng")
    capture_set = check_directory(tmp_path)
    pair = capture_set.pairs[0]
    assert pair.ratio == pytest.approx(1.1 * RATIO, rel=0.02)
    assert "aligned by 4.5" in get_finding(capture_set, "1-noisy-0").message
    assert (
        not pair.get_training_mask(Region(105, 110, 50, 50)).any()
        and not pair.get_training_mask(Region(250, 405, 25, 25)).any()
    )
    assert pair.mask.mean() > 0.7


def test_check_captures_warns_about_noisy_reference(tmp_path):
    write_capture_set(tmp_path, scenes=1, darks=0, flaws=0)
    save_dng(make_noisy_frame(5 * make_scene(1), 3, 0), tmp_path / "1-clean.dng")
    assert "clean frame is noisy too" in get_finding(check_directory(tmp_path), "1-noisy-0").message


def test_get_reference_of_burst_excludes_own_noise(tmp_path):
    write_capture_set(tmp_path, scenes=1, noisy=4, darks=0, clean=False, flaws=0)
    pairs, reference = (
        check_directory(tmp_path).pairs,
        make_noisy_frame(make_scene(1), 0, 0, gain=0).pixels.astype(float),
    )
    assert len(pairs) == 4
    for pair in pairs:
        own, other = (frame.pixels - reference for frame in (pair.noisy, pair.get_reference(pair.noisy.bounds)))
        assert abs(np.corrcoef(own.ravel(), other.ravel())[0, 1]) < 0.02 and other.std() < 0.6 * own.std()


def test_training_mask_excludes_all_validation_tiles(tmp_path):
    write_capture_set(tmp_path, scenes=1, noisy=3, darks=0)
    pairs = check_directory(tmp_path).pairs
    tiles = [tile for pair in pairs for tile in pair.validation_tiles]
    assert tiles and not any(pair.get_training_mask(tile).any() for pair in pairs for tile in tiles)


@pytest.mark.parametrize(("layout", "name"), [(BAYER, "GRBG"), (XTRANS, "xtrans")])
def test_sample_crop_keeps_cfa_pattern_under_flips(layout, name, tmp_path):
    write_capture_set(tmp_path, scenes=1, darks=0, flaws=0, layout=name)
    pair, rng = check_directory(tmp_path).pairs[0], np.random.default_rng(0)
    colours = np.tile(pair.noisy.pattern, np.floor_divide(SIZE, layout.period))
    pair = replace(pair, reference_pixels=(colours + 1).astype(np.float32) / 10)
    for _ in range(20):
        clean = sample_crop(pair, layout, 48, rng, transpose=True).clean[0]
        assert np.array_equal(np.rint(clean / clean.min()) - 1, np.tile(layout.pattern, (48 // layout.period,) * 2))


@pytest.mark.parametrize("shot_echo", [0, 1])
def test_fit_noise_measures_and_synthesises_correlated_noise(shot_echo):
    rng = np.random.default_rng(0)
    clean = rng.uniform(0, 1, (60, 1, 1, 1)) ** 2 * np.full((128, 128), 40)
    read, shot = rng.normal(0, 2, clean.shape), rng.poisson(clean) - clean
    noisy = clean + (shot + shot_echo * np.roll(shot, 2, 2)) / (1 + shot_echo) ** 0.5 + read + np.roll(read, 1, 3)
    fit = fit_noise(list(zip(noisy, clean, np.ones_like(clean), strict=True)), 2.0, 0)
    assert fit.shot == pytest.approx(1, abs=0.05)
    np.testing.assert_allclose(fit.read_covariance[[8, 8, 9, 10], [8, 9, 8, 8]], [8, 4, 0, 0], atol=0.4)
    noise = fit.add_noise(torch.full((8, 1, 96, 96), 20.0), BatchRng(8, torch.Generator().manual_seed(0))) - 20
    covariances = [(noise * noise.roll(lag, (2, 3))).mean() for lag in ((0, 1), (2, 0))]
    np.testing.assert_allclose(covariances, [4, 10 * shot_echo], atol=0.9)


@pytest.mark.parametrize("darks", [0, 3])
def test_calibrate_pairs_measures_fixed_pattern_with_or_without_darks(darks, tmp_path):
    write_capture_set(tmp_path, noisy=3, darks=darks)
    removed = compute_removed_pattern(make_noisy_frame(make_scene(9), 99), calibrate_directory(tmp_path))
    assert (removed - COLUMNS - GLOW)[HOT == 0].std() < 1 and abs((removed - GLOW - COLUMNS)[HOT == 0].mean()) < 0.7
    assert np.median(removed[HOT > 0]) > 550


@pytest.mark.parametrize("flaws", [0, 0.4])
def test_long_exposure_calibration_does_not_overcorrect_short_exposure(flaws, tmp_path):
    write_capture_set(tmp_path, scenes=1, seconds=30)
    removed = compute_removed_pattern(
        make_noisy_frame(make_scene(9), 99, flaws, seconds=30 * flaws + 0.01), calibrate_directory(tmp_path)
    )
    excess = removed - flaws * (COLUMNS + GLOW + HOT)
    assert excess.max() < 40 and abs(excess.mean()) < 1


def test_fit_correction_uses_darks_of_nearest_exposure_time(tmp_path):
    for seed, seconds in enumerate((2, 2, 30, 30)):
        save_dng(make_noisy_frame(np.zeros(SIZE), seed, seconds / 30, seconds=seconds), tmp_path / f"{seed}.dng")
    calibrations = merge_calibrations(calibrate_directory(tmp_path))
    frames = (make_noisy_frame(make_scene(9), 99, seconds=seconds) for seconds in (1, 25))
    assert [fit_correction(calibrations, frame).calibration.seconds for frame in frames] == [2, 30]


def test_merge_calibrations_averages_by_weight_and_unites_hot_pixels(tmp_path):
    write_capture_set(tmp_path, scenes=0, darks=3)
    (first,) = calibrate_directory(tmp_path)
    hot = {"hot_coordinates": np.array([[0, 5]], np.int32), "hot_values": np.array([90], np.float32)}
    (merged,) = merge_calibrations([first, replace(first, shading=first.shading + 8, weight=1, **hot)])
    np.testing.assert_allclose(merged.shading, first.shading + 2, atol=1e-4)
    assert merged.weight == 4 and merged.hot_coordinates.tolist() == [[0, 5], *first.hot_coordinates.tolist()]


def test_fit_correction_rejects_other_size_pattern_or_bit_depth(tmp_path):
    write_capture_set(tmp_path, scenes=1)
    calibrations, frame = calibrate_directory(tmp_path), make_noisy_frame(make_scene(9), 99)
    others = (
        frame.extract_region(Region(0, 0, 300, 400)),
        make_noisy_frame(make_scene(9), 9, layout="BGGR"),
        replace(frame, white=4095),
    )
    assert fit_correction(calibrations, frame) and not any(fit_correction(calibrations, other) for other in others)


def test_check_captures_tolerates_large_black_error(tmp_path):
    write_capture_set(tmp_path, scenes=1, darks=3, flaws=2.5)
    capture_set = check_directory(tmp_path)
    assert (len(capture_set.pairs), len(capture_set.darks)) == (2, 3)


def test_sort_captures_keeps_mostly_black_scene_as_noisy(tmp_path):
    light = 4 * make_scene(1) * (np.arange(SIZE[1]) > 400)[:, None]
    paths = [save_dng(make_noisy_frame(light, seed, 0), tmp_path / f"{seed}.dng") for seed in range(3)]
    assert {capture.role for capture in sort_captures(paths, Progress())} == {Role.NOISY}


def test_long_exposure_glow_is_not_subtracted_from_short_exposure_with_same_hot_pixels(tmp_path):
    write_capture_set(tmp_path, scenes=1, seconds=30)
    frame = make_noisy_frame(make_scene(9), 99, 0, seconds=0.005)
    removed = compute_removed_pattern(
        replace(frame, pixels=frame.pixels + HOT.astype(np.uint16)), calibrate_directory(tmp_path)
    )
    assert abs(removed[HOT == 0]).max() < 1
