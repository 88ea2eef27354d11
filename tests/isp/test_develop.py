from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageOps

from rawdenoise_gui.isp.demosaic import bin_frame, demosaic
from rawdenoise_gui.isp.develop import (
    DevelopSettings,
    apply_orientation,
    compute_auto_exposure,
    compute_auto_neutral,
    correct_pixel_aspect,
    develop,
    develop_region,
)
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.frame import Region
from tests.builders import NEUTRAL, make_frame, make_scene

FRAME = make_frame()


def make_grey_ramp(frame, top=1.0):
    return (np.linspace(0, top, 500)[None, :, None] * frame.neutral / frame.neutral.max()).astype(np.float32)


@pytest.mark.parametrize("has_matrix", [True, False])
@pytest.mark.parametrize("layout", ["RGGB", "mono", "cmyg"])
def test_develop_keeps_grey_ramp_neutral_and_monotonic(layout, has_matrix):
    frame = make_frame(layout=layout)
    frame = frame if has_matrix else replace(frame, xyz_to_camera=None)
    image = develop(make_grey_ramp(frame), frame, DevelopSettings())[0].astype(int)
    assert np.ptp(image, axis=1).max() <= 1
    assert (np.diff(image, axis=0) >= 0).all()
    assert (image[0].max(), image[-1].min()) == (0, 255)


@pytest.mark.parametrize("layout", ["RGGB", "xtrans", "cmyg"])
def test_develop_renders_red_disc_red(layout):
    frame = make_frame(layout=layout, gain=0)
    red, green, blue = develop(demosaic(frame), frame, DevelopSettings())[33, 38].astype(int)
    assert red > 60 + max(green, blue)


@pytest.mark.parametrize("develop_settings", [DevelopSettings(-2), DevelopSettings(-1, (0.9, 1.0, 0.3))])
def test_develop_keeps_saturated_highlights_neutral(develop_settings):
    pixel = develop(np.ones((1, 1, 3), np.float32), FRAME, develop_settings)[0, 0]
    assert np.ptp(pixel) <= 1
    assert pixel.max() < 250


def test_develop_separates_out_of_gamut_colours():
    blues = np.array([[[0.01, green, 0.3] for green in (0.06, 0.08, 0.1)]], np.float32) * FRAME.neutral
    greens = develop(blues, FRAME, DevelopSettings())[0, :, 1]
    assert 0 < greens[0] < greens[1] < greens[2]


def test_develop_applies_exposure_and_baseline_in_compute_stops():
    linear = demosaic(FRAME)
    pushed = develop(linear / 256, replace(FRAME, baseline_exposure=1.0), DevelopSettings(7))
    assert abs(pushed.astype(int) - develop(linear, FRAME, DevelopSettings())).max() <= 1


def test_develop_16_bit_matches_8_bit_with_finer_steps():
    linear = demosaic(FRAME)
    image_16_bit = develop(linear, FRAME, DevelopSettings(), bits=16)
    assert abs(image_16_bit / 257 - develop(linear, FRAME, DevelopSettings())).max() < 0.7
    assert len(np.unique(image_16_bit)) > 5000


def test_develop_region_matches_single_pass_and_reports_progress(monkeypatch):
    monkeypatch.setattr("rawdenoise_gui.isp.demosaic._BAND_PIXELS", 1000)
    region, fractions = Region(5, 7, 60, 50), []
    image = develop_region(FRAME, region, DevelopSettings(), Progress(fractions.append))
    assert abs(image.astype(int) - develop(demosaic(FRAME, region), FRAME, DevelopSettings())).max() <= 1
    assert fractions == pytest.approx([0, 1 / 3, 2 / 3, 1])


def test_develop_accepts_non_contiguous_views():
    view = apply_orientation(demosaic(FRAME), 6)[3:, ::2]
    assert np.array_equal(develop(view, FRAME, DevelopSettings()), develop(view.copy(), FRAME, DevelopSettings()))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_apply_orientation_matches_pillow(orientation):
    array = np.arange(18, dtype=np.uint8).reshape(2, 3, 3)
    image = Image.fromarray(array)
    image.getexif()[0x0112] = orientation
    assert np.array_equal(apply_orientation(array, orientation), ImageOps.exif_transpose(image))


@pytest.mark.parametrize(("aspect", "shape"), [(1, (4, 6, 3)), (2, (4, 12, 3)), (0.5, (8, 6, 3))])
def test_correct_pixel_aspect_stretches_image(aspect, shape):
    stretched = correct_pixel_aspect(np.full((4, 6, 3), 200, np.uint8), aspect)
    assert stretched.shape == shape
    assert (stretched == 200).all()


def test_compute_auto_exposure_ignores_noise():
    def compute_stops(darkening):
        frame = make_frame(scene=make_scene(400, 600) / darkening, read=20)
        return compute_auto_exposure(bin_frame(frame, 300), frame)

    assert compute_stops(1) == 0
    assert compute_stops(256) - compute_stops(8) == pytest.approx(5, abs=0.1)
    assert compute_stops(1e9) == 8


def test_compute_auto_neutral_ignores_saturated_patches():
    linear = np.tile(0.2 * NEUTRAL, (100, 100, 1)).astype(np.float32)
    linear[:50] = 1
    assert compute_auto_neutral(linear) == pytest.approx(NEUTRAL, abs=1e-4)
    assert compute_auto_neutral(linear[:10]) == compute_auto_neutral(0 * linear) == (1, 1, 1)
