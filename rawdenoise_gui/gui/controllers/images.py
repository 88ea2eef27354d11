"""Conversion of arrays to QImages, which is safe on any thread."""

from typing import NamedTuple

import numpy as np
from PySide6.QtGui import QColorSpace, QImage

from rawdenoise_gui.gui.state.geometry import Box

SRGB = QColorSpace(QColorSpace.NamedColorSpace.SRgb)


class Patch(NamedTuple):
    """A rendered image, and the box of the photo that it covers."""

    image: QImage
    box: Box


def to_qimage(srgb: np.ndarray, colour_space: QColorSpace | None = None) -> QImage:
    """Copy uint8 (height, width, 3) to the format that is fastest to draw, converted to a valid `colour_space`."""
    pixels = np.ascontiguousarray(srgb)
    height, width, _ = pixels.shape
    image = QImage(pixels.data, width, height, 3 * width, QImage.Format.Format_RGB888)
    image = image.convertToFormat(QImage.Format.Format_RGB32)
    image.setColorSpace(SRGB)
    if colour_space is not None and colour_space.isValid():
        image.convertToColorSpace(colour_space)
    return image
