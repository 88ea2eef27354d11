"""Mutated XMP gives a warning or a readable result, never an exception. Set FUZZ_SECONDS for a longer run."""

import itertools
import os
import random
import time
from xml.etree import ElementTree

from rawdenoise_gui.raw import xmp

PROVENANCE = {"model": "test"}
PACKET = b"""<?xml version="1.0" encoding="utf-8"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmlns:dc="http://purl.org/dc/elements/1.1/"
 xmlns:crs="http://ns.adobe.com/camera-raw-settings/1.0/" xmlns:photoshop="http://ns.adobe.com/photoshop/1.0/"
 xmlns:ours="urn:rawdenoise:xmp:1" xmp:Rating="4" photoshop:SidecarForExtension="NEF">
<dc:subject><rdf:Bag><rdf:li xml:lang="en">a &amp; b</rdf:li><rdf:li>c</rdf:li></rdf:Bag></dc:subject>
<crs:Masks><rdf:Seq><rdf:li><rdf:Description crs:What="Radial"/></rdf:li></rdf:Seq></crs:Masks>
<ours:Provenance>{"model": "old"}</ours:Provenance>
</rdf:Description></rdf:RDF></x:xmpmeta>"""
ELEMENTS = [b"<a/>", b"text", b"[", b"<![CDATA[<]]>", b"<!--c-->", b"<?p i?>", b"&#13;", b"&#x1F600;", b"<rdf:RDF/>"]
ATTRIBUTES = [b' xmlns="u"', b' xmlns=""', b' xmlns:ns0="v"', b' xmlns:rdf="w"', b' xmlns:x="y"', b' xml:space="x"']
ENCODINGS = [b"utf-16", b"latin-1", b"shift_jis", b"rot13", b"idna", b"none"]


def mutate(rng, packet):
    """Most mutations keep the XML well-formed, so that they reach the code behind the parser."""
    tag_end = rng.choice([index for index, byte in enumerate(packet[:2000]) if byte == ord(">")] or [0])
    before, after = packet[: tag_end + 1], packet[tag_end + 1 :]
    start, count = rng.randrange(len(packet) + 1), rng.choice([1, 1, 2, 99, 101, 1500])
    match rng.randrange(9):
        case 0:
            return packet[:start] + rng.randbytes(rng.randrange(3)) + packet[start + rng.randrange(20) :]
        case 1:
            return packet.replace(b"utf-8", rng.choice(ENCODINGS))
        case 2:
            return packet.decode(errors="replace").replace("utf-8", "utf-16").encode("utf-16")
        case 3:
            return before + b"<dc:n>" * count + b"</dc:n>" * count + after
        case 4:
            return (
                before
                + b"".join(b'<p%d:e xmlns:p%d="u%d"/>' % ((rng.randrange(300),) * 3) for _ in range(count))
                + after
            )
        case 5 | 6:
            return packet[:tag_end] + rng.choice(ATTRIBUTES) + packet[tag_end:]
        case _:
            return before + rng.choice(ELEMENTS) * count + after


def test_mutated_xmp_is_merged_or_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(ElementTree, "_namespace_map", dict(ElementTree._namespace_map))
    monkeypatch.setattr(ElementTree.register_namespace, "_namespace_map", ElementTree._namespace_map)
    deadline, accepted_count = time.monotonic() + float(os.environ.get("FUZZ_SECONDS", 0)), 0
    for seed in itertools.takewhile(lambda seed: seed < 300 or time.monotonic() < deadline, itertools.count()):
        rng, packet = random.Random(seed), PACKET
        for _ in range(rng.randint(1, 3)):
            packet = mutate(rng, packet)
        (tmp_path / "a.xmp").write_bytes(packet)
        assert isinstance(xmp.parse_provenance(packet), dict | None), seed
        merged, warnings = xmp.merge_sidecars(packet if seed % 2 else b"", tmp_path / "a.nef")
        accepted_count += not warnings
        assert xmp.parse_provenance(xmp.set_provenance(merged, PROVENANCE)) == PROVENANCE, seed
        developed = xmp.set_provenance(xmp.filter_for_developed(merged), PROVENANCE)
        standard, _, _ = xmp.split_extended(developed, 1000)
        assert len(standard) <= 1000 and xmp.parse_provenance(standard) == PROVENANCE, seed
    print(f"{seed + 1} cases, {accepted_count} accepted")
    assert accepted_count > seed / 4
