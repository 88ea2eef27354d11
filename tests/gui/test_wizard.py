"""The wizard in a real window, with the real networks and training."""

import threading
import weakref
from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import QEvent, QPoint, Qt
from PySide6.QtGui import QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QMessageBox
from scipy import ndimage

from rawdenoise_gui.gui.widgets.actions import Action
from rawdenoise_gui.gui.wizard.state.wizard import Route, Step
from rawdenoise_gui.gui.wizard.widgets.pages.findings import FindingsPage
from rawdenoise_gui.learn.album import selection
from rawdenoise_gui.learn.pairs.captures import Role
from rawdenoise_gui.library.cameras import save_camera
from rawdenoise_gui.library.catalogue import STANDARD, choose_model, get_camera_directory, list_models
from rawdenoise_gui.library.model_file import Camera, Header, read_header, read_tensors, write_model
from rawdenoise_gui.raw.dng import write_dng
from rawdenoise_gui.raw.frame import CaptureMetadata
from tests.builders import make_dng, make_frame, save_dng
from tests.gui.driver import TIMEOUT_MS, drop_files, to_array
from tests.learn.capture_sets import write_album

SIZE = (288, 384)
BODY = {"make": "Acme", "model": "One", "serial": "77"}


def make_scene(number):
    return np.exp(12 * ndimage.gaussian_filter(np.random.default_rng(number).normal(size=(*SIZE, 3)), (6, 6, 0))) / 12


def make_noisy_dng(path, light, seed):
    """The column pattern and black error are so large that calibration alone beats the base model."""
    frame = make_frame(*SIZE, scene=light, gain=8, read=12, seed=seed, iso=6400, seconds=0.01, **BODY)
    pattern = np.random.default_rng(99).normal(-30, 30, SIZE[1])
    return save_dng(replace(frame, pixels=np.rint(frame.pixels + pattern).astype(np.uint16)), path)


@pytest.fixture(scope="module")
def card(tmp_path_factory):
    directory = tmp_path_factory.mktemp("card")
    for number in (1, 2):
        scene = make_scene(number)
        make_dng(directory / f"{number}-clean.dng", scene=scene, gain=0.25, read=2, iso=100, seconds=4, **BODY)
        for index in (1, 2):
            make_noisy_dng(directory / f"{number}-noisy-{index}.DNG", make_scene(number) / 6, 10 * number + index)
    for index in (1, 2):
        make_noisy_dng(directory / f"more/cap-{index}.dng", 0, index)
    (directory / "notes.txt").write_text("not a photo")
    return directory


class WizardDriver:
    """Opens the wizard, and drives it as `WindowDriver` does the main window."""

    def __init__(self, driver):
        self.driver = driver
        driver.press("Ctrl+T")
        driver.wait_until(lambda: driver.window.launcher.wizard)
        self.dialog = driver.window.launcher.wizard
        self.controller = self.dialog.controller
        driver.wait_until(self.dialog.isActiveWindow)

    @property
    def page(self):
        return self.dialog.page

    def press(self, *keys):
        for key in keys:
            combination = QKeySequence(key)[0]
            QTest.keyClick(self.dialog.windowHandle(), combination.key(), combination.keyboardModifiers())

    def wait_until_idle(self):
        self.driver.wait_until(lambda: not self.controller.is_busy)

    def add(self, *paths):
        assert drop_files(self.dialog, *paths) == Qt.DropAction.CopyAction
        self.wait_until_idle()

    def go_forward(self):
        self.driver.click(self.dialog.forward)
        self.wait_until_idle()

    def start_training(self, card, recipe):
        self.add(card)
        self.go_forward()
        assert not self.page.recipe.isVisible()
        self.driver.click(self.page.advanced)
        self.page.minutes.setValue(60)
        self.driver.choose(self.page.recipe, recipe)
        self.driver.click(self.dialog.forward)

    def select(self, name):
        (item,) = self.page.gallery.findItems(name, Qt.MatchFlag.MatchExactly)
        self.page.gallery.scrollToItem(item)
        self.driver.click(self.page.gallery.viewport(), self.page.gallery.visualItemRect(item).center())

    def click_dialog_button(self, text):
        (button,) = (button for button in self.driver.find_dialog(QMessageBox).buttons() if button.text() == text)
        self.driver.click(button)
        QApplication.processEvents()

    @property
    def gallery(self):
        return [self.page.gallery.item(row).text() for row in range(self.page.gallery.count())]

    @property
    def findings(self):
        table = self.page.table
        rows = map(table.topLevelItem, range(table.topLevelItemCount()))
        return {row.text(0): (row.text(2), row.text(3)) for row in rows}


@pytest.fixture
def driver(start):
    driver = start()
    yield driver
    driver.window.launcher.close()


@pytest.fixture
def wizard(driver):
    return WizardDriver(driver)


@pytest.fixture
def training(wizard, card):
    """A wizard in a training run of one hour."""
    wizard.start_training(card, "plain")
    wizard.driver.wait_until(lambda: wizard.controller.report)
    return wizard


def list_camera_models():
    return [model.name for model in list_models() if model.camera]


def test_wizard_saves_model_that_preview_and_later_batch_use(driver, start, card, tmp_path):
    photo = make_noisy_dng(tmp_path / "night.dng", make_scene(3) / 6, 5)
    driver.open(photo)
    driver.choose(driver.panes.adjust.model, "standard")
    wizard = WizardDriver(driver)
    wizard.start_training(card, "calibration")
    wizard.wait_until_idle()
    gain = wizard.controller.state.result.status.gain
    assert wizard.dialog.title.text() == f"{gain:.1f} dB better than the standard model"
    images = {caption: to_array(image) for caption, image in wizard.page.panels.images}
    assert list(images) == ["Noisy", "Standard model", "New model", "Reference"]
    errors = [abs(image - images["Reference"]).mean() for image in images.values()]
    assert errors == sorted(errors, reverse=True)
    driver.click(wizard.page.closeup_buttons.button(1))
    assert not np.array_equal(to_array(wizard.page.panels.images[0][1]), images["Noisy"])

    wizard.go_forward()
    assert wizard.page.field.text() == "My Acme One"
    assert "your Acme One (serial number 77)" in wizard.page.scope.text()
    frame = weakref.ref(wizard.controller.state.evidence.pairs[0].noisy)
    QTest.keyClicks(wizard.dialog.focusWidget(), "<b>Night</b>")
    wizard.press("Return")
    driver.wait_until_idle()
    assert list_camera_models() == ["<b>Night</b>"]
    assert driver.window.launcher.wizard is None
    assert frame() is None
    assert "The open photo now uses it" in driver.message
    assert driver.panes.adjust.weights.text().startswith("Using <b>Night</b>, made for this camera")
    assert driver.panes.adjust.model.findText("<b>Night</b>") > 0

    driver.window.close()
    later = start()
    later.open(photo, make_dng(tmp_path / "borrowed.dng", iso=6400, **BODY | {"serial": "78"}))
    later.click(later.panes.export.save_all)
    later.wait_until_idle()
    assert [outcome.weights for outcome in later.controllers.batch.outcomes] == ["<b>Night</b>/bayer", "standard/bayer"]


def test_wizard_works_by_keyboard_and_rejects_existing_name(wizard, card):
    wizard.press("Return")
    assert wizard.dialog.focusWidget() is wizard.page.add_photos
    assert not wizard.dialog.forward.isEnabled()
    wizard.add(card)
    wizard.press("Right")
    assert [capture.path.name for capture in wizard.page.gallery.selected] == ["1-noisy-1.DNG"]
    wizard.press("Return")
    wizard.wait_until_idle()
    wizard.page.recipe.setCurrentText("calibration")
    wizard.press("Return")
    wizard.wait_until_idle()
    wizard.press("Return")
    QTest.keyClicks(wizard.dialog.focusWidget(), "standard")
    wizard.press("Return")
    wizard.wait_until_idle()
    assert wizard.dialog.error.text() == "There is already a model named standard."
    wizard.press("Esc")
    wizard.click_dialog_button("Keep it")
    assert wizard.controller.state.step is Step.SAVE
    assert list_camera_models() == []


def test_gallery_groups_captures_and_keeps_corrections_after_second_drop(wizard, card):
    wizard.add(*card.glob("*.dng"), *card.glob("*.DNG"))
    first, second = ([f"{n}-clean.dng", f"{n}-noisy-1.DNG", f"{n}-noisy-2.DNG"] for n in (1, 2))
    assert wizard.gallery == ["Scene 1: 1 clean, 2 noisy", *first, "Scene 2: 1 clean, 2 noisy", *second]
    wizard.select(first[1])
    wizard.driver.choose(wizard.page.role, "Not used")
    wizard.select(second[2])
    wizard.driver.choose(wizard.page.scene, "A new scene")
    wizard.select(first[2])
    wizard.page.gallery.setFocus()
    wizard.press("Del")
    assert (card / first[2]).exists()
    wizard.add(card / "more")
    assert wizard.gallery == [
        *("Scene 1: 1 clean, no noisy", first[0]),
        *("Scene 2: 1 clean, 1 noisy", *second[:2]),
        *("Scene 3: no clean, 1 noisy", second[2]),
        *("Lens cap on, brightened to show the sensor's pattern", "cap-1.dng", "cap-2.dng"),
        *("Not used", first[1]),
    ]
    wizard.go_forward()
    assert [name for name, (verdict, _) in wizard.findings.items() if verdict == "Not used"] == [first[0], second[2]]
    assert "1 noisy frame of 1 scene, and 2 lens-cap" in wizard.page.summary.text()


def test_check_reports_no_usable_pair_and_accepts_more_captures(wizard, card, tmp_path):
    (broken := tmp_path / "<i>broken.dng").write_bytes(b"half a photo")
    other = make_dng(tmp_path / "other.dng", scene=make_scene(1), make="Rival")
    wizard.add(card / "1-noisy-1.DNG", card / "1-noisy-2.DNG", broken, other)
    wizard.go_forward()
    assert "no usable pair" in wizard.page.summary.text()
    assert {verdict for verdict, _ in wizard.findings.values()} == {"Not used"}
    assert len(wizard.findings) == 4
    assert "another camera" in wizard.findings["other.dng"][1]
    assert "needs a clean frame" in wizard.findings["1-noisy-1.DNG"][1]
    assert not wizard.dialog.forward.isEnabled()
    wizard.add(card / "1-clean.dng")
    wizard.go_forward()
    assert wizard.dialog.forward.isEnabled()


def test_add_paths_rejects_empty_directory(wizard, card, tmp_path):
    wizard.add(tmp_path)
    assert wizard.dialog.error.text() == "There are no RAW files there."
    wizard.add(card / "more")
    assert not wizard.dialog.error.isVisible()
    assert [capture.role for capture in wizard.controller.state.captures] == [Role.DARK] * 2


def test_wizard_learns_from_dropped_album_and_batch_uses_model(driver, tmp_path, monkeypatch):
    monkeypatch.setattr(selection, "MAX_FILES", 7)
    monkeypatch.setattr(selection, "SAMPLE_SIZE", 6)
    photo, *_ = write_album(tmp_path / "album", 8)
    wizard = WizardDriver(driver)
    wizard.add(tmp_path / "album")
    assert wizard.gallery[0] == "Ordinary photos" and "2 photos need not be read" in wizard.page.hint.text()
    wizard.go_forward()
    assert wizard.page.summary.text() == "It can learn from 6 ordinary photos."
    assert wizard.page.minutes.value() == 1 and not wizard.page.extend.isVisible()
    wizard.page.minutes.setValue(0.1)
    driver.click(wizard.dialog.forward)
    driver.wait_until(lambda: wizard.controller.report)
    wizard.controller.stop_training()
    wizard.wait_until_idle()
    assert wizard.dialog.title.text().startswith("An estimated") and "no true score" in wizard.page.summary.text()
    assert [caption for caption, _ in wizard.page.panels.images] == ["Noisy", "Standard model", "New model"]
    wizard.go_forward()
    driver.click(wizard.dialog.forward)
    driver.wait_until_idle()
    driver.activate_window()
    driver.open(photo)
    driver.press("Ctrl+Shift+S")
    driver.wait_until_idle()
    assert [outcome.weights for outcome in driver.controllers.batch.outcomes] == ["My Testcam One/bayer"]


def test_first_page_offers_open_photos_and_check_offers_earlier_model(driver, card):
    standard = choose_model(STANDARD, CaptureMetadata()).path
    camera = Camera(*BODY.values(), 70, 140, "2026-01-01", uses_learned_estimate=True)
    save_camera("Mine", replace(read_header(standard), card={}, camera=camera), read_tensors(standard))
    driver.open(card / "more")
    wizard = WizardDriver(driver)
    driver.click(wizard.page.routes.button(Route.DARKS))
    assert wizard.page.use_open.text() == "&Use the 2 photos that are open"
    driver.click(wizard.page.use_open, QPoint(8, 8))
    wizard.go_forward()
    wizard.go_forward()
    assert wizard.page.summary.text() == "It can learn from 2 lens-cap frames."
    assert wizard.page.extend.isChecked() and wizard.page.extend.text().endswith("“Mine”")
    wizard.go_forward()
    assert wizard.dialog.title.text().endswith("better than the earlier model")
    camera = wizard.controller.state.result.header.camera
    assert (camera.min_iso, camera.max_iso) == (70, 9300)


def test_use_darks_sets_model_of_open_photos_only_and_is_undoable(driver, card):
    driver.open(card / "1-noisy-1.DNG")
    driver.window.action_map[Action.USE_DARKS].trigger()
    driver.accept_file_dialog(card / "more/cap-1.dng")
    driver.wait_until_idle()
    assert driver.panes.adjust.weights.text() == "Using Darks, ISO 6400, 1/100 s"
    assert choose_model(None, driver.preview.photo.frame.metadata).name == STANDARD
    driver.press("Ctrl+Z")
    assert driver.state.settings.model is None


def test_use_darks_keeps_model_of_photo_from_another_body(driver, card, tmp_path):
    driver.open(make_dng(tmp_path / "other.dng", **BODY | {"serial": "78"}))
    driver.window.action_map[Action.USE_DARKS].trigger()
    driver.accept_file_dialog(card / "more/cap-1.dng")
    driver.wait_until_idle()
    assert len(list_camera_models()) == 1 and driver.state.settings.model is None


@pytest.mark.parametrize("layout", ["RGGB", "xtrans", "mono"])
def test_model_without_gain_is_not_saved(wizard, tmp_path, layout):
    for seed in range(3):  # a burst tells nothing of the fixed pattern, so calibration has nothing to offer
        make_dng(tmp_path / f"{seed}.dng", layout=layout, scene=make_scene(1) / 2, seed=seed, **BODY)
    wizard.start_training(tmp_path, "calibration")
    wizard.wait_until_idle()
    assert wizard.dialog.title.text() == "No better than the standard model"
    assert "the standard model is kept" in wizard.page.summary.text()
    wizard.driver.click(wizard.dialog.forward)
    assert wizard.driver.window.launcher.wizard is None
    assert list_camera_models() == []


def test_training_page_updates_and_stop_keeps_best_weights(training, card):
    status = training.controller.report.status
    assert training.page.plot.base.value() == status.base.score
    assert training.page.plot.curve.getData()[1].tolist() == [score for _, score in status.history]
    assert [caption for caption, _ in training.page.panels.images] == ["Standard model", "New model"]
    assert training.dialog.activity.text().endswith("min left")
    assert drop_files(training.dialog, card) is None
    training.press("Return", "Space")
    assert not training.controller.stop_event.is_set()
    training.press("Tab")
    assert training.dialog.focusWidget() is training.page.stop
    training.press("Space")
    training.wait_until_idle()
    status = training.controller.state.result.status
    assert len(status.history) > 1
    assert status.best.score == max(score for _, score in status.history)
    training.go_forward()
    training.driver.click(training.dialog.forward)
    training.driver.wait_until_idle()
    assert list_camera_models() == ["My Acme One"]


def test_close_during_training_asks_and_frees_frames(training, qtbot):
    driver, frame = training.driver, weakref.ref(training.controller.state.evidence.pairs[0].noisy)
    training.dialog.close()
    training.click_dialog_button("Keep teaching")
    assert training.controller.is_busy
    training.dialog.close()
    training.click_dialog_button("Discard and close")
    driver.wait_until(lambda: driver.window.launcher.wizard is None)
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    qtbot.waitUntil(lambda: frame() is None, timeout=TIMEOUT_MS)
    assert list_camera_models() == []
    driver.window.activateWindow()
    driver.wait_until(driver.window.isActiveWindow)
    assert not WizardDriver(driver).controller.state.captures


def test_back_from_better_model_asks_for_confirmation(wizard, card):
    wizard.start_training(card, "calibration")
    wizard.wait_until_idle()
    wizard.driver.click(wizard.dialog.back)
    assert wizard.controller.state.is_better
    wizard.click_dialog_button("Discard and go back")
    wizard.driver.wait_until(lambda: wizard.controller.state.step is Step.CHECK)
    assert wizard.controller.state.result is None
    assert wizard.dialog.forward.isEnabled()


def test_quit_during_training_asks_and_joins_thread(training):
    window = training.driver.window
    window.close()
    training.click_dialog_button("Keep teaching")
    assert window.isVisible()
    assert training.controller.is_busy
    window.close()
    training.click_dialog_button("Discard and quit")
    training.driver.wait_until(lambda: not window.isVisible())
    assert "finetune" not in [thread.name for thread in threading.enumerate()]


def test_training_error_is_reported_and_captures_are_kept(wizard, card, monkeypatch):
    def raise_memory_error(*arguments):
        raise MemoryError

    monkeypatch.setattr("rawdenoise_gui.gui.wizard.controllers.wizard.finetune_model", raise_memory_error)
    wizard.start_training(card, "plain")
    wizard.driver.wait_until_idle()
    assert wizard.controller.state.step is Step.CHECK
    assert "not enough memory" in wizard.dialog.error.text()
    assert wizard.dialog.forward.isEnabled()


def test_findings_page_selects_recipe_of_base_model(start):
    standard = choose_model(STANDARD, CaptureMetadata()).path
    header = Header(read_header(standard).networks, {"group": "challenge", "finetune": "led"})
    get_camera_directory().mkdir(parents=True)
    write_model(get_camera_directory() / "system.safetensors", header, read_tensors(standard))
    driver = start()
    driver.wait_until(lambda: any(model.name == "system" for model in driver.state.models))
    driver.press("Ctrl+T")
    driver.wait_until(lambda: driver.window.launcher.wizard)
    page = driver.window.launcher.wizard.findChild(FindingsPage)
    for base, recipe in (("system", "led"), (STANDARD, "combined")):
        page.base.setCurrentText(base)
        assert page.recipe.currentData() == recipe


def test_add_paths_rejects_own_result(wizard, tmp_path):
    write_dng(make_frame(), tmp_path / "night.dng", preview=None, provenance={"strength": "1"})
    wizard.add(tmp_path / "night.dng")
    assert wizard.dialog.error.text() == "The file night.dng is already denoised: add its original instead."
