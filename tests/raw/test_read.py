"""Sensors of every kind."""

import ctypes
import itertools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import tifffile

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.raw import libraw
from rawdenoise_gui.raw.dng import write_dng
from rawdenoise_gui.raw.frame import Region, repeat_cell
from rawdenoise_gui.raw.metadata import read_capture_metadata, read_provenance
from rawdenoise_gui.raw.read import read_frame
from rawdenoise_gui.raw.thumbnail import read_thumbnail
from tests.builders import BAYER, LAYOUTS, NEUTRAL, XYZ_TO_RGB, make_dng, make_frame, rationals, save_dng
from tests.names import LATIN_1_NAME
from tests.native_files import save_raf, save_tiff_raw


def get_signal(frame):
    return (frame.pixels - repeat_cell(frame.black, frame.pixels.shape)) / (frame.white - frame.black.max())


@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_read_frame_preserves_every_layout(tmp_path, layout, byteorder):
    stored = replace(make_frame(layout=layout), crop=Region(4, 6, 80, 100), orientation=6, baseline_exposure=0.5)
    frame = read_frame(save_dng(stored, tmp_path / "a.dng", margins=(2, 4, 3, 5), byteorder=byteorder))
    for name in ("pixels", "pattern", "black", "colours", "white", "crop", "orientation", "baseline_exposure"):
        assert np.array_equal(getattr(frame, name), getattr(stored, name)), name
    assert frame.kind.name == {"mono": "MONOCHROME", "linear": "LINEAR"}.get(layout, "MOSAIC")
    assert frame.neutral == pytest.approx(stored.neutral, abs=1e-4)
    assert frame.warnings == ()


@pytest.mark.parametrize(("layout", "top", "left"), list(itertools.product(BAYER, (2, 3), (4, 5))))
def test_read_frame_aligns_black_levels_with_odd_margins(tmp_path, convert, layout, top, left):
    stored = make_frame(layout=layout, black=[[400, 500], [600, 700]], scene=0.01, gain=0)
    source = save_dng(stored, tmp_path / "a.dng", margins=(top, left, 1, 2))
    for frame in map(read_frame, (source, convert(source))):
        assert frame.pixels.shape == stored.pixels.shape
        balanced = get_signal(frame) / frame.neutral[repeat_cell(frame.pattern, frame.pixels.shape)]
        assert balanced == pytest.approx(0.01, abs=1e-4)  # also along the edges: no margin leaks in


def test_read_frame_keeps_black_pattern_larger_than_cfa(tmp_path, convert):
    black = 500 + np.arange(24).reshape(4, 6)
    source = make_dng(tmp_path / "a.dng", black=black)
    assert np.array_equal(read_frame(source).black, black)
    assert np.array_equal(read_frame(convert(source)).black, 4 * black)


def test_read_frame_subtracts_row_and_column_black_levels(tmp_path):
    flat = make_frame(scene=0.1, gain=0)
    rows, columns = np.arange(96) % 7, np.arange(128) % 5
    banded = replace(flat, pixels=flat.pixels + rows[:, None] + columns)
    tags = {50716: rationals(rows, signed=True), 50715: rationals(columns, signed=True)}
    frame = read_frame(save_dng(banded, tmp_path / "a.dng", tags=tags))
    assert frame.pixels - frame.black == pytest.approx(flat.pixels - 512.0, abs=0.01)


def test_read_frame_equalises_per_channel_white_levels(tmp_path):
    stored = make_frame(layout="linear", black=0, white=8000, gain=0)
    frame = read_frame(save_dng(stored, tmp_path / "a.dng", tags={50717: (4, [8000, 16000, 12000])}))
    assert get_signal(frame) == pytest.approx(stored.pixels / [8000, 16000, 12000], abs=1e-6)


def test_read_frame_applies_linearisation_table_once(tmp_path, convert):
    table = (np.arange(1024) ** 2 // 64).tolist()
    stored = make_frame(black=0, white=1023, gain=0)
    source = save_dng(stored, tmp_path / "a.dng", tags={50712: (3, table), 50717: None})
    assert np.array_equal(read_frame(convert(source)).pixels, 4 * np.take(table, stored.pixels))


@pytest.mark.parametrize("compress", [True, False])
@pytest.mark.parametrize("layout", ["RGGB", "linear"])
@pytest.mark.parametrize("options", [{}, {"compression": 8, "predictor": 3, "tile": (32, 32)}])
def test_read_frame_keeps_floating_point_range(tmp_path, convert, layout, options, compress):
    base = make_frame(layout=layout, black=0)
    values = (base.pixels / 16383 * np.geomspace(1e-7, 3, 96).reshape(-1, *[1] * (base.pixels.ndim - 1))).astype("f4")
    source = save_dng(replace(base, pixels=values, white=1), tmp_path / "a.dng", (2, 2, 0, 0), dtype="f4", **options)
    for frame in map(read_frame, (source, convert(source, compress=compress))):
        assert np.array_equal(frame.pixels / frame.white, values)


def test_read_frame_rejects_unknown_rawpy_layout(tmp_path, monkeypatch):
    monkeypatch.setattr(libraw, "_get_handle", lambda raw: ctypes.c_void_p(8))
    libraw._verify_layout.cache_clear()
    with pytest.raises(UserError, match=r"rawpy .* memory layout"):
        read_frame(make_dng(tmp_path / "a.dng"))


def test_read_frame_accepts_missing_colour_tags(tmp_path, convert):
    frame = read_frame(source := save_dng(replace(make_frame(), xyz_to_camera=None), tmp_path / "a.dng"))
    assert frame.xyz_to_camera is None
    assert frame.neutral.tolist() == read_frame(convert(source)).neutral.round(3).tolist() == [1, 1, 1]


def test_read_frame_selects_daylight_matrix_and_converts_white_xy(tmp_path):
    tags = {
        50721: rationals(np.eye(3), signed=True),
        50778: (3, [17]),
        50722: rationals(XYZ_TO_RGB, signed=True),
        50779: (3, [21]),
        50727: rationals([2, 1, 1]),
        50728: None,
        50729: rationals([1 / 3, 1 / 3]),
    }
    frame = read_frame(save_dng(make_frame(), tmp_path / "a.dng", tags=tags))
    matrix = np.diag([2, 1, 1]) @ XYZ_TO_RGB
    assert frame.xyz_to_camera == pytest.approx(matrix)
    assert frame.neutral == pytest.approx(matrix.sum(axis=1) / matrix.sum(axis=1).max(), abs=1e-3)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_read_frame_keeps_native_matrix_and_orientation(tmp_path, convert, orientation):
    stored = replace(make_frame(layout="GBRG"), orientation=orientation)
    source = save_tiff_raw(stored, tmp_path / "a.nef")
    frame, result = read_frame(source), read_frame(convert(source))
    assert np.array_equal(frame.pixels, stored.pixels[:, 2:-2])  # this camera's margins
    assert np.array_equal(result.pattern, stored.pattern)
    assert result.orientation == orientation
    assert result.xyz_to_camera == pytest.approx(frame.xyz_to_camera, abs=1e-6)
    assert result.metadata.model == "NIKON D700"


def test_read_frame_keeps_xtrans_mosaic_and_black_pattern(tmp_path, convert):
    blacks = 1020 + np.arange(36).reshape(6, 6) % 5
    stored = make_frame(layout="xtrans", width=132, black=blacks)
    frame = read_frame(convert(save_raf(stored, tmp_path / "a.RAF", blacks)))
    assert np.array_equal(frame.pixels, 4 * stored.pixels)
    assert np.array_equal(frame.pattern, stored.pattern)
    assert np.array_equal(frame.black, 4 * blacks)
    assert frame.neutral == pytest.approx(NEUTRAL, abs=0.002)


def test_read_frame_demosaics_diagonal_sensor_with_warning(tmp_path):
    frame = read_frame(save_raf(make_frame(layout="mono", scene=0.2, gain=0), tmp_path / "a.raf", diagonal=True))
    height, width, colours = frame.pixels.shape
    assert colours == 3
    assert np.ptp(frame.pixels[height // 4 : -height // 4, width // 4 : -width // 4]) < 50 < frame.pixels.mean()
    assert "diagonal" in frame.warnings[0]


def test_read_frame_treats_grey_tiff_as_monochrome(tmp_path):
    pixels = make_frame(layout="mono").pixels
    tifffile.imwrite(tmp_path / "a.raw", pixels)
    frame = read_frame(tmp_path / "a.raw")
    assert frame.colours == "W"
    assert np.array_equal(frame.pixels, pixels)


@pytest.mark.parametrize("stem", ["写真/Ärger été [1]", LATIN_1_NAME], ids=["any script", "not UTF-8"])
def test_read_frame_accepts_any_file_name(tmp_path, stem):
    source = make_dng(tmp_path / (name := f"{stem}.DNG"))
    result = source.with_suffix(".out.dng")
    write_dng(read_frame(source), result, preview=np.zeros((8, 8, 3), np.uint8), provenance={"source": name})
    assert read_capture_metadata(result).iso == 3200
    assert read_provenance(result) == {"source": name}
    assert read_thumbnail(result, 8).shape == (8, 8, 3)


def test_read_frame_and_write_dng_are_thread_safe(tmp_path):
    def run(index):
        source = make_dng(tmp_path / f"{index}.dng", seed=index, iso=100 + index)
        source.with_suffix(".xmp").write_text(
            '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
            f'<rdf:Description xmlns:own="urn:test:{index}" own:number="{index}"/></rdf:RDF>'
        )
        result = tmp_path / f"{index}-out.dng"
        write_dng(read_frame(source), result, preview=np.full((8, 8, 3), index, np.uint8), provenance={})
        frame = read_frame(result)
        assert np.array_equal(frame.pixels, 4 * make_frame(seed=index).pixels)
        assert f"urn:test:{index}".encode() in frame.passthrough.xmp
        return read_capture_metadata(result).iso, read_thumbnail(result, 8)[0, 0, 0]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(run, range(32))) == [(100 + index, index) for index in range(32)]


def test_real_files_round_trip_exactly(shared, convert):
    for source in [*(shared / "raws/good").iterdir(), *(shared / "noisy-photo").glob("*.ARW")]:
        before, after = read_frame(source), read_frame(convert(source))
        factor = 65535 // int(before.white)
        assert np.array_equal(np.minimum(before.pixels, int(before.white)) * factor, after.pixels), source.name
        assert np.array_equal(before.black * factor, after.black)
        assert before.neutral == pytest.approx(after.neutral, abs=1e-3)
        assert before.warnings == after.warnings == ()
