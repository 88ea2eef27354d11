"""Source discovery: finding the RAW files under the given paths, and detecting memory cards."""

import os
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

lazy from platformdirs import user_pictures_path

from rawdenoise_gui.raw.formats import RAW_SUFFIXES
lazy from rawdenoise_gui.raw.metadata import read_provenance

# Where systems keep deleted files, thumbnails and resource forks, often under the photo's own name.
_IGNORED_NAMES = {"$recycle.bin", "#recycle", "@eadir", "__macosx", "lost+found", "system volume information"}


class Source(NamedTuple):
    path: Path
    relative_directory: Path = Path()  # relative to the directory that was searched


type FileStamp = tuple[int, int]  # the size, and the modification time in nanoseconds


def read_stamp(path: Path) -> FileStamp:
    """Raises OSError."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def find_sources(paths: Iterable[Path]) -> list[Source]:
    """Search directories recursively for RAW files: sorted by name, deduplicated, excluding this app's results.

    Any other path, and a directory that cannot be listed, is returned unchanged, so that reading it reports the error.
    """
    found: dict[str, Source] = {}
    for path in map(Path, paths):
        for source in search_directory(path, _is_source) if path.is_dir() else [Source(path)]:
            found.setdefault(os.path.realpath(source.path), source)
    return list(found.values())


def is_excluded(source: Source, patterns: Iterable[str]) -> bool:
    """Return whether a glob matches, in any letter case, the name of `source` or of a searched directory above it.

    A glob with separators is matched against the end of the path, and of the paths of those directories.
    """

    def normalise(text: object) -> str:
        return unicodedata.normalize("NFC", str(text)).casefold().replace("\\", "/")

    for pattern in patterns:
        pattern, path = normalise(pattern).removeprefix("./").rstrip("/"), source.path.absolute()
        for candidate in map(normalise, (path, *path.parents[: len(source.relative_directory.parts)])):
            if pattern and (
                PurePosixPath(candidate).full_match(f"**/{pattern}") or PurePosixPath(candidate).full_match(pattern)
            ):
                return True
    return False


def search_directory(directory: Path, predicate: Callable[[Path], bool]) -> Iterator[Source]:
    """Yield the files under `directory` that satisfy `predicate`, skipping hidden files and system directories."""
    return _walk(directory, predicate, Path(), set())


def find_card_root(path: Path) -> Path | None:
    """Return the root of the memory card that contains or equals `path`, identified by its DCIM directory."""
    path = path.absolute()
    for directory in (path, *path.parents):
        if directory.name.upper() == "DCIM":
            return directory.parent
    return path if any((path / name).is_dir() for name in ("DCIM", "dcim")) else None


def propose_destination(paths: Iterable[Path]) -> Path | None:
    """Return a directory under Pictures if any path, or a source under it, is on a memory card; else None."""

    def is_card_source(path: Path) -> bool:
        return find_card_root(path) is not None and _is_source(path)

    on_card = any(
        find_card_root(path) or (path.is_dir() and any(search_directory(path, is_card_source))) for path in paths
    )
    return user_pictures_path() / "RawDenoise" if on_card else None


def is_result(path: Path) -> bool:
    """Return whether this app wrote `path`. Results can be renamed, and other programs also use "-denoised"."""
    return read_provenance(path) is not None


def _walk(directory: Path, predicate: Callable[[Path], bool], relative: Path, visited: set[Path]) -> Iterator[Source]:
    if directory.resolve() in visited:  # a symlink cycle
        return
    visited.add(directory.resolve())
    try:
        entries = sorted((path.is_dir(), path.name.casefold(), path.name) for path in directory.iterdir())
    except OSError:
        yield Source(directory, relative.parent)
        return
    for is_directory, folded_name, name in entries:
        path = directory / name
        if name.startswith(".") or folded_name in _IGNORED_NAMES:
            continue
        if is_directory:
            yield from _walk(path, predicate, relative / name, visited)
        elif predicate(path):
            yield Source(path, relative)


def _is_source(path: Path) -> bool:
    suffix = path.suffix.lower()  # only DNGs are opened during the search; the batch checks the other files
    return suffix in RAW_SUFFIXES and not (suffix == ".dng" and is_result(path))
