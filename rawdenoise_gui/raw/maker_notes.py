"""The maker notes that exiv2 does not rewrite faithfully."""

import re
import struct

import exiv2

_PENTAX_HEADERS = (b"PENTAX \0", b"RICOH\0", b"SAMSUNG\0")
_OLYMPUS_HEADER, _OM_SYSTEM_HEADER = b"OLYMPUS\0II\3\0", b"OM SYSTEM\0\0\0II\4\0"


def _get_bytes(exif: exiv2.ExifData, key: str) -> bytes:
    value = exif[key].value() if key in exif else None
    return bytes(value.data()) if isinstance(value, exiv2.DataValue) else b""


def build_private_data(source: exiv2.Image) -> bytes:
    """Return the maker notes that must be kept verbatim, as the content of DNGPrivateData, or else nothing."""
    exif = source.exifData()
    if "Exif.Image.DNGVersion" in exif:  # its own is kept with its other DNG tags
        return b""
    private, note = _get_bytes(exif, "Exif.Image.DNGPrivateData"), _get_bytes(exif, "Exif.Photo.MakerNote")
    if private.startswith(_PENTAX_HEADERS):  # its offsets count from its own start
        return private
    if not note.startswith(b"OLYMP\0") or "Exif.MakerNote.Offset" not in exif:
        return b""
    # The subdirectories of early Olympus notes hold file offsets. Adobe's wrapper records the note's own.
    order = b"MM" if source.byteOrder() == exiv2.ByteOrder.bigEndian else b"II"
    return b"Adobe\0MakN" + struct.pack(">I2sI", len(note) + 6, order, exif["Exif.MakerNote.Offset"].toInt64()) + note


def restore_olympus_header(data: memoryview) -> None:
    """exiv2 0.28 gives Olympus's maker notes OM System's longer header, which readers do not expect of this make.

    Patches the encoded file `data` in place. Offsets count from the header's start, so only the first table moves.
    """
    if match := re.search(re.escape(_OM_SYSTEM_HEADER), data):
        (entry_count,) = struct.unpack_from("<H", data, match.end())
        end = min(match.end() + 2 + 12 * entry_count + 4, len(data))
        data[match.start() : end] = (_OLYMPUS_HEADER + data[match.end() : end]).ljust(end - match.start(), b"\0")
