"""The validation score over time. This module imports pyqtgraph, so import it lazily."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt

from rawdenoise_gui.gui.widgets.plots import Plot
from rawdenoise_gui.gui.widgets.theme import get_colour
lazy from rawdenoise_gui.learn.finetune.run import FinetuneStatus

_MIN_MARGIN = 0.3  # dB, so that a negligible gain does not fill the plot


class ScorePlot(Plot):
    def __init__(self, height: int) -> None:
        super().__init__(height)
        self.setAccessibleName("Noise removed over time")
        self.setLabel("left", "Noise removed, dB")
        self.setLabel("bottom", "Seconds")
        self.getPlotItem().setContentsMargins(6, 10, 14, 4)
        for edge in ("left", "bottom"):
            self.getAxis(edge).enableAutoSIPrefix(False)
            self.getAxis(edge).setStyle(maxTickLevel=1)
        self.base = pg.InfiniteLine(angle=0, pen=pg.mkPen(get_colour("muted"), style=Qt.PenStyle.DashLine))
        self.curve = self.add_curve(get_colour("accent"))
        self._best = pg.ScatterPlotItem(size=8, pen=None, brush=get_colour("accent"))
        self._base_name = pg.TextItem(anchor=(1, 0), color=get_colour("muted"))
        self._best_name = pg.TextItem(color=get_colour("accent"))
        for item in (self.base, self._best, self._base_name, self._best_name):
            self.addItem(item)

    def set_content(self, status: FinetuneStatus, base_name: str) -> None:
        seconds, scores = np.transpose(status.history)
        base, best, end = status.base.score, scores.argmax(), max(seconds[-1] + status.remaining_seconds, 1)
        self.curve.setData(seconds, scores)
        self.base.setValue(base)
        self._base_name.setText(base_name)
        self._base_name.setPos(end, base)
        self._best.setData([seconds[best]], [scores[best]])
        self._best_name.setText("best so far")
        self._best_name.setAnchor((seconds[best] / end, 1.1))
        self._best_name.setPos(seconds[best], scores[best])
        low, high = min(scores.min(), base), max(scores.max(), base)
        margin = max(0.15 * (high - low), _MIN_MARGIN)
        self.setRange(xRange=(-0.015 * end, end), yRange=(low - margin, high + margin), padding=0)
