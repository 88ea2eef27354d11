import os
import stat
import sys
from pathlib import Path
from xml.etree.ElementTree import canonicalize

import pytest

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.raw.ratings import REJECTED, Rating, read_rating, read_ratings, write_rating, write_ratings
from tests.builders import make_dng, make_frame, save_dng
from tests.raw.test_metadata import make_sidecar, read_all_tags

PICK = 'xmlns:dm="http://ns.adobe.com/xmp/1.0/DynamicMedia/" dm:pick="-1" xmp:Rating="4"'
LABELS = "<darktable:colorlabels><rdf:Seq><rdf:li>4</rdf:li><rdf:li>0</rdf:li></rdf:Seq></darktable:colorlabels>"
EDITS = """<!-- a comment -->
<dc:title><rdf:Alt><rdf:li xml:lang="x-default">夜 &amp; a&#13;b</rdf:li></rdf:Alt></dc:title>
<darktable:history><rdf:Seq><rdf:li darktable:operation="exposure" darktable:name="a&#10;b"/></rdf:Seq>
</darktable:history><crs:Look><rdf:Description xmp:Rating="1"><xmp:Rating>1</xmp:Rating></rdf:Description></crs:Look>"""


@pytest.fixture
def source(tmp_path):
    return make_dng(tmp_path / "a.dng")


@pytest.mark.parametrize(
    ("name", "sidecar", "expected"),
    [
        ("a.xmp", make_sidecar('xmp:Rating="3" xmp:Label="Green"'), Rating(3, ("green",))),
        ("A.DNG.XMP", make_sidecar('xmp:Rating="-1"', LABELS), Rating(REJECTED, ("red", "purple"))),
        ("a.xmp", make_sidecar('xmp:Label="To Do"', "<xmp:Rating> 4.0 </xmp:Rating>"), Rating(4, ("To Do",))),
        ("a.xmp", make_sidecar(PICK), Rating(REJECTED)),
        ("a.xmp", make_sidecar('xmp:Rating="nan"'), Rating()),
        ("a.xmp", make_sidecar('xmp:Rating="3" photoshop:SidecarForExtension="JPG"'), Rating()),
        ("a.xmp", b"<broken", Rating()),
    ],
)
def test_read_rating_parses_sidecar(source, name, sidecar, expected):
    source.with_name(name).write_bytes(sidecar)
    assert read_rating(source) == expected


def test_read_rating_prefers_sidecar_to_embedded_xmp(tmp_path):
    source = save_dng(make_frame(), tmp_path / "a.dng", tags={700: (1, make_sidecar('xmp:Rating="2"'))})
    content = source.read_bytes()
    assert read_rating(source).stars == 2
    write_rating(source, 0)
    assert read_rating(source).stars == 0
    assert source.read_bytes() == content


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("attributes", "elements"), [('xmp:Rating="{}"', ""), ("", "<xmp:Rating>{}</xmp:Rating>")])
def test_write_rating_changes_only_the_rating(source, attributes, elements, encoding):
    def build_sidecar(stars):
        return make_sidecar(attributes.format(stars), elements.format(stars) + EDITS).decode()

    (sidecar := source.with_suffix(".xmp")).write_bytes(build_sidecar(2).encode(encoding))
    write_rating(source, 5)
    assert canonicalize(from_file=sidecar, with_comments=True) == canonicalize(build_sidecar(5), with_comments=True)


@pytest.mark.parametrize("stars", [REJECTED, 0, 5])
@pytest.mark.parametrize("sidecar", [None, b"", make_sidecar('xmp:Label="Red"'), make_sidecar(PICK)], ids=range(4))
def test_write_rating_is_read_by_exiv2(source, sidecar, stars):
    if sidecar is not None:
        source.with_suffix(".xmp").write_bytes(sidecar)
    write_rating(source, stars)
    assert read_rating(source).stars == stars
    assert read_all_tags(source.with_suffix(".xmp"))["Xmp.xmp.Rating"] == str(stars)
    assert sorted(path.name for path in source.parent.iterdir()) == ["a.dng", "a.xmp"]


def test_write_rating_updates_both_namings(source):
    paths = [source.with_name(name) for name in ("a.xmp", "a.dng.xmp")]
    for path in paths:
        path.write_bytes(make_sidecar('xmp:Rating="1"'))
    write_rating(source, 4)
    assert [read_all_tags(path)["Xmp.xmp.Rating"] for path in paths] == ["4", "4"]


def test_write_ratings_separates_files_with_one_stem(source):
    sibling = make_dng(source.with_suffix(".nef"))
    assert write_ratings([source, sibling], 2) == {}
    write_rating(sibling, 5)
    assert [rating.stars for rating in read_ratings([source, sibling])] == [2, 5]


@pytest.mark.parametrize("content", [b"<broken", b"<notes>not XMP</notes>"])
def test_write_ratings_keeps_unusable_sidecar(source, content):
    source.with_suffix(".xmp").write_bytes(content)
    error = write_ratings([source], 3)[source]
    assert isinstance(error, UserError)
    assert "a.xmp" in str(error)
    assert source.with_suffix(".xmp").read_bytes() == content


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes and symlinks")
def test_write_rating_keeps_mode_and_symlink(source):
    (target := source.with_name("target")).write_bytes(make_sidecar())
    target.chmod(0o660)
    source.with_suffix(".xmp").symlink_to(target)
    write_rating(source, 3)
    assert source.with_suffix(".xmp").is_symlink()
    assert (read_rating(source).stars, stat.S_IMODE(target.stat().st_mode)) == (3, 0o660)


def test_read_ratings_lists_directory_once(tmp_path, monkeypatch):
    listed = []
    monkeypatch.setattr(Path, "iterdir", lambda path: listed.append(path) or map(path.joinpath, os.listdir(path)))  # noqa: PTH208
    assert list(read_ratings(tmp_path / f"{index}.nef" for index in range(5))) == [Rating()] * 5
    assert listed == [tmp_path]
