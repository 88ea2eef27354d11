"""Checks that a DNG written at strength 0 renders like its source in LibRaw, darktable and RawTherapee.

python -m tests.benchmarks.fidelity [--linear] [--cache DIRECTORY] FILE...
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from rawdenoise_gui.inference.pipeline import run_pipeline
from rawdenoise_gui.raw.dng import write_dng
from rawdenoise_gui.raw.read import read_frame
from rawdenoise_gui.raw.tags import Tag
from rawdenoise_gui.settings import Settings
from tests import readers
from tests.readers import compute_patch_means

MEAN_LIMIT, MAX_LIMIT = 2.0, 6.0  # of 255, over a 12×12 grid of patches
# Where a reader treats the source itself in a way that the DNG should not copy.
KNOWN_DIFFERENCES = {
    ("nikon-d2h.nef", "darktable"): "it misses this NEF's white balance, and shows the DNG with the camera's",
    ("nikon-d2h.nef", "rawtherapee"): "the mean matches, and single patches differ by up to 13",
    ("kodak-dc120.KDC", "darktable"): "it cannot decode this KDC",
    ("blackmagic-linearised.dng", "darktable"): "it cannot decode this DNG",
    ("no-camera-tags.dng", "darktable"): "it shows the source black",
}
KNOWN_CRASHES = {("canon-g1-cmyg.CRW", "rawtherapee"): "it crashes on most runs on a four-colour mosaic, in any format"}
UNREADABLE = "opens the source but not the DNG"
EXIF = ("ExposureTime", "ISO", "DateTimeOriginal", "LensID")


def find_crop_box(frame):
    """The camera's crop as (left, top, right, bottom) of an upright rendering of the whole active area."""
    mask = np.zeros(frame.pixels.shape[:2], np.uint8)
    mask[(frame.crop or frame.bounds).slices] = 1
    (image := Image.fromarray(mask)).getexif()[Tag.Orientation] = frame.orientation
    return ImageOps.exif_transpose(image).getbbox()


def summarise(image):
    return {"size": list(image.shape[1::-1]), "means": compute_patch_means(image).tolist()}


def load_summaries(reader, path, box, cache):
    """Of the source's whole rendering and of `box` in it: darktable applies the camera's crop only to a DNG."""
    file, (left, top, right, bottom) = cache / f"{path.name}.{reader.__name__}.json", box
    if not file.exists():
        image = reader(path)
        parts = () if image is None else (image, image[top:bottom, left:right])
        file.write_text(json.dumps([summarise(part) for part in parts]))
    return json.loads(file.read_text())


def compare_summaries(before, after, is_linear=False):
    """Whether two summaries match, and the measurements."""
    if not before:
        return False, f"does not open the source; {'opens' if after else 'nor'} the DNG"
    if not after:
        return False, UNREADABLE
    difference = np.abs(np.subtract(before["means"], after["means"]))
    # RawTherapee drops a border of 4 pixels from a mosaic, and none from a linear DNG.
    has_same_size = set(np.subtract(after["size"], before["size"])) in ({0}, {8 * is_linear})
    matches = has_same_size and difference.mean() <= MEAN_LIMIT and difference.max() <= MAX_LIMIT
    return matches, f"{before['size']} -> {after['size']}, mean {difference.mean():.2f}, worst {difference.max():.0f}"


def run_checks(source, result, box, cache, is_linear):
    for reader in (readers.render_libraw, readers.render_darktable, readers.render_rawtherapee):
        summaries, image = load_summaries(reader, source, box, cache), reader(result)
        after = image is not None and summarise(image)
        before = next((each for each in summaries if after and each["size"] == after["size"]), None)
        yield (
            reader.__name__.removeprefix("render_"),
            *compare_summaries(before or next(iter(summaries), None), after, is_linear),
        )
    before, after = readers.run_exiftool(source), readers.run_exiftool(result)
    found = {tag: (before[tag], after.get(tag)) for tag in EXIF if before.get(tag)}
    details = ", ".join(f"{tag} {old}" + ("" if old == new else f" -> {new}") for tag, (old, new) in found.items())
    yield "exiftool", all(old == new for old, new in found.values()), details or "the source has none of the tags"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--cache", type=Path, help="keeps the sources' renderings between runs")
    parser.add_argument("--linear", action="store_true", help="writes linear DNGs")
    arguments = parser.parse_args()
    failed = False
    with tempfile.TemporaryDirectory() as directory:
        cache = arguments.cache or Path(directory)
        cache.mkdir(parents=True, exist_ok=True)
        for source in arguments.files:
            result = Path(directory, "result.dng")
            settings = Settings(strength=0, format="linear-dng" if arguments.linear else "dng")
            frame = run_pipeline(read_frame(source), None, settings=settings)
            write_dng(frame, result, preview=np.zeros((48, 64, 3), np.uint8), provenance={"strength": "0"})
            print(f"{source.name}: {result.stat().st_size / source.stat().st_size:.2f} times the source's size")
            for name, matches, details in run_checks(source, result, find_crop_box(frame), cache, arguments.linear):
                known = KNOWN_DIFFERENCES if details != UNREADABLE else {}
                if "open" in details:
                    known = known | KNOWN_CRASHES
                reason = None if matches else known.get((source.name, name))
                status = "ok" if matches else "known" if reason else "FAIL"
                print(f"  {status:5} {name:12} {details}" + (f" ({reason})" if reason else ""), flush=True)
                failed |= status == "FAIL"
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
