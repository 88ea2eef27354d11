"""Each bad file gets one line with its cause, and no library prints anything."""

import io
import os
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.raw.dng import write_dng
from rawdenoise_gui.raw.frame import CaptureMetadata
from rawdenoise_gui.raw.metadata import read_capture_metadata, read_provenance
from rawdenoise_gui.raw.opcodes import check_lossy_opcodes
from rawdenoise_gui.raw.read import read_frame
from rawdenoise_gui.raw.thumbnail import read_thumbnail
from tests.builders import make_dng, make_frame, save_dng
from tests.native_files import save_raf, save_tiff_raw


def get_error_message(path):
    read_capture_metadata(path), read_thumbnail(path, 64), read_provenance(path)  # these never raise
    with pytest.raises(UserError) as caught:
        read_frame(path)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def overwrite_tags(path, tags):
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for tag, value in tags.items():
            tiff.pages[0].tags[tag].overwrite(value)
    return path


def encode_image(image_format):
    Image.new("RGB", (64, 64)).save(file := io.BytesIO(), image_format)
    return file.getvalue()


def save_compressed_dng(path):
    write_dng(make_frame(300, 300), path, preview=np.zeros((30, 30, 3), np.uint8), provenance={})
    return path


BUILDERS = {
    "dng": make_dng,
    "compressed": save_compressed_dng,
    "nef": lambda path: save_tiff_raw(make_frame(), path),
    "raf": lambda path: save_raf(make_frame(layout="xtrans", width=132), path),
}


OTHER_CONTENTS = {
    "empty": [b""],
    "a JPEG": [encode_image("JPEG")],
    "a PNG": [encode_image("PNG")],
    "not a RAW file": [encode_image("TIFF"), b"some notes\n" * 500, bytes(100_000)],
    "truncated": [b"x", b"II*\0\x08\0\0\0"],
}


@pytest.mark.parametrize("expected", OTHER_CONTENTS)
def test_read_frame_rejects_other_formats(tmp_path, expected):
    for content in OTHER_CONTENTS[expected]:
        (path := tmp_path / "a.NEF").write_bytes(content)
        assert expected in get_error_message(path)


def test_read_frame_reports_missing_file_and_directory(tmp_path):
    assert "No such file" in get_error_message(tmp_path / "gone.dng")
    assert "cannot be read" in get_error_message(tmp_path)
    assert read_capture_metadata(tmp_path / "gone.dng") == CaptureMetadata()


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs POSIX")
def test_read_frame_rejects_fifo_and_device(tmp_path):
    os.mkfifo(fifo := tmp_path / "z.nef")
    for path in (fifo, Path(os.devnull)):
        with pytest.raises(UserError, match="not a regular file"):
            read_frame(path)
        assert read_capture_metadata(path) == CaptureMetadata()
        assert read_thumbnail(path, 64) is None
        assert read_provenance(path) is None


def save_lossy_dng(path, opcode_list):
    """The opcodes are checked before the JPEG data, so that is only a pair of markers."""
    frame = make_frame(layout="linear")
    frame.pixels[0, 0, :2] = np.frombuffer(b"\xff\xd8\xff\xd9", "<u2")
    return overwrite_tags(save_dng(frame, path, tags={51009: opcode_list}), {259: 34892})


@pytest.mark.parametrize(
    ("offset", "value"), [(0, 0xFF), (1, 0xFF), (3, 2), (16, 0xFF), (19, 44), (39, 9), (55, 0), (55, 9), (64, 0x7F)]
)
def test_read_frame_rejects_damaged_tone_curve_before_decoding(tmp_path, offset, value):
    opcodes = bytearray(struct.pack(">14I2d", 1, 8, 0x01030000, 0, 52, 0, 0, 96, 128, 0, 1, 1, 1, 1, 0, 1))
    check_lossy_opcodes(bytes(opcodes))
    opcodes[offset] = value
    assert "OpcodeList2" in get_error_message(save_lossy_dng(tmp_path / "a.dng", (7, bytes(opcodes))))


def test_read_frame_rejects_tone_curve_outside_the_file(tmp_path):
    data = (path := save_lossy_dng(tmp_path / "a.dng", (7, bytes(8)))).read_bytes()
    start = data.index(struct.pack("<HHI", 51009, 7, 8)) + 8
    path.write_bytes(data[:start] + b"\xff" * 4 + data[start + 4 :])
    assert "OpcodeList2" in get_error_message(path)


def test_read_frame_rejects_real_file_with_damaged_opcode_count(shared, tmp_path):
    data = bytearray((shared / "raws/good/canon-6d-linear.dng").read_bytes())
    data[134507] = 0xFF
    (path := tmp_path / "a.dng").write_bytes(data)
    assert "OpcodeList2" in get_error_message(path)


@pytest.mark.parametrize("kept_fraction", [0.01, 0.5, 0.98])
@pytest.mark.parametrize("kind", BUILDERS)
def test_read_frame_rejects_truncated_file(tmp_path, kind, kept_fraction):
    data = (path := BUILDERS[kind](tmp_path / "a.raw")).read_bytes()
    path.write_bytes(data[: int(kept_fraction * len(data))])
    assert "truncated" in get_error_message(path)


@pytest.mark.parametrize("kind", ["dng", "compressed"])
def test_read_frame_rejects_zero_filled_tail(tmp_path, kind):
    data = (path := BUILDERS[kind](tmp_path / "a.raw")).read_bytes()
    path.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))
    assert "truncated" in get_error_message(path)


def test_read_frame_rejects_truncated_cr3(tmp_path):
    boxes = struct.pack(">I4s8s", 16, b"ftyp", b"crx ") + struct.pack(">I4sQ", 1, b"mdat", 30_000_000)
    (path := tmp_path / "a.cr3").write_bytes(boxes + bytes(5000))
    assert "truncated" in get_error_message(path)


def test_read_frame_rejects_missing_image_data(tmp_path):
    assert "no image" in get_error_message(overwrite_tags(make_dng(tmp_path / "a.dng"), {279: (20,)}))


@pytest.mark.parametrize(("compression", "name"), [(9, "GPR"), (52546, "JPEG XL")])
def test_read_frame_names_unsupported_dng_compression(tmp_path, compression, name):
    message = get_error_message(overwrite_tags(make_dng(tmp_path / "a.dng"), {259: compression}))
    assert name in message
    assert "Adobe DNG Converter" in message


def test_read_frame_names_high_efficiency_nef(tmp_path):
    frame = make_frame()
    frame.pixels[0, :2] = np.frombuffer(b"\xff\x10\xff\x50", "<u2")
    path = save_tiff_raw(frame, tmp_path / "a.nef", model="NIKON Z 9")
    message = get_error_message(overwrite_tags(path, {259: 34713}))
    assert "High Efficiency" in message
    assert "Adobe DNG Converter" in message


def test_read_frame_rejects_oversized_image_before_allocation(tmp_path):
    path = overwrite_tags(make_dng(tmp_path / "a.dng"), {256: 30_000, 257: 20_000})
    tracemalloc.start()
    message, (_, peak) = get_error_message(path), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert message == "the image has 600 MP, and the limit is 500 MP"
    assert peak < 20_000_000


@pytest.mark.parametrize("tags", [{50717: (4, [100])}, {33422: (1, [0, 1, 9, 2])}, {33421: (3, [5, 5])}], ids=str)
def test_read_frame_rejects_inconsistent_tags(tmp_path, tags):
    assert "damaged" in get_error_message(save_dng(make_frame(), tmp_path / "a.dng", tags=tags))


@pytest.mark.filterwarnings("ignore::UserWarning:PIL.TiffImagePlugin")  # pytest resets the filter in thumbnail.py
@pytest.mark.parametrize("kind", BUILDERS)
def test_read_frame_survives_corrupted_bytes(tmp_path, kind):
    original = np.frombuffer(BUILDERS[kind](path := tmp_path / "a.raw").read_bytes(), np.uint8)
    rng, accepted_count = np.random.default_rng(0), 0
    for _ in range(40):
        data = original.copy()
        data[rng.integers(-700, 700, 2)] = rng.integers(0, 256, 2)
        path.write_bytes(data)
        read_capture_metadata(path), read_thumbnail(path, 64), read_provenance(path)
        try:
            write_dng(frame := read_frame(path), result := tmp_path / "b.dng", preview=None, provenance={})
        except UserError:
            continue
        assert read_frame(result).pixels.shape == frame.pixels.shape
        accepted_count += 1
    assert accepted_count >= (15 if kind == "raf" else 24)  # LibRaw also rejects RAF samples above 14 bits


def test_read_frame_rejects_real_files_without_image(shared, tmp_path):
    for path in (shared / "raws/no-picture").iterdir():
        assert "image" in get_error_message(path)
    assert "JPEG XL" in get_error_message(shared / "raws/undecodable/jpeg-xl.dng")


@pytest.mark.parametrize("name", ["canon-6d-linear.dng", "nikon-d2h.nef", "blackmagic-linearised.dng"])
def test_read_frame_rejects_real_files_with_zero_filled_tail(shared, tmp_path, name):
    data = (shared / "raws/good" / name).read_bytes()
    (path := tmp_path / name).write_bytes(data[: len(data) * 2 // 3].ljust(len(data), b"\0"))
    assert "copy" in get_error_message(path)


def test_read_frame_rejects_truncated_real_files(shared, tmp_path):
    for source in [*(shared / "raws/good").iterdir(), *(shared / "noisy-photo").glob("*.ARW")]:
        data = source.read_bytes()
        for kept_fraction in (0.5, 0.9):
            (path := tmp_path / source.name).write_bytes(data[: int(kept_fraction * len(data))])
            assert "truncated" in get_error_message(path), source.name
