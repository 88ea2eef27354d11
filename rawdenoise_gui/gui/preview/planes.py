"""The planes that the preview keeps for a region: the original, and the components of a result."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rawdenoise_gui.gui.preview.linear import SampledRegion, get_alignment, sample_planes
from rawdenoise_gui.inference.components import RegionComponents
from rawdenoise_gui.inference.luminance_noise import CELL_SIZE
from rawdenoise_gui.inference.pipeline import choose_interpolator, choose_lens_profile, is_demosaiced, render_corrected
from rawdenoise_gui.isp.lens import compute_max_displacement
from rawdenoise_gui.raw.frame import Frame, Region
from rawdenoise_gui.settings import Settings


def get_render_mode(settings: Settings) -> Settings:
    """Return default settings, except for what the planes depend on."""
    if settings.is_dng:
        return Settings(format=settings.format, device=settings.device)
    return Settings(format="tiff", device=settings.device, lens_corrections=settings.lens_corrections)


class _NoisePlanes(NamedTuple):
    luminance: np.ndarray
    grain: np.ndarray
    level: np.ndarray


class StackedComponents(NamedTuple):
    """The `Components` in `planes`: (3 * colours + 4, rows, columns)."""

    planes: np.ndarray

    @property
    def smooth(self) -> np.ndarray:
        return np.split(self.planes[:-4], 3)[0]

    @property
    def removed(self) -> np.ndarray:
        return np.split(self.planes[:-4], 3)[1]

    @property
    def neutral(self) -> np.ndarray:
        return np.split(self.planes[:-4], 3)[2]

    @property
    def luminance_noise(self) -> _NoisePlanes:
        return _NoisePlanes(*self.planes[-4:-1])

    @property
    def sharpening(self) -> np.ndarray:
        return self.planes[-1]


def create_stack(original: np.ndarray) -> np.ndarray:
    """Return the planes of `StackedComponents` that show `original` at any settings."""
    stack = StackedComponents(np.zeros((3 * len(original) + 4, *original.shape[1:]), np.float32))
    stack.smooth[...] = original
    stack.luminance_noise.level[...] = 1
    return stack.planes


@dataclass
class PlaneSampler:
    """Computes float32 (planes, rows, columns) of `frame` as the format of `mode` would hold them."""

    frame: Frame
    mode: Settings  # from `get_render_mode`

    def __post_init__(self) -> None:
        self._lens = choose_lens_profile(self.frame, self.mode)
        self._is_demosaiced = is_demosaiced(self.frame, self.mode)
        displacement = compute_max_displacement(self._lens.warp) if self._lens and self._lens.warp else 0
        # How far a denoised block's effect reaches: grain depends on whole cells, which exceed any demosaicer's halo.
        self.radius = CELL_SIZE + displacement

    def sample_original(self, area: SampledRegion) -> np.ndarray:
        def render(region: Region) -> np.ndarray:
            return sample_planes(self.frame, SampledRegion(region, area.step))

        colours, multiple = range(len(self.frame.colours)), get_alignment(self.frame, area.step)
        return render_corrected(render, colours, self.frame, self._lens, *area, multiple)

    def sample_stack(self, denoised: Frame, area: SampledRegion, original: np.ndarray) -> np.ndarray:
        """Return the planes of `StackedComponents`. `original` is the result of `sample_original` for `area`."""
        frame, step = self.frame, area.step
        # An editor demosaics a mosaic with its noise, so there the removed noise is the difference of two renderings.
        has_own_noise = self._is_demosaiced and step == 1

        def render(region: Region) -> np.ndarray:
            components = RegionComponents(frame, denoised, region, choose_interpolator(frame, self.mode))
            smooth = components.smooth if step == 1 else sample_planes(denoised, SampledRegion(region, step))
            stack, noise = StackedComponents(create_stack(smooth)), components.luminance_noise
            stack.neutral[...] = components.neutral
            for name, plane in stack.luminance_noise._asdict().items():
                plane[...] = _reduce_plane(getattr(noise, name), step)
            if step == 1:  # otherwise it is too fine to show
                stack.sharpening[...] = components.sharpening
            if has_own_noise:
                components.restore_saturation(stack.smooth)
                stack.removed[...] = components.removed
            return stack.planes

        def render_log_level(region: Region) -> np.ndarray:
            """`level` is a divisor, which a bicubic warp would take to 0 and below beside a highlight."""
            level = StackedComponents(planes := render(region)).luminance_noise.level
            np.log(level, out=level)
            return planes

        colours = [*range(len(frame.colours))] * 3
        stack = StackedComponents(
            render_corrected(render_log_level, colours, frame, self._lens, *area, get_alignment(frame, step))
        )
        np.exp(stack.luminance_noise.level, out=stack.luminance_noise.level)
        if not has_own_noise:
            np.subtract(original, stack.smooth, out=stack.removed)
        return stack.planes


def _reduce_plane(plane: np.ndarray, step: int) -> np.ndarray:
    if step == 1:
        return plane
    rows = plane.reshape(-1, step, plane.shape[1]).sum(1)
    return rows.reshape(len(rows), -1, step) @ np.full(step, 1 / step**2, np.float32)
