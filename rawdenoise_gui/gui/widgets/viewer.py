"""The image viewer: before and after, with pan, zoom and the crops' markers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from PySide6 import QtGui
from PySide6.QtCore import QEvent, QLineF, QMarginsF, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QImage, QInputDevice, QMouseEvent, QPainter, QPen
from PySide6.QtWidgets import QWidget

from rawdenoise_gui.gui.controllers.images import Patch
from rawdenoise_gui.gui.state.geometry import Box, Point, Size
from rawdenoise_gui.gui.state.viewport import Viewport
from rawdenoise_gui.gui.widgets.painting import ARROWS, draw_patches, draw_tag, use_device_pixels
from rawdenoise_gui.gui.widgets.theme import get_colour

_GAP = 4  # between the halves, side by side
_HIT_RADIUS = 8  # pixels from a line within which a press starts dragging it
_KEY_STEP = 80


class _Target(Enum):
    IMAGE = auto()
    DIVIDER = auto()


@dataclass(frozen=True)
class Side:
    caption: str
    patches: Sequence[Patch]


@dataclass(frozen=True)
class ViewerContent:
    """One side fills the viewer; two share it, split at the divider or next to each other."""

    sides: Sequence[Side] = ()
    side_by_side: bool = False
    markers: Sequence[Box] = ()
    selected_index: int = -1
    placeholder: QImage | None = None  # shown while the sides have no patches
    message: str = ""


class Viewer(QWidget):
    viewport_changed = Signal(object)
    marker_moved = Signal(int, object)
    picked = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.viewport = Viewport()
        self.content = ViewerContent()
        self.divider = 0.5
        self._picking = False
        self._drag_target: _Target | int | None = None  # an int is a marker's index
        self._last_position = QPointF()
        self._marker_offset = QPointF()
        self.setAccessibleName("Picture")
        self.setMinimumSize(320, 200)
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)

    def set_content(self, content: ViewerContent, size: Size | None = None) -> None:
        self.content, viewport = content, self.viewport
        self.set_viewport(viewport.switch_image(size) if size and size != viewport.image_size else viewport)
        self.update()

    def set_viewport(self, viewport: Viewport) -> None:
        ratio, pane = self.devicePixelRatioF(), self._get_panes()[0]
        width, height = (max(round(length * ratio), 1) for length in (pane.width(), pane.height()))
        viewport = replace(viewport, screen_size=(width, height))
        if viewport != self.viewport:
            self.viewport = viewport
            self.update()
            self.viewport_changed.emit(viewport)

    def toggle_zoom(self, anchor: Point | None = None) -> None:
        self.set_viewport(self.viewport.zoom_to(None if self.viewport.fixed_zoom else 1.0, anchor))

    def set_picking(self, picking: bool) -> None:
        self._picking = picking
        self._update_cursor(None)

    def map_to_image(self, position: QPointF) -> Point:
        return self.viewport.to_image(self._map_to_pane(position))

    def get_marker_rect(self, box: Box) -> QRectF:
        """Return `box` in widget coordinates, in the last pane, which displays the result."""
        corners = (self.viewport.to_screen(corner) for corner in (box[:2], (box.x + box.width, box.y + box.height)))
        first, second = (QPointF(*corner) / self.devicePixelRatioF() for corner in corners)
        return QRectF(first, second).translated(self._get_panes()[-1].topLeft())

    def event(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Resize, QEvent.Type.DevicePixelRatioChange):
            self.set_viewport(self.viewport)
        elif isinstance(event, QtGui.QNativeGestureEvent):
            anchor = self._map_to_pane(event.position())
            if event.gestureType() == Qt.NativeGestureType.ZoomNativeGesture:
                self.set_viewport(self.viewport.zoom_to(self.viewport.zoom * (1 + event.value()), anchor))
            elif event.gestureType() == Qt.NativeGestureType.SmartZoomNativeGesture:
                self.toggle_zoom(anchor)
            return True
        return super().event(event)

    def wheelEvent(self, event: QtGui.QWheelEvent) -> None:
        on_touchpad = event.device().type() == QInputDevice.DeviceType.TouchPad and not event.pixelDelta().isNull()
        angle, anchor = event.angleDelta().y(), self._map_to_pane(event.position())
        if on_touchpad and not event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self._pan(QPointF(event.pixelDelta()))
        elif abs(angle) >= 120:
            self.set_viewport(self.viewport.step_zoom(angle, anchor))
        elif angle:
            self.set_viewport(self.viewport.zoom_to(self.viewport.zoom * 2 ** (angle / 240), anchor))

    def keyPressEvent(self, event: QtGui.QKeyEvent) -> None:
        if not (arrow := ARROWS.get(event.key())):
            super().keyPressEvent(event)
        elif event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self._move_divider(self.divider + 0.05 * arrow[0])
        else:
            self._pan(QPointF(*arrow) * -_KEY_STEP)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() != Qt.MouseButton.LeftButton:
            return
        if self._picking:
            self.picked.emit(self.map_to_image(event.position()))
            return
        self._drag_target, self._last_position = self._hit_test(event.position()), event.position()
        if isinstance(self._drag_target, int):
            box = self.content.markers[self._drag_target]
            self._marker_offset = self.get_marker_rect(box).center() - event.position()
            self.marker_moved.emit(self._drag_target, box.centre)
        self._update_cursor(self._drag_target)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        position = event.position()
        if self._drag_target is _Target.DIVIDER:
            self._move_divider(position.x() / self.width())
        elif self._drag_target is _Target.IMAGE:
            self._pan(position - self._last_position)
        elif isinstance(self._drag_target, int) and self._drag_target < len(self.content.markers):
            centre = (position + self._marker_offset - self._get_panes()[-1].topLeft()) * self.devicePixelRatioF()
            self.marker_moved.emit(self._drag_target, self.viewport.to_image((centre.x(), centre.y())))
        else:
            self._update_cursor(self._hit_test(position))
        self._last_position = position

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._drag_target = None
        self._update_cursor(self._hit_test(event.position()))

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self.toggle_zoom(self._map_to_pane(event.position()))

    def paintEvent(self, event: QtGui.QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), get_colour("canvas"))
            if any(side.patches for side in self.content.sides):
                self._paint_sides(painter)
                self._paint_markers(painter)
            elif self.content.placeholder:
                self._paint_placeholder(painter, self.content.placeholder)
            else:
                painter.setPen(get_colour("muted"))
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.rect().adjusted(60, 0, -60, 0), flags, self.content.message)

    @property
    def _is_split(self) -> bool:
        return len(self.content.sides) == 2 and not self.content.side_by_side

    def _get_panes(self) -> list[QRectF]:
        if not self.content.side_by_side:
            return [QRectF(self.rect())]
        width = (self.width() - _GAP) // 2
        return [QRectF(left, 0, width, self.height()) for left in (0, width + _GAP)]

    def _map_to_pane(self, position: QPointF) -> Point:
        """Return `position` in device pixels of the pane that contains it."""
        last = self._get_panes()[-1]
        inside = (position - last.topLeft() if position.x() >= last.left() else position) * self.devicePixelRatioF()
        return inside.x(), inside.y()

    def _hit_test(self, position: QPointF) -> _Target | int:
        if self._is_split and abs(position.x() - self.divider * self.width()) <= _HIT_RADIUS:
            return _Target.DIVIDER
        for index, box in reversed(list(enumerate(self.content.markers))):
            rect, margins = self.get_marker_rect(box), QMarginsF(*[_HIT_RADIUS] * 4)
            # A large marker is dragged by its edge, so that dragging inside it still pans.
            inside = rect.width() > 8 * _HIT_RADIUS and rect.marginsRemoved(margins).contains(position)
            if rect.marginsAdded(margins / 2).contains(position) and not inside:
                return index
        return _Target.IMAGE

    def _update_cursor(self, target: _Target | int | None) -> None:
        shapes = Qt.CursorShape
        if self._picking:
            self.setCursor(shapes.CrossCursor)
        elif target is _Target.IMAGE and self.viewport.fixed_zoom:
            self.setCursor(shapes.ClosedHandCursor if self._drag_target else shapes.OpenHandCursor)
        elif target is _Target.DIVIDER:
            self.setCursor(shapes.SplitHCursor)
        else:
            self.setCursor(shapes.SizeAllCursor if isinstance(target, int) else shapes.ArrowCursor)

    def _pan(self, offset: QPointF) -> None:
        ratio = self.devicePixelRatioF()
        self.set_viewport(self.viewport.pan_by(offset.x() * ratio, offset.y() * ratio))

    def _move_divider(self, fraction: float) -> None:
        self.divider = min(max(fraction, 0.01), 0.99)
        self.update()

    def _paint_sides(self, painter: QPainter) -> None:
        panes, divider_x = self._get_panes(), round(self.divider * self.width())
        clips = panes
        if self._is_split:
            panes, clips = panes * 2, [QRectF(0, 0, divider_x, self.height()), panes[0].adjusted(divider_x, 0, 0, 0)]
        for index, (side, pane, clip) in enumerate(zip(self.content.sides, panes, clips, strict=False)):
            painter.save()
            painter.setClipRect(clip)
            with use_device_pixels(painter):
                painter.translate(round(pane.left() * self.devicePixelRatioF()), 0)
                draw_patches(painter, side.patches, self.viewport)
            bounds = self.get_marker_rect(Box(0, 0, *self.viewport.image_size))
            bounds = bounds.translated(pane.left() - panes[-1].left(), 0).intersected(pane).adjusted(8, 8, -8, 0)
            on_right = self._is_split and index == 1
            draw_tag(painter, side.caption, bounds.topRight() if on_right else bounds.topLeft(), on_right)
            painter.restore()
        if self._is_split:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(get_colour("text", 190), 1))
            painter.drawLine(QLineF(divider_x + 0.5, 0, divider_x + 0.5, self.height()))
            painter.setBrush(get_colour("panel"))
            painter.drawRoundedRect(QRectF(divider_x - 4.5, self.height() // 2 - 16.5, 10, 32), 5, 5)

    def _paint_markers(self, painter: QPainter) -> None:
        painter.setClipRect(self._get_panes()[-1])
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
        painter.setBrush(Qt.BrushStyle.NoBrush)
        for index, box in enumerate(self.content.markers):
            rect = self.get_marker_rect(box)
            colour = get_colour("accent") if index == self.content.selected_index else get_colour("text", 170)
            for pen, grow in ((get_colour("canvas", 110), 1), (colour, 0)):
                painter.setPen(QPen(pen, 1))
                painter.drawRect(rect.adjusted(-grow, -grow, grow, grow))
            draw_tag(painter, str(index + 1), rect.topRight() + QPointF(3, 0), colour=colour)

    def _paint_placeholder(self, painter: QPainter, image: QImage) -> None:
        viewport, (width, height) = self.viewport, self.viewport.image_size
        if not viewport.fixed_zoom or abs(image.width() * height / image.height() / width - 1) > 0.05:
            # Enlarged so that it fits the screen as the photo will.
            viewport = Viewport((image.width() * 16, image.height() * 16), viewport.screen_size)
        for pane in self._get_panes():
            painter.setClipRect(pane)
            with use_device_pixels(painter):
                painter.translate(round(pane.left() * self.devicePixelRatioF()), 0)
                draw_patches(painter, [Patch(image, Box(0, 0, *viewport.image_size))], viewport)
