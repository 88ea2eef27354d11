"""Scenes and simulated pairs, for the evidence that has no reference: ordinary photos and dark frames."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
lazy from scipy import ndimage

from rawdenoise_gui.inference.denoiser import Denoiser
from rawdenoise_gui.isp.demosaic import interpolate, normalise_pixels
from rawdenoise_gui.learn.album.album import Album
from rawdenoise_gui.learn.album.photo import TILE_SIZE, Photo
from rawdenoise_gui.learn.pairs.fitted_noise import FittedNoise
from rawdenoise_gui.learn.pairs.pair import MASK_BLOCK, Pair, average_blocks, expand_colours
from rawdenoise_gui.learn.synthetic.rng import BatchRng
from rawdenoise_gui.learn.synthetic.textures import generate_textures
from rawdenoise_gui.noise.calibration import Calibration, Correction
from rawdenoise_gui.noise.profile import NoiseProfile
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.frame import Frame, Region, repeat_cell, sample_mosaic

HELD_OUT_STEP = 3  # every third photo's scene is kept for validation
SCENE_EXPOSURE = 0.5  # relative to the photo, which keeps the error of its denoising far below the simulated noise
MAX_CLIPPED_FRACTION = 0.04  # of a block whose noise is fitted
GRID_SHAPE = (3, 4)  # of the validation tiles
DARK_READ_NOISE = 3.0  # electrons: typical, since a dark frame does not show the gain
DARK_SCENE_WHITE = 30.0  # electrons


class AlbumPairs(NamedTuple):
    """Each `Pair` is a crop. None has a fixed pattern."""

    residuals: list[Pair]  # against their denoised selves, valid where they are flat
    training_scenes: list[Pair]  # only their references are meaningful
    validation_scenes: list[Pair]


def extract_album_pairs(album: Album, calibration: Calibration, denoiser: Denoiser, progress: Progress) -> AlbumPairs:
    """Denoise each photo's crops: what is removed samples the noise, and what is left becomes a scene."""
    residuals, scenes, central = [], [], album.central_photos
    for index, photo in enumerate(album.photos):
        progress.report(index / len(album.photos))
        scale = album.get_scale(photo)
        correction = Correction(calibration, float(photo in central), scale, scale * calibration.hot_values)
        pairs = [
            _denoise_crop(crop, photo, correction, denoiser)
            for crop in (photo.detail_crop, photo.shadow_crop)[: 1 + (photo in central)]
        ]
        residuals += pairs if photo in central else []
        scenes.append(_create_scene(pairs[0], album))
    return AlbumPairs(
        residuals, [each for index, each in enumerate(scenes) if index % HELD_OUT_STEP], scenes[::HELD_OUT_STEP]
    )


def simulate_album_pair(album: Album, scenes: Sequence[Pair], calibration: Calibration, noise: FittedNoise) -> Pair:
    """Return the album's first photo, with tiles replaced by `scenes` under the measured pattern and `noise`."""
    photo, rng = album.photos[0], BatchRng(1, torch.Generator().manual_seed(0))
    assert photo.frame
    frame, profile = photo.frame, replace(album.profile, correlation=photo.profile.correlation)
    if (banding := photo.profile.banding) and (columns := calibration.columns).any():
        # A model without calibration still finds this fraction of the pattern in each photo.
        fraction = np.float32(np.clip(banding.columns @ columns / (columns @ columns), 0, 1))
        profile = replace(profile, banding=replace(banding, rows=np.zeros(1, np.float32), columns=fraction * columns))
    correction = Correction(calibration, 1.0, 1.0, calibration.hot_values)
    pixels, reference, tiles = frame.pixels.copy(), np.zeros(frame.pixels.shape, np.float32), list(_plan_tiles(frame))
    for tile, scene in zip(tiles, cycle(scenes)):
        assert scene.reference_pixels is not None
        reference[tile.slices] = _fit_to_tile(scene.reference_pixels, tile, frame.period)
        crop = frame.extract_region(tile)
        gain, black = expand_colours(profile.gain, crop), repeat_cell(crop.black, crop.pixels.shape)
        electrons = torch.tensor(reference[tile.slices] * (crop.white - black) / gain, dtype=torch.float32)
        signal = noise.add_noise(electrons[None, None], rng)[0, 0].numpy() * gain + correction.compute_pattern(tile)
        pixels[tile.slices] = _record(signal, crop, profile)
    return _build_simulated_pair(replace(frame, pixels=pixels), profile, reference, tiles, photo.path)


def simulate_dark_pair(dark: Pair) -> Pair:
    """Return `dark`, whose noise and pattern are real, with faint textures and their shot noise added to tiles."""
    frame, rng = dark.noisy, np.random.default_rng(0)
    profile = replace(dark.profile, gain=dark.profile.read_noise / DARK_READ_NOISE, confidence=1.0)
    pixels, reference, tiles = frame.pixels.copy(), np.zeros(frame.pixels.shape, np.float32), list(_plan_tiles(frame))
    for tile, texture in zip(tiles, cycle(generate_textures(3, rng))):
        crop = frame.extract_region(tile)
        gain, black = expand_colours(profile.gain, crop), repeat_cell(crop.black, crop.pixels.shape)
        light = ndimage.gaussian_filter((texture[: tile.height, : tile.width].mean(2) / 255) ** 2.2, 1.5)
        electrons = DARK_SCENE_WHITE * light * expand_colours(frame.neutral, crop)
        reference[tile.slices] = electrons * gain / (crop.white - black)
        pixels[tile.slices] = _record(crop.pixels - black + gain * rng.poisson(electrons), crop, profile)
    return _build_simulated_pair(replace(frame, pixels=pixels), profile, reference, tiles, dark.path)


def list_closeups(album: Album) -> list[Pair]:
    """Return the photos that were kept whole, with no reference, and with their close-ups as validation tiles."""
    return [
        Pair(photo.frame, photo.profile, path=photo.path, validation_tiles=photo.closeups)
        for photo in album.photos
        if photo.frame
    ]


def _denoise_crop(crop: Frame, photo: Photo, correction: Correction, denoiser: Denoiser) -> Pair:
    pattern = correction.compute_pattern(Region(*crop.origin, *crop.pixels.shape))
    noisy = replace(crop, pixels=np.where(crop.pixels < crop.white, crop.pixels - pattern, crop.pixels))
    profile = correction.adapt_profile(denoiser.choose_profile(crop, photo.profile))
    denoised = denoiser.denoise(noisy, profile)
    pair, step = Pair(noisy, profile, normalise_pixels(denoised), path=photo.path), crop.period
    # Where there is texture, some of it is removed and some noise is left, so the residual is not the noise.
    scaled = denoised.pixels / pair.compute_sigma(denoised).mean()
    texture = average_blocks((scaled - np.roll(scaled, (step, step), (0, 1))) ** 2, MASK_BLOCK)
    is_unclipped = average_blocks(crop.pixels >= crop.white, MASK_BLOCK) == 0
    if profile.floor is not None:
        is_at_floor = crop.pixels <= repeat_cell(crop.black, crop.pixels.shape) + profile.floor
        is_unclipped &= average_blocks(is_at_floor, MASK_BLOCK) < MAX_CLIPPED_FRACTION
    return replace(pair, mask=is_unclipped & (texture <= max(np.quantile(texture, 0.3), 0.03)))


def _create_scene(pair: Pair, album: Album) -> Pair:
    """Halve the size of the denoised crop, which makes it as sharp as a lens does, and hides the denoiser's traces."""
    denoised = pair.get_reference(pair.noisy.bounds)
    colours = ndimage.gaussian_filter(interpolate(denoised, denoised.bounds), (1, 1, 0))[::2, ::2]
    reference = SCENE_EXPOSURE * sample_mosaic(colours, denoised.pattern).clip(0, 1)
    black = repeat_cell(denoised.black, reference.shape)
    frame = replace(
        denoised, pixels=reference * (denoised.white - black) + black, metadata=album.photos[0].sensor.metadata
    )
    mask = np.ones([size // MASK_BLOCK for size in reference.shape], bool)
    profile = replace(album.profile, correlation=pair.profile.correlation)
    return Pair(frame, profile, reference, path=pair.path, mask=mask, is_simulated=True)


def _plan_tiles(frame: Frame) -> Iterator[Region]:
    """Yield tiles that spread over the frame up to its edges, do not overlap, and start where the pattern does."""
    block = math.lcm(MASK_BLOCK, frame.period)
    size = min(TILE_SIZE, min(frame.pixels.shape) // 2) // block * block
    starts = (
        block * np.linspace(0, (length - size) // block, min(count, length // (size + block))).astype(int)
        for length, count in zip(frame.pixels.shape, GRID_SHAPE, strict=True)
    )
    return (Region(int(top), int(left), size, size) for top, left in product(*starts))


def _fit_to_tile(scene: np.ndarray, tile: Region, period: int) -> np.ndarray:
    """Crop or repeat a mosaic to the size of `tile`."""
    return repeat_cell(scene[: len(scene) // period * period, : scene.shape[1] // period * period], tile[2:])


def _record(signal: np.ndarray, crop: Frame, profile: NoiseProfile) -> np.ndarray:
    """Return the values that the camera would store for `signal` above black."""
    values = (signal.clip(min=profile.floor) + repeat_cell(crop.black, signal.shape)).clip(max=crop.white)
    return values if crop.pixels.dtype.kind == "f" else np.rint(values).clip(min=0)


def _build_simulated_pair(
    frame: Frame, profile: NoiseProfile, reference: np.ndarray, tiles: list[Region], path: Path
) -> Pair:
    mask = np.ones([size // MASK_BLOCK for size in reference.shape], bool)
    return Pair(frame, profile, reference, path=path, mask=mask, validation_tiles=tuple(tiles), is_simulated=True)
