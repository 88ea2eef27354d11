"""The list of the user's camera models: renaming, deleting, exporting and importing them."""

import re
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QKeySequence, QShortcut
from PySide6.QtWidgets import QDialog, QFileDialog, QInputDialog, QPushButton, QTreeWidget, QTreeWidgetItem, QWidget

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.failures import format_error
from rawdenoise_gui.gui.controllers.session import SessionController
from rawdenoise_gui.gui.controllers.worker import Worker
from rawdenoise_gui.gui.formatting import MAX_NAME_LENGTH, describe_damaged_models, describe_model_scope, format_tooltip
from rawdenoise_gui.gui.state import commands
from rawdenoise_gui.gui.widgets.common import Button, Label, set_style_property
from rawdenoise_gui.gui.widgets.dialogs import confirm, make_file_dialog
from rawdenoise_gui.gui.widgets.layouts import STRETCH, Column, Row
from rawdenoise_gui.library.cameras import delete_camera, export_camera, import_camera, rename_camera
from rawdenoise_gui.library.catalogue import SUFFIX, ModelInfo, get_camera_directory

_FILTER = f"Camera models (*{SUFFIX})"
_REQUEST_KEY = "cameras"


class CameraManager(QDialog):
    def __init__(self, session: SessionController, worker: Worker, finetune: QAction, parent: QWidget) -> None:
        super().__init__(parent)
        self._session, self._worker = session, worker
        self._models: list[ModelInfo] = []
        self._path_to_select: Path | None = None  # the model to select once it is listed
        self.setWindowTitle("My cameras")
        self.headline, self.message = Label(role="muted", wrap=True), Label(wrap=True)
        self.table = QTreeWidget()
        self.table.setAccessibleName("Camera models")
        self.table.setHeaderLabels(["Name", "Camera", "Body", "ISO", "Gain", "Taught"])
        self.table.setRootIsDecorated(False)
        self.rename, self.export = QPushButton("&Rename…"), QPushButton("&Export…")
        self.delete, self.import_button = QPushButton("&Delete…"), QPushButton("&Import…")
        self.finetune, close = Button(finetune), QPushButton("Close")
        buttons = Row(self.rename, self.export, self.delete, STRETCH, self.import_button, self.finetune, 12, close)
        self.setLayout(Column(self.headline, self.table, self.message, buttons, margin=12, spacing=10))
        close.setDefault(True)
        self.resize(860, 380)

        self.rename.clicked.connect(self._prompt_rename)
        self.export.clicked.connect(self._prompt_export)
        self.delete.clicked.connect(self._prompt_delete)
        self.import_button.clicked.connect(self._prompt_import)
        self.finetune.clicked.connect(self.accept)
        close.clicked.connect(self.reject)
        self.finished.connect(self.message.clear)
        self.table.itemDoubleClicked.connect(self.rename.click)
        QShortcut(QKeySequence("F2"), self.table, self.rename.click)
        QShortcut(QKeySequence.StandardKey.Delete, self.table, self.delete.click)
        session.models_changed.connect(self._populate)
        self._populate()

    @property
    def _model(self) -> ModelInfo:
        return self._models[self.table.currentIndex().row()]

    def _populate(self) -> None:
        selected_path, self._path_to_select = self._path_to_select or (self._model.path if self._models else None), None
        cameras = (model for model in self._session.state.models if model.camera)
        self._models = sorted(cameras, key=lambda model: model.name.casefold())
        self.table.clear()
        for index, model in enumerate(self._models):
            self.table.addTopLevelItem(item := _make_row(model))
            if index == 0 or model.path == selected_path:
                self.table.setCurrentItem(item)
        for index in range(self.table.columnCount() - 1):
            width = max(self.table.sizeHintForColumn(index), self.table.header().sectionSizeHint(index))
            self.table.setColumnWidth(index, min(width + 24, 240))
        headline = "There are no camera models yet. Teach it your camera, or import a model from another computer."
        if self._models:
            headline = (
                "Each is chosen automatically for its camera and ISO range. Where two fit, the newer one is used."
            )
        self.headline.setText("\n".join([headline, *describe_damaged_models(self._session.state.damaged_models)]))
        self._update_buttons()

    def _update_buttons(self) -> None:
        idle = not self._worker.is_busy(_REQUEST_KEY)
        self.import_button.setEnabled(idle)
        for widget in (self.rename, self.export, self.delete):
            widget.setEnabled(idle and bool(self._models))

    def _prompt_rename(self) -> None:
        model, dialog = self._model, QInputDialog(self)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setWindowTitle("Rename")
        dialog.setLabelText("New name")
        dialog.setOkButtonText("Rename")
        dialog.setTextValue(model.name)

        def on_renamed(new: ModelInfo) -> str:
            self._session.execute(commands.replace_model, model.name, new.name)
            return f"Renamed to “{new.name}”."

        def rename(name: str) -> None:
            self._run(lambda: rename_camera(model, name[:MAX_NAME_LENGTH]), on_renamed, "Not renamed")

        dialog.textValueSelected.connect(rename)
        dialog.resize(380, 0)
        dialog.open()

    def _prompt_delete(self) -> None:
        model = self._model

        def on_deleted(_: None) -> str:
            self._session.execute(commands.replace_model, model.name, None)
            return f"Deleted “{model.name}”."

        def delete() -> None:
            self._run(lambda: delete_camera(model), on_deleted, "Not deleted")

        confirm(self, f"Delete “{model.name}”? This cannot be undone.", "Delete", "Keep it", delete)

    def _prompt_export(self) -> None:
        model = self._model

        def write(path: Path) -> None:
            if path.suffix.lower() != SUFFIX:  # so that a typing error cannot replace a photo
                raise UserError(f"the file's name must end in {SUFFIX}")
            export_camera(model, path)

        def export(paths: list[Path]) -> None:
            self._run(lambda: write(paths[0]), lambda _: f"Exported as {paths[0]}", "Not exported", paths[0].parent)

        dialog = self._make_file_dialog("Export the model", export)
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(SUFFIX)
        dialog.selectFile(re.sub(r"[^\w ()-]", "_", model.name) + SUFFIX)
        dialog.open()

    def _prompt_import(self) -> None:
        def on_imported(model: ModelInfo) -> str:
            assert model.camera
            self._path_to_select = model.path
            return f"Imported “{model.name}”. {describe_model_scope(model.camera)}"

        def import_model(paths: list[Path]) -> None:
            self._run(lambda: import_camera(paths[0]), on_imported, "Not imported")

        dialog = self._make_file_dialog("Import a model", import_model)
        dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
        dialog.open()

    def _make_file_dialog(self, title: str, on_result: Callable[[list[Path]], object]) -> QFileDialog:
        dialog = make_file_dialog(self, title, self._session.state.preferences.last_directory, on_result)
        dialog.setNameFilter(_FILTER)
        return dialog

    def _run[T](
        self, work: Callable[[], T], on_result: Callable[[T], str], failure: str, target: Path | None = None
    ) -> None:
        """Run `work` on the worker's thread. `on_result` returns the message to display."""

        def on_ended(text: str, role: str = "") -> None:
            self._show_message(text, role)
            self._session.refresh_models()

        def on_error(error: Exception) -> None:
            self._worker.cancel(_REQUEST_KEY)
            on_ended(f"{failure}: {format_error(error, Path(), target or get_camera_directory())}", "warning")

        self._worker.submit(_REQUEST_KEY, lambda _: work(), lambda value: on_ended(on_result(value)), on_error=on_error)
        self._show_message("One moment…", "muted")
        self.table.setFocus()
        self._update_buttons()

    def _show_message(self, text: str, role: str) -> None:
        self.message.setText(text)
        set_style_property(self.message, "role", role)


def _make_row(model: ModelInfo) -> QTreeWidgetItem:
    camera, gain = model.camera, model.card.get("gain_db")
    assert camera
    isos = f"{camera.min_iso} to {camera.max_iso}" if camera.max_iso else "" if camera.is_automatic else "Not automatic"
    gain_text = (
        f"{gain:+.1f} dB" + ", estimated" * bool(model.card.get("gain_is_estimate")) if isinstance(gain, float) else ""
    )
    body = "One only" if camera.has_serial else "Any"
    item = QTreeWidgetItem([model.name, camera.title, body, isos, gain_text, camera.created_at[:10]])
    item.setToolTip(0, format_tooltip(f"{model.name}\n{model.path}"))
    return item
