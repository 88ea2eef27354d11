"""Renders the validation tiles of a training status. Runs on the worker's thread."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PySide6.QtGui import QColorSpace, QImage

from rawdenoise_gui.gui.controllers.images import to_qimage
from rawdenoise_gui.isp.demosaic import bin_frame
from rawdenoise_gui.isp.develop import DevelopSettings, apply_orientation, compute_auto_exposure, develop_region
from rawdenoise_gui.raw.frame import Frame
lazy from rawdenoise_gui.learn.finetune.run import FinetuneStatus

type _Status = FinetuneStatus  # an alias, because a dataclass evaluates its annotations, which would import torch

MAX_CLOSEUPS = 6
_BINNED_SIZE = 24  # pixels across, at which a tile shows its subject and hardly any noise


class Closeup(NamedTuple):
    """One held-out tile, developed with the same settings in up to four versions."""

    noisy: QImage
    base: QImage
    new: QImage
    reference: QImage | None  # None for a tile of an ordinary photo


@dataclass(frozen=True, eq=False)
class TrainingReport:
    status: _Status
    closeups: list[Closeup]


class CloseupRenderer:
    """Caches the image of each frame between reports."""

    def __init__(self, colour_space: QColorSpace) -> None:
        self._colour_space = colour_space
        self._images: dict[Frame, QImage] = {}

    def make_report(self, status: FinetuneStatus, count: int) -> TrainingReport:
        """Render the `count` tiles with the most detail. The selection ignores the new model's scores."""
        tiles = zip(status.noisy, status.base.crops, status.best.crops, status.references, strict=True)
        selected = sorted(tiles, key=lambda tile: -_measure_detail(tile[3] or tile[1]))[:count]
        # The reference, or else the base model's result, sets the exposure.
        anchors = {frame: tile[3] or tile[1] for tile in selected for frame in tile if frame}
        cached = self._images
        images = self._images = {frame: cached.get(frame) or self._develop(frame, anchors[frame]) for frame in anchors}
        closeups = [
            Closeup(images[noisy], images[base], images[new], images[reference] if reference else None)
            for noisy, base, new, reference in selected
        ]
        return TrainingReport(status, closeups)

    def _develop(self, frame: Frame, reference: Frame) -> QImage:
        develop_settings = DevelopSettings(compute_auto_exposure(bin_frame(reference, _BINNED_SIZE), reference))
        pixels = develop_region(frame, frame.bounds, develop_settings)
        return to_qimage(apply_orientation(pixels, frame.orientation), self._colour_space)


def _measure_detail(reference: Frame) -> float:
    tones = np.sqrt(bin_frame(reference, _BINNED_SIZE).mean(2).clip(min=0))
    return float(sum(abs(np.diff(tones, axis=axis)).mean() for axis in (0, 1)))
