from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from rawdenoise_gui.noise.stabilise import stabilise, unstabilise
from rawdenoise_gui.noise.white_noise import fit_white_noise, measure_noise
from rawdenoise_gui.raw.frame import repeat_cell
from tests.builders import LAYOUTS, make_frame, make_scene

SIZE = (480, 720)


def assert_sigmas(frame, gain, read_noise, signals, tolerance=0.08):
    signals = np.array(signals)
    estimated = fit_white_noise(frame).sigma(signals, 0)
    np.testing.assert_allclose(estimated, np.sqrt(gain * signals + read_noise**2), rtol=tolerance)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_fit_white_noise_handles_every_layout(layout):
    assert_sigmas(make_frame(*SIZE, layout, gain=8, read=20), 8, 20, [200, 1000, 4000])


def test_fit_white_noise_ignores_texture_at_low_iso():
    scene = make_scene(*SIZE)
    texture = ndimage.gaussian_filter(np.random.default_rng(1).normal(0, 0.6, SIZE), 0.8)
    texture[np.arange(SIZE[0]) % 160 < 32] = 0
    assert_sigmas(make_frame(scene=scene * np.exp(texture)[..., None], gain=0.3, read=1.5), 0.3, 1.5, [500, 3000])


def test_fit_white_noise_detects_and_compensates_clipping_at_black():
    frame = make_frame(scene=make_scene(*SIZE) ** 2 * 0.1, gain=6, read=18, black=0, white=4095)
    assert fit_white_noise(frame).floor == 0
    assert_sigmas(frame, 6, 18, [0, 50])


def test_fit_white_noise_reports_no_floor_for_unclipped_noise():
    assert not fit_white_noise(make_frame(scene=make_scene(*SIZE) * 0.005, gain=6, read=18)).clipped_black


def test_fit_white_noise_excludes_saturated_blocks():
    assert_sigmas(make_frame(scene=make_scene(*SIZE) * 5), 4, 6, [1000, 10000])


def test_fit_white_noise_measures_read_noise_of_dark_frame():
    assert_sigmas(make_frame(*SIZE, scene=0.0, read=12), 4, 12, [0], 0.04)


@pytest.mark.parametrize("scene", [None, 0.0, 0.3, 5.0])
def test_fit_white_noise_finds_only_quantisation_in_noise_free_frame(scene):
    sigma = fit_white_noise(make_frame(*SIZE, scene=scene, gain=0)).sigma(2000, 0)
    assert 0 < sigma < 1


def test_fit_white_noise_includes_coarse_quantisation():
    frame = make_frame(*SIZE, gain=0.01, read=0.1, black=16, white=255)
    scaled = replace(frame, pixels=frame.pixels * 256, black=frame.black * 256, white=255 * 256.0)
    assert_sigmas(scaled, 0.01 * 256, 256 * np.sqrt(0.1**2 + 1 / 12), [256 * 20, 256 * 60], 0.12)


def test_fit_white_noise_fits_separate_gain_for_amplified_colour():
    frame = make_frame(*SIZE, black=0)
    factors = np.array([1.8, 1, 1])
    frame = replace(frame, pixels=(frame.pixels * repeat_cell(factors[frame.pattern], SIZE)).astype(np.uint16))
    np.testing.assert_allclose(fit_white_noise(frame).gain, 4 * factors, rtol=0.08)


def test_measure_noise_returns_points_on_true_curve():
    signal, sigma = measure_noise(make_frame(*SIZE))
    assert np.median(sigma / np.sqrt(4 * signal + 36)) == pytest.approx(1, abs=0.04)


@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from(LAYOUTS))
def test_fit_white_noise_returns_positive_profile_for_any_size(height, width, layout):
    profile = fit_white_noise(make_frame(height, width, layout))
    assert all(0 < value < np.inf for value in (*profile.gain, *profile.read_noise))


@pytest.mark.parametrize("electrons", [0, 5, 100, 50_000])
def test_stabilise_gives_unit_variance_and_is_invertible(electrons):
    rng = np.random.default_rng(0)
    noisy = torch.tensor(rng.poisson(electrons, 20_000) + rng.normal(0, 3, 20_000), dtype=torch.float32)
    stabilised = stabilise(noisy, 3.0)
    assert float(stabilised.std()) == pytest.approx(1, abs=0.08)
    torch.testing.assert_close(unstabilise(stabilised, 3.0), noisy, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("layout", ["RGGB", "xtrans", "mono"])
def test_fit_white_noise_handles_frame_without_flat_region(layout):
    texture = ndimage.gaussian_filter(np.random.default_rng(1).uniform(0, 2, SIZE), 0.9)
    frame = make_frame(scene=make_scene(*SIZE) * texture[..., None] / 2, layout=layout, gain=1, read=3)
    estimated = fit_white_noise(frame).sigma(1500, np.arange(len(frame.colours)))
    np.testing.assert_allclose(estimated, np.sqrt(1509), rtol=0.4)


def test_fit_white_noise_detects_floor_despite_dead_pixel():
    frame = make_frame(scene=make_scene(*SIZE) * 0.002, read=12)
    pixels = frame.pixels.clip(512)
    pixels[100, 100] = 0
    assert fit_white_noise(replace(frame, pixels=pixels)).floor == 0
