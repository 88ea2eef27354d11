"""The main window: connects the controllers, panes and actions, accepts drops, and shuts down in order."""

from pathlib import Path

from PySide6.QtCore import QByteArray, QEvent, QSize, Qt, Signal
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QKeyEvent, QKeySequence
from PySide6.QtWidgets import QMainWindow

from rawdenoise_gui.gui.controllers.application import Controllers
from rawdenoise_gui.gui.formatting import format_count
from rawdenoise_gui.gui.handlers import Handlers
from rawdenoise_gui.gui.state import commands
from rawdenoise_gui.gui.widgets.actions import Action, build_actions
from rawdenoise_gui.gui.widgets.common import accept_as_copy, get_dropped_paths
from rawdenoise_gui.gui.widgets.dialogs import confirm
from rawdenoise_gui.gui.widgets.panes import Panes
from rawdenoise_gui.gui.wizard.launcher import WizardLauncher

_DEFAULT_SIZE = QSize(1500, 980)


class MainWindow(QMainWindow):
    error_reported = Signal(str)  # may be emitted on any thread

    def __init__(self) -> None:
        super().__init__()
        self.controllers = Controllers(self)
        self._session = self.controllers.session
        self.action_map = build_actions(self)
        self.panes = Panes(self.controllers, self.action_map)
        self.launcher = WizardLauncher(self.controllers, self.action_map[Action.FINETUNE], self)
        self._handlers = Handlers(self, self.controllers, self.panes, self.action_map, self.launcher)
        self._quit_confirmed = False
        self.setCentralWidget(self.panes)
        self.setStatusBar(self.panes.status_bar)
        self.setAcceptDrops(True)
        self._session.current_changed.connect(self._on_current_changed)
        self.error_reported.connect(self._on_error_reported)
        self._restore_geometry()
        self._on_current_changed()
        self.panes.refresh()
        self._handlers.update_actions()
        self.controllers.preview.update()
        self.controllers.load()

    def activate_with_paths(self, paths: list[Path]) -> None:
        """Come to the front and open `paths`, for a second launch."""
        self.setWindowState(self.windowState() & ~Qt.WindowState.WindowMinimized)
        self.raise_()
        self.activateWindow()
        self._session.add_paths(paths)

    @property
    def is_busy(self) -> bool:
        return self.controllers.is_busy or self.launcher.is_busy

    def event(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Show, QEvent.Type.ScreenChangeInternal) and self.windowHandle():
            self.controllers.preview.colour_space = self.windowHandle().format().colorSpace()
            self.controllers.preview.update()
        elif event.type() == QEvent.Type.WindowDeactivate:  # another window will receive the key release
            self.action_map[Action.VIEW_ORIGINAL].setChecked(False)
        return super().event(event)

    def keyReleaseEvent(self, event: QKeyEvent) -> None:
        action = self.action_map[Action.VIEW_ORIGINAL]
        if not event.isAutoRepeat() and QKeySequence(event.key()) in action.shortcuts():
            action.setChecked(False)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if get_dropped_paths(event.mimeData()):
            accept_as_copy(event)
            self.panes.welcome.set_highlighted(True)

    def dragMoveEvent(self, event: QDropEvent) -> None:
        accept_as_copy(event)

    def dragLeaveEvent(self, event: QEvent) -> None:
        self.panes.welcome.set_highlighted(False)

    def dropEvent(self, event: QDropEvent) -> None:
        accept_as_copy(event)
        self.panes.welcome.set_highlighted(False)
        self.panes.message_bar.hide()
        self._session.add_paths(get_dropped_paths(event.mimeData()))

    def closeEvent(self, event: QCloseEvent) -> None:
        if self.launcher.defer_quit():
            event.ignore()
        elif self.controllers.batch.is_running and not self._quit_confirmed:
            event.ignore()
            self._confirm_quit()
        else:
            geometry, tab_index = self.saveGeometry().toHex().toStdString(), self.panes.tabs.currentIndex()
            self._session.execute(commands.set_preferences, geometry=geometry, tab_index=tab_index)
            self.launcher.close()
            self.controllers.close()

    def _restore_geometry(self) -> None:
        available = self.screen().availableSize()
        self.resize((available * 0.9).boundedTo(_DEFAULT_SIZE))
        stored = QByteArray.fromHex(self._session.state.preferences.geometry.encode(errors="replace"))
        if not self.restoreGeometry(stored) and available.width() <= _DEFAULT_SIZE.width():
            self.setWindowState(Qt.WindowState.WindowMaximized)

    def _on_error_reported(self, text: str) -> None:
        self.panes.message_bar.show_message(f"Something unexpected went wrong, and was logged. {text}", logged=True)

    def _on_current_changed(self) -> None:
        item = self._session.state.current
        # Qt treats "[*]" in a title as a placeholder, unless it is doubled.
        self.setWindowTitle(f"{item.path.name.replace('[*]', '[*][*]')} – RawDenoise" if item else "RawDenoise")
        self.action_map[Action.PICK_WHITE].setChecked(False)

    def _confirm_quit(self) -> None:
        batch = self.controllers.batch
        box = confirm(self, "", "Stop and quit", "Keep saving", self._quit)
        box.setWindowTitle("Quit RawDenoise?")
        box.setInformativeText("What is saved stays saved, and you can resume the next time that you start RawDenoise.")

        def refresh_question() -> None:
            if batch.is_running:
                count = format_count(len(batch.items) - batch.finished_count, "photo")
                box.setText(f"Saving is not finished: {count} to go.")
            else:
                box.accept()  # the user asked to quit, and nothing is left to stop

        batch.changed.connect(refresh_question)
        box.finished.connect(lambda: batch.changed.disconnect(refresh_question))
        refresh_question()

    def _quit(self) -> None:
        self._quit_confirmed = True
        self.close()
