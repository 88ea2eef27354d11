"""Stacks in the filmstrip, and the merge dialog."""

import pytest

from rawdenoise_gui.gui.widgets.merge import MergeDialog
from tests.builders import make_dng
from tests.bursts import write_shaken_burst
from tests.gui.driver import list_files


@pytest.fixture
def burst(tmp_path, backend):
    write_shaken_burst(tmp_path / "burst")
    make_dng(tmp_path / "burst/later.dng", taken="2026:01:10 21:00:00")
    return tmp_path / "burst"


def open_dialog(driver):
    driver.click(driver.panes.merge_offer.button)
    return driver.find_dialog(MergeDialog)


def test_a_stack_is_offered_merged_onto_the_chosen_base_and_compared(driver, burst):
    driver.open(burst)
    assert driver.panes.merge_offer.button.text() == "Merge 3 photos…"
    dialog = open_dialog(driver)
    driver.choose(dialog.base, "IMG_1.dng")
    driver.click(dialog.start)
    driver.wait_until_idle()
    assert dialog.status.text() == f"Saved as {burst / 'IMG_1-merged.dng'}"
    assert list_files(burst) == ["IMG_0.dng", "IMG_1-merged.dng", "IMG_1.dng", "IMG_2.dng", "later.dng"]
    single, merged = dialog.viewer.content.sides
    assert (single.caption, merged.caption) == ("IMG_1.dng alone", "Merged")
    assert single.patches[0].box == merged.patches[0].box == (0, 0, 264, 192)
    assert single.patches[0].image != merged.patches[0].image
    dialog.reject()
    driver.click_thumbnail(3)
    assert not driver.panes.merge_offer.isVisible()


def test_a_selection_is_merged_without_its_foreign_photo(driver, burst):
    driver.open(burst)
    driver.press("Ctrl+A")
    dialog = open_dialog(driver)
    driver.click(dialog.start)
    driver.wait_until_idle()
    assert "later.dng is left out: it has another size" in dialog.status.text()
    dialog.reject()


def test_cancelling_a_merge_writes_nothing(driver, backend, burst):
    driver.open(burst)
    files, dialog = list_files(burst), open_dialog(driver)
    backend.block()
    driver.click(dialog.start)
    driver.wait_until(lambda: dialog.bar.value() > 600)
    driver.click(dialog.cancel)
    assert dialog.start.isEnabled()
    dialog.reject()
    backend.release()
    driver.controllers.merge.close()  # joins the thread
    assert list_files(burst) == files
