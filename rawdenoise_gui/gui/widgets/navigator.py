"""A small picture of the whole photo that marks the visible part, and moves it when clicked or dragged."""

from dataclasses import replace

from PySide6.QtCore import QEvent, QObject, QRectF, QSize, Qt
from PySide6.QtGui import QImage, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from rawdenoise_gui.gui.widgets.theme import get_colour
from rawdenoise_gui.gui.widgets.viewer import Viewer

_MAX_SIZE, _MARGIN = 132, 8


class Navigator(QWidget):
    """Lies over the bottom right corner of `viewer`, while part of the photo is out of view."""

    def __init__(self, viewer: Viewer) -> None:
        super().__init__(viewer)
        self._viewer, self._image, self._source_key = viewer, QImage(), 0
        self.setAccessibleName("Navigator")
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        viewer.installEventFilter(self)
        self.hide()

    def refresh(self) -> None:
        viewer, sides = self._viewer, self._viewer.content.sides
        viewport, patches = viewer.viewport, sides[-1].patches if sides else ()
        self.setVisible(bool(patches) and viewport.zoom > viewport.fit_zoom)
        if self.isHidden():
            return
        self.resize(QSize(*viewport.image_size).scaled(_MAX_SIZE, _MAX_SIZE, Qt.AspectRatioMode.KeepAspectRatio))
        self.move(viewer.width() - self.width() - _MARGIN, viewer.height() - self.height() - _MARGIN)
        image, box = patches[0]
        if image.cacheKey() != self._source_key and box.width >= 0.9 * viewport.image_size[0]:
            self._source_key, size = image.cacheKey(), self.size() * self.devicePixelRatioF()
            self._image = image.scaled(size * 2).scaled(size, mode=Qt.TransformationMode.SmoothTransformation)
        self.update()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self.refresh()
        return False

    def mousePressEvent(self, event: QMouseEvent) -> None:
        viewport = self._viewer.viewport
        scale = viewport.image_size[0] / max(self.width(), 1)
        self._viewer.set_viewport(
            replace(viewport, centre=(event.position().x() * scale, event.position().y() * scale))
        )

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons():
            self.mousePressEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        viewport, bounds = self._viewer.viewport, QRectF(self.rect()).adjusted(0, 0, -1, -1)
        visible = QRectF(*(value * self.width() / viewport.image_size[0] for value in viewport.visible)) & bounds
        with QPainter(self) as painter:
            painter.drawImage(self.rect(), self._image)
            for rect, name in ((bounds, "muted"), (visible.adjusted(-1, -1, 1, 1), "canvas"), (visible, "accent")):
                painter.setPen(get_colour(name))
                painter.drawRect(rect)
