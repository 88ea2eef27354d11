"""Opens the wizard and the camera model manager for the main window, and applies dark frames to its photos."""

from functools import partial

from PySide6.QtCore import QObject
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QWidget

from rawdenoise_gui.gui.controllers.application import Controllers
from rawdenoise_gui.gui.controllers.worker import Worker
from rawdenoise_gui.gui.formatting import describe_model_scope
from rawdenoise_gui.gui.widgets.dialogs import choose_photos
from rawdenoise_gui.gui.wizard.controllers.darks import use_darks
from rawdenoise_gui.gui.wizard.widgets.camera_manager import CameraManager
from rawdenoise_gui.library.catalogue import ModelInfo
from rawdenoise_gui.progress import Progress
lazy from rawdenoise_gui.gui.wizard.widgets.dialog import WizardDialog


class WizardLauncher(QObject):
    def __init__(self, controllers: Controllers, open_action: QAction, parent: QWidget) -> None:
        super().__init__(parent)
        self.wizard: WizardDialog | None = None
        self.manager: CameraManager | None = None
        self._session, self._preview = controllers.session, controllers.preview
        self._general_worker, self._open_action, self._parent = controllers.worker, open_action, parent
        self._worker = Worker("finetune", self)  # outlives the dialog, so that closing the dialog does not block

    @property
    def is_busy(self) -> bool:
        return self._worker.is_busy()

    def open_wizard(self) -> None:
        if self.wizard:
            self.wizard.raise_()
            self.wizard.activateWindow()
        else:  # the first use of the name runs its slow import, on the worker's thread
            self._general_worker.submit("wizard", lambda progress: WizardDialog, self._show_wizard)

    def open_manager(self) -> None:
        if not self.manager:
            self.manager = CameraManager(self._session, self._general_worker, self._open_action, self._parent)
        self._session.refresh_models()
        self.manager.open()

    def choose_darks(self) -> None:
        start, on_chosen = (
            self._session.state.preferences.last_directory,
            partial(use_darks, self._session, self._worker),
        )
        choose_photos(self._parent, "Choose the lens-cap frames", start, True, on_chosen)

    def defer_quit(self) -> bool:
        """Return whether the wizard has unsaved work. If so, ask the user, and close the parent once they agree."""
        wizard = self.wizard
        if not (wizard and wizard.controller.state.has_unsaved_work):
            return False

        def on_confirmed() -> None:
            wizard.discard()
            self._session.message_posted.emit("Stopping, and then quitting…")
            # This request completes once training has returned. Joining the thread here would freeze the window.
            self._worker.submit("quit", lambda progress: None, lambda _: self._parent.close())

        wizard.confirm_discard("quit", on_confirmed)
        return True

    def close(self) -> None:
        if self.wizard:
            self.wizard.discard()
        if self.manager:
            self.manager.close()
        self._worker.close()

    def _show_wizard(self, dialog_class: type[WizardDialog]) -> None:
        self.wizard = dialog_class(self._session, self._worker, self._preview.colour_space, self._parent)
        self.wizard.controller.saved.connect(self._on_saved)
        self.wizard.finished.connect(self._on_finished)
        self.wizard.show()
        self._preview.denoiser.load_libraries()  # while the user reads the first page

    def _on_finished(self) -> None:
        self.wizard = None

    def _on_saved(self, model: ModelInfo) -> None:
        assert model.camera
        state, photo, camera = self._session.state, self._preview.photo, model.camera
        chosen = state.settings.model or state.preferences.settings.model
        text = f"The Model list is still set to “{chosen}”." if chosen else describe_model_scope(camera)

        def is_used(progress: Progress) -> bool:  # not on the GUI thread: `covers` hashes the serial number
            return bool(photo and not state.settings.model and camera.covers(photo.frame.metadata))

        def post_message(used: bool) -> None:
            self._session.message_posted.emit(
                f"“{model.name}” is saved. {text}" + " The open photo now uses it." * used
            )

        self._general_worker.submit("model saved", is_used, post_message)
        self._session.refresh_models()
