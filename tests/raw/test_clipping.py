"""Violet highlights come from a white level above the one at which the sensor clips."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import uniform_filter

from rawdenoise_gui.inference.noise_estimate import estimate_noise
from rawdenoise_gui.isp.develop import DevelopSettings, develop_region
from rawdenoise_gui.raw.clipping import estimate_clipping_level
from rawdenoise_gui.raw.frame import repeat_cell
from rawdenoise_gui.raw.read import read_frame
from tests.builders import make_frame, make_scene, save_dng
from tests.readers import render_darktable, render_libraw, render_rawtherapee

PREVIEW = np.zeros((48, 64, 3), np.uint8)


def estimate_level(frame, pixels=None):
    return estimate_clipping_level(frame.pixels if pixels is None else pixels, frame.pattern, 512, frame.white)


def make_lamp_frame(size=20, shape=(96, 128), **frame_options):
    scene = make_scene(*shape)
    scene[10 : 10 + size, 10 : 10 + size] = 5
    return make_frame(scene=scene, **frame_options)


def save_with_nominal_white(frame, path):
    return save_dng(replace(frame, white=16383), path)


@pytest.mark.parametrize("layout", ["RGGB", "xtrans", "mono"])
@pytest.mark.parametrize("clipping_level", [12650, 15000, 16372, 16383])
def test_write_dng_keeps_clipped_pixels_at_white(tmp_path, convert, layout, clipping_level):
    stored = make_lamp_frame(white=clipping_level, layout=layout)
    result = read_frame(convert(save_with_nominal_white(stored, tmp_path / "a.dng")))
    assert result.white == 4 * 16383
    assert np.array_equal(result.pixels, 4 * np.where(stored.pixels == clipping_level, 16383, stored.pixels))


def render_own(path):
    frame = read_frame(path)
    return develop_region(frame, frame.bounds, DevelopSettings())


@pytest.mark.parametrize(
    ("render", "program"),
    [
        (render_own, None),
        (render_libraw, None),
        (render_darktable, "darktable-cli"),
        (render_rawtherapee, "rawtherapee-cli"),
    ],
)
def test_clipped_lamp_is_neutral_and_leaves_the_exposure_unchanged(tmp_path, convert, render, program):
    if program and not shutil.which(program):
        pytest.skip(f"needs {program}")
    frames = (make_lamp_frame(size, (264, 300), white=12650, gain=0.5) for size in (0, 12))
    plain, lit = (render(convert(save_with_nominal_white(frame, tmp_path / "a.dng"), PREVIEW)) for frame in frames)
    assert lit[40:].mean() == pytest.approx(plain[40:].mean(), abs=0.5)
    row, column = np.unravel_index(uniform_filter(lit.mean(2), 12).argmax(), lit.shape[:2])
    lamp = lit[row - 2 : row + 2, column - 2 : column + 2].mean((0, 1))
    assert lamp.min() > 230
    assert np.ptp(lamp) < 3


@pytest.mark.parametrize("layout", ["GRBG", "xtrans"])
def test_read_frame_keeps_grey_ramp_neutral_through_clipping(tmp_path, layout):
    stored = make_frame(scene=np.linspace(0.05, 3, 1800) * np.ones((120, 1)), layout=layout, white=12650, gain=0.5)
    colours = render_own(save_with_nominal_white(stored, tmp_path / "a.dng")).mean(0)[8:-8]
    assert np.ptp(colours, axis=1).max() < 4
    assert np.diff(colours[::6], axis=0).min() > -1.5
    assert colours[-1].min() == 255


@pytest.mark.parametrize("colour", [(1, 1, 1), (6, 0.3, 0.3), (0.3, 1, 0.3)], ids=["grey", "red", "green"])
def test_extended_highlights_leave_the_noise_estimate_unchanged(tmp_path, colour):
    scene = np.linspace(0.02, 2, 600)[None, :, None] * np.ones((400, 1, 1)) * colour
    profile = estimate_noise(read_frame(save_with_nominal_white(make_frame(scene=scene, white=12650), tmp_path / "a")))
    assert profile.sigma(4000, np.arange(3)) == pytest.approx(np.sqrt(4 * 4000 + 36), rel=0.06)


def test_estimate_clipping_level_detects_small_highlight():
    assert estimate_level(replace(make_lamp_frame(size=6, white=15000), white=16383)) == 15000


def test_estimate_clipping_level_ignores_hot_pixels():
    frame = replace(make_lamp_frame(white=14000), white=16383)
    frame.pixels[50, :8] = 16383
    assert estimate_level(frame) == 14000


def test_estimate_clipping_level_returns_lowest_channel_level():
    frame = make_lamp_frame()
    limits = np.array([15200, 14800, 15400])[repeat_cell(frame.pattern, frame.pixels.shape)]
    pixels = np.minimum(frame.pixels, limits + np.random.default_rng(0).integers(-6, 7, limits.shape))
    assert 14750 < estimate_level(frame, pixels) <= pixels[10:30, 10:30].min()


def test_estimate_clipping_level_handles_mostly_saturated_image():
    frame = make_frame(scene=np.linspace(0, 6, 1200) * np.ones((1000, 1)), white=15000)
    assert estimate_level(replace(frame, white=16383)) == 15000


@pytest.mark.parametrize(
    "frame_options",
    [
        {"scene": 0},
        {"scene": 0, "read": 0.3},
        {},
        {"scene": 0.8, "gain": 0.2},
        {"scene": 0.8, "gain": 0},
        {"scene": np.minimum(make_scene(600, 800) * 3, 0.8), "gain": 0},
    ],
    ids=["dark frame", "quiet dark frame", "unclipped", "flat field", "flat without noise", "patch without noise"],
)
def test_estimate_clipping_level_ignores_unclipped_maximum(frame_options):
    assert estimate_level(make_frame(**frame_options)) == 16383


def test_estimate_clipping_level_ignores_coarse_quantisation():
    frame = make_frame(scene=0.8)
    assert estimate_level(frame, frame.pixels // 64 * 64) == 16383
