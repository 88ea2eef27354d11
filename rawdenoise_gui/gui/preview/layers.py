"""Cached linear planes of a region, from which any position of the sliders is mixed without demosaicing again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rawdenoise_gui.gui.preview.cache import DenoiseCache
from rawdenoise_gui.gui.preview.linear import SampledRegion, align_region
from rawdenoise_gui.gui.preview.planes import PlaneSampler, StackedComponents, create_stack
from rawdenoise_gui.inference.components import mix_components
from rawdenoise_gui.inference.tiling import expand_region
from rawdenoise_gui.isp.demosaic import split_into_bands
from rawdenoise_gui.isp.develop import LUMINANCE, DevelopSettings, apply_orientation, compute_srgb_matrix, develop
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.frame import Frame, Region
from rawdenoise_gui.settings import Settings

_BAND_SAMPLES = 50_000  # fits in the CPU cache between mixing and developing
_MIDDLE_GREY = 118
_SHADOW_FLOOR = 0.02  # in linear light; limits the gain on differences in shadows


@dataclass(frozen=True)
class RenderSettings:
    """The parameters of one displayed image. With no `cache` it is the original."""

    develop_settings: DevelopSettings = field(default_factory=DevelopSettings)
    cache: DenoiseCache | None = None
    settings: Settings = field(default_factory=Settings)
    removed: bool = False  # the difference from the original, around middle grey


@dataclass
class _Denoised:
    planes: np.ndarray  # of `StackedComponents`
    block_count: int = 0  # how many of the cache's blocks they include


class Layers:
    """One thread updates while another renders. A torn image has an old version, so it is rendered again."""

    def __init__(
        self,
        frame: Frame,
        area: SampledRegion,
        progress: Progress,
        previous: Layers | None = None,
        mode: Settings | None = None,
    ) -> None:
        """Copy the samples that overlap `previous`, so that a pan demosaics only the newly visible strips.

        `mode` is from `get_render_mode`, and by default that of a mosaic DNG.
        """
        self.frame, self.area, self._sampler = frame, area, PlaneSampler(frame, mode or Settings())
        self._original = np.empty((len(frame.colours), *(size // area.step for size in area.region[2:])), np.float32)
        self._denoised: dict[DenoiseCache, _Denoised] = {}
        is_compatible = previous and previous.area.step == area.step and previous.mode == self.mode
        overlap = previous.area.region.intersect(area.region) if previous and is_compatible else None
        new_regions = list(_subtract_region(area.region, overlap)) if overlap else [area.region]
        for part, index in self._iterate_parts(new_regions, progress):
            self._original[index] = self._sampler.sample_original(part)
        if previous and overlap:
            target, source = (np.s_[:, *each.get_sample_slices(overlap)] for each in (area, previous.area))
            self._original[target] = previous._original[source]
            for cache, old in previous._denoised.items():
                new = self._denoised[cache] = _Denoised(create_stack(self._original), old.block_count)
                new.planes[target] = old.planes[source]
                for region in new_regions:
                    self._apply_blocks(cache, new, cache.blocks[: old.block_count], region, progress)

    @property
    def noisy(self) -> np.ndarray:
        """The original: linear (rows, columns, colours)."""
        return np.moveaxis(self._original, 0, 2)

    @property
    def mode(self) -> Settings:
        return self._sampler.mode

    def get_version(self, cache: DenoiseCache | None) -> int:
        """Return the number of applied blocks of `cache` that affect this region."""
        denoised = self._denoised.get(cache) if cache else None
        applied = cache.blocks[: denoised.block_count] if cache and denoised else []
        return len(self._get_affected(applied, self.area.region))

    def is_outdated(self, caches: Sequence[DenoiseCache], mode: Settings) -> bool:
        return mode != self.mode or any(
            len(self._get_affected(cache.blocks, self.area.region)) > self.get_version(cache) for cache in caches
        )

    def update(self, caches: Sequence[DenoiseCache], progress: Progress, mode: Settings | None = None) -> Layers:
        if mode and mode != self.mode:  # the old planes are displayed until the new ones are complete
            new = Layers(self.frame, self.area, progress, mode=mode).update(caches, progress)
            self._original, self._denoised, self._sampler = new._original, new._denoised, new._sampler
        old = self._denoised
        self._denoised = {cache: old.get(cache) or _Denoised(create_stack(self._original)) for cache in caches}
        for cache, denoised in self._denoised.items():
            blocks = cache.blocks[denoised.block_count :]
            self._apply_blocks(cache, denoised, blocks, self.area.region, progress)
            denoised.block_count += len(blocks)
        return self

    def render(self, settings: RenderSettings, progress: Progress, stride: int = 1) -> np.ndarray:
        """Return upright uint8 sRGB (height, width, 3). A `stride` above 1 skips samples, for a draft."""
        denoised = self._denoised.get(settings.cache) if settings.cache and settings.settings.strength else None
        original = self._original[:, ::stride, ::stride]
        image = np.empty((*original.shape[1:], 3), np.uint8)
        band_height = max(1, _BAND_SAMPLES // image.shape[1])
        for top in range(0, len(image), band_height):
            progress.report(top / len(image))
            rows = slice(top, top + band_height)
            mixed = scene = original[:, rows]
            if denoised:
                components = StackedComponents(denoised.planes[:, ::stride, ::stride][:, rows])
                # Sharpening is not noise, and would show the subject in the difference.
                amounts = replace(settings.settings, sharpen=0) if settings.removed else settings.settings
                mixed, scene = mix_components(components, self.frame, amounts), components.smooth
            if settings.removed:
                matrix = compute_srgb_matrix(self.frame, settings.develop_settings)
                difference = components.smooth + components.removed - mixed if denoised else mixed - scene
                image[rows] = _render_difference(np.moveaxis(difference, 0, 2), np.moveaxis(scene, 0, 2), matrix)
            else:
                image[rows] = develop(np.moveaxis(mixed, 0, 2), self.frame, settings.develop_settings)
        return apply_orientation(image, self.frame.orientation)

    def _get_affected(self, blocks: Sequence[Region], within: Region) -> list[Region]:
        """Return the parts of `within` that depend on each of `blocks`."""
        parts = (expand_region(block, self._sampler.radius, self.frame.bounds).intersect(within) for block in blocks)
        return [part for part in parts if part]

    def _apply_blocks(
        self, cache: DenoiseCache, denoised: _Denoised, blocks: Sequence[Region], within: Region, progress: Progress
    ) -> None:
        for part, index in self._iterate_parts(_merge_regions(self._get_affected(blocks, within)), progress):
            denoised.planes[index] = self._sampler.sample_stack(cache.denoised, part, self._original[index])

    def _iterate_parts(self, regions: Sequence[Region], progress: Progress) -> Iterator[tuple[SampledRegion, tuple]]:
        """Yield aligned parts that cover `regions`, each with its index into this object's planes."""
        for region in regions:
            for band in split_into_bands(region):
                progress.report(0)
                part = align_region(self.frame, band, self.area.step)
                yield part, np.s_[:, *self.area.get_sample_slices(part.region)]


def _render_difference(difference: np.ndarray, scene: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Render a linear `difference` around middle grey, at about twice its visible contrast on `scene`.

    A difference of developed images is biased: the tone curve and clipping at black shift the mean of noise, which
    would show the subject even if only noise was removed.
    """
    brightness = np.maximum(scene @ (matrix @ LUMINANCE), 0)
    slope = 255 / np.sqrt(brightness + _SHADOW_FLOOR)
    return np.rint((difference @ matrix) * slope[..., None] + _MIDDLE_GREY).clip(0, 255)


def _subtract_region(region: Region, hole: Region) -> Iterator[Region]:
    bottom, right = hole.top + hole.height, hole.left + hole.width
    strips = (
        region._replace(height=hole.top - region.top),
        region._replace(top=bottom, height=region.top + region.height - bottom),
        hole._replace(left=region.left, width=hole.left - region.left),
        hole._replace(left=right, width=region.left + region.width - right),
    )
    return (strip for strip in strips if strip.height and strip.width)


def _merge_regions(regions: list[Region]) -> list[Region]:
    """Return the bounding region if its area is at most 1.3 times the total of `regions`, else `regions`."""
    if len(regions) < 2:
        return regions
    top, left = min(each.top for each in regions), min(each.left for each in regions)
    height = max(each.top + each.height for each in regions) - top
    width = max(each.left + each.width for each in regions) - left
    dense = height * width <= 1.3 * sum(each.height * each.width for each in regions)
    return [Region(top, left, height, width)] if dense else regions
