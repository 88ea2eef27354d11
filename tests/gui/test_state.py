import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rawdenoise_gui.gui.formatting import describe_capture, describe_time_left
from rawdenoise_gui.gui.state.geometry import Box, Geometry
from rawdenoise_gui.gui.state.preferences import Preferences, get_preferences_path, load_preferences, save_preferences
from rawdenoise_gui.gui.state.viewport import Viewport
from rawdenoise_gui.isp.develop import apply_orientation
from rawdenoise_gui.raw.frame import CaptureMetadata, Region
from rawdenoise_gui.settings import Settings


@pytest.mark.parametrize("orientation", range(1, 9))
def test_geometry_maps_box_to_same_sensor_pixels(orientation):
    sensor = np.arange(30 * 40).reshape(30, 40)
    geometry, box = Geometry(Region(2, 5, 24, 32), orientation), Box(3, 7, 11, 6)
    image = apply_orientation(sensor[geometry.crop.slices], orientation)
    assert geometry.size == image.shape[::-1]
    assert np.array_equal(apply_orientation(sensor[geometry.to_sensor(box).slices], orientation), image[7:13, 3:14])
    assert geometry.to_image(geometry.to_sensor(box)) == box


def test_step_zoom_ranges_from_fit_to_800_percent():
    viewport, zooms = Viewport((6000, 4000), (900, 600)), []
    for direction in [1] * 12 + [-1] * 12:
        viewport = viewport.step_zoom(direction)
        zooms.append(viewport.zoom)
    assert (max(zooms), zooms[-1], viewport.fixed_zoom) == (8, 0.15, None)
    assert 1 in zooms


@given(st.floats(0.2, 8), st.floats(-1e5, 1e5), st.floats(-1e5, 1e5))
def test_pan_by_keeps_image_in_view(zoom, right, down):
    viewport = Viewport((6000, 4000), (901, 600)).zoom_to(zoom).pan_by(right, down)
    left, top = viewport.to_screen((0, 0))
    far, low = viewport.to_screen((6000, 4000))
    assert left <= 0 and top <= 0 and far >= 900 and low >= 599


def test_preferences_round_trip():
    preferences = Preferences(Settings("other", 0.5, 0.1, "cpu", "tiff"), "/фото", 800, view_mode="side")
    save_preferences(preferences)
    assert load_preferences() == preferences


def test_load_preferences_ignores_unknown_keys():
    stored = {"version": 1, "model": None, "strength": 0.8, "grain": 0, "format": "jpeg", "mode": "removed", "new": []}
    get_preferences_path().write_text(json.dumps(stored | {"destination": "/out", "minimum_iso": 1600}))
    assert load_preferences() == Preferences(Settings(None, 0.8, 0, format="jpeg"), "/out", 1600, view_mode="removed")


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\xff\x00\xfe",
        b'{"strength": 0.',
        b"[1, 2]",
        b"null",
        b"[" * 100_000,
        b'{"strength": NaN, "grain": 7, "mode": [], "format": "gif", "tab": 1e99, "settings": 1, "geometry": 5}',
    ],
    ids=range(7),
)
def test_load_preferences_returns_defaults_for_damaged_file(content):
    get_preferences_path().write_bytes(content)
    assert load_preferences() == Preferences()


def test_formatting_of_capture_metadata_and_time_left():
    nikon = CaptureMetadata("NIKON CORPORATION", "NIKON D2H", iso=200, seconds=0.005, aperture=2.8)
    assert describe_capture(nikon) == ["NIKON D2H", "ISO 200", "1/200 s", "f/2.8"]
    assert describe_capture(CaptureMetadata("Sony", "A7", seconds=30)) == ["Sony A7", "30 s"]
    assert describe_capture(CaptureMetadata(seconds=1 / 3, aperture=0.95)) == ["0.3 s", "f/0.95"]
    assert describe_capture(CaptureMetadata()) == []
    expected = ["about 5 s left", "about 1 min left", "about 1 h 7 min left"]
    assert [describe_time_left(seconds) for seconds in (1, 58, 4000)] == expected
