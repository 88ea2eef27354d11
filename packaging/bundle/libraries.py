"""Finds the shared libraries that Python and its own extension modules link to."""

from pathlib import Path

from PyInstaller.depend.bindepend import get_imports
from PyInstaller.depend.dylib import include_library

type Entry = tuple[str, str, str]  # PyInstaller's destination, source path and type code


def add_python_libraries(binaries: list[Entry]) -> list[Entry]:
    """Return `binaries` with each library that Python links to, except glibc, in the version that Python resolves.

    PyInstaller keeps the first library of each name, which can be the system's older one: fontconfig's libexpat.
    """
    modules = [source for name, source, _ in binaries if "lib-dynload" in name or name.startswith("libpython")]
    linked = {Path(name).name: path for module in modules for name, path in get_imports(module) if path}
    added = {name: (name, path, "BINARY") for name, path in linked.items() if include_library(path)}
    return [*(entry for entry in binaries if entry[0] not in added), *added.values()]
