"""Layouts that take their items as arguments."""

from collections.abc import Mapping

from PySide6.QtWidgets import QBoxLayout, QFormLayout, QLabel, QLayout, QWidget

STRETCH = None
type LayoutItem = QWidget | QLayout | int | None  # an int is a gap in pixels


class Row(QBoxLayout):
    """The item `grow` takes the spare space."""

    _DIRECTION = QBoxLayout.Direction.LeftToRight

    def __init__(self, *items: LayoutItem, margin: int = 0, spacing: int = 6, grow: LayoutItem = None) -> None:
        super().__init__(self._DIRECTION)
        self.setContentsMargins(margin, margin, margin, margin)
        self.setSpacing(spacing)
        for item in items:
            if item is STRETCH:
                self.addStretch()
            elif isinstance(item, int):
                self.addSpacing(item)
            elif isinstance(item, QLayout):
                self.addLayout(item, int(item is grow))
            else:
                self.addWidget(item, int(item is grow))


class Column(Row):
    _DIRECTION = QBoxLayout.Direction.TopToBottom


class Form(QFormLayout):
    def __init__(self, fields: Mapping[str, QWidget]) -> None:
        super().__init__(fieldGrowthPolicy=QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow, horizontalSpacing=10)
        for name, field in fields.items():
            self.add_field(name, field)

    def add_field(self, name: str, field: QWidget) -> None:
        label = QLabel(name)
        label.setBuddy(field)
        field.ensurePolished()  # the style sheet adds to its height
        label.setMinimumHeight(field.sizeHint().height() if name else 0)  # or Qt aligns the label with the field's top
        self.addRow(label, field)


class Container(QWidget):
    def __init__(self, layout: QLayout) -> None:
        super().__init__()
        self.setLayout(layout)
