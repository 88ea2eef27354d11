"""Scoring a model on the held-out tiles of the pairs."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
lazy from scipy import ndimage

from rawdenoise_gui.inference.augmentation import PLAIN
from rawdenoise_gui.inference.denoiser import Denoiser
from rawdenoise_gui.inference.ensemble import Ensemble
from rawdenoise_gui.inference.pipeline import run_pipeline
from rawdenoise_gui.isp.demosaic import compute_block_means
from rawdenoise_gui.learn.pairs.pair import Pair, average_blocks, expand_block_mask
from rawdenoise_gui.noise.calibration import Calibration, fit_correction
from rawdenoise_gui.raw.frame import Frame, Region


class ValidationResult(NamedTuple):
    score: float  # decibels of noise removed
    crops: list[Frame]  # the result on each displayed tile


@dataclass(frozen=True, eq=False)
class _Tile:
    pair: Pair
    region: Region

    @cached_property
    def weight(self) -> np.ndarray:
        """(rows, columns, colours): the visibility of an error in each cell on a display."""
        reference = self.pair.get_reference(self.region)
        white = self.pair.display_white * reference.neutral
        level = ndimage.uniform_filter(_compute_cell_means(reference), (5, 5, 1)).clip(min=0) / white
        # Weight by the display curve's slope. Applying the curve would turn the reference's noise into bias.
        slope = (level + 0.004) ** (1 / 2.2 - 1) / white
        usable = average_blocks(expand_block_mask(self.pair.mask, self.region), reference.period)
        return usable[..., None] * slope**2

    def compute_error(self, result: Frame, pair: Pair) -> float:
        """`pair` is this tile's, with any correction."""
        difference = _compute_cell_means(result) - _compute_cell_means(pair.get_reference(self.region))
        return float(np.mean(self.weight * difference**2))


class Validator:
    """A pair without a reference is only displayed. Simulated tiles are displayed only if there are no others."""

    def __init__(self, pairs: Sequence[Pair]) -> None:
        self._tiles = [_Tile(pair, region) for pair in pairs for region in pair.validation_tiles]
        self._scored = [tile for tile in self._tiles if tile.pair.reference_pixels is not None]
        self._displayed = [tile for tile in self._tiles if not tile.pair.is_simulated] or self._tiles
        self.is_simulated = any(tile.pair.is_simulated for tile in self._scored)
        self.noisy = [tile.pair.noisy.extract_region(tile.region) for tile in self._displayed]
        self.references = [
            tile.pair.get_reference(tile.region) if tile in self._scored else None for tile in self._displayed
        ]
        errors = [
            tile.compute_error(tile.pair.noisy.extract_region(tile.region), replace(tile.pair, correction=None))
            for tile in self._scored
        ]
        self._noisy_error = sum(errors)
        # A burst's reference has noise that no model can predict, and that adds a known amount to every error.
        fractions = [1 / tile.pair.burst_size if tile.pair.burst_size else 0 for tile in self._scored]
        self._reference_error = float(np.dot(errors, fractions))

    def validate(self, denoiser: Denoiser, calibrations: list[Calibration] | None = None) -> ValidationResult:
        """Use `calibrations`, if given, in place of the pairs' corrections.

        A burst's reference gets the same correction as the input, so that calibration cannot win by construction.
        """
        ensemble, pairs = Ensemble(((denoiser, PLAIN),)), {tile.pair: tile.pair for tile in self._tiles}
        if calibrations is not None:
            pairs = dict(zip(pairs, correct_pairs(pairs, calibrations), strict=True))
        crops = {}
        for tile in self._tiles:
            pair = pairs[tile.pair]
            crops[tile] = run_pipeline(pair.get_input(tile.region), ensemble, profile=pair.input_profile)
        after = sum(tile.compute_error(crops[tile], pairs[tile.pair]) for tile in self._scored)
        min_error = 0.05 * self._reference_error + 1e-30  # The reference cannot resolve smaller errors.
        before, after = (max(error - self._reference_error, min_error) for error in (self._noisy_error, after))
        return ValidationResult(10 * math.log10(before / after), [crops[tile] for tile in self._displayed])


def correct_pairs(pairs: Iterable[Pair], calibrations: list[Calibration]) -> list[Pair]:
    """Return `pairs` with the corrections that a camera model with `calibrations` applies to their noisy frames."""
    return [replace(pair, correction=fit_correction(calibrations, pair.noisy)) for pair in pairs]


def _compute_cell_means(frame: Frame) -> np.ndarray:
    return compute_block_means(frame, frame.period)
