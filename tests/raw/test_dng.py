"""What is written."""

import io
import struct
from dataclasses import replace

import imagecodecs
import numpy as np
import pytest
import rawpy
import tifffile
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from rawdenoise_gui.raw import lossless_jpeg
from rawdenoise_gui.raw.dng import encode_minimal_dng, write_dng
from rawdenoise_gui.raw.frame import Region
from rawdenoise_gui.raw.opcodes import sample_gain_maps
from rawdenoise_gui.raw.read import read_frame
from rawdenoise_gui.raw.thumbnail import read_thumbnail
from rawdenoise_gui.raw.tiff import FieldType, TiffWriter, make_field, read_directories
from tests.builders import LAYOUTS, XYZ_TO_RGB, make_frame, rationals, save_dng

SIZES = st.integers(24, 70) | st.sampled_from([255, 256, 511, 512, 513, 544, 1025])


def read_tags(path):
    with tifffile.TiffFile(path) as tiff:
        return {tag.code: tag.value for tag in tiff.pages[0].tags}


@settings(max_examples=120)
@given(
    layout=st.sampled_from(LAYOUTS),
    size=st.tuples(SIZES, SIZES),
    margins=st.tuples(*[st.integers(0, 7)] * 4),
    white=st.sampled_from([255, 1023, 4095, 16383, 65535]) | st.integers(255, 65535),
    cell=st.sampled_from([(1, 1), (2, 2), (2, 4)]),
    compress=st.booleans(),
    byteorder=st.sampled_from("<>"),
    seed=st.integers(0, 99),
)
@example(layout="RGGB", size=(24, 1024), margins=(0,) * 4, white=255, cell=(1, 1), compress=True, byteorder="<", seed=0)
def test_write_dng_round_trip(tmp_path_factory, layout, size, margins, white, cell, compress, byteorder, seed):
    directory, rng = tmp_path_factory.mktemp("trip"), np.random.default_rng(seed)
    stored = make_frame(*size, layout, gain=0, black=rng.integers(0, white // 8, cell), white=white)
    stored = replace(stored, pixels=rng.integers(0, white + 1, stored.pixels.shape, np.uint16))
    source = read_frame(save_dng(stored, directory / "a.dng", margins, byteorder=byteorder))
    denoised = replace(source, pixels=source.pixels.astype(np.float32))
    write_dng(denoised, directory / "b.dng", preview=None, provenance={}, compress=compress)
    result, factor = read_frame(directory / "b.dng"), 65535 // white
    assert np.array_equal(result.pixels, stored.pixels * factor)
    assert np.array_equal(result.pattern, stored.pattern)
    assert np.array_equal(result.black, source.black * factor)
    assert result.white == white * factor
    assert result.neutral == pytest.approx(source.neutral, abs=1e-5)
    if layout != "mono":
        assert result.xyz_to_camera == pytest.approx(source.xyz_to_camera, abs=1e-5)
    top, left = margins[:2]
    assert read_tags(directory / "b.dng")[50829] == (top, left, top + size[0], left + size[1])


@settings(max_examples=60)
@given(
    arrays(np.uint16, (8, 12), elements=st.sampled_from([0, 32768, 65535]) | st.integers(0, 65535)),
    st.integers(1, 3),
)
def test_lossless_jpeg_decodes_with_libjpeg(tile, components):
    assert np.array_equal(imagecodecs.jpeg8_decode(lossless_jpeg.encode_tile(tile, components)).reshape(8, 12), tile)


def test_lossless_jpeg_size_matches_libjpeg():
    tile = make_frame(256, 256).pixels
    reference = imagecodecs.jpeg8_encode(tile.reshape(256, 128, 2), lossless=True, predictor=1, bitspersample=16)
    assert len(lossless_jpeg.encode_tile(tile, 2)) < 1.01 * len(reference)


def test_write_dng_keeps_fractions_without_overflow(tmp_path):
    pixels = np.resize(np.array([512.25, 511.5, -3, 16383, 16628], np.float32), (32, 35))
    write_dng(replace(make_frame(), pixels=pixels), tmp_path / "a.dng", preview=None, provenance={})
    assert read_frame(tmp_path / "a.dng").pixels[0, :5].tolist() == [2049, 2046, 0, 65532, 65532]


def test_write_dng_accepts_region_of_frame_with_margins(tmp_path):
    frame = read_frame(save_dng(make_frame(), tmp_path / "a.dng", (2, 2, 2, 2))).extract_region(Region(3, 5, 40, 50))
    write_dng(frame, tmp_path / "b.dng", preview=None, provenance={})
    result = read_frame(tmp_path / "b.dng")
    assert np.array_equal(result.pixels, 4 * frame.pixels)
    assert np.array_equal(result.pattern, frame.pattern)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_encode_minimal_dng_omits_crop_and_orientation(layout):
    frame = replace(make_frame(layout=layout), orientation=6, crop=Region(8, 8, 40, 40))
    with rawpy.imread(io.BytesIO(encode_minimal_dng(frame))) as raw:
        assert raw.postprocess(demosaic_algorithm=rawpy.DemosaicAlgorithm.LINEAR).shape[:2] == (96, 128)


def test_write_dng_replaces_source_previews(tmp_path):
    red, blue = np.full((300, 450, 3), (200, 0, 0), np.uint8), np.full((300, 450, 3), (0, 0, 200), np.uint8)
    write_dng(make_frame(), tmp_path / "a.dng", preview=red, provenance={})
    write_dng(read_frame(tmp_path / "a.dng"), tmp_path / "b.dng", preview=blue, provenance={})
    for longest in (120, 450):
        thumbnail = read_thumbnail(tmp_path / "b.dng", longest)
        assert thumbnail.shape == (longest * 2 // 3, longest, 3)
        assert thumbnail.mean(axis=(0, 1)) == pytest.approx((0, 0, 200), abs=2)
    with tifffile.TiffFile(tmp_path / "b.dng") as tiff:
        assert [page.shape for page in (tiff.pages[0], *tiff.pages[0].pages)] == [(171, 256, 3), (96, 128), red.shape]


def make_opcode_list(*opcodes):
    packed = (struct.pack(">4I", code, 0x01030000, 1, len(body)) + body for code, body in opcodes)
    return 7, struct.pack(">I", len(opcodes)) + b"".join(packed)


def make_gain_map(top, left, gains, pitch=2, planes=1):
    header = struct.pack(">10I4dI", top, left, 96, 128, 0, planes, pitch, pitch, 2, 2, 1, 1, 0, 0, planes)
    return 9, header + np.asarray(gains, ">f4").tobytes()


@pytest.mark.parametrize("byteorder", "<>")
def test_write_dng_keeps_colour_tags_and_opcodes(tmp_path, convert, byteorder):
    kept = {
        50722: rationals(XYZ_TO_RGB * 0.9, signed=True),
        50779: (3, [17]),
        50723: rationals(np.diag([1.02, 1, 0.97]), signed=True),
        50964: rationals(np.eye(3), signed=True),
        50936: (2, "Portrait"),
        50937: (4, [2, 1, 1]),
        50938: (11, [0.5, 1, 1, 2.5, 1, 1]),
        50740: (1, b"Adobe\0private"),
        51009: make_opcode_list(make_gain_map(0, 0, [1, 2, 1, 2])),
        51022: make_opcode_list((1, struct.pack(">I8d", 1, 1, 0.1, 0, 0, 0, 0, 0.5, 0.5))),
    }
    stale = {51041: (12, [1e-4, 1e-6]), 51111: (1, bytes(16)), 50830: (4, [0, 0, 2, 128])}
    frame = replace(make_frame(), baseline_exposure=-0.75)
    source = save_dng(frame, tmp_path / "a.dng", tags=kept | stale, byteorder=byteorder)
    before, after = read_tags(source), read_tags(convert(source))
    for tag in (*kept, 50708, 50721, 50728):
        assert np.array_equal(before[tag], after[tag]), tag
    assert not stale.keys() & after.keys()
    assert after[50730][0] / after[50730][1] == -0.75
    assert after[50935][0] == after[50935][1]  # NoiseReductionApplied


def test_write_dng_keeps_extra_profiles(tmp_path, convert):
    source = save_dng(make_frame(), tmp_path / "a.dng", tags={50933: (4, [100_000])})
    TiffWriter(profile := io.BytesIO(), b"MMCR\0\0\0\0").finish({50936: make_field(FieldType.ASCII, "Landscape")})
    source.write_bytes(source.read_bytes().ljust(100_000, b"\0") + profile.getvalue())
    result = convert(source)
    (found,) = read_directories(io.BytesIO(result.read_bytes()[read_tags(result)[50933] :]))
    assert found[50936].data == b"Landscape\0"


def test_sample_gain_maps_selects_by_colour_and_region(tmp_path):
    cells = {(0, 0): [1, 3, 1, 3], (0, 1): [2] * 4, (1, 0): [4] * 4, (1, 1): [1, 1, 2, 2]}
    maps = [make_gain_map(*site, gains) for site, gains in cells.items()]
    frame = read_frame(save_dng(make_frame(), tmp_path / "a.dng", tags={51009: make_opcode_list(*maps)}))
    gains = sample_gain_maps(frame, np.arange(96), np.arange(128))
    assert gains[24, 96] == pytest.approx([2.5, 3, 1.25], abs=0.02)
    assert gains[0, 0] == pytest.approx([1, 3, 1], abs=0.02)
    part = frame.extract_region(Region(11, 21, 30, 30))
    assert sample_gain_maps(part, np.arange(30), np.arange(30)) == pytest.approx(gains[11:41, 21:51])
    assert sample_gain_maps(make_frame(), np.arange(4), np.arange(4)) is None


def test_sample_gain_maps_supports_linear_frame(tmp_path):
    tags = {51009: make_opcode_list(make_gain_map(0, 0, [1, 2, 3] * 4, pitch=1, planes=3))}
    frame = read_frame(save_dng(make_frame(layout="linear"), tmp_path / "a.dng", tags=tags))
    assert sample_gain_maps(frame, np.array([5]), np.array([7]))[0, 0] == pytest.approx([1, 2, 3])


def test_read_frame_drops_and_reports_damaged_opcodes(tmp_path, convert):
    source = save_dng(make_frame(), tmp_path / "a.dng", tags={51009: make_opcode_list((9, b"short"))})
    assert "OpcodeList2" in read_frame(source).warnings[0]
    assert 51009 not in read_tags(convert(source))
