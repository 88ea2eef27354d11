"""Giving part of the removed noise back to a denoised frame, as the strength, grain and tone settings ask."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rawdenoise_gui.inference.luminance_noise import CELL_SIZE, LuminanceNoise, RegionLuminanceNoise
from rawdenoise_gui.inference.tiling import plan_tiles
from rawdenoise_gui.isp.levels import multiply_by_colour, subtract_black
from rawdenoise_gui.isp.parallel import map_parts
from rawdenoise_gui.raw.frame import Frame, Region
from rawdenoise_gui.settings import Settings

TILE_SIZE = 768  # pixels: small enough for the cache at any frame width. With smaller ones, threads contend for the GIL
_SHADOW_STOPS, _MIDDLE_STOPS, _HIGHLIGHT_STOPS = -6.5, -3.5, -1.5  # below white


class Terms(NamedTuple):
    """result = denoised * (1 + gain) + removed noise * removed_weight + neutral * offset. None is a term of 0."""

    gain: np.ndarray | None
    removed_weight: np.ndarray | float | None
    offset: np.ndarray | None


def compute_terms(frame: Frame, settings: Settings, noise: LuminanceNoise) -> Terms:
    """Return what `settings` add to a denoised region. Only the planes of `noise` that they need are accessed.

    Luminance noise returns as a gain, which keeps each pixel's hue and saturation. Added to all colours alike, it would
    mottle a saturated colour, whose weak primaries it dominates.
    """
    luminance: np.ndarray | float = settings.strength * settings.luminance
    colour = luminance if len(frame.colours) == 1 else settings.strength * settings.colour
    has_tones = bool(settings.shadows or settings.highlights)
    if not (has_tones or settings.grain or colour != luminance):
        return Terms(None, 1 - colour or None, None)
    scale: np.ndarray | float = 1.0
    if has_tones:
        stops = np.log2(noise.level) + (frame.baseline_exposure - _MIDDLE_STOPS)
        shift = settings.shadows * (stops / (_SHADOW_STOPS - _MIDDLE_STOPS)).clip(0, 1)
        shift += settings.highlights * (stops / (_HIGHLIGHT_STOPS - _MIDDLE_STOPS)).clip(0, 1)
        luminance, scale = luminance * (1 + np.minimum(shift, 0)), 1 - np.maximum(shift, 0)
    # The removed noise holds both kinds, so its weight returns luminance noise too. `excess` corrects that amount.
    excess = np.float32(scale * (colour - luminance))
    gain = noise.grain * (scale * luminance * settings.grain)
    if excess.max() > 0:
        gain += noise.luminance * np.maximum(excess, 0)
    gain /= noise.level
    offset = noise.luminance * np.minimum(excess, 0) if excess.min() < 0 else None
    return Terms(gain, scale * (1 - colour) if colour < 1 else None, offset)


def blend(noisy: Frame, denoised: Frame, settings: Settings) -> Frame:
    """Blend frames of one shape. Saturated pixels keep their values."""
    if settings.strength == 0:
        return noisy
    if settings.strength * settings.luminance * settings.colour == 1 and not (
        settings.grain or settings.shadows or settings.highlights
    ):
        return denoised
    result = np.empty(noisy.pixels.shape, np.float32)

    def blend_tile(tile: Region) -> None:
        terms = compute_terms(noisy, settings, RegionLuminanceNoise(noisy, denoised, tile))
        apply_terms(noisy, denoised, terms, tile, denoised.pixels[tile.slices], result[tile.slices])

    map_parts(blend_tile, split_into_tiles(noisy, TILE_SIZE))
    return replace(noisy, pixels=result)


def apply_terms(noisy: Frame, denoised: Frame, terms: Terms, region: Region, base: np.ndarray, out: np.ndarray) -> None:
    """Write `base`, which is shaped like `region` of the frames' pixels, plus `terms` to `out`."""
    source, smooth = noisy.pixels[region.slices], denoised.pixels[region.slices]

    def expand(plane: np.ndarray | float) -> np.ndarray:
        return np.asarray(plane, np.float32)[..., None] if source.ndim == 3 else np.asarray(plane, np.float32)

    if terms.gain is None:
        change = np.zeros(source.shape, np.float32)
    else:
        change = subtract_black(denoised, region)
        change *= expand(terms.gain)
    if terms.offset is not None:
        offset = np.broadcast_to(expand(terms.offset), source.shape).copy()
        multiply_by_colour(offset, noisy, region, noisy.neutral * noisy.value_range)
        change += offset
    if source.max() >= noisy.white:
        change[source >= noisy.white] = 0
    if terms.removed_weight is not None:
        change += (source - smooth) * expand(terms.removed_weight)
    np.add(base, change, out=out)


def split_into_tiles(frame: Frame, size: int) -> list[Region]:
    return [tile.core for tile in plan_tiles(*frame.bounds[2:], size, halo=0, multiple=CELL_SIZE)]
