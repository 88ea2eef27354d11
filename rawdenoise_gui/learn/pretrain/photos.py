"""Loading the clean images for pretraining."""

from pathlib import Path

import numpy as np
from PIL import Image

from rawdenoise_gui.batch.sources import search_directory
from rawdenoise_gui.errors import UserError
from rawdenoise_gui.raw.formats import RAW_SUFFIXES
lazy from rawdenoise_gui.isp.demosaic import bin_frame
lazy from rawdenoise_gui.isp.develop import DevelopSettings, develop
lazy from rawdenoise_gui.raw.read import read_frame  # A directory of photos needs no rawpy.

PHOTO_SUFFIXES = {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".bmp"}


def load_photos(directory: Path, min_size: int) -> list[np.ndarray]:
    """Return (height, width, 3) uint8 sRGB images. Large ones are added at half size too, without noise or blur."""
    photos = []
    for path, _ in search_directory(directory, lambda path: path.suffix.lower() in PHOTO_SUFFIXES | RAW_SUFFIXES):
        try:
            image = _develop_raw(path) if path.suffix.lower() in RAW_SUFFIXES else _open_image(path)
        except (OSError, UserError) as error:
            raise UserError(f"{path}: {error}") from error
        versions = [image, image.reduce(2)] if min(image.size) >= 800 else [image]
        photos += [np.array(version) for version in versions if min(version.size) >= min_size]
    if not photos:
        raise UserError(f"{directory} holds no photo or RAW file of at least {min_size} pixels a side")
    return photos


def _open_image(path: Path) -> Image.Image:
    with Image.open(path) as image:
        if image.mode in ("I", "F"):
            raise UserError("a 32-bit image has no fixed white level: save it with 8 or 16 bits")
        if image.mode.startswith("I;16"):  # Pillow would clip it
            return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8)).convert("RGB")
        return image.convert("RGB")


def _develop_raw(path: Path) -> Image.Image:
    frame = read_frame(path)
    return Image.fromarray(develop(bin_frame(frame, max(frame.pixels.shape) // 2), frame, DevelopSettings()))
