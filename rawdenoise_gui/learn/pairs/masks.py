"""The masks of a pair: its valid blocks, and the tiles that are held out for validation."""

from dataclasses import replace

import numpy as np
lazy from scipy import ndimage

from rawdenoise_gui.isp.demosaic import compute_block_means
from rawdenoise_gui.learn.pairs.pair import MASK_BLOCK, Pair, average_blocks, expand_colours
from rawdenoise_gui.raw.frame import Region

MAX_VALIDATION_TILES = 16  # in all scenes together
VALIDATION_FRACTION = 0.15
MAX_FULLY_COMPARED_PIXELS = 8_000_000


def find_usable_blocks(pair: Pair, overlap: Region) -> np.ndarray:
    """Return the mask of blocks in `overlap` whose reference is unsaturated and differs by noise alone."""
    assert pair.reference_pixels is not None
    rows, black_error = [], _estimate_black_error(pair)
    # The top quarter of each block is enough in a large frame, where anything that moves spans many rows.
    row_count = MASK_BLOCK // 4 if pair.noisy.pixels.size > MAX_FULLY_COMPARED_PIXELS else MASK_BLOCK
    block_count = pair.noisy.bounds.width // MASK_BLOCK
    for strip in pair.noisy.bounds._replace(width=block_count * MASK_BLOCK).split_rows(MASK_BLOCK):
        if strip.height == MASK_BLOCK:
            reference = pair.get_reference(region := strip._replace(height=row_count))
            error = pair.noisy.pixels[region.slices] - reference.pixels - expand_colours(black_error, reference)
            error = (error / pair.compute_sigma(reference)).clip(-5, 5)
            means = (each.mean(0).reshape(block_count, -1).mean(1) for each in (error, error**2))
            rows.append([*means, pair.reference_pixels[strip.slices].max(0).reshape(block_count, -1).max(1) > 0.97])
    mean, square, saturated = np.swapaxes(rows, 0, 1)
    variance = square - mean**2
    # A low quantile tolerates a wrong noise estimate. Clip it, in case the whole scene moved.
    baseline = np.clip(np.quantile(variance, 0.4), 0.8, 2.5)
    moved = (variance > 2.2 * baseline) | (abs(mean) > 1.2 * baseline**0.5)
    inside = np.zeros(mean.shape, bool)
    inside[tuple(slice(-(-axis.start // MASK_BLOCK), axis.stop // MASK_BLOCK) for axis in overlap.slices)] = True
    return inside & (saturated == 0) & ~ndimage.binary_dilation(moved)


def _estimate_black_error(pair: Pair) -> np.ndarray:
    """Return each colour's approximate offset, so that it is not detected as motion. Calibration removes it."""
    step = max(5, pair.noisy.bounds.height // MASK_BLOCK // 12)
    strips = [strip for strip in pair.noisy.bounds.split_rows(MASK_BLOCK)[::step] if strip.height == MASK_BLOCK]
    frames = ((pair.noisy.extract_region(strip), pair.get_reference(strip)) for strip in strips)
    errors = [compute_block_means(a, MASK_BLOCK) - compute_block_means(b, MASK_BLOCK) for a, b in frames]
    return np.median(errors, (0, 1, 2)) * np.float32(pair.noisy.value_range)


def hold_out_tiles(pairs: list[Pair], scene_count: int) -> list[Pair]:
    """Exclude tiles of one scene from training, and assign each to one of `pairs` for validation."""
    if not pairs:
        return []
    usable = np.mean([pair.mask for pair in pairs], 0)
    size = 8 if min(usable.shape) >= 32 else 4
    fractions = average_blocks(usable, size)
    count = max(1, min(MAX_VALIDATION_TILES // scene_count, round(VALIDATION_FRACTION * fractions.size)))
    # Choose randomly among tiles that are at least 90% usable.
    priority = np.minimum(fractions, 0.9) + 0.05 * np.random.default_rng(0).random(fractions.shape)
    corners = np.column_stack(np.unravel_index(np.argsort(-priority, None)[:count], fractions.shape)) * size
    training_blocks = np.ones(usable.shape, bool)
    for top, left in corners:
        training_blocks[top : top + size, left : left + size] = False
    tiles = [Region(*(int(blocks) * MASK_BLOCK for blocks in (top, left, size, size))) for top, left in corners]
    pairs = [replace(pair, training_blocks=training_blocks) for pair in pairs]
    return [replace(pair, validation_tiles=tuple(tiles[index :: len(pairs)])) for index, pair in enumerate(pairs)]
