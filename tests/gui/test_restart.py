"""What survives a quit or a kill, watching a directory, and a second launch."""

import json
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from PySide6.QtWidgets import QMessageBox

from rawdenoise_gui.batch.provenance import load_provenance
from rawdenoise_gui.gui.state import commands
from rawdenoise_gui.gui.state.session_file import get_session_path
from rawdenoise_gui.gui.system.instance import SingleInstance, get_server_name
from rawdenoise_gui.gui.widgets.actions import Action
from rawdenoise_gui.gui.widgets.filmstrip import describe_status
from tests.builders import make_dng
from tests.gui.driver import list_files, list_stems

ROOT = Path(__file__).parents[2]
# Culls and tunes in a process of its own, and prints a line once the batch is blocked in its second photo.
FIRST_RUN = """
import sys, time
from pathlib import Path
from PySide6.QtWidgets import QApplication
from rawdenoise_gui.gui.state.session import Session
from rawdenoise_gui.gui.state.session_file import load_session
from rawdenoise_gui.gui.window import MainWindow
from rawdenoise_gui.inference import ensemble
from rawdenoise_gui.library import catalogue
from tests.gui.conftest import FakeBackend
from tests.gui.driver import WindowDriver

class Waiter:
    def waitUntil(self, condition, timeout):
        deadline = time.monotonic() + timeout / 1000
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.01)
            QApplication.processEvents()

application, backend = QApplication([]), FakeBackend()
ensemble.load_denoiser, catalogue.SHIPPED_MODELS = backend.load, Path(sys.argv[2])
driver = WindowDriver(MainWindow(), Waiter())
driver.window.show()
driver.activate_window()
driver.open(Path(sys.argv[1]))
driver.panes.adjust.strength.bar.setValue(50)
driver.press("4", "Right", "X", "Right", "Ctrl+W")
driver.panes.adjust.grain.bar.setValue(80)
driver.wait_until_idle()
backend.block()
driver.press("Ctrl+Shift+S")
backend.permits.release()
driver.wait_until(lambda: any(item.outcome for item in load_session(Session()).items))
print("blocked", flush=True)
application.exec()
"""


def list_states(driver):
    return [describe_status(driver.state, item)[0] for item in driver.state.items]


def list_results(directory):
    return [name for name in list_files(directory) if "denoised" in name]


def test_killed_app_resumes_batch_with_culling_and_tuning(backend, start, shoot, model_directory):
    command = [sys.executable, "-c", FIRST_RUN, shoot, model_directory]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        line = process.stdout.readline()
        process.kill()
    assert (line, list_results(shoot)) == ("blocked\n", ["a-denoised.dng"])

    driver = start()
    driver.wait_until_idle()
    assert (list_stems(driver.state.items), driver.state.current.path.stem) == ("abde", "d")
    assert [item.stars for item in driver.state.items] == [4, -1, 0, 0]
    assert list_states(driver) == ["Saved", "", "Waiting", "Waiting"]
    assert driver.panes.batch_bar.detail.text() == "2 photos to go"
    driver.click(driver.panes.batch_bar.buttons[Action.RETRY_BATCH])
    driver.wait_until_idle()
    driver.press("Ctrl+Shift+S")
    driver.wait_until_idle()
    assert driver.panes.batch_bar.headline.text() == "3 already done"
    results = [f"{name}-denoised.dng" for name in "ade"]
    assert list_files(shoot) == sorted([*(f"{name}.dng" for name in "abcde"), "a.xmp", "b.xmp", *results])
    records = [load_provenance(shoot / name) for name in results]
    values = [(float(record.strength), float(record.grain)) for record in records]
    assert values == [(0.5, 0.35), (1, 0.8), (1, 0.35)]


def test_stop_and_quit_counts_down_and_resumes_without_removed_photo(driver, backend, start, shoot):
    driver.open(shoot)
    backend.block()
    driver.press("Ctrl+Shift+S", "Ctrl+Q")
    box = driver.find_dialog(QMessageBox)
    assert "5 photos to go" in box.text()
    backend.permits.release()
    driver.wait_until(lambda: "4 photos to go" in box.text())
    driver.click(next(button for button in box.buttons() if button.text() == "Stop and quit"))
    driver.wait_until(lambda: not driver.window.isVisible())
    backend.release()
    again = start()
    again.press("Right", "Ctrl+W", "Ctrl+R")
    again.wait_until_idle()
    assert list_results(shoot) == [f"{name}-denoised.dng" for name in "acde"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"version": 1, "pho', "damaged"),
        (b"[1]", "damaged"),
        (b'{"version": 1}', "damaged"),
        (b'{"version": 2}', "newer"),
    ],
)
def test_unusable_session_is_backed_up_and_reported(backend, start, home, content, cause):
    get_session_path().write_bytes(content)
    driver = start()
    (backup,) = home.glob("session-backup-*.json")
    assert cause in driver.message and str(backup) in driver.message
    driver.window.close()
    assert (backup.read_bytes(), json.loads(get_session_path().read_bytes())["photos"]) == (content, [])


def test_open_recent_reopens_closed_directory(driver, start, shoot):
    driver.open(shoot)
    driver.press("Ctrl+Shift+W", "Ctrl+Q")
    again = start()
    assert again.panes.welcome.isVisible()
    again.choose_from_menu(again.window.action_map[Action.OPEN_RECENT].menu(), str(shoot))
    again.wait_until_idle()
    assert list_stems(again.state.items) == "abcde"


def test_watched_directory_is_saved_and_removed_photo_stays_removed(driver, start, tmp_path, monkeypatch):
    monkeypatch.setattr("rawdenoise_gui.batch.watch.SETTLE_SECONDS", 0.05)
    (inbox := tmp_path / "inbox").mkdir()
    make_dng(inbox / "a.dng")
    driver.window.action_map[Action.WATCH].trigger()
    driver.accept_file_dialog(inbox)
    driver.wait_until(lambda: list_states(driver) == ["Saved"])
    driver.wait_until_idle()
    driver.press("Ctrl+W", "Ctrl+Q")
    (inbox / "a-denoised.dng").unlink()
    again = start()
    shutil.copy(make_dng(tmp_path / "b.dng", seed=1), inbox)
    again.wait_until(lambda: "Saved" in list_states(again))
    again.wait_until_idle()
    assert (list_stems(again.state.items), list_results(inbox)) == ("b", ["b-denoised.dng"])
    again.click(again.panes.watch_bar.stop)
    assert (again.state.watch, again.panes.watch_bar.isVisible()) == (None, False)


def test_watch_saves_new_photo_that_reuses_name_after_restart(driver, start, tmp_path, monkeypatch):
    monkeypatch.setattr("rawdenoise_gui.batch.watch.SETTLE_SECONDS", 0.05)
    inbox = make_dng(tmp_path / "inbox/a.dng", iso=800).parent
    driver.session.execute(commands.set_watched_directory, inbox)
    driver.wait_until(lambda: list_states(driver) == ["Saved"])
    driver.wait_until_idle()
    driver.press("Ctrl+Q")
    make_dng(inbox / "a.dng", seed=1, iso=6400)
    again = start()
    again.wait_until(lambda: len(list_results(inbox)) == 2)
    again.wait_until_idle()
    assert [item.iso for item in again.state.items] == [6400]


def test_restart_rereads_replaced_photo_and_keeps_modified_and_missing_ones(driver, start, tmp_path):
    paths = [make_dng(tmp_path / f"{name}.dng", iso=800, taken="2026:01:10 20:00:00") for name in "abc"]
    driver.open(*paths)
    driver.press("Ctrl+A", "3")
    driver.panes.adjust.strength.bar.setValue(50)
    driver.press("Ctrl+S")
    driver.wait_until_idle()
    driver.press("Ctrl+Q")
    make_dng(paths[0], seed=1, iso=6400, taken="2026:01:11 09:00:00")
    paths[1].touch()
    for path in (tmp_path / "a.xmp", paths[2], tmp_path / "c.xmp"):
        path.unlink()
    again = start()
    again.wait_until_idle()
    values = [(item.iso, item.stars, again.state.get_settings(item).strength) for item in again.state.items]
    assert values == [(6400, 0, 0.5), (800, 3, 0.5), (800, 3, 0.5)]
    assert list_states(again)[:2] == ["", "Saved"]


def test_second_launch_opens_its_files_in_running_window(driver, shoot):
    instance = SingleInstance()
    assert instance.acquire_or_forward([])
    instance.paths_received.connect(driver.window.activate_with_paths)
    if sys.platform != "win32":
        assert stat.S_IMODE(Path(get_server_name()).stat().st_mode) & 0o077 == 0
    code = f"import sys; sys.path.insert(0, {str(ROOT)!r}); from rawdenoise_gui.gui.app import main; sys.exit(main())"
    process = subprocess.Popen([sys.executable, "-c", code, "b.dng", "d.dng"], cwd=shoot)
    try:
        driver.wait_until(lambda: process.poll() is not None and driver.state.items)
    finally:
        process.kill()
        instance.close()
    assert (process.returncode, [item.path for item in driver.state.items]) == (0, [shoot / "b.dng", shoot / "d.dng"])
