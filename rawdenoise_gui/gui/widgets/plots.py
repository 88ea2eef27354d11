"""The Measure tab's plots. This module imports pyqtgraph, so import it lazily."""

from collections.abc import Sequence

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QWheelEvent

from rawdenoise_gui.gui.preview.measure import Noise
from rawdenoise_gui.gui.widgets.theme import get_colour

_CHANNELS = (QColor(226, 104, 96), QColor(116, 196, 124), QColor(104, 150, 236))
_BINS = np.arange(128) * 2 + 1


class Plot(pg.PlotWidget):
    """A plot with no mouse interaction and muted axes."""

    def __init__(self, height: int) -> None:
        super().__init__(background=get_colour("canvas"), enableMenu=False)
        self.setFixedHeight(height)
        self.setAntialiasing(True)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setMouseEnabled(False, False)
        self.hideButtons()
        font = self.font()
        font.setPointSizeF(font.pointSizeF() * 0.85)
        for edge in ("left", "bottom"):
            axis = self.getAxis(edge)
            axis.setPen(get_colour("line"))
            axis.setTextPen(get_colour("muted"))
            axis.setStyle(tickFont=font, tickLength=3, maxTickLevel=0)

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # the panel scrolls instead

    def add_curve(self, colour: QColor, filled: bool = False) -> pg.PlotCurveItem:
        brush = QColor(colour.red(), colour.green(), colour.blue(), 50)
        curve = pg.PlotCurveItem(pen=pg.mkPen(colour), brush=brush, fillLevel=0 if filled else None, antialias=True)
        self.addItem(curve)
        return curve


class Histogram(Plot):
    def __init__(self, colours: Sequence[QColor] = _CHANNELS, height: int = 76) -> None:
        super().__init__(height)
        self.hideAxis("left")
        self.hideAxis("bottom")
        self.curves = [self.add_curve(colour, filled=True) for colour in colours]

    def set_content(self, histograms: Sequence[np.ndarray] | None, trim: bool = False) -> None:
        """`trim` limits the x axis to the non-empty bins."""
        if not histograms:
            for curve in self.curves:
                curve.setData(np.zeros(0), np.zeros(0))  # `clear` does not repaint
            return
        for curve, fractions in zip(self.curves, histograms, strict=True):
            curve.setData(_BINS, fractions)
        used = _BINS[np.max(histograms, 0) > 1e-3] if trim else _BINS
        # A spike of pure black or white must not flatten the rest.
        peak = max(fractions[1:-1].max() for fractions in histograms) or 1
        self.setRange(xRange=(used[0] - 2, used[-1] + 2), yRange=(0, peak * 1.08), padding=0)


class NoiseCurve(Plot):
    def __init__(self) -> None:
        super().__init__(116)
        self.points = pg.ScatterPlotItem(size=4, pen=None, brush=get_colour("muted", 170))
        self.addItem(self.points)
        self.fit = self.add_curve(get_colour("accent"))

    def set_content(self, measured: Sequence[np.ndarray] | None, fit: Sequence[np.ndarray] | None) -> None:
        """Brightness and noise, in percent of white."""
        self.points.setData(*(measured or ([], [])))
        self.fit.setData(*(fit or (np.zeros(0), np.zeros(0))))
        if fit:
            self.setRange(xRange=(0, fit[0].max()), yRange=(0, max(fit[1].max() * 1.3, 1e-3)), padding=0.02)


class NoiseBars(Plot):
    def __init__(self) -> None:
        super().__init__(84)
        self.hideAxis("left")
        self.getAxis("bottom").setTicks([[(0.5, "Luminance"), (3.0, "Colour")]])
        self._positions = [0, 1, 2.5, 3.5]
        self.bars = pg.BarGraphItem(x=self._positions, height=0, width=0.9, pen=pg.mkPen(None))
        self.bars.setOpts(brushes=[get_colour("muted"), get_colour("accent")] * 2)
        self.addItem(self.bars)
        self.value_labels = [pg.TextItem(anchor=(0.5, 0.9), color=get_colour("text")) for _ in self._positions]
        for value_label in self.value_labels:
            self.addItem(value_label)

    def set_content(self, noise: tuple[Noise, Noise] | None) -> None:
        heights = [value for pair in zip(*noise, strict=True) for value in pair] if noise else [0.0] * 4
        self.bars.setOpts(height=heights)
        for value_label, position, height in zip(self.value_labels, self._positions, heights, strict=True):
            value_label.setText(f"{height:.1f}%" if noise else "")
            value_label.setPos(position, height)
        self.setRange(xRange=(-0.7, 4.2), yRange=(0, max(*heights, 0.1) * 1.5), padding=0)
