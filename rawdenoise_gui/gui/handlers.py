"""What each `Action` does, and when it is enabled."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QMenu, QWidget

from rawdenoise_gui.failures import format_error, get_log_path
from rawdenoise_gui.gui.controllers.application import Controllers
from rawdenoise_gui.gui.controllers.photo import MAX_CROPS
from rawdenoise_gui.gui.state import commands
from rawdenoise_gui.gui.state.item import Item
from rawdenoise_gui.gui.state.session import Session
from rawdenoise_gui.gui.system.bundle import use_system_search_paths
from rawdenoise_gui.gui.widgets.about import AboutDialog
from rawdenoise_gui.gui.widgets.actions import RATING_ACTIONS, VIEW_ACTIONS, Action, ActionMap
from rawdenoise_gui.gui.widgets.common import add_menu_item
from rawdenoise_gui.gui.widgets.dialogs import choose_directory, choose_photos, choose_png, show_shortcuts, show_summary
from rawdenoise_gui.gui.widgets.export_options import ExportOptionsDialog
from rawdenoise_gui.gui.widgets.hand_off import EditorLauncher
from rawdenoise_gui.gui.widgets.manual import MANUAL_PATH, ManualDialog
from rawdenoise_gui.gui.widgets.merge import MergeDialog
from rawdenoise_gui.gui.widgets.panes import Panes
from rawdenoise_gui.gui.widgets.presets import PresetDialog
from rawdenoise_gui.gui.widgets.sheet import make_sheet, save_sheet
from rawdenoise_gui.gui.wizard.launcher import WizardLauncher
from rawdenoise_gui.raw.frame import CaptureMetadata


class Binding(NamedTuple):
    run: Callable[[], object]
    is_enabled: Callable[[], object] = lambda: True


class Handlers:
    """`window` is only used as the parent of dialogs, and to close it or make it full screen."""

    def __init__(
        self, window: QWidget, controllers: Controllers, panes: Panes, actions: ActionMap, launcher: WizardLauncher
    ) -> None:
        self._window, self._panes, self._actions, self._worker = window, panes, actions, controllers.worker
        self._session, self._preview, self._batch = controllers.session, controllers.preview, controllers.batch
        self._metrics, self._show_message = controllers.metrics, panes.message_bar.show_message
        has_manual = MANUAL_PATH.is_file()
        self._editor = EditorLauncher(controllers, window)
        actions[Action.OPEN_RECENT].setMenu(recent := QMenu(window))
        recent.aboutToShow.connect(lambda: self._populate_recent_menu(recent))
        self._bindings = self._bind_photo_actions() | self._bind_view_actions() | self._bind_batch_actions()
        self._bindings |= self._bind_edit_actions(controllers) | {
            Action.OPEN_RECENT: Binding(lambda: None, lambda: self._state.preferences.recent_paths),
            Action.WATCH: Binding(lambda: choose_directory(window, "Watch a folder", self._start, self._watch)),
            Action.STOP_WATCHING: Binding(lambda: self._watch([None]), lambda: self._state.watch),
            Action.SHOW_MANUAL: Binding(lambda: ManualDialog(window).show(), lambda: has_manual),
            Action.OPEN: Binding(lambda: choose_photos(window, "Open photos", self._start, True, self._open)),
            Action.OPEN_DIRECTORY: Binding(lambda: choose_directory(window, "Open a folder", self._start, self._open)),
            Action.OPEN_SAMPLE: Binding(self._session.add_sample),
            Action.QUIT: Binding(window.close),
            Action.FINETUNE: Binding(launcher.open_wizard),
            Action.USE_DARKS: Binding(launcher.choose_darks, self._has_item),
            Action.MANAGE_CAMERAS: Binding(launcher.open_manager),
            Action.SHOW_SHORTCUTS: Binding(partial(show_shortcuts, window)),
            Action.SHOW_LOG: Binding(lambda: self._open_with_system(get_log_path())),
            Action.SHOW_ABOUT: Binding(self._show_about),
        }
        for key, action in actions.items():
            action.triggered.connect(lambda checked=False, run=self._bindings[key].run: run())
        changes = self._session.changed, self._preview.denoiser.progressed, self._batch.changed
        for signal in (*changes, controllers.merge.stacks_changed, actions[Action.PICK_WHITE].toggled):
            signal.connect(self.update_actions)

    def update_actions(self) -> None:
        for key, action in self._actions.items():
            action.setEnabled(bool(self._bindings[key].is_enabled()))
        self._actions[Action.PAUSE_BATCH].setChecked(self._batch.control.paused)
        history = self._session.history
        for key, steps in ((Action.UNDO, history.undo_steps), (Action.REDO, history.redo_steps)):
            self._actions[key].setText(f"{key.value.text} {steps[-1].text}" if steps else key.value.text)

    @property
    def _state(self) -> Session:
        return self._session.state

    @property
    def _start(self) -> str:
        """The directory that file dialogs start in."""
        return self._state.preferences.last_directory

    @property
    def _selection(self) -> list[Item]:
        return self._state.selected_items

    def _has_item(self) -> bool:
        return bool(self._state.current)

    def _has_photo(self) -> bool:
        return bool(self._preview.photo)

    def _has_original(self) -> bool:
        return self._has_photo() and not self._preview.shows_result

    def _bind_edit_actions(self, controllers: Controllers) -> dict[Action, Binding]:
        execute, history, has_item = self._session.execute, self._session.history, self._has_item

        def set_stars(stars: int) -> None:
            controllers.index.set_stars(self._selection, stars)

        def open_merge_dialog() -> None:
            assert self._state.current
            MergeDialog(controllers.merge, self._state.current, self._window).open()

        def select_all() -> None:
            execute(commands.select_items, self._state.visible, self._state.current)

        return {
            **{key: Binding(partial(set_stars, stars), has_item) for stars, key in RATING_ACTIONS.items()},
            Action.UNDO: Binding(partial(execute, history.undo), lambda: history.undo_steps),
            Action.REDO: Binding(partial(execute, history.redo), lambda: history.redo_steps),
            Action.SELECT_ALL: Binding(select_all, has_item),
            Action.SELECT_CURRENT: Binding(lambda: execute(commands.select_item, self._state.current), has_item),
            Action.COPY_SETTINGS: Binding(partial(execute, commands.copy_settings), has_item),
            Action.PASTE_SETTINGS: Binding(
                partial(execute, commands.paste_settings), lambda: has_item() and self._state.copied_edits
            ),
            Action.RESET_SETTINGS: Binding(partial(execute, commands.reset_settings), has_item),
            Action.SET_DEFAULTS: Binding(partial(execute, commands.set_default_settings), has_item),
            Action.MERGE: Binding(open_merge_dialog, controllers.merge.get_candidates),
            Action.SAVE_PRESET: Binding(lambda: PresetDialog(controllers.presets, self._window).open(), has_item),
        }

    def _bind_photo_actions(self) -> dict[Action, Binding]:
        preview, denoiser, execute = self._preview, self._preview.denoiser, self._session.execute
        has_item, has_photo, picker = self._has_item, self._has_photo, self._actions[Action.PICK_WHITE]
        detach_reference = partial(self._metrics.set_reference, None)

        def count_crops() -> int:
            return len(self._state.crops)

        def can_add_crop() -> bool:
            return self._has_original() and count_crops() < MAX_CROPS

        def copy_exposure() -> None:
            execute(commands.set_exposure, self._state.current_edits.develop_settings.exposure, self._state.items)

        return {
            Action.REMOVE: Binding(lambda: execute(commands.remove_items, self._selection), has_item),
            Action.REMOVE_ALL: Binding(
                lambda: execute(commands.remove_items, self._state.items), lambda: self._state.items
            ),
            Action.SAVE_SHEET: Binding(self._save_sheet, lambda: denoiser.fraction == 1),
            Action.PREVIOUS: Binding(partial(execute, commands.select_adjacent_item, -1), has_item),
            Action.NEXT: Binding(partial(execute, commands.select_adjacent_item, 1), has_item),
            Action.AUTO_EXPOSURE: Binding(preview.apply_auto_exposure, has_photo),
            Action.COPY_EXPOSURE: Binding(copy_exposure, has_photo),
            Action.PICK_WHITE: Binding(self.update_actions, has_photo),
            Action.ADD_CROP: Binding(self._panes.compare.add_crop, can_add_crop),
            Action.NEXT_CROP: Binding(lambda: execute(commands.select_crop, self._state.crop_index + 1), count_crops),
            Action.REMOVE_CROP: Binding(partial(execute, commands.remove_selected_crop), count_crops),
            Action.ATTACH_REFERENCE: Binding(self._attach_reference, self._has_original),
            Action.DETACH_REFERENCE: Binding(detach_reference, lambda: self._state.current_edits.reference),
            Action.STOP_PREVIEW: Binding(
                lambda: picker.setChecked(False) if picker.isChecked() else denoiser.stop(),
                lambda: (denoiser.is_unfinished and not denoiser.stopped) or picker.isChecked(),
            ),
            Action.RESUME_PREVIEW: Binding(denoiser.resume, lambda: denoiser.is_unfinished and denoiser.stopped),
        }

    def _bind_view_actions(self) -> dict[Action, Binding]:
        window, viewer, has_item = self._window, self._panes.compare.viewer, self._has_item
        store: Callable[..., None] = partial(self._session.execute, commands.set_preferences)
        return {
            **{key: Binding(partial(store, view_mode=mode)) for mode, key in VIEW_ACTIONS.items()},
            Action.VIEW_ORIGINAL: Binding(self._panes.compare.refresh, self._has_original),
            Action.ZOOM_FIT: Binding(lambda: viewer.set_viewport(viewer.viewport.zoom_to(None)), has_item),
            Action.ZOOM_ACTUAL: Binding(lambda: viewer.set_viewport(viewer.viewport.zoom_to(1.0)), has_item),
            Action.TOGGLE_ZOOM: Binding(viewer.toggle_zoom, has_item),
            Action.ZOOM_IN: Binding(lambda: viewer.set_viewport(viewer.viewport.step_zoom(1)), has_item),
            Action.ZOOM_OUT: Binding(lambda: viewer.set_viewport(viewer.viewport.step_zoom(-1)), has_item),
            Action.SHOW_FILMSTRIP: Binding(lambda: store(show_filmstrip=not self._state.preferences.show_filmstrip)),
            Action.SHOW_CROPS: Binding(lambda: store(show_crops=not self._state.preferences.show_crops)),
            Action.SHOW_PANEL: Binding(lambda: store(show_panel=not self._state.preferences.show_panel)),
            Action.NEXT_TAB: Binding(self._panes.select_next_tab, has_item),
            Action.FULL_SCREEN: Binding(
                lambda: window.setWindowState(window.windowState() ^ Qt.WindowState.WindowFullScreen)
            ),
        }

    def _bind_batch_actions(self) -> dict[Action, Binding]:
        batch = self._batch

        def save_all() -> None:
            has_many = len(self._state.items) > 1  # the ISO filter is hidden, and ignored, for a single photo
            batch.start(self._state.visible, self._state.preferences.minimum_iso * has_many, skip_rejects=True)

        def edit_selection(ask: bool) -> None:
            self._editor.open_results(self._selection, ask)

        def has_selected_result() -> bool:
            return any(item.outcome and item.outcome.result for item in self._state.selection)

        def can_start() -> bool:
            return self._has_item() and not batch.is_running

        def can_control() -> bool:
            return batch.is_running and not batch.control.cancelled.is_set()

        def has_ended() -> bool:
            return bool(batch.items) and not batch.is_running

        def has_results() -> bool:
            return has_ended() and bool(batch.output_directory)

        return {
            Action.SAVE: Binding(lambda: batch.start(self._selection), can_start),
            Action.SAVE_ALL: Binding(
                save_all, lambda: can_start() and not all(it.is_rejected for it in self._state.visible)
            ),
            Action.SHOW_SAVE_OPTIONS: Binding(lambda: ExportOptionsDialog(self._session, self._window).open()),
            Action.CHOOSE_DESTINATION: Binding(self._choose_destination),
            Action.PAUSE_BATCH: Binding(lambda: batch.set_paused(not batch.control.paused), can_control),
            Action.CANCEL_BATCH: Binding(batch.cancel, can_control),
            Action.RETRY_BATCH: Binding(batch.retry, lambda: has_ended() and batch.unfinished),
            Action.SHOW_SUMMARY: Binding(lambda: show_summary(self._window, batch.outcomes), has_ended),
            Action.SHOW_RESULTS: Binding(lambda: self._open_with_system(batch.output_directory), has_results),
            Action.EDIT_RESULT: Binding(partial(edit_selection, ask=False), has_selected_result),
            Action.EDIT_RESULT_IN: Binding(partial(edit_selection, ask=True), has_selected_result),
            Action.EDIT_RESULTS: Binding(lambda: self._editor.open_results(batch.items, ask=True), has_results),
        }

    def _open(self, paths: list[Path]) -> None:
        self._session.execute(commands.set_preferences, last_directory=str(paths[0].parent))
        self._session.add_paths(paths)

    def _populate_recent_menu(self, menu: QMenu) -> None:
        menu.clear()
        for name in self._state.preferences.recent_paths:
            add_menu_item(menu, name, partial(self._session.add_paths, [Path(name)]))
        menu.addSeparator()
        menu.addAction("Clear the List", lambda: self._session.execute(commands.set_preferences, recent_paths=()))

    def _watch(self, paths: Sequence[Path | None]) -> None:
        self._session.execute(commands.set_watched_directory, paths[0])

    def _attach_reference(self) -> None:
        def on_accept(paths: list[Path]) -> None:
            self._metrics.set_reference(paths[0])
            self._panes.tabs.setCurrentIndex(1)

        start = str(self._state.current.path.parent) if self._state.current else self._start
        choose_photos(self._window, "A clean shot", start, False, on_accept)

    def _choose_destination(self) -> None:
        def on_accept(paths: list[Path]) -> None:
            self._session.execute(commands.set_destination, paths[0])

        choose_directory(self._window, "Save results in", str(self._state.destination or ""), on_accept)

    def _show_about(self) -> None:
        metadata = self._preview.photo.frame.metadata if self._preview.photo else CaptureMetadata()
        AboutDialog(self._state.settings, metadata, self._worker, self._actions[Action.SHOW_LOG], self._window).open()

    def _open_with_system(self, path: Path | None) -> None:
        with use_system_search_paths():
            if path and not QDesktopServices.openUrl(QUrl.fromLocalFile(path)):
                self._show_message(f"No program would open {path}.")

    def _save_sheet(self) -> None:
        if not ((item := self._state.current) and (sheet := make_sheet(self._preview))):
            return

        def on_accept(paths: list[Path]) -> None:
            def on_saved(path: Path) -> None:
                self._show_message(f"The comparison sheet is saved as {path}.")

            def on_error(error: Exception) -> None:
                self._show_message(f"{paths[0].name}: {format_error(error, item.path, paths[0].parent)}")

            self._worker.submit(paths[0], partial(save_sheet, sheet, paths[0]), on_saved, on_error=on_error)

        proposed = self._state.make_job(item).output_directory / f"{item.path.stem}-comparison.png"
        choose_png(self._window, "Save the comparison sheet", proposed, on_accept)
