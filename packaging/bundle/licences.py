"""Gathers the licences of whatever went into the bundle."""

import platform
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from importlib.metadata import distributions
from pathlib import Path
from typing import NamedTuple

_TEXTS = Path(__file__).with_name("texts")  # for each package, those that its wheel needs and lacks
_LICENCE = re.compile(r"licen[cs]e|copying|notice|sboms/", re.IGNORECASE)
_PREFACE = """RawDenoise is built on the software below. Each component's licence is in the directory of its name.

exiv2 is under the GPL, version 3 or later, so this bundle may be passed on only on the GPL's terms, with the
source of the whole program. Qt and LibRaw are used under the LGPL, as separate libraries that you may replace.

"""


class Component(NamedTuple):
    name: str
    version: str
    texts: dict[str, Path]  # by the name to store each under


def write_licences(sources: Sequence[str], directory: Path) -> None:
    """`sources` are the files that the bundle was made from."""
    used = {Path(source) for source in sources}
    python = Path(sys.base_prefix if sys.platform == "win32" else sysconfig.get_path("stdlib"), "LICENSE.txt")
    interpreter = Component("Python", platform.python_version(), {python.name: python})
    components = [interpreter, *_find_packages(used), *_find_system_libraries(used)]
    for component in components:
        if not component.texts:
            raise SystemExit(f"{component.name} is in the bundle, but has no licence file to go with it")
        for name, text in component.texts.items():
            (directory / component.name / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(text, directory / component.name / name)
    index = "".join(sorted((f"{component.name} {component.version}\n" for component in components), key=str.lower))
    (directory / "README.txt").write_text(_PREFACE + index, encoding="utf-8")


def _find_packages(used: set[Path]) -> Iterator[Component]:
    for package in distributions(path=[*{sysconfig.get_path("purelib"), sysconfig.get_path("platlib")}]):
        files = {file.as_posix(): Path(file.locate()) for file in package.files or ()}
        if package.name == "pyinstaller" or not used.isdisjoint(files.values()):  # its loader is in both programs
            texts = {
                name.split("/", 1)[-1].removeprefix("licenses/"): path
                for name, path in files.items()
                if _LICENCE.search(name) and path.suffix not in (".py", ".pyc", ".h", ".spdx")
            }
            texts |= {path.name: path for path in (_TEXTS / package.name.lower()).glob("*.txt")}
            yield Component(package.name, package.version, texts)


def _find_system_libraries(used: set[Path]) -> Iterator[Component]:
    """Libraries of the Debian or Ubuntu that the bundle was built on."""
    libraries = [path for path in used if path.parent.name == sysconfig.get_config_var("MULTIARCH")]
    for name in {_query_dpkg("--search", f"*/{path.parent.name}/{path.name}").split(":")[0] for path in libraries}:
        version = _query_dpkg("--show", "--showformat=${Version}\n", name).split()[0]
        yield Component(name, version, {"copyright": Path("/usr/share/doc", name, "copyright")})


def _query_dpkg(*arguments: str) -> str:
    return subprocess.check_output(["dpkg-query", *arguments], text=True)
