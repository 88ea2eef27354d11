"""The components of a demosaiced result, and their weighted sum.

The demosaicer sees only the denoised mosaic, and the noise that the settings give back is added after it. So the
settings change only the weights, and the preview keeps the components while a slider moves.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from rawdenoise_gui.inference.blend import compute_terms
from rawdenoise_gui.inference.luminance_noise import LuminanceNoise, RegionLuminanceNoise
from rawdenoise_gui.inference.tiling import expand_region, translate_region
from rawdenoise_gui.isp import sharpen
from rawdenoise_gui.isp.demosaic import interpolate_linearly
from rawdenoise_gui.isp.filters import pad_to_margin, sum_shifts
from rawdenoise_gui.raw.frame import Frame, Region
from rawdenoise_gui.settings import Settings

type Interpolator = Callable[[Frame, Region], np.ndarray]  # returns new (colours, height, width) planes

_INTERPOLATION_RADIUS = 3
_NOISE_SHIFTS = (1, 1, 2, 2)


class Components(Protocol):
    """float32 planes, with black at 0 and white at 1."""

    @property
    def smooth(self) -> np.ndarray: ...  # (colours, height, width), denoised at full strength
    @property
    def removed(self) -> np.ndarray: ...  # (colours, height, width)
    @property
    def neutral(self) -> np.ndarray: ...  # the values of a white-balanced 1; it broadcasts to `smooth`
    @property
    def luminance_noise(self) -> LuminanceNoise: ...
    @property
    def sharpening(self) -> np.ndarray: ...  # as in `compute_sharpening`


def mix_components(components: Components, frame: Frame, settings: Settings) -> np.ndarray:
    """Return new (colours, height, width) planes. Components with a weight of 0 are not accessed."""
    gain, removed_weight, offset = compute_terms(frame, settings, components.luminance_noise)
    if settings.sharpening:
        gain = settings.sharpening * components.sharpening + (0 if gain is None else gain)
    result = components.smooth * (1 if gain is None else 1 + gain)
    if removed_weight is not None:
        result += components.removed * removed_weight
    if offset is not None:
        result += offset * components.neutral
    return result


@dataclass(frozen=True)
class RegionComponents:
    """The `Components` of `region`, each computed on first use."""

    noisy: Frame
    denoised: Frame
    region: Region
    interpolate: Interpolator

    @property
    def smooth(self) -> np.ndarray:
        return self._padded_smooth[:, *self._inner.slices]

    @cached_property
    def removed(self) -> np.ndarray:
        return self._interpolate_linearly(self._removed_pixels)

    @property
    def neutral(self) -> np.ndarray:
        return self.noisy.neutral.astype(np.float32)[:, None, None]

    @cached_property
    def luminance_noise(self) -> LuminanceNoise:
        return RegionLuminanceNoise(self.noisy, self.denoised, self.region)

    @cached_property
    def sharpening(self) -> np.ndarray:
        # Camera colours are not balanced here: the least noisy ones then count most.
        luminance = pad_to_margin(self._padded_smooth.mean(0), self._inner, sharpen.RADIUS)
        deviations = abs(self._removed_pixels)
        deviations = deviations.mean(2) if deviations.ndim == 3 else deviations
        noise = sum_shifts(pad_to_margin(deviations, self._inner, _INTERPOLATION_RADIUS), _NOISE_SHIFTS)
        return sharpen.compute_sharpening(luminance, noise / 4 ** len(_NOISE_SHIFTS))

    def restore_saturation(self, planes: np.ndarray) -> None:
        """Raise each colour to white, in place, where most of its nearest sites are saturated."""
        is_saturated = self.denoised.pixels[self._context.slices] >= self.denoised.white
        if is_saturated.any():
            np.maximum(planes, 1, out=planes, where=self._interpolate_linearly(is_saturated.astype(np.float32)) > 0.5)

    @cached_property
    def _context(self) -> Region:
        return expand_region(self.region, _INTERPOLATION_RADIUS, self.noisy.bounds)

    @property
    def _inner(self) -> Region:
        return translate_region(self.region, self._context)

    @cached_property
    def _padded_smooth(self) -> np.ndarray:
        return self.interpolate(self.denoised, self._context)

    @cached_property
    def _removed_pixels(self) -> np.ndarray:
        return (
            self.noisy.pixels[self._context.slices] - self.denoised.pixels[self._context.slices]
        ) / self.noisy.value_range

    def _interpolate_linearly(self, values: np.ndarray) -> np.ndarray:
        pattern = np.roll(self.noisy.pattern, (-self._context.top, -self._context.left), (0, 1))
        return interpolate_linearly(values, pattern)[:, *self._inner.slices]
