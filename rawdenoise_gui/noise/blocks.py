"""Measuring the mean and the high-frequency variance of small blocks sampled from a frame."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rawdenoise_gui.raw.frame import Frame, repeat_cell

MAX_PIXELS = 2_500_000  # more adds time and no accuracy
MAX_BASIS_SIZE = 14
MIN_CLIPPED_FRACTION = 0.002


@dataclass(frozen=True)
class BlockStatistics:
    """Arrays have shape (blocks, colours), in the frame's units."""

    level: np.ndarray  # above black
    fine: np.ndarray  # the variance along the highest-frequency basis vectors, where the scene has least energy
    coarse: np.ndarray  # the variance along all other basis vectors
    usable: np.ndarray  # neither saturated nor constant
    fine_counts: list[int]  # the number of basis vectors that `fine` averages, for each colour
    step: float  # the quantisation step
    floor: float | None  # the lowest value, relative to black, if values are clipped at it


def measure_blocks(frame: Frame) -> BlockStatistics:
    values, signal = _sample_random_blocks(frame)
    maps, counts, usable_samples = [], [], []
    for colour in range(len(frame.colours)):
        mask = np.zeros(values.shape[1:], bool)
        if frame.pixels.ndim == 3:  # demosaicing correlates neighbours' noise, so skip every other pixel
            mask[::2, ::2, colour] = True
        else:
            mask[..., 0] = repeat_cell(frame.pattern, mask.shape) == colour
        samples, basis = (
            signal[:, mask],
            compute_fine_basis(np.argwhere(mask)[:, :2], min(int(mask.sum()) // 4, MAX_BASIS_SIZE)),
        )
        level = samples.mean(1)
        centred = samples - level[:, None]
        fine, total = (np.einsum("bi,bi->b", part, part) for part in (centred @ basis, centred))
        pixel_count, count = basis.shape
        usable = (values[:, mask].max(1) < frame.white) & (total > 0)
        maps.append((level, fine / count, (total - fine) / (pixel_count - count - 1), usable))
        counts.append(count)
        usable_samples.append(samples[usable])
    level, fine, coarse, usable = (np.column_stack(columns) for columns in zip(*maps, strict=True))
    return BlockStatistics(level, fine, coarse, usable, counts, _estimate_step(values), detect_floor(usable_samples))


def _sample_random_blocks(frame: Frame) -> tuple[np.ndarray, np.ndarray]:
    """Return blocks of whole cells, (blocks, height, width, channels), before and after subtracting black."""
    shape = np.atleast_3d(frame.pixels).shape
    size = 16 if len(frame.colours) > 1 and min(shape[:2]) >= 64 else 8
    height, width = (-(-size // period) * period for period in frame.pattern.shape)
    rows, columns = shape[0] // height, shape[1] // width
    indices = np.random.default_rng(0).permutation(rows * columns)[: MAX_PIXELS // (height * width * shape[2])]
    block_rows, block_columns = np.divmod(np.sort(indices), columns or 1)
    values, signal = gather_blocks(frame, block_rows * height, block_columns * width, (height, width))
    return np.moveaxis(values, 1, 3), np.moveaxis(signal, 1, 3)


def gather_blocks(
    frame: Frame, tops: np.ndarray, lefts: np.ndarray, shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the blocks of `shape` at `tops` and `lefts`, which broadcast, before and after subtracting black.

    Both results are (*broadcast shape, channels, height, width).
    """
    pixels, black = np.atleast_3d(frame.pixels), np.atleast_3d(frame.black)
    if not np.broadcast(tops, lefts).size:  # the frame may be smaller than `shape`
        pixels = np.zeros((*shape, pixels.shape[2]), pixels.dtype)
    values = sliding_window_view(pixels, shape, (0, 1))[tops, lefts]
    black_windows = sliding_window_view(repeat_cell(black, tuple(np.add(shape, black.shape[:2]))), shape, (0, 1))
    return values, values - black_windows[tops % black.shape[0], lefts % black.shape[1]]


def compute_fine_basis(coordinates: np.ndarray, count: int) -> np.ndarray:
    """Return the orthonormal (pixels, count) basis with the least energy from optical images and banding.

    Using all of a colour's pixels reaches higher frequencies than any one position of the mosaic does.
    """
    offsets = coordinates[:, None] - coordinates
    distance = np.square(offsets).sum(2)
    kernel = sum(sigma**2 * np.exp(-distance / (2 * sigma**2)) for sigma in (1.2, 2.5, 6)) + (offsets == 0).sum(2)
    centring = np.eye(len(coordinates)) - 1 / len(coordinates)
    _, vectors = np.linalg.eigh(centring @ kernel @ centring)
    return vectors[:, 1 : 1 + count].astype(np.float32)  # vector 0 is the constant


def _estimate_step(values: np.ndarray) -> float:
    """Return a low quantile of the gaps between values, because tone curves widen the gaps in the highlights."""
    gaps = np.diff(np.unique(values.ravel()[:: 1 + values.size // 200_000]).astype(np.float64))
    return float(np.quantile(gaps, 0.1)) if len(gaps) > 2 else float(values.dtype.kind != "f")


def detect_floor(signals: list[np.ndarray]) -> float | None:
    """Return the lowest value of (blocks, pixels) arrays if the histogram has a spike there, as clipped noise has."""
    minima = np.concatenate([blocks.min(1) for blocks in signals])
    if not len(minima):
        return None
    lowest = np.quantile(minima, 0.01, method="lower")  # a few dead pixels may lie lower still
    floor_count = sum(int((blocks == lowest).sum()) for blocks in signals)
    threshold = max(MIN_CLIPPED_FRACTION * sum(blocks.size for blocks in signals), 2 * int((minima <= lowest).sum()))
    below_count = int((minima < lowest).sum())
    return float(lowest) if floor_count > max(threshold, 200 * below_count) else None
