import os
import sys
import threading
from pathlib import Path

import pytest
import torch
from PySide6.QtGui import QDesktopServices, QGuiApplication

from rawdenoise_gui import __version__
from rawdenoise_gui.errors import UserError
from rawdenoise_gui.failures import get_log_path
from rawdenoise_gui.gui.state import commands
from rawdenoise_gui.gui.system import editors
from rawdenoise_gui.gui.system.bundle import restore_environment
from rawdenoise_gui.gui.system.editors import build_editor_command, find_editors
from rawdenoise_gui.gui.widgets.about import AboutDialog
from rawdenoise_gui.gui.widgets.actions import Action
from rawdenoise_gui.gui.widgets.open_in import EditorDialog
from tests.builders import make_dng

linux = pytest.mark.skipif(sys.platform != "linux", reason="the fake editors are shell scripts in Linux's locations")


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """An empty directory that is the whole PATH, so that only a test's editors are found."""
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "share"))
    monkeypatch.setattr(editors, "_SYSTEM_FLATPAKS", tmp_path / "system")
    return tmp_path / "bin"


def install_editor(program):
    """Create a script that records its arguments."""
    program.parent.mkdir(parents=True, exist_ok=True)
    program.write_text('#!/bin/sh\nprintf "%s\\n" "$@" > "$0.got"\n')
    program.chmod(0o755)
    return program


def read_arguments(driver, program):
    driver.wait_until_idle()
    driver.wait_until(lambda: "editor" not in [thread.name for thread in threading.enumerate()])
    return [Path(line) for line in Path(f"{program}.got").read_text().splitlines()]


def press_in_window(driver, key):
    driver.window.activateWindow()
    driver.wait_until(driver.window.isActiveWindow)
    driver.press(key)
    driver.wait_until_idle()


def open_editor_dialog(driver, key):
    press_in_window(driver, key)
    return driver.find_dialog(EditorDialog)


def save_all(driver, *paths):
    driver.open(*paths)
    driver.press("Ctrl+Shift+S")
    driver.wait_until_idle()
    return [outcome.result for outcome in driver.controllers.batch.outcomes]


@linux
def test_editor_receives_results_and_is_remembered(driver, programs, tmp_path):
    darktable, rawtherapee = install_editor(programs / "darktable"), install_editor(programs / "rawtherapee")
    assert not driver.window.action_map[Action.EDIT_RESULT].isEnabled()
    results = save_all(driver, *(make_dng(tmp_path / name) for name in ("-v $(x); 'a'.dng", "夜.dng")))
    driver.click(driver.panes.batch_bar.buttons[Action.EDIT_RESULTS])
    driver.wait_until_idle()
    driver.click(driver.find_dialog(EditorDialog).confirm)
    assert read_arguments(driver, darktable) == results

    dialog = open_editor_dialog(driver, "Ctrl+Shift+E")
    driver.choose(dialog.editors, "RawTherapee")
    driver.click(dialog.confirm)
    assert read_arguments(driver, rawtherapee) == [tmp_path]
    press_in_window(driver, "Ctrl+E")
    assert read_arguments(driver, rawtherapee) == results[:1]


@linux
def test_batch_opens_its_results_in_last_editor(driver, programs, photo_directory):
    darktable = install_editor(programs / "darktable")
    driver.session.execute(commands.set_preferences, editor=str(darktable), open_results=True)
    results = save_all(driver, photo_directory)
    assert read_arguments(driver, darktable) == results


@linux
def test_custom_editor_persists(backend, start, programs, photo, tmp_path):
    custom, driver = install_editor(tmp_path / "my apps/ART"), start()
    results = save_all(driver, photo)
    dialog = open_editor_dialog(driver, "Ctrl+E")
    assert not dialog.confirm.isEnabled()
    driver.click(dialog.other)
    driver.accept_file_dialog(custom)
    assert read_arguments(driver, custom) == results
    driver.window.close()

    install_editor(programs / "darktable")
    driver = start()
    save_all(driver, photo)
    dialog = open_editor_dialog(driver, "Ctrl+Shift+E")
    assert (dialog.editors.count(), dialog.editors.currentText()) == (2, "ART")
    dialog.reject()


@linux
def test_missing_results_and_invalid_editor_are_reported(driver, programs, photo_directory):
    darktable, results = install_editor(programs / "darktable"), save_all(driver, photo_directory)
    results[0].unlink()
    driver.click(open_editor_dialog(driver, "Ctrl+Shift+E").confirm)
    assert read_arguments(driver, darktable) == results[1:]
    assert driver.message == "1 photo had been moved or deleted. The others were opened."
    press_in_window(driver, "Ctrl+E")
    assert driver.message == "Not opened in darktable: what was saved has been moved or deleted."
    darktable.write_text("a shopping list")
    driver.click(open_editor_dialog(driver, "Ctrl+Shift+E").confirm)
    driver.wait_until_idle()
    assert "not a program that this computer can start" in driver.message


@linux
def test_find_editors_finds_flatpaks_and_skips_missing_program(programs, tmp_path):
    user_flatpak = install_editor(tmp_path / "share/flatpak/exports/bin/org.darktable.Darktable")
    system_flatpak = install_editor(tmp_path / "system/exports/bin/com.rawtherapee.RawTherapee")
    assert find_editors(str(tmp_path / "gone")) == [("darktable", user_flatpak), ("RawTherapee", system_flatpak)]


def test_windows_uses_newest_editor_without_shell_or_overlong_command(tmp_path, monkeypatch):
    old, new = (install_editor(tmp_path / f"RawTherapee/{version}/rawtherapee.exe") for version in ("5.9", "5.12"))
    darktable = install_editor(tmp_path / "me/Programs/darktable/bin/darktable.exe")
    os.utime(old, (0, 0))
    results = [tmp_path / f"{number}-denoised.dng" for number in range(2000)]
    monkeypatch.setenv("PROGRAMFILES", str(tmp_path))
    monkeypatch.setenv("LOCALAPPDATA", str(tmp_path / "me"))
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        assert [editor.program for editor in find_editors("")] == [darktable, new]
        assert build_editor_command(darktable, results) == [str(darktable), str(tmp_path)]
        with pytest.raises(UserError, match="exe"):
            build_editor_command(tmp_path / "editor.bat", results[:1])


def test_build_editor_command_uses_open_on_macos(tmp_path, monkeypatch):
    application = tmp_path / "Photo Editor.app"
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        command = build_editor_command(application, [Path("-n.dng")])
    assert command == ["/usr/bin/open", "-a", str(application), str(Path.cwd() / "-n.dng")]


def test_restore_environment_removes_bundle_paths(tmp_path, monkeypatch):
    bundle, other_path = tmp_path / "_internal", str(tmp_path / "_internal-tools")
    monkeypatch.setattr(sys, "_MEIPASS", str(bundle), raising=False)
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{bundle}{os.pathsep}{other_path}")
    monkeypatch.setenv("QT_PLUGIN_PATH", str(bundle / "PySide6/Qt/plugins"))
    monkeypatch.setenv("PYINSTALLER_RESET_ENVIRONMENT", "0")
    restore_environment()
    assert os.environ["PYINSTALLER_RESET_ENVIRONMENT"] == "1"
    assert (os.environ["LD_LIBRARY_PATH"], os.environ.get("QT_PLUGIN_PATH")) == (other_path, None)


def read_about_dialog(driver):
    driver.window.action_map[Action.SHOW_ABOUT].trigger()
    dialog = driver.find_dialog(AboutDialog)
    assert not dialog.copy.isEnabled()  # the dialog opens before anything is loaded
    driver.wait_until_idle()
    driver.click(dialog.copy)
    return dialog, dict(line.split(maxsplit=1) for line in QGuiApplication.clipboard().text().splitlines())


def test_about_dialog_copies_versions_and_opens_log(start, monkeypatch):
    driver, shown = start(), []
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda url: shown.append(Path(url.toLocalFile())) or True)
    driver.session.execute(commands.set_shared_settings, device="cpu")
    dialog, facts = read_about_dialog(driver)
    assert (facts["RawDenoise"], facts["Device"]) == (__version__, "CPU")
    assert facts["torch"].startswith(torch.__version__) and facts["Precision"].split()[0] in ("float32", "bfloat16")
    driver.click(dialog.log)
    assert shown == [get_log_path()]


def test_about_dialog_reports_missing_device_and_cancels_on_close(start, monkeypatch):
    driver = start()
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    driver.session.execute(commands.set_shared_settings, device="cuda")
    driver.window.action_map[Action.SHOW_ABOUT].trigger()
    driver.find_dialog(AboutDialog).reject()
    assert not driver.controllers.worker.is_busy("about")
    _, facts = read_about_dialog(driver)
    assert "no cuda device" in facts["Error"] and "LibRaw" in facts
