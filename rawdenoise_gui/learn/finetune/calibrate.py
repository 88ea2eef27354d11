"""Measuring a body's fixed pattern from dark frames, and from the residuals of pairs."""

from dataclasses import replace

import numpy as np

from rawdenoise_gui.isp.demosaic import compute_block_means
from rawdenoise_gui.learn.pairs.pair import MASK_BLOCK, Pair, average_blocks
from rawdenoise_gui.noise.calibration import (
    MAX_HOT_PIXELS,
    Calibration,
    build_shading_basis,
    compare_seconds,
    create_empty_calibration,
)
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.frame import FrameKind

PAIR_WEIGHT = 0.5  # in dark frames


def calibrate_pairs(pairs: list[Pair], progress: Progress) -> tuple[list[Calibration], list[Pair]]:
    """Return a calibration for each ISO and exposure time with suitable frames, and `pairs` with refined ratios."""
    calibrations, refined = [], dict[Pair, Pair]()
    isos = sorted({pair.noisy.metadata.iso or 0 for pair in pairs})
    for iso, step in zip(isos, progress.split(len(isos)), strict=True):
        remaining = [pair for pair in pairs if (pair.noisy.metadata.iso or 0) == iso]
        while members := _select_calibration_pairs(remaining):
            smooth, replacements = _fit_smooth_pattern(members)
            calibrations.append(_add_fine_pattern(smooth, list(replacements.values()), step))
            refined |= replacements
            # Only dark frames are enough for a further exposure time.
            remaining = [pair for pair in remaining if pair not in members and pair.reference_pixels is None]
    return calibrations, [refined.get(pair, pair) for pair in pairs]


def _select_calibration_pairs(pairs: list[Pair]) -> list[Pair]:
    """Return the largest group of similar exposure times, which have similar dark current."""
    # A burst's reference contains the pattern too, and demosaicing blurs it.
    eligible = [pair for pair in pairs if not pair.burst_size and pair.noisy.kind is not FrameKind.LINEAR]

    def find_similar(anchor: Pair) -> list[Pair]:
        seconds = anchor.noisy.metadata.seconds
        return [pair for pair in eligible if compare_seconds(pair.noisy.metadata.seconds, seconds) <= 1]

    return max(map(find_similar, eligible), key=len, default=[])


def _fit_smooth_pattern(pairs: list[Pair]) -> tuple[Calibration, dict[Pair, Pair]]:
    """Solve for black error, shading and each pair's exposure ratio jointly, because they are confounded."""
    is_dark = np.array([pair.reference_pixels is None for pair in pairs])
    seconds = float(np.median([pair.noisy.metadata.seconds or 0 for pair in pairs]))
    empty = create_empty_calibration(pairs[0].noisy, seconds, float(np.where(is_dark, 1, PAIR_WEIGHT).sum()))
    block = empty.block_size
    errors, signals, weights = map(np.array, zip(*(_compute_block_errors(pair, block) for pair in pairs), strict=True))
    count, rows, columns, colours = errors.shape
    basis = build_shading_basis(rows, columns)

    size = basis.shape[2] + colours + count
    normal, target = np.zeros((size, size)), np.zeros(size)
    for index in range(count):
        terms = basis[:, :, None], np.eye(colours), signals[index][..., None] * np.eye(count)[index]
        design = np.concatenate([np.broadcast_to(t, (rows, columns, colours, t.shape[-1])) for t in terms], 3)
        weighted = (design * weights[index][..., None]).reshape(-1, size).T
        normal += weighted @ design.reshape(-1, size)
        target += weighted @ errors[index].ravel()
    # Weak priors regularise regions without data: a pattern of about the read noise, ratios within 5%.
    priors = np.r_[np.full(size - count, pairs[0].profile.read_noise.mean() ** -2), np.full(count, 0.05**-2)]
    solution = np.linalg.solve(normal + np.diag(priors), target)
    coefficients, black_error, ratio_errors = np.split(solution, [-colours - count, -count])
    shading = basis @ coefficients

    if is_dark.any():  # Add glow too local for the polynomial. In pairs it is confounded with the scene.
        weight = weights[is_dark].sum((0, 3))
        residual = (weights * (errors - shading[..., None] - black_error))[is_dark].sum((0, 3)) / weight
        residual -= np.median(residual, 0) + np.median(residual, 1, keepdims=True)
        shading += np.where(abs(residual) > 6 * np.median(abs(residual)), residual, 0)
    # Clipping at black biases the means, so no smooth pattern is stored then.
    is_unclipped = not any(pair.profile.clipped_black for pair in pairs)
    black_error, shading = ((is_unclipped * each).astype(np.float32) for each in (black_error, shading))
    calibration = replace(empty, black_error=black_error, shading=shading)
    factors = zip(pairs, 1 + is_unclipped * ratio_errors, strict=True)
    return calibration, {pair: replace(pair, ratio=pair.ratio / factor) for pair, factor in factors}


def _compute_block_errors(pair: Pair, block: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the error, the reference signal and the error's weight, each (rows, columns, colours)."""
    strips = [strip for strip in pair.noisy.bounds.split_rows(block) if strip.height == block]
    signal = (
        np.vstack([compute_block_means(pair.get_reference(strip), block) for strip in strips]) * pair.noisy.value_range
    )
    error = compute_block_means(pair.noisy, block) * pair.noisy.value_range - signal
    colours = signal.shape[2]
    variance = pair.profile.sigma(signal, np.arange(colours)) ** 2 * colours / block**2 + (0.01 * signal) ** 2
    usable = average_blocks(pair.mask & pair.training_blocks, block // MASK_BLOCK) > 0.99
    return error, signal, usable[..., None] / variance


def _add_fine_pattern(smooth: Calibration, pairs: list[Pair], progress: Progress) -> Calibration:
    """Add the column pattern and the hot pixels."""
    halves = np.zeros((2, 2, len(smooth.columns)))  # each column's weighted error and weight, from alternate strips
    coordinates, values = [], []
    for index, strip in enumerate(strips := pairs[0].noisy.bounds.split_rows(2 * MASK_BLOCK)):
        progress.report(index / len(strips))
        shading = smooth.compute_smooth_pattern(strip)
        total, weight, clipped_total, outlier_count, sample_count = np.zeros((5, *shading.shape), np.float32)
        for pair in pairs:
            reference = pair.get_reference(strip)
            error, sigma = pair.noisy.pixels[strip.slices] - reference.pixels - shading, pair.compute_sigma(reference)
            usable = pair.get_training_mask(strip)
            pair_weight = usable / sigma**2
            total += pair_weight * error
            clipped_total += pair_weight * error.clip(-5 * sigma, 5 * sigma)
            weight += pair_weight
            outlier_count += usable & (error > 2.5 * sigma)
            sample_count += usable
        halves[index % 2] += clipped_total.sum(0), weight.sum(0)
        # Heavy-tailed noise makes one frame's pixel look hot, but not the same pixel in most frames.
        hot = (outlier_count >= np.maximum(2, 0.6 * sample_count)) & (total > 7 * np.sqrt(weight))
        coordinates.append(np.argwhere(hot) + np.array([strip.top, 0]))
        values.append(total[hot] / weight[hot])

    first, second = halves[:, 0] / halves[:, 1].clip(1e-20)
    columns = halves[:, 0].sum(0) / halves[:, 1].sum(0).clip(1e-20)
    # The covariance of the two halves is the pattern's variance; shrink by its fraction of the total.
    shrinkage = float(np.clip(np.mean(first * second) / (np.mean(columns**2) + 1e-20), 0, 1))
    if shrinkage < 0.3 or any(pair.profile.clipped_black for pair in pairs):
        shrinkage = 0.0
    hot_values = np.concatenate(values)
    hottest = np.sort(np.argsort(-hot_values)[:MAX_HOT_PIXELS])
    return replace(
        smooth,
        columns=(shrinkage * columns).astype(np.float32),
        hot_coordinates=np.concatenate(coordinates)[hottest].astype(np.int32),
        hot_values=hot_values[hottest],
    )
