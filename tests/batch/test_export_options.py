"""Quality, size, compression, colour space and stripped metadata."""

import io
import shutil
from dataclasses import replace

import exiv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

from rawdenoise_gui.batch.jobs import Job, JobState
from rawdenoise_gui.batch.runner import run_batch
from rawdenoise_gui.batch.sources import Source
from rawdenoise_gui.isp.colour_spaces import convert_colour_space, create_profile
from rawdenoise_gui.isp.develop import DevelopSettings, develop
from rawdenoise_gui.settings import FORMATS, Settings
from tests.builders import make_dng, make_frame, save_dng
from tests.raw.test_metadata import make_sidecar, read_all_tags
from tests.readers import run_exiftool

EXIF = {
    "Exif.Image.Artist": "Zoe",
    "Exif.GPSInfo.GPSLatitude": "48/1 8/1 15/1",
    "Exif.GPSInfo.GPSMapDatum": "PLACE-gps",
    "Exif.Photo.BodySerialNumber": "SERIAL-body",
    "Exif.Photo.LensSerialNumber": "SERIAL-lens",
}
XMP_ATTRIBUTES = """xmp:Rating="4" photoshop:City="PLACE-xmp" xmlns:aux="http://ns.adobe.com/exif/1.0/aux/"
aux:SerialNumber="SERIAL-xmp" xmlns:exif="http://ns.adobe.com/exif/1.0/" exif:GPSLatitude="PLACE-latitude" """
XMP_ELEMENTS = (
    '<dc:source><rdf:Description exif:GPSLongitude="PLACE-nested" aux:LensSerialNumber="SERIAL-nested"/></dc:source>'
)


def run_job(source, destination=None, **settings):
    (outcome,) = run_batch([Job(Source(source), destination, Settings(strength=0, **settings))])
    assert outcome.state is JobState.DONE, outcome.error
    return outcome.result


@pytest.fixture
def source(tmp_path):
    return make_dng(tmp_path / "a.dng")


def test_jpeg_quality_and_size_give_new_results(source):
    assert (
        run_job(source, format="jpeg").stat().st_size > run_job(source, format="jpeg", jpeg_quality=40).stat().st_size
    )
    assert imagecodecs.imread(run_job(source, format="jpeg", jpeg_size=64)).shape == (48, 64, 3)
    assert imagecodecs.imread(run_job(source, format="jpeg", jpeg_size=4000)).shape == (96, 128, 3)


def test_tiff_compression_is_lossless(source):
    plain, compressed = run_job(source, format="tiff"), run_job(source, format="tiff", tiff_compress=True)
    assert compressed.stat().st_size < plain.stat().st_size
    assert np.array_equal(tifffile.imread(compressed), tifffile.imread(plain))


@pytest.mark.parametrize(
    ("colour_space", "description", "red"),  # the red colorant of the published profile, in XYZ
    [("adobe-rgb", "AdobeRGB", (0.6097, 0.3111, 0.0195)), ("prophoto", "ProPhoto", (0.7977, 0.2880, 0))],
)
def test_wide_gamut_tiff_matches_srgb_through_its_profile(tmp_path, colour_space, description, red):
    scene = np.random.default_rng(0).uniform(0.2, 0.3, 3) * np.linspace(0.02, 2, 64)[:, None, None] * np.ones((64, 1))
    source = make_dng(tmp_path / "a.dng", scene=scene, gain=0)
    path = run_job(source, format="tiff", tiff_colour_space=colour_space)
    with tifffile.TiffFile(path) as tiff:
        pixels, icc = tiff.asarray(), tiff.pages[0].iccprofile
    profile = ImageCms.ImageCmsProfile(io.BytesIO(icc)).profile
    assert description in profile.profile_description
    assert np.allclose(profile.red_colorant[0], red, atol=5e-4)
    converted = imagecodecs.cms_transform((pixels / 65535).astype(np.float32), icc, create_profile("srgb"))
    assert abs(converted - tifffile.imread(run_job(source, format="tiff")) / 65535).max() < 0.002
    with Image.open(path) as image:
        assert image.getexif().get_ifd(0x8769)[0xA001] == 65535
    assert "Exif.Iop.InteroperabilityIndex" not in read_all_tags(path)


def test_convert_colour_space_restores_colour_outside_srgb():
    frame = replace(make_frame(), xyz_to_camera=None, neutral=np.ones(3))
    image = develop(np.array([[[-0.03, 0.3, 0.1]]], np.float32), frame, DevelopSettings(), 16)
    assert image.min() > 0
    convert_colour_space(image, "prophoto")
    linear_srgb = imagecodecs.cms_profile(
        "rgb", whitepoint=(0.3127, 0.329, 1), primaries=(0.64, 0.33, 1, 0.3, 0.6, 1, 0.15, 0.06, 1), gamma=1
    )
    red = imagecodecs.cms_transform((image / 65535).astype(np.float32), create_profile("prophoto"), linear_srgb)[
        0, 0, 0
    ]
    assert red < -0.03


@pytest.mark.parametrize("file_format", FORMATS)
@pytest.mark.parametrize(("location", "serials"), [(True, False), (False, True)])
def test_stripped_metadata_is_nowhere_in_result(tmp_path, file_format, location, serials):
    source = save_dng(make_frame(serial="SERIAL-dng"), tmp_path / "a.dng", tags={50740: (1, b"PLACE-SERIAL-private")})
    image = exiv2.ImageFactory.open(str(source))
    image.readMetadata()
    for key, value in EXIF.items():
        image.exifData()[key] = value
    image.iptcData()["Iptc.Application2.City"] = "PLACE-iptc"
    image.writeMetadata()
    source.with_suffix(".xmp").write_bytes(make_sidecar(XMP_ATTRIBUTES, XMP_ELEMENTS))
    run_job(source, format=file_format)  # this one must not count as done

    path = run_job(source, format=file_format, strip_location=location, strip_serials=serials)

    tags, content = read_all_tags(path), path.read_bytes()
    assert (b"PLACE" not in content, b"SERIAL" not in content) == (location, serials)
    assert ("Exif.GPSInfo.GPSLatitude" not in tags, "Exif.Photo.BodySerialNumber" not in tags) == (location, serials)
    assert ("Iptc.Application2.City" not in tags) == location
    assert (tags["Exif.Image.Artist"], tags["Xmp.xmp.Rating"], tags["Exif.Photo.ISOSpeedRatings"]) == (
        "Zoe",
        "4",
        "3200",
    )


@pytest.mark.skipif(not shutil.which("exiftool"), reason="needs exiftool")
def test_exiftool_finds_no_serial_in_stripped_real_file(tmp_path, shared):
    source = shared / "raws" / "good" / "canon-6d-linear.dng"
    assert any("Serial" in name for name in run_exiftool(source))
    tags = run_exiftool(run_job(source, tmp_path, strip_serials=True), "-a", "-u")
    assert [name for name in tags if "Serial" in name] == []
    assert tags["LensModel"] == run_exiftool(source)["LensModel"]
