"""Choosing tile and batch sizes that fit a device's memory, and retrying with smaller ones."""

import logging
import math
from collections.abc import Callable, Iterator

import torch

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.inference.device import CPU, get_free_memory, is_out_of_memory

CPU_TILE_SIZE, MIN_TILE_SIZE, MAX_GPU_TILE_SIZE = 1056, 192, 2112  # pixels
GPU_BYTES_PER_PIXEL = 200  # a generous estimate; if it is too low, the retry uses smaller tiles
MAX_GPU_BATCH_PIXELS = 32_000_000


def retry_out_of_memory[T](
    run: Callable[[torch.device, int, int], T], device: torch.device, cpu_tile_size: int, halo: int
) -> T:
    """Call `run(device, tile_size, batch_pixels)` with each of `list_tile_sizes`, then on the CPU, until it fits."""
    for candidate in dict.fromkeys([device, CPU]):
        for tile_size, batch_pixels in list_tile_sizes(candidate, cpu_tile_size, halo):
            try:
                return run(candidate, tile_size, batch_pixels)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                logging.getLogger(__name__).warning("Out of memory on %s with tiles of %d", candidate, tile_size)
    raise UserError("there is not enough free memory")


def list_tile_sizes(device: torch.device, cpu_tile_size: int, halo: int) -> Iterator[tuple[int, int]]:
    """Yield (tile size, pixels in a batch) by decreasing memory use. 0 pixels means one tile at a time."""
    size = cpu_tile_size
    if device.type != "cpu":
        pixels = min(get_free_memory(device) // 2 // GPU_BYTES_PER_PIXEL, MAX_GPU_BATCH_PIXELS)
        size = min(max(math.isqrt(pixels) - 2 * halo, MIN_TILE_SIZE), MAX_GPU_TILE_SIZE)
        yield size, pixels
    yield size, 0
    while (size := size // 2) >= MIN_TILE_SIZE:
        yield size, 0
