"""XMP: merging a source's packet with its sidecars, and recording what made a result.

exiv2 is not used for this, because it rewrites nested edits such as Camera Raw's masks and refuses some.
"""

import contextlib
import hashlib
import io
import json
from bisect import bisect_right
from itertools import islice
from pathlib import Path
from threading import Lock
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import msgspec

from rawdenoise_gui.raw.sidecars import find_sidecars

MAX_DEPTH = 100  # of the elements in one property; ElementTree serialises recursively
MAX_SIDECAR_BYTES = 32_000_000
_MAX_PREFIX_COUNT = 200  # registering one takes time in proportion to those registered; the rest get generated names

_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_NAMESPACE = "urn:rawdenoise:xmp:1"
_PROVENANCE = f"{{{_NAMESPACE}}}Provenance"
_CAMERA_RAW = "{http://ns.adobe.com/camera-raw-settings/1.0/}"
_DARKTABLE = "{http://darktable.sf.net/}"
_SIDECAR_FOR = "{http://ns.adobe.com/photoshop/1.0/}SidecarForExtension"
_ORIENTATION = "{http://ns.adobe.com/tiff/1.0/}Orientation"
_SOURCE_ONLY_PROPERTIES = (_SIDECAR_FOR, _CAMERA_RAW + "RawFileName", "{http://purl.org/dc/elements/1.1/}format")
_XMP_NOTE = "http://ns.adobe.com/xmp/note/"
_HAS_EXTENDED = f"{{{_XMP_NOTE}}}HasExtendedXMP"
_PACKET_HEADER = b'<?xpacket begin="\xef\xbb\xbf" id="W5M0MpCehiHzreSzNTczkc9d"?>'
_PACKET_TRAILER = b'<?xpacket end="w"?>'

_PREFIX_LOCK = Lock()  # ElementTree's table of namespace prefixes is global
ElementTree.register_namespace("x", "adobe:ns:meta/")
ElementTree.register_namespace("photoshop", "http://ns.adobe.com/photoshop/1.0/")
ElementTree.register_namespace("xmpNote", _XMP_NOTE)
ElementTree.register_namespace("rawdenoise", _NAMESPACE)

type Properties = dict[str, Element]  # top-level properties by qualified name


def strip_padding(packet: bytes) -> bytes:
    return packet if packet.startswith((b"\xff\xfe", b"\xfe\xff")) else packet.strip(b"\0 \t\r\n")


def parse_packet(packet: bytes) -> Properties:
    """Raise `ValueError` for an unusable packet, with a message such as "is damaged"."""
    packet = strip_padding(packet)
    if not packet:
        return {}
    packet = packet.replace(f"{_NAMESPACE}/".encode(), _NAMESPACE.encode())  # editors built on exiv2 append the slash
    try:
        namespaces = dict.fromkeys(item for _, item in ElementTree.iterparse(io.BytesIO(packet), events=("start-ns",)))
        for prefix, uri in islice(namespaces, _MAX_PREFIX_COUNT):
            if prefix:
                with _PREFIX_LOCK, contextlib.suppress(ValueError):  # ElementTree reserves some prefixes
                    ElementTree.register_namespace(prefix, uri)
        root = ElementTree.fromstring(packet)
    except (ElementTree.ParseError, LookupError, ValueError) as error:  # the last two for an unknown encoding
        raise ValueError("is damaged") from error
    properties = {}
    for description in (child for rdf in root.iter(_RDF + "RDF") for child in rdf):
        for name, value in description.attrib.items():
            if name.startswith("{") and not name.startswith((_RDF, "{http://www.w3.org/XML/")):
                properties[name] = _create_property(name, value)
        properties |= {child.tag: child for child in description}
    level = list(properties.values())
    for _ in range(MAX_DEPTH):
        level = [child for element in level for child in element]
    if level:
        raise ValueError(f"is nested more than {MAX_DEPTH} levels deep")
    return properties


def read_sidecar(path: Path) -> Properties:
    """Raises OSError, or `ValueError` as `parse_packet` does."""
    if not path.is_file():  # reading a FIFO or a device would block
        raise ValueError("is not a regular file")
    if path.stat().st_size > MAX_SIDECAR_BYTES:
        raise ValueError(f"is larger than {MAX_SIDECAR_BYTES // 10**6} MB")
    return parse_packet(path.read_bytes())


def is_sidecar_for(sidecar: Properties, source: Path) -> bool:
    """Return False if `sidecar` states that it belongs to a file with another suffix."""
    extension = sidecar[_SIDECAR_FOR].text if _SIDECAR_FOR in sidecar else None
    return not extension or f".{extension}".casefold() == source.suffix.casefold()


def create_sidecar(source: Path) -> bytes:
    """Return a packet that states only the suffix of `source`, so that no other file with its stem takes it."""
    return serialise_packet({_SIDECAR_FOR: _create_property(_SIDECAR_FOR, source.suffix[1:].upper())})


def _create_property(name: str, value: str) -> Element:
    element = Element(name)
    element.text = value
    return element


def serialise_packet(properties: Properties) -> bytes:
    root = Element("{adobe:ns:meta/}xmpmeta")
    rdf = ElementTree.SubElement(root, _RDF + "RDF")
    ElementTree.SubElement(rdf, _RDF + "Description", {_RDF + "about": ""}).extend(properties.values())
    with _PREFIX_LOCK:
        return _PACKET_HEADER + ElementTree.tostring(root, "unicode").encode() + _PACKET_TRAILER


def merge_sidecars(embedded: bytes, source: Path) -> tuple[bytes, list[str]]:
    """Return one packet with the newest value of each property, and a warning for each unreadable input."""
    properties, warnings = {}, []
    try:
        properties = parse_packet(embedded)
    except ValueError as error:
        warnings.append(f"the file's XMP {error}, so its rating, keywords and edits are missing")
    try:
        for path in find_sidecars(source):
            try:
                sidecar = read_sidecar(path)
            except ValueError as error:
                warnings.append(f"the sidecar {path.name} {error}, so its rating, keywords and edits are missing")
                continue
            if is_sidecar_for(sidecar, source):
                properties |= sidecar
    except OSError as error:
        warnings.append(f"sidecars cannot be read ({error.strerror}), so ratings, keywords and edits may be missing")
    # darktable's history holds the source's black and white levels, which would ruin the result.
    kept = {
        name: value
        for name, value in properties.items()
        if name not in _SOURCE_ONLY_PROPERTIES and (not name.startswith(_DARKTABLE) or name.endswith("}colorlabels"))
    }
    return (serialise_packet(kept) if kept else b""), warnings


def filter_for_developed(packet: bytes) -> bytes:
    """Drop the orientation and the raw edits, which do not apply to a developed image."""
    dropped = (_CAMERA_RAW, _ORIENTATION, _HAS_EXTENDED)
    return serialise_packet(
        {name: value for name, value in parse_packet(packet).items() if not name.startswith(dropped)}
    )


def split_extended(packet: bytes, max_bytes: int) -> tuple[bytes, bytes, bytes]:
    """Return a standard packet of at most `max_bytes`, the extended XMP with the largest properties, and its GUID.

    The last two are empty if `packet` fits. See part 3 of the XMP specification.
    """
    if len(packet) <= max_bytes:
        return packet, b"", b""
    items = sorted(
        parse_packet(packet).items(), key=lambda item: (item[0] != _PROVENANCE, len(ElementTree.tostring(item[1])))
    )

    def serialise_standard(count: int, guid: str = "0" * 32) -> bytes:
        return serialise_packet(dict(items[:count]) | {_HAS_EXTENDED: _create_property(_HAS_EXTENDED, guid)})

    count = bisect_right(range(1, len(items)), max_bytes, key=lambda count: len(serialise_standard(count)))
    extended = serialise_packet(dict(items[count:])).removeprefix(_PACKET_HEADER).removesuffix(_PACKET_TRAILER)
    guid = hashlib.md5(extended, usedforsecurity=False).hexdigest().upper()
    return serialise_standard(count, guid), extended, guid.encode()


def contains_properties(packet: bytes, other: bytes) -> bool:
    """Return whether `packet` has every property of `other`, with the same value."""
    properties, other_properties = (
        {*map(ElementTree.tostring, parse_packet(each).values())} for each in (packet, other)
    )
    return properties >= other_properties


def set_provenance(packet: bytes, provenance: dict[str, str]) -> bytes:
    properties = parse_packet(packet)
    properties.pop(_PROVENANCE, None)
    if provenance:
        properties[_PROVENANCE] = _create_property(_PROVENANCE, json.dumps(provenance))
    return serialise_packet(properties)


def parse_provenance(packet: bytes) -> dict[str, str] | None:
    """Return None if `packet` has no valid record."""
    try:
        # Unlike msgspec's decoder, `json` accepts the lone surrogates of a model's undecodable file name.
        return msgspec.convert(json.loads(parse_packet(packet)[_PROVENANCE].text or ""), dict[str, str])
    except ValueError, KeyError, RecursionError, msgspec.ValidationError:
        return None
