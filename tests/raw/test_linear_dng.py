"""A linear DNG holds what its source holds, and other programs render both alike."""

import struct
from dataclasses import replace

import numpy as np
import pytest

from rawdenoise_gui.isp.demosaic import demosaic
from rawdenoise_gui.raw.dng import write_dng
from rawdenoise_gui.raw.frame import FrameKind, Region
from rawdenoise_gui.raw.opcodes import GAIN_MAP, MAP_POLYNOMIAL, Opcode, pack_opcodes, parse_opcodes
from rawdenoise_gui.raw.read import read_frame
from rawdenoise_gui.raw.tags import Tag
from tests import readers
from tests.builders import make_frame, save_dng
from tests.raw.test_editors import PREVIEW, get_reader
from tests.results import create_result


def convert_to_linear(source):
    path = source.with_name("linear.dng")
    write_dng(create_result(read_frame(source), format="linear-dng"), path, preview=PREVIEW, provenance={})
    return path


def encode_gain_map(top, left, pitch, gains):
    """`gains` is (columns, planes), from the left edge to the right."""
    planes = len(gains[0])
    header = struct.pack(">10I4dI", top, left, 96, 128, 0, planes, pitch, pitch, 1, 2, 1, 1, 0, 0, planes)
    return Opcode(GAIN_MAP, 0x01030000, 0, header + np.array(gains, ">f4").tobytes())


@pytest.mark.parametrize("name", ["libraw", "darktable", "rawtherapee"])
def test_linear_dng_renders_like_source_in_highlights_and_shadows(tmp_path, name):
    scene = np.zeros((264, 300, 3))
    scene[:, :100], scene[:, 100:200], scene[:, 200:] = 9, (0.3, 0.2, 0.1), (0.004, 0.002, 0.003)
    scene[:132, :100] = 1.2
    frame = make_frame(layout="GRBG", scene=scene, gain=0)
    source = save_dng(replace(frame, orientation=6, crop=Region(8, 8, 248, 284)), tmp_path / "a.dng", (3, 5, 2, 1))
    before, after = (get_reader(name)(path) for path in (source, convert_to_linear(source)))
    assert abs(np.subtract(after.shape, before.shape)).max() <= 8  # RawTherapee drops a mosaic's border
    patches = [readers.compute_patch_means(image, 9)[1::3, [2, 6]] for image in (before, after)]
    assert abs(patches[0] - patches[1]).max() <= 2
    assert np.ptp(patches[1][0], axis=1).max() <= 2 and patches[1][0].min() > 240


def test_linear_dng_applies_mosaic_gain_maps_and_keeps_other_opcodes(tmp_path):
    by_site = [encode_gain_map(y, x, 2, [[1], [1.2 + 0.2 * (y + x)]]) for y, x in np.ndindex(2, 2)]
    polynomials = [
        Opcode(MAP_POLYNOMIAL, 0x01030000, 0, struct.pack(">9I2d", 0, 0, 96, 128, 0, 1, pitch, pitch, 1, 0, 1))
        for pitch in (1, 2)
    ]
    after_demosaicing = pack_opcodes([encode_gain_map(0, 0, 1, [[1, 1, 1], [1.5, 1.25, 1]])])
    tags = {Tag.OpcodeList2: (7, pack_opcodes(by_site + polynomials)), Tag.OpcodeList3: (7, after_demosaicing)}
    path = save_dng(make_frame(scene=0.2, gain=0), tmp_path / "a.dng", (2, 4, 0, 0), tags)
    source, result = read_frame(path), read_frame(convert_to_linear(path))
    assert result.kind is FrameKind.LINEAR and result.bounds == source.bounds
    assert demosaic(result)[48, -1] / demosaic(result)[48, 0] == pytest.approx([1.8, 1.75, 1.6], rel=0.02)
    assert abs(demosaic(result) - demosaic(source)).max() < 2e-3
    assert result.passthrough.raw_tags[Tag.OpcodeList3].data == after_demosaicing
    (kept,) = parse_opcodes(result.passthrough.raw_tags[Tag.OpcodeList2].data)
    assert struct.unpack_from(">4I", kept.parameters, 16) == (0, 3, 1, 1)
    assert "left out" in create_result(source, format="linear-dng").warnings[0]


def test_linear_dng_keeps_floating_point_values_above_white(tmp_path):
    frame = make_frame(scene=0.5, gain=0, black=0)
    source = save_dng(replace(frame, pixels=frame.pixels / 4096, white=1), tmp_path / "a.dng", dtype="f4")
    assert demosaic(read_frame(convert_to_linear(source)))[48, 64] == pytest.approx(2 * frame.neutral, rel=0.01)
