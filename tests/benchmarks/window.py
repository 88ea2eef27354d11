"""Times the window as a user meets it, and watches its event loop and its memory.

The aims are for 24 MP. Each time ends when the pixels are painted. "Processor" is the time that all threads
together were running.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

lazy from PySide6.QtCore import QEvent, QEventLoop, QObject, Qt, QTimer
lazy from PySide6.QtWidgets import QApplication

from rawdenoise_gui.startup import prepare_process
from tests.benchmarks import measure
lazy from rawdenoise_gui.gui.app import open_window
lazy from rawdenoise_gui.gui.controllers.renderer import OVERVIEW, VIEW, Variant
lazy from rawdenoise_gui.gui.state.commands import set_settings, set_shared_settings
lazy from rawdenoise_gui.gui.widgets.actions import Action
lazy from tests.gui.driver import drop_files


def report(name, seconds, cpu_seconds, target=None):
    comparison = f"   aim {target * 1000:.0f} ms: {'met' if seconds <= target else 'MISSED'}" if target else ""
    measure.report(name, seconds, f"processor {cpu_seconds:.3f} s{comparison}")


def get_resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def make_links(source, directory, count):
    directory.mkdir()
    for number in range(count):
        (directory / f"{number:04}{source.suffix}").hardlink_to(source)
    return sorted(directory.iterdir())


def run(source, files, wizard_photos, started):
    prepare_process()

    class StallMonitor(QObject):
        """Counts a widget's paints, and keeps the longest gap between the ticks of a fast timer."""

        paints, activity, longest, busiest = 0, "", (0, 0, ""), (0, 0, "")

        def eventFilter(self, watched, event):
            self.paints += event.type() == QEvent.Type.Paint
            return False

        def start(self):
            self.last = time.perf_counter(), time.process_time()
            self.timer = self.startTimer(5, Qt.TimerType.PreciseTimer)

        def timerEvent(self, event):
            now = time.perf_counter(), time.process_time()
            gap = (now[0] - self.last[0], now[1] - self.last[1], self.activity)
            self.longest, self.busiest = max(self.longest, gap), max(self.busiest, gap, key=lambda each: each[1])
            self.last = now

    def wait_until(condition, interval=2):
        loop, timer = QEventLoop(), QTimer(interval=interval, timerType=Qt.TimerType.PreciseTimer)
        timer.timeout.connect(lambda: condition() and loop.quit())
        timer.start()
        timeout = QTimer(interval=600_000)
        timeout.timeout.connect(lambda: loop.exit(1))
        timeout.start()
        if loop.exec():
            raise TimeoutError(f"the window never finished {monitor.activity}")
        timer.stop()

    def time_action(action, condition):
        start = time.perf_counter(), time.process_time()
        action()
        wait_until(condition)
        application.processEvents()  # the paint, if it is still due
        return time.perf_counter() - start[0], time.process_time() - start[1]

    def wait_until_idle():
        wait_until(lambda: not window.is_busy, 20)

    application, monitor = QApplication([]), StallMonitor()
    window = open_window(application, [])
    window.panes.welcome.installEventFilter(monitor)
    wait_until(lambda: monitor.paints)
    report("Window visible", time.time() - started, time.process_time(), 1.5)

    preview, session, batch = window.controllers.preview, window.controllers.session, window.controllers.batch
    viewer, actions = window.panes.compare.viewer, window.action_map
    photos = make_links(source, source.parent / "photos", 8)

    def has_image(path):
        chosen = session.state.current and session.state.current.path == path
        return chosen and (viewer.content.placeholder or any(side.patches for side in viewer.content.sides))

    def is_shown():
        area = VIEW if VIEW in preview.renderer.scene.areas else OVERVIEW
        return all(preview.renderer.is_current(area, variant) for variant in (Variant.ORIGINAL, Variant.RESULT))

    def is_denoised():
        return preview.is_denoised(viewer.viewport.visible) and is_shown()

    def time_first_image(path):
        return time_action(lambda: drop_files(window, path), lambda: has_image(path))

    report("First picture, dropped while the engine loads", *time_first_image(photos[0]))
    wait_until(lambda: preview.denoiser.libraries_loaded)
    monitor.start()
    monitor.activity = "opening"
    times = []
    for photo in photos[1:]:
        wait_until_idle()
        times.append(time_first_image(photo))
    report("First picture after a drop, median", *map(statistics.median, zip(*times, strict=True)), 0.5)
    report("First picture after a drop, slowest", *max(times))
    wait_until(lambda: preview.photo)
    zooming = time_action(actions[Action.ZOOM_ACTUAL].trigger, is_denoised)
    report("Denoised 100% view, zooming in as the photo opens", *zooming, 1)
    far_corner = time_action(lambda: viewer.set_viewport(viewer.viewport.pan_by(-1e5, -1e5)), is_denoised)
    report("Denoised 100% view, after a pan to the far corner", *far_corner, 1)
    report("The rest of the photo", *time_action(lambda: None, lambda: not window.is_busy))

    monitor.activity = "sliding"
    for view in (Action.ZOOM_ACTUAL, Action.ZOOM_FIT):
        actions[view].trigger()
        for name, values in (("strength", range(90, 0, -10)), ("exposure", range(5, 50, 5))):
            wait_until_idle()
            bar = getattr(window.panes.adjust, name).bar
            initial = bar.value()
            times = [time_action(lambda bar=bar, value=value: bar.setValue(value), is_shown) for value in values]
            where = f"{name.capitalize()} at {viewer.viewport.zoom:.0%} of {viewer.viewport.screen_size}"
            report(f"{where}, median", *map(statistics.median, zip(*times, strict=True)), 0.05)
            report(f"{where}, slowest", *max(times))
            bar.setValue(initial)

    monitor.activity = "measuring"
    actions[Action.NEXT_TAB].trigger()
    wait_until(lambda: len(window.panes.measure.plots) == 4 and not window.is_busy, 20)
    actions[Action.NEXT_TAB].trigger()

    monitor.activity = "choosing models"
    actions[Action.ZOOM_ACTUAL].trigger()
    for model in ("fast", "best", None):
        choice = time_action(lambda model=model: session.execute(set_settings, model=model), is_denoised)
        report(f"Denoised 100% view, after choosing {model or 'standard'}", *choice)
    wait_until_idle()

    monitor.activity = "saving"
    for file_format in ("tiff", "png", "jpeg", "dng"):
        session.execute(set_shared_settings, format=file_format)
        saving = time_action(actions[Action.SAVE].trigger, lambda: not batch.is_running)
        report(f"Save this photo as {file_format}", *saving)

    if wizard_photos:
        monitor.activity = "teaching"
        actions[Action.FINETUNE].trigger()
        wait_until(lambda: window.launcher.wizard)
        wizard = window.launcher.wizard
        sorting = time_action(lambda: drop_files(wizard, wizard_photos), lambda: not wizard.controller.is_busy)
        report("Wizard: sorting twenty files", *sorting)
        report("Wizard: checking them", *time_action(wizard.forward.click, lambda: not wizard.controller.is_busy))
        wizard.page.minutes.setValue(0.2)
        report("Wizard: teaching for 12 s", *time_action(wizard.forward.click, lambda: not wizard.controller.is_busy))
        window.launcher.close()

    monitor.activity = "scrolling 2,000 photos"
    actions[Action.REMOVE_ALL].trigger()
    many = source.parent / "many"
    drop_files(window, many)
    wait_until(lambda: session.state.items)
    scrollbar = window.panes.filmstrip.verticalScrollBar()
    steps = [time_action(lambda: scrollbar.setValue(scrollbar.value() + 2500), lambda: True) for _ in range(100)]
    report("A step of scrolling through 2,000 photos, median", *map(statistics.median, zip(*steps, strict=True)))

    monitor.activity = "the batch"
    actions[Action.REMOVE_ALL].trigger()
    drop_files(window, source.parent / "batch")
    wait_until(lambda: session.state.items and not window.is_busy, 20)
    memory = []
    start = time.perf_counter(), time.process_time()
    actions[Action.SAVE_ALL].trigger()
    for item in list(batch.items):
        peak = [0]
        wait_until(lambda item=item, peak=peak: peak.append(get_resident_megabytes()) or item.outcome, 50)
        if not item.outcome.result:
            sys.exit(f"{item.path.name}: {item.outcome.error}")
        monitor.killTimer(monitor.timer)  # deleting a result is no work of the window's
        item.outcome.result.unlink()
        monitor.start()
        memory.append(max(peak))
    report("Each file of the batch", (time.perf_counter() - start[0]) / files, (time.process_time() - start[1]) / files)
    seconds, cpu_seconds, activity = monitor.longest
    report(f"Longest stall, in {activity}", seconds, cpu_seconds, 0.1)
    report(f"Stall with the most work in it, in {monitor.busiest[2]}", *monitor.busiest[:2])
    part = max(files // 5, 1)
    peaks = ", ".join(f"{max(memory[first : first + part]):.0f}" for first in range(0, files, part))
    print(f"  Peak memory in each {part} of {files} files, with a photo open:  {peaks} MB")
    wait_until_idle()
    window.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--files", type=int, default=100, help="how many make the batch")
    parser.add_argument("--shoot", dest="wizard_photos", type=Path, help="a directory to fine-tune from")
    parser.add_argument("--started", type=float, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.started:
        run(arguments.file, arguments.files, arguments.wizard_photos, arguments.started)
        return 0
    with tempfile.TemporaryDirectory() as directory:
        source = Path(shutil.copyfile(arguments.file, Path(directory, arguments.file.name)))
        make_links(source, Path(directory, "many"), 2000)
        make_links(source, Path(directory, "batch"), arguments.files)
        # In a fresh process, so that starting Python counts too.
        command = [sys.executable, "-m", "tests.benchmarks.window", source, *sys.argv[2:], f"--started={time.time()}"]
        return subprocess.run(command, env=os.environ | {"RAWDENOISE_HOME": str(Path(directory, "home"))}).returncode


if __name__ == "__main__":
    sys.exit(main())
