"""The Measure tab. A value that has not been measured is left blank."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QGridLayout, QLabel, QWidget

from rawdenoise_gui.gui.controllers.metrics import WHOLE_IMAGE, Metric, MetricsController
from rawdenoise_gui.gui.controllers.photo import MAX_CROPS, PhotoController
from rawdenoise_gui.gui.preview.measure import Scores
from rawdenoise_gui.gui.widgets.actions import Action, ActionMap
from rawdenoise_gui.gui.widgets.common import Button, ElidedLabel, Label
from rawdenoise_gui.gui.widgets.layouts import STRETCH, Column, Container, Row
from rawdenoise_gui.gui.widgets.theme import get_colour
from rawdenoise_gui.noise.description import describe_noise
lazy from rawdenoise_gui.gui.widgets.plots import Histogram, NoiseBars, NoiseCurve

_COLUMNS = {
    "PSNR": "In decibels. Higher is closer to the reference; 3 more is half the squared error.",
    "SSIM": "How alike the structure is, up to 1.",
    "Score": "The MIPI 2024 challenge's score, which combines the two.",
}


def _format_score(value: float, digits: int) -> str:
    return "–" if math.isnan(value) else "∞" if math.isinf(value) else f"{value:.{digits}f}"


class ScoreTable(QWidget):
    """Two rows for each region: the result's scores, then the original's."""

    def __init__(self) -> None:
        super().__init__()
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(0)
        self.rows: list[list[QLabel]] = []
        for index, (name, description) in enumerate(_COLUMNS.items(), 1):
            grid.addWidget(heading := Label(name, "muted"), 0, index, Qt.AlignmentFlag.AlignRight)
            heading.setToolTip(description)
        for line in range(1, 2 * MAX_CROPS + 3):
            self.rows.append([Label(role="" if line % 2 else "muted") for _ in range(4)])
            for index, cell in enumerate(self.rows[-1]):
                grid.addWidget(cell, line, index, Qt.AlignmentFlag.AlignRight if index else Qt.AlignmentFlag.AlignLeft)
                cell.setContentsMargins(0, 5 * (line % 2), 0, 0)

    def set_content(self, parts: dict[str, list[Scores] | None]) -> None:
        lines = []
        for name, scores in parts.items():
            texts = [list(map(_format_score, values, (2, 3, 2), strict=True)) for values in scores or ()]
            before, after = texts or [["…"] * 3] * 2
            lines += [[name, *after], ["   original", *before]]
        for index, cells in enumerate(self.rows):
            for cell, text in zip(cells, lines[index] if index < len(lines) else [""] * 4, strict=True):
                cell.setText(text)
                cell.setVisible(bool(text))


class MeasurePanel(QWidget):
    def __init__(self, preview: PhotoController, metrics: MetricsController, actions: ActionMap) -> None:
        super().__init__()
        self._preview, self._metrics = preview, metrics
        self.plots: dict[str, Any] = {}
        self._plot_layouts = {name: Column() for name in ("histogram", "curve", "bars", "tones")}
        self._crop_heading, self._reference = Label(role="heading"), ElidedLabel()
        hint = "With a clean shot of the same scene, the result can be scored against it."
        self._hint = Label(hint, "muted", True)
        self._attach = Button(actions[Action.ATTACH_REFERENCE])
        self.table, self.noise_description = ScoreTable(), Label("", "muted", True)
        legend = Label("Grey is the original, blue is denoised. Fine texture counts as noise too.", "muted", True)
        self._attached = Container(Row(self._reference, Button(actions[Action.DETACH_REFERENCE]), grow=self._reference))
        plots = self._plot_layouts
        heading = Row(Label("Noise against brightness", "heading"), STRETCH, Label("% of white", "muted"))
        image = Label("Histogram", "heading"), plots["histogram"], 4, heading, plots["curve"], self.noise_description
        crop = self._crop_heading, plots["bars"], plots["tones"], legend
        scores = Label("Against a reference", "heading"), self._hint, self._attach, self._attached, self.table
        self.setLayout(Column(*image, 4, *crop, 4, *scores, STRETCH, margin=12, spacing=4))
        metrics.changed.connect(self.refresh)

    def showEvent(self, event: QShowEvent) -> None:
        self._metrics.set_active(True)
        self.refresh()
        QTimer.singleShot(0, self, self._add_plot)

    def hideEvent(self, event: QHideEvent) -> None:
        self._metrics.set_active(False)

    def refresh(self) -> None:
        if not self.isVisible():
            return
        state, get_value = self._preview.session.state, self._metrics.get_value
        index = state.crop_index
        name = f"loupe {index + 1}, {state.crops[index].name.lower()}" if state.crops else "a loupe"
        self._crop_heading.setText(f"Noise in {name}")
        reference = state.current_edits.reference
        self._hint.setVisible(not reference)
        self._attach.setVisible(not reference)
        self._attached.setVisible(bool(reference))
        self.table.setVisible(bool(get_value(Metric.REFERENCE)))
        if reference:
            parts = {WHOLE_IMAGE: WHOLE_IMAGE}
            parts |= {crop.key: f"{number}  {crop.name}" for number, crop in enumerate(state.crops, 1)}
            self._reference.setText(reference.name if get_value(Metric.REFERENCE) else f"Aligning {reference.name}…")
            self.table.set_content({name: get_value(key) for key, name in parts.items()})
        photo, profile = self._preview.photo, self._preview.denoiser.profile
        rows = describe_noise(profile, photo.frame.colours) if photo and profile else []
        self.noise_description.setText("\n".join(f"{label}: {text}" for label, text in rows))
        if len(self.plots) == len(self._plot_layouts):
            crop = get_value(Metric.CROP)
            self.plots["histogram"].set_content(get_value(Metric.HISTOGRAM))
            self.plots["curve"].set_content(*self._compute_noise_curve())
            self.plots["bars"].set_content(crop and crop.noise)
            self.plots["tones"].set_content(crop and crop.histograms, trim=True)

    def _compute_noise_curve(self) -> tuple[Any, Any]:
        photo, profile = self._preview.photo, self._preview.denoiser.profile
        points = self._metrics.get_value(Metric.NOISE_CURVE)
        if not (photo and profile and points and len(points[0])):
            return None, None
        percent = 100 / photo.frame.value_range
        signal = np.linspace(0, 1, 64) ** 2 * max(float(points[0].max()), 1e-6)
        fitted = np.mean([profile.sigma(signal, index) for index in range(len(photo.frame.colours))], 0)
        return (points[0] * percent, points[1] * percent), (signal * percent, fitted * percent)

    def _add_plot(self) -> None:
        """Create one plot per iteration of the event loop, because all four at once would stall it."""
        factories: dict[str, Callable[[], QWidget]] = {
            "histogram": Histogram,
            "curve": NoiseCurve,
            "bars": NoiseBars,
            "tones": lambda: Histogram([get_colour("muted"), get_colour("accent")], 52),
        }
        if name := next((name for name in factories if name not in self.plots), None):
            self.plots[name] = factories[name]()
            self._plot_layouts[name].addWidget(self.plots[name])
            QTimer.singleShot(1, self, self._add_plot)
        else:
            self.refresh()
