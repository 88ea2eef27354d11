"""Sampling a photo's darkest blocks, and measuring the moments that tell their light from an offset."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rawdenoise_gui.isp.demosaic import compute_block_means
from rawdenoise_gui.noise.profile import NoiseProfile
from rawdenoise_gui.raw.frame import Frame, repeat_cell

MIN_BLOCK_SIZE = 24  # pixels
GRID_SIZE = 16  # cells along the longer axis
MAX_CELL_BLOCKS = 12
CELL_FRACTION = 0.4  # of a cell's blocks, at most
MAX_DEVIATION = 3.0  # sigmas, at which a difference is clipped for the variance
MAX_TEXTURE = 3.0  # the variance of a block's 4 × 4 means, relative to the photo's first decile
MAX_FLAT_VARIANCE = 2.5  # that decile at most, relative to white noise


@dataclass(frozen=True, eq=False)
class ShadowBlocks:
    """The darkest blocks of each cell of a grid over one photo. Each starts where the CFA pattern does."""

    signal: np.ndarray  # (count, size, size) float32, in DN above black
    corners: np.ndarray  # (count, 2): each block's top and left
    cells: np.ndarray  # (count, 2): its row and column in the grid
    surroundings: np.ndarray  # (count,): the level of the four diagonal neighbours, by which it was selected


class Moments(NamedTuple):
    """Each is (2 × blocks, colours), in the frame's units: a block's even rows of CFA cells, and then its odd ones."""

    level: np.ndarray
    selector: np.ndarray  # the `level` of the block's other half: selecting or weighting by it causes no bias
    variance: np.ndarray  # of the whole block at the highest frequency, where a scene has least energy
    cumulant: np.ndarray  # the third, which is gain² × light for shot noise and 0 for symmetric read noise
    weight: np.ndarray  # the pixel count; 0 if the block has texture


def sample_shadows(frame: Frame) -> ShadowBlocks:
    """`frame` is a mosaic or monochrome."""
    size = 2 * frame.period * max(math.ceil(MIN_BLOCK_SIZE / 2 / frame.period), 4)
    means = compute_block_means(frame, size).mean(2)
    # Selecting a block by its own mean would favour negative noise, and so would neighbours that share its banding.
    padded = np.pad(means * frame.value_range, 1, constant_values=np.nan)
    surroundings = np.nanmean([padded[:-2, :-2], padded[:-2, 2:], padded[2:, :-2], padded[2:, 2:]], 0)
    rows, columns = means.shape
    cell_size = math.ceil(max(rows, columns) / GRID_SIZE)
    indices = []
    for top in range(0, rows, cell_size):
        for left in range(0, columns, cell_size):
            cell = surroundings[top : top + cell_size, left : left + cell_size]
            darkest = np.argsort(cell, None)[: min(math.ceil(CELL_FRACTION * cell.size), MAX_CELL_BLOCKS)]
            indices.append(np.column_stack(np.unravel_index(darkest, cell.shape)) + np.array([top, left]))
    positions = np.concatenate(indices)
    y, x = (size * positions.T[..., None] + np.arange(size))[..., None]
    values = frame.pixels[y, x.swapaxes(1, 2)]
    signal = values - frame.black[y % frame.black.shape[0], x.swapaxes(1, 2) % frame.black.shape[1]]
    is_valid = (values.max((1, 2)) < frame.white) & (np.ptp(values, (1, 2)) > 0)
    positions = positions[is_valid]
    signal = signal[is_valid].astype(np.float32)
    return ShadowBlocks(signal, size * positions, positions // cell_size, surroundings[*positions.T])


def measure_moments(signal: np.ndarray, pattern: np.ndarray, profile: NoiseProfile) -> Moments:
    """`signal` is as in `ShadowBlocks`, without the column pattern."""
    count, size, _ = signal.shape
    period, colour_count = math.lcm(*pattern.shape), len(profile.gain)
    colours = repeat_cell(pattern, (size, size))

    def average_colours(values: np.ndarray, mask: np.ndarray | bool = True) -> np.ndarray:
        masks = (colours[: values.shape[1], : values.shape[2], None] == np.arange(colour_count)) & mask
        return values.reshape(count, -1) @ (masks / masks.sum((0, 1))).reshape(-1, colour_count).astype(np.float32)

    def average_halves(values: np.ndarray, top: int = 0) -> np.ndarray:
        is_odd = ((top + np.arange(values.shape[1])) // period % 2 == 1)[:, None, None]
        return np.stack([average_colours(values, mask) for mask in (~is_odd, is_odd)])

    mean = average_colours(signal)
    sigma = profile.sigma(mean, np.arange(colour_count)).astype(np.float32)
    pixel_sigma = sigma[:, colours]
    # Clipping the hot pixels keeps them out of the means.
    scaled = ((signal - mean[:, colours]) / pixel_sigma).clip(-8, 8)
    level = mean + sigma * average_halves(scaled)

    across = scaled[:, :, period:] - scaled[:, :, :-period]
    mixed = (across[:, period:] - across[:, :-period]) / 2
    variance = sigma**2 * average_colours(np.square(mixed.clip(-MAX_DEVIATION, MAX_DEVIATION)))

    # The third moment of heavy-tailed noise barely converges, but the phase of the characteristic function does.
    lines = scaled[:, :, : -2 * period] + scaled[:, :, period:-period] + scaled[:, :, 2 * period :]
    total = lines[:, : -2 * period] + lines[:, period:-period] + lines[:, 2 * period :]
    residual = (9 * scaled[:, period:-period, period:-period] - total) / 8
    modulus = np.cos(residual).mean((1, 2), keepdims=True).clip(min=0.1)
    phase = average_halves(np.sin(residual) / modulus - residual, period)
    step = profile.gain / sigma  # one electron, in the units of `residual`
    response = np.sin(step) - 8 * np.sin(step / 8)  # the phase that an electron adds, for the taps 1 and 8 × −1/8
    cumulant = phase / response * profile.gain**3

    coarse = scaled.reshape(count, 4, size // 4, 4, size // 4).mean((2, 4)).reshape(count, -1).var(1)
    fine = np.square(residual).mean((1, 2))
    # Correlated noise raises that variance, so the photo's flattest blocks show what it is without texture.
    limit = MAX_TEXTURE * min(np.quantile(coarse, 0.1), MAX_FLAT_VARIANCE * 16 / size**2)
    is_flat = (coarse < limit) & (fine < 2 * np.median(fine))
    weight = is_flat[:, None] * np.bincount(colours.ravel()) / 2
    fields = level, level[::-1], variance, cumulant, weight
    return Moments(*(np.broadcast_to(each, level.shape).reshape(-1, colour_count) for each in fields))
