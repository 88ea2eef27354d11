"""Finding a source's XMP sidecars."""

from collections import defaultdict
from contextvars import ContextVar
from pathlib import Path

type SidecarCache = dict[Path, dict[str, list[str]]]  # directory -> casefolded name -> names

# A batch sets this on its threads, so that it lists each directory once and not once for each photo.
sidecar_cache: ContextVar[SidecarCache] = ContextVar("sidecar_cache")


def find_sidecars(source: Path) -> list[Path]:
    """Return the paths named `photo.xmp` or `photo.nef.xmp` in any letter case, the newest last. Raises OSError."""
    cache = sidecar_cache.get({})
    if source.parent not in cache:
        cache[source.parent] = _list_sidecar_names(source.parent)
    paths = set()
    for expected in (f"{source.stem}.xmp", f"{source.name}.xmp"):
        # The usual spelling is also probed, for a sidecar that was written after the directory was listed.
        paths |= {source.with_name(name) for name in cache[source.parent].get(expected.casefold(), [expected])}
    return sorted((path for path in paths if _exists(path)), key=lambda path: (path.stat().st_mtime, path.name))


def _exists(path: Path) -> bool:
    return path.exists() and not path.is_dir()


def _list_sidecar_names(directory: Path) -> dict[str, list[str]]:
    names = defaultdict(list)
    for path in directory.iterdir():
        if path.suffix.casefold() == ".xmp":
            names[path.name.casefold()].append(path.name)
    return names
