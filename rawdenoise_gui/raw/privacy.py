"""Removing the location and the serial numbers from the metadata that a frame passes on to its result."""

import re
from dataclasses import replace
from xml.etree.ElementTree import Element

from rawdenoise_gui.raw import exif, xmp
from rawdenoise_gui.raw.frame import CaptureMetadata, Frame
from rawdenoise_gui.raw.tags import Tag

# These match the names of EXIF tags, IPTC records and XMP properties, in any namespace.
_LOCATION_NAMES = r"gps|latitude|longt?itude|altitude|location|^(city|state|province|country)|geotag"
# Some cameras derive ImageUniqueID from their serial number.
_SERIAL_NAMES = r"serial|ImageUniqueID|CameraID"
# Maker notes hold both kinds, partly encrypted or undocumented, so they are removed whole.
_MAKER_NOTE_NAMES = r"MakerNote"
_STANDARD_GROUPS = ("Image", "Photo", "Iop", "GPSInfo")
_DNG_MAKER_NOTE_TAGS = {50740, 50741}  # DNGPrivateData and MakerNoteSafety


def strip_metadata(frame: Frame, *, location: bool, serials: bool) -> Frame:
    """Return `frame` without the `location` or the `serials` in its EXIF, IPTC, XMP and DNG tags."""
    if not (location or serials):
        return frame
    names = [_MAKER_NOTE_NAMES] + [_LOCATION_NAMES] * location + [_SERIAL_NAMES] * serials
    pattern, passthrough = re.compile("|".join(names), re.IGNORECASE), frame.passthrough
    metadata = replace(frame.metadata, serial="") if serials else frame.metadata
    dropped_tags = _DNG_MAKER_NOTE_TAGS | ({Tag.CameraSerialNumber} if serials else set())
    passthrough = replace(
        passthrough,
        exif=passthrough.exif and _strip_exif(passthrough.exif, metadata, pattern),
        xmp=passthrough.xmp and _strip_xmp(passthrough.xmp, pattern),
        main_tags={tag: field for tag, field in passthrough.main_tags.items() if tag not in dropped_tags},
    )
    return replace(frame, metadata=metadata, passthrough=passthrough)


def _strip_exif(packed: bytes, metadata: CaptureMetadata, pattern: re.Pattern[str]) -> bytes:
    """Pack what remains into a new file: rewriting `packed` could leave the removed bytes in it."""
    with exif.open_image(packed) as image:
        for records in (image.exifData(), image.iptcData()):
            position = records.begin()
            while position != records.end():
                family, group, name = position.key().split(".", 2)
                is_maker_note = family == "Exif" and group not in _STANDARD_GROUPS
                # exiv2 gives an unknown tag or record a hexadecimal name, and it may hold anything.
                is_private = name.startswith("0x") or pattern.search(group) or pattern.search(name)
                if is_maker_note or (is_private and name != "SubjectLocation"):  # that one is in pixels
                    position = records.erase(position)
                else:
                    next(position)
        return exif.pack_exif(image, metadata)


def _strip_xmp(packet: bytes, pattern: re.Pattern[str]) -> bytes:
    def is_kept(qualified_name: str) -> bool:
        return not pattern.search(qualified_name.rpartition("}")[2])

    root = Element("")
    root.extend(xmp.parse_packet(packet).values())
    for element in list(root.iter()):
        element[:] = [child for child in element if is_kept(child.tag)]
        element.attrib = {name: value for name, value in element.attrib.items() if is_kept(name)}
    return xmp.serialise_packet({element.tag: element for element in root})
