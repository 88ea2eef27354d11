"""Detecting a RAW file whose copy has not finished, without decoding it."""

import os
import struct
from pathlib import Path
from typing import BinaryIO

from rawdenoise_gui.raw.container import find_image_range, get_segments
from rawdenoise_gui.raw.tags import Tag
from rawdenoise_gui.raw.tiff import get_integer, get_numbers, is_tiff, read_directories

_MIN_FILE_BYTES = 128  # holds the header of any format
_TAIL_BYTES = 4096  # a camera pads its data with fewer zeros
_SECTOR_BYTES = 512  # a copy writes multiples of it
_MIN_UNWRITTEN_BYTES = 16
_CHUNK_BYTES = 1 << 16
_PREVIEW_OFFSET_TAG, _PREVIEW_LENGTH_TAG = 513, 514


def is_fully_copied(path: Path) -> bool:
    """Return False if `path` cannot be read, ends before data that it points to, or ends in unwritten zeros.

    In a format whose layout is unknown, a truncation is not detected.
    """
    if not path.is_file():  # reading a FIFO or a device would block
        return False
    try:
        with path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            if size < _MIN_FILE_BYTES:
                return False
            data_end = max(find_image_range(file)[1] or size, _find_tiff_end(file, size))
            if data_end > size:
                return False
            # Some programs set the final size first, and then fill the file from its start.
            written_end = _find_nonzero_end(file, size, max(data_end - _TAIL_BYTES, 0))
            is_at_sector_end = -written_end % _SECTOR_BYTES < 4  # the last bytes that were written may be zero too
            return data_end - written_end < (_MIN_UNWRITTEN_BYTES if is_at_sector_end else min(_TAIL_BYTES, data_end))
    except OSError, struct.error:
        return False


def _find_nonzero_end(file: BinaryIO, size: int, min_offset: int) -> int:
    """Return the offset after the last byte that is not zero, or `min_offset` if there is none from there on."""
    for start in reversed(range(min_offset, size, _CHUNK_BYTES)):
        file.seek(start)
        if data := file.read(_CHUNK_BYTES).rstrip(b"\0"):
            return start + len(data)
    return min_offset


def _find_tiff_end(file: BinaryIO, size: int) -> int:
    """Return the last offset that a TIFF points to, which exceeds `size` if a directory is missing; else 0."""
    file.seek(0)
    if not is_tiff(file.read(4)):
        return 0
    directories = read_directories(file)
    if not directories or not all(directories):
        return size + 1
    ends = []
    for directory in directories:
        offsets, lengths = get_segments(directory)
        ends += [get_integer(directory, _PREVIEW_OFFSET_TAG) + get_integer(directory, _PREVIEW_LENGTH_TAG)]
        ends += (offsets + lengths)[offsets != 2**32 - 1].tolist()  # an RW2 has that placeholder
        ends += [
            offset + 6 for tag in (Tag.SubIFDs, Tag.ExifOffset, Tag.GPSInfo) for offset in get_numbers(directory, tag)
        ]
    return int(max(ends))
