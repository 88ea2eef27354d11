"""A real window, off screen, with a fake denoiser that a test can block."""

import shutil
import threading
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QApplication

from rawdenoise_gui.gui.widgets.theme import apply_theme
from rawdenoise_gui.gui.window import MainWindow
from rawdenoise_gui.library import catalogue as library
from rawdenoise_gui.progress import Progress
from tests.builders import make_dng
from tests.gui.driver import WindowDriver


class BlurDenoiser:
    """A box blur for each colour. While `backend.permits` is set, each call waits to acquire it."""

    device_name, device, calibrator = "CPU", SimpleNamespace(type="cpu"), None

    def __init__(self, name, backend):
        self.name, self.backend = name, backend

    def resolve_denoiser(self, frame):
        return self

    def choose_profile(self, frame, profile):
        return profile

    def describe_weights(self, frame):
        return f"{self.name}/any"

    def get_warning(self, frame):
        return self.backend.warning

    def denoise(self, frame, profile, progress=None, region=None, views=None):
        self.backend.regions.append(region)
        while (permits := self.backend.permits) and not permits.acquire(timeout=0.005):
            (progress or Progress()).report(0.5)
        if self.backend.error:
            raise self.backend.error
        pixels = frame.pixels.astype(np.float32)
        for axis, period in enumerate(frame.pattern.shape):
            offsets = range(-1, 2) if self.name == "standard" else range(-2, 3)
            pixels = sum(np.roll(pixels, period * step, axis) for step in offsets) / np.float32(len(offsets))
        return replace(frame, pixels=pixels).extract_region(region) if region else replace(frame, pixels=pixels)


class FakeBackend:
    def __init__(self):
        self.regions, self.permits, self.error, self.loaded = [], None, None, {}
        self.warning = ""

    def load(self, info, device="auto"):
        return self.loaded.setdefault(info.name, BlurDenoiser(info.name, self))

    def block(self):
        self.permits = threading.Semaphore(0)

    def release(self):
        self.permits = None


@pytest.fixture(scope="session")
def model_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("models")
    for name in ("standard", "other"):
        shutil.copy(library.SHIPPED_MODELS / "standard.safetensors", directory / f"{name}.safetensors")
    return directory


@pytest.fixture
def backend(monkeypatch, model_directory):
    backend = FakeBackend()
    monkeypatch.setattr("rawdenoise_gui.inference.ensemble.load_denoiser", backend.load)
    monkeypatch.setattr(library, "SHIPPED_MODELS", model_directory)
    return backend


@pytest.fixture(scope="session")
def themed(qapp):
    apply_theme(qapp)


@pytest.fixture
def start(qtbot, themed):
    """A function that opens a main window. The test fails if a thread or a window outlives it."""
    threads, windows = set(threading.enumerate()), []

    def start():
        windows.append(window := MainWindow())
        window.showNormal()
        window.resize(1366, 700)
        with qtbot.waitActive(window):
            window.activateWindow()
        return WindowDriver(window, qtbot)

    yield start
    for window in windows:
        window.controllers.batch.close()
        window.close()
        window.deleteLater()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    assert set(threading.enumerate()) <= threads
    assert not [widget for widget in QApplication.topLevelWidgets() if widget.isVisible()]


@pytest.fixture
def driver(backend, start):
    return start()


@pytest.fixture(scope="session")
def large_photo(tmp_path_factory):
    """Larger than the viewer, and than one block of the denoiser."""
    return make_dng(tmp_path_factory.mktemp("large") / "large.dng", height=1100, width=2000, gain=30, iso=6400)


@pytest.fixture
def photo(tmp_path):
    return make_dng(tmp_path / "photo.dng", height=360, width=540, gain=30, iso=6400, make="Acme", model="One")


@pytest.fixture
def shoot(tmp_path):
    """Five photos, a to e, from two cameras, with ISOs that do not follow their names."""
    (tmp_path / "shoot").mkdir()
    for seed, (name, iso) in enumerate(zip("abcde", (800, 6400, 100, 3200, 1600), strict=True)):
        make_dng(tmp_path / f"shoot/{name}.dng", seed=seed, iso=iso, make="Acme", model="Two" if seed % 2 else "One")
    return tmp_path / "shoot"


@pytest.fixture
def photo_directory(tmp_path):
    """Three photos at ISO 100, 3200 and 6400, the last in a subdirectory."""
    (tmp_path / "shoot/late").mkdir(parents=True)
    for seed, (name, iso) in enumerate({"a.dng": 100, "b.DNG": 3200, "late/夜.dng": 6400}.items()):
        make_dng(tmp_path / "shoot" / name, seed=seed, iso=iso)
    return tmp_path / "shoot"
