"""Reads every photo's capture metadata and rating in the background, and writes ratings to sidecars."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from weakref import WeakSet

from PySide6.QtCore import QObject, Qt, Signal

from rawdenoise_gui.batch.sources import FileStamp, read_stamp
from rawdenoise_gui.failures import format_error
from rawdenoise_gui.gui.controllers.session import SessionController
from rawdenoise_gui.gui.controllers.worker import Worker
from rawdenoise_gui.gui.formatting import format_count
from rawdenoise_gui.gui.state import commands
from rawdenoise_gui.gui.state.item import Item
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.frame import CaptureMetadata
lazy from rawdenoise_gui.raw.metadata import read_capture_metadata
lazy from rawdenoise_gui.raw.ratings import Rating, read_rating, read_ratings, write_ratings

type _Entry = tuple[Item, FileStamp, CaptureMetadata, Rating]
type _Failure = tuple[Item, Exception, int]  # with the stars that the sidecars have
_CHUNK_SECONDS = 0.5  # each chunk filters and sorts the filmstrip again


class IndexController(QObject):
    changed = Signal()
    _write_finished = Signal(object)

    def __init__(self, session: SessionController, parent: QObject) -> None:
        super().__init__(parent)
        self._session = session
        self._worker = Worker("index", self)
        self._writer = ThreadPoolExecutor(1, "ratings")  # not a `Worker`, which drops its queue on closing
        self._write_count = 0
        self._rated: WeakSet[Item] = WeakSet()  # by the user, so a read that began earlier is stale
        self._write_finished.connect(self._on_written, Qt.ConnectionType.QueuedConnection)
        session.items_changed.connect(self.read_new_items)

    @property
    def is_busy(self) -> bool:
        return self._worker.is_busy() or bool(self._write_count)

    def read_new_items(self) -> None:
        items = [item for item in self._session.state.items if not item.is_indexed]
        self._worker.stream("index", lambda progress: _read_entries(items, progress), self._on_read)

    def set_stars(self, items: Sequence[Item], stars: int) -> None:
        """Show `stars` (0 to 5, or -1 to reject) at once, and write them to the sidecars in the background."""
        for item in items:
            item.stars = stars
        self._rated.update(items)
        self._write_count += 1
        self._writer.submit(_write_stars, items, stars).add_done_callback(self._write_finished.emit)
        self._publish_changes()

    def close(self) -> None:
        self._worker.close()
        self._writer.shutdown()

    def _on_read(self, entries: list[_Entry]) -> None:
        for item, stamp, metadata, rating in entries:
            if item.stamp not in (None, stamp) and item.indexed_taken != metadata.taken:
                # Probably another photo, as on a formatted card. Edits stay: the time may only have been corrected.
                item.metadata = item.outcome = None
            item.metadata, item.stamp, item.indexed_taken = item.metadata or metadata, stamp, metadata.taken
            item.labels, item.is_indexed = rating.labels, True
            if item not in self._rated:
                item.stars = rating.stars
        self._publish_changes()

    def _on_written(self, future: Future[list[_Failure]]) -> None:
        self._write_count -= 1
        if failures := future.result():
            for item, _, stars in failures:
                item.stars = stars
            path, error = failures[0][0].path, failures[0][1]
            cause = f"{path.name}: {format_error(error, path, path.parent)}"
            self._session.message_posted.emit(f"{format_count(len(failures), 'photo')} could not be rated. {cause}")
            self._publish_changes()

    def _publish_changes(self) -> None:
        self._session.execute(commands.refresh_visible)
        self.changed.emit()


def _read_entries(items: Sequence[Item], progress: Progress) -> Iterator[list[_Entry]]:
    if not items:
        return
    chunk, deadline = [], time.monotonic() + _CHUNK_SECONDS
    for item, rating in zip(items, read_ratings(item.path for item in items), strict=True):
        progress.report(0)  # raises if cancelled
        with suppress(OSError):  # a photo on a disconnected drive keeps its stored rating
            stamp = read_stamp(item.path)
            known = item.metadata if item.stamp in (None, stamp) else None
            chunk.append((item, stamp, known or read_capture_metadata(item.path), rating))
        if item is items[-1] or time.monotonic() > deadline:
            yield chunk
            chunk, deadline = [], time.monotonic() + _CHUNK_SECONDS


def _write_stars(items: Sequence[Item], stars: int) -> list[_Failure]:
    errors = write_ratings([item.path for item in items], stars)
    return [(item, errors[item.path], read_rating(item.path).stars) for item in items if item.path in errors]
