"""Splitting an image into overlapping tiles."""

import math
from collections import defaultdict
from itertools import product
from typing import NamedTuple

import numpy as np

from rawdenoise_gui.raw.frame import Region


class Tile(NamedTuple):
    core: Region  # the part whose result is kept
    padded: Region  # the core and its halo


def round_up(value: float, multiple: int) -> int:
    return math.ceil(value / multiple) * multiple


def plan_tiles(height: int, width: int, tile_size: int, halo: int, multiple: int) -> list[Tile]:
    """Return tiles with cores of nearly equal size, about `tile_size` pixels at most, aligned to `multiple`."""
    bounds = Region(0, 0, height, width)
    ranges = [_split_length(length, tile_size, multiple) for length in (height, width)]
    cores = [Region(top, left, rows, columns) for (top, rows), (left, columns) in product(*ranges)]
    return [Tile(core, expand_region(core, halo, bounds)) for core in cores]


def batch_tiles(tiles: list[Tile], pixels: int) -> list[list[Tile]]:
    """Group tiles of equal size into batches of at most `pixels` pixels, and of at least one tile."""
    groups = defaultdict(list)
    for tile in tiles:
        groups[tile.padded.height, tile.padded.width].append(tile)
    batches = []
    for (height, width), group in groups.items():
        count = max(pixels // (height * width), 1)
        batches += [group[first : first + count] for first in range(0, len(group), count)]
    return batches


def expand_region(region: Region, margin: int, limits: Region, multiple: int = 1) -> Region:
    """Expand `region` by `margin` pixels, align its origin to `multiple`, and clip it to `limits`."""
    top = max((region.top - margin) // multiple * multiple, limits.top)
    left = max((region.left - margin) // multiple * multiple, limits.left)
    bottom = min(region.top + region.height + margin, limits.top + limits.height)
    right = min(region.left + region.width + margin, limits.left + limits.width)
    return Region(top, left, bottom - top, right - left)


def translate_region(region: Region, outer: Region) -> Region:
    """Return `region` in coordinates relative to the origin of `outer`."""
    return region._replace(top=region.top - outer.top, left=region.left - outer.left)


def reflect_indices(start: int, count: int, length: int, period: int) -> np.ndarray:
    """Return `count` indices from `start`. Those outside `range(length)` reflect onto pixels of the same colour."""
    indices = np.arange(start, start + count)
    folded = np.abs(length - 1 - np.abs(length - 1 - np.abs(indices))) % length
    folded += (indices - folded) % period
    return np.where(folded < length, folded, folded - period).clip(0, length - 1)


def _split_length(length: int, tile_size: int, multiple: int) -> list[tuple[int, int]]:
    size = round_up(length / math.ceil(length / tile_size), multiple)
    return [(start, min(size, length - start)) for start in range(0, length, size)]
