"""Other programs render a result as they render its source."""

import os
import shutil
import struct
from dataclasses import replace

import numpy as np
import pytest

from rawdenoise_gui.raw.dng import write_dng
from rawdenoise_gui.raw.frame import Region
from rawdenoise_gui.raw.tiff import FieldType, make_field
from tests import readers
from tests.builders import make_frame, save_dng
from tests.native_files import encode_nikon_note, save_native, save_raf, save_tiff_raw

PROGRAMS = {"darktable": "darktable-cli", "rawtherapee": "rawtherapee-cli", "exiftool": "exiftool"}
PREVIEW = np.zeros((48, 64, 3), np.uint8)


def get_reader(name):
    if name in PROGRAMS and not shutil.which(PROGRAMS[name]):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{PROGRAMS[name]} is not installed")
    return getattr(readers, "run_exiftool" if name == "exiftool" else f"render_{name}")


def make_image(layout="RGGB", **frame_options):
    return make_frame(264, 300, layout, **{"gain": 0.5, **frame_options})


def save_float_dng(path):
    frame = make_image(black=0)
    frame = replace(frame, pixels=frame.pixels / 16383, white=1)
    return save_dng(frame, path, dtype="f4", compression=8, predictor=3, tile=(64, 64))


SOURCES = {
    "rotated and cropped": lambda path: save_dng(
        replace(make_image(), orientation=6, crop=Region(8, 8, 240, 280)), path
    ),
    "odd margins": lambda path: save_dng(make_image("GRBG", black=[[400, 500], [600, 700]]), path, (3, 5, 2, 1)),
    "xtrans": lambda path: save_dng(make_image("xtrans"), path, (6, 12, 0, 0), byteorder=">"),
    "mono": lambda path: save_dng(make_image("mono"), path),
    "linear": lambda path: save_dng(make_image("linear"), path),
    "float": save_float_dng,
}


@pytest.mark.parametrize("name", ["libraw", "darktable", "rawtherapee"])
@pytest.mark.parametrize("kind", SOURCES)
def test_result_renders_like_source(tmp_path, convert, kind, name):
    render, source = get_reader(name), SOURCES[kind](tmp_path / "a.dng")
    before, after = render(source), render(convert(source, preview=PREVIEW))
    assert after.shape == before.shape
    assert after.std() > 10
    inner = np.s_[:, 4:-4]  # darktable 4.2 leaves the last columns of any monochrome file undefined
    assert np.abs(readers.compute_patch_means(after[inner]) - readers.compute_patch_means(before[inner])).max() <= 2


@pytest.mark.parametrize("size", [(40, 300), (300, 40), (513, 544), (32, 1024)])
def test_libraw_decodes_float_result_of_any_size(tmp_path, convert, size):
    frame = make_frame(*size, black=0)
    source = save_dng(replace(frame, pixels=frame.pixels / 16383, white=1), tmp_path / "a.dng", dtype="f4")
    compressed = readers.render_libraw(convert(source, PREVIEW))
    assert compressed.std() > 10
    assert np.array_equal(compressed, readers.render_libraw(convert(source, PREVIEW, compress=False)))


@pytest.mark.parametrize("name", ["libraw", "darktable", "rawtherapee"])
def test_uncompressed_result_renders_like_compressed(tmp_path, convert, name):
    render, source = get_reader(name), save_dng(make_image(), tmp_path / "a.dng", byteorder=">")
    assert np.array_equal(render(convert(source, PREVIEW, compress=False)), render(convert(source, PREVIEW)))


@pytest.mark.parametrize("name", ["libraw", "darktable"])
def test_four_colour_result_renders_neutral(tmp_path, name):
    write_dng(make_image("cmyg", scene=0.2), tmp_path / "a.dng", preview=PREVIEW, provenance={})
    colour = get_reader(name)(tmp_path / "a.dng")[20:-20, 20:-20].mean(axis=(0, 1))
    assert np.ptp(colour) < 3
    assert colour.min() > 60


@pytest.mark.parametrize("name", ["libraw", "darktable", "rawtherapee"])
def test_xtrans_result_with_unaligned_margins_renders_neutral(tmp_path, convert, name):
    # No reader crops by this model name.
    source = save_raf(make_image("xtrans", scene=0.2, black=1024), tmp_path / "a.raf", margin=4, model="X-Q9")
    colour = get_reader(name)(convert(source, PREVIEW))[20:-20, 20:-20].mean(axis=(0, 1))
    assert np.ptp(colour) < 3


def test_exiftool_validates_result_and_reads_capture_metadata(tmp_path, convert):
    exif = {
        "Exif.Photo.ExposureTime": "1/60",
        "Exif.Photo.ISOSpeedRatings": "6400",
        "Exif.Photo.DateTimeOriginal": "2026:01:10 20:00:00",
        "Exif.Nikon3.Lens": "500/10 500/10 18/10 18/10",
    }
    source = save_tiff_raw(make_image(), tmp_path / "a.nef", exif=exif, xmp={"Xmp.xmp.Rating": "3"})
    tags = get_reader("exiftool")(convert(source, PREVIEW), "-validate", "-all")
    expected = {"ExposureTime": "1/60", "ISO": 6400, "DateTimeOriginal": "2026:01:10 20:00:00", "Lens": "50mm f/1.8"}
    assert (expected | {"Rating": 3, "FileType": "DNG", "Validate": "OK"}).items() <= tags.items()


@pytest.mark.parametrize("name", ["libraw", "darktable", "rawtherapee"])
def test_white_balanced_source_renders_neutral(tmp_path, convert, name):
    tags = {0x0C: make_field(FieldType.RATIONAL, (2.2, 1.4, 1, 1))}
    tags[0xB0] = make_field(FieldType.UNDEFINED, b"0100" + struct.pack("<3I", 1, 2, 1))  # a multiple exposure
    grey = replace(make_image(), pixels=make_image("mono", scene=0.6).pixels)
    source = save_native(grey, tmp_path / "a.nef", "NIKON CORPORATION", "NIKON Z 6", None, encode_nikon_note(tags))
    colour = get_reader(name)(convert(source, PREVIEW))[20:-20, 20:-20].mean(axis=(0, 1))
    assert np.ptp(colour) < 3
    assert colour.min() > 60


def test_rawtherapee_trims_sony_spare_columns_once(tmp_path, convert):
    source = save_native(make_frame(64, 5216, scene=0.1), tmp_path / "a.arw", "SONY", "ILCE-7RM3")
    for render in map(get_reader, ("rawtherapee", "libraw")):
        assert render(convert(source, PREVIEW)).shape == render(source).shape
