"""A slider in one row with its name and an editable value."""

import re
from collections.abc import Callable

from PySide6.QtCore import QEvent, QObject, QSignalBlocker, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent
from PySide6.QtWidgets import QLineEdit, QSlider, QStyle, QWidget

from rawdenoise_gui.gui.widgets.common import Label, claim_arrow_key
from rawdenoise_gui.gui.widgets.layouts import Row

_HANDLE_WIDTH = 13  # as in style.qss
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)")


class _ValueEdit(QLineEdit):
    """Selects its text on a click. Enter and Esc release the focus, so that single-key shortcuts work again."""

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QKeyEvent) and event.key() in (Qt.Key.Key_Escape, Qt.Key.Key_Return, Qt.Key.Key_Enter):
            if event.type() == QEvent.Type.KeyPress:
                self.setModified(self.isModified() and event.key() != Qt.Key.Key_Escape)
                self.clearFocus()
            event.accept()
            return True
        result = super().event(event)
        if event.type() == QEvent.Type.MouseButtonRelease and not (self.hasSelectedText() or self.isModified()):
            self.selectAll()
        return result


class Slider(QWidget):
    """A double click resets it to `default`. Typed numbers are multiplied by `typed_unit`."""

    moved = Signal(float)

    def __init__(
        self,
        name: str,
        limits: tuple[float, float],
        step: float,
        default: float,
        format_value: Callable[[float], str],
        typed_unit: float = 1.0,
    ) -> None:
        super().__init__()
        self.default, self._step, self._format_value, self._typed_unit = default, step, format_value, typed_unit
        self._value = default
        self.edit = _ValueEdit(alignment=Qt.AlignmentFlag.AlignRight)
        self.edit.setProperty("role", "value")
        self.edit.setAccessibleName(f"{name} value")
        self.edit.setFixedWidth(self.fontMetrics().horizontalAdvance("+0.0 EV") + 10)
        self.edit.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.edit.installEventFilter(self)
        self.bar = QSlider(Qt.Orientation.Horizontal)
        self.bar.setAccessibleName(name)
        self.bar.setRange(round(limits[0] / step), round(limits[1] / step))
        self.bar.valueChanged.connect(self._on_moved)
        self.bar.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # after a drag, the arrow keys still step through photos
        self.bar.installEventFilter(self)
        label = Label(name)
        label.setMinimumWidth(self.fontMetrics().horizontalAdvance("Sharpening") + 4)
        self.setLayout(Row(label, self.bar, self.edit, spacing=4, grow=self.bar))
        self.show_value(default)

    def show_value(self, value: float) -> None:
        self._value = value
        with QSignalBlocker(self.bar):
            self.bar.setValue(round(value / self._step))
        if not self.edit.isModified() and (text := self._format_value(value)) != self.edit.text():
            self.edit.setText(text)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if watched is self.edit:
            if event.type() == QEvent.Type.FocusOut:
                self._apply_typed_value()
            return False
        claim_arrow_key(event)
        if event.type() == QEvent.Type.MouseButtonDblClick:
            self.bar.setValue(round(self.default / self._step))
            return True
        is_press = isinstance(event, QMouseEvent) and event.type() == QEvent.Type.MouseButtonPress
        if is_press and isinstance(event, QMouseEvent) and event.button() == Qt.MouseButton.LeftButton:
            self._move_handle(round(event.position().x()))
        return False

    def _move_handle(self, x: int) -> None:
        """Put the handle under `x`, where the press then starts dragging it."""
        bar, offset = self.bar, x - _HANDLE_WIDTH // 2
        limits, span = (bar.minimum(), bar.maximum()), bar.width() - _HANDLE_WIDTH
        if abs(offset - QStyle.sliderPositionFromValue(*limits, bar.value(), span)) > _HANDLE_WIDTH // 2:
            bar.setValue(QStyle.sliderValueFromPosition(*limits, offset, span))

    def _apply_typed_value(self) -> None:
        """Units are ignored, and either decimal separator is accepted. Text without a number changes nothing."""
        match = self.edit.isModified() and _NUMBER.search(
            self.edit.text().replace(",", ".").replace("\N{MINUS SIGN}", "-")
        )
        self.edit.setText(self._format_value(self._value))
        if match:
            position = float(match[0]) * self._typed_unit / self._step
            self.bar.setValue(round(min(max(position, self.bar.minimum()), self.bar.maximum())))

    def _on_moved(self, position: int) -> None:
        self._value = round(position * self._step, 4)
        self.edit.setText(self._format_value(self._value))
        self.moved.emit(self._value)
