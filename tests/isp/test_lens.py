"""Lens corrections in developed results."""

import struct
from dataclasses import replace

import numpy as np
import pytest

from rawdenoise_gui.inference import pipeline
from rawdenoise_gui.isp.demosaic import demosaic
from rawdenoise_gui.raw.frame import PassthroughMetadata
from rawdenoise_gui.raw.lens_profile import read_lens_profile
from rawdenoise_gui.raw.opcodes import FIX_VIGNETTE_RADIAL, WARP_RECTILINEAR, Opcode, pack_opcodes
from rawdenoise_gui.raw.tags import Tag
from rawdenoise_gui.raw.tiff import FieldType, make_field
from tests.builders import NEUTRAL, make_frame
from tests.results import create_result

WARP = [(0.97, 0.04, 0, 0, 0.01, -0.005), (0.96, 0.04, 0, 0, 0.01, -0.005), (0.95, 0.04, 0, 0, 0.01, -0.005)]
SHAPE = (120, 160)


def add_opcodes(frame, warp=None, vignetting=None):
    opcodes = []
    if warp:
        parameters = struct.pack(f">I{6 * len(warp) + 2}d", len(warp), *np.ravel(warp), 0.5, 0.5)
        opcodes.append(Opcode(WARP_RECTILINEAR, 0x01030000, 0, parameters))
    if vignetting:
        opcodes.append(Opcode(FIX_VIGNETTE_RADIAL, 0x01030000, 0, struct.pack(">7d", vignetting, 0, 0, 0, 0, 0.5, 0.5)))
    tags = {Tag.OpcodeList3: make_field(FieldType.UNDEFINED, pack_opcodes(opcodes))}
    return replace(frame, passthrough=PassthroughMetadata(raw_tags=tags))


def get_coordinates():
    return (np.indices(SHAPE) - np.array([59.5, 79.5])[:, None, None]) / 100


def draw_waves(y, x):
    return 0.3 + 0.1 * np.sin(25 * x) + 0.1 * np.cos(20 * y)


@pytest.mark.parametrize("layout", ["RGGB", "linear"])
def test_run_pipeline_warps_each_colour_as_the_opcode_defines(layout, monkeypatch):
    monkeypatch.setattr(pipeline, "TILE_SIZE", 48)
    y, x = get_coordinates()
    frame = add_opcodes(make_frame(layout=layout, scene=draw_waves(y, x), gain=0), WARP)
    result, r2 = demosaic(create_result(frame, format="tiff", sharpen=0)) / NEUTRAL, x * x + y * y
    for colour, (k0, k1, _, _, t0, t1) in enumerate(WARP):
        source_y = (k0 + k1 * r2) * y + 2 * t1 * x * y + t0 * (r2 + 2 * y * y)
        source_x = (k0 + k1 * r2) * x + 2 * t0 * x * y + t1 * (r2 + 2 * x * x)
        assert abs(result[..., colour] - draw_waves(source_y, source_x))[6:-6, 6:-6].max() < 0.006


@pytest.mark.parametrize(
    ("options", "is_corrected"),
    [
        ({"format": "png"}, True),
        ({"format": "png", "lens_corrections": False}, False),
        ({"format": "linear-dng"}, False),
    ],
)
def test_run_pipeline_corrects_vignetting_only_in_developed_formats(options, is_corrected):
    scene = 0.3 / (1 + 0.8 * (get_coordinates() ** 2).sum(0))
    result = demosaic(create_result(add_opcodes(make_frame(scene=scene, gain=0), vignetting=0.8), **options))
    assert abs(result[..., 1] - (0.3 if is_corrected else scene))[4:-4, 4:-4].max() < 0.003


def test_read_lens_profile_reads_sony_tables_that_a_dng_omits():
    tables = {0x7032: [4, 0, 1024, 4096, 8192], 0x7036: [0], 0x7037: [4, 0, -100, -300, -600]}
    tags = {tag: make_field(FieldType.SRATIONAL, values) for tag, values in tables.items()}
    profile = read_lens_profile(replace(make_frame(), passthrough=PassthroughMetadata(native_tags=tags)))
    assert profile.warp.values[0, :4].sum() == pytest.approx(1 - 450 / 2**14, abs=0.003)
    assert profile.vignetting.values[[0, -1]] == pytest.approx([1, (2 ** (2**-0.5 - 0.5) + 2**0.5) / 2], abs=0.01)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30, -5])
def test_read_lens_profile_ignores_damaged_coefficients(value):
    assert read_lens_profile(add_opcodes(make_frame(), [(1, value, 0, 0, 0, 0)], value)) is None
