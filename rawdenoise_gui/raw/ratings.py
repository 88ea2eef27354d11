"""Stars, rejects and colour labels: read from sidecars and embedded metadata, and written to sidecars."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from xml.dom import XMLNS_NAMESPACE, minidom

from rawdenoise_gui.atomic import atomic_path
from rawdenoise_gui.errors import UserError
from rawdenoise_gui.raw import exif, xmp
from rawdenoise_gui.raw.container import read_without_sensor_data
from rawdenoise_gui.raw.sidecars import SidecarCache, find_sidecars, sidecar_cache
from rawdenoise_gui.raw.tags import Tag
from rawdenoise_gui.raw.tiff import get_integer, read_directories

REJECTED = -1
COLOUR_LABELS = ("red", "yellow", "green", "blue", "purple")  # in the order of darktable's numbers

_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_XMP = "http://ns.adobe.com/xap/1.0/"
_DYNAMIC_MEDIA = "http://ns.adobe.com/xmp/1.0/DynamicMedia/"
_RATING, _LABEL = f"{{{_XMP}}}Rating", f"{{{_XMP}}}Label"
_PICK = f"{{{_DYNAMIC_MEDIA}}}pick"  # Lightroom's flag: -1 is rejected, whatever the stars
_DARKTABLE_LABELS = "{http://darktable.sf.net/}colorlabels"
_EXIF_RATING_TAG = 18246


class Rating(NamedTuple):
    stars: int = 0  # 0 to 5, or REJECTED
    labels: tuple[str, ...] = ()  # of COLOUR_LABELS, or the text of a custom label


def read_rating(source: Path) -> Rating:
    """The newest sidecar wins, and the file is opened only if no sidecar has a rating. Skips what is unreadable."""
    properties: xmp.Properties = {}
    with suppress(OSError):
        for path in find_sidecars(source):
            with suppress(OSError, ValueError):
                if xmp.is_sidecar_for(sidecar := xmp.read_sidecar(path), source):
                    properties |= sidecar
    exif_stars = 0
    if _RATING not in properties and source.is_file():  # reading a FIFO or a device would block
        with suppress(OSError, *exif.ERRORS):
            packet, exif_stars = _read_embedded(source)
            properties = xmp.parse_packet(packet) | properties
    stars = REJECTED if _get_integer(properties, _PICK, 0) < 0 else _get_integer(properties, _RATING, exif_stars)
    return Rating(min(max(stars, REJECTED), 5), _get_labels(properties))


def read_ratings(sources: Iterable[Path]) -> Iterator[Rating]:
    """As `read_rating` for each of `sources`, but each directory is listed once."""
    cache: SidecarCache = {}
    for source in sources:
        with sidecar_cache.set(cache):
            rating = read_rating(source)
        yield rating


def write_rating(source: Path, stars: int) -> None:
    """Set `stars` (0 to 5, or REJECTED) in each sidecar of `source`, or in a new one. All else in them is kept.

    Raises UserError, before any write, if a sidecar is damaged or read-only; or OSError.
    """
    if not REJECTED <= stars <= 5:
        raise ValueError(f"expected stars from {REJECTED} to 5, got {stars}")
    source_stat, found = source.stat(), find_sidecars(source)
    sidecars = [path for path in found if _is_own_sidecar(path, source)]
    for path in map(Path.resolve, sidecars):  # the oldest first, so that the newest stays the newest
        with atomic_path(path, sources=[path.stat()]) as partial:
            partial.write_bytes(_set_rating(path.read_bytes(), stars))
            with suppress(OSError):  # a memory card has no modes
                shutil.copymode(path, partial)
    if not sidecars:
        path = source.with_name(f"{source.name if found else source.stem}.xmp")  # what was found is another file's
        with atomic_path(path, overwrite=False, sources=[source_stat]) as partial:
            partial.write_bytes(_set_rating(xmp.create_sidecar(source), stars))


def write_ratings(sources: Iterable[Path], stars: int) -> dict[Path, Exception]:
    """As `write_rating` for each of `sources`, but each directory is listed once. Return the failures."""
    failures: dict[Path, Exception] = {}
    with sidecar_cache.set({}):
        for source in sources:
            try:
                write_rating(source, stars)
            except (UserError, OSError) as error:
                failures[source] = error
    return failures


def _read_embedded(source: Path) -> tuple[bytes, int]:
    """Return the XMP packet, and the stars of the EXIF."""
    with source.open("rb") as file:
        is_rw2, directories = file.read(4) == b"IIU\0", read_directories(file)
    if directories and not is_rw2:  # much faster than exiv2; an RW2 has its metadata in its preview
        first = directories[0]
        return first[Tag.XMLPacket].data if Tag.XMLPacket in first else b"", get_integer(first, _EXIF_RATING_TAG)
    with exif.open_image(read_without_sensor_data(source)) as image:
        tags, packet = image.exifData(), image.xmpPacket().encode(errors="surrogateescape")
        keys = ("Exif.Image.Rating", "Exif.Fujifilm.Rating")
        return packet, next((tags[key].toInt64() for key in keys if key in tags), 0)


def _get_integer(properties: xmp.Properties, name: str, default: int) -> int:
    try:
        return round(float(properties[name].text or ""))
    except KeyError, ValueError, OverflowError:
        return default


def _get_labels(properties: xmp.Properties) -> tuple[str, ...]:
    numbers = (
        {text.strip() for text in properties[_DARKTABLE_LABELS].itertext()} if _DARKTABLE_LABELS in properties else ()
    )
    labels = [label for number, label in enumerate(COLOUR_LABELS) if str(number) in numbers]
    if _LABEL in properties and (text := (properties[_LABEL].text or "").strip()):
        labels.append(text.lower() if text.lower() in COLOUR_LABELS else text)
    return tuple(dict.fromkeys(labels))


def _is_own_sidecar(path: Path, source: Path) -> bool:
    """Raise UserError if `path` may belong to `source` and cannot be updated."""
    try:
        properties = xmp.read_sidecar(path)
        if not xmp.is_sidecar_for(properties, source):
            return False
        if not os.access(path, os.W_OK):
            raise ValueError("is read-only")
        _set_rating(path.read_bytes(), 0)
    except ValueError as error:
        raise UserError(f"the sidecar {path.name} {error}, so the rating was not saved") from error
    return True


def _set_rating(packet: bytes, stars: int) -> bytes:
    """Return `packet` as UTF-8 with the rating set. Unlike ElementTree, minidom keeps comments and prefixes."""
    document = minidom.parseString(xmp.strip_padding(packet) or xmp.serialise_packet({}))
    roots = document.getElementsByTagNameNS(_RDF, "RDF")
    if not roots:
        raise ValueError("is not XMP")
    descriptions = [node for root in roots for node in root.childNodes if isinstance(node, minidom.Element)]
    if not descriptions:
        descriptions = [roots[0].appendChild(document.createElementNS(_RDF, f"{roots[0].prefix}:Description"))]
    ratings = list(_find_value_nodes(descriptions, _XMP, "Rating"))
    for node in ratings:
        node.nodeValue = str(stars)
    if not ratings:
        rating = descriptions[0].appendChild(document.createElementNS(_XMP, "xmp:Rating"))
        rating.setAttributeNS(XMLNS_NAMESPACE, "xmlns:xmp", _XMP)
        rating.appendChild(document.createTextNode(str(stars)))
    for node in _find_value_nodes(descriptions, _DYNAMIC_MEDIA, "pick"):
        if stars == REJECTED or (node.nodeValue or "").strip() == "-1":
            node.nodeValue = str(min(stars, 0))
    # A carriage return can only come from a character reference, and a parser would drop a literal one.
    text = "\n".join(node.toxml() for node in document.childNodes).replace("\r", "&#13;")
    declaration = '<?xml version="1.0" encoding="UTF-8"?>\n' if document.version else ""
    return f"{declaration}{text}\n".encode()


def _find_value_nodes(
    descriptions: list[minidom.Element], namespace: str, name: str
) -> Iterator[minidom.Attr | minidom.Text]:
    """Yield the attribute or the text node of each occurrence of a simple top-level property."""
    for description in descriptions:
        if attribute := description.getAttributeNodeNS(namespace, name):
            yield attribute
        for element in description.getElementsByTagNameNS(namespace, name):
            if element.parentNode is description:
                text = minidom.Text()
                text.data = "".join(node.data for node in element.childNodes if isinstance(node, minidom.Text))
                element.childNodes[:] = [text]
                yield text
