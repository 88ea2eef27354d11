"""The list of camera models, in a real window."""

from dataclasses import replace

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QInputDialog, QLineEdit, QMessageBox

from rawdenoise_gui.gui.state import commands
from rawdenoise_gui.library import catalogue as library
from rawdenoise_gui.library.cameras import save_camera
from rawdenoise_gui.library.model_file import Camera, read_header, read_tensors

NAME = "<b>夜</b>"


@pytest.fixture
def manager(driver, photo):
    """Lists one model, which the open photo is using."""
    standard = library.SHIPPED_MODELS / "standard.safetensors"
    camera = Camera("Acme", "One", "", 3200, 12800, "2026-01-10T20:00:00.000+00:00")
    save_camera(NAME, replace(read_header(standard), card={"gain_db": 2.34}, camera=camera), read_tensors(standard))
    driver.open(photo)
    driver.press("Ctrl+Shift+T")
    driver.wait_until_idle()
    return driver.window.launcher.manager


def list_rows(manager):
    items = map(manager.table.topLevelItem, range(manager.table.topLevelItemCount()))
    return [[item.text(column) for column in range(item.columnCount())] for item in items]


def list_names(manager):
    return [row[0] for row in list_rows(manager)]


def rename_model(driver, manager, name):
    driver.click(manager.rename)
    driver.find_dialog(QInputDialog).setTextValue(name)
    driver.find_dialog(QInputDialog).accept()
    driver.wait_until_idle()


def pick_file(driver, button, path):
    driver.click(button)
    driver.find_dialog(QFileDialog).findChild(QLineEdit).setText(str(path))
    driver.find_dialog(QFileDialog).accept()
    driver.wait_until_idle()


def delete_model(driver, manager, button_text):
    driver.click(manager.delete)
    box = driver.find_dialog(QMessageBox)
    assert box.textFormat() == Qt.TextFormat.PlainText
    assert box.defaultButton().text() == "Keep it"
    driver.click(next(button for button in box.buttons() if button.text() == button_text))
    driver.wait_until_idle()


def test_manager_lists_only_camera_models(manager):
    assert list_rows(manager) == [[NAME, "Acme One", "Any", "3200 to 12800", "+2.3 dB", "2026-01-10"]]


def test_rename_updates_selected_model(driver, manager):
    driver.choose(driver.panes.adjust.model, NAME)
    driver.session.execute(commands.set_default_settings)
    driver.panes.adjust.grain.bar.setValue(60)
    driver.wait_until_idle()
    rename_model(driver, manager, "Stars")
    assert list_names(manager) == ["Stars"]
    assert driver.state.preferences.settings.model == driver.panes.adjust.model.currentText() == "Stars"
    assert driver.panes.adjust.weights.text().startswith("Using Stars")
    assert driver.message == ""


@pytest.mark.parametrize(("name", "cause"), [("standard", "already a model named"), ("  ", "needs a name")])
def test_rename_rejects_invalid_name(driver, manager, name, cause):
    rename_model(driver, manager, name)
    assert cause in manager.message.text()
    assert list_names(manager) == [NAME]
    assert manager.rename.isEnabled()


def test_delete_asks_for_confirmation_and_restores_standard_model(driver, manager):
    delete_model(driver, manager, "Keep it")
    assert driver.panes.adjust.weights.text().startswith(f"Using {NAME}")
    delete_model(driver, manager, "Delete")
    assert list_names(manager) == []
    assert not list(library.get_camera_directory().iterdir())
    assert not manager.delete.isEnabled()
    assert driver.panes.adjust.weights.text().startswith("Using standard")


def test_import_reads_exported_model(driver, manager, tmp_path):
    pick_file(driver, manager.export, tmp_path / "mine")
    (original,) = library.get_camera_directory().iterdir()
    assert (tmp_path / "mine.safetensors").read_bytes() == original.read_bytes()
    pick_file(driver, manager.import_button, tmp_path / "mine.safetensors")
    assert list_names(manager) == [NAME, f"{NAME} 2"]
    assert manager.table.currentItem().text(0) == f"{NAME} 2"
    assert driver.panes.adjust.model.findText(f"{NAME} 2") > 0


def test_export_rejects_other_suffix(driver, manager, tmp_path):
    pick_file(driver, manager.export, tmp_path / "mine.dng")
    assert "must end in .safetensors" in manager.message.text()
    assert not list(tmp_path.glob("mine*"))


def test_import_rejects_files_that_are_not_camera_models(driver, manager, tmp_path):
    (tmp_path / "bad.safetensors").write_bytes(b"half a model")
    pick_file(driver, manager.import_button, tmp_path / "bad.safetensors")
    assert manager.message.text() == "Not imported: bad.safetensors: not a RawDenoise model, or a damaged one"
    pick_file(driver, manager.import_button, library.SHIPPED_MODELS / "standard.safetensors")
    assert "not made for one camera" in manager.message.text()
    assert list_names(manager) == [NAME]


def test_manager_opens_wizard(driver, manager):
    driver.click(manager.finetune)
    driver.wait_until_idle()
    assert driver.window.launcher.wizard.isVisible()
    assert not manager.isVisible()


def test_damaged_model_is_named_at_start_beside_preview_and_in_manager(backend, start, photo):
    library.get_camera_directory().mkdir()
    (library.get_camera_directory() / "night.safetensors").write_bytes(b"truncated")
    driver = start()
    driver.wait_until_idle()
    assert "night.safetensors: " in driver.message
    driver.open(photo)
    assert "night.safetensors: " in driver.panes.adjust.warnings.text()
    driver.press("Ctrl+Shift+T")
    driver.wait_until_idle()
    assert "night.safetensors: " in driver.window.launcher.manager.headline.text()
    assert driver.message == ""  # the message bar reports each file once
