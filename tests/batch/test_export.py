import io
import zlib
from dataclasses import replace

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageCms

from rawdenoise_gui.batch.export import SUFFIXES, export_frame, render_image
from rawdenoise_gui.isp import demosaic as demosaicing
from rawdenoise_gui.isp.demosaic import demosaic
from rawdenoise_gui.isp.develop import DevelopSettings, develop
from rawdenoise_gui.progress import Cancelled, Progress
from rawdenoise_gui.raw.frame import Region
from rawdenoise_gui.raw.metadata import read_provenance
from rawdenoise_gui.raw.read import read_frame
from rawdenoise_gui.raw.thumbnail import read_thumbnail
from rawdenoise_gui.settings import FORMATS, Settings
from tests.builders import make_dng, make_frame

PROVENANCE = {"model": "夜 <b>&", "strength": "1"}


def export_to(frame, directory, file_format, develop_settings=None, progress=None):
    path = directory / f"結果{SUFFIXES[file_format]}"
    export_frame(
        frame,
        path,
        Settings(format=file_format),
        PROVENANCE,
        develop_settings or DevelopSettings(),
        progress or Progress(),
    )
    return path


@pytest.mark.parametrize(("file_format", "bits", "tolerance"), [("tiff", 16, 0), ("png", 16, 0), ("jpeg", 8, 2)])
def test_export_frame_crops_orients_and_embeds_profile_and_exif(tmp_path, file_format, bits, tolerance):
    crop, develop_settings = Region(5, 7, 80, 110), DevelopSettings(0.5, (0.5, 1.0, 0.6))
    frame = replace(read_frame(make_dng(tmp_path / "a.dng", gain=0, iso=6400)), crop=crop, orientation=6)
    path = export_to(frame, tmp_path, file_format, develop_settings)

    expected = np.rot90(develop(demosaic(frame), frame, develop_settings, bits)[crop.slices], -1)
    pixels = imagecodecs.imread(path)
    assert pixels.dtype == expected.dtype
    assert abs(pixels.astype(int) - expected).mean() <= tolerance
    with Image.open(path) as image:
        assert "sRGB" in ImageCms.getProfileDescription(io.BytesIO(image.info["icc_profile"]))
        assert image.getexif().get(0x0112, 1) == 1
        assert image.getexif().get_ifd(0x8769)[0x8827] == 6400
    assert read_provenance(path) == PROVENANCE


@pytest.mark.parametrize("orientation", [1, 3, 8])
@pytest.mark.parametrize("shape", [(1, 1), (64, 3), (129, 200)])
def test_export_frame_writes_png_with_valid_checksums(tmp_path, shape, orientation):
    frame = replace(make_frame(*shape, "linear", scene=0.1), orientation=orientation)
    path = export_to(frame, tmp_path, "png")
    data, offset, stream = path.read_bytes(), 8, b""
    while offset < len(data):
        end = offset + 8 + int.from_bytes(data[offset : offset + 4])
        assert zlib.crc32(data[offset + 4 : end]) == int.from_bytes(data[end : end + 4])
        stream += data[offset + 8 : end] if data[offset + 4 : offset + 8] == b"IDAT" else b""
        offset = end + 4
    expected = render_image(frame, DevelopSettings(), 16, Progress())
    assert len(zlib.decompress(stream)) == len(expected) + expected.nbytes
    assert np.array_equal(imagecodecs.imread(path), expected)


@pytest.mark.parametrize("layout", ["RGGB", "xtrans", "mono", "linear", "cmyg"])
def test_export_frame_ignores_develop_settings_in_dng_preview(tmp_path, layout):
    frame = make_frame(layout=layout, gain=0)
    path = export_to(frame, tmp_path, "dng", DevelopSettings(5))
    assert abs(read_thumbnail(path, 128).astype(int) - develop(demosaic(frame), frame, DevelopSettings())).mean() < 4
    assert read_provenance(path) == PROVENANCE


def test_render_image_is_independent_of_band_size(monkeypatch):
    frame = make_frame(gain=30)
    whole = render_image(frame, DevelopSettings(1), 8, Progress())
    monkeypatch.setattr(demosaicing, "_BAND_PIXELS", 4000)
    assert np.array_equal(render_image(frame, DevelopSettings(1), 8, Progress()), whole)


@pytest.mark.parametrize("file_format", FORMATS)
def test_export_frame_leaves_no_file_when_cancelled(tmp_path, file_format):
    progress = Progress()
    progress.cancel.set()
    with pytest.raises(Cancelled):
        export_to(make_frame(), tmp_path, file_format, progress=progress)
    assert not list(tmp_path.iterdir())
