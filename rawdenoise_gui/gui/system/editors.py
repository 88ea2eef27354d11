"""Finding the photo editors on this computer, and starting one with results."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from threading import Thread
from typing import NamedTuple

from platformdirs import user_data_path

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.gui.system.bundle import use_system_search_paths

_FLATPAK_NAMES = {"darktable": "org.darktable.Darktable", "RawTherapee": "com.rawtherapee.RawTherapee"}
_SYSTEM_FLATPAKS = Path("/var/lib/flatpak")


class Editor(NamedTuple):
    name: str
    program: Path  # on macOS it may be an application bundle


def find_editors(custom_editor: str) -> list[Editor]:
    """Return the editors in their default install locations, then `custom_editor` if it exists."""
    editors = [Editor(name, paths[0]) for name in _FLATPAK_NAMES if (paths := _find_installations(name))]
    if (
        custom_editor
        and Path(custom_editor).exists()
        and Path(custom_editor) not in [editor.program for editor in editors]
    ):
        editors.append(Editor(Path(custom_editor).stem, Path(custom_editor)))
    return editors


def build_editor_command(program: Path, results: Sequence[Path]) -> list[str]:
    paths = [result.absolute() for result in results]  # so that no name is parsed as an option
    if len(paths) > 1 and "rawtherapee" in program.name.lower():
        paths = [paths[0].parent]  # it reads only its first argument
    elif sum(len(os.fsencode(path)) + 3 for path in paths) > (30_000 if sys.platform == "win32" else 500_000):
        paths = list(dict.fromkeys(path.parent for path in paths))  # the files exceed the command line's limit
    if sys.platform == "darwin" and program.suffix == ".app":
        return ["/usr/bin/open", "-a", str(program), *map(str, paths)]
    if sys.platform == "win32" and program.suffix.lower() != ".exe":
        raise UserError("choose an .exe file")  # Windows runs a batch file through its shell
    return [str(program), *map(str, paths)]


def launch_editor(program: Path, results: Sequence[Path]) -> int:
    """Start `program` detached, with the existing `results`. Return the number of missing ones. Raises `UserError`."""
    existing = [result for result in results if result.exists()]
    if not existing:
        raise UserError("what was saved has been moved or deleted")
    command, null = build_editor_command(program, existing), subprocess.DEVNULL
    try:
        with use_system_search_paths():
            editor = subprocess.Popen(command, stdin=null, stdout=null, stderr=null, start_new_session=True)
    except OSError as error:
        raise UserError(f"it is not a program that this computer can start ({error.strerror})") from error
    Thread(target=editor.wait, name="editor", daemon=True).start()  # reaps the process
    return len(results) - len(existing)


def _find_installations(name: str) -> list[Path]:
    if sys.platform == "win32":
        # darktable\bin\darktable.exe, and RawTherapee\VERSION\rawtherapee.exe
        roots = (Path(os.environ["PROGRAMFILES"]), Path(os.environ["LOCALAPPDATA"], "Programs"))
        programs = (program for root in roots for program in root.glob(f"{name}/*/{name.lower()}.exe"))
        return sorted(programs, key=lambda program: -program.stat().st_mtime)
    if sys.platform == "darwin":
        paths = [root / f"{name}.app" for root in (Path("/Applications"), Path.home() / "Applications")]
    else:
        paths = [Path(program)] if (program := shutil.which(name.lower())) else []
        paths += [root / "exports/bin" / _FLATPAK_NAMES[name] for root in (user_data_path("flatpak"), _SYSTEM_FLATPAKS)]
    return [path for path in paths if path.exists()]
