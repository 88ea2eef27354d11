"""The learned estimate on noise whose parameters are known, and what the pipeline makes of it."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from rawdenoise_gui.inference.ensemble import load_ensemble
from rawdenoise_gui.inference.noise_estimate import estimate_noise
from rawdenoise_gui.inference.pipeline import run_pipeline
from rawdenoise_gui.library.catalogue import STANDARD, choose_model
from rawdenoise_gui.noise.banding import measure_banding
from rawdenoise_gui.noise.description import compute_axis_correlation, describe_noise
from rawdenoise_gui.raw.frame import CaptureMetadata, Margins, Region
from rawdenoise_gui.raw.read import read_frame
from rawdenoise_gui.settings import Settings
from tests.builders import make_frame, make_scene, save_dng

SIZE = (384, 480)
BLACK = 512


def denoise(frame, **options):
    return run_pipeline(frame, load_ensemble([choose_model(STANDARD, CaptureMetadata())], "cpu"), **options).pixels


def compute_gain_db(noisy, result, clean):
    before, after = (np.mean((each - clean.astype(float)) ** 2) for each in (noisy, result))
    return 10 * np.log10(before / after)


def make_pair(**options):
    """A noisy frame, and its pixels without noise."""
    return make_frame(*SIZE, **options), make_frame(*SIZE, **options | {"gain": 0}).pixels.astype(float)


def make_texture(kind, scale, contrast, seed, size=(240, 240)):
    rng, (y, x) = np.random.default_rng(seed), np.indices(size)
    if kind == "grain":
        pattern = ndimage.gaussian_filter(rng.normal(size=size), scale)
    elif kind == "fibres":
        pattern = ndimage.gaussian_filter(rng.normal(size=size), (scale, 6 * scale))
    else:
        angle, frequency = rng.uniform(0, np.pi), 1 / scale
        pattern = sum(np.sin(frequency * (x * np.cos(a) + y * np.sin(a))) for a in (angle, angle + np.pi / 2))
    return rng.uniform(0.03, 0.2) * np.linspace(0.4, 1, size[1]) * np.exp(contrast * pattern / pattern.std())


@pytest.mark.parametrize("layout", ["RGGB", "GBRG", "xtrans", "mono", "quad", "cmyg", "linear"])
def test_estimate_noise_measures_white_noise(layout):
    profile = estimate_noise(make_frame(*SIZE, layout, gain=8, read=20))
    signals = np.array([300, 1000, 4000])
    np.testing.assert_allclose(profile.sigma(signals, 0), np.sqrt(8 * signals + 20**2), rtol=0.12)
    assert profile.lift is None or (layout == "xtrans" and abs(np.log(profile.lift.factors)).max() < 0.5)
    assert abs(compute_axis_correlation(profile)[0]).max() < 0.12


@given(st.integers(1, 80), st.integers(1, 80), st.sampled_from(["GRBG", "xtrans", "mono", "quad", "cmyg", "linear"]))
def test_run_pipeline_accepts_any_size(height, width, layout):
    frame = make_frame(height, width, layout)
    result = denoise(frame)
    assert result.shape == frame.pixels.shape and np.isfinite(result).all()


@given(
    st.sampled_from(["grain", "fibres", "weave"]),
    st.floats(0.6, 2),
    st.floats(0.05, 0.5),
    st.sampled_from([100, 200, 800, 3200, 25600]),
    st.sampled_from(["RGGB", "GBRG", "xtrans", "mono", "quad", "linear"]),
    st.integers(0, 1000),
)
def test_default_result_is_no_further_from_truth_than_source(kind, scale, contrast, iso, layout, seed):
    scene, gain = make_texture(kind, scale, contrast, seed), iso / 330
    frame, clean = make_pair(layout=layout, scene=scene, gain=gain, read=1 + 2.5 * gain, iso=iso, seed=seed)
    result = denoise(frame, settings=Settings())
    assert compute_gain_db(frame.pixels, result, clean) > -0.2


def test_estimate_noise_measures_read_noise_correlated_along_rows():
    frame, clean = make_pair(scene=0.01 * make_scene(*SIZE), gain=2, read=1)
    streaks = ndimage.gaussian_filter1d(np.random.default_rng(0).normal(size=SIZE), 1.3, axis=1)
    frame = replace(frame, pixels=np.rint(frame.pixels + 15 * streaks / streaks.std()).astype(np.uint16))
    profile = estimate_noise(frame)
    along_rows, along_columns = compute_axis_correlation(profile)[1]
    assert not profile.is_white and estimate_noise(make_frame(*SIZE, scene=0.01)).is_white
    assert along_rows > 0.7 and abs(along_columns) < 0.15 and profile.read_noise == pytest.approx(15, rel=0.15)
    assert "along rows" in dict(describe_noise(profile, "RGB"))["Correlation"]
    assert compute_gain_db(frame.pixels, denoise(frame), clean) > 13


@pytest.mark.parametrize("layout", ["RGGB", "xtrans"])
def test_run_pipeline_removes_noise_that_the_camera_amplified_in_the_corners(layout):
    y, x = np.ogrid[-1 : 1 : SIZE[0] * 1j, -1 : 1 : SIZE[1] * 1j]
    lift, scene = 2 ** (y**2 + x**2), make_scene(*SIZE) / 2
    frame, clean = make_pair(layout=layout, scene=scene / lift[..., None], gain=10, read=20)
    lifted = replace(frame, pixels=np.rint((frame.pixels - float(BLACK)) * lift + BLACK).astype(np.uint16))
    corners, clean = lift > 2.5, (clean - BLACK) * lift + BLACK
    results = denoise(lifted), (denoise(frame) - BLACK) * lift + BLACK
    actual, possible = (compute_gain_db(lifted.pixels[corners], each[corners], clean[corners]) for each in results)
    assert actual > possible - 1.5
    region = Region(240, 290, 100, 150)
    assert abs(denoise(lifted, region=region) - results[0][region.slices]).mean() < 5


@pytest.mark.parametrize(("axis", "width"), [(0, 0), (1, 0), (0, 3)])
def test_run_pipeline_removes_banding(axis, width):
    frame, clean = make_pair(scene=0.003, gain=4, read=20)
    offsets = np.random.default_rng(1).normal(size=SIZE[axis])
    offsets = ndimage.gaussian_filter1d(offsets, width) if width else offsets
    offsets *= 8 / offsets.std()
    frame = replace(frame, pixels=np.rint(frame.pixels + np.expand_dims(offsets, 1 - axis)).astype(np.uint16))
    lines = (denoise(frame, settings=Settings(grain=0.5)) - clean).mean(1 - axis)
    assert (lines - ndimage.gaussian_filter1d(lines, 12)).std() < 0.2 * 8


def test_estimate_noise_does_not_take_stripes_of_the_scene_for_banding():
    stripes = 0.01 + 0.008 * (np.arange(SIZE[0])[:, None] // 5 % 2) * np.ones(SIZE)
    assert estimate_noise(make_frame(scene=stripes, gain=2, read=6)).banding is None


@pytest.mark.parametrize("axis", [0, 1])
def test_estimate_noise_calls_noise_white_beside_broad_bands(axis):
    frame = make_frame(scene=np.full(SIZE, 0.003), gain=4, read=20)
    offsets = ndimage.gaussian_filter1d(np.random.default_rng(1).normal(size=SIZE[axis]), 5)
    pixels = frame.pixels + np.expand_dims(8 * offsets / offsets.std(), 1 - axis)
    profile = estimate_noise(replace(frame, pixels=np.rint(pixels).astype(np.uint16)))
    assert profile.is_white and profile.banding.broad_sigma > 3


def test_measure_banding_ignores_texture_that_both_halves_partly_share():
    rng = np.random.default_rng(0)
    shared, halves = rng.normal(size=SIZE[1]), rng.normal(size=(2, SIZE[1])).repeat(SIZE[0] // 2, 0)
    frame = make_frame(scene=0.01 + 0.0005 * (0.7 * shared + halves), gain=1, read=12)
    assert measure_banding(frame, gain=1, read_noise=12) is None


@pytest.mark.parametrize("layout", ["GRBG", "xtrans", "mono"])
@pytest.mark.parametrize(("sigma", "peak"), [(1.2, 18), (0.46, 9000)])
def test_run_pipeline_keeps_the_light_of_stars_and_glints(layout, sigma, peak):
    points = np.zeros(SIZE)
    points[20:-20:37, 20:-20:37] = 1
    lights = ndimage.gaussian_filter(points, sigma)
    lights *= peak / lights.max() / 15871  # electrons, at a gain of 1
    options = {"layout": layout, "gain": 1, "read": 2.5}
    (frame, clean), (_, sky) = (make_pair(scene=each + 4 / 15871, **options) for each in (lights, 0 * lights))
    lit = lights > 0.02 * lights.max()
    assert (denoise(frame) - sky)[lit].sum() / (clean - sky)[lit].sum() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("shift", [(0, 0), (1, 2), (3, 1)])
def test_run_pipeline_denoises_quad_bayer_at_every_phase(shift):
    (bayer, bayer_clean), (quad, clean) = (make_pair(layout=layout, gain=20, read=30) for layout in ("RGGB", "quad"))
    region = Region(*shift, 301, 402)
    quad = quad.extract_region(region)
    expected = compute_gain_db(bayer.pixels, denoise(bayer), bayer_clean)
    assert compute_gain_db(quad.pixels, denoise(quad), clean[region.slices]) > expected - 3


def test_estimate_noise_is_bounded_by_iso_noise_profile_and_margins(tmp_path):
    frame = make_frame(*SIZE, gain=400, read=300, iso=100)
    assert estimate_noise(frame).gain.max() < 60
    tags = {51041: (12, [1 / frame.value_range, 1e-8])}
    frame = make_frame(*SIZE, scene=0.01, gain=4, read=30)
    assert estimate_noise(read_frame(save_dng(frame, tmp_path / "a.dng", tags=tags))).gain.min() == pytest.approx(
        2, 0.01
    )
    left, empty = np.random.default_rng(0).normal(BLACK, 5, (SIZE[0], 16)), np.zeros((0, 0))
    passthrough = replace(frame.passthrough, margins=Margins(empty, empty, left, empty))
    assert estimate_noise(replace(frame, passthrough=passthrough)).read_noise.min() == pytest.approx(10, 0.1)
