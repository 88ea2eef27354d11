"""The dialog for results' names, the formats' options and privacy. Each change applies at once."""

from collections.abc import Callable
from copy import replace
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QDialog, QLineEdit, QMenu, QPushButton, QSpinBox, QWidget

from rawdenoise_gui.batch.naming import TEMPLATE_FIELDS, format_example
from rawdenoise_gui.errors import UserError
from rawdenoise_gui.gui.controllers.session import SessionController
from rawdenoise_gui.gui.formatting import format_sentence
from rawdenoise_gui.gui.state import commands
from rawdenoise_gui.gui.state.session import Session
from rawdenoise_gui.gui.widgets.common import ComboBox, Label, Separator, add_menu_item, set_style_property
from rawdenoise_gui.gui.widgets.layouts import STRETCH, Column, Container, Form, Row
from rawdenoise_gui.settings import MAX_JPEG_SIZE

_IF_EXISTS = {"Keep both": "keep-both", "Skip the photo": "skip", "Replace the earlier result": "replace"}
_COLOUR_SPACES = {"sRGB": "srgb", "Adobe RGB": "adobe-rgb", "ProPhoto RGB": "prophoto"}
_DEVICES = {"Automatic": "auto", "Processor": "cpu", "NVIDIA graphics": "cuda", "Apple graphics": "mps"}


def format_result_name(state: Session, template: str) -> str:
    """Return the current photo's result by `template`, relative to its destination. Raises UserError."""
    settings, item = replace(state.preferences.settings, name_template=template), state.current
    return format_example(settings, item.path, item.metadata) if item else format_example(settings)


class ExportOptionsDialog(QDialog):
    def __init__(self, session: SessionController, parent: QWidget) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle("Saving options")
        self._session, preferences = session, session.state.preferences
        self.template, self.example = QLineEdit(preferences.settings.name_template), Label(wrap=True)
        self.template.setAccessibleName("Name")
        insert = QPushButton("Insert", autoDefault=False)
        insert.setProperty("role", "menu")
        insert.setMenu(menu := QMenu(insert))
        for name, description in TEMPLATE_FIELDS.items():
            add_menu_item(menu, f"{{{name}}}", partial(self.template.insert, f"{{{name}}}"), description)
        self.if_exists = self._make_combo_box("Saved before", "if_exists", _IF_EXISTS)
        self.if_exists.setToolTip("For RawDenoise’s own result of the same photo. No other file is ever replaced.")
        self.jpeg_quality = self._make_spin_box("jpeg_quality", 1, 100)
        self.jpeg_size = self._make_spin_box("jpeg_size", 0, MAX_JPEG_SIZE)
        self.jpeg_size.setSpecialValueText("Full size")
        self.jpeg_size.setSuffix(" pixels")
        self.jpeg_size.setSingleStep(256)
        self.colour_space = self._make_combo_box("TIFF colours", "tiff_colour_space", _COLOUR_SPACES)
        self.tiff_compress = self._make_check_box("Compress TIFF files, without loss", "tiff_compress")
        self.strip_location = self._make_check_box("Leave out the location", "strip_location")
        self.strip_serials = self._make_check_box("Leave out serial numbers", "strip_serials")
        self.device = self._make_combo_box("Run on", "device", _DEVICES)
        self.open_results = QCheckBox("Open the results in my editor when saving ends")
        self.open_results.setChecked(preferences.open_results)
        self.open_results.toggled.connect(
            lambda checked: session.execute(commands.set_preferences, open_results=checked)
        )
        self.done_button = QPushButton("Done", default=True)
        self.done_button.clicked.connect(self.accept)
        form = Form({"Name": Container(Row(self.template, insert, grow=self.template)), "": self.example})
        groups: list[list[tuple[str, QWidget]]] = [
            [("Saved before", self.if_exists)],
            [("JPEG quality", self.jpeg_quality), ("JPEG long side", self.jpeg_size)],
            [("TIFF colours", self.colour_space), ("", self.tiff_compress)],
            [("Privacy", self.strip_location), ("", self.strip_serials)],
            [("Run on", self.device), ("", self.open_results)],
        ]
        for index, group in enumerate(groups):
            if index:
                form.addRow(Separator())
            for name, field in group:
                form.add_field(name, field)
        self.setLayout(Column(form, 6, Row(STRETCH, self.done_button), margin=14))
        self.setMinimumWidth(520)
        self.template.textChanged.connect(self._on_template_changed)
        self._on_template_changed(self.template.text())

    def _on_template_changed(self, template: str) -> None:
        try:
            text, is_valid = format_result_name(self._session.state, template), True
            self._make_setter("name_template")(template)
        except UserError as error:
            text, is_valid = format_sentence(str(error)), False
        self.example.setText(text)
        set_style_property(self.example, "role", "muted" if is_valid else "warning")
        self.done_button.setEnabled(is_valid)

    def _make_setter(self, name: str) -> Callable[[object], None]:
        return lambda value: self._session.execute(commands.set_shared_settings, **{name: value})

    def _make_combo_box(self, title: str, name: str, options: dict[str, str]) -> ComboBox:
        box, set_value = ComboBox(title, options), self._make_setter(name)
        box.setCurrentIndex(box.findData(getattr(self._session.state.preferences.settings, name)))
        box.activated.connect(lambda: set_value(box.currentData()))
        return box

    def _make_spin_box(self, name: str, minimum: int, maximum: int) -> QSpinBox:
        box = QSpinBox(minimum=minimum, maximum=maximum)
        box.setValue(getattr(self._session.state.preferences.settings, name))
        box.valueChanged.connect(self._make_setter(name))
        return box

    def _make_check_box(self, text: str, name: str) -> QCheckBox:
        box = QCheckBox(text)
        box.setChecked(getattr(self._session.state.preferences.settings, name))
        box.toggled.connect(self._make_setter(name))
        return box
