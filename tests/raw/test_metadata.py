"""EXIF, GPS, IPTC, XMP and maker notes reach the result."""

import hashlib
import os
from dataclasses import replace

import exiv2
import imageio.v3 as iio
import numpy as np
import pytest
import tifffile
from PIL import Image

from rawdenoise_gui.raw.dng import write_dng
from rawdenoise_gui.raw.frame import CaptureMetadata
from rawdenoise_gui.raw.image_files import read_xmp
from rawdenoise_gui.raw.metadata import attach_metadata, copy_metadata, read_capture_metadata, read_provenance
from rawdenoise_gui.raw.read import read_frame
from rawdenoise_gui.raw.thumbnail import read_thumbnail
from tests.builders import make_dng, make_frame, save_dng
from tests.native_files import save_raf, save_tiff_raw

EXIF = {
    "Exif.Image.Artist": "Zoë",
    "Exif.Photo.ExposureTime": "1/60",
    "Exif.Photo.ISOSpeedRatings": "6400",
    "Exif.Photo.DateTimeOriginal": "2026:01:10 20:00:00",
    "Exif.Photo.LensModel": "50mm f/1.8",
    "Exif.GPSInfo.GPSLatitude": "48/1 8/1 15/1",
    "Exif.Nikon3.Lens": "500/10 500/10 18/10 18/10",
}
IPTC = {"Iptc.Application2.Caption": "Harbour"}
XMP = {"Xmp.xmp.Rating": "2", "Xmp.xmp.Label": "Red"}


def make_sidecar(attributes="", elements=""):
    return f"""<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
      <rdf:Description rdf:about="" xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmlns:dc="http://purl.org/dc/elements/1.1/"
       xmlns:crs="http://ns.adobe.com/camera-raw-settings/1.0/" xmlns:darktable="http://darktable.sf.net/"
       xmlns:photoshop="http://ns.adobe.com/photoshop/1.0/" {attributes}>{elements}</rdf:Description>
    </rdf:RDF></x:xmpmeta>""".encode()


def read_all_tags(path):
    image = exiv2.ImageFactory.open(str(path))
    image.readMetadata()
    return {d.key(): d.toString() for store in (image.exifData(), image.iptcData(), image.xmpData()) for d in store}


@pytest.fixture
def source(tmp_path):
    return save_tiff_raw(replace(make_frame(), orientation=6), tmp_path / "Photo.NEF", exif=EXIF, iptc=IPTC, xmp=XMP)


def test_write_dng_copies_exif_iptc_and_xmp(source, convert):
    result = convert(source)
    assert (EXIF | IPTC | XMP).items() <= read_all_tags(result).items()
    assert read_capture_metadata(result) == read_capture_metadata(source) == read_frame(source).metadata
    assert read_capture_metadata(result).seconds == pytest.approx(1 / 60)


def test_write_dng_moves_exposure_tags_to_exif_directory(tmp_path, convert):
    metadata = CaptureMetadata("Testcam", "One", "42", "35mm f/2", 102400, 0.5, 2.0, "2026:01:10 20:00:00")
    source = make_dng(tmp_path / "a.dng", **vars(metadata))
    assert read_capture_metadata(source) == metadata
    assert read_capture_metadata(result := convert(source)) == metadata
    assert read_all_tags(result)["Exif.Photo.LensModel"] == "35mm f/2"


def test_write_dng_keeps_sony_lens_corrections(tmp_path, convert):
    distortion = (11, 2, 4, 14, -34)
    source = save_tiff_raw(make_frame(), tmp_path / "a.arw", "SONY", "ILCE-7M3", [(0x7037, 8, 5, distortion, True)])
    with tifffile.TiffFile(convert(source, preview=np.zeros((8, 8, 3), np.uint8))) as tiff:
        assert tiff.pages[0].pages[0].tags[0x7037].value == distortion


def test_write_dng_keeps_fujifilm_lens_corrections(tmp_path, convert):
    source = save_raf(make_frame(layout="xtrans", width=132), tmp_path / "a.raf")
    before, after = read_all_tags(source), read_all_tags(convert(source))
    for key in ("Exif.Fujifilm.GeometricDistortionParams", "Exif.Fujifilm.Quality", "Exif.Photo.ISOSpeedRatings"):
        assert after[key] == before[key]


@pytest.mark.parametrize("name", ["Photo.xmp", "photo.XMP", "Photo.NEF.xmp", "PHOTO.nef.Xmp"])
def test_merge_sidecars_copies_rating_keywords_and_edits(source, convert, name):
    keywords = "<dc:subject><rdf:Bag><rdf:li>夜</rdf:li><rdf:li>a &amp; b</rdf:li></rdf:Bag></dc:subject>"
    mask = '<crs:Masks><rdf:Seq><rdf:li><rdf:Description crs:What="Radial"/></rdf:li></rdf:Seq></crs:Masks>'
    source.with_name(name).write_bytes(make_sidecar('xmp:Rating="5" crs:Exposure2012="+0.50"', keywords + mask))
    expected = {
        "Xmp.xmp.Rating": "5",
        "Xmp.xmp.Label": "Red",
        "Xmp.dc.subject": "夜, a & b",
        "Xmp.crs.Exposure2012": "+0.50",
        "Xmp.crs.Masks[1]/crs:What": "Radial",
    }
    assert expected.items() <= read_all_tags(convert(source)).items()


def test_merge_sidecars_prefers_newest_and_drops_darktable_history(source, convert):
    source.with_name("Photo.xmp").write_bytes(make_sidecar('xmp:Rating="4"'))
    (older := source.with_name("Photo.NEF.xmp")).write_bytes(make_sidecar('xmp:Rating="1" darktable:history_end="9"'))
    os.utime(older, (1, 1))
    tags = read_all_tags(convert(source))
    assert tags["Xmp.xmp.Rating"] == "4"
    assert not any("darktable" in key for key in tags)


def test_merge_sidecars_ignores_sidecar_for_other_extension(source, convert):
    source.with_name("Photo.xmp").write_bytes(make_sidecar('xmp:Rating="5" photoshop:SidecarForExtension="CR2"'))
    assert read_all_tags(convert(source))["Xmp.xmp.Rating"] == "2"


def test_read_frame_warns_of_damaged_sidecar(source, convert):
    source.with_name("Photo.xmp").write_bytes(make_sidecar()[:90])
    (warning,) = read_frame(source).warnings
    assert "Photo.xmp" in warning
    assert read_all_tags(convert(source))["Xmp.xmp.Rating"] == "2"


def test_read_frame_warns_of_damaged_xmp(tmp_path):
    (warning,) = read_frame(save_dng(make_frame(), tmp_path / "a.dng", tags={700: (1, b"<x:xmpmeta><")})).warnings
    assert "XMP" in warning


def test_read_frame_warns_of_damaged_exif_and_decodes_pixels(source, convert):
    with tifffile.TiffFile(source) as tiff:
        entry = tiff.pages[0].tags[34665].offset
    data = source.read_bytes()
    source.write_bytes(data[: entry + 8] + b"\0\0\0\x7f" + data[entry + 12 :])
    (warning,) = read_frame(source).warnings
    assert "EXIF" in warning
    assert read_frame(convert(source)).pixels.shape == (96, 124)


def test_read_provenance_returns_latest_record_only_for_results(source, convert, tmp_path):
    provenance = {"model": 'a "<b>" & ü\n', "odd key!": ""}
    assert read_provenance(source) is None
    assert read_provenance(first := convert(source, provenance=provenance)) == provenance
    assert read_provenance(convert(first.rename(tmp_path / "first.dng"))) == {"model": "test"}


@pytest.mark.parametrize("suffix", [".tif", ".jpg", ".png"])
def test_copy_metadata_drops_orientation_and_raw_edits(source, suffix):
    source.with_suffix(".xmp").write_bytes(make_sidecar('crs:Exposure2012="+0.50"'))
    iio.imwrite(path := source.with_name("out" + suffix), np.full((20, 30, 3), 99, np.uint8))
    copy_metadata(read_frame(source), path, {"model": "test"})
    tags = read_all_tags(path)
    assert (EXIF | IPTC | XMP | {"Exif.Image.Orientation": "1"}).items() <= tags.items()
    assert "Xmp.crs.Exposure2012" not in tags
    assert read_provenance(path) == {"model": "test"}
    assert np.all(iio.imread(path) == 99)


@pytest.mark.parametrize(("tag_count", "tag_bytes"), [(30, 3000), (1, 90_000)])
def test_copy_metadata_warns_when_exif_exceeds_jpeg_segment(tmp_path, tag_count, tag_bytes):
    exif = EXIF | {f"Exif.Photo.0x{0xB000 + index:x}": "x" * tag_bytes for index in range(tag_count)}
    source = save_tiff_raw(make_frame(), tmp_path / "a.nef", exif=exif, xmp=XMP | {"Xmp.xmp.Nickname": "x" * 90_000})
    frame = read_frame(source)
    iio.imwrite(path := tmp_path / "out.jpg", np.zeros((20, 30, 3), np.uint8))
    (warning,) = copy_metadata(frame, path, {"model": "test"})
    assert "EXIF does not fit" in warning
    assert XMP.items() <= read_all_tags(path).items()
    assert read_capture_metadata(path).iso == 6400


def test_write_dng_keeps_exif_larger_than_64_kb(tmp_path, convert):
    exif = EXIF | {"Exif.Photo.0xb000": "x" * 100_000}
    source = save_tiff_raw(make_frame(), tmp_path / "a.nef", exif=exif, iptc=IPTC)
    assert read_frame(source).warnings == ()
    assert (exif | IPTC).items() <= read_all_tags(convert(source)).items()


def make_nested(depth):
    return '<dc:a rdf:parseType="Resource">' * depth + "<dc:b>leaf</dc:b>" + "</dc:a>" * depth


@pytest.mark.parametrize("suffix", [".tif", ".jpg", ".png"])
@pytest.mark.parametrize(
    "nested", [make_nested(90), "<dc:a><dc:c><dc:d/><dc:b>leaf</dc:b></dc:c></dc:a>"], ids=["deep", "not_rdf"]
)
def test_copy_metadata_keeps_nested_structures(source, suffix, nested):
    source.with_suffix(".xmp").write_bytes(make_sidecar(elements=nested))
    iio.imwrite(path := source.with_name("out" + suffix), np.full((20, 30, 3), 99, np.uint8))
    assert copy_metadata(read_frame(source), path, {"model": "test"}) == ()
    assert b">leaf<" in read_xmp(path)
    assert read_provenance(path) == {"model": "test"}
    assert np.all(iio.imread(path) == 99)


@pytest.mark.parametrize("depth", [101, 50_000])
def test_read_frame_warns_of_too_deep_nesting(tmp_path, depth):
    packet = make_sidecar(elements=make_nested(depth))
    (tmp_path / "a.xmp").write_bytes(packet)
    warnings = read_frame(save_dng(make_frame(), tmp_path / "a.dng", tags={700: (1, packet)})).warnings
    assert ["nested more than 100 levels" in warning for warning in warnings] == [True, True]


def test_read_frame_warns_of_oversized_sidecar(source):
    with source.with_suffix(".xmp").open("wb") as file:
        file.truncate(32_000_001)
    (warning,) = read_frame(source).warnings
    assert "larger than 32 MB" in warning


def test_copy_metadata_puts_3000_keywords_in_extended_xmp(source):
    keywords = "".join(f"<rdf:li>a rather long keyword, number {index}</rdf:li>" for index in range(3000))
    subject = f"<dc:subject><rdf:Bag>{keywords}</rdf:Bag></dc:subject>"
    source.with_suffix(".xmp").write_bytes(make_sidecar('xmp:Rating="5"', subject))
    iio.imwrite(path := source.with_name("out.jpg"), np.zeros((20, 30, 3), np.uint8))
    copy_metadata(read_frame(source), path, {"model": "test"})
    signature = b"http://ns.adobe.com/xmp/extension/\0"
    with Image.open(path) as image:
        segments = [data.removeprefix(signature) for _, data in image.applist if data.startswith(signature)]
    extended = b"".join(segment[40:] for segment in segments)  # after the GUID, the length and the offset
    tags = read_all_tags(path)
    assert extended.count(b"keyword, number") == 3000
    assert tags["Xmp.xmpNote.HasExtendedXMP"] == hashlib.md5(extended).hexdigest().upper() == segments[0][:32].decode()
    assert (tags["Xmp.xmp.Rating"], read_provenance(path)) == ("5", {"model": "test"})


@pytest.mark.parametrize(("orientation", "corner"), list(enumerate([0, 1, 3, 2, 0, 1, 3, 2], start=1)))
def test_read_thumbnail_applies_orientation(tmp_path, orientation, corner):
    preview = np.zeros((200, 300, 3), np.uint8)
    preview[:50, :50] = 255
    source = save_raf(
        replace(make_frame(layout="xtrans"), orientation=orientation), tmp_path / "a.raf", preview=preview
    )
    thumbnail = read_thumbnail(source, 60)
    assert thumbnail.shape[:2] == ((60, 40) if orientation > 4 else (40, 60))
    assert thumbnail[[0, 0, -1, -1], [0, -1, 0, -1], 0].argmax() == corner


def test_read_thumbnail_returns_none_without_preview(tmp_path):
    assert read_thumbnail(make_dng(tmp_path / "a.dng"), 64) is None


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("CanonRaw.cr2", "Exif.CanonCs.Lens"),
        ("CanonRaw.cr3", "Exif.CanonCs.LensType"),
        ("FujiFilm.raf", "Exif.Fujifilm.SerialNumber"),
        ("Nikon.nef", "Exif.NikonLd2.LensIDNumber"),
        ("Panasonic.rw2", "Exif.Panasonic.FirmwareVersion"),
    ],
)
def test_write_dng_keeps_real_maker_notes(shared, tmp_path, name, key):
    # The CR3's preview was stripped without correcting its length, so its box is hidden.
    data = (shared / "raws/no-picture" / name).read_bytes().replace(b"uuid\xea\xf4\x2b\x5e", b"free\0\0\0\0")
    (source := tmp_path / name).write_bytes(data)
    frame = attach_metadata(replace(make_frame(), metadata=CaptureMetadata()), data, source, {})
    write_dng(frame, result := tmp_path / "a.dng", preview=None, provenance={})
    assert frame.warnings == ()
    assert read_all_tags(result)[key] == read_all_tags(source)[key]
    assert read_capture_metadata(result) == read_capture_metadata(source)


def test_read_capture_metadata_reads_long_exposure_of_real_crw(shared):
    assert read_capture_metadata(shared / "raws/good/canon-g1-cmyg.CRW").seconds == 8
