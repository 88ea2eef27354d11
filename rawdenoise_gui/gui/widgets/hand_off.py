"""Opens results in a photo editor: on request, or when a batch ends."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtWidgets import QWidget

from rawdenoise_gui.failures import format_error
from rawdenoise_gui.gui.controllers.application import Controllers
from rawdenoise_gui.gui.formatting import format_count
from rawdenoise_gui.gui.state.item import Item
from rawdenoise_gui.gui.system.editors import Editor, find_editors, launch_editor
from rawdenoise_gui.gui.widgets.open_in import EditorDialog
from rawdenoise_gui.progress import Progress


class EditorLauncher:
    def __init__(self, controllers: Controllers, window: QWidget) -> None:
        self._session, self._batch, self._worker = controllers.session, controllers.batch, controllers.worker
        self._window, self._show_message = window, controllers.session.message_posted.emit
        self._batch.ended.connect(self._on_batch_ended)

    def open_results(self, items: Sequence[Item], ask: bool = False) -> None:
        """Use the last editor, unless `ask` is set or that editor no longer exists."""
        results, preferences = list_results(items), self._session.state.preferences

        def list_choices(progress: Progress) -> list[Editor] | None:
            is_known = not ask and preferences.editor and Path(preferences.editor).exists()
            return None if is_known else find_editors(preferences.custom_editor)

        def on_listed(editors: list[Editor] | None) -> None:
            if editors is None:
                self._launch_editor(results)
            else:
                dialog = EditorDialog(results, editors, self._session, self._window)
                dialog.accepted.connect(lambda: self._launch_editor(results))
                dialog.open()

        self._worker.submit("find editors", list_choices, on_listed)

    def _on_batch_ended(self) -> None:
        batch = self._batch
        is_due = self._session.state.preferences.open_results and not batch.is_unattended
        if is_due and not batch.control.cancelled.is_set() and list_results(batch.items):
            self.open_results(batch.items)

    def _launch_editor(self, results: list[Path]) -> None:
        program = Path(self._session.state.preferences.editor)

        def on_launched(missing: int) -> None:
            if missing:
                count = format_count(missing, "photo")
                self._show_message(f"{count} had been moved or deleted. The others were opened.")

        def on_error(error: Exception) -> None:
            self._show_message(f"Not opened in {program.name}: {format_error(error, program)}.")

        self._worker.submit("editor", lambda progress: launch_editor(program, results), on_launched, on_error=on_error)


def list_results(items: Sequence[Item]) -> list[Path]:
    return [item.outcome.result for item in items if item.outcome and item.outcome.result]
