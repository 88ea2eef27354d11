"""The column of thumbnails, with each photo's rating, labels, ISO, state and stack."""

from itertools import groupby

from PySide6.QtCore import QEvent, QItemSelection, QItemSelectionModel, QPointF, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QHelpEvent, QPainter, QPen
from PySide6.QtWidgets import QListWidget, QStyle, QStyledItemDelegate, QStyleOptionViewItem, QToolTip

from rawdenoise_gui.batch.jobs import JobState
from rawdenoise_gui.gui.controllers.merge import MergeController
from rawdenoise_gui.gui.controllers.photo import PhotoController
from rawdenoise_gui.gui.controllers.thumbnails import ThumbnailCache
from rawdenoise_gui.gui.formatting import describe_capture, format_tooltip
from rawdenoise_gui.gui.state import commands
from rawdenoise_gui.gui.state.item import Item
from rawdenoise_gui.gui.state.session import Session
from rawdenoise_gui.gui.widgets.painting import ModelIndex, draw_fitted, draw_tag
from rawdenoise_gui.gui.widgets.theme import get_colour

_WIDTH, _IMAGE_HEIGHT, _PADDING = 156, 86, 8
_LABEL_COLOURS = {"red": "#e5534b", "yellow": "#e8c547", "green": "#57ab5a", "blue": "#539bf5", "purple": "#b083f0"}


def describe_status(state: Session, item: Item) -> tuple[str, str]:
    """Return the status text and the name of its colour."""
    if item.progress is not None:
        return (f"{item.progress:.0%}", "accent") if item.progress else ("Waiting", "muted")
    if item.pending_job:
        return "Waiting", "muted"
    if item.outcome and item.outcome.state is not JobState.CANCELLED:
        if item.outcome.result:
            return ("Changed", "warning") if state.is_result_outdated(item) else ("Saved", "good")
        return ("Failed", "bad") if item.outcome.state is JobState.FAILED else ("Skipped", "muted")
    return ("Unreadable", "bad") if item.error else ("", "muted")


class Filmstrip(QListWidget):
    def __init__(self, preview: PhotoController, thumbnails: ThumbnailCache, merge: MergeController) -> None:
        super().__init__()
        self.preview, self.thumbnails, self.merge = preview, thumbnails, merge
        self.session = session = preview.session
        self._is_syncing = False  # while the list's selection and the session's are being made equal
        self.setSelectionMode(QListWidget.SelectionMode.ExtendedSelection)
        self.setObjectName("filmstrip")
        self.setAccessibleName("Photos")
        self.setFixedWidth(_WIDTH)
        self.setUniformItemSizes(True)
        self.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        self.verticalScrollBar().setSingleStep(_IMAGE_HEIGHT // 2)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setItemDelegate(_ThumbnailDelegate(self))
        self.itemSelectionChanged.connect(self._on_selection_changed)
        self.thumbnails.loaded.connect(self.redraw)
        merge.stacks_changed.connect(self.redraw)
        session.visible_changed.connect(self._populate)
        session.selection_changed.connect(self._show_selection)
        session.changed.connect(self._redraw_if_changed)
        self.painted_marks: dict[Item, object] = {}  # since the last `redraw`

    def get_marks(self, item: Item) -> object:
        """Return what a command can change in the thumbnail of `item`."""
        return describe_status(self.session.state, item), bool(self.session.state.get_edits(item).own_settings)

    def redraw(self) -> None:
        self.painted_marks = {}
        self.viewport().update()

    def viewportEvent(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and (index := self.indexAt(event.pos())).isValid():
            item = self.session.state.visible[index.row()]
            lines = [str(item.path), " · ".join(describe_capture(item.metadata)) if item.metadata else "", item.error]
            lines += [f"Labels: {', '.join(item.labels)}"] if item.labels else []
            if outcome := item.outcome:
                lines += [f"Saved as {outcome.result}" if outcome.result else outcome.error or outcome.state.value]
                lines += ["The settings have changed since."] if self.session.state.is_result_outdated(item) else []
            QToolTip.showText(event.globalPos(), format_tooltip("\n".join(dict.fromkeys(filter(None, lines)))), self)
            return True
        return super().viewportEvent(event)

    def _redraw_if_changed(self) -> None:
        # Repainting for every step of a slider would slow the preview.
        if any(self.get_marks(item) != marks for item, marks in self.painted_marks.items()):
            self.redraw()

    def _populate(self) -> None:
        scroll_position, self._is_syncing = self.verticalScrollBar().value(), True
        self.clear()
        self.addItems([item.path.name for item in self.session.state.visible])
        self.doItemsLayout()
        self.verticalScrollBar().setValue(scroll_position)
        self._is_syncing = False
        self._show_selection()

    def _show_selection(self) -> None:
        state, selection, row = self.session.state, QItemSelection(), 0
        if self._is_syncing or not state.current:
            return
        for is_selected, run in groupby(item in state.selection for item in state.visible):
            length = sum(1 for _ in run)
            if is_selected:
                selection.select(self.model().index(row, 0), self.model().index(row + length - 1, 0))
            row += length
        self._is_syncing = True
        self.setCurrentRow(state.visible.index(state.current), QItemSelectionModel.SelectionFlag.NoUpdate)
        self.selectionModel().select(selection, QItemSelectionModel.SelectionFlag.ClearAndSelect)
        self._is_syncing = False

    def _on_selection_changed(self) -> None:
        if self._is_syncing:
            return
        state, ranges = self.session.state, self.selectionModel().selection().toList()
        items = [item for each in ranges for item in state.visible[each.top() : each.bottom() + 1]]
        if not items:  # one photo always stays selected
            self._show_selection()
            return
        # Extending a selection keeps the displayed photo, whose settings the panel shows.
        self._is_syncing = True
        self.session.execute(commands.select_items, items, state.current if state.current in items else items[0])
        self._is_syncing = False
        self.redraw()


class _ThumbnailDelegate(QStyledItemDelegate):
    def __init__(self, strip: Filmstrip) -> None:
        super().__init__(strip)
        self._strip = strip

    def sizeHint(self, option: QStyleOptionViewItem, index: ModelIndex) -> QSize:
        return QSize(_WIDTH - 12, _IMAGE_HEIGHT + 2 * self._strip.fontMetrics().height() + 2 * _PADDING)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        state, metrics = self._strip.session.state, self._strip.fontMetrics()
        item, cell = state.visible[index.row()], QRectF(option.rect)
        self._strip.painted_marks[item] = self._strip.get_marks(item)
        painter.save()
        painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
        if item in state.selection:
            focused = option.state & QStyle.StateFlag.State_HasFocus
            painter.setPen(QPen(get_colour("accent" if focused else "muted" if item is state.current else "hover"), 1))
            painter.setBrush(get_colour("hover"))
            painter.drawRoundedRect(cell.adjusted(3.5, 2.5, -2.5, -1.5), 4, 4)

        image_rect = cell.adjusted(_PADDING, _PADDING - 1, 1 - _PADDING, 0)
        image_rect.setHeight(_IMAGE_HEIGHT)
        # While a photo is being opened, decoding it a second time would only delay its first image.
        opening = item is state.current and not (self._strip.preview.photo or item.error)
        image = None if opening else self._strip.thumbnails.get_image(item)
        if image and not image.isNull():
            draw_fitted(painter, image_rect, image)
        else:
            painter.fillRect(image_rect, get_colour("canvas"))
        _draw_rating(painter, item, image_rect)
        if state.get_edits(item).own_settings:
            draw_tag(painter, "Tuned", image_rect.adjusted(2, 2, 0, 0).topLeft())
        if stack := self._strip.merge.stacks.get(item):
            corner = image_rect.bottomRight() - QPointF(2, metrics.height() + 5)
            draw_tag(painter, f"{stack.index(item) + 1} of {len(stack)}", corner, align=1)
            top, bottom = cell.top() + _PADDING * (item is stack[0]), cell.bottom() - _PADDING * (item is stack[-1])
            painter.fillRect(QRectF(cell.left(), top, 2, bottom - top), get_colour("accent"))
        if item.progress:
            bar = QRectF(image_rect.left(), image_rect.bottom() - 3, image_rect.width() * item.progress, 3)
            painter.fillRect(bar, get_colour("accent"))

        line = QRectF(image_rect.left(), image_rect.bottom() + 3, image_rect.width(), metrics.height())
        painter.setPen(get_colour("text"))
        painter.drawText(line, metrics.elidedText(item.path.name, Qt.TextElideMode.ElideMiddle, int(line.width())))
        line.translate(0, metrics.height())
        status, colour = describe_status(state, item)
        iso = f"ISO {item.metadata.iso}" if item.metadata and item.metadata.iso else ""
        if metrics.horizontalAdvance(f"{iso}  {status}") > line.width():
            iso = iso.removeprefix("ISO ")
        painter.setPen(get_colour("muted"))
        painter.drawText(line, iso)
        painter.setPen(get_colour(colour))
        painter.drawText(line, Qt.AlignmentFlag.AlignRight, status)
        painter.restore()


def _draw_rating(painter: QPainter, item: Item, image_rect: QRectF) -> None:
    corner = image_rect.bottomLeft() + QPointF(2, -painter.fontMetrics().height() - 5)
    if item.is_rejected:
        painter.fillRect(image_rect, get_colour("panel", 170))
        draw_tag(painter, "Rejected", corner, colour=get_colour("bad"))
    elif item.stars:
        draw_tag(painter, "★" * item.stars, corner, colour=get_colour("warning"))
    painter.setPen(get_colour("canvas"))
    for index, label in enumerate(item.labels[:5]):
        painter.setBrush(QColor(_LABEL_COLOURS.get(label, "white")))
        painter.drawEllipse(image_rect.topRight() + QPointF(-8 - 12 * index, 9), 5, 5)
