"""The preview that a camera embedded in its file."""

import io
import math
import warnings
from pathlib import Path

import exiv2
import numpy as np
from PIL import Image, ImageOps

from rawdenoise_gui.raw import exif
from rawdenoise_gui.raw.container import read_without_sensor_data
from rawdenoise_gui.raw.tags import Compression, Tag
from rawdenoise_gui.raw.tiff import get_integer, get_numbers, read_directories

# Pillow reads a preview's own EXIF on opening, and would warn of damage that does not matter here.
warnings.filterwarnings("ignore", category=UserWarning, module="PIL.TiffImagePlugin")


def _decode_preview(encoded: bytes) -> Image.Image:
    """exiv2 wraps some previews in a TIFF of one strip, whose errors Pillow's own reader would print."""
    for tiff in read_directories(io.BytesIO(encoded))[:1]:
        encoded = encoded[get_integer(tiff, Tag.StripOffsets) :]
        if get_integer(tiff, Tag.Compression, Compression.NONE) == Compression.NONE:
            if get_numbers(tiff, Tag.BitsPerSample).tolist() != [8, 8, 8]:
                raise ValueError(f"expected 8-bit RGB, got BitsPerSample {get_numbers(tiff, Tag.BitsPerSample)}")
            shape = get_integer(tiff, Tag.ImageLength), get_integer(tiff, Tag.ImageWidth), 3
            return Image.fromarray(np.frombuffer(encoded, np.uint8, math.prod(shape)).reshape(shape))
    return Image.open(io.BytesIO(encoded), formats=["JPEG"])


def read_thumbnail(path: Path, longest: int) -> np.ndarray | None:
    """Return upright (height, width, 3) uint8 sRGB of at most `longest` pixels, or None without a readable preview."""
    try:
        with exif.open_image(read_without_sensor_data(path)) as file:
            manager = exiv2.PreviewManager(file)
            previews = manager.getPreviewProperties()  # the smallest first
            if not previews:
                return None
            selected = next((p for p in previews if max(p.width_, p.height_) >= longest), previews[-1])
            preview = manager.getPreviewImage(selected)
            encoded = bytes(preview.data())
            tags = file.exifData()
            orientation = tags["Exif.Image.Orientation"].toInt64() if "Exif.Image.Orientation" in tags else 1
        with _decode_preview(encoded) as image:
            image.thumbnail((longest, longest), Image.Resampling.BILINEAR, reducing_gap=1.0)
            rgb = Image.fromarray(np.asarray(image.convert("RGB")))  # without the preview's own metadata
    except (OSError, Image.DecompressionBombError, *exif.ERRORS):
        return None
    rgb.getexif()[Tag.Orientation] = orientation
    return np.array(ImageOps.exif_transpose(rgb))
