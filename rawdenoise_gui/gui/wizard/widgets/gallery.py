"""The captures' thumbnails, under a heading for each scene."""

from collections.abc import Sequence
from dataclasses import replace

from PySide6.QtCore import QItemSelectionModel, QRectF, QSize, Qt
from PySide6.QtGui import QImage, QPainter, QPen
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from rawdenoise_gui.gui.controllers.images import to_qimage
from rawdenoise_gui.gui.formatting import describe_capture, format_sentence, format_tooltip
from rawdenoise_gui.gui.widgets.painting import ModelIndex, draw_fitted, draw_tag
from rawdenoise_gui.gui.widgets.theme import get_colour
from rawdenoise_gui.gui.wizard.state.corrections import group_captures
from rawdenoise_gui.learn.pairs.captures import Capture, Role

ROLE_NAMES = {
    Role.CLEAN: "Clean",
    Role.NOISY: "Noisy",
    Role.ORDINARY: "Ordinary",
    Role.DARK: "Lens cap",
    Role.UNUSED: "Not used",
}
_ROLE_COLOURS = {Role.CLEAN: "good", Role.NOISY: "warning"}
_WIDTH, _IMAGE_HEIGHT, _PADDING = 148, 76, 6


class Gallery(QListWidget):
    def __init__(self) -> None:
        super().__init__()
        self.entries: dict[int, tuple[Capture, QImage | None]] = {}  # by row; the other rows are headings
        self.setAccessibleName("Photos, by scene")
        self.setFlow(QListWidget.Flow.LeftToRight)
        self.setWrapping(True)
        self.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.setSelectionMode(QListWidget.SelectionMode.ExtendedSelection)
        self.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFrameShape(QListWidget.Shape.NoFrame)
        self.setItemDelegate(_CaptureDelegate(self))

    @property
    def selected(self) -> list[Capture]:
        return [self.entries[index.row()][0] for index in self.selectedIndexes()]

    def set_content(self, captures: Sequence[Capture]) -> None:
        """Display `captures`, keeping the selection by path."""
        selected = {capture.path for capture in self.selected}
        self.clearSelection()
        self.clear()
        self.entries = {}
        for heading, members in group_captures(captures):
            QListWidgetItem(heading, self).setFlags(Qt.ItemFlag.NoItemFlags)
            for capture in members:
                image = None if capture.thumbnail is None else to_qimage(capture.thumbnail)
                self.entries[self.count()] = capture, image
                item = QListWidgetItem(capture.path.name, self)
                lines = [str(capture.path), " · ".join(describe_capture(capture.metadata))]
                lines += [format_sentence(capture.problem)] if capture.problem else []
                item.setToolTip(format_tooltip("\n".join(lines)))
                item.setData(Qt.ItemDataRole.AccessibleDescriptionRole, f"{ROLE_NAMES[capture.role]}, {heading}")
                if capture.path in selected:
                    self.setCurrentItem(item, QItemSelectionModel.SelectionFlag.Select)


class _CaptureDelegate(QStyledItemDelegate):
    def __init__(self, gallery: Gallery) -> None:
        super().__init__(gallery)
        self._gallery = gallery

    def sizeHint(self, option: QStyleOptionViewItem, index: ModelIndex) -> QSize:
        line = self._gallery.fontMetrics().height()
        if index.row() in self._gallery.entries:
            return QSize(_WIDTH, _IMAGE_HEIGHT + 2 * line + 2 * _PADDING)
        return QSize(self._gallery.width() - _WIDTH // 2, line + _PADDING)  # leaves no room for a photo beside it

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        painter.save()
        painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
        cell = QRectF(option.rect)
        if index.row() in self._gallery.entries:
            self._draw_frame(painter, cell, option.state)
            self._draw_photo(painter, cell, *self._gallery.entries[index.row()])
        else:
            font = painter.font()
            font.setBold(True)
            painter.setFont(font)
            painter.setPen(get_colour("text"))
            painter.drawText(cell.translated(_PADDING, 0), Qt.AlignmentFlag.AlignBottom, index.data())
        painter.restore()

    def _draw_frame(self, painter: QPainter, cell: QRectF, state: QStyle.StateFlag) -> None:
        painter.setPen(QPen(get_colour("accent", 255 if state & QStyle.StateFlag.State_HasFocus else 0), 1))
        painter.setBrush(get_colour("hover", 255 if state & QStyle.StateFlag.State_Selected else 0))
        painter.drawRoundedRect(cell.adjusted(1.5, 1.5, -1.5, -1.5), 4, 4)

    def _draw_photo(self, painter: QPainter, cell: QRectF, capture: Capture, image: QImage | None) -> None:
        metrics = self._gallery.fontMetrics()
        image_rect = QRectF(cell.left() + _PADDING, cell.top() + _PADDING, cell.width() - 2 * _PADDING, _IMAGE_HEIGHT)
        painter.fillRect(image_rect, get_colour("panel"))
        if image:
            draw_fitted(painter, image_rect, image)
        tag = "Cannot be used" if capture.problem else ROLE_NAMES[capture.role]
        colour = "bad" if capture.problem else _ROLE_COLOURS.get(capture.role, "text")
        draw_tag(painter, tag, image_rect.adjusted(2, 2, 0, 0).topLeft(), colour=get_colour(colour))
        exposure = " · ".join(describe_capture(replace(capture.metadata, make="", model="", aperture=None)))
        line = QRectF(image_rect.left(), image_rect.bottom() + 2, image_rect.width(), metrics.height())
        for text, colour in ((capture.path.name, "text"), (exposure, "muted")):
            painter.setPen(get_colour(colour))
            painter.drawText(line, metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, int(line.width())))
            line.translate(0, metrics.height())
