"""Denoising one mosaic: stabilise, run the network tile by tile, invert, and correct the means."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.inference.augmentation import View
from rawdenoise_gui.inference.defects import repair_defects
from rawdenoise_gui.inference.device import allocate_tensor, download, lock_device, open_worker_pool, upload
from rawdenoise_gui.inference.mean_correction import BLOCK_SIZE, compute_mean_correction, compute_mean_errors
from rawdenoise_gui.inference.point_sources import restore_point_sources
from rawdenoise_gui.inference.runner import Runner
from rawdenoise_gui.inference.tiling import Tile, batch_tiles, plan_tiles, reflect_indices, round_up, translate_region
from rawdenoise_gui.memory import release_free_memory
from rawdenoise_gui.noise.profile import NoiseProfile
from rawdenoise_gui.noise.stabilise import stabilise, unstabilise
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.frame import Frame, FrameKind, Region, repeat_cell

MAX_WORKERS = 8  # each holds a tile's activations; further cores work inside each tile
FLOAT_TILE_FACTOR = 0.75  # Floating-point activations take four times the memory of int8 ones.
RELEASE_INTERVAL = 8  # batches between calls of `release_free_memory`; a block of the preview has fewer


class _Source(NamedTuple):
    """pixels = electrons * gain + offset, without banding."""

    electrons: torch.Tensor  # (channels, height, width)
    gain: torch.Tensor | float
    offset: torch.Tensor | float


class MosaicJob:
    """Fills `output`: the mosaic, padded so that it starts where the layout's pattern does and ends on a block."""

    def __init__(self, frame: Frame, profile: NoiseProfile, runner: Runner, views: Sequence[View]) -> None:
        self.frame, self.profile, self.runner, self.layout = frame, profile, runner, runner.network.layout
        self.multiple = math.lcm(runner.network.multiple, BLOCK_SIZE)
        top, left = self.layout.phase(frame.pattern) or (0, 0)
        self.image_region = Region(top, left, *frame.pixels.shape[:2])
        height, width = (round_up(end.stop, self.multiple) for end in self.image_region.slices)

        colours = np.arange(3) if self.layout.channel_count > 1 else np.unique(frame.pattern)
        self.gains = profile.gain[colours].astype(np.float32)
        self.clipped = profile.clipped_black
        # Networks are trained on clipping at zero only, so the floor is shifted to zero.
        floor, read_noise = profile.floor or 0.0, profile.read_noise_electrons
        self.read_noise = math.sqrt(max(read_noise**2 + floor / self.gains.mean(), read_noise**2 / 4))
        self.offset = np.roll(np.atleast_3d(frame.black) + np.float32(floor), (top, left), (0, 1))
        with lock_device(runner.device):
            self.output = allocate_tensor((height, width, self.layout.channel_count), runner.device)
            block_counts = height // BLOCK_SIZE, width // BLOCK_SIZE
            self.errors = allocate_tensor((2, self.layout.colour_count, *block_counts), runner.device)
            self.run_network = runner.prepare(self.read_noise, self.clipped, profile.correlation, views)

    def run(self, tile_size: int, batch_pixels: int, progress: Progress) -> np.ndarray:
        """Return float32 in the frame's shape and units. Tile cores are about `tile_size` pixels wide at most."""
        device = self.runner.device
        height, width, _ = self.output.shape
        if device.type == "cpu":
            tile_size = tile_size if self.runner.uses_int8 else int(FLOAT_TILE_FACTOR * tile_size)
            # At least two tiles for any thread count, on which the result must not depend.
            tile_size = min(tile_size, max(height, width) // 2 + self.multiple)
        halo = round_up(self.runner.network.halo, self.runner.network.multiple)
        batches = batch_tiles(plan_tiles(height, width, tile_size, halo, self.multiple), batch_pixels)
        progress.report(0)
        with open_worker_pool(device, min(len(batches), MAX_WORKERS)) as pool:
            for done, _ in enumerate(pool.map(self._denoise_tiles, batches), 1):
                progress.report(done / len(batches))
                if done % RELEASE_INTERVAL == 0 and device.type == "cpu":
                    release_free_memory()
            result = pool.submit(self._correct_means).result()[self.image_region.slices]
        result = result if self.frame.kind is FrameKind.LINEAR else result[..., 0]
        self._restore_saturated(result)
        return result

    @torch.inference_mode()
    def _denoise_tiles(self, tiles: list[Tile]) -> None:
        device = self.runner.device
        with lock_device(device):
            sources = [self._load_electrons(tile.padded) for tile in tiles]
            stabilised = torch.stack([stabilise(source.electrons, self.read_noise) for source in sources])
            for channel in stabilised.flatten(0, 1):
                repair_defects(channel, self.layout.period)
            results = unstabilise(self.run_network(stabilised), self.read_noise)
            for tile, (source, gain, offset), result in zip(tiles, sources, results, strict=True):
                if self.profile.confidence < 1:
                    result.lerp_(source, 1 - self.profile.confidence)
                if len(result) == 1:
                    restore_point_sources(source[0], result[0], self.read_noise, self.layout)
                core = (..., *translate_region(tile.core, tile.padded).slices)
                errors = compute_mean_errors(source[core], result[core], self.read_noise, self.clipped, self.layout)
                if not errors.isfinite().all():
                    raise UserError(f"the model gave no valid result on the {device.type} device")
                self.errors[(..., *Region(*(edge // BLOCK_SIZE for edge in tile.core)).slices)] = errors
                self.output[tile.core.slices] = result.mul_(gain).add_(offset)[core].permute(1, 2, 0)

    def _load_electrons(self, region: Region) -> _Source:
        """Convert the source pixels under `region` of `output`, with reflection outside the frame."""
        pixels, device = np.atleast_3d(self.frame.pixels), self.runner.device
        top, left, height, width = translate_region(region, self.image_region)
        rows = reflect_indices(top, height, pixels.shape[0], self.layout.period)
        columns = reflect_indices(left, width, pixels.shape[1], self.layout.period)
        values = pixels[rows, columns.min() : columns.max() + 1]
        if left < 0 or left + width > pixels.shape[1]:
            values = values.take(columns - columns.min(), 1)
        # Every tile starts where the pattern does, but a black level may repeat over a wider cell.
        offset = _expand_cell(self.offset, region, device)
        gain = _expand_cell(self.gains[self.layout.colour_indices.transpose(1, 2, 0)], region, device)
        electrons = upload(values, device).permute(2, 0, 1).contiguous().sub_(offset)
        rows, columns = rows + self.frame.origin[0], columns + self.frame.origin[1]
        if self.profile.banding:
            for offsets in self.profile.sample_banding(rows, columns):
                electrons.sub_(upload(offsets, device))
        if self.profile.lift:
            gain = gain * upload(self.profile.lift.sample(rows, columns), device)
        return _Source(electrons.div_(gain), gain, offset)

    @torch.inference_mode()
    def _correct_means(self) -> np.ndarray:
        device, period, (_, width, channel_count) = self.runner.device, self.layout.period, self.output.shape
        with lock_device(device):
            correction = compute_mean_correction(self.errors) * upload(self.gains, device)[:, None, None]
            if self.profile.lift:
                corner = np.subtract(self.frame.origin, self.image_region[:2])
                centres = (
                    start + BLOCK_SIZE * (np.arange(n) + 0.5)
                    for start, n in zip(corner, correction.shape[1:], strict=True)
                )
                correction *= upload(self.profile.lift.sample(*centres), device)
            for phase, colours in enumerate(
                repeat_cell(self.layout.colour_indices.transpose(1, 2, 0), (period, width))
            ):
                indices = colours * correction.shape[2] + np.arange(width)[:, None] // BLOCK_SIZE
                lines = (
                    correction.transpose(0, 1).flatten(1).index_select(1, torch.from_numpy(indices.ravel()).to(device))
                )
                self.output.view(len(lines), -1, period, width * channel_count)[:, :, phase].add_(lines[:, None])
            return download(self.output)

    def _restore_saturated(self, result: np.ndarray) -> None:
        """Copy saturated source pixels into `result`, except stuck ones."""
        white = self.frame.white
        bright = (white + float(self.frame.black.max())) / 2  # a repaired stuck pixel is below this
        for top in range(0, len(result), 32):
            source, band = self.frame.pixels[top : top + 32], result[top : top + 32]
            if source.max() >= white:
                np.copyto(band, source, where=(source >= white) & (band > bright))  # floats may go far beyond white


def _expand_cell(cell: np.ndarray, region: Region, device: torch.device) -> torch.Tensor | float:
    """Lay a (height, width, channels) `cell` over `region`, and return (channels, height, width), or its one value."""
    if not np.ptp(cell):
        return float(cell.flat[0])
    shifted = np.roll(cell, (-region.top, -region.left), (0, 1))
    return torch.from_numpy(repeat_cell(shifted, (region.height, region.width))).to(device).permute(2, 0, 1)
