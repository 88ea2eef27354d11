"""Seeded fuzzing of the TIFF parser and the container checks."""

import io
import struct
from contextlib import suppress

import numpy as np
import pytest

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.raw import container, damage
from rawdenoise_gui.raw.dng import write_dng
from rawdenoise_gui.raw.tiff import TiffWriter, read_directories
from tests.builders import make_frame, save_dng
from tests.fuzz.mutation import iter_mutations
from tests.native_files import save_raf


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    directory, frame = tmp_path_factory.mktemp("fuzz"), make_frame(24, 24)
    write_dng(frame, directory / "tiled", preview=np.zeros((8, 8, 3), np.uint8), provenance={})
    save_dng(frame, directory / "big-endian", byteorder=">")
    save_dng(make_frame(24, 24, scene=0, gain=0, black=0), directory / "black")
    save_raf(make_frame(24, 24, "xtrans"), directory / "raf")
    files = [path.read_bytes() for path in sorted(directory.iterdir())]
    cr3 = struct.pack(">I4s8sI4sQ", 16, b"ftyp", b"crx ", 1, b"mdat", 616) + bytes(600)
    crw = b"II\x1a\0\0\0HEAPCCDR".ljust(626, b"\0") + struct.pack("<HHIIII", 1, 0x2005, 600, 0, 0, 600)
    return [*files, b"IIU\0" + files[1][4:], cr3, crw]


def test_container_checks_raise_only_user_errors(originals):
    accepted_count = 0
    for data in iter_mutations(originals, 1500):
        directories = read_directories(io.BytesIO(data))
        fields = [field for directory in directories for field in directory.values()]
        assert sum(field.values.nbytes for field in fields) <= 2 * len(data) + 4 * len(fields)
        assert all(np.isfinite(field.numbers).all() for field in fields)
        with suppress(UserError):
            container.check_container(data, directories)
            container.count_raw_images(directories)
            damage.has_erased_jpeg_data(data, container.find_raw_directory(directories), damage.find_byte_runs(data))
            accepted_count += 1
    assert accepted_count > 300


def test_parsed_directory_survives_writing(originals):
    for data in iter_mutations(originals, 500):
        for directory in read_directories(io.BytesIO(data))[:1]:
            TiffWriter(file := io.BytesIO()).finish(directory)
            assert {tag: field.data for tag, field in read_directories(file)[0].items()} == {
                tag: field.data for tag, field in directory.items()
            }


def test_read_directories_bounds_overlapping_fields():
    size, offsets = 1_000_000, range(8, 8 + 64 * 18, 18)
    chain = b"".join(struct.pack("<HHHIII", 1, 700, 7, size, 0, offset + 18) for offset in offsets)
    directories = read_directories(io.BytesIO((b"II*\0\x08\0\0\0" + chain).ljust(size, b"\0")))
    assert sum(len(directory) for directory in directories) == 2
