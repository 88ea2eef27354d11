"""Denoising a merge in which large areas hold the base frame alone."""

from dataclasses import dataclass

import numpy as np

from rawdenoise_gui.burst.noise import Fallback
from rawdenoise_gui.inference.ensemble import Ensemble
from rawdenoise_gui.noise.profile import NoiseProfile
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.frame import Frame, Region

_STRIP_ROWS = 1008
_FIRST_PASS_END = 0.7  # of the progress


@dataclass(frozen=True)
class MergeEnsemble(Ensemble):
    """A profile has one read noise in electrons, so no lift describes such areas exactly. They get a second pass."""

    fallback: Fallback

    def denoise(
        self, frame: Frame, profile: NoiseProfile, progress: Progress | None = None, region: Region | None = None
    ) -> Frame:
        progress, bounds, mask = progress or Progress(), region or frame.bounds, self.fallback.mask
        result = super().denoise(frame, profile, progress.subrange(0, _FIRST_PASS_END), region)
        strips = bounds.split_rows(_STRIP_ROWS)
        for strip, step in zip(strips, progress.subrange(_FIRST_PASS_END, 1).split(len(strips)), strict=True):
            weight = mask.sample(*(np.arange(extent.start, extent.stop) for extent in strip.slices))
            if weight.any():
                rows, columns = (np.flatnonzero(weight.any(axis)).tolist() for axis in (1, 0))
                box = Region(rows[0], columns[0], rows[-1] + 1 - rows[0], columns[-1] + 1 - columns[0])
                area = box._replace(top=strip.top + box.top, left=strip.left + box.left)
                second = super().denoise(frame, self.fallback.profile, step, area).pixels
                first = result.pixels[strip.top - bounds.top :][box.slices]
                np.atleast_3d(first)[:] += np.atleast_3d(second - first) * weight[box.slices][..., None]
        return result
