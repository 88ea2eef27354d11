"""Watching a directory for RAW files that have been copied completely.

It polls, because network shares send no events, and because no event says that a stalled copy has ended.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from rawdenoise_gui.batch.sources import FileStamp, Source, is_excluded, is_result, read_stamp, search_directory
from rawdenoise_gui.raw.completeness import is_fully_copied
from rawdenoise_gui.raw.formats import RAW_SUFFIXES
from rawdenoise_gui.raw.sidecars import find_sidecars, sidecar_cache

SETTLE_SECONDS = 2.0  # for which a file must be unchanged
STALL_TIMEOUT = 600.0  # seconds, after which an incomplete file is returned, so that its job reports the cause
MIN_INTERVAL = 0.5  # seconds
_IDLE_RATIO = 10  # the interval over the duration of a scan

type _Signature = tuple[FileStamp, ...]  # of a file, and then of its sidecars


@dataclass
class _FileState:
    signature: _Signature
    changed_at: float  # monotonic seconds
    is_handled: bool = False


class DirectoryWatcher:
    """With `follow_sidecars`, a change in a sidecar, such as a new rating, counts as a change of its photo."""

    def __init__(self, directory: Path, exclude: Sequence[str] = (), follow_sidecars: bool = False) -> None:
        self.directory = directory
        self.interval = MIN_INTERVAL  # seconds to wait before the next `poll`
        self._exclude, self._follow_sidecars = exclude, follow_sidecars
        self._states: dict[Path, _FileState] = {}

    def poll(self) -> list[Source]:
        """Return the sources, at any depth, that have become complete. One is returned again only if it changes.

        Reads the disk, and raises nothing if the directory is missing. Not thread-safe.
        """
        start_time, previous, self._states = time.monotonic(), self._states, {}
        settled = []
        with sidecar_cache.set({}):
            for source in search_directory(self.directory, _has_raw_suffix):
                with suppress(OSError):  # deleted since it was listed
                    state, signature = previous.get(source.path), self._read_signature(source.path)
                    if state is None or state.signature != signature:
                        state = _FileState(signature, time.monotonic())
                    self._states[source.path] = state
                    if not state.is_handled and start_time - state.changed_at >= SETTLE_SECONDS:
                        settled.append((source, state))
        self.interval = max(MIN_INTERVAL, _IDLE_RATIO * (time.monotonic() - start_time))
        arrivals = []
        for source, state in settled:
            if is_excluded(source, self._exclude) or is_result(source.path):
                state.is_handled = True
            elif is_fully_copied(source.path) or start_time - state.changed_at >= STALL_TIMEOUT:
                state.is_handled = True
                arrivals.append(source)
        return arrivals

    def get_stamp(self, source: Source) -> FileStamp:
        """Return the stamp that `source` had in the last `poll`."""
        return self._states[source.path].signature[0]

    def iterate_arrivals(self, stop: Event) -> Iterator[list[Source]]:
        """Yield each non-empty result of `poll`, and block between polls, until `stop` is set."""
        while not stop.is_set():
            if sources := self.poll():
                yield sources
            deadline = time.monotonic() + self.interval
            # Not `stop.wait`: it holds a lock at times, on which a signal handler that sets `stop` would deadlock.
            while not stop.is_set() and time.monotonic() < deadline:
                time.sleep(0.1)

    def _read_signature(self, path: Path) -> _Signature:
        paths = [path, *find_sidecars(path)] if self._follow_sidecars else [path]
        return tuple(map(read_stamp, paths))


def _has_raw_suffix(path: Path) -> bool:
    return path.suffix.lower() in RAW_SUFFIXES
