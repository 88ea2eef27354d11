from copy import replace

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QDialog, QMessageBox, QTreeWidget

from rawdenoise_gui.gui.state import commands
from rawdenoise_gui.gui.widgets.actions import Action
from rawdenoise_gui.gui.widgets.filmstrip import describe_status
from rawdenoise_gui.library.model_file import Camera
from rawdenoise_gui.raw.read import read_frame
from tests.builders import make_dng
from tests.gui.driver import list_files


def list_states(driver):
    return [describe_status(driver.state, item)[0] for item in driver.state.items]


@pytest.fixture
def destination(driver, photo_directory, tmp_path):
    """An empty destination, with three photos open."""
    driver.open(photo_directory)
    (tmp_path / "out").mkdir()
    driver.choose(driver.panes.export.destination, "Choose…")
    driver.accept_file_dialog(tmp_path / "out")
    return tmp_path / "out"


@pytest.fixture
def blocked_batch(driver, backend, destination):
    """A batch that is blocked in its second photo."""
    backend.block()
    driver.click(driver.panes.export.save_all)
    backend.permits.release()
    driver.wait_until(lambda: list_states(driver)[0] == "Saved" and backend.regions.count(None) == 2)


def test_save_all_keeps_subdirectories_and_filters_by_iso(driver, destination, monkeypatch):
    driver.choose(driver.panes.export.minimum_iso, "800 and above")
    driver.click(driver.panes.export.save_all)
    driver.wait_until_idle()
    assert list_files(destination) == ["b-denoised.dng", "late/夜-denoised.dng"]
    assert list_states(driver) == ["Skipped", "Saved", "Saved"]
    assert driver.panes.batch_bar.headline.text() == "2 denoised, 1 below the minimum ISO"
    shown = []
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda url: shown.append(url.toLocalFile()) or True)
    driver.click(driver.panes.batch_bar.buttons[Action.SHOW_RESULTS])
    assert shown == [destination.as_posix()]
    driver.press("Ctrl+S")  # saving one photo ignores the minimum ISO
    driver.wait_until_idle()
    assert "a-denoised.dng" in list_files(destination)


def test_own_settings_affect_one_photo_and_exposure_does_not_affect_dng(driver, photo_directory, destination):
    adjust = driver.panes.adjust
    adjust.strength.bar.setValue(0)
    adjust.exposure.bar.setValue(30)
    driver.press("PgDown")
    assert (adjust.strength.bar.value(), adjust.exposure.bar.value()) == (100, 0)
    assert adjust.origin.text() == "Default settings"
    driver.press("Ctrl+Shift+S")
    driver.wait_until_idle()

    def read_levels(path):
        frame = read_frame(path)
        return (frame.pixels - frame.black.mean()) / (frame.white - frame.black.mean())

    assert abs(read_levels(destination / "a-denoised.dng") - read_levels(photo_directory / "a.dng")).max() < 1e-4
    assert abs(read_levels(destination / "b-denoised.dng") - read_levels(photo_directory / "b.DNG")).mean() > 1e-3


def test_cancel_leaves_no_partial_file_and_retry_finishes(driver, backend, destination, blocked_batch):
    assert driver.panes.batch_bar.headline.text() == "Saving 2 of 3"
    driver.click(driver.panes.batch_bar.buttons[Action.CANCEL_BATCH])
    driver.wait_until_idle()
    assert list_files(destination) == ["a-denoised.dng"]
    assert driver.panes.batch_bar.headline.text() == "1 denoised, 2 cancelled"
    backend.release()
    driver.click(driver.panes.batch_bar.buttons[Action.RETRY_BATCH])
    driver.wait_until_idle()
    assert list_states(driver) == ["Saved"] * 3
    assert len(list_files(destination)) == 3


def test_preview_works_while_batch_is_paused(driver, backend, destination, blocked_batch):
    driver.click(driver.panes.batch_bar.buttons[Action.PAUSE_BATCH])
    backend.release()
    driver.press("PgDown", "PgDown")
    driver.wait_until(lambda: not driver.preview.is_busy)
    assert (driver.preview.photo.path.name, driver.preview.denoiser.fraction) == ("夜.dng", 1)
    assert driver.panes.batch_bar.headline.text() == "Paused at 2 of 3"
    assert list_files(destination) == ["a-denoised.dng"]
    driver.press("P")
    driver.wait_until_idle()
    assert list_states(driver) == ["Saved"] * 3


def test_quit_during_batch_asks_for_confirmation(driver, destination, blocked_batch):
    def click_dialog_button(text):
        driver.window.close()
        box = driver.find_dialog(QMessageBox)
        assert box.textFormat() == Qt.TextFormat.PlainText
        driver.click(next(button for button in box.buttons() if button.text() == text))
        driver.qtbot.wait(10)

    click_dialog_button("Keep saving")
    assert driver.window.isVisible()
    assert driver.controllers.batch.is_running
    click_dialog_button("Stop and quit")
    driver.wait_until(lambda: not driver.window.isVisible())
    assert list_files(destination) == ["a-denoised.dng"]


def test_unreadable_file_fails_alone_and_can_be_retried(driver, photo_directory, destination):
    (photo_directory / "b.DNG").write_bytes(b"")
    driver.press("Ctrl+Shift+S")
    driver.wait_until_idle()
    assert list_states(driver) == ["Saved", "Failed", "Saved"]
    driver.click(driver.panes.batch_bar.buttons[Action.SHOW_SUMMARY])
    dialog = driver.find_dialog(QDialog)
    first = dialog.findChild(QTreeWidget).topLevelItem(0)
    assert (first.text(0), first.text(1), first.text(3)) == ("b.DNG", "Failed", "the file is empty")
    dialog.reject()
    make_dng(photo_directory / "b.DNG")
    driver.click(driver.panes.batch_bar.buttons[Action.RETRY_BATCH])
    driver.wait_until_idle()
    assert list_states(driver) == ["Saved"] * 3


def test_unwritable_destination_is_reported(driver, destination):
    destination.rmdir()
    destination.touch()
    driver.press("Ctrl+S")
    driver.wait_until_idle()
    assert f"a.dng: cannot save in {destination}" in driver.panes.batch_bar.detail.text()


@pytest.mark.parametrize("opened", [".", "card", "card/DCIM/100/a.dng"])
def test_memory_card_gets_temporary_destination_outside_card(driver, tmp_path, monkeypatch, opened):
    monkeypatch.setattr("rawdenoise_gui.batch.sources.user_pictures_path", lambda: tmp_path / "Pictures")
    (tmp_path / "card/DCIM/100").mkdir(parents=True)
    make_dng(tmp_path / "card/DCIM/100/a.dng")
    driver.open(tmp_path / opened)
    assert "memory card" in driver.message
    driver.choose(driver.panes.export.format, "JPEG")
    driver.press("Ctrl+S")
    driver.wait_until_idle()
    assert list_files(tmp_path / "card") == ["DCIM/100/a.dng"]
    assert [name.rsplit("/")[-1] for name in list_files(tmp_path / "Pictures")] == ["a-denoised.jpg"]
    assert driver.state.preferences.destination == ""


@pytest.mark.parametrize(("chosen", "kept"), [("archive", True), ("card/results", False)])
@pytest.mark.parametrize("opened", [".", "card"])
def test_chosen_destination_is_kept_unless_on_card(driver, tmp_path, chosen, kept, opened):
    for directory in ("card", "archive"):  # the archive holds an earlier card's results
        (tmp_path / directory / "DCIM/100").mkdir(parents=True)
    make_dng(tmp_path / "card/DCIM/100/a.dng")
    driver.session.execute(commands.set_destination, tmp_path / chosen)
    driver.open(tmp_path / opened)
    assert (driver.state.destination == tmp_path / chosen) is kept


def test_model_warning_is_displayed_in_preview_and_after_saving(driver, backend, photo):
    backend.warning = "taught another body"
    driver.open(photo)
    assert backend.warning in driver.panes.adjust.warnings.text()
    driver.press("Ctrl+S")
    driver.wait_until_idle()
    assert driver.panes.batch_bar.detail.text() == "photo.dng: taught another body"


def test_thumbnails_say_saved_only_while_settings_match_result(driver, destination):
    adjust, filmstrip = driver.panes.adjust, driver.panes.filmstrip
    driver.press("Ctrl+Shift+S")
    driver.wait_until_idle()
    adjust.exposure.bar.setValue(10)  # affects no DNG
    driver.session.execute(commands.set_shared_settings, device="cpu", jpeg_quality=50, name_template="{stem}-new")
    driver.press("Ctrl+A")
    assert list_states(driver) == ["Saved"] * 3
    adjust.grain.bar.setValue(60)
    driver.wait_until_idle()
    assert [status for (status, _), _ in filmstrip.painted_marks.values()] == ["Changed"] * 3
    adjust.grain.bar.setValue(35)
    assert list_states(driver) == ["Saved"] * 3
    driver.press("Ctrl+Shift+A")
    driver.choose(adjust.model, "standard")
    adjust.strength.bar.setValue(50)
    assert list_states(driver) == ["Changed", "Saved", "Saved"]
    driver.choose(driver.panes.export.format, "JPEG")
    driver.press("Ctrl+S")
    driver.wait_until_idle()
    assert list_states(driver) == ["Saved", "Changed", "Changed"]
    adjust.exposure.bar.setValue(20)
    assert list_states(driver)[0] == "Changed"


def test_thumbnail_stops_saying_saved_when_its_camera_gets_a_model(driver, photo):
    driver.open(photo)
    driver.press("Ctrl+S")
    driver.wait_until_idle()
    installed = driver.state.models
    for camera_model, expected in (("Two", "Saved"), ("One", "Changed")):
        model = replace(installed[0], name="mine", digest="new", camera=Camera("Acme", camera_model, "", 0, 9999, ""))
        state = commands.set_models(driver.state, [*installed, model])
        assert describe_status(state, state.current)[0] == expected


@pytest.mark.parametrize("name", ["photo-denoised.dng", "IMG_1.NEF"])
def test_own_result_is_not_labelled_original_or_denoised_again(driver, backend, photo, name):
    driver.open(photo)
    driver.press("Ctrl+S")
    driver.wait_until_idle()
    result = photo.with_name("photo-denoised.dng").rename(photo.with_name(name))
    backend.regions.clear()
    driver.open(result)
    for key in "SYDR":
        driver.press(key)
        driver.wait_until_idle()
        assert driver.captions == ["Already denoised"]
    assert driver.panes.status_bar.activity.text() == ""
    driver.press("Ctrl+S")
    driver.wait_until_idle()
    assert (backend.regions, list_states(driver)[1]) == ([], "Skipped")
    assert list_files(photo.parent) == sorted([name, photo.name])
    driver.press("PgUp", "S")
    driver.wait_until_idle()
    assert driver.captions == ["Original", "Denoised"]
