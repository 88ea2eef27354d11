"""Manufacturers' lens corrections become a WarpRectilinear opcode that maps the same radii."""

import struct
from dataclasses import replace

import numpy as np
import pytest

from rawdenoise_gui.raw.frame import Region
from rawdenoise_gui.raw.lens_warp import build_warp_tags
from rawdenoise_gui.raw.opcodes import parse_opcodes
from rawdenoise_gui.raw.read import read_frame
from rawdenoise_gui.raw.tags import Tag
from rawdenoise_gui.raw.tiff import FieldType, make_field, read_directories
from tests.builders import make_frame
from tests.native_files import encode_maker_note, save_native, save_raf

SSHORT, FLOAT = 8, 11


def read_warp(path):
    """A function from a corrected radius to the recorded one in each plane, or None without an opcode."""
    with path.open("rb") as file:
        if not (field := read_directories(file)[0].get(Tag.OpcodeList3)):
            return None
    (opcode,) = parse_opcodes(field.data)
    *planes, column, row = np.frombuffer(opcode.parameters, ">f8", offset=4)
    assert (opcode.code, column, row) == (1, 0.5, 0.5)
    assert struct.unpack_from(">I", opcode.parameters)[0] * 6 == len(planes)
    return lambda radius: np.reshape(planes, (-1, 6))[:, :4] @ radius ** np.array([1, 3, 5, 7])


def save_panasonic(directory, enabled=1, a=4050, b=674, c=-778):
    values = np.zeros(16, "<i2")
    values[[7, 8, 4, 11]] = enabled, a, b, c
    tags = {0x119: make_field(FieldType.UNDEFINED, values.tobytes())}
    return save_native(make_frame(), directory / "a.rw2", "Panasonic", "DC-S5", tags)


def save_sony(directory, mode, sign):
    knots = (np.arange(16) + 0.5) / 15
    tags = {0x7036: make_field(FieldType.SHORT, mode), 0x7037: make_field(SSHORT, [16, *sign * 819.2 * knots**2])}
    tags[0x7035] = make_field(SSHORT, [32, *[2097] * 16, *[-2097] * 16])
    return save_native(make_frame(), directory / "a.arw", "SONY", "ILCE-7M4", tags)


def test_write_dng_converts_panasonic_distortion(tmp_path, convert):
    warp = read_warp(convert(save_panasonic(tmp_path)))
    for recorded in (0.3, 0.6, 0.9):
        corrected = recorded + (4050 * recorded**3 + 674 * recorded**5 - 778 * recorded**7) / 32768
        assert warp(corrected) == pytest.approx([recorded], abs=2e-4)


def test_write_dng_converts_olympus_distortion_and_aberration(tmp_path, convert):
    fields = {0x150A: make_field(FLOAT, (-0.1, 0.02, 0, 0.98)), 0x150C: make_field(FLOAT, (1e-3, 0, 0, -1e-3, 0, 0))}
    note = encode_maker_note({}, b"OLYMPUS\0II\3\0", sub_directories={0x2040: fields})
    tags = {Tag.BitsPerSample: make_field(FieldType.SHORT, 12)}
    warp = read_warp(convert(save_native(make_frame(), tmp_path / "a.orf", "OLYMPUS", "E-M5", tags, note)))
    green = 0.98 - 0.1 * 0.98**3 + 0.02 * 0.98**5
    assert warp(1.0) == pytest.approx(green * np.array([1.001, 1, 0.999]), abs=1e-5)


@pytest.mark.parametrize("knots", [np.linspace(0, 1, 11), np.sqrt(np.arange(1, 10) / 8)], ids=["11 knots", "9 knots"])
def test_write_dng_converts_fujifilm_distortion_and_aberration(tmp_path, convert, knots):
    inner = knots[knots > 0]
    fields = {0xF00B: [1, *knots, *-5 * knots**2], 0xF00F: [1, *inner, *[1e-3] * len(inner), *[-1e-3] * len(inner)]}
    fields[0xF00F] += [1] * (len(knots) == 9)
    fields = {tag: make_field(FieldType.SRATIONAL, values) for tag, values in fields.items()}
    warp = read_warp(convert(save_raf(make_frame(layout="xtrans", width=132), tmp_path / "a.raf", fields=fields)))
    assert warp(0.8 / (1 - 0.05 * 0.8**2)) == pytest.approx([0.8008, 0.8, 0.7992], abs=1e-4)


def test_write_dng_converts_sony_distortion_that_the_lens_requires(tmp_path, convert):
    warp = read_warp(convert(save_sony(tmp_path, mode=17, sign=-1)))
    assert warp(1.0) == pytest.approx(0.95 * np.array([1.001, 1, 0.999]), abs=2e-4)


def test_write_dng_keeps_corrected_pincushion_distortion_inside_the_image(tmp_path, convert):
    assert 0.98 < read_warp(convert(save_sony(tmp_path, mode=17, sign=1)))(1.0)[1] <= 1


def test_write_dng_omits_disabled_optional_and_damaged_corrections(tmp_path, convert):
    assert read_warp(convert(save_sony(tmp_path, mode=1, sign=-1))) is None
    assert read_warp(convert(save_panasonic(tmp_path, enabled=0))) is None
    assert read_warp(convert(save_panasonic(tmp_path, a=0, b=0, c=0))) is None
    assert read_warp(convert(save_panasonic(tmp_path, a=-32000))) is None


def test_write_dng_adds_no_second_opcode_to_a_result_or_a_region(tmp_path, convert):
    first = convert(source := save_sony(tmp_path, mode=17, sign=-1)).rename(tmp_path / "first.dng")
    assert read_warp(convert(first))(1.0).tolist() == read_warp(first)(1.0).tolist()
    assert build_warp_tags(read_frame(source).extract_region(Region(0, 0, 40, 40))) == {}


def test_build_warp_tags_reads_real_panasonic_metadata(shared):
    with (shared / "raws/no-picture/Panasonic.rw2").open("rb") as file:
        frame = make_frame()
        passthrough = replace(frame.passthrough, native_tags=read_directories(file)[0])
    (opcode,) = parse_opcodes(build_warp_tags(replace(frame, passthrough=passthrough))[Tag.OpcodeList3].data)
    # To first order, the inverse of the coefficient that ExifTool reports as DistortionParam08.
    assert struct.unpack_from(">2d", opcode.parameters, 4) == pytest.approx((1, -0.1236), abs=0.01)
