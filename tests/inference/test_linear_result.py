"""Demosaiced results: the networks, and what the settings add to their output."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from rawdenoise_gui.inference import pipeline
from rawdenoise_gui.isp.demosaic import demosaic
from rawdenoise_gui.raw.frame import FrameKind, Region
from tests.builders import NEUTRAL, make_frame, make_scene
from tests.results import create_result, make_pair

LINEAR = {"format": "linear-dng"}


def render_balanced(noisy, clean, **options):
    return demosaic(create_result(noisy, clean, **options)) / noisy.neutral


def measure_noise(image):
    """The sigmas of luminance and of colour, over blocks of 2 by 2 pixels."""
    blocks = ndimage.uniform_filter(image, (2, 2, 1))[8:-8, 8:-8]
    return blocks.mean(2).std(), ndimage.gaussian_filter(blocks[..., 0] - blocks[..., 2], 2).std()


@pytest.mark.parametrize("layout", ["RGGB", "GBRG", "xtrans"])
def test_run_pipeline_demosaics_alike_at_any_phase(layout):
    clean = make_pair(layout, make_scene(130, 150))[1]
    part = clean.extract_region(region := Region(1, 2, 128, 147))
    whole, shifted = (render_balanced(frame, frame, **LINEAR) for frame in (clean, part))
    assert abs(whole - make_scene(130, 150)).mean() < 0.005
    assert abs(shifted - whole[region.slices])[8:-8, 8:-8].mean() < 0.001


@pytest.mark.parametrize("layout", ["GRBG", "xtrans", "quad"])
def test_run_pipeline_linear_result_is_independent_of_tile_size(layout, monkeypatch):
    noisy, clean = make_pair(layout, make_scene(150, 200))
    options = {**LINEAR, "grain": 0, "strength": 0.7, "sharpen": 0.5}
    whole = render_balanced(noisy, clean, **options)
    monkeypatch.setattr(pipeline, "TILE_SIZE", 48)
    assert abs(render_balanced(noisy, clean, **options) - whole).max() < 2e-3
    assert abs(render_balanced(clean, clean, **LINEAR) - make_scene(150, 200)).mean() < 0.005


@pytest.mark.parametrize("layout", ["RGGB", "xtrans"])
@pytest.mark.parametrize("light", [0, 0.0005, 0.003, 0.2])
@pytest.mark.parametrize("strength", [0, 0.5, 1])
def test_run_pipeline_linear_result_keeps_colour_means_without_negative_values(layout, light, strength):
    noisy, clean = make_pair(layout, np.full((144, 144, 3), light) * (2, 0.5, 1), read=25)
    result = demosaic(create_result(noisy, clean, **LINEAR, strength=strength))
    error = (result - demosaic(clean)).mean((0, 1)) * noisy.value_range
    assert result.min() >= 0
    assert abs(error).max() < 0.1 + 1.5 * (1 - strength) + 0.005 * light * noisy.value_range


@pytest.mark.parametrize("layout", ["RGGB", "xtrans", "quad"])
@pytest.mark.parametrize("strength", [0, 0.8])
def test_run_pipeline_linear_result_saturates_only_the_clipped_colours(layout, strength):
    scene = np.full((96, 192, 3), 0.1)
    scene[24:72, 24:72], scene[24:72, 120:168] = 9, 1.2
    noisy, clean = make_pair(layout, scene)
    result = create_result(noisy, clean, **LINEAR, strength=strength, sharpen=1)
    assert result.pixels[27:69, 27:69].min() >= result.white
    assert result.pixels[27:69, 123:165, 1].min() >= result.white
    assert demosaic(result)[36:60, 132:156, ::2].mean((0, 1)) == pytest.approx(1.2 * NEUTRAL[::2], rel=0.02)


@pytest.mark.parametrize(
    ("layout", "kind"), [("mono", FrameKind.MONOCHROME), ("linear", FrameKind.LINEAR), ("cmyg", FrameKind.MOSAIC)]
)
def test_run_pipeline_linear_dng_equals_dng_without_rgb_mosaic(layout, kind):
    pair = make_pair(layout, make_scene(48, 64))
    result = create_result(*pair, **LINEAR)
    assert result.kind is kind
    assert np.array_equal(result.pixels, create_result(*pair).pixels)
    assert bool(result.warnings) == (layout == "cmyg")


def test_run_pipeline_needs_no_network_at_strength_0():
    frame = make_frame()
    result = pipeline.run_pipeline(frame, None, settings=pipeline.Settings(strength=0, format="tiff"))
    assert abs(demosaic(result) - demosaic(frame)).max() < 1e-4


@pytest.mark.parametrize("file_format", ["dng", "linear-dng"])
@pytest.mark.parametrize("layout", ["RGGB", "xtrans", "quad", "linear"])
def test_luminance_and_colour_return_their_own_noise(layout, file_format):
    pair = make_pair(layout, np.full((144, 144), 0.1))

    def measure(**options):
        return measure_noise(render_balanced(*pair, **{"format": file_format, "grain": 0, **options}))

    luminance, colour = measure(strength=0)
    kept_luminance, kept_colour, grain = measure(luminance=0), measure(colour=0), measure(grain=1)
    assert kept_luminance[0] > 0.3 * luminance and kept_luminance[1] < 0.25 * colour
    assert grain[0] > 0.3 * luminance and grain[1] < 0.25 * colour
    assert kept_colour[1] > 0.8 * colour and kept_colour[0] < 0.8 * luminance
    assert measure(luminance=0.5)[0] == pytest.approx(kept_luminance[0] / 2, rel=0.15)


@pytest.mark.parametrize("file_format", ["dng", "linear-dng"])
@pytest.mark.parametrize(("name", "half_index"), [("shadows", 0), ("highlights", 1)])
def test_tone_settings_change_only_their_tones(name, half_index, file_format):
    scene = np.full((96, 240), 0.008)
    scene[:, 120:] = 0.5
    pair = make_pair("RGGB", scene)
    less, default, more = (
        [measure_noise(half)[0] for half in np.hsplit(render_balanced(*pair, format=file_format, **{name: value}), 2)]
        for value in (-1, 0, 1)
    )
    assert less[half_index] > 2 * default[half_index] > 4 * more[half_index]
    assert less[1 - half_index] == pytest.approx(more[1 - half_index], rel=0.02)


@pytest.mark.parametrize("file_format", ["dng", "linear-dng"])
def test_grain_keeps_the_saturation_of_a_stage_light(file_format):
    image = render_balanced(*make_pair("RGGB", np.ones((96, 96, 3)) * (0.002, 0.01, 0.1)), format=file_format, grain=1)
    red, _, blue = image[8:-8, 8:-8].std((0, 1)) / image.mean((0, 1))
    assert blue > 0.03 and red < 0.2


@pytest.mark.parametrize("file_format", ["dng", "tiff"])
@pytest.mark.parametrize("layout", ["RGGB", "mono"])
def test_sharpen_restores_blur_without_halo_or_noise(layout, file_format):
    scene = np.full((64, 160), 0.1)
    scene[:, 40:80] = scene[:, 100] = 0.5
    noisy, clean = make_pair(layout, ndimage.gaussian_filter(scene, 0.8), gain=0.5)
    residual = 0.15 * (noisy.pixels - clean.pixels)
    plain, sharp = (
        render_balanced(noisy, replace(clean, pixels=clean.pixels + residual), format=file_format, sharpen=amount)
        for amount in (0, 1)
    )
    before, after = (image[..., image.shape[2] // 2].mean(0) for image in (plain, sharp))
    assert (after - scene[0]).std() < 0.8 * (before - scene[0]).std()
    assert after[100] > before[100] + 0.04
    assert after.min() > 0.1 - 0.01 and after.max() < 0.5 + 0.01
    assert sharp[:, 120:].std((0, 1)).max() < 1.1 * plain[:, 120:].std((0, 1)).max()
