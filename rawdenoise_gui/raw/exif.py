"""EXIF, GPS, IPTC and maker notes, through exiv2."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from fractions import Fraction
from threading import RLock

import exiv2
import numpy as np

from rawdenoise_gui.raw import maker_notes
from rawdenoise_gui.raw.frame import CaptureMetadata, Frame
from rawdenoise_gui.raw.tags import Tag
from rawdenoise_gui.raw.tiff import Directory, FieldType, TiffWriter, get_numbers, make_fields, read_directories

exiv2.LogMsg.setLevel(exiv2.LogMsg.Level.mute)
# exiv2's XMP toolkit starts on first use and shares one table of namespaces, so calls are serialised.
_LOCK = RLock()
ERRORS = (exiv2.Exiv2Error, RuntimeError, ValueError, OverflowError, IndexError)  # what damaged metadata raises

# The tags of a first directory that describe the photo and not its pixels.
_DESCRIPTIVE = {269, 270, 271, 272, 306, 315, 18246, 18249, 33432, *range(40091, 40096)}
_POINTERS = {33723, Tag.ExifOffset, Tag.GPSInfo, Tag.DNGPrivateData}  # the first is IPTC
# EXIF tags that many DNGs keep in the first directory, where editors do not all look.
_MISPLACED = {33434, 33437, 34850, 34855, 36867, *range(37377, 37387), 41989, *range(42032, 42038)}
_PIXEL_GROUPS = ("Image", "SubImage", "SubThumb", "Thumbnail", "NikonPreview", "PanasonicRaw", "SamsungPreview")
_STALE = ("Exif.Photo.CFAPattern", "Exif.Photo.PixelXDimension", "Exif.Photo.PixelYDimension")


@contextmanager
def open_image(data: bytes | np.ndarray) -> Iterator[exiv2.Image]:
    """Read a file's metadata under the exiv2 lock. Takes the content, because exiv2 cannot encode every path."""
    with _LOCK:
        image = exiv2.ImageFactory.open(data)
        image.readMetadata()
        if image.imageType() == exiv2.ImageType.crw:
            _repair_long_exposure(image.exifData())
        yield image


def encode_image(image: exiv2.Image) -> memoryview:
    image.writeMetadata()
    data = np.array(image.data(), np.uint8).data  # numpy lets other threads run while it copies, and `bytes` does not
    # A PNG's chunks have checksums, and cannot be patched.
    if image.imageType() != exiv2.ImageType.png and _get_text(_find_datum(image.exifData(), Tag.Make))[:7] == "OLYMPUS":
        maker_notes.restore_olympus_header(data)
    return data


def _repair_long_exposure(exif: exiv2.ExifData) -> None:
    """exiv2 reads a CRW's signed shutter value as unsigned, which makes every long exposure 1 s."""
    key = "Exif.CanonSi.ShutterSpeedValue"
    if key in exif and (value := exif[key].toInt64() % 65536) >= 32768:
        exif["Exif.Photo.ExposureTime"] = _format_fraction(2 ** min((65536 - value) / 32, 12))


def _get_text(datum: exiv2.Exifdatum | None) -> str:
    """Bytes that are not UTF-8 arrive as surrogates, which could be neither printed nor saved."""
    return datum.toString().encode(errors="replace").decode().strip() if datum else ""


def _find_datum(exif: exiv2.ExifData, *tags: int) -> exiv2.Exifdatum | None:
    """Look `tags` up by number, because exiv2 names a tag only in the directory where it belongs."""
    keys = (f"Exif.{group}.{tag:#06x}" for tag in tags for group in ("Photo", "Image"))
    return next((exif[key] for key in keys if key in exif and exif[key].count()), None)


def _get_positive(datum: exiv2.Exifdatum | None) -> float | None:
    numerator, denominator = datum.toRational(0) if datum else (0, 0)
    return numerator / denominator if numerator > 0 and denominator > 0 else None


def parse_capture_metadata(exif: exiv2.ExifData) -> CaptureMetadata:
    iso = _get_positive(_find_datum(exif, Tag.ISOSpeedRatings))
    if iso in (None, 65535):  # the tag's maximum
        extended_iso = _get_positive(_find_datum(exif, Tag.RecommendedExposureIndex, Tag.ISOSpeed))
        iso = extended_iso or _get_maker_iso(exif) or iso
    return CaptureMetadata(
        make=_get_text(_find_datum(exif, Tag.Make)),
        model=_get_text(_find_datum(exif, Tag.Model, Tag.UniqueCameraModel)),
        serial=_get_text(_find_datum(exif, Tag.BodySerialNumber, Tag.CameraSerialNumber) or exiv2.serialNumber(exif)),
        lens=_get_text(_find_datum(exif, Tag.LensModel)).strip("-") or _get_maker_lens(exif),
        iso=round(iso) if iso else None,
        seconds=_get_positive(_find_datum(exif, Tag.ExposureTime)),
        aperture=_get_positive(_find_datum(exif, Tag.FNumber)),
        taken=_get_text(_find_datum(exif, Tag.DateTimeOriginal, Tag.DateTime)),
    )


def _format_datum(datum: exiv2.Exifdatum | None, exif: exiv2.ExifData) -> str:
    """Return exiv2's interpretation of a maker note value."""
    return datum.print(exif).encode(errors="replace").decode().strip() if datum else ""


def _get_maker_iso(exif: exiv2.ExifData) -> int | None:
    printed = _format_datum(exiv2.isoSpeed(exif), exif)
    return int(printed) if printed.isdecimal() else None


def _get_maker_lens(exif: exiv2.ExifData) -> str:
    name = _format_datum(exiv2.lensName(exif), exif)
    return name if "mm" in name else ""  # otherwise a code that exiv2 does not know


def _encode_one_pixel_tiff(order: str) -> bytes:
    writer = TiffWriter(file := io.BytesIO(), b"MM\0*\0\0\0\0" if order == ">" else b"")
    tags = {Tag.ImageWidth: 1, Tag.ImageLength: 1, Tag.BitsPerSample: 8, Tag.PhotometricInterpretation: 1}
    # exiv2 moves the strip behind the metadata and keeps its offset's type, so a SHORT would limit that to 64 KB.
    strip = {Tag.StripOffsets: writer.add(b"\0\0"), Tag.StripByteCounts: 1}
    writer.finish(make_fields(FieldType.SHORT, tags) | make_fields(FieldType.LONG, strip))
    return file.getvalue()


def copy_description(source: exiv2.Image, target: exiv2.Image) -> None:
    """Copy the descriptive EXIF and IPTC of `source` to `target`, without the tags of its pixel layout."""
    source_exif, exif = source.exifData(), target.exifData()
    for datum in source_exif:
        group = datum.groupName()
        if group == "Image" and datum.tag() in _MISPLACED:
            key = exiv2.ExifKey(datum.tag(), "Photo")
            if key.key() not in source_exif:
                exif.add(key, datum.value())
        elif group == "Image" and datum.tag() in _DESCRIPTIVE:
            exif[datum.key()] = datum.value()
        elif not group.startswith((*_PIXEL_GROUPS, "PentaxDng")) and datum.key() not in _STALE:
            exif.add(datum)
    target.setIptcData(source.iptcData())


def pack_exif(source: exiv2.Image | None, metadata: CaptureMetadata) -> bytes:
    """Encode a one-pixel TIFF with the descriptive tags of `source`, completed from `metadata`."""
    # Some maker notes have no byte order but their file's.
    order = ">" if source is not None and source.byteOrder() == exiv2.ByteOrder.bigEndian else "<"
    with open_image(_encode_one_pixel_tiff(order)) as image:
        if source is not None:
            copy_description(source, image)
            _copy_private_data(source, image.exifData())
            _copy_noise_profile(source.exifData(), image.exifData())
        _add_missing_tags(image.exifData(), metadata)
        return encode_image(image).tobytes()


def _copy_private_data(source: exiv2.Image, target: exiv2.ExifData) -> None:
    if private := maker_notes.build_private_data(source):
        value = exiv2.DataValue(private, exiv2.ByteOrder.littleEndian, exiv2.TypeId.unsignedByte)
        target.add(exiv2.ExifKey("Exif.Image.DNGPrivateData"), value)
    # TIFF, JPEG and PNG results get no DNGPrivateData, which is the only record of a Pentax's lens.
    if "Exif.PentaxDng.LensType" in source.exifData() and (lens := parse_capture_metadata(source.exifData()).lens):
        target["Exif.Photo.LensModel"] = lens


def _copy_noise_profile(source: exiv2.ExifData, target: exiv2.ExifData) -> None:
    """For `read_noise_profile` only: no result gets this tag, which denoising invalidates."""
    for group in ("SubImage1", "SubImage2", "SubImage3", "Image"):
        if (key := f"Exif.{group}.NoiseProfile") in source:
            target.add(exiv2.ExifKey("Exif.Image.NoiseProfile"), source[key].value())
            return


def read_noise_profile(frame: Frame) -> np.ndarray | None:
    """Return a DNG source's NoiseProfile as (1 or colours, 2) rows of (scale, offset), or None.

    The variance is `scale * signal + offset`, with the signal from 0 at black to 1 at the file's own WhiteLevel.
    """
    directories = read_directories(io.BytesIO(frame.passthrough.exif))
    values = get_numbers(directories[0] if directories else {}, Tag.NoiseProfile)
    is_valid = len(values) in (2, 2 * len(frame.colours)) and np.isfinite(values).all()
    return values.reshape(-1, 2) if is_valid else None


def read_numbers(packed: bytes, keys: Sequence[str]) -> list[np.ndarray]:
    """Return the values in `packed` of each of exiv2's `keys`. A missing or unreadable tag has none."""
    values = {}
    with suppress(*ERRORS), open_image(packed) as image:
        exif = image.exifData()
        found = {key: exif[key] for key in keys if key in exif}
        values = {key: [datum.toFloat(index) for index in range(datum.count())] for key, datum in found.items()}
    return [np.array(values.get(key, [])) for key in keys]


def _add_missing_tags(exif: exiv2.ExifData, metadata: CaptureMetadata) -> None:
    values = {
        "Exif.Image.Make": metadata.make,
        "Exif.Image.Model": metadata.make and metadata.model,
        "Exif.Photo.BodySerialNumber": metadata.serial,
        "Exif.Photo.LensModel": metadata.lens,
        "Exif.Photo.ISOSpeedRatings": metadata.iso and str(min(metadata.iso, 65535)),
        "Exif.Photo.RecommendedExposureIndex": metadata.iso and metadata.iso > 65535 and str(metadata.iso),
        "Exif.Photo.ExposureTime": metadata.seconds and _format_fraction(metadata.seconds),
        "Exif.Photo.FNumber": metadata.aperture and _format_fraction(round(metadata.aperture, 2)),
        "Exif.Photo.DateTimeOriginal": metadata.taken,
    }
    for key, value in values.items():
        if value and key not in exif:
            exif[key] = value


def _format_fraction(value: float) -> str:
    return "{}/{}".format(*Fraction(value).limit_denominator(100_000).as_integer_ratio())


def has_exif(image: exiv2.Image) -> bool:
    """False if the EXIF directory is missing, or so damaged that exiv2 skipped it silently."""
    return any(datum.groupName() == "Photo" for datum in image.exifData())


def get_description_tags(packed: bytes) -> Directory:
    """Return the IFD0 tags that give a TIFF which starts with `packed` the same metadata."""
    first = read_directories(io.BytesIO(packed))[0]
    return {tag: field for tag, field in first.items() if tag in _DESCRIPTIVE | _POINTERS}
