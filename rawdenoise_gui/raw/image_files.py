"""The structure of result files (TIFF, DNG, JPEG, PNG): reading and inserting XMP, and detecting truncation.

exiv2 does not write the XMP, because it refuses some nested structures and has no extended XMP.
"""

import mmap
import struct
from pathlib import Path
from typing import BinaryIO

from isal import isal_zlib
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile

from rawdenoise_gui.raw.container import get_segments
from rawdenoise_gui.raw.tags import Tag
from rawdenoise_gui.raw.tiff import FieldType, TiffWriter, get_numbers, make_field, read_directories
from rawdenoise_gui.raw.xmp import split_extended

_PNG_SIGNATURE, _PNG_END = b"\x89PNG", b"IEND\xaeB`\x82"
PNG_HEADER_BYTES = 33  # the signature and the IHDR chunk
_JPEG_SIGNATURE, _JPEG_END, _APP0, _APP1 = b"\xff\xd8", b"\xff\xd9", b"\xff\xe0", b"\xff\xe1"
_STANDARD_XMP, _EXTENDED_XMP = b"http://ns.adobe.com/xap/1.0/\0", b"http://ns.adobe.com/xmp/extension/\0"
_JPEG_THUMBNAIL_TAG = 513  # an EXIF thumbnail, which editors add, has this in place of strips
_MAX_SEGMENT_XMP_BYTES = 65_400
_READ_ERRORS = (OSError, KeyError, SyntaxError, ValueError)  # Pillow raises SyntaxError for another format


def read_xmp(path: Path) -> bytes:
    """Return the XMP packet, without a JPEG's extended XMP. Empty if there is none or `path` cannot be read."""
    if not path.is_file():  # reading a FIFO or a device would block
        return b""
    try:
        with path.open("rb") as file:
            if directories := read_directories(file):
                return directories[0][Tag.XMLPacket].data
            return _read_header(file).info["xmp"]
    except _READ_ERRORS:
        return b""


def is_complete(path: Path) -> bool:
    """Return whether the regular file `path` extends to the end of its image data, without decoding that."""
    try:
        with path.open("rb") as file:
            if directories := read_directories(file):
                if len(directories) <= len(get_numbers(directories[0], Tag.SubIFDs)):
                    return False
                images = (directory for directory in directories if _JPEG_THUMBNAIL_TAG not in directory)
                ends = (offsets + lengths for offsets, lengths in map(get_segments, images))
                return all(len(end) and end.max() <= path.stat().st_size for end in ends)
            marker = _PNG_END if _read_header(file).format == "PNG" else _JPEG_END
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                return data.rfind(marker, file.tell()) >= 0  # some editors append a trailer after the marker
    except _READ_ERRORS:
        return False


def write_with_xmp(path: Path, data: memoryview, packet: bytes) -> None:
    """Write `data`, a TIFF, JPEG or PNG without XMP, to `path` with `packet` inserted."""
    if data[:4] == _PNG_SIGNATURE:
        write_with_png_chunk(path, data, b"iTXt", b"XML:com.adobe.xmp" + bytes(5) + packet)
    elif data[:2] == _JPEG_SIGNATURE:
        offset = 2
        while data[offset : offset + 2] in (_APP0, _APP1):  # JFIF and EXIF must come first
            offset += 2 + int.from_bytes(data[offset + 2 : offset + 4])
        _write_spliced(path, data, offset, _encode_xmp_segments(packet))
    else:
        with path.open("wb+") as file:
            writer = TiffWriter(file, bytes(data[:8]))
            file.write(data[8:])
            directory = read_directories(file)[0] | {Tag.XMLPacket: make_field(FieldType.BYTE, packet)}
            file.seek(len(data))
            writer.finish(directory)


def write_with_png_chunk(path: Path, png: memoryview, chunk_type: bytes, content: bytes) -> None:
    """Write `png` to `path` with a further chunk after its header."""
    _write_spliced(path, png, PNG_HEADER_BYTES, encode_png_chunk(chunk_type, content))


def encode_png_chunk(chunk_type: bytes, content: bytes) -> bytes:
    checksum = isal_zlib.crc32(content, isal_zlib.crc32(chunk_type))
    return b"".join((len(content).to_bytes(4), chunk_type, content, checksum.to_bytes(4)))


def _write_spliced(path: Path, data: memoryview, offset: int, insertion: bytes) -> None:
    with path.open("wb") as file:  # joining the parts would copy them while holding the GIL
        file.writelines([data[:offset], insertion, data[offset:]])


def _encode_xmp_segments(packet: bytes) -> bytes:
    standard, extended, guid = split_extended(packet, _MAX_SEGMENT_XMP_BYTES)
    contents = [_STANDARD_XMP + standard]
    for offset in range(0, len(extended), _MAX_SEGMENT_XMP_BYTES):
        header = _EXTENDED_XMP + guid + struct.pack(">II", len(extended), offset)
        contents.append(header + extended[offset : offset + _MAX_SEGMENT_XMP_BYTES])
    return b"".join(_APP1 + struct.pack(">H", len(content) + 2) + content for content in contents)


def _read_header(file: BinaryIO) -> PngImageFile | JpegImageFile:
    """Parse a PNG or JPEG up to its image data, and leave `file` there."""
    file.seek(0)
    reader = PngImageFile if file.read(4) == _PNG_SIGNATURE else JpegImageFile
    file.seek(0)
    return reader(file)
