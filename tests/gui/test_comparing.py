import os
import subprocess
import sys
import threading
import weakref
from copy import replace

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QColorSpace, QNativeGestureEvent, QPointingDevice
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from rawdenoise_gui.gui.controllers import renderer
from rawdenoise_gui.gui.controllers.images import to_qimage
from rawdenoise_gui.gui.controllers.metrics import WHOLE_IMAGE
from rawdenoise_gui.gui.preview import layers
from rawdenoise_gui.gui.widgets.actions import Action
from rawdenoise_gui.isp.demosaic import demosaic
from rawdenoise_gui.isp.develop import DevelopSettings, apply_orientation, develop
from rawdenoise_gui.raw.read import read_frame
from tests.builders import make_dng, make_frame, make_scene, save_dng
from tests.gui.driver import LEFT, drop_files, measure_roughness, to_array

# Below the captions, whose size depends on their text and on the installed fonts.
LEFT_PART, RIGHT_PART = np.s_[190:340, 220:400], np.s_[190:340, 520:700]


@pytest.fixture
def opened(driver, photo):
    driver.open(photo)
    driver.press("F7")  # no markers on the image
    return driver


def test_dragging_divider_reveals_result(opened):
    before = opened.grab_image()
    assert measure_roughness(before[RIGHT_PART]) < measure_roughness(before[LEFT_PART]) / 2
    opened.drag(opened.viewer, QPoint(opened.viewer.width() // 2, 60), (-300, 0))
    assert measure_roughness(opened.grab_image()[LEFT_PART]) < measure_roughness(before[LEFT_PART]) / 2
    divider = opened.viewer.divider
    opened.press("Shift+Right")
    assert opened.viewer.divider > divider


def test_viewer_shows_original_while_key_is_held(opened):
    split = opened.grab_image()
    opened.panes.adjust.model.setFocus()
    QTest.keyPress(opened.window.windowHandle(), Qt.Key.Key_B)
    assert measure_roughness(opened.grab_image()[RIGHT_PART]) > 2 * measure_roughness(split[RIGHT_PART])
    QTest.keyRelease(opened.window.windowHandle(), Qt.Key.Key_B)
    assert np.array_equal(opened.grab_image(), split)


def test_side_by_side_and_removed_view_modes(opened):
    opened.press("Y", "Ctrl+1")
    image = opened.grab_image()
    half = (image.shape[1] + 4) // 2
    left, right = image[150:300, 50:400], image[150:300, half + 50 : half + 400]
    assert measure_roughness(right) < measure_roughness(left) / 2
    assert abs(left.mean(0) - right.mean(0)).mean() < 2
    opened.press("R")
    removed = opened.grab_image()[RIGHT_PART]
    assert removed.mean((0, 1)) == pytest.approx([118] * 3, abs=4)
    assert removed.std() > 5
    opened.panes.adjust.strength.bar.setValue(0)
    assert opened.grab_image()[RIGHT_PART].std() == 0


@pytest.mark.parametrize(("orientation", "zoom"), [(1, 1), (6, 1), (1, 8)])
def test_viewer_draws_exact_pixels_from_100_percent(driver, tmp_path, orientation, zoom):
    path = save_dng(make_frame(700, 1100, gain=30), tmp_path / "turned.dng", tags={274: (3, [orientation])})
    driver.open(path)
    driver.press("F7", "Ctrl+1", *["+"] * (zoom - 1))
    driver.window.action_map[Action.VIEW_ORIGINAL].trigger()
    image, frame, viewport = driver.grab_image(), read_frame(path), driver.viewer.viewport
    whole = apply_orientation(develop(demosaic(frame), frame, DevelopSettings()), orientation).astype(int)
    x, y = (int(value) for value in viewport.to_image((300, 200)))
    left, top = (round(value) for value in viewport.to_screen((x, y)))
    expected = whole[y : y + 30, x : x + 30].repeat(zoom, 0).repeat(zoom, 1)
    assert viewport.zoom == zoom
    assert np.quantile(abs(image[top : top + 30 * zoom, left : left + 30 * zoom] - expected), 0.99) <= 1


def test_viewer_draws_exact_pixels_on_high_dpi_screen():
    test = f"{__file__}::test_viewer_draws_exact_pixels_from_100_percent[1-1]"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", test]
    run = subprocess.run(command, env=os.environ | {"QT_SCALE_FACTOR": "1.5"}, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout


def test_zoom_set_while_opening_is_kept(driver, large_photo):
    drop_files(driver.window, large_photo)
    driver.session.current_changed.connect(lambda: driver.press("Ctrl+1"))
    driver.wait_until_idle()
    assert driver.viewer.viewport.zoom == 1
    assert driver.viewer.viewport.visible.centre == pytest.approx((1000, 550), abs=1)


def test_pinch_gesture_zooms(opened):
    position, kind = QPointF(300, 200), Qt.NativeGestureType.ZoomNativeGesture
    pinch = QNativeGestureEvent(kind, QPointingDevice.primaryPointingDevice(), 2, *[position] * 3, 0.5, QPointF())
    QApplication.sendEvent(opened.viewer, pinch)
    assert opened.viewer.viewport.zoom == 1.5


def test_selecting_next_photo_frees_previous_one(driver, photo_directory):
    driver.open(photo_directory)
    driver.press("M")
    driver.wait_until_idle()
    references = [weakref.ref(each) for each in (driver.preview.photo.frame, *driver.preview.denoiser.caches)]
    driver.press("PgDown")
    driver.wait_until_idle()
    assert [each() for each in references] == [None, None]


def test_viewer_zooms_and_pans_with_mouse_and_keys(driver, large_photo):
    driver.open(large_photo)
    driver.press("F7")
    driver.wait_until_idle()
    viewer, position = driver.viewer, QPoint(300, 280)
    image_point = viewer.map_to_image(QPointF(position))
    driver.scroll_wheel(position, 3)
    assert viewer.viewport.zoom == 2
    assert viewer.map_to_image(QPointF(position)) == pytest.approx(image_point, abs=5)
    image_point = viewer.map_to_image(QPointF(position))
    driver.drag(viewer, position, (60, -40))
    assert viewer.map_to_image(QPointF(360, 240)) == pytest.approx(image_point, abs=1)
    driver.press("Ctrl+Right")
    assert viewer.map_to_image(QPointF(280, 240)) == pytest.approx(image_point, abs=1)
    QTest.mouseDClick(viewer, LEFT, pos=position)
    assert viewer.viewport.fixed_zoom is None


def test_visible_region_is_denoised_first_after_each_pan(driver, backend, large_photo):
    backend.block()
    drop_files(driver.window, large_photo)
    driver.wait_until(lambda: backend.regions)
    driver.press("Ctrl+1")
    for corner in ((2000, 2000), (-4000, -4000)):
        driver.viewer.set_viewport(driver.viewer.viewport.pan_by(*corner))
        visible = driver.preview.photo.geometry.to_sensor(driver.viewer.viewport.visible)
        while not driver.preview.is_denoised(driver.viewer.viewport.visible):
            call_count = len(backend.regions)
            backend.permits.release()
            driver.wait_until(lambda call_count=call_count: len(backend.regions) > call_count)
            near = visible._replace(top=visible.top - 60, left=visible.left - 60, height=700, width=1100)
            assert driver.preview.is_denoised(driver.viewer.viewport.visible) or backend.regions[-1].intersect(near)
    assert driver.preview.denoiser.fraction < 1
    backend.release()
    driver.wait_until_idle()
    assert sum(region.height * region.width for region in backend.regions) == 1100 * 2000


@pytest.mark.parametrize(("block_count", "caption"), [(0, "Not denoised"), (1, "Partly denoised")])
def test_escape_stops_preview_and_caption_does_not_say_denoised(driver, backend, photo, block_count, caption):
    backend.permits = threading.Semaphore(block_count)
    drop_files(driver.window, photo)
    driver.wait_until(lambda: len(backend.regions) > block_count)
    assert driver.captions == ["Original", "Denoising…"]
    driver.press("Esc")
    driver.wait_until_idle()
    assert driver.panes.status_bar.activity.text() == "Preview stopped"
    assert len(driver.preview.denoiser.caches[0].blocks) == block_count
    assert driver.captions == ["Original", caption]
    driver.press("R")
    driver.wait_until_idle()
    assert driver.captions == [f"Removed noise ({caption.lower()})"]
    backend.release()
    driver.window.action_map[Action.RESUME_PREVIEW].trigger()
    driver.press("D")
    driver.wait_until_idle()
    assert driver.captions == ["Denoised"]
    driver.panes.adjust.strength.bar.setValue(0)
    driver.wait_until_idle()
    assert driver.captions == ["Not denoised"]


def test_caption_of_stopped_preview_follows_visible_region(driver, backend, large_photo):
    backend.block()
    drop_files(driver.window, large_photo)
    driver.wait_until(lambda: backend.regions)
    backend.permits.release()
    driver.wait_until(lambda: len(backend.regions) == 2)
    driver.press("Esc", "D")
    box = driver.preview.photo.geometry.to_image(backend.regions[0])
    driver.viewer.set_viewport(replace(driver.viewer.viewport, fixed_zoom=8, centre=box.centre))
    assert driver.captions == ["Denoised"]
    driver.press("Ctrl+0")
    assert driver.captions == ["Partly denoised"]


def test_sliders_neither_denoise_nor_demosaic_again(opened, backend, monkeypatch):
    adjust, calls = opened.panes.adjust, len(backend.regions)
    default = opened.grab_image()
    monkeypatch.setattr(layers.PlaneSampler, "sample_stack", None)
    monkeypatch.setattr(renderer, "_DRAFT_SAMPLES", 20_000)  # so that drafts are made, and must be refined
    adjust.grain.bar.setValue(100)
    grainy = opened.grab_image()
    adjust.strength.bar.setFocus()
    opened.press("Home")
    unchanged = opened.grab_image()
    low, medium, high = (measure_roughness(image[RIGHT_PART]) for image in (default, grainy, unchanged))
    assert low < medium < high
    adjust.exposure.bar.setValue(10)
    assert opened.grab_image()[LEFT_PART].mean() > unchanged[LEFT_PART].mean() + 20
    for slider in (adjust.strength, adjust.grain, adjust.exposure):
        QTest.mouseDClick(slider.bar, LEFT)
    assert np.array_equal(opened.grab_image(), default)
    assert len(backend.regions) == calls


@pytest.mark.parametrize(
    ("name", "text", "key", "expected"),
    [
        ("luminance", "40", "Return", 0.4),
        ("shadows", "-25,0 %", "Tab", -0.25),
        ("colour", "-9" + "9" * 400, "Return", 0),
        ("colour", "many", "Return", 1),
        ("grain", "80", "Escape", 0.35),
    ],
    ids=["plain", "comma and unit", "out of range", "no number", "cancelled"],
)
def test_typed_value_sets_slider(opened, name, text, key, expected):
    slider = opened.panes.adjust.sliders[name]
    QTest.mouseClick(slider.edit, LEFT)
    QTest.keyClicks(slider.edit, text)
    QTest.keyClick(slider.edit, getattr(Qt.Key, f"Key_{key}"))
    assert getattr(opened.preview.session.state.settings, name) == expected
    assert slider.edit.text() == f"{expected:.0%}" and not slider.edit.hasFocus()


def test_format_choice_changes_preview_without_denoising_again(opened, backend):
    mosaic, calls, box = opened.grab_image(), len(backend.regions), opened.panes.export.format
    box.setCurrentText("JPEG")
    box.activated.emit(box.currentIndex())
    assert opened.panes.adjust.sliders["sharpen"].edit.text() == "50%"
    assert 0 < abs(opened.grab_image()[RIGHT_PART].astype(int) - mosaic[RIGHT_PART]).mean() < 5
    assert len(backend.regions) == calls


def test_auto_exposure_and_white_balance_change_preview(driver, tmp_path):
    scene = np.ones((360, 540, 3)) * (0.004, 0.003, 0.002)
    driver.open(make_dng(tmp_path / "dark.dng", scene=scene, gain=0.05, read=0.5))
    driver.press("F7", "D", "E")
    red, _, blue = driver.grab_image()[RIGHT_PART].mean((0, 1))
    assert driver.panes.adjust.exposure.bar.value() > 40
    assert red > blue + 20 > 80
    driver.press("W")
    driver.click(driver.viewer)
    assert np.ptp(driver.grab_image()[RIGHT_PART].mean((0, 1))) < 4
    assert driver.panes.adjust.white_balance.currentText() == "Picked"
    driver.choose(driver.panes.adjust.white_balance, "As shot")
    assert driver.grab_image()[RIGHT_PART][..., 0].mean() == red


def test_comparison_model_replaces_original_and_keeps_result(opened, backend):
    adjust = opened.panes.adjust
    assert [adjust.model.itemText(index) for index in range(4)] == ["Automatic", "Built in", "standard", "other"]
    standard, cache = opened.grab_image(), opened.preview.denoiser.caches[0]
    opened.choose(adjust.comparison, "other")
    both = opened.grab_image()
    assert opened.captions == ["other", "standard"]
    assert measure_roughness(both[LEFT_PART]) < measure_roughness(standard[LEFT_PART]) / 2
    assert np.array_equal(both[RIGHT_PART], standard[RIGHT_PART])
    assert opened.preview.denoiser.caches[0] is cache


def test_crops_have_captions_only_with_comparison_model(opened):
    pair, comparison_box = opened.panes.compare.crops.pairs[0], opened.panes.adjust.comparison
    initial = to_array(pair.grab().toImage())
    opened.choose(comparison_box, "other")
    opened.wait_until_idle()
    assert pair.captions == ["other", "standard"]
    right = np.s_[:, pair.width() // 2 + 1 :]  # the result is the same, so only its caption can differ
    assert not np.array_equal(to_array(pair.grab().toImage())[right], initial[right])
    opened.choose(comparison_box, "The original")
    opened.wait_until_idle()
    assert np.array_equal(to_array(pair.grab().toImage()), initial)


def test_crops_are_dragged_added_and_removed(driver, large_photo):
    driver.open(large_photo)
    pairs = driver.panes.compare.crops.pairs
    before, after = map(to_array, pairs[2].images)
    assert measure_roughness(after) < measure_roughness(before) / 2
    driver.press("D", "A")
    assert (len(driver.state.crops), driver.state.crop_index, driver.state.crops[3].box.centre) == (4, 3, (1000, 550))
    marker = driver.viewer.get_marker_rect(driver.state.crops[3].box).center().toPoint()
    driver.drag(driver.viewer, marker, (-100, 30))
    moved = driver.viewer.get_marker_rect(driver.state.crops[3].box).center()
    assert moved.x() == pytest.approx(marker.x() - 100, abs=1)
    driver.wait_until_idle()
    box, shown = driver.state.crops[3].box, to_array(pairs[3].images[0])
    driver.drag(pairs[3], QPoint(50, 60), (20, 0))
    driver.wait_until_idle()
    assert driver.state.crops[3].box == box._replace(x=box.x - 20)
    assert abs(to_array(pairs[3].images[0])[:, 20:] - shown[:, :-20]).mean() < 0.5
    QTest.mouseDClick(pairs[3], LEFT)
    assert driver.viewer.viewport.visible.centre == pytest.approx(driver.state.crops[3].box.centre, abs=1)
    driver.press(*["Del"] * 5)
    assert not any(pair.isVisible() for pair in pairs)


def test_save_sheet_writes_crops_before_and_after(driver, photo, tmp_path):
    driver.open(photo)
    driver.press("Ctrl+P")
    driver.accept_file_dialog(tmp_path / "sheet")
    driver.wait_until_idle()
    with Image.open(tmp_path / "sheet.png") as image:
        sheet = np.asarray(image.convert("RGB"), int)
    assert "sheet.png" in driver.message
    before, after = sheet[-560:-400:3, -400:-60:3], sheet[-200:-40:3, -400:-60:3]
    assert 0 < measure_roughness(after) < measure_roughness(before) / 2


def test_measure_panel_with_and_without_reference(driver, tmp_path):
    scene = make_scene(364, 544)
    driver.open(make_dng(tmp_path / "noisy.dng", scene=scene[:360, :540] / 4, gain=30))
    driver.press("M")
    measure, metrics = driver.panes.measure, driver.controllers.metrics
    driver.wait_until(lambda: len(measure.plots) == 4)
    driver.wait_until_idle()
    before, after, *_ = measure.plots["bars"].bars.opts["height"]
    assert after < before / 2
    curve = measure.plots["curve"]
    brightness, noise = curve.points.getData()
    assert np.median(noise / np.interp(brightness, *curve.fit.getData())) == pytest.approx(1, abs=0.1)
    assert not measure.table.isVisible()

    driver.window.action_map[Action.ATTACH_REFERENCE].trigger()
    driver.accept_file_dialog(make_dng(tmp_path / "other camera.dng"))
    driver.wait_until_idle()
    assert "other camera.dng: the reference has another size" in driver.message
    driver.window.action_map[Action.ATTACH_REFERENCE].trigger()
    driver.accept_file_dialog(make_dng(tmp_path / "clean.dng", scene=scene[2:362, 4:], gain=0))
    driver.wait_until_idle()
    original, result = metrics.get_value(WHOLE_IMAGE)
    assert result.psnr > original.psnr + 3
    assert result.ssim > original.ssim
    assert measure.table.rows[0][1].text() == f"{result.psnr:.2f}"
    assert all(float(cells[3].text()) > 0 for cells in measure.table.rows[:8])


def test_unreadable_photo_clears_histogram(driver, photo, tmp_path):
    (tmp_path / "empty.nef").touch()
    driver.open(photo, tmp_path / "empty.nef")
    driver.press("M")
    driver.wait_until(lambda: len(driver.panes.measure.plots) == 4)

    def measure_chroma():
        driver.wait_until_idle()
        plot = driver.panes.measure.plots["histogram"]
        area = *plot.mapTo(driver.window, QPoint()).toTuple(), plot.width(), plot.height()
        return np.ptp(to_array(plot.screen().grabWindow(driver.window.winId(), *area).toImage()), axis=2).max()

    assert measure_chroma() > 30
    driver.press("PgDown")
    driver.qtbot.waitUntil(lambda: measure_chroma() < 10)


def test_to_qimage_converts_to_colour_space(qapp):
    red = np.full((1, 1, 3), (255, 0, 0), np.uint8)
    assert to_array(to_qimage(red, QColorSpace())).tolist() == [[[255, 0, 0]]]
    wide = QColorSpace(QColorSpace.NamedColorSpace.DisplayP3)
    assert to_array(to_qimage(red, wide))[0, 0] == pytest.approx([234, 51, 35], abs=2)


def test_extra_quality_changes_preview_and_persists(driver, start, photo):
    driver.open(photo)
    initial = driver.grab_image()
    driver.choose(driver.panes.adjust.quality, "On, with a second model  ▸")
    driver.choose_from_menu(driver.panes.adjust.quality.submenu, "other")
    assert not np.array_equal(driver.grab_image(), initial)
    assert "standard/any x8 + other/any x8" in driver.panes.adjust.weights.toolTip()
    driver.window.close()
    again = start()
    again.open(photo)
    assert again.panes.adjust.quality.currentText() == "On, with other"
    again.choose(again.panes.adjust.quality, "Off")
    assert np.array_equal(again.grab_image(), initial)
