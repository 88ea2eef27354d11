"""Comparing an aligned frame with the base frame, block by block: its exposure, and how far it can be trusted.

Maps are (colours or 1, rows, columns), in the base frame's units above black.
"""

import math

import torch
from torch import Tensor

from rawdenoise_gui.burst.filters import blur_box, compute_quantile, erode_map, pool_blocks, sample_grid

FLICKER_POOLING = 4  # blocks
FLICKER_WINDOWS = ((9, 25), (1, 41))  # in pooled blocks. A rolling shutter turns flicker into bands along the rows
SCENE_SIZE = 48  # values across the shorter side, when whole scenes are compared
MIN_OVERLAP = 0.25
THRESHOLD = 3.0  # standard deviations of a statistic's noise, above which a difference is real
STEEPNESS = 4.0  # of the weight's fall above the threshold


def fit_exposure(base: Tensor, other: Tensor, variance: Tensor, is_valid: Tensor) -> tuple[Tensor, Tensor]:
    """Return the factors that bring `other` to the brightness of `base`: for each colour, and for each block.

    `variance` is that of their difference.
    """
    shape = base.shape[1:]
    base, other = pool_blocks(base, FLICKER_POOLING), pool_blocks(other, FLICKER_POOLING)
    variance = pool_blocks(variance, FLICKER_POOLING) / FLICKER_POOLING**2
    is_valid = pool_blocks(is_valid.float(), FLICKER_POOLING) > 0.999
    level = (base + other) / 2
    is_bright = is_valid & (level > 3 * variance.sqrt())
    ratios = [
        compute_quantile(first[mask] / second[mask].clamp(min=1e-6), 0.5) if mask.sum() > 20 else 1.0
        for first, second, mask in zip(base, other, is_bright, strict=True)
    ]
    colour_factors = torch.tensor(ratios).clamp(1 / 16, 16)[:, None, None]
    other, factors = other * colour_factors, torch.ones_like(base[:1])
    for window in (FLICKER_WINDOWS[0], *FLICKER_WINDOWS):
        difference, level = base - other * factors, (base + other * factors) / 2
        # The cap on the signal-to-noise ratio keeps highlights from outvoting the rest. Outliers have moved.
        weight = (
            is_valid / (variance + (0.02 * level) ** 2) / (1 + difference**2 / (9 * variance + (0.1 * level) ** 2)) ** 2
        )
        moments = torch.stack([(weight * level * difference).sum(0), (weight * level**2).sum(0)])
        numerator, precision = blur_box(moments, *window) * math.prod(window) + 1e-9
        step = numerator / precision
        # Without flicker the steps are noise, and applying them would copy the base frame's noise into the merge.
        significance = compute_quantile(step**2 * precision, 0.5) / 0.455
        prior_variance = max(significance - 2.5, 0) / compute_quantile(precision, 0.5)
        factors = factors * (1 + (numerator * prior_variance / (precision * prior_variance + 1)).clamp(-0.5, 0.5))
    return colour_factors, sample_grid(factors, FLICKER_POOLING, *map(torch.arange, shape))


def compute_weight(
    difference: Tensor, variance: Tensor, energy: Tensor, block_pixels: int, is_valid: Tensor, max_excess: float
) -> Tensor:
    """Return 1 where two images differ by noise alone, falling smoothly to 0 where they differ by more.

    `difference` is that of the blocks' means, which noise gives `variance`. `energy` is the mean squared difference of
    a block's `block_pixels` samples, relative to their noise. Noise that is correlated or misjudged can raise the
    statistics everywhere, and is discounted up to the factor `max_excess`.
    """
    if not is_valid.any():
        return is_valid.float()
    colour_count = len(difference)
    z_score = difference * variance.rsqrt() * is_valid
    # (statistic, degrees of freedom, limit of its discount). Coarse scales find ghosts that are fainter than the noise.
    statistics = [(blur_box(energy.where(is_valid, 1), 3), 5.4 * block_pixels, 1.3)]
    for size, window, sample_count in ((1, 3, 9), (1, 7, 49), (3, 7, 10), (7, 7, 2.5)):
        smooth = blur_box(z_score, size) * size if size > 1 else z_score
        statistics.append((blur_box(smooth.square().mean(0, True), window), sample_count * colour_count, max_excess))
    excess = torch.zeros_like(energy)
    for statistic, degrees, limit in statistics:
        # The cube root of a chi-squared variable is nearly normal (Wilson and Hilferty).
        spread = math.sqrt(2 / (9 * degrees))
        lower, threshold = ((1 - spread**2 + sigmas * spread) ** 3 for sigmas in (-0.524, THRESHOLD))
        scale = min(max(compute_quantile(statistic[is_valid], 0.3) / lower, 0.8), limit)
        excess = torch.maximum(excess, statistic / (scale * max(threshold, 1.25)) - 1)
    weight = is_valid / (1 + STEEPNESS * excess) ** 2
    return blur_box(erode_map(weight), 3)


def measure_mismatch(base: Tensor, other: Tensor, variance: Tensor, is_valid: Tensor) -> float:
    """Return about 0 if the maps show the same scene or no detail at all, and about 1 if they are unrelated."""
    size = max(min(base.shape[1:]) // SCENE_SIZE, 1)
    coverage = pool_blocks(is_valid.float(), size) > 0.999
    if coverage.float().mean() < MIN_OVERLAP:
        return 1.0
    first, second = (pool_blocks(each.mean(0, True), size) for each in (base, other))
    first, second = (each - blur_box(each, 5) for each in (first, second))
    noise = 3 * pool_blocks(variance.mean(0, True), size) / (size**2 * len(base))
    # Each area has an equal vote, whatever its contrast, so that one bright subject that moves does not decide.
    difference, energy = blur_box(torch.cat([(first - second) ** 2, first**2 + second**2]), 5)
    detail = (1 - noise / energy.clamp(min=1e-12)).clamp(min=0) * coverage
    return float((detail * difference / energy.clamp(min=1e-12)).sum() / (detail.sum() + 0.05 * coverage.sum()))
