"""The dialog that asks in which editor to open results."""

import sys
from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QFileDialog, QPushButton, QWidget

from rawdenoise_gui.gui.controllers.session import SessionController
from rawdenoise_gui.gui.formatting import format_count
from rawdenoise_gui.gui.state import commands
from rawdenoise_gui.gui.system.editors import Editor
from rawdenoise_gui.gui.widgets.common import ComboBox, ElidedLabel, Label
from rawdenoise_gui.gui.widgets.dialogs import make_file_dialog
from rawdenoise_gui.gui.widgets.layouts import STRETCH, Column, Row

_PROGRAMS = {"win32": "Programs (*.exe)", "darwin": "Applications (*.app)"}.get(sys.platform, "All files (*)")


class EditorDialog(QDialog):
    """When it is accepted, the chosen program is in `Preferences.editor`."""

    def __init__(
        self, results: Sequence[Path], editors: Sequence[Editor], session: SessionController, parent: QWidget
    ) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle("Open in an editor")
        self._session = session
        self.subject = ElidedLabel()
        batch_text = f"{format_count(len(results), 'photo')}, as last saved"
        self.subject.setText(results[0].name if len(results) == 1 else batch_text)
        self.editors = ComboBox("Editor", {})
        for editor in editors:
            self.editors.addItem(editor.name, str(editor.program))
        self.editors.setCurrentIndex(max(self.editors.findData(session.state.preferences.editor), 0))
        self.other = QPushButton("Another program…")
        self.other.clicked.connect(self._ask_for_program)
        buttons = QDialogButtonBox()
        buttons.addButton("Cancel", QDialogButtonBox.ButtonRole.RejectRole)
        self.confirm = buttons.addButton("Open", QDialogButtonBox.ButtonRole.AcceptRole)
        self.confirm.setProperty("role", "primary")
        self.confirm.setEnabled(bool(editors))
        self.confirm.clicked.connect(lambda: self._choose(self.editors.currentData()))
        buttons.rejected.connect(self.reject)
        field = self.editors if editors else Label("Neither darktable nor RawTherapee was found.")
        self.setLayout(Column(self.subject, field, 6, Row(self.other, 24, STRETCH, buttons), margin=14, spacing=10))
        (self.confirm if editors else self.other).setDefault(True)

    def _ask_for_program(self) -> None:
        def on_chosen(paths: list[Path]) -> None:
            self._session.execute(commands.set_preferences, custom_editor=str(paths[0]))
            self._choose(str(paths[0]))

        start = Path(self._session.state.preferences.custom_editor).parent
        dialog = make_file_dialog(self, "Choose an editor", str(start), on_chosen)
        dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
        dialog.setNameFilter(_PROGRAMS)
        dialog.setOption(QFileDialog.Option.DontResolveSymlinks)  # a snap is a symlink that dispatches on its own name
        dialog.open()

    def _choose(self, program: str) -> None:
        self._session.execute(commands.set_preferences, editor=program)
        self.accept()
