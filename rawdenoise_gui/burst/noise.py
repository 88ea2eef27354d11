"""The noise of single frames and of their merge, as block maps."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rawdenoise_gui.burst.blocks import BlockGrid
from rawdenoise_gui.burst.filters import blur_box, compute_quantile
from rawdenoise_gui.noise.description import compute_axis_correlation
from rawdenoise_gui.noise.profile import Lift, NoiseProfile

# These keep each pass's lift gentle wherever its result is used. A steep one leaves faint lines.
MAX_FIRST_PASS_RATIO = 2.0  # of the variance, to that of the well-merged areas
MIN_SECOND_PASS_FRACTION = 0.5  # of the base frame's variance


class Fallback(NamedTuple):
    """The large areas of a merge that keep much of the base frame's noise."""

    mask: Lift  # from 0 to 1
    profile: NoiseProfile  # exact for the base frame alone


class NoiseMap:
    """A profile on a block grid: a pixel's variance is gain * signal + read_variance."""

    def __init__(self, profile: NoiseProfile, grid: BlockGrid) -> None:
        self.profile, self._centres = profile, [centres.numpy() for centres in grid.centres]
        self._lift = torch.from_numpy(profile.lift.sample(*self._centres)) if profile.lift else torch.ones(1, 1)
        self.gain = torch.tensor(profile.gain, dtype=torch.float32)[:, None, None] * self._lift
        self.read_variance = (self.gain * profile.read_noise_electrons).square().clamp(min=1e-6)
        # The most by which the variance of a block's mean may exceed that of white noise.
        self.max_block_excess = 2 * float(np.prod(1 + 4 * compute_axis_correlation(profile).max(0).clip(min=0)))

    def compute_variance(self, signal: Tensor) -> Tensor:
        return self.gain * signal.clamp(min=0) + self.read_variance

    def compute_clipping(self, means: Tensor) -> tuple[Tensor, Tensor] | None:
        """Return how much clipping at black has raised `means`, and the fraction of the variance that it has left."""
        if self.profile.floor is None:
            return None
        means = blur_box(means, 3)
        bias = torch.zeros_like(means)
        for _ in range(6):  # each iteration at least halves the error
            signal = (means - bias).clamp(min=0)
            sigma = self.compute_variance(signal).sqrt()
            z_score = ((signal - self.profile.floor) / sigma).clamp(max=6)
            density, tail = (-0.5 * z_score**2).exp() / math.sqrt(2 * math.pi), torch.special.ndtr(-z_score)
            shift = density - z_score * tail
            bias = sigma * shift
        return bias, 1 - tail - shift * (z_score + shift)

    def describe_merge(self, fractions: Tensor, means: Tensor) -> tuple[NoiseProfile, Fallback]:
        """Return the noise of a merge that keeps `fractions` (1, rows, columns) of the variance, at `means`."""
        typical = compute_quantile(fractions, 0.3)
        is_noisy = fractions > MAX_FIRST_PASS_RATIO * typical
        mask = (blur_box(blur_box(is_noisy.float(), 9), 9)[0] * 3 - 0.75).clamp(0, 1)
        profile = self._scale_profile(fractions.clamp(min=MIN_SECOND_PASS_FRACTION), means, 1)
        fallback = Fallback(Lift(self._centres[0], self._centres[1], mask.numpy()), profile)
        return self._scale_profile(fractions, means, typical), fallback

    def _scale_profile(self, fractions: Tensor, means: Tensor, typical: float) -> NoiseProfile:
        """The result is exact where `fractions` equals `typical`."""
        # A lift scales the variance of shot noise linearly and that of read noise quadratically, whereas merging scales
        # both alike. So this solves shot * lift + read * lift**2 = total at the local brightness.
        shot = self.gain.mean(0) * blur_box(blur_box(means.mean(0, True), 7), 7).clamp(min=0)
        read = self.read_variance.mean(0)
        # The network sees the signal divided by the lift, and would take the lift's corners for detail.
        smooth = blur_box(blur_box(blur_box(fractions, 5).log(), 5), 5).exp()
        total = (shot + read) * smooth / typical
        factors = 2 * total / (shot + (shot**2 + 4 * read * total).sqrt())
        lift = Lift(self._centres[0], self._centres[1], (factors[0] * self._lift).numpy())
        return replace(_scale_variance(self.profile, typical), lift=lift)


def _scale_variance(profile: NoiseProfile, fraction: float) -> NoiseProfile:
    """Return `profile` and its parts with `fraction` of their variance, and without clipping or banding."""
    return replace(
        profile,
        gain=profile.gain * fraction,
        read_noise=profile.read_noise * math.sqrt(fraction),
        floor=None,
        banding=None,
        parts=tuple(_scale_variance(part, fraction) for part in profile.parts),
    )
