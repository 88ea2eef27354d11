"""Files that hold more than one exposure: in alternating rows, or as further frames."""

import io

import numpy as np
import pytest

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.raw.read import read_frame
from rawdenoise_gui.raw.tags import Tag
from rawdenoise_gui.raw.tiff import FieldType, TiffWriter, make_field, read_directories
from tests.builders import make_dng, make_frame, make_scene
from tests.native_files import save_tiff_raw

ROWS = np.arange(200)[:, None, None]


@pytest.mark.parametrize("phase", range(4))
@pytest.mark.parametrize("ratio", [2, 16])
def test_read_frame_rejects_dual_iso(tmp_path, phase, ratio):
    scene = make_scene(200, 256) / 4 * np.where((ROWS + phase) % 4 < 2, 1, ratio)
    with pytest.raises(UserError, match="dual ISO"):
        read_frame(make_dng(tmp_path / "a.dng", scene=scene))


@pytest.mark.parametrize(
    "gains",
    [
        np.where((ROWS % 4 < 2) & (ROWS < 120), 0.2, 1),
        np.where(ROWS % 2, 0.2, 1),
        np.where(ROWS % 6 < 3, 0.2, 1),
        np.where(ROWS % 4 < 2, 0.8, 1),
        0,
    ],
    ids=["blinds in part of the frame", "period 2", "period 6", "banding", "dark frame"],
)
def test_read_frame_accepts_striped_scenes(tmp_path, gains):
    path = make_dng(tmp_path / "a.dng", scene=make_scene(200, 256) * gains, read=200)
    assert read_frame(path).pixels.shape == (200, 256)


def append_frames(path, count, subfile_type=0):
    """Add `count` SubIFDs that describe the file's raw image again."""
    data = path.read_bytes()
    (main,) = read_directories(io.BytesIO(data))
    writer = TiffWriter(file := io.BytesIO(), data)
    frame = main | {Tag.NewSubfileType: make_field(FieldType.LONG, subfile_type)}
    offsets = [writer.add_directory(frame) for _ in range(count)]
    writer.finish(main | {Tag.SubIFDs: make_field(FieldType.LONG, offsets)})
    path.write_bytes(file.getvalue())
    return path


@pytest.mark.parametrize("save", [make_dng, lambda path: save_tiff_raw(make_frame(), path)], ids=["dng", "native"])
def test_read_frame_warns_of_further_frames(tmp_path, save):
    path = save(tmp_path / "a.raw")
    assert not read_frame(path).warnings
    (warning,) = read_frame(append_frames(path, 3)).warnings
    assert "several frames" in warning


def test_read_frame_does_not_count_preview_as_frame(tmp_path):
    assert not read_frame(append_frames(make_dng(tmp_path / "a.dng"), 1, subfile_type=1)).warnings
