"""Runs of 0x00 or 0xFF are refused where a failed copy left them, and accepted where the scene did."""

import io

import numpy as np
import pytest

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.raw.container import find_image_range
from rawdenoise_gui.raw.damage import find_byte_runs
from rawdenoise_gui.raw.dng import write_dng
from rawdenoise_gui.raw.read import read_frame
from tests.builders import make_frame, make_scene, save_dng

SHAPE = (300, 700)
FULL_RANGE = {"black": 0, "white": 65535}


def save_compressed(frame, path):
    write_dng(frame, path, preview=None, provenance={})
    return path


def save_tiled(frame, path):
    return save_dng(frame, path, tile=(256, 256))


def assert_refused(data, path, start, length, value):
    path.write_bytes(data[:start] + bytes([value]) * length + data[start + length :])
    with pytest.raises(UserError, match="copy"):
        read_frame(path)


@pytest.mark.parametrize("value", [0x00, 0xFF])
@pytest.mark.parametrize(
    ("save", "options"),
    [
        (save_dng, {}),
        (save_dng, FULL_RANGE),
        (save_dng, FULL_RANGE | {"layout": "linear"}),
        (save_tiled, {}),
        (save_compressed, {}),
        (save_compressed, FULL_RANGE),
    ],
)
def test_read_frame_rejects_erased_run(tmp_path, save, options, value):
    data = save(make_frame(*SHAPE, **options), tmp_path / "a.dng").read_bytes()
    start, end = find_image_range(io.BytesIO(data))
    offset = (start + (end - start) // 9) // 512 * 512
    for length in (512, 4096, (end - start) // 2, end - offset):
        assert_refused(data, tmp_path / "b.dng", offset, length, value)


@pytest.mark.parametrize("save", [save_dng, save_tiled, save_compressed])
@pytest.mark.parametrize("level", [0, 5], ids=["black", "saturated"])
@pytest.mark.parametrize("area", ["top", "bottom", "middle", "left", "slanted", "disc", "all"])
def test_read_frame_accepts_black_and_saturated_areas(tmp_path, save, level, area):
    y, x = np.indices(SHAPE)
    masks = {"top": y < 260, "bottom": y > 100, "middle": abs(y - 150) < 60, "left": x < 400, "all": y >= 0}
    masks |= {"slanted": y > 100 + x / 200, "disc": np.hypot(y - 150, (x - 350) / 2) < 140}
    frame = make_frame(scene=np.where(masks[area][..., None], level, make_scene(*SHAPE)), read=0, **FULL_RANGE)
    path = save(frame, tmp_path / "a.dng")
    assert save is save_compressed or find_byte_runs(path.read_bytes())
    assert np.array_equal(read_frame(path).pixels, frame.pixels)


def test_read_frame_accepts_blank_border_rows_and_columns(tmp_path):
    frame = make_frame(*SHAPE)
    frame.pixels[:2] = frame.pixels[:, -300:] = 0
    assert np.array_equal(read_frame(save_dng(frame, tmp_path / "a.dng")).pixels, frame.pixels)


@pytest.mark.parametrize("value", [0x00, 0xFF])
def test_read_frame_rejects_real_files_with_erased_run(shared, tmp_path, value):
    for source in [*(shared / "raws/good").iterdir(), *(shared / "yardstick/real/noisy").glob("*.dng")]:
        data, path = source.read_bytes(), tmp_path / source.name
        assert_refused(data, path, len(data) * 4 // 10, len(data) * 3 // 10, value)
        assert_refused(data, path, len(data) * 3 // 4 // 512 * 512, 4096, value)
