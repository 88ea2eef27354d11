"""Pixel-exact drawing of images, and of their captions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import QColor, QImage, QPainter

from rawdenoise_gui.gui.controllers.images import Patch
from rawdenoise_gui.gui.state.geometry import Box
from rawdenoise_gui.gui.state.viewport import Viewport
from rawdenoise_gui.gui.widgets.theme import get_colour

type ModelIndex = QModelIndex | QPersistentModelIndex
ARROWS: dict[int, tuple[int, int]] = {
    Qt.Key.Key_Left: (-1, 0),
    Qt.Key.Key_Right: (1, 0),
    Qt.Key.Key_Up: (0, -1),
    Qt.Key.Key_Down: (0, 1),
}


@contextmanager
def use_device_pixels(painter: QPainter) -> Iterator[None]:
    """Scale `painter` so that one unit is one device pixel."""
    painter.save()
    ratio = painter.device().devicePixelRatioF()
    painter.scale(1 / ratio, 1 / ratio)
    yield
    painter.restore()


def draw_patches(painter: QPainter, patches: Sequence[Patch], viewport: Viewport) -> None:
    """Draw `patches` in order. `painter` must use device pixels."""

    def map_to_screen(box: Box) -> QRectF:
        return QRectF(*viewport.to_screen((box.x, box.y)), box.width * viewport.zoom, box.height * viewport.zoom)

    painter.setClipRect(map_to_screen(Box(0, 0, *viewport.image_size)), Qt.ClipOperation.IntersectClip)
    if patches and map_to_screen(patches[-1].box).contains(map_to_screen(viewport.visible)):
        patches = patches[-1:]
    for image, box in patches:
        # From 100% up, use nearest-neighbour scaling, because smoothing would hide noise.
        exact = image.width() == box.width and (viewport.zoom >= 2 or viewport.zoom == 1)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, not exact)
        painter.drawImage(map_to_screen(box), image)


def draw_fitted(painter: QPainter, bounds: QRectF, image: QImage) -> None:
    """Draw `image` centred in `bounds`, as large as its aspect ratio allows."""
    target = QRectF(QPointF(), QSizeF(image.size()).scaled(bounds.size(), Qt.AspectRatioMode.KeepAspectRatio))
    target.moveCenter(bounds.center())
    painter.drawImage(target, image)


def draw_tag(painter: QPainter, text: str, position: QPointF, align: float = 0.0, colour: QColor | None = None) -> None:
    """Draw `text` on a dark background. `position` is its top left corner for `align` 0, its top right for 1."""
    metrics = painter.fontMetrics()
    text = metrics.elidedText(text, Qt.TextElideMode.ElideRight, 320)
    background = QRectF(0, position.y(), metrics.horizontalAdvance(text) + 12, metrics.height() + 2)
    background.moveLeft(position.x() - align * background.width())
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(get_colour("canvas", 200))
    painter.drawRoundedRect(background, 3, 3)
    painter.setPen(colour or get_colour("text"))
    painter.drawText(background, Qt.AlignmentFlag.AlignCenter, text)
    painter.restore()
