"""The menu of presets, and the dialog that saves one."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QDialog, QLineEdit, QMenu, QPushButton, QSpinBox, QWidget

from rawdenoise_gui.batch.presets import Preset, create_preset, describe_conditions
from rawdenoise_gui.gui.controllers.presets import PresetController
from rawdenoise_gui.gui.state import commands
from rawdenoise_gui.gui.widgets.actions import Action, ActionMap
from rawdenoise_gui.gui.widgets.common import ComboBox, Label, add_menu_item
from rawdenoise_gui.gui.widgets.dialogs import confirm
from rawdenoise_gui.gui.widgets.layouts import STRETCH, Column, Container, Form, Row

_MAX_ISO = 10_000_000


class PresetMenu(QMenu):
    def __init__(self, presets: PresetController, actions: ActionMap, parent: QWidget) -> None:
        super().__init__(parent)
        self._presets, self._actions, self._parent = presets, actions, parent
        self._delete_menu = QMenu("Delete a Preset", self)
        self.aboutToShow.connect(self._populate)

    def _populate(self) -> None:
        session = self._presets.session
        self.clear()
        self._delete_menu.clear()
        for preset in session.state.presets:
            use_preset = partial(session.execute, commands.use_preset, preset)
            add_menu_item(self, preset.name, use_preset, describe_conditions(preset))
            add_menu_item(self._delete_menu, preset.name, partial(self._confirm_deletion, preset))
        self.addSeparator()
        self.addAction(self._actions[Action.SAVE_PRESET])
        self.addMenu(self._delete_menu).setEnabled(bool(session.state.presets))
        self.addSeparator()
        keys = Action.COPY_SETTINGS, Action.PASTE_SETTINGS, Action.RESET_SETTINGS, Action.SET_DEFAULTS
        self.addActions([self._actions[key] for key in keys])

    def _confirm_deletion(self, preset: Preset) -> None:
        question = f"Delete the preset “{preset.name}”?"
        confirm(self._parent.window(), question, "Delete", "Keep it", lambda: self._presets.delete(preset.name))


class PresetDialog(QDialog):
    """Saves the current photo's settings."""

    def __init__(self, presets: PresetController, parent: QWidget) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle("Save a preset")
        self._presets, state = presets, presets.session.state
        self.name, self.automatic = QLineEdit(maxLength=80), QCheckBox("Apply it automatically to photos from")
        cameras = sorted({item.camera for item in state.items} - {""})
        self.camera = ComboBox("Camera", {"Any camera": ""} | {name: name for name in cameras})
        self.camera.setCurrentIndex(self.camera.findData(state.current.camera if state.current else ""))
        self.min_iso, self.max_iso = (QSpinBox(maximum=_MAX_ISO, singleStep=100) for _ in range(2))
        for box in (self.min_iso, self.max_iso):
            box.setSpecialValueText("Any")
        conditions = Container(Form({"Camera": self.camera, "Lowest ISO": self.min_iso, "Highest ISO": self.max_iso}))
        conditions.setEnabled(False)
        self.note, self.save, cancel = Label(role="muted"), QPushButton("Save", default=True), QPushButton("Cancel")
        self.save.setProperty("role", "primary")
        rows = Form({"Name": self.name}), self.automatic, conditions, self.note, Row(STRETCH, cancel, self.save)
        self.setLayout(Column(*rows, margin=14, spacing=10))
        self.setMinimumWidth(400)
        self.automatic.toggled.connect(conditions.setEnabled)
        for signal in (
            self.name.textChanged,
            self.min_iso.valueChanged,
            self.max_iso.valueChanged,
            self.automatic.toggled,
        ):
            signal.connect(self._validate)
        cancel.clicked.connect(self.reject)
        self.save.clicked.connect(self._save_preset)
        self._validate()

    def _validate(self) -> None:
        name = self.name.text().strip().casefold()
        is_empty_range = self.automatic.isChecked() and 0 < self.max_iso.value() < self.min_iso.value()
        exists = any(preset.name.casefold() == name for preset in self._presets.session.state.presets)
        self.note.setText(
            "The lowest ISO is above the highest." if is_empty_range else "A preset has this name." * exists
        )
        self.save.setText("Replace" if exists else "Save")
        self.save.setEnabled(bool(name) and not is_empty_range)

    def _save_preset(self) -> None:
        conditions = {}
        if self.automatic.isChecked():
            conditions = {"automatic": True, "camera": self.camera.currentData()}
            conditions |= {"min_iso": self.min_iso.value(), "max_iso": self.max_iso.value()}
        self._presets.save(create_preset(self.name.text(), self._presets.session.state.settings, **conditions))
        self.accept()
