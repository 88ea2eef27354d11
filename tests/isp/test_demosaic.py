from dataclasses import replace

import numpy as np
import pytest

from rawdenoise_gui.isp.demosaic import bin_frame, demosaic, split_into_bands
from rawdenoise_gui.raw.frame import GainMap, Region
from tests.builders import LAYOUTS, NEUTRAL, make_frame, make_scene

COLOUR = np.array([0.5, 0.3, 0.1])


def make_flat_frame(layout, height=60, width=84, **options):
    return make_frame(layout=layout, scene=np.broadcast_to(COLOUR, (height, width, 3)), gain=0, **options)


def get_levels(frame):
    """Return each colour's normalised level in a flat frame."""
    values = (frame.pixels - 512.0) / (frame.white - 512)
    if values.ndim == 3:
        return values[0, 0]
    cell = values[: len(frame.pattern), : frame.pattern.shape[1]]
    return np.array([cell[frame.pattern == colour][0] for colour in range(len(frame.colours))])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_demosaic_preserves_flat_colour_to_edges(layout):
    frame = make_flat_frame(layout)
    linear = demosaic(frame)
    assert linear.dtype == np.float32
    assert linear.shape == (60, 84, len(frame.colours))
    assert abs(linear - get_levels(frame)).max() < 2e-4
    assert abs(bin_frame(frame, 14) - get_levels(frame)).max() < 1e-5


@pytest.mark.parametrize("layout", ["GRBG", "xtrans", "linear"])
def test_demosaic_recovers_scene(layout):
    linear = demosaic(make_frame(layout=layout, gain=0))
    assert abs(linear - make_scene(96, 128) * NEUTRAL).mean() < 0.003


@pytest.mark.parametrize("layout", ["RGGB", "GBRG", "xtrans", "mono", "linear", "cmyg"])
def test_demosaic_region_at_odd_offset_matches_full_frame(layout):
    frame = make_frame(layout=layout, gain=30)
    region = Region(23, 31, 50, 71)
    assert abs(demosaic(frame, region) - demosaic(frame)[region.slices]).max() < 1e-4


@pytest.mark.parametrize("layout", ["RGGB", "xtrans", "cmyg"])
def test_demosaic_keeps_zero_mean_at_black(layout):
    linear = demosaic(make_frame(300, 300, layout, scene=0.0, read=40))
    sigma = 40 / (16383 - 512)
    assert linear.min() < -sigma
    assert abs(linear.mean((0, 1))).max() < 0.03 * sigma


def test_demosaic_resolves_dark_gradient_below_16_bit_step():
    ramp = np.tile(np.linspace(0, 1e-4, 200, dtype=np.float32), (40, 1))
    frame = replace(make_frame(), pixels=512 + ramp * (16383 - 512))
    assert abs(demosaic(frame)[:, 4:-4] - ramp[:, 4:-4, None]).max() < 1e-6


@pytest.mark.parametrize("size", [(2, 2), (3, 7), (7, 3)])
@pytest.mark.parametrize("layout", ["BGGR", "xtrans"])
def test_demosaic_accepts_tiny_frames(layout, size):
    frame = make_frame(*size, layout)
    assert demosaic(frame).shape == (*size, 3)
    assert bin_frame(frame, 4).size


def test_demosaic_subtracts_black_pattern():
    frame = make_flat_frame("GBRG", black=[[500, 520], [540, 560]])
    assert abs(demosaic(frame) - COLOUR * NEUTRAL).max() < 2e-3
    assert abs(bin_frame(frame, 10) - COLOUR * NEUTRAL).max() < 2e-3


def test_demosaic_supports_four_row_pattern():
    pattern = np.array([[0, 1], [2, 3], [1, 0], [2, 3]], np.uint8)
    expected = np.array([0.1, 0.2, 0.3, 0.4], np.float32)
    pixels = np.tile(512 + expected[pattern] * (16383 - 512), (12, 24))
    frame = replace(make_frame(layout="cmyg"), pixels=pixels, pattern=pattern)
    assert abs(demosaic(frame, Region(3, 5, 30, 30)) - expected).max() < 2e-4
    assert abs(bin_frame(frame, 8) - expected).max() < 1e-5


@pytest.mark.parametrize("layout", ["RGGB", "xtrans", "linear"])
def test_bin_frame_averages_blocks(layout):
    binned = bin_frame(make_frame(100, 147, layout, gain=0), 25)
    expected = (make_scene(100, 147) * NEUTRAL)[:96, :144].reshape(16, 6, 24, 6, 3).mean((1, 3))
    assert binned.shape == expected.shape
    assert abs(binned - expected).mean() < 0.003


def test_demosaic_applies_gain_map_at_frame_coordinates():
    frame = make_flat_frame("RGGB")
    gains = np.array([[[1.0], [2.0]]], np.float32)
    shaded = replace(frame, gain_maps=(GainMap(frame.bounds, (1, 1), range(1), (0, 0), (60, 84), gains),))
    region = Region(10, 42, 4, 4)
    assert demosaic(shaded, region)[0, 0] == pytest.approx(1.5 * get_levels(frame), rel=0.01)
    assert bin_frame(shaded, 14)[0, 7] == pytest.approx((1 + 45 / 84) * get_levels(frame), rel=0.01)


def test_split_into_bands_covers_each_row_once():
    bands = list(split_into_bands(Region(5, 7, 4001, 6000)))
    assert len(bands) > 1
    assert [row for band in bands for row in range(band.top, band.top + band.height)] == list(range(5, 4006))
