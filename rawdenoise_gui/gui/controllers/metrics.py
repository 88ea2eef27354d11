"""Measures the current photo while the Measure tab is visible."""

from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PySide6.QtCore import QObject, QTimer, Signal

from rawdenoise_gui.gui.controllers.photo import PhotoController
from rawdenoise_gui.gui.controllers.renderer import Variant
from rawdenoise_gui.gui.controllers.worker import Worker
from rawdenoise_gui.gui.preview.layers import RenderSettings
from rawdenoise_gui.gui.preview.measure import compute_histogram, compute_scores, measure_crop
from rawdenoise_gui.gui.preview.photo import Photo
from rawdenoise_gui.gui.state import commands
from rawdenoise_gui.progress import Progress
lazy from rawdenoise_gui.isp.align import match_reference
lazy from rawdenoise_gui.noise.white_noise import measure_noise
lazy from rawdenoise_gui.raw.read import read_frame

WHOLE_IMAGE = "Whole picture"
_DEBOUNCE_MS = 150


class Metric(Enum):
    HISTOGRAM = auto()
    NOISE_CURVE = auto()
    CROP = auto()
    REFERENCE = auto()  # the aligned reference frame


type _Key = Metric | str  # WHOLE_IMAGE or a crop's key stands for that region's scores
type _Task = tuple[object, Callable[[Progress], Any]]  # the inputs of a value, and the function that computes it


class MetricsController(QObject):
    changed = Signal()

    def __init__(self, preview: PhotoController, parent: QObject) -> None:
        super().__init__(parent)
        self._preview, self._session = preview, preview.session
        self._active = False
        self._values: dict[_Key, tuple[object, Any]] = {}
        self._requested: dict[_Key, object] = {}
        self._worker = Worker("measure", self)
        self._timer = QTimer(self, singleShot=True, interval=_DEBOUNCE_MS)
        self._timer.timeout.connect(self._submit_tasks)
        preview.photo_changed.connect(self._clear_values)
        for signal in (preview.denoiser.progressed, preview.session.changed):
            signal.connect(self._schedule_update)

    @property
    def is_busy(self) -> bool:
        return self._worker.is_busy() or self._timer.isActive()

    def get_value(self, key: _Key) -> Any:
        """Return None unless the value was measured on the current image."""
        return self._values[key][1] if key in self._values else None

    def set_active(self, active: bool) -> None:
        self._active = active
        self._schedule_update()

    def set_reference(self, path: Path | None) -> None:
        self._session.execute(commands.edit_current, reference=path)
        self._submit_tasks()

    def close(self) -> None:
        self._active = False
        self._timer.stop()
        self._worker.close()

    def _clear_values(self) -> None:
        self._worker.cancel_all()
        self._values, self._requested = {}, {}
        self.changed.emit()
        self._schedule_update()

    def _schedule_update(self) -> None:
        if self._active and not self._timer.isActive():
            self._timer.start()

    def _submit_tasks(self) -> None:
        tasks = self._list_tasks(self._preview.photo) if self._preview.photo else {}
        for key, inputs in list(self._requested.items()):
            if key not in tasks or tasks[key][0] != inputs:
                self._worker.cancel(key)
                del self._requested[key]
                if key not in tasks or key not in (Metric.HISTOGRAM, Metric.CROP):  # clearing these two would flicker
                    self._values.pop(key, None)
        for key, (inputs, work) in tasks.items():
            if key not in self._requested:
                self._requested[key] = inputs
                callbacks = {"on_error": self._on_reference_error} if key is Metric.REFERENCE else {}
                self._worker.submit(key, work, partial(self._on_measured, key, inputs), **callbacks)
        self.changed.emit()

    def _on_measured(self, key: _Key, inputs: object, value: Any) -> None:
        self._values[key] = inputs, value
        self.changed.emit()
        self._schedule_update()

    def _on_reference_error(self, error: Exception) -> None:
        if path := self._session.state.current_edits.reference:
            self._session.report_error(error, path)
            self.set_reference(None)

    def _list_tasks(self, photo: Photo) -> dict[_Key, _Task]:
        state, frame, settings = self._session.state, photo.frame, self._preview.variants[Variant.RESULT]
        regions = {crop.key: photo.geometry.to_sensor(crop.box) for crop in state.crops}
        selected = list(regions.values())[state.crop_index] if regions else None
        regions[WHOLE_IMAGE] = photo.geometry.crop
        denoised = {key: region for key, region in regions.items() if settings.cache and settings.cache.covers(region)}
        inputs = (settings, photo.overview.get_version(settings.cache), photo.overview.mode)
        tasks: dict[_Key, _Task] = {Metric.HISTOGRAM: (inputs, partial(_compute_histograms, photo, settings))}
        if selected and selected in denoised.values():
            tasks[Metric.CROP] = (settings, selected), partial(measure_crop, frame, selected, settings)
        if self._preview.denoiser.profile:
            tasks[Metric.NOISE_CURVE] = photo, lambda progress: measure_noise(frame)
        if (path := state.current_edits.reference) and self._preview.denoiser.profile:
            tasks[Metric.REFERENCE] = path, lambda progress: match_reference(frame, read_frame(path))
            aligned_path, reference = self._values.get(Metric.REFERENCE, (None, None))
            for key, region in denoised.items() if reference and aligned_path == path else ():
                tasks[key] = (settings, region, path), partial(compute_scores, frame, reference, region, settings)
        return tasks


def _compute_histograms(photo: Photo, settings: RenderSettings, progress: Progress) -> list[np.ndarray]:
    image = photo.overview.render(settings, progress)
    return [compute_histogram(image[..., channel]) for channel in range(3)]
