"""The grid of small blocks on which frames are compared, and conversions between its maps and pixels."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from rawdenoise_gui.burst.filters import sample_grid
from rawdenoise_gui.inference.device import CPU, CPU_CORES, allocate_tensor, open_worker_pool
from rawdenoise_gui.inference.tiling import plan_tiles, reflect_indices, round_up
from rawdenoise_gui.noise.profile import NoiseProfile
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.frame import Frame, Region, repeat_cell

MIN_BLOCK_SIZE = 4  # pixels
TILE_SIZE = 320  # pixels; small enough for the cache
MAX_WORKERS = 4  # more only wait for the GIL


class BlockGrid:
    """An image is (channels, height, width), padded to whole blocks. A map is (colours or 1, rows, columns)."""

    def __init__(self, frame: Frame) -> None:
        height, width, channel_count = np.atleast_3d(frame.pixels).shape
        self.period = frame.period
        self.block_size = size = round_up(MIN_BLOCK_SIZE, frame.period)
        self.image_shape = (channel_count, round_up(height, size), round_up(width, size))
        self.map_shape = (self.image_shape[1] // size, self.image_shape[2] // size)
        self.centres = [(torch.arange(count) + 0.5) * size - 0.5 for count in self.map_shape]
        # One block's indices into `frame.colours`: (channels, size, size).
        self.colours = (
            repeat_cell(frame.pattern.astype(np.int64), (size, size)) + np.arange(channel_count)[:, None, None]
        )
        masks = torch.from_numpy(self.colours == np.arange(len(frame.colours))[:, None, None, None]).float()
        self.sample_counts = masks.sum((1, 2, 3))[:, None, None]
        self._averaging = masks / self.sample_counts[..., None]

    def map_tiles(self, function: Callable[[Region], object], progress: Progress) -> None:
        """Call `function` on worker threads, for tiles of whole blocks that cover an image."""
        tiles = [tile.core for tile in plan_tiles(*self.image_shape[1:], TILE_SIZE, 0, self.block_size)]
        with open_worker_pool(CPU, min(CPU_CORES, MAX_WORKERS)) as pool:
            for index, _ in enumerate(pool.map(function, tiles), 1):
                progress.report(index / len(tiles))

    def load_image(self, frame: Frame, profile: NoiseProfile, progress: Progress) -> tuple[Tensor, Tensor]:
        """Return `frame` without its black level and its banding, and the map of its means."""
        pixels, black = np.atleast_3d(frame.pixels), np.atleast_3d(frame.black)
        image, means = allocate_tensor(self.image_shape, CPU), torch.empty(len(frame.colours), *self.map_shape)

        def load_tile(tile: Region) -> None:
            rows = reflect_indices(tile.top, tile.height, pixels.shape[0], self.period)
            columns = reflect_indices(tile.left, tile.width, pixels.shape[1], self.period)
            values = pixels[rows, columns.min() : columns.max() + 1].take(columns - columns.min(), 1).astype(np.float32)
            values -= black.take(columns % black.shape[1], 1).take(rows % black.shape[0], 0)
            for offsets in profile.sample_banding(rows + frame.origin[0], columns + frame.origin[1]):
                values -= offsets[..., None]
            image[:, *tile.slices] = torch.from_numpy(values).permute(2, 0, 1)
            means[self.get_block_slices(tile)] = self.compute_means(image[:, *tile.slices])

        self.map_tiles(load_tile, progress)
        return image, means

    def compute_means(self, image: Tensor) -> Tensor:
        """Return the map of each colour's mean, for an image or a tile."""
        blocks = image.unflatten(2, (-1, self.block_size)).unflatten(1, (-1, self.block_size))
        return torch.einsum("nrycx,knyx->krc", blocks, self._averaging)

    def expand_map(self, values: Tensor, tile: Region) -> Tensor:
        """Interpolate a map at the pixels of `tile`. With a value for each colour, each pixel gets its own."""
        expanded = sample_grid(values, self.block_size, *self.get_coordinates(tile))
        return expanded if len(values) == 1 else expanded.gather(0, self.get_colour_indices(tile))

    def get_colour_indices(self, region: Region) -> Tensor:
        rows, columns = (coordinates.numpy() % self.block_size for coordinates in self.get_coordinates(region))
        return torch.from_numpy(self.colours.take(columns, 2).take(rows, 1))

    def get_block_slices(self, tile: Region) -> tuple[slice, slice, slice]:
        return slice(None), *Region(*(edge // self.block_size for edge in tile)).slices

    @staticmethod
    def get_coordinates(region: Region) -> tuple[Tensor, Tensor]:
        rows, columns = (torch.arange(extent.start, extent.stop) for extent in region.slices)
        return rows, columns
