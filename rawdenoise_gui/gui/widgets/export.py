"""Where and how results are saved, and the buttons that save them."""

import re
from enum import Enum, auto
from pathlib import Path

from PySide6.QtWidgets import QSizePolicy, QWidget

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.gui.controllers.session import SessionController
from rawdenoise_gui.gui.formatting import format_sentence, format_tooltip
from rawdenoise_gui.gui.state import commands
from rawdenoise_gui.gui.widgets.actions import Action, ActionMap
from rawdenoise_gui.gui.widgets.common import Button, ComboBox, ElidedLabel, Label, ToolButton
from rawdenoise_gui.gui.widgets.export_options import format_result_name
from rawdenoise_gui.gui.widgets.filter_bar import ISO_STEPS
from rawdenoise_gui.gui.widgets.layouts import Column, Form, Row
from rawdenoise_gui.settings import DEFAULT_NAME_TEMPLATE

_FORMATS = {
    "DNG": ("dng", True),
    "DNG, uncompressed": ("dng", False),
    "DNG, most detail (linear)": ("linear-dng", True),
    "DNG, most detail, uncompressed": ("linear-dng", False),
    "TIFF, 16 bits": ("tiff", True),
    "PNG, 16 bits": ("png", True),
    "JPEG": ("jpeg", True),
}
_FORMAT_TOOLTIP = (
    "A DNG is edited like the original.\n"
    "“Most detail” is a DNG too, with finer detail and less false colour than an editor gets from the original.\n"
    "It is about three times as large, and slower to save."
)
_SUBDIRECTORY = "denoised"
_WRAP_POINT = re.compile(r"[/\\]|[^/\\ ]{16}")  # after a separator, and within a long word


class _Choice(Enum):
    BESIDE = auto()
    SUBDIRECTORY = auto()
    ASK = auto()


class ExportPanel(QWidget):
    def __init__(self, session: SessionController, actions: ActionMap) -> None:
        super().__init__()
        self._session, self._actions = session, actions
        self._choices: dict[str, _Choice | Path] = {}  # the entries of `destination`
        self.destination, self.path = ComboBox("Save in", {}), Label(role="muted", wrap=True)
        self.path.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Minimum)
        self.format, self.example = ComboBox("Format", {name: name for name in _FORMATS}), ElidedLabel()
        self.format.setToolTip(_FORMAT_TOOLTIP)
        self.format.view().setMinimumWidth(self.format.view().sizeHintForColumn(0) + 24)
        isos = sorted({*ISO_STEPS, session.state.preferences.minimum_iso} - {0})
        self.minimum_iso = ComboBox("Minimum ISO", {"Any": 0} | {f"{iso} and above": iso for iso in isos})
        self.minimum_iso.setToolTip("“Save all” skips photos below this ISO.")
        self.options = ToolButton(actions[Action.SHOW_SAVE_OPTIONS])
        self.save = Button(actions[Action.SAVE])
        self.save_all = Button(actions[Action.SAVE_ALL], role="primary")
        self.save_one = Button(actions[Action.SAVE], role="primary")
        self._form = Form(
            {field.accessibleName(): field for field in (self.destination, self.format, self.minimum_iso)}
        )
        self._form.insertRow(1, self.path)
        name = Row(self.example, self.options, grow=self.example)
        self.setLayout(Column(self._form, name, Row(self.save_one, self.save, self.save_all), margin=12))

        self.destination.activated.connect(self._on_destination_chosen)
        self.format.activated.connect(self._on_format_chosen)
        execute, iso_box = session.execute, self.minimum_iso
        iso_box.activated.connect(lambda: execute(commands.set_preferences, minimum_iso=iso_box.currentData()))
        session.changed.connect(self.refresh)
        self.refresh()

    def refresh(self) -> None:
        state = self._session.state
        preferences, settings, has_many = state.preferences, state.preferences.settings, len(state.items) > 1
        self._refresh_destination()
        selected = (settings.format, settings.compress or not settings.is_dng)
        self.format.setCurrentIndex(list(_FORMATS.values()).index(selected))
        try:
            example = format_result_name(state, settings.name_template)
        except UserError as error:  # in a hand-edited settings file
            example = format_sentence(str(error))
        self.example.setText(example)
        self.example.setToolTip(format_tooltip(example))
        self.minimum_iso.setCurrentIndex(self.minimum_iso.findData(preferences.minimum_iso))
        self._form.setRowVisible(self.minimum_iso, has_many)
        count, selected_count = len(state.accepted_items), len(state.selection)
        self.save_all.setText(f"Save all {count:,}" if count == len(state.items) else f"Save these {count:,}")
        self.save.setText(f"Save {selected_count:,} selected" if selected_count > 1 else "Save this photo")
        self.save_all.setVisible(has_many)
        self.save.setVisible(has_many)
        self.save_one.setVisible(not has_many)

    def _refresh_destination(self) -> None:
        state = self._session.state
        directory, last = state.destination, state.preferences.last_destination
        choices: dict[str, _Choice | Path] = {"Same folder": _Choice.BESIDE, "A subfolder": _Choice.SUBDIRECTORY}
        for path in dict.fromkeys(filter(None, (directory, Path(last) if last else None))):
            choices[str(path) if path.name in ("", *choices) else path.name] = path
        choices["Choose…"] = _Choice.ASK
        if choices != self._choices:
            self._choices = choices
            self.destination.clear()
            self.destination.addItems(list(choices))
        is_nested = len(_split_template(state.preferences.settings.name_template)) > 1
        current = directory or (_Choice.SUBDIRECTORY if is_nested else _Choice.BESIDE)
        self.destination.setCurrentIndex(list(choices.values()).index(current))
        self.path.setText(_WRAP_POINT.sub("\\g<0>\N{ZERO WIDTH SPACE}", str(directory or "")))
        self._form.setRowVisible(self.path, bool(directory))

    def _on_destination_chosen(self) -> None:
        choice, state = self._choices[self.destination.currentText()], self._session.state
        if choice is _Choice.ASK:
            self.refresh()
            self._actions[Action.CHOOSE_DESTINATION].trigger()
        elif isinstance(choice, Path):
            self._session.execute(commands.set_destination, choice)
        else:
            *directories, name = _split_template(state.preferences.settings.name_template)
            parts = [*(directories or [_SUBDIRECTORY]), name] if choice is _Choice.SUBDIRECTORY else [name]
            self._session.execute(commands.set_destination, None)
            self._session.execute(commands.set_shared_settings, name_template="/".join(parts) or DEFAULT_NAME_TEMPLATE)

    def _on_format_chosen(self) -> None:
        file_format, compress = _FORMATS[self.format.currentData()]
        self._session.execute(commands.set_shared_settings, format=file_format, compress=compress)


def _split_template(template: str) -> list[str]:
    return re.split(r"[/\\]", template)
