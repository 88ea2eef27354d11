import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from PySide6.QtCore import Qt, QUrl
from PySide6.QtWidgets import QLabel

from rawdenoise_gui.failures import get_log_path, start_log
from rawdenoise_gui.gui.app import report_uncaught_errors
from rawdenoise_gui.gui.controllers import preview_denoiser, thumbnails
from rawdenoise_gui.gui.controllers.metrics import Metric
from rawdenoise_gui.gui.controllers.renderer import OVERVIEW, Variant
from rawdenoise_gui.gui.state.preferences import get_preferences_path, load_preferences
from rawdenoise_gui.gui.widgets.actions import Action
from rawdenoise_gui.gui.widgets.filmstrip import describe_status
from rawdenoise_gui.raw.dng import write_dng
from rawdenoise_gui.raw.read import read_frame
from tests.builders import make_dng, make_frame
from tests.gui.driver import drop_files, measure_roughness


def test_importing_app_loads_no_slow_library():
    slow = "{'torch', 'pyqtgraph', 'scipy', 'skimage', 'rawpy'}"
    code = f"import sys, rawdenoise_gui.gui.app; print(*{slow} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


def test_drop_and_save_denoise_with_shipped_model(start, photo):
    driver = start()
    assert driver.panes.welcome.isVisible()
    assert drop_files(driver.window, photo) == Qt.DropAction.CopyAction
    image, middle = driver.grab_image(), driver.viewer.width() // 2
    original, denoised = image[190:340, middle - 200 : middle], image[190:340, middle + 20 : middle + 200]
    assert measure_roughness(denoised) < measure_roughness(original) / 2
    assert driver.panes.adjust.weights.text() == "Using standard"
    driver.click(driver.panes.export.save_one)
    driver.wait_until_idle()
    clean = make_frame(360, 540, gain=0).pixels.astype(float)
    noisy, result = read_frame(photo), read_frame(photo.with_name("photo-denoised.dng"))
    black = result.black.mean()
    scaled = (result.pixels - black) / (result.white - black) * (noisy.white - 512) + 512
    assert (scaled - clean).std() < (noisy.pixels - clean).std() / 2


def test_drop_rejects_url_and_reports_empty_directory(driver, tmp_path):
    assert drop_files(driver.window, QUrl("https://example.invalid/photo.dng")) is None
    driver.open(tmp_path)
    assert "no RAW files" in driver.message
    assert driver.panes.welcome.isVisible()


def test_sample_is_labelled_as_simulated(driver, tmp_path):
    driver.click(driver.panes.welcome.sample)
    driver.wait_until_idle()
    assert "simulated" in driver.panes.status_bar.photo.text()
    assert driver.preview.denoiser.fraction == 1
    assert driver.state.make_job(driver.state.current).output_directory.name == "RawDenoise"


def test_filmstrip_selects_adds_and_removes_items(driver, photo_directory):
    driver.open(photo_directory)
    isos = [(item.path.name, item.metadata.iso) for item in driver.state.items]
    assert isos == [("a.dng", 100), ("b.DNG", 3200), ("夜.dng", 6400)]
    driver.press("PgDown", "PgDown", "PgDown", "PgUp")
    driver.wait_until_idle()
    assert driver.preview.photo.path.name == driver.panes.filmstrip.currentItem().text() == "b.DNG"
    strip = driver.panes.filmstrip
    driver.click(strip.viewport(), strip.visualItemRect(strip.item(2)).center())
    assert driver.state.current.path.name == "夜.dng"
    driver.open(photo_directory / "a.dng")
    assert (strip.count(), strip.currentRow()) == (3, 0)
    driver.press("Ctrl+W")
    assert (strip.count(), driver.state.current.path.name) == (2, "b.DNG")
    driver.press("Ctrl+Shift+W")
    assert driver.panes.welcome.isVisible()
    assert (photo_directory / "a.dng").exists()


def test_open_dialog_opens_photo(driver, photo):
    driver.press("Ctrl+O")
    driver.accept_file_dialog(photo)
    driver.wait_until_idle()
    assert driver.preview.photo.path == photo


def test_viewer_shows_embedded_preview_while_reading(driver, tmp_path, monkeypatch):
    embedded = np.full((96, 128, 3), (200, 40, 40), np.uint8)
    write_dng(make_frame(), tmp_path / "slow.dng", preview=embedded, provenance={})
    event, open_photo = threading.Event(), preview_denoiser.open_photo
    monkeypatch.setattr(preview_denoiser, "open_photo", lambda *arguments: event.wait(60) and open_photo(*arguments))
    drop_files(driver.window, tmp_path / "slow.dng")
    driver.wait_until(lambda: driver.viewer.content.placeholder)
    shown = driver.viewer.grab().toImage().pixelColor(driver.viewer.rect().center())
    event.set()
    assert (shown.red(), shown.blue()) == pytest.approx((200, 40), abs=5)


@pytest.mark.parametrize("layout", ["xtrans", "mono", "linear", "cmyg"])
@pytest.mark.parametrize("size", [(25, 31), (250, 950)], ids=["tiny", "wide"])
def test_every_sensor_layout_is_rendered_and_measured(driver, tmp_path, layout, size):
    driver.open(make_dng(tmp_path / "photo.dng", height=size[0], width=size[1], layout=layout))
    driver.press("M", "E", "W")
    driver.click(driver.viewer)
    driver.wait_until_idle()
    assert driver.preview.renderer.is_current(OVERVIEW, Variant.RESULT)
    assert driver.controllers.metrics.get_value(Metric.CROP)
    assert not driver.message


@pytest.mark.skipif(sys.platform != "linux", reason="other systems forbid such names")
def test_unreadable_file_is_reported_as_plain_text(driver, tmp_path):
    bad = tmp_path / "<h1>big & [*].nef"
    bad.touch()
    driver.open(bad)
    driver.press("Ctrl+S")
    driver.wait_until_idle()
    assert bad.name in driver.viewer.content.message
    assert "empty" in driver.viewer.content.message
    assert bad.name in driver.window.windowHandle().title()
    showing = [label for label in driver.window.findChildren(QLabel) if "<h1>" in label.text()]
    assert {label.textFormat() for label in showing} == {Qt.TextFormat.PlainText}
    assert "&lt;h1&gt;" in driver.panes.batch_bar.detail.toolTip()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems forbid such names")
def test_non_utf8_file_name_opens(driver, tmp_path):
    make_dng(tmp_path / "photo.dng").rename(tmp_path / os.fsdecode(b"caf\xe9.dng"))
    driver.open(tmp_path)
    assert driver.preview.denoiser.fraction == 1


def test_filmstrip_loads_only_visible_thumbnails(driver, tmp_path, monkeypatch):
    original, read, load_thumbnail = make_dng(tmp_path / "original.dng"), [], thumbnails.load_thumbnail
    monkeypatch.setattr(thumbnails, "load_thumbnail", lambda path: read.append(path.name) or load_thumbnail(path))
    (tmp_path / "many").mkdir()
    for number in range(2000):
        (tmp_path / f"many/{number:04}.nef").hardlink_to(original)
    driver.open(tmp_path / "many")
    driver.panes.filmstrip.scrollToBottom()
    driver.wait_until(lambda: "1999.nef" in read)
    assert driver.panes.filmstrip.count() == 2000
    assert len(read) < 16
    assert describe_status(driver.state, driver.state.items[0]) == ("", "muted")


def test_settings_and_layout_persist(driver, start, photo):
    driver.open(photo)
    driver.choose(driver.panes.adjust.model, "other")
    driver.choose(driver.panes.export.format, "JPEG")
    driver.panes.adjust.grain.bar.setValue(60)
    driver.press("Y", "F6", "Ctrl+Q")
    again = start()
    again.open(photo)
    panes = again.panes
    assert (panes.adjust.model.currentText(), panes.export.format.currentText()) == ("other", "JPEG")
    assert panes.adjust.grain.bar.value() == 60
    assert again.viewer.content.side_by_side
    assert not panes.filmstrip.isVisible()


def test_autosave_writes_settings_while_window_is_open(driver, photo):
    driver.open(photo)
    driver.panes.adjust.grain.bar.setValue(60)
    driver.window.action_map[Action.SET_DEFAULTS].trigger()
    driver.press("Y")
    driver.wait_until(lambda: load_preferences().view_mode == "side")
    assert load_preferences().settings.grain == 0.6


def test_window_fits_1366_by_768_at_125_percent(driver, photo_directory):
    driver.open(photo_directory)
    driver.press("Ctrl+Shift+S")
    driver.wait_until_idle()
    driver.window.resize(1092, 560)
    driver.wait_until_idle()
    assert driver.window.size().toTuple() == (1092, 560)


def test_start_tolerates_missing_model_and_invalid_geometry(backend, start, photo):
    get_preferences_path().write_text('{"model": "sold camera", "geometry": "01d9d0cb0003zz", "tab": 7}')
    driver = start()
    driver.wait_until_idle()
    assert "sold camera" in driver.message
    driver.open(photo)
    assert driver.preview.denoiser.caches[0].model.name == "standard"


def test_report_uncaught_errors_displays_logs_and_continues(driver, photo):
    start_log()
    with report_uncaught_errors(driver.window):
        driver.controllers.worker.submit("bug", lambda progress: 1 / 0, print)
        driver.wait_until(lambda: "ZeroDivisionError" in driver.message)
    assert "Traceback" in get_log_path().read_text()
    driver.open(photo)
    assert driver.preview.denoiser.fraction == 1


def test_network_error_stops_preview_until_resumed(driver, backend, photo):
    backend.error = MemoryError()
    driver.open(photo)
    assert "photo.dng: there is not enough memory" in driver.message
    assert driver.captions == ["Original", "Not denoised"]
    backend.error = None
    driver.window.action_map[Action.RESUME_PREVIEW].trigger()
    driver.wait_until_idle()
    assert driver.preview.denoiser.fraction == 1


def test_action_shortcuts_are_unique():
    keys = [key for action in Action for key in action.value.keys]
    assert len(keys) == len(set(keys))
