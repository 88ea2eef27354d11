"""Adds the photos that arrive in the watched directory to the filmstrip, and saves them."""

import os
from pathlib import Path

from PySide6.QtCore import QObject, QTimer

from rawdenoise_gui.batch.sources import FileStamp, Source, propose_destination
from rawdenoise_gui.gui.controllers.batch import BatchController
from rawdenoise_gui.gui.controllers.session import SessionController
from rawdenoise_gui.gui.controllers.worker import Worker
from rawdenoise_gui.gui.state import commands
from rawdenoise_gui.progress import Progress
lazy from rawdenoise_gui.batch.watch import DirectoryWatcher


class WatchController(QObject):
    def __init__(self, session: SessionController, batch: BatchController, parent: QObject) -> None:
        super().__init__(parent)
        self._session, self._batch = session, batch
        self._directory: Path | None = None
        self._watcher: DirectoryWatcher | None = None
        self._worker = Worker("watch", self)
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self._poll)
        self._arrivals: dict[Source, FileStamp] = {}  # waiting for the running batch to end
        session.changed.connect(self._follow_session)
        batch.ended.connect(self._save_arrivals)

    def close(self) -> None:
        self._timer.stop()
        self._worker.close()

    def _follow_session(self) -> None:
        watch = self._session.state.watch
        if (directory := watch.directory if watch else None) != self._directory:
            self._directory, self._watcher, self._arrivals = directory, None, {}
            self._worker.cancel_all()
            self._poll()

    def _poll(self) -> None:
        directory, previous = self._directory, self._watcher

        def poll(progress: Progress) -> tuple[DirectoryWatcher, list[Source], Path | None]:
            assert directory
            watcher = previous or DirectoryWatcher(directory)
            sources = watcher.poll()
            return watcher, sources, propose_destination(source.path for source in sources)

        if directory:
            self._worker.submit("poll", poll, lambda result: self._on_polled(*result))

    def _on_polled(self, watcher: DirectoryWatcher, sources: list[Source], destination: Path | None) -> None:
        self._watcher = watcher
        self._timer.start(round(watcher.interval * 1000))
        assert self._session.state.watch
        seen_stamps = self._session.state.watch.seen_stamps  # after a restart, the watcher reports every file again
        for source in sources:
            if (stamp := watcher.get_stamp(source)) != seen_stamps.get(os.fspath(source.path)):
                self._arrivals[source] = stamp
        if self._arrivals and destination and not self._session.state.destination:
            self._session.propose_destination(destination)
        self._save_arrivals()

    def _save_arrivals(self) -> None:
        if self._batch.is_running or not self._arrivals:
            return
        paths = {source.path for source in self._arrivals}
        for item in self._session.state.items:
            if item.path in paths and item.stamp != self._arrivals.get(item.source):  # it may be another photo now
                item.metadata, item.stamp, item.is_indexed = None, None, False
        self._session.execute(commands.add_arrivals, self._arrivals)
        self._arrivals = {}
        items = [item for item in self._session.state.items if item.path in paths]
        self._batch.start_unattended(items, self._session.state.preferences.minimum_iso)
