"""Finding the level at which a sensor really clips, and extending its highlights from there to the stated white."""

from functools import reduce

import numpy as np

from rawdenoise_gui.raw.frame import Frame, Region, repeat_cell

MIN_CLIPPING_FRACTION = 0.6  # of the nominal range: no camera clips lower, and dark frames stay far below it
_PEAK_WIDTH_FRACTION = 0.002  # of the range: the variation of clipped values, always less than shot noise
_MIN_PEAK_COUNT = 12  # pixels
_MAX_SAMPLE_COUNT = 300_000
_TILE_SHAPE = (96, 768)  # stays in the cache


def estimate_clipping_level(pixels: np.ndarray, pattern: np.ndarray, black: float, nominal_white: float) -> float:
    """Return the level in DN of a peak at the top of the histogram of 2D `pixels`, or else `nominal_white`."""
    threshold = int(black + MIN_CLIPPING_FRACTION * (nominal_white - black))
    rows = np.flatnonzero(pixels.max(axis=1) > threshold)
    if not len(rows):
        return nominal_white
    # Odd steps that 3 does not divide sample every row of a Bayer or X-Trans cell.
    bright_count = np.count_nonzero(pixels[rows[::7]] > threshold) * 7
    rows = rows[:: 6 * int(bright_count // (3 * _MAX_SAMPLE_COUNT)) + 1]
    sample = pixels[rows]
    y, x = np.divmod(np.flatnonzero(sample > threshold), sample.shape[1])
    values, colours = sample[y, x], pattern[rows[y] % pattern.shape[0], x % pattern.shape[1]]
    width = max(_PEAK_WIDTH_FRACTION * (nominal_white - black), 1.0)
    peaks = [peak for colour in np.unique(pattern) if (peak := _find_peak(values[colours == colour], width))]
    # Colours may clip at slightly different levels. A peak far below the maximum is image content.
    level = min((peak for peak in peaks if peak > 0.9 * _get_robust_maximum(values)), default=nominal_white)
    return level if level < nominal_white and _is_noisy(pixels, pattern, level) else nominal_white


def _get_robust_maximum(values: np.ndarray) -> float:
    """Return the maximum of `values`, ignoring a few hot pixels."""
    rank = len(values) - _MIN_PEAK_COUNT - len(values) // 1000
    return float(np.partition(values, rank)[rank])


def _find_peak(values: np.ndarray, width: float) -> float | None:
    """Return the lower edge of a peak at the top of the histogram, if there is one."""
    if len(values) < _MIN_PEAK_COUNT:
        return None
    depth = _get_robust_maximum(values) - values.astype(np.float32)
    peak_values = values[np.abs(depth) < width]
    if len(peak_values) < _MIN_PEAK_COUNT + 3 * np.count_nonzero((depth >= width) & (depth < 5 * width)):
        return None
    # A few noisy pixels can cluster by chance.
    if len(peak_values) < 5 * _MIN_PEAK_COUNT and np.ptp(peak_values) > width / 2:
        return None
    median = np.median(peak_values)
    return float(np.floor(median - 4 * np.median(np.abs(peak_values - median))))


def _is_noisy(pixels: np.ndarray, pattern: np.ndarray, level: float) -> bool:
    """In a noise-free image, a uniform bright area does not indicate clipping."""
    lines = pixels[:: max(len(pixels) // 64, 1), :: pattern.shape[1]].astype(np.float32)
    roughness = np.abs(np.diff(lines, 4, axis=1))[lines[:, 2:-2] < level]
    return len(roughness) > 0 and bool(np.median(roughness) > 3)  # rounding alone gives 2


def extend_highlights(frame: Frame, level: float) -> None:
    """In place, raise the pixels of a mosaic or monochrome `frame` that clipped at `level` DN, up to `frame.white`.

    Lowering the white level instead would brighten only those frames of a series in which something clips. A pixel
    becomes white where all colours clipped, and otherwise as bright as the brightest white-balanced colour near it.
    Raising every clipped pixel to white would turn a band around each highlight green.
    """
    radius, (height, width) = 1 if frame.period <= 2 else 2, _TILE_SHAPE
    for band in frame.bounds.split_rows(height):
        is_clipped = frame.pixels[band.slices].max(0) >= level
        for left in np.unique(np.flatnonzero(is_clipped) // width * width).tolist():
            padded = Region(band.top - radius, left - radius, band.height + 2 * radius, width + 2 * radius)
            tile = Region(band.top, left, band.height, min(width, frame.bounds.width - left))
            source = padded.intersect(frame.bounds) or tile
            estimate = _estimate_highlights(frame.extract_region(source), level, radius)
            estimate = estimate[tile.top - source.top :, left - source.left :][: tile.height, : tile.width]
            pixels = frame.pixels[tile.slices]
            np.copyto(pixels, estimate, casting="unsafe", where=(pixels >= level) & (pixels < frame.white))


def _estimate_highlights(frame: Frame, level: float, radius: int) -> np.ndarray:
    """Return, for each pixel, the value in `level`..`frame.white` that it takes if it is clipped."""
    colours, black = (repeat_cell(cell, frame.pixels.shape) for cell in (frame.pattern, frame.black))
    is_clipped, neutral = frame.pixels >= level, repeat_cell(frame.neutral[frame.pattern], frame.pixels.shape)
    if is_clipped.all():
        return np.full(is_clipped.shape, frame.white, np.float32)
    balanced = (np.minimum(frame.pixels, np.float32(level)) - black) / neutral
    brightest, all_clipped = np.zeros_like(balanced), np.ones_like(is_clipped)
    for colour in range(len(frame.colours)):
        members = colours == colour
        counts = _sum_box(members.view(np.uint8), radius)
        np.maximum(brightest, _sum_box(balanced * members, radius) / np.maximum(counts, 1), out=brightest)
        all_clipped &= _sum_box(is_clipped & members, radius)  # a sum of booleans is their union
    return np.where(all_clipped, frame.white, np.rint(brightest * neutral + black).clip(level, frame.white))


def _sum_box(values: np.ndarray, radius: int) -> np.ndarray:
    (height, width), padded, size = values.shape, np.pad(values, radius), 2 * radius + 1
    rows = reduce(np.add, (padded[offset : offset + height] for offset in range(size)))
    return reduce(np.add, (rows[:, offset : offset + width] for offset in range(size)))
