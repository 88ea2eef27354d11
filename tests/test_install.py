"""The Linux bundle's install script, and its choice of shared libraries."""

import os
import pyexpat
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the script is for Linux")
PACKAGING = Path(__file__).parents[1] / "packaging"
NAME = "app.rawdenoise.RawDenoise"
DESKTOP_TOOLS = ["xdg-mime", "update-desktop-database"]


@pytest.fixture
def bundle(tmp_path):
    directory = shutil.copytree(PACKAGING / "linux", tmp_path / "Down loads")
    for name in ("rawdenoise", "rawdenoise-gui", f"share/icons/hicolor/scalable/apps/{NAME}.svg"):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text("bundled")
    return directory


def run_in_home(home, *command):
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "XDG_DATA_DIRS": str(home.with_name("system"))}
    return subprocess.run(command, env=environment, check=True, capture_output=True, text=True)


def run_installer(home, directory, *options):
    return run_in_home(home, directory / "install", *options)


@pytest.mark.skipif(not all(map(shutil.which, DESKTOP_TOOLS)), reason="needs a desktop's tools")
def test_install_keeps_default_application(bundle, tmp_path):
    home, system = tmp_path / "home", tmp_path / "system/applications"
    system.mkdir(parents=True)
    entry = ["[Desktop Entry]", "Type=Application", "Name=Editor", "Exec=true %F", "MimeType=image/x-sony-arw;"]
    (system / "editor.desktop").write_text("\n".join(entry))
    run_in_home(home, "update-desktop-database", system)
    run_installer(home, bundle)
    assert run_in_home(home, "xdg-mime", "query", "default", "image/x-sony-arw").stdout.strip() == "editor.desktop"


def test_install_upgrade_and_remove_keep_only_user_files(bundle, tmp_path):
    home = tmp_path / "Zoë $1"
    local, installed = home / ".local", home / ".local/lib/rawdenoise"
    user_files = [local / "bin/rawdenoise", local / "share/RawDenoise/settings.json"]
    for path in user_files:
        path.parent.mkdir(parents=True)
        path.write_text("user data")
    assert "rawdenoise is left as it is" in run_installer(home, bundle).stderr
    (installed / "obsolete").touch()
    run_installer(home, bundle)
    assert not (installed / "obsolete").exists()
    shutil.rmtree(bundle)
    assert (local / "bin/rawdenoise-gui").read_text() == "bundled"
    entry = (local / f"share/applications/{NAME}.desktop").read_text(encoding="utf-8").splitlines()
    command = rf'Exec="{tmp_path}/Zoë \\$1/.local/lib/rawdenoise/rawdenoise-gui" %F'
    assert [line for line in entry if line.startswith("Exec")] == [command]

    run_installer(home, installed, "--remove")
    remaining = [path for path in home.rglob("*") if not path.is_dir() and path.name != "mimeinfo.cache"]
    assert sorted(remaining) == user_files and [path.read_text() for path in user_files] == ["user data"] * 2


def test_add_python_libraries_takes_the_libraries_that_python_loaded():
    add_python_libraries = runpy.run_path(str(PACKAGING / "bundle/libraries.py"))["add_python_libraries"]
    mapped = {Path(line.split(maxsplit=5)[-1]) for line in Path("/proc/self/maps").read_text().splitlines()}
    if not hasattr(pyexpat, "__file__") or not any(path.name.startswith("libexpat") for path in mapped):
        pytest.skip("needs a Python whose pyexpat links to libexpat")
    binaries = [("lib-dynload/pyexpat.so", pyexpat.__file__, "EXTENSION"), ("libexpat.so.1", "older", "BINARY")]
    sources = {name: source for name, source, _ in add_python_libraries(binaries)}
    assert Path(sources["libexpat.so.1"]).resolve() in mapped
    assert "libc.so.6" not in sources
