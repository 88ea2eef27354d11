"""Combo boxes of models by group, each with its description, score and time."""

from collections.abc import Mapping, Sequence

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QFont, QPainter, QStandardItem, QStandardItemModel
from PySide6.QtWidgets import QComboBox, QMenu, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from rawdenoise_gui.gui.formatting import format_menu_text, format_tooltip
from rawdenoise_gui.gui.widgets.common import ComboBox
from rawdenoise_gui.gui.widgets.painting import ModelIndex
from rawdenoise_gui.gui.widgets.theme import get_colour
from rawdenoise_gui.library.catalogue import ModelInfo

_GROUPS = {"preset": "Built in", "camera": "Your cameras", "challenge": "From the MIPI 2024 challenge"}
_DESCRIPTION, _FIGURES = Qt.ItemDataRole.UserRole + 1, Qt.ItemDataRole.UserRole + 2
_FIGURES_TOOLTIP = "The score is on simulated cameras: higher is cleaner. The time is for 24 MP on two processor cores."
_SUBMENU = -1  # the data of the entry that opens the submenu
_PADDING = 8
_LIST_CHARACTERS = 72


class SubmenuComboBox(ComboBox):
    """Its last entry can open a menu of rarely used choices. One of those has an entry only while it is shown."""

    chosen = Signal(object)  # with the data of the entry or of the menu item

    def __init__(self, name: str, options: Mapping[str, object]) -> None:
        super().__init__(name, options)
        self.submenu = QMenu(self, toolTipsVisible=True)
        self._value: object = None
        self._entry_count = self.count()
        self.activated.connect(self._on_activated)
        self.submenu.triggered.connect(lambda action: self.chosen.emit(action.data()))

    def set_submenu(self, title: str, models: Sequence[ModelInfo]) -> None:
        """Call it after the entries were replaced."""
        self.submenu.clear()
        self.submenu.setTitle(f"{title}  ▸")
        for model in models:
            action = self.submenu.addAction(f"{format_menu_text(model.name)}\t{model.figures}".rstrip())
            action.setData(model.name)
            action.setToolTip(format_tooltip(model.description))
        if models:
            self.addItem(self.submenu.title(), _SUBMENU)
        self._entry_count = self.count()

    def show_value(self, value: object, text: str = "") -> None:
        """Show the entry whose data is `value`, or else a temporary one with `text`."""
        self._value = value
        if self.count() > self._entry_count and self.itemData(self._entry_count) != value:
            self.removeItem(self._entry_count)
        if value is not None and self.findData(value) < 0:
            self.addItem(text or str(value), value)
        self.setCurrentIndex(0 if value is None else self.findData(value))

    def _on_activated(self) -> None:
        if self.currentData() == _SUBMENU:
            self.show_value(self._value)
            self.submenu.popup(self.mapToGlobal(self.rect().bottomLeft()))
        else:
            self.chosen.emit(self.currentData())


def populate_models(box: QComboBox, none_text: str, models: Sequence[ModelInfo]) -> None:
    """Replace the entries of `box` with `none_text`, whose data is None, then `models` under their group headings."""
    box.clear()
    box.addItem(none_text, None)
    for group in dict.fromkeys([*_GROUPS, *(model.group for model in models)]):
        if members := [model for model in models if model.group == group]:
            add_heading(box, _GROUPS.get(group, group))
        for model in members:
            box.addItem(model.name, model.name)
            index = box.count() - 1
            box.setItemData(index, model.description, _DESCRIPTION)
            box.setItemData(index, model.figures, _FIGURES)
            hint = _FIGURES_TOOLTIP if model.figures else model.description
            box.setItemData(index, format_tooltip(hint), Qt.ItemDataRole.ToolTipRole)
    if not isinstance(box.itemDelegate(), _TwoLineDelegate):
        box.setItemDelegate(_TwoLineDelegate(box))
    box.setMaxVisibleItems(16)
    box.view().setMinimumWidth(_LIST_CHARACTERS * box.fontMetrics().averageCharWidth())


def add_heading(box: QComboBox, text: str) -> None:
    heading, font, entries = QStandardItem(text), box.font(), box.model()
    assert isinstance(entries, QStandardItemModel)
    heading.setFlags(Qt.ItemFlag.NoItemFlags)
    heading.setForeground(get_colour("muted"))
    font.setPointSizeF(font.pointSizeF() * 0.85)
    font.setCapitalization(QFont.Capitalization.AllUppercase)
    heading.setFont(font)
    entries.appendRow(heading)


class _TwoLineDelegate(QStyledItemDelegate):
    def sizeHint(self, option: QStyleOptionViewItem, index: ModelIndex) -> QSize:
        return super().sizeHint(option, index) + QSize(0, option.fontMetrics.height() * bool(index.data(_DESCRIPTION)))

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        if not index.data(_DESCRIPTION):
            super().paint(painter, option, index)
            return
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(option.rect, get_colour("hover"))
        area, flags = option.rect.adjusted(_PADDING, 3, -_PADDING, -3), Qt.AlignmentFlag
        for text, colour_name, alignment in (
            (index.data(), "text", flags.AlignTop),
            (index.data(_FIGURES), "muted", flags.AlignTop | flags.AlignRight),
            (index.data(_DESCRIPTION), "muted", flags.AlignBottom),
        ):
            painter.setPen(get_colour(colour_name))
            elided = option.fontMetrics.elidedText(text, Qt.TextElideMode.ElideRight, area.width())
            painter.drawText(area, alignment, elided)
