"""Atomic file writes: a reader never sees a partial file."""

import errno
import hashlib
import os
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

lazy from filelock import FileLock

_PREFIX = ".rawdenoise-"


@contextmanager
def atomic_path(destination: Path, overwrite: bool = True, sources: Sequence[os.stat_result] = ()) -> Iterator[Path]:
    """Yield a hidden path to write to, which becomes `destination` only if the block succeeds.

    Writers of one destination are serialised, also across processes. Without `overwrite`, an existing
    destination raises FileExistsError. Group and others get no permission that one of `sources` denies them, provided
    that the block writes into the yielded file and does not replace it.
    """

    def require_absent() -> None:
        if not overwrite and os.path.lexists(destination):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(destination))

    require_absent()
    destination.parent.stat()  # FileLock would recreate a missing directory, such as an unmounted drive's
    # The hash has a fixed length, and is equal for names that a case-insensitive file system treats as one.
    name = unicodedata.normalize("NFC", destination.name).casefold()
    key = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:16]
    with _lock_partial_file(destination.with_name(f"{_PREFIX}{key}.lock"), blocking=True) as partial:
        require_absent()
        if sources:
            _create_restricted(partial, sources)
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        require_absent()  # other programs do not take the lock
        partial.replace(destination)


def remove_stale_files(directory: Path) -> None:
    """Delete the temporary files of killed writers, and keep those of running ones."""
    with suppress(OSError):
        for lock in list(directory.glob(f"{_PREFIX}*.lock")):
            with suppress(OSError), _lock_partial_file(lock, blocking=False):  # a held lock raises TimeoutError
                pass


def _create_restricted(path: Path, sources: Sequence[os.stat_result]) -> None:
    """The mode is set at creation: a descriptor that was opened before a `chmod` would stay readable."""
    path.touch(0o600, exist_ok=False)
    group_id, mode = path.stat().st_gid, 0o666  # the directory and the system decide the group
    path.unlink()
    for source in sources:
        common_bits = source.st_mode & source.st_mode >> 3 & 0o6  # what both group and others may do
        mode &= 0o600 | (source.st_mode if source.st_gid == group_id else common_bits * 0o11)
    path.touch(mode, exist_ok=False)


@contextmanager
def _lock_partial_file(lock: Path, blocking: bool) -> Iterator[Path]:
    """Yield the partial file that `lock` guards. The OS releases the lock if the process dies."""
    partial = lock.with_suffix(".partial")
    with FileLock(lock, blocking=blocking):
        try:
            partial.unlink(missing_ok=True)
            yield partial
        finally:
            partial.unlink(missing_ok=True)
            with suppress(OSError):  # Windows cannot delete it while it is open; there, releasing it does
                lock.unlink()
