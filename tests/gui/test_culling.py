from pathlib import Path

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QMessageBox

from rawdenoise_gui.batch.presets import Preset
from rawdenoise_gui.batch.provenance import load_provenance
from rawdenoise_gui.batch.sources import Source
from rawdenoise_gui.gui.state import commands
from rawdenoise_gui.gui.state.filtering import SortKey
from rawdenoise_gui.gui.state.history import History
from rawdenoise_gui.gui.state.session import Session
from rawdenoise_gui.gui.widgets.actions import Action
from rawdenoise_gui.gui.widgets.export_options import ExportOptionsDialog
from rawdenoise_gui.gui.widgets.presets import PresetDialog
from rawdenoise_gui.raw.frame import CaptureMetadata
from rawdenoise_gui.raw.ratings import Rating, read_rating
from rawdenoise_gui.settings import Settings
from tests.gui.driver import list_files, list_stems

CTRL, SHIFT = Qt.KeyboardModifier.ControlModifier, Qt.KeyboardModifier.ShiftModifier
SIDECAR = """<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="4" xmp:Label="Red"/></rdf:RDF></x:xmpmeta>"""


@pytest.fixture
def opened(driver, shoot):
    (shoot / "b.xmp").write_text(SIDECAR)
    driver.open(shoot)
    return driver


def list_values(driver, name):
    return [getattr(driver.state.get_settings(item), name) for item in driver.state.items]


def test_rating_keys_write_sidecars_and_keep_labels(opened, shoot):
    assert (opened.state.items[1].stars, opened.state.items[1].labels) == (4, ("red",))
    opened.press("3", "Right", "X", "Right", "5", "0", "Right", "Left", "1", "Ctrl+Q")
    assert [read_rating(shoot / f"{name}.dng") for name in "abcd"] == [(3, ()), (-1, ("red",)), (1, ()), Rating()]


def test_rating_that_cannot_be_written_is_reverted_and_reported(opened, shoot):
    (shoot / "a.xmp").write_text("<damaged")
    opened.press("5")
    opened.wait_until_idle()
    assert (opened.state.current.stars, (shoot / "a.xmp").read_text()) == (0, "<damaged")
    assert opened.message.startswith("1 photo could not be rated. a.dng: the sidecar a.xmp")


def test_filter_and_sort_menus_change_filmstrip(opened):
    bar, strip = opened.panes.filter_bar, opened.panes.filmstrip
    opened.choose_from_menu(bar.sort.menu(), "ISO")
    assert "".join(strip.item(row).text()[0] for row in range(strip.count())) == "caedb"
    opened.choose_from_menu(bar.filter.menu(), "Camera", "Acme One")
    opened.choose_from_menu(bar.filter.menu(), "ISO", "800")
    opened.choose_from_menu(bar.filter.menu(), "Rating", "Not Rejected")
    assert (list_stems(opened.state.visible), bar.count.text()) == ("ae", "2 of 5 photos")
    opened.press("X")
    assert opened.state.current.path.stem == "e"
    opened.press("X")
    assert (strip.isVisible(), opened.viewer.content.message) == (True, "No photo matches the filter.")
    opened.choose_from_menu(bar.filter.menu(), "Show All")
    opened.choose_from_menu(bar.sort.menu(), "Rating")
    assert list_stems(opened.state.visible) == "bcdae"


def test_set_order_and_set_filter_use_capture_time():
    state = commands.add_sources(Session(), [Source(Path(name)) for name in "abc"])
    for item, taken in zip(state.items, ("11 01:00:00", "10 23:00:00", "10 09:00:00"), strict=True):
        item.metadata = CaptureMetadata(taken=f"2026:01:{taken}")
    state = commands.set_order(state, key=SortKey.TIME)
    assert list_stems(state.visible) == "cba"
    assert (
        list_stems(commands.set_order(commands.set_filter(state, day="2026-01-10"), is_reversed=True).visible) == "bc"
    )


def test_sliders_and_saving_act_on_selection(opened, shoot):
    opened.click_thumbnail(1)
    opened.click_thumbnail(3, SHIFT)
    opened.click_thumbnail(2, CTRL)
    assert list_stems(opened.state.selected_items) == "bd"
    opened.panes.adjust.strength.bar.setValue(50)
    assert list_values(opened, "strength") == [1, 0.5, 1, 0.5, 1]
    opened.click(opened.panes.export.save)
    opened.wait_until_idle()
    assert [name for name in list_files(shoot) if "-" in name] == ["b-denoised.dng", "d-denoised.dng"]
    opened.press("Ctrl+A")
    opened.panes.adjust.grain.bar.setValue(10)
    assert (list_values(opened, "strength"), list_values(opened, "grain")) == ([1, 0.5, 1, 0.5, 1], [0.1] * 5)


def test_undo_and_redo_revert_slider_drag_and_paste(opened, monkeypatch):
    monkeypatch.setattr("rawdenoise_gui.gui.state.history._MERGE_SECONDS", 600)  # however slow the machine is
    for value in (80, 70, 60):
        opened.panes.adjust.strength.bar.setValue(value)
    opened.press("Ctrl+C", "Right", "Ctrl+V", "Right")
    assert list_values(opened, "strength") == [0.6, 0.6, 1, 1, 1]
    opened.press("Ctrl+Z")
    assert (list_values(opened, "strength"), opened.state.current.path.stem) == ([0.6, 1, 1, 1, 1], "b")
    opened.press("Ctrl+Z")
    assert list_values(opened, "strength") == [1] * 5
    assert not opened.window.action_map[Action.UNDO].isEnabled()
    opened.press("Ctrl+Shift+Z", "Ctrl+Y")
    assert list_values(opened, "strength") == [0.6, 0.6, 1, 1, 1]


def test_undo_reverts_close_all_and_keeps_photos_opened_since(opened, shoot, photo, tmp_path):
    opened.session.execute(commands.set_destination, tmp_path / "out")
    opened.panes.adjust.strength.bar.setValue(50)
    opened.press("Right", "Ctrl+W", "Ctrl+Shift+W")
    assert (opened.panes.welcome.isVisible(), opened.state.destination) == (True, None)
    opened.press("Ctrl+Z")
    assert (list_stems(opened.state.visible), opened.state.destination) == ("acde", tmp_path / "out")
    opened.open(photo, shoot / "b.dng")
    opened.press("Ctrl+Z")
    assert (list_stems(opened.state.visible), list_values(opened, "strength")[0]) == ("abcdephoto", 0.5)
    opened.press("Ctrl+Y", "Ctrl+Y")
    assert list_stems(opened.state.visible) == "photo"


def test_preset_applies_by_camera_and_iso_or_by_hand(opened, shoot):
    menu = opened.panes.adjust.presets.menu()
    opened.panes.adjust.grain.bar.setValue(80)
    opened.choose_from_menu(menu, "Save as a Preset")
    dialog = opened.find_dialog(PresetDialog)
    dialog.name.setText("Night")
    dialog.automatic.setChecked(True)
    dialog.min_iso.setValue(1000)
    opened.click(dialog.save)
    opened.wait_until_idle()
    assert list_values(opened, "grain") == [0.8, 0.35, 0.35, 0.35, 0.8]
    opened.click_thumbnail(1)
    opened.choose_from_menu(menu, "Night")
    opened.press("Ctrl+Shift+S")
    opened.wait_until_idle()
    assert [load_provenance(shoot / f"{name}-denoised.dng").grain for name in "bce"] == ["0.8", "0.35", "0.8"]
    opened.choose_from_menu(menu, "Delete a Preset", "Night")
    opened.click(next(button for button in opened.find_dialog(QMessageBox).buttons() if button.text() == "Delete"))
    opened.wait_until(lambda: not opened.state.presets)
    assert list_values(opened, "grain") == [0.8, 0.8, 0.35, 0.35, 0.35]


def test_use_preset_applies_output_fields_and_undo_reverts_only_them():
    before = commands.add_sources(Session(), [Source(Path("a"))])
    preset, history = Preset("Web", {"format": "jpeg", "strip_location": True, "grain": 0.5}), History()
    history.record(commands.use_preset, (), before, after := commands.use_preset(before, preset))
    assert after.make_job(after.current).settings == Settings(format="jpeg", strip_location=True, grain=0.5)
    after = commands.edit_current(commands.set_shared_settings(after, jpeg_size=800), reference=Path("clean"))
    undone = history.undo(after)
    assert (undone.settings, undone.current_edits.reference) == (Settings(jpeg_size=800), Path("clean"))


def test_make_job_keeps_privacy_of_automatic_preset_for_tuned_photo():
    state = commands.add_sources(Session(), [Source(Path("a")), Source(Path("b"))])
    state = commands.set_presets(state, [Preset("Private", {"strip_location": True}, True, "One")])
    for item, model in zip(state.items, ("One", "Two"), strict=True):
        item.metadata = CaptureMetadata("Acme", model)
    for each in (state, commands.set_settings(state, grain=0.5)):
        assert [each.make_job(item).settings.strip_location for item in each.items] == [True, False]


def test_options_dialog_names_results_and_replaces_earlier_one(opened, shoot):
    export, cache = opened.panes.export, opened.preview.denoiser.caches[0]
    opened.click(export.options)
    dialog = opened.find_dialog(ExportOptionsDialog)
    dialog.template.setText("{stem}-{iso}")
    assert dialog.example.text() == "a-800.dng"
    dialog.template.setText("../{stem}")
    assert ("cannot contain" in dialog.example.text(), dialog.done_button.isEnabled()) == (True, False)
    opened.choose(dialog.if_exists, "Replace the earlier result")
    dialog.reject()
    opened.activate_window()
    opened.choose(export.destination, "A subfolder")
    assert (export.example.text(), opened.preview.denoiser.caches) == (str(Path("denoised/a-800.dng")), (cache,))
    for grain in (10, 20):
        opened.panes.adjust.grain.bar.setValue(grain)
        opened.press("Ctrl+S")
        opened.wait_until_idle()
    assert list_files(opened.controllers.batch.output_directory) == ["a-800.dng"]
    assert load_provenance(shoot / "denoised/a-800.dng").grain == "0.2"


def test_destination_shows_whole_path_and_does_not_carry_over_silently(opened, photo, tmp_path):
    opened.session.execute(commands.set_destination, tmp_path / "wedding")
    assert opened.panes.export.path.text().replace("\N{ZERO WIDTH SPACE}", "") == str(tmp_path / "wedding")
    opened.open(photo)
    assert str(tmp_path / "wedding") in opened.message
    opened.press("Ctrl+Shift+W")
    opened.open(photo)
    assert opened.state.destination is None
    opened.choose(opened.panes.export.destination, "wedding")
    assert opened.state.destination == tmp_path / "wedding"


def test_click_on_slider_track_moves_handle_to_pointer(opened):
    bar = opened.panes.adjust.strength.bar
    opened.click(bar, QPoint(bar.width() // 4, bar.height() // 2))
    assert bar.value() == pytest.approx(25, abs=3)
    bar.setFocus()
    value = bar.value()
    opened.press("Right")
    assert (bar.value(), opened.state.current.path.stem) == (value + 1, "a")


def test_navigator_appears_at_100_percent_and_pans(driver, large_photo):
    driver.open(large_photo)
    navigator = driver.panes.compare.navigator
    assert not navigator.isVisible()
    driver.press("Z")
    driver.click(navigator, QPoint(1, 1))
    assert driver.viewer.viewport.visible[:2] == (0, 0)
