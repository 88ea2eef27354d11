"""`rawdenoise-gui [FILE...]`"""

import argparse
import logging
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from importlib import import_module
from pathlib import Path
from types import TracebackType

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication

from rawdenoise_gui import __version__
from rawdenoise_gui.errors import UserError
from rawdenoise_gui.failures import start_log
from rawdenoise_gui.gui.system.bundle import restore_environment
from rawdenoise_gui.gui.system.instance import SingleInstance
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.startup import prepare_process
lazy from rawdenoise_gui.gui.widgets.theme import apply_theme  # numpy must load after `prepare_process`
lazy from rawdenoise_gui.gui.window import MainWindow


@contextmanager
def report_uncaught_errors(window: MainWindow) -> Iterator[None]:
    """Log and display uncaught exceptions on any thread, instead of exiting."""

    def report(kind: type[BaseException], error: BaseException | None, traceback: TracebackType | None) -> None:
        logging.getLogger(__name__).error("Unexpected error", exc_info=error)
        window.error_reported.emit(f"{kind.__name__}: {error}")

    previous_hooks = sys.excepthook, threading.excepthook
    sys.excepthook, threading.excepthook = report, lambda it: report(it.exc_type, it.exc_value, it.exc_traceback)
    try:
        yield
    finally:
        sys.excepthook, threading.excepthook = previous_hooks


def open_window(application: QApplication, paths: Sequence[Path]) -> MainWindow:
    # Many Qt calls release the GIL, and each then waits this long to get it back from a worker that runs Python code.
    sys.setswitchinterval(0.0005)
    application.setApplicationName("RawDenoise")
    application.setDesktopFileName("app.rawdenoise.RawDenoise")  # Wayland finds the icon by it
    apply_theme(application)
    window = MainWindow()
    window.show()
    if paths:
        window.controllers.session.add_paths(paths)
    elif not window.controllers.session.state.current:  # import the slow libraries while the user looks for a photo
        controllers = window.controllers
        controllers.worker.submit("readers", _import_readers, lambda _: controllers.preview.denoiser.load_libraries())
    return window


def _import_readers(progress: Progress) -> None:
    import_module("rawdenoise_gui.raw.read")
    import_module("rawdenoise_gui.raw.thumbnail")


def main() -> int:
    parser = argparse.ArgumentParser(prog="rawdenoise-gui", description="Removes noise from camera RAW files.")
    parser.add_argument("paths", nargs="*", type=Path, metavar="FILE", help="RAW files or folders to open")
    parser.add_argument("--version", action="version", version=f"RawDenoise {__version__}")
    paths = parser.parse_args().paths
    prepare_process()
    start_log()
    restore_environment()
    application = QApplication(sys.argv[:1])
    instance = SingleInstance()
    try:
        if not instance.acquire_or_forward(paths):
            return 0
    except UserError as error:
        parser.exit(1, f"{error}\n")
    window = open_window(application, paths)
    instance.paths_received.connect(window.activate_with_paths)
    # SIGINT closes the window. Python handles signals only while it runs, so a timer calls into it regularly.
    signal.signal(signal.SIGINT, lambda *_: QTimer.singleShot(0, window.close))
    timer = QTimer(window, interval=300)
    timer.timeout.connect(lambda: None)
    timer.start()
    with closing(instance), report_uncaught_errors(window):
        return application.exec()
