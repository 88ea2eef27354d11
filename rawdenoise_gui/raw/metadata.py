"""Reading a source's metadata, and copying it to a result."""

from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from rawdenoise_gui import __version__
from rawdenoise_gui.raw import exif, xmp
from rawdenoise_gui.raw.container import read_without_sensor_data
from rawdenoise_gui.raw.frame import CaptureMetadata, Frame
from rawdenoise_gui.raw.image_files import read_xmp, write_with_xmp
from rawdenoise_gui.raw.tags import Tag
from rawdenoise_gui.raw.tiff import Directory

_MAX_EXIF_BYTES = 60_000  # what certainly fits in a JPEG segment; exiv2 applies the same limit to a PNG


def read_capture_metadata(path: Path) -> CaptureMetadata:
    """Read the EXIF without decoding pixels. Return empty fields on any error: `read_frame` reports the cause."""
    try:
        with exif.open_image(read_without_sensor_data(path)) as image:
            return exif.parse_capture_metadata(image.exifData())
    except (OSError, *exif.ERRORS):
        return CaptureMetadata()


def attach_metadata(frame: Frame, data: bytes, path: Path, main: Directory) -> Frame:
    """Add the metadata of a file and of its sidecars. `frame.metadata` supplies the missing fields.

    `data` is the file's content, and `main` its first directory if it is a TIFF.
    """
    metadata, packed, warnings = frame.metadata, b"", []
    embedded = main[Tag.XMLPacket].data if Tag.XMLPacket in main else b""
    try:
        with exif.open_image(data) as image:
            found = asdict(exif.parse_capture_metadata(image.exifData()))
            metadata = replace(metadata, **{name: value for name, value in found.items() if value})
            embedded = embedded or image.xmpPacket().encode(errors="surrogateescape")
            packed = exif.pack_exif(image, frame.metadata)
            if Tag.ExifOffset in main and not exif.has_exif(image):
                warnings.append("the EXIF is damaged, so the exposure, lens and maker notes may be missing")
    except exif.ERRORS:
        warnings.append("the EXIF cannot be read, so maker notes, GPS and IPTC are missing from the result")
    packet, xmp_warnings = xmp.merge_sidecars(embedded, path)
    return replace(
        frame,
        metadata=metadata,
        warnings=(*frame.warnings, *warnings, *xmp_warnings),
        passthrough=replace(frame.passthrough, exif=packed, xmp=packet),
    )


def get_packed_exif(frame: Frame) -> bytes:
    return frame.passthrough.exif or exif.pack_exif(None, frame.metadata)


def read_provenance(path: Path) -> dict[str, str] | None:
    """Return the provenance record of a result in any format, or None for any other file."""
    return xmp.parse_provenance(read_xmp(path))


def copy_metadata(frame: Frame, path: Path, provenance: dict[str, str], is_srgb: bool = True) -> tuple[str, ...]:
    """Rewrite the upright TIFF, JPEG or PNG at `path` with the frame's metadata. Return warnings."""
    data, packed = path.read_bytes(), get_packed_exif(frame)
    try:
        result = _embed_exif(data, packed, is_srgb)
        # exiv2 silently drops the largest tags to make the rest fit.
        is_whole = len(packed) < _MAX_EXIF_BYTES or _list_exif_keys(packed) <= _list_exif_keys(result)
    except exif.ERRORS:
        result, is_whole = _embed_exif(data, exif.pack_exif(None, frame.metadata), is_srgb), False
    write_with_xmp(path, result, xmp.set_provenance(xmp.filter_for_developed(frame.passthrough.xmp), provenance))
    return () if is_whole else ("the EXIF does not fit in this format, so maker notes or other tags are missing",)


def _list_exif_keys(data: bytes | memoryview) -> set[str]:
    with exif.open_image(np.frombuffer(data, np.uint8)) as image:
        return {datum.key() for datum in image.exifData() if datum.groupName() != "Image"}


def _embed_exif(data: bytes, packed: bytes, is_srgb: bool) -> memoryview:
    with exif.open_image(packed) as source, exif.open_image(data) as image:
        exif.copy_description(source, image)
        tags = image.exifData()
        tags["Exif.Image.Orientation"] = "1"
        tags["Exif.Image.Software"] = f"RawDenoise {__version__}"
        tags["Exif.Photo.ColorSpace"] = "1" if is_srgb else "65535"  # 65535 defers to the ICC profile
        if "Exif.Photo.ExifVersion" not in tags:
            tags["Exif.Photo.ExifVersion"] = "48 50 51 48"  # "0230"
        tags["Exif.Iop.InteroperabilityIndex"] = "R98"
        if not is_srgb:  # some readers trust this tag over the profile
            del tags["Exif.Iop.InteroperabilityIndex"]
        return exif.encode_image(image)
