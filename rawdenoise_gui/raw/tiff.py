"""TIFF directories, read and written field by field.

tifffile neither writes EXIF directories nor keeps a field's exact bytes, and a faithful copy needs both.
"""

import os
import struct
from collections.abc import Mapping
from enum import IntEnum
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rawdenoise_gui.raw.tags import Tag


class FieldType(IntEnum):
    BYTE = 1
    ASCII = 2
    SHORT = 3
    LONG = 4
    RATIONAL = 5
    UNDEFINED = 7
    SRATIONAL = 10


_DTYPES = dict(enumerate(["u1", "u1", "u2", "u4", "u4", "i1", "u1", "i2", "i4", "i4", "f4", "f8", "u4"], start=1))
_RATIONAL_TYPES = (FieldType.RATIONAL, FieldType.SRATIONAL)
# Olympus, Panasonic and camera profiles have their own magic numbers.
_MAGIC = (b"II*\0", b"MM\0*", b"IIRO", b"IIRS", b"MMOR", b"IIU\0", b"IIRC", b"MMCR")
_MAX_DIRECTORY_COUNT = 64
_MAX_FIELD_COUNT = 1024  # in one directory
_MAX_NUMBER = 2.0**40
_OPCODE_TAGS = (Tag.OpcodeList1, Tag.OpcodeList2, Tag.OpcodeList3)


class Field(NamedTuple):
    field_type: int
    values: np.ndarray  # flat; a rational takes two values

    @property
    def numbers(self) -> np.ndarray:
        """Finite float64, within ±2^40. NaN and 0/0, which cameras write for an unknown value, become 0."""
        values = self.values
        if values.dtype.kind == "f":
            values = np.nan_to_num(values).clip(-_MAX_NUMBER, _MAX_NUMBER)
        values = values.astype(np.float64)
        if self.field_type not in _RATIONAL_TYPES:
            return values
        return np.divide(values[::2], values[1::2], out=np.zeros(len(values) // 2), where=values[1::2] != 0)

    @property
    def data(self) -> bytes:
        return self.values.tobytes()


Directory = dict[int, Field]


def make_field(field_type: FieldType, values: ArrayLike) -> Field:
    """Build a field from numbers, bytes or text. Rationals are rounded to six decimals."""
    values = values.encode(errors="replace") + b"\0" if isinstance(values, str) else values
    array = np.frombuffer(values, np.uint8) if isinstance(values, bytes) else np.ravel(values)
    if field_type in _RATIONAL_TYPES:
        denominators = np.where(np.abs(array) < 2000, 1_000_000, 1)
        array = np.stack([np.rint(array.astype(np.float64) * denominators), denominators], axis=1)
    return Field(field_type, array.astype(_DTYPES[field_type]).ravel())


def make_fields[T: int](field_type: FieldType, tags: Mapping[T, Any]) -> Directory:
    return {tag: make_field(field_type, values) for tag, values in tags.items()}


def get_numbers(directory: Directory, tag: int, default: ArrayLike = ()) -> np.ndarray:
    field = directory.get(tag)
    return field.numbers if field and field.values.size else np.asarray(default, np.float64).ravel()


def get_integer(directory: Directory, tag: int, default: int = 0) -> int:
    return int(get_numbers(directory, tag, default)[0])


def get_byte_order(header: bytes) -> str:
    return ">" if header.startswith(b"MM") else "<"


def is_tiff(header: bytes) -> bool:
    return header.startswith(_MAGIC)


def read_directories(file: BinaryIO) -> list[Directory]:
    """Return IFD0, then its SubIFDs and successors. Directories and fields that lie outside `file` are skipped.

    An unreadable opcode list is kept as an empty field, since the image is wrong without it.
    """
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    header = file.read(8)
    if len(header) < 8 or not is_tiff(header):
        return []
    order = get_byte_order(header)
    directories: dict[int, Directory] = {}
    pending_offsets = list(struct.unpack(order + "I", header[4:]))
    byte_budget = 2 * size  # fields seldom overlap, so their total length stays below the file's
    while pending_offsets and len(directories) < _MAX_DIRECTORY_COUNT:
        offset = pending_offsets.pop(0)
        if offset not in directories and 8 <= offset <= size - 6:
            directories[offset], next_offset = _read_directory(file, offset, order, size, byte_budget)
            byte_budget -= sum(field.values.nbytes for field in directories[offset].values())
            sub_offsets = get_numbers(directories[offset], Tag.SubIFDs)[:_MAX_DIRECTORY_COUNT]
            pending_offsets += [*map(int, sub_offsets), next_offset]
    return list(directories.values())


def _read_directory(file: BinaryIO, offset: int, order: str, size: int, byte_budget: int) -> tuple[Directory, int]:
    file.seek(offset)
    (count,) = struct.unpack(order + "H", file.read(2))
    table = file.read(12 * min(count, _MAX_FIELD_COUNT) + 4)
    if len(table) < 12 * count + 4:
        return {}, 0
    directory = {}
    for tag, field_type, length, data in struct.iter_unpack(order + "HHI4s", table[:-4]):
        if tag in _OPCODE_TAGS:
            directory[tag] = make_field(FieldType.UNDEFINED, b"")
        if field_type not in ((FieldType.BYTE, FieldType.UNDEFINED) if tag in _OPCODE_TAGS else _DTYPES):
            continue
        dtype = np.dtype(order + _DTYPES[field_type])
        length *= dtype.itemsize * (2 if field_type in _RATIONAL_TYPES else 1)
        if length > 4:
            (start,) = struct.unpack(order + "I", data)
            if start + length > size or length > byte_budget:
                continue
            byte_budget -= length
            file.seek(start)
            data = file.read(length)
        directory[tag] = Field(field_type, np.frombuffer(data[:length], dtype).astype(_DTYPES[field_type], copy=False))
    return directory, struct.unpack(order + "I", table[-4:])[0]


class TiffWriter:
    """Appends data and directories to `start`, the bytes of a TIFF whose own offsets stay valid."""

    def __init__(self, file: BinaryIO, start: bytes = b"") -> None:
        self.file = file
        self.order = get_byte_order(start)
        file.write(start or b"II*\0\0\0\0\0")

    def add(self, data: bytes | memoryview) -> int:
        """Append `data` at an even offset, and return that offset."""
        self.file.write(bytes(self.file.tell() % 2))
        offset = self.file.tell()
        self.file.write(data)
        return offset

    def add_directory(self, directory: Directory) -> int:
        table = struct.pack(self.order + "H", len(directory))
        for tag, (field_type, values) in sorted(directory.items()):
            data = values.astype(self.order + _DTYPES[field_type], copy=False).tobytes()
            if len(data) > 4:
                data = struct.pack(self.order + "I", self.add(data))
            count = len(values) // (2 if field_type in _RATIONAL_TYPES else 1)
            table += struct.pack(self.order + "HHI4s", tag, field_type, count, data)
        return self.add(table + bytes(4))

    def finish(self, first: Directory) -> None:
        offset = self.add_directory(first)
        self.file.seek(4)
        self.file.write(struct.pack(self.order + "I", offset))
