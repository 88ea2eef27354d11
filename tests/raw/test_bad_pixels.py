"""Pixels that a file marks as bad are repaired on reading, so no strength can bring them back."""

import io
import struct

import numpy as np
import pytest

from rawdenoise_gui.raw.opcodes import Opcode, pack_opcodes
from rawdenoise_gui.raw.read import read_frame
from rawdenoise_gui.raw.tags import Tag
from rawdenoise_gui.raw.tiff import FieldType, TiffWriter, make_fields
from tests.builders import make_frame, save_dng

SCENE = np.linspace(0.1, 0.3, 128) * np.ones((96, 1))


def make_tags(code, *values):
    return {51008: (7, pack_opcodes([Opcode(code, 0x01030000, 0, struct.pack(f">{len(values)}I", *values))]))}


def assert_repaired(frame, expected, mask):
    assert np.array_equal(frame.pixels[~mask], expected[~mask])
    assert frame.pixels[mask] == pytest.approx(expected[mask], rel=0.03)
    assert not frame.warnings
    assert Tag.OpcodeList1 not in frame.passthrough.raw_tags


@pytest.mark.parametrize("layout", ["GRBG", "xtrans", "mono", "linear"])
@pytest.mark.parametrize("constant", [0, 16383])
def test_read_frame_repairs_pixels_marked_by_constant(tmp_path, layout, constant):
    frame, mask = make_frame(scene=SCENE, layout=layout, gain=0), np.zeros(SCENE.shape, bool)
    expected = frame.pixels.copy()
    mask[::19, ::21] = mask[-1, -1] = mask[40:43, 50:53] = True
    frame.pixels[mask] = constant
    assert_repaired(read_frame(save_dng(frame, tmp_path / "a.dng", tags=make_tags(4, constant, 0))), expected, mask)


def test_read_frame_keeps_shadows_that_clip_at_the_constant(tmp_path):
    frame = make_frame(scene=0, black=0)
    assert np.array_equal(read_frame(save_dng(frame, tmp_path / "a.dng", tags=make_tags(4, 0, 0))).pixels, frame.pixels)


def test_read_frame_compares_constant_before_linearisation(tmp_path):
    frame = make_frame(scene=SCENE, gain=0)
    expected, mask = frame.pixels + 100, np.eye(*SCENE.shape, dtype=bool)
    frame.pixels[mask] = 0
    tags = make_tags(4, 0, 0) | {50712: (3, list(range(100, 16484)))}
    assert_repaired(read_frame(save_dng(frame, tmp_path / "a.dng", tags=tags)), expected, mask)


def test_read_frame_repairs_listed_points_and_rectangles_in_sensor_coordinates(tmp_path):
    frame, mask = make_frame(scene=SCENE, gain=0), np.zeros(SCENE.shape, bool)
    expected = frame.pixels.copy()
    mask[10, 20] = mask[:, 60:62] = True
    frame.pixels[mask] = 9000
    tags = make_tags(5, 0, 3, 1, 13, 25, 0, 0, 2**32 - 1, 7, 0, 65, 5000, 67)
    assert_repaired(read_frame(save_dng(frame, tmp_path / "a.dng", (3, 5, 1, 1), tags)), expected, mask)


@pytest.mark.parametrize("values", [(0, 2**31, 0), (0, 0, 1, 0, 0, 96, 128)], ids=["count", "whole sensor"])
def test_read_frame_reports_damaged_bad_pixel_list(tmp_path, values):
    frame = read_frame(save_dng(make_frame(), tmp_path / "a.dng", tags=make_tags(5, *values)))
    assert np.array_equal(frame.pixels, make_frame().pixels)
    assert "OpcodeList1" in frame.warnings[0]


def save_rw2(pixels, path):
    """Panasonic's fifth encoding: ten 12-bit pixels in 16 bytes, in rotated blocks of 16 KiB."""
    groups = [sum(value << 12 * index for index, value in enumerate(row)) for row in pixels.reshape(-1, 10).tolist()]
    packed = b"".join(group.to_bytes(16, "little") for group in groups).ljust(0x8000, b"\0")
    writer = TiffWriter(file := io.BytesIO(), b"IIU\0\0\0\0\0")
    start = writer.add(np.roll(np.frombuffer(packed, np.uint8).reshape(-1, 0x4000), -0x2008, 1).tobytes())
    height, width = pixels.shape
    tags = make_fields(FieldType.SHORT, {0x2: width, 0x3: height, 0x6: height, 0x7: width, 0x9: 1, 0xA: 12, 0x2D: 5})
    tags |= make_fields(FieldType.ASCII, {271: "Panasonic", 272: "DC-G9"})
    writer.finish(make_fields(FieldType.LONG, {0x118: start}) | make_fields(FieldType.UNDEFINED, {0x1: b"0400"}) | tags)
    path.write_bytes(file.getvalue())
    return path


def test_read_frame_repairs_zeros_in_rw2(tmp_path):
    expected, mask = make_frame(scene=SCENE[:, :120], gain=0, black=0, white=4095).pixels, np.eye(96, 120, dtype=bool)
    assert_repaired(read_frame(save_rw2(np.where(mask, 0, expected), tmp_path / "a.rw2")), expected, mask)
