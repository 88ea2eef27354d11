"""Basic widgets and event helpers. Text passed to the widgets is never parsed as markup."""

from collections.abc import Callable, Mapping
from pathlib import Path

from PySide6 import QtWidgets
from PySide6.QtCore import QEvent, QMimeData, QSize, Qt
from PySide6.QtGui import QAction, QDropEvent, QKeyEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QComboBox, QLabel, QWidget

from rawdenoise_gui.gui.formatting import format_menu_text
from rawdenoise_gui.gui.widgets.painting import ARROWS


def set_style_property(widget: QWidget, name: str, value: object) -> None:
    """Set a property that style.qss selects on, and restyle `widget`."""
    widget.setProperty(name, value)
    widget.style().polish(widget)


def get_dropped_paths(data: QMimeData) -> list[Path]:
    return [Path(url.toLocalFile()) for url in data.urls() if url.isLocalFile()]


def accept_as_copy(event: QDropEvent) -> None:
    # Never the proposed action: after a "move", the file manager would delete the originals.
    event.setDropAction(Qt.DropAction.CopyAction)
    event.accept()


def add_menu_item(menu: QtWidgets.QMenu, text: str, callback: Callable[[], object], detail: str = "") -> QAction:
    """Append an item that displays `text`, and `detail` at its right, literally."""
    return menu.addAction("\t".join(map(format_menu_text, filter(None, (text, detail)))), lambda: callback())


def claim_arrow_key(event: QEvent) -> None:
    """Make an arrow key go to the focused widget that receives `event`, instead of stepping through photos."""
    if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.ShortcutOverride and event.key() in ARROWS:
        event.accept()


class Label(QLabel):
    def __init__(self, text: str = "", role: str = "", wrap: bool = False) -> None:
        super().__init__(textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
        self.setText(text)
        self.setProperty("role", role)


class ElidedLabel(Label):
    """A muted line that is elided instead of widening the window."""

    def __init__(self) -> None:
        super().__init__(role="muted")

    def minimumSizeHint(self) -> QSize:
        return QSize(0, self.fontMetrics().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        area = self.contentsRect()
        text = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideMiddle, area.width())
        with QPainter(self) as painter:
            painter.drawText(area, self.alignment(), text)


class Button(QtWidgets.QPushButton):
    """Triggers `action`, and is enabled when it is."""

    def __init__(self, action: QAction, role: str = "") -> None:
        super().__init__(action.iconText())
        self.setProperty("role", role)
        self.setToolTip(action.toolTip())
        self.setEnabled(action.isEnabled())
        action.enabledChanged.connect(self.setEnabled)
        self.clicked.connect(action.trigger)


class ToolButton(QtWidgets.QToolButton):
    def __init__(self, action: QAction) -> None:
        super().__init__(toolButtonStyle=Qt.ToolButtonStyle.ToolButtonTextOnly)
        self.setDefaultAction(action)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)


class Separator(QtWidgets.QFrame):
    def __init__(self) -> None:
        super().__init__()
        self.setProperty("role", "separator")


class ProgressBar(QtWidgets.QProgressBar):
    def __init__(self) -> None:
        super().__init__(maximum=1000, textVisible=False)

    def set_fraction(self, fraction: float) -> None:
        self.setValue(round(self.maximum() * fraction))


class ComboBox(QComboBox):
    """Its width does not depend on its entries. `options` maps each entry's text to its data."""

    def __init__(self, name: str, options: Mapping[str, object]) -> None:
        super().__init__(minimumContentsLength=8)
        self.setAccessibleName(name)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setItemDelegate(QtWidgets.QStyledItemDelegate(self))  # the default one ignores the style sheet
        for text, value in options.items():
            self.addItem(text, value)


class ScrollArea(QtWidgets.QScrollArea):
    def __init__(self, content: QWidget) -> None:
        super().__init__(widgetResizable=True)
        self.setWidget(content)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
