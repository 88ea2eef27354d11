"""Colour, exposure, geometry and maker notes of manufacturers' formats."""

import struct
from dataclasses import replace

import exiv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from rawdenoise_gui.raw import exif
from rawdenoise_gui.raw.frame import FrameKind, Region
from rawdenoise_gui.raw.metadata import copy_metadata, read_capture_metadata
from rawdenoise_gui.raw.read import read_frame
from rawdenoise_gui.raw.sensor import XYZ_TO_SRGB
from rawdenoise_gui.raw.tags import DEFAULT_USER_CROP, Tag
from rawdenoise_gui.raw.tiff import FieldType, make_field, make_fields, read_directories
from tests import readers
from tests.builders import NEUTRAL, make_frame, save_dng
from tests.native_files import NOTE_OFFSET, encode_maker_note, encode_nikon_note, save_native, save_raf

NIKON, OM_SYSTEM = "NIKON CORPORATION", "OM Digital Solutions"
NIKON_GAINS = {0x0C: make_field(FieldType.RATIONAL, (1 / NEUTRAL[0], 1 / NEUTRAL[2], 1, 1))}
PREVIEW = np.zeros((48, 64, 3), np.uint8)


def read_fields(path):
    with path.open("rb") as file:
        return read_directories(file)[0]


def save_camera(directory, make, model, tags=None, **options):
    is_olympus = make.startswith(("OLYMPUS", "OM "))  # LibRaw takes their 16-bit data for compressed
    tags = (tags or {}) | make_fields(FieldType.SHORT, {Tag.BitsPerSample: 12 if is_olympus else 16})
    return save_native(make_frame(white=4095), directory / "a.raw", make, model, tags, **options)


def save_canon(directory, tags):
    return save_camera(directory, "Canon", "Canon EOS R6", maker_note=encode_maker_note(tags, offset=NOTE_OFFSET))


def test_read_frame_does_not_balance_small_raw_twice(tmp_path, convert):
    # Two 12-bit luminances and two neutral chrominances in each six bytes.
    grey = np.resize(np.frombuffer((0x800_800_500_500).to_bytes(6, "little"), "<u2"), (96, 192))
    tags = make_fields(FieldType.LONG, {Tag.ImageWidth: 128, Tag.Compression: 34713, Tag.BitsPerSample: 12})
    stored, note = replace(make_frame(), pixels=grey), encode_nikon_note(NIKON_GAINS)
    source = save_native(stored, tmp_path / "a.nef", NIKON, "NIKON D810", tags, note)
    assert read_frame(source).kind is FrameKind.LINEAR
    before, after = (readers.render_libraw(path).mean(axis=(0, 1)) for path in (source, convert(source)))
    assert after == pytest.approx(before, abs=1)
    assert np.ptp(after) < 1 < after.min()


def test_read_frame_records_gains_of_multiple_exposure_as_analog_balance(tmp_path, convert):
    plain = read_frame(save_camera(tmp_path, NIKON, "NIKON D810", maker_note=encode_nikon_note(NIKON_GAINS)))
    note = encode_nikon_note(
        NIKON_GAINS | {0xB0: make_field(FieldType.UNDEFINED, b"0100" + struct.pack("<3I", 1, 2, 1))}
    )
    result = convert(source := save_camera(tmp_path, NIKON, "NIKON D810", maker_note=note))
    assert read_fields(result)[Tag.ColorMatrix1].numbers == pytest.approx(plain.xyz_to_camera.ravel(), abs=1e-5)
    for frame in map(read_frame, (source, result)):
        assert frame.neutral.tolist() == [1, 1, 1]
        assert frame.xyz_to_camera == pytest.approx(plain.xyz_to_camera / NEUTRAL[:, None], abs=1e-4)


@pytest.mark.parametrize(
    ("make", "model", "expected"),
    [
        (NIKON, "NIKON Z5_2", 0.9874),
        (NIKON, "NIKON Z50_2", 1.1640),
        (NIKON, "NIKON ZR", 1.1206),
        (NIKON, "NIKON Z 6_2", 0.9943),
        ("FUJIFILM", "X-E5", 1.1809),
        ("FUJIFILM", "GFX100RF", 1.2806),
        ("Canon", "Canon PowerShot V1", 1.2600),
        ("Canon", "Canon EOS R6 Mark III", 0.8309),
        ("Canon", "Canon EOS R6", 0.8293),
        ("Panasonic", "DC-TZ99", 1.2194),
        (OM_SYSTEM, "OM-3", 0.9090),
        (OM_SYSTEM, "OM-1MarkII", 0.9090),
        ("SONY", "ILCE-7M5", 0.9089),
        ("SONY", "ILCE-6400A", 0.7657),
    ],
)
def test_read_frame_uses_published_matrix(tmp_path, convert, make, model, expected):
    source = save_camera(tmp_path, make, model)
    assert read_frame(source).warnings == ()
    assert read_fields(convert(source))[Tag.ColorMatrix1].numbers[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("make", "model", "relative", "expected"),
    [
        (NIKON, "NIKON Z50_3", "Z50_2", 1.1640),
        ("FUJIFILM", "X-E9", "X-E5", 1.1809),
        ("SONY", "ILCE-7M9", "ILCE-7M5", 0.9089),
        ("Canon", "Canon EOS R7 Mark IV", "an older model", 1.0424),
    ],
)
def test_read_frame_names_relative_whose_matrix_it_uses(tmp_path, make, model, relative, expected):
    frame = read_frame(save_camera(tmp_path, make, model))
    (warning,) = frame.warnings
    assert relative in warning
    assert frame.xyz_to_camera[0, 0] == pytest.approx(expected)


def test_read_frame_warns_of_unknown_make(tmp_path):
    (warning,) = read_frame(save_camera(tmp_path, "Testcam", "One")).warnings
    assert "no colour matrix" in warning


def test_read_frame_prefers_embedded_matrix_to_relative(tmp_path):
    to_srgb = np.array([[400, -120, -24], [-50, 370, -64], [10, -110, 356]])
    processing = {0x2040: {0x200: make_field(8, to_srgb)}}
    note = encode_maker_note({}, b"OM SYSTEM\0\0\0II\4\0", sub_directories=processing)
    frame = read_frame(save_camera(tmp_path, OM_SYSTEM, "OM-9", maker_note=note))
    from_srgb = frame.xyz_to_camera @ np.linalg.inv(XYZ_TO_SRGB)
    assert np.linalg.inv(from_srgb / from_srgb.sum(axis=1, keepdims=True)) == pytest.approx(to_srgb / 256, abs=1e-3)
    assert frame.warnings == ()


@pytest.mark.parametrize(
    ("make", "model", "expected"),
    [
        (NIKON, "NIKON Z 6_2", "Nikon Z 6 2"),
        (NIKON, "NIKON Z6_3", "Nikon Z 6 3"),
        ("Canon", "Canon EOS R6m2", "Canon EOS R6 Mark II"),
        ("Canon", "Canon EOS 350D DIGITAL", "Canon EOS 350D"),
        ("OLYMPUS CORPORATION", "E-M1MarkIII", "Olympus E-M1 Mark III"),
        (OM_SYSTEM, "OM-1MarkII", "OM Digital Solutions OM-1 Mark II"),
        ("Panasonic", "DC-G95", "Panasonic DC-G99"),
        ("RICOH IMAGING COMPANY, LTD.", "PENTAX K-1", "Pentax K-1"),
        ("SONY", "ILCE-7M4", "Sony ILCE-7M4"),
        ("LEICA", "C-Lux", "LEICA C-Lux"),
    ],
)
def test_write_dng_uses_adobe_model_name(tmp_path, convert, make, model, expected):
    result = convert(save_camera(tmp_path, make, model))
    assert read_fields(result)[Tag.UniqueCameraModel].data == expected.encode() + b"\0"
    assert read_capture_metadata(result).model == model


@pytest.mark.parametrize(("bias", "expected"), [(-72, 0), (-172, 1), (-272, 2), (28, -1), (0, 0)])
def test_read_frame_compensates_fujifilm_dynamic_range(tmp_path, convert, bias, expected):
    records = {0x9650: struct.pack(">2h", bias, 100)}
    source = save_raf(make_frame(layout="xtrans", width=132), tmp_path / "a.raf", records=records)
    assert read_frame(convert(source)).baseline_exposure == expected


@pytest.mark.parametrize(("setting", "expected"), [(0, 0), (1, 1), (2, 1)])
def test_read_frame_compensates_canon_highlight_tone_priority(tmp_path, convert, setting, expected):
    source = save_canon(tmp_path, {0x4018: make_field(FieldType.LONG, (28, 0, 3, setting, 0, 0, 0))})
    assert read_frame(convert(source)).baseline_exposure == expected


def test_read_frame_uses_canon_specular_white_level(tmp_path):
    colour_data = np.zeros(3778, int)
    colour_data[[0, 0x280, 0x281]] = 48, 11735, 12735
    tags = {Tag.BitsPerSample: make_field(FieldType.SHORT, 14)}
    note = encode_maker_note({0x4001: make_field(FieldType.SHORT, colour_data)}, offset=NOTE_OFFSET)
    assert read_frame(save_native(make_frame(), tmp_path / "a.cr2", "Canon", "Canon EOS R7", tags, note)).white == 12735


@pytest.mark.parametrize(
    ("model", "model_id", "stored", "unpadded"),
    [("ILCE-1M2", 400, (96, 7168), (80, 7032)), ("ILCE-7M4", 388, (3200, 5120), (3132, 4692))],
    ids=["unknown to LibRaw", "trimmed too far by LibRaw"],
)
def test_read_frame_excludes_sony_tile_padding(tmp_path, model, model_id, stored, unpadded):
    height, width = unpadded
    longs = {0x7038: (width, height), Tag.DefaultCropOrigin: (12, 8), Tag.DefaultCropSize: (width - 24, height - 16)}
    note = encode_maker_note({0xB001: make_field(FieldType.SHORT, model_id)}, offset=NOTE_OFFSET)
    pixels = np.zeros(stored, np.uint16)
    pixels[:height, :width] = np.resize(make_frame().pixels, (height, 1))
    tags = make_fields(FieldType.LONG, longs)
    frame = read_frame(save_native(replace(make_frame(), pixels=pixels), tmp_path / "a.arw", "SONY", model, tags, note))
    assert np.array_equal(frame.pixels, pixels[:height, :width])
    assert frame.crop == Region(8, 12, height - 16, width - 24)


def test_write_dng_keeps_camera_crop_and_aspect_ratio(tmp_path, convert):
    sensor = make_field(FieldType.SHORT, (34, 128, 96, 1, 1, 4, 8, 123, 87, *[0] * 8))
    square = make_field(FieldType.LONG, (1, 80, 80, 20, 0))
    result = convert(save_canon(tmp_path, {0x9A: square, 0xE0: sensor}))
    frame, fields = read_frame(result), read_fields(result)
    top, left = fields[Tag.ActiveArea].numbers[:2]
    assert frame.crop == Region(8 - top, 4 - left, 80, 120)
    assert fields[DEFAULT_USER_CROP].numbers == pytest.approx((0, 20 / 120, 1, 100 / 120), abs=1e-5)


def test_write_dng_leaves_demosaic_margin_around_crop(tmp_path, convert):
    frame = read_frame(convert(save_camera(tmp_path, NIKON, "NIKON D810")))
    assert frame.crop == Region(2, 2, frame.bounds.height - 4, frame.bounds.width - 4)


def test_write_dng_keeps_every_active_area_within_its_image(tmp_path, convert):
    source = save_native(make_frame(32, 5216, scene=0.1), tmp_path / "a.arw", "SONY", "ILCE-7RM3")
    with tifffile.TiffFile(convert(source, PREVIEW)) as tiff:
        areas = [(page.shape, page.tags.valueof(Tag.ActiveArea)) for page in tiff.pages[0].pages]
    assert areas == [((32, 5216), (0, 0, 32, 5184)), (PREVIEW.shape, None)]


def test_write_dng_keeps_pentax_private_maker_notes(tmp_path, convert):
    note = encode_maker_note({0x3F: make_field(FieldType.BYTE, (7, 243, 0, 0))}, b"PENTAX \0II")
    tags = {Tag.DNGPrivateData: make_field(FieldType.BYTE, note)}
    result = convert(source := save_camera(tmp_path, "RICOH IMAGING COMPANY, LTD.", "PENTAX K-1", tags))
    Image.fromarray(PREVIEW).save(jpeg := tmp_path / "a.jpg")
    copy_metadata(read_frame(source), jpeg, {})
    assert read_fields(result)[Tag.DNGPrivateData].data == note
    assert {read_capture_metadata(path).lens for path in (source, result, jpeg)} == {"smc PENTAX-DA 70mm F2.4 Limited"}


@pytest.mark.parametrize(
    ("make", "header"), [("OLYMPUS CORPORATION", b"OLYMPUS\0II\3\0"), (OM_SYSTEM, b"OM SYSTEM\0\0\0II\4\0")]
)
def test_write_dng_keeps_olympus_maker_note_header(tmp_path, convert, make, header):
    equipment = {0x2010: {0x203: make_field(FieldType.ASCII, "M.12-40mm F2.8")}}
    note = encode_maker_note({}, header, sub_directories=equipment)
    image = exiv2.ImageFactory.open(data := convert(save_camera(tmp_path, make, "E-M5", maker_note=note)).read_bytes())
    image.readMetadata()
    assert data.startswith(header, image.exifData()["Exif.MakerNote.Offset"].toInt64())
    assert image.exifData()["Exif.OlympusEq.LensModel"].toString() == "M.12-40mm F2.8"


def test_write_dng_wraps_early_olympus_maker_notes_with_their_offset(tmp_path, convert):
    note = encode_maker_note({0x207: make_field(FieldType.ASCII, "D4040")}, b"OLYMP\0\2\0", offset=NOTE_OFFSET)
    private = read_fields(convert(save_camera(tmp_path, "OLYMPUS CORPORATION", "E-1", maker_note=note)))[50740].data
    assert private == b"Adobe\0MakN" + struct.pack(">I2sI", len(note) + 6, b"II", NOTE_OFFSET) + note


def test_read_noise_profile_returns_source_tag_only(tmp_path, convert):
    source = save_dng(make_frame(), tmp_path / "a.dng", tags={51041: (12, [1e-4, 1e-6, 2e-4, 2e-6, 3e-4, 3e-6])})
    assert exif.read_noise_profile(read_frame(source)).tolist() == [[1e-4, 1e-6], [2e-4, 2e-6], [3e-4, 3e-6]]
    assert exif.read_noise_profile(read_frame(convert(source))) is None
    assert exif.read_noise_profile(make_frame()) is None
