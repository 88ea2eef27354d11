"""Choosing a job's result path, and finding an earlier result of its source."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from threading import RLock

from rawdenoise_gui.atomic import remove_stale_files
from rawdenoise_gui.batch.fingerprint import PREFIX, Fingerprint
from rawdenoise_gui.batch.provenance import Provenance, has_same_settings, load_provenance
from rawdenoise_gui.raw.image_files import is_complete

_NUMBER = re.compile(r"-\d+(?=\.\w+$)")


class ResultIndex:
    """The files that were in a batch's output directories when it first looked, and the paths that its jobs reserve.

    Each directory is listed once. `first_path` is a job's path before numbering. Thread-safe.
    """

    def __init__(self, read_only: bool = False) -> None:
        self._read_only = read_only  # keeps the temporary files of killed writers
        self._lock = RLock()
        self._names: dict[Path, dict[str, set[str]]] = {}  # directory -> name -> itself and its numbered variants
        self._by_fingerprint: dict[Path, dict[str, dict[Path, None]]] = {}  # by first path; "" for records of 0.2.0
        self._free_paths: dict[Path, Iterator[Path]] = {}  # by first path
        self._reserved: set[Path] = set()
        self._by_photo: dict[tuple[Path, str, str], Path] = {}  # by first path, source name and fingerprint

    def reserve_existing(
        self, first_path: Path, fingerprint: Fingerprint, predicate: Callable[[Path], bool]
    ) -> Path | None:
        """Return the lowest-numbered listed result that satisfies `predicate`, unless another photo has reserved it."""
        with self._lock:
            key = (first_path, fingerprint.source.name, fingerprint.value)
            if (path := self._by_photo.get(key)) and predicate(path):  # a copy of the photo is in the batch too
                return path
            groups = self._group_by_fingerprint(first_path)
            for group in (groups[fingerprint.value], groups[""]):
                if path := next((path for path in group if path not in self._reserved and predicate(path)), None):
                    del group[path]
                    self._reserved.add(path)
                    self._by_photo[key] = path
                    return path
            return None

    def iterate_new_paths(self, first_path: Path, fingerprint: Fingerprint) -> Iterator[Path]:
        """Reserve and yield, one at a time, those of `a.dng`, `a-2.dng` and so on that are not listed or reserved."""
        key = (first_path, fingerprint.source.name, fingerprint.value)
        if path := self._by_photo.get(key):  # reserved for a copy of the photo, whose result may serve both
            yield path
        while True:
            with self._lock:
                path = next(self._free_paths.setdefault(first_path, self._iterate_free_paths(first_path)))
                self._reserved.add(path)
                self._by_photo[key] = path
            yield path

    def _iterate_free_paths(self, first_path: Path) -> Iterator[Path]:
        taken = self._list_names(first_path)
        numbered = (first_path.with_stem(f"{first_path.stem}-{number}") for number in itertools.count(2))
        paths = itertools.chain([first_path], numbered)
        return (path for path in paths if path.name not in taken and path not in self._reserved)

    def _list_names(self, first_path: Path) -> set[str]:
        directory = first_path.parent
        if directory not in self._names:
            if not self._read_only:
                remove_stale_files(directory)
            names: dict[str, set[str]] = defaultdict(set)
            self._names[directory] = names
            with suppress(OSError):  # it may not exist yet, and writing reports any other error
                for path in directory.iterdir():
                    names[path.name].add(path.name)
                    names[_NUMBER.sub("", path.name)].add(path.name)
        return self._names[directory].get(first_path.name, set())

    def _group_by_fingerprint(self, first_path: Path) -> dict[str, dict[Path, None]]:
        if first_path not in self._by_fingerprint:
            groups: dict[str, dict[Path, None]] = defaultdict(dict)
            for name in sorted(self._list_names(first_path), key=lambda name: (len(name), name)):
                if record := load_provenance(path := first_path.with_name(name)):
                    groups[record.source_fingerprint if record.source_fingerprint.startswith(PREFIX) else ""][path] = (
                        None
                    )
            self._by_fingerprint[first_path] = groups
        return self._by_fingerprint[first_path]


def is_own_result(path: Path, fingerprint: Fingerprint) -> bool:
    """Return whether `path` is a result of `fingerprint`'s source, with any settings, complete or not."""
    record = load_provenance(path)
    return record is not None and fingerprint.matches(record.source_fingerprint, path)


def is_matching_result(path: Path, provenance: Provenance, fingerprint: Fingerprint) -> bool:
    """Return whether `path` is a complete result of `fingerprint`'s source, with the settings of `provenance`."""
    record = load_provenance(path)
    if record is None or not has_same_settings(record, provenance):
        return False
    return fingerprint.matches(record.source_fingerprint, path) and is_complete(path)
