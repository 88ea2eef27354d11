"""The steps from a source frame to a result, assembled here for the preview, batches, the wizard and `evaluate`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from rawdenoise_gui.inference.blend import Terms, apply_terms, blend, split_into_tiles
from rawdenoise_gui.inference.components import Interpolator, RegionComponents, mix_components
from rawdenoise_gui.inference.noise_estimate import estimate_noise
from rawdenoise_gui.isp.demosaic import interpolate_planes
from rawdenoise_gui.isp.filters import clip_negatives
from rawdenoise_gui.isp.lens import apply_gains, find_source_region, warp_planes
from rawdenoise_gui.isp.parallel import MAX_WORKER_COUNT, map_parts
from rawdenoise_gui.noise.profile import NoiseProfile
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.frame import Frame, FrameKind, Region
from rawdenoise_gui.raw.lens_profile import LensProfile, read_lens_profile
from rawdenoise_gui.raw.linear_frame import create_linear_frame
from rawdenoise_gui.settings import Settings
lazy from rawdenoise_gui.inference.demosaicing import has_demosaicer, run_demosaicer
lazy from rawdenoise_gui.inference.device import CPU, CPU_CORES, open_worker_pool
lazy from rawdenoise_gui.inference.ensemble import Ensemble

TILE_SIZE = 720  # pixels
_DENOISING_FRACTION = 0.55  # of the time, if the result is demosaiced


def run_pipeline(
    frame: Frame,
    ensemble: Ensemble | None,
    progress: Progress | None = None,
    *,
    profile: NoiseProfile | None = None,
    region: Region | None = None,
    settings: Settings | None = None,
) -> Frame:
    """Return what `settings.format` stores: a frame like the source for "dng", and otherwise a demosaiced one.

    Without `settings`, return `frame`, or only its `region`, as float32 denoised at full strength. Strength 0 runs no
    network and needs no `ensemble`. `profile` is the noise of the whole frame, and is estimated if None.
    Raises `Cancelled` when `progress` is cancelled.
    """
    progress, denoised = progress or Progress(), frame
    fraction = _DENOISING_FRACTION if settings and is_demosaiced(frame, settings) else 1
    if settings is None or settings.strength:
        assert ensemble
        denoised = ensemble.denoise(frame, profile or estimate_noise(frame), progress.subrange(0, fraction), region)
    if settings is None:
        return denoised
    if region:
        raise ValueError(f"settings apply to a whole frame, got the region {region}")
    if is_demosaiced(frame, settings):
        return _create_demosaiced_result(frame, denoised, settings, progress.subrange(fraction, 1))
    result = blend(frame, denoised, settings)
    if settings.strength and settings.sharpening:
        result = replace(result, pixels=result.pixels.copy()) if result is denoised else result
        _sharpen_in_place(result, frame, denoised, settings.sharpening, progress.subrange(1, 1))
    if settings.format == "linear-dng" and frame.kind is FrameKind.MOSAIC:
        warning = "the result stays a mosaic, because editors read no linear DNG of this sensor's colours"
        return replace(result, warnings=(*result.warnings, warning))
    return result


def is_demosaiced(frame: Frame, settings: Settings) -> bool:
    """Return whether the result is rendered here, rather than left in the source's form for an editor."""
    if settings.format == "linear-dng":
        return frame.kind is FrameKind.MOSAIC and frame.colours == "RGB"
    return not settings.is_dng


def choose_interpolator(frame: Frame, settings: Settings) -> Interpolator:
    """The networks are trained on denoised mosaics, so strength 0 gets a conventional method."""
    if settings.strength and is_demosaiced(frame, settings) and has_demosaicer(frame):
        return partial(run_demosaicer, device=settings.device)
    return interpolate_planes


def choose_lens_profile(frame: Frame, settings: Settings) -> LensProfile | None:
    """A DNG keeps its corrections as metadata."""
    return read_lens_profile(frame) if settings.lens_corrections and not settings.is_dng else None


def render_corrected(
    render: Callable[[Region], np.ndarray],
    colours: Sequence[int],
    frame: Frame,
    lens: LensProfile | None,
    region: Region,
    step: int = 1,
    multiple: int = 1,
) -> np.ndarray:
    """Return the planes of `region` after the frame's gain maps and the corrections of `lens`.

    `render` returns new planes for a region whose edges are multiples of `multiple`, with one sample for every `step`
    pixels. The first planes have `colours`, as indices. Any others are only warped, like green.
    """
    warp = lens.warp if lens else None
    source = find_source_region(warp, region, frame.bounds, step, multiple) if warp else region
    planes = render(source)
    apply_gains(planes[: len(colours)], colours, frame, lens.vignetting if lens else None, source, step)
    return (
        warp_planes(planes, [*colours, *[1] * (len(planes) - len(colours))], warp, source, region, step)
        if warp
        else planes
    )


def _create_demosaiced_result(noisy: Frame, denoised: Frame, settings: Settings, progress: Progress) -> Frame:
    is_integer = settings.is_dng and not noisy.passthrough.float_scale  # as stored, in half the memory
    result = create_linear_frame(noisy, np.uint16 if is_integer else np.float32)
    if not settings.is_dng:
        planar = np.empty((len(noisy.colours), *noisy.bounds[2:]), np.float32)  # tiles and `develop` work on planes
        result = replace(result, pixels=np.moveaxis(planar, 0, 2), gain_maps=(), warnings=noisy.warnings)
    shaded = replace(noisy, gain_maps=tuple(each for each in noisy.gain_maps if each not in result.gain_maps))
    interpolate, lens = choose_interpolator(noisy, settings), choose_lens_profile(noisy, settings)

    def render(region: Region) -> np.ndarray:
        components = RegionComponents(noisy, denoised, region, interpolate)
        planes = mix_components(components, noisy, settings) if settings.strength else components.smooth
        components.restore_saturation(planes)
        return planes

    def fill_tile(tile: Region) -> None:
        planes = render_corrected(render, range(len(noisy.colours)), shaded, lens, tile)
        for colour, plane in enumerate(planes):
            out, white = result.pixels[*tile.slices, colour], np.float32(result.white)
            if is_integer:
                values = clip_negatives(plane) * white
                out[...] = np.rint(np.minimum(values, white, out=values), out=values)
            else:
                np.multiply(clip_negatives(plane) if settings.is_dng else plane, white, out=out)

    tiles, pool = split_into_tiles(noisy, TILE_SIZE), None
    if settings.strength or lens:  # torch's threads share the cores with the pool's
        pool = open_worker_pool(CPU, min(CPU_CORES, MAX_WORKER_COUNT, len(tiles)))
    map_parts(fill_tile, tiles, progress, pool)
    return result


def _sharpen_in_place(result: Frame, noisy: Frame, denoised: Frame, amount: float, progress: Progress) -> None:
    def sharpen_tile(tile: Region) -> None:
        gain = amount * RegionComponents(noisy, denoised, tile, interpolate_planes).sharpening
        pixels = result.pixels[tile.slices]
        apply_terms(noisy, denoised, Terms(gain, None, None), tile, pixels, pixels)

    map_parts(sharpen_tile, split_into_tiles(noisy, TILE_SIZE), progress)
