"""Loads, saves and deletes presets in the background, and keeps the session's list of them current."""

from collections.abc import Callable

from rawdenoise_gui.batch.presets import Preset, delete_preset, get_presets_path, load_presets, save_preset
from rawdenoise_gui.failures import format_error
from rawdenoise_gui.gui.controllers.session import SessionController
from rawdenoise_gui.gui.controllers.worker import Worker
from rawdenoise_gui.gui.state import commands
from rawdenoise_gui.progress import Progress


class PresetController:
    def __init__(self, session: SessionController, worker: Worker) -> None:
        self.session, self._worker = session, worker

    def refresh(self) -> None:
        self._submit(lambda: None)

    def save(self, preset: Preset) -> None:
        self._submit(lambda: save_preset(preset))

    def delete(self, name: str) -> None:
        self._submit(lambda: delete_preset(name))

    def _submit(self, change: Callable[[], object]) -> None:
        def change_and_load(progress: Progress) -> list[Preset]:
            change()
            return load_presets()

        def on_loaded(presets: list[Preset]) -> None:
            self.session.execute(commands.set_presets, presets)

        def on_error(error: Exception) -> None:
            path = get_presets_path()
            self.session.message_posted.emit(f"Presets: {format_error(error, path, path.parent)}.")

        self._worker.submit(object(), change_and_load, on_loaded, on_error=on_error)
