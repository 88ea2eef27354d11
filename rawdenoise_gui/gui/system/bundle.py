"""PyInstaller points the library search paths at the bundle. Child processes would load its libraries, and fail."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_SEARCH_PATHS = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "QT_PLUGIN_PATH", "QML2_IMPORT_PATH")


def restore_environment() -> None:
    """Remove the bundle from the search paths. Call before starting threads, which may read the environment.

    This process no longer needs the entries: the loader read them at start-up, and Qt searches its own directory.
    """
    if bundle := getattr(sys, "_MEIPASS", None):
        for name in _SEARCH_PATHS:
            if remaining := _remove_bundle_entries(bundle, os.environ.pop(name, "")):
                os.environ[name] = remaining
        # Otherwise an instance started by the editor would assume that it inherited the paths, and not set them.
        os.environ["PYINSTALLER_RESET_ENVIRONMENT"] = "1"


@contextmanager
def use_system_search_paths() -> Iterator[None]:
    """On Windows, remove the bundle from PATH and the DLL directory, temporarily: this process still needs both."""
    if sys.platform == "win32" and (bundle := getattr(sys, "_MEIPASS", None)):
        path = os.environ["PATH"]
        os.environ["PATH"] = _remove_bundle_entries(bundle, path)
        ctypes.windll.kernel32.SetDllDirectoryW(None)
        try:
            yield
        finally:
            ctypes.windll.kernel32.SetDllDirectoryW(bundle)
            os.environ["PATH"] = path
    else:
        yield


def _remove_bundle_entries(bundle: str, search_path: str) -> str:
    return os.pathsep.join(entry for entry in search_path.split(os.pathsep) if not Path(entry).is_relative_to(bundle))
