"""Files in camera makers' own formats, with just enough in them for LibRaw and exiv2."""

import io
import struct

import exiv2
import numpy as np
import tifffile
from PIL import Image

from rawdenoise_gui.raw.tiff import FieldType, TiffWriter, make_field, make_fields

FUJI_DISTORTION = [0.5, 0.25, -1.5]
NOTE_OFFSET = 16  # LibRaw also reads the 12 bytes before a maker note


def add_metadata(data, exif=None, iptc=None, xmp=None):
    """The bytes of a TIFF or JPEG with more tags, by exiv2's keys."""
    image = exiv2.ImageFactory.open(data)
    image.readMetadata()
    for store, tags in ((image.exifData(), exif), (image.iptcData(), iptc), (image.xmpData(), xmp)):
        for key, value in (tags or {}).items():
            store[key] = value
    image.writeMetadata()
    return bytes(image.data())


def save_tiff_raw(frame, path, make="NIKON CORPORATION", model="NIKON D700", tags=(), **metadata):
    """An uncompressed Bayer mosaic in a plain TIFF, as in a NEF or an ARW. LibRaw takes its levels from the name."""
    mosaic = [(33421, 3, 2, (2, 2), True), (33422, 1, 4, frame.pattern.tobytes(), True)]
    names = [(271, 2, 0, make, True), (272, 2, 0, model, True), (274, 3, 1, frame.orientation, True)]
    file = io.BytesIO()
    tifffile.imwrite(file, frame.pixels, photometric=32803, extratags=[*mosaic, *names, *tags], metadata=None)
    path.write_bytes(add_metadata(file.getvalue(), **metadata) if metadata else file.getvalue())
    return path


def save_raf(frame, path, blacks=1024, diagonal=False, preview=None, margin=0, model="X-T2", records=None, fields=None):
    """A Fujifilm file with an X-Trans `frame` and a 6×6 cell of `blacks`, or with a Super CCD's diagonal mosaic.

    `records` adds to the RAF directory, and `fields` to the TIFF directory of the raw data.
    """
    model = "FinePix S100FS" if diagonal else model
    jpeg = io.BytesIO()
    Image.fromarray(np.zeros((40, 60, 3), np.uint8) if preview is None else preview).save(jpeg, "JPEG")
    tags = {"Exif.Image.Make": "FUJIFILM", "Exif.Image.Model": model, "Exif.Image.Orientation": str(frame.orientation)}
    tags |= {"Exif.Photo.ISOSpeedRatings": "6400", "Exif.Fujifilm.Quality": "NORMAL"}
    jpeg = add_metadata(b"\xff\xd8" + jpeg.getvalue()[20:], tags)  # without JFIF, so that the EXIF comes first
    height, width = frame.pixels.shape
    records = (records or {}) | {
        0x100: struct.pack(">HH", height, width),
        0x2FF0: struct.pack(">4H", 302, 671, 302, 431),
    }
    if diagonal:
        records |= {0x121: records[0x100], 0x130: b"\0\0\0\0"}
        sensor = frame.pixels.astype("<u2").tobytes()
    else:
        records[0x121] = struct.pack(">HH", height - 2 * margin, width - 2 * margin)
        records |= {0x130: b"\x0c\x0c\x0c\x0c", 0x131: frame.pattern.tobytes()[::-1]}
        sensor = _encode_fuji_tiff(frame, blacks, fields or {})
    table = struct.pack(">I", len(records)) + b"".join(
        struct.pack(">HH", t, len(v)) + v for t, v in sorted(records.items())
    )
    starts = np.cumsum([148, len(jpeg), len(table)])
    header = (b"FUJIFILMCCD-RAW 0201FF129502" + model.encode()).ljust(60, b"\0") + b"0100".ljust(24, b"\0")
    header += struct.pack(">6I", starts[0], len(jpeg), starts[1], len(table), starts[2], len(sensor))
    path.write_bytes(header.ljust(148, b"\0") + jpeg + table + sensor)
    return path


def _encode_fuji_tiff(frame, blacks, fields):
    height, width = frame.pixels.shape
    writer = TiffWriter(file := io.BytesIO())
    start = writer.add(frame.pixels.astype("<u2").tobytes())
    longs = {0xF001: width, 0xF002: height, 0xF003: 14, 0xF007: start, 0xF008: frame.pixels.nbytes}
    longs |= {0xF00A: np.broadcast_to(blacks, (6, 6)), 0xF00E: (302, 671, 431)}
    tags = {tag: make_field(FieldType.LONG, value) for tag, value in longs.items()}
    offset = writer.add_directory(tags | {0xF00B: make_field(FieldType.SRATIONAL, FUJI_DISTORTION)} | fields)
    writer.finish({0xF000: make_field(13, offset)})
    return file.getvalue()


def encode_maker_note(tags, header=b"", offset=0, sub_directories=None):
    """A little-endian maker note. Its offsets count from `offset` bytes before its start, as if it lay there.

    `tags` maps a tag to a `Field`, and `sub_directories` a tag to more such tags.
    """
    sub_directories = sub_directories or {}
    table_end = offset + len(header) + 6 + 12 * (len(tags) + len(sub_directories))
    writer = TiffWriter(file := io.BytesIO(), bytes(table_end))
    pointers = {tag: make_field(13, writer.add_directory(fields)) for tag, fields in sub_directories.items()}
    table_start = writer.add_directory(tags | pointers)
    return header + file.getvalue()[table_start:] + file.getvalue()[table_end:table_start]


def encode_nikon_note(tags):
    TiffWriter(file := io.BytesIO()).finish(tags)
    return b"Nikon\0\2\x10\0\0" + file.getvalue()


def save_native(frame, path, make, model, tags=None, maker_note=None):
    """Like `save_tiff_raw`, with fields that exiv2 would not write. `maker_note` lies at `NOTE_OFFSET`."""
    writer = TiffWriter(file := io.BytesIO(), b"II*".ljust(NOTE_OFFSET, b"\0"))
    exif = {34855: make_field(FieldType.SHORT, 400)}
    if maker_note:
        exif[37500] = make_field(FieldType.UNDEFINED, maker_note)
    height, width = frame.pixels.shape
    longs = {34665: writer.add_directory(exif), 256: width, 257: height, 278: height, 279: frame.pixels.nbytes}
    longs[273] = writer.add(frame.pixels.astype("<u2").tobytes())
    shorts = {258: 16, 259: 1, 262: 32803, 277: 1, 33421: (2, 2)}
    main = make_fields(FieldType.LONG, longs) | make_fields(FieldType.SHORT, shorts)
    main |= make_fields(FieldType.ASCII, {271: make, 272: model}) | {33422: make_field(FieldType.BYTE, frame.pattern)}
    writer.finish(main | (tags or {}))
    path.write_bytes(file.getvalue())
    return path
