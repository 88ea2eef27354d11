"""A frame that is denoised one block at a time, in any order."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from rawdenoise_gui.library.catalogue import ModelInfo
from rawdenoise_gui.noise.profile import NoiseProfile
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.frame import Frame, Region
lazy from rawdenoise_gui.inference.ensemble import Ensemble
lazy from rawdenoise_gui.inference.pipeline import run_pipeline

_CELL_SIZE = 96
# Larger blocks spend less time on their margins; smaller ones respond sooner to a pan.
_MAX_BLOCK_COLUMNS, _MAX_BLOCK_CELLS = 16, 192


class DenoiseCache:
    """One model's full-strength result. One thread writes it; others may read the regions in `blocks`."""

    def __init__(self, noisy: Frame, profile: NoiseProfile, model: ModelInfo, ensemble: Ensemble) -> None:
        self.noisy, self.model, self.ensemble = noisy, model, ensemble
        self.weights, self.warnings = ensemble.describe_weights(noisy), ensemble.get_warnings(noisy)
        self.blocks: list[Region] = []  # finished, in order
        self._profile = profile
        self.denoised = replace(noisy, pixels=noisy.pixels.astype(np.float32))
        self._done = np.zeros([math.ceil(size / _CELL_SIZE) for size in noisy.pixels.shape[:2]], bool)

    @property
    def fraction(self) -> float:
        return float(self._done.mean())

    def covers(self, region: Region) -> bool:
        return bool(self._done[_get_cell_slices(region)].all())

    def denoise_block(self, within: Region, progress: Progress) -> None:
        """Denoise the first missing block of `within`, for which `covers` must be false."""
        rows, columns = _get_cell_slices(within)
        missing = ~self._done[rows, columns]
        top, left = np.argwhere(missing)[0]
        width = _count_leading_true(missing[top, left : left + _MAX_BLOCK_COLUMNS])
        candidates = missing[top : top + _MAX_BLOCK_CELLS // width, left : left + width]
        height = _count_leading_true(candidates.sum(1) == width)
        cells = Region(int(rows.start + top), int(columns.start + left), height, width)
        block = Region(*(value * _CELL_SIZE for value in cells)).intersect(self.noisy.bounds)
        assert block
        denoised = run_pipeline(self.noisy, self.ensemble, progress, profile=self._profile, region=block)
        self.denoised.pixels[block.slices] = denoised.pixels
        self.blocks.append(block)
        self._done[cells.slices] = True


def find_missing_region(caches: Iterable[DenoiseCache], regions: list[Region]) -> tuple[DenoiseCache, Region] | None:
    """Return the first of `regions` that some cache lacks, with the least complete such cache."""
    by_progress = sorted(caches, key=lambda cache: cache.fraction)
    return next(((cache, region) for region in regions for cache in by_progress if not cache.covers(region)), None)


def _get_cell_slices(region: Region) -> tuple[slice, slice]:
    rows, columns = (slice(pixels.start // _CELL_SIZE, math.ceil(pixels.stop / _CELL_SIZE)) for pixels in region.slices)
    return rows, columns


def _count_leading_true(flags: np.ndarray) -> int:
    return int(np.logical_and.accumulate(flags).sum())
