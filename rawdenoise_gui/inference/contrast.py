"""Using floating point wherever a tile's detail and its noise do not fit 8 bits together."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from rawdenoise_gui.inference.defects import find_coordinates
from rawdenoise_gui.inference.tiling import expand_region, round_up, translate_region
from rawdenoise_gui.nets.network import Network
from rawdenoise_gui.raw.frame import Region

MAX_INT8_CONTRAST = 40.0  # sigmas between two pixels of one colour. Beyond it, saturation costs more than a sigma
DISTANCE = 6  # pixels between those two
MARGIN = 24  # pixels that saturated activations affect
CELLS_PER_PATCH = 4  # of `MARGIN` pixels, along each side
MAX_PATCH_FRACTION = 1 / 3  # of a tile's area, with their halos. With more, the whole tile is faster in floating point
MAX_FLOAT_PIXELS = 700_000  # at once. Floating-point activations take four times the memory


def run_by_contrast(
    run_int8: Callable[[Tensor], Tensor], run_float: Callable[[Tensor], Tensor], network: Network, tiles: Tensor
) -> Tensor:
    """Denoise stabilised (batch, channels, height, width) `tiles` with `network`'s two precisions."""
    bounds, patches = Region(0, 0, *tiles.shape[2:]), find_contrast_patches(tiles, network)
    halo = round_up(network.halo, network.multiple)
    padded = [expand_region(patch, halo, bounds) for patch in patches]
    if sum(each.height * each.width for each in padded) <= MAX_PATCH_FRACTION * bounds.height * bounds.width:
        result = run_int8(tiles)
    else:
        result, strip_count = torch.empty_like(tiles), math.ceil(bounds.height * bounds.width / MAX_FLOAT_PIXELS)
        patches = list(bounds.split_rows(round_up(bounds.height / strip_count, network.multiple)))
    for patch in patches:
        outer = expand_region(patch, halo, bounds)
        result[..., *patch.slices] = run_float(tiles[..., *outer.slices])[..., *translate_region(patch, outer).slices]
    return result


def find_contrast_patches(tiles: Tensor, network: Network) -> list[Region]:
    """Return the squares of a grid that hold or adjoin a contrast above `MAX_INT8_CONTRAST` in any of `tiles`."""
    distance, cell = round_up(DISTANCE, network.layout.period), round_up(MARGIN, network.multiple // 2)
    (height, width), size = tiles.shape[2:], CELLS_PER_PATCH * cell
    is_high = torch.zeros(1, -(-height // cell), -(-width // cell))
    for axis, length in ((2, height), (3, width)):
        if length > distance:
            difference = tiles.narrow(axis, distance, length - distance) - tiles.narrow(axis, 0, length - distance)
            if difference.abs_().max() > MAX_INT8_CONTRAST:
                rows, columns = find_coordinates(difference.amax((0, 1)) > MAX_INT8_CONTRAST)
                is_high[0, rows // cell, columns // cell] = 1
    is_high = functional.max_pool2d(functional.max_pool2d(is_high, 3, 1, 1), CELLS_PER_PATCH, ceil_mode=True)
    corners = (size * is_high[0].nonzero()).tolist()
    return [Region(top, left, min(size, height - top), min(size, width - left)) for top, left in corners]
