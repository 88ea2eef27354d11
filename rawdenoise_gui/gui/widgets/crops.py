"""The strip of crops, each displayed before and after denoising."""

from PySide6.QtCore import QEvent, QPointF, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QAction, QFocusEvent, QImage, QKeyEvent, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from rawdenoise_gui.gui.controllers.photo import MAX_CROPS, PhotoController
from rawdenoise_gui.gui.preview.photo import CROP_SIZE
from rawdenoise_gui.gui.state import commands
from rawdenoise_gui.gui.widgets.common import ScrollArea, claim_arrow_key
from rawdenoise_gui.gui.widgets.layouts import STRETCH, Container, Row
from rawdenoise_gui.gui.widgets.painting import ARROWS, draw_tag, use_device_pixels
from rawdenoise_gui.gui.widgets.theme import get_colour

_GAP = 2
_KEY_STEP = 8


class CropPair(QWidget):
    """Two images under a title, scaled by a whole number of device pixels."""

    dragged = Signal(float, float)  # right and down, in image pixels
    selected = Signal()
    opened = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.title, self.note, self.highlighted = "", "", False
        self.images: tuple[QImage | None, QImage | None] = (None, None)
        self.captions: list[str] = []  # set only while two models are compared
        self._last_position = QPointF()
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setCursor(Qt.CursorShape.OpenHandCursor)

    def set_content(self, title: str, note: str, before: QImage | None, after: QImage | None) -> None:
        self.title, self.note, self.images = title, note, (before, after)
        self.setAccessibleName(title)
        self.setFixedSize(self.sizeHint())
        self.update()

    def sizeHint(self) -> QSize:
        width, height = (round(size * self._scale) for size in CROP_SIZE)
        return QSize(2 * width + _GAP, height + self._title_height)

    def event(self, event: QEvent) -> bool:
        claim_arrow_key(event)
        return super().event(event)

    def focusInEvent(self, event: QFocusEvent) -> None:
        if event.reason() in (Qt.FocusReason.TabFocusReason, Qt.FocusReason.BacktabFocusReason):
            self.selected.emit()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if arrow := ARROWS.get(event.key()):
            self.dragged.emit(-arrow[0] * _KEY_STEP, -arrow[1] * _KEY_STEP)
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.opened.emit()
        else:
            super().keyPressEvent(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._last_position = event.position()
        self.selected.emit()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        moved = ((event.position() - self._last_position) / self._scale).toPoint()
        self._last_position += QPointF(moved) * self._scale
        self.dragged.emit(moved.x(), moved.y())

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.opened.emit()

    def paintEvent(self, event: QPaintEvent) -> None:
        ratio, zoom = self.devicePixelRatioF(), round(self._scale * self.devicePixelRatioF())
        with QPainter(self) as painter:
            heading = QRectF(0, 0, self.width(), self._title_height - 2)
            painter.setPen(get_colour("accent" if self.highlighted else "text"))
            painter.drawText(heading, Qt.AlignmentFlag.AlignVCenter, self.title)
            painter.setPen(get_colour("muted"))
            painter.drawText(heading, Qt.AlignmentFlag.AlignVCenter | Qt.AlignmentFlag.AlignRight, self.note)
            with use_device_pixels(painter):
                for index, image in enumerate(self.images):
                    corner = (index * (CROP_SIZE[0] * zoom + int(_GAP * ratio)), int(self._title_height * ratio))
                    painter.fillRect(*corner, CROP_SIZE[0] * zoom, CROP_SIZE[1] * zoom, get_colour("canvas"))
                    if image:
                        painter.drawImage(QRectF(*corner, image.width() * zoom, image.height() * zoom), image)
            half = (self.width() - _GAP) // 2
            for index, caption in enumerate(self.captions):
                text = self.fontMetrics().elidedText(caption, Qt.TextElideMode.ElideRight, half - 16)
                draw_tag(painter, text, QPointF(index * (half + _GAP) + 2, self._title_height + 2))

    @property
    def _scale(self) -> float:
        """Logical pixels per image pixel."""
        return max(int(self.devicePixelRatioF() + 0.5), 1) / self.devicePixelRatioF()

    @property
    def _title_height(self) -> int:
        return self.fontMetrics().height() + 6


class CropStrip(ScrollArea):
    opened = Signal(object)  # with the crop's centre

    def __init__(self, preview: PhotoController, menu: list[QAction]) -> None:
        self._row = Row(STRETCH, STRETCH, spacing=10)
        self._row.setContentsMargins(6, 2, 6, 0)
        super().__init__(Container(self._row))
        self.pairs: list[CropPair] = []
        self._preview, self._session, self._menu = preview, preview.session, menu
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        # All pairs are created now, so that they are consecutive in the tab order.
        for index in range(MAX_CROPS):
            self._add_pair(index)
        for signal in (preview.session.crops_changed, preview.renderer.changed, preview.denoiser.progressed):
            signal.connect(self.refresh)
        self.refresh()

    def refresh(self) -> None:
        preview, state, variants = self._preview, self._session.state, self._preview.compared_variants
        self.setFixedHeight(self.pairs[0].sizeHint().height() + 12)
        for index, pair in enumerate(self.pairs):
            pair.setVisible(index < len(state.crops))
        for index, (pair, crop) in enumerate(zip(self.pairs, state.crops, strict=False)):
            patches = (preview.renderer.get_patch(crop.key, variant) for variant in variants)
            before, after = (patch.image if patch else None for patch in patches)
            pair.highlighted = index == state.crop_index
            pair.captions = [preview.get_caption(variant, crop.box) for variant in variants if state.comparison_model]
            note = "" if preview.is_denoised(crop.box) else "not denoised yet"
            pair.set_content(f"{index + 1}  {crop.name}", note, before, after)

    def _add_pair(self, index: int) -> None:
        preview, pair = self._preview, CropPair()

        def on_dragged(right: float, down: float) -> None:
            x, y = self._session.state.crops[index].box.centre
            preview.move_crop(index, (x - right, y - down))

        def on_selected() -> None:
            self._session.execute(commands.select_crop, index)
            self.ensureWidgetVisible(pair, 6, 0)

        pair.setToolTip("Drag to move this loupe. Double-click to see the spot at 100%.")
        pair.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        pair.addActions(self._menu)
        pair.dragged.connect(on_dragged)
        pair.selected.connect(on_selected)
        pair.opened.connect(lambda: self.opened.emit(self._session.state.crops[index].box.centre))
        self._row.insertWidget(index + 1, pair, alignment=Qt.AlignmentFlag.AlignTop)
        self.pairs.append(pair)
