"""Several versions of one tile, side by side."""

import math
from collections.abc import Sequence

from PySide6.QtCore import QPointF, QRect, QRectF
from PySide6.QtGui import QImage, QPainter, QPaintEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from rawdenoise_gui.gui.widgets.painting import draw_tag, use_device_pixels
from rawdenoise_gui.gui.widgets.theme import get_colour

NEW_MODEL = "New model"
_GAP = 4


class CloseupPanels(QWidget):
    """Each image is scaled by a whole number of device pixels, so that noise is not smoothed."""

    def __init__(self) -> None:
        super().__init__()
        self.images: Sequence[tuple[str, QImage]] = ()
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)

    def set_content(self, images: Sequence[tuple[str, QImage]]) -> None:
        self.images = images
        self.setAccessibleName(", ".join(caption for caption, _ in images))
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        ratio = self.devicePixelRatioF()
        with QPainter(self) as painter:
            if not self.images:
                painter.fillRect(self.rect(), get_colour("canvas"))
            for index, (caption, image) in enumerate(self.images):
                pitch = (self.width() + _GAP) // len(self.images)
                left, width, height = (round(value * ratio) for value in (index * pitch, pitch - _GAP, self.height()))
                zoom = math.ceil(width / image.width())
                panel = QRect(left, 0, width, min(height, image.height() * zoom))
                target = QRect(0, 0, image.width() * zoom, image.height() * zoom)
                target.moveCenter(panel.center())
                with use_device_pixels(painter):
                    painter.setClipRect(panel)
                    painter.drawImage(QRectF(target), image)
                colour = get_colour("accent" if caption == NEW_MODEL else "text")
                draw_tag(painter, caption, QPointF(index * pitch + 6, 6), colour=colour)
