"""Restores the session, and saves it and the preferences soon after they change, so that a crash loses neither."""

import logging

from PySide6.QtCore import QEvent, QObject

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.gui.controllers.session import SessionController
from rawdenoise_gui.gui.controllers.worker import Worker
from rawdenoise_gui.gui.state.preferences import save_preferences
from rawdenoise_gui.gui.state.session import Session
from rawdenoise_gui.gui.state.session_file import back_up_session, get_session_path, load_session, save_session

_INTERVAL_MS = 1000  # limits the writes while a slider is dragged


class Autosave(QObject):
    def __init__(self, session: SessionController, parent: QObject) -> None:
        super().__init__(parent)
        self._session, self._saved_preferences = session, session.state.preferences
        self._is_dirty = self._has_failed = False
        self._may_save_session = False  # until the stored one has been read or backed up
        self._worker = Worker("autosave", self)
        session.changed.connect(self._mark_dirty)
        self.startTimer(_INTERVAL_MS)

    def restore_session(self) -> None:
        try:
            restored = load_session(self._session.state)
        except UserError as error:
            try:
                detail, self._may_save_session = f"It is kept as {back_up_session()}.", True
            except OSError:
                detail = f"This one is not saved, so that {get_session_path()} stays as it is."
            self._session.message_posted.emit(f"The last session was not restored: {error}. {detail}")
        else:
            self._may_save_session = True
            self._session.execute(lambda _: restored)

    def save_soon(self) -> None:
        """Start saving in the background, or at the next interval if a save is running."""
        self._is_dirty, state = self._worker.is_busy(), self._session.state
        if not self._is_dirty:
            self._worker.submit("save", lambda progress: self._save(state), self._on_saved)

    def close(self) -> None:
        self._worker.close()  # first, or a pending request could overwrite the files with older values
        self._save(self._session.state)

    def timerEvent(self, event: QEvent) -> None:
        if self._is_dirty:
            self.save_soon()

    def _mark_dirty(self) -> None:
        self._is_dirty = True

    def _save(self, state: Session) -> OSError | None:
        try:
            if state.preferences != self._saved_preferences:
                save_preferences(state.preferences)
                self._saved_preferences = state.preferences
            if self._may_save_session:
                save_session(state)
        except OSError as error:
            logging.getLogger(__name__).warning("The session was not saved: %s", error)
            return error
        return None

    def _on_saved(self, error: OSError | None) -> None:
        if error and not self._has_failed:
            directory = get_session_path().parent
            self._session.message_posted.emit(f"The session cannot be saved in {directory}: {error.strerror}.")
        self._has_failed = bool(error)
