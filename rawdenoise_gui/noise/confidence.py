"""Judging whether a frame shows its noise anywhere, or whether texture hides it everywhere.

Noise shows as a plateau at the fine end of the spectrum or, if it is correlated, as blocks that hold nothing else. A
frame with neither leaves the estimate a guess. Its texture also masks the noise, so little is lost by leaving it.
"""

import math
from functools import cache

import numpy as np

from rawdenoise_gui.noise.blocks import compute_fine_basis

MIN_CONFIDENCE = 0.02
FLAT_FRACTION = 0.03  # of the blocks
MIN_FLAT_BLOCKS = 8
# Confidence falls from the first value of each to the second.
SLOPE_RANGE = (1.45, 1.9)  # the energy at middle frequencies over that at the finest
EXCESS_RANGE = (1.7, 2.4)  # the flattest blocks' variance over the estimated noise's
ALIASING_RANGE = (5.0, 12.0)  # the same at the finest frequencies, where aliased texture forms a false plateau


def compute_confidence(samples: np.ndarray, variance: np.ndarray, mask: np.ndarray) -> float:
    """Return the fraction of a denoiser's change that is safe to apply, from MIN_CONFIDENCE to 1.

    `samples` is (blocks, pixels): one colour's pixels, which `mask` marks in a block. `variance` is (blocks,).
    """
    excess = samples.var(1) / variance
    flattest = np.argsort(excess)[: max(round(FLAT_FRACTION * len(excess)), MIN_FLAT_BLOCKS)]
    basis = _get_basis(mask.tobytes(), mask.shape)
    energy = (np.square(samples[flattest] @ basis) / variance[flattest, None]).mean(0)
    # Medians, so that the few frequencies of a regular pattern do not count.
    finest, middle = np.median(energy[: len(energy) // 6]), np.median(energy[len(energy) // 2 :])
    slope, excess = middle / max(finest, 1e-12), np.median(excess[flattest])
    doubt = min(_compute_doubt(slope, SLOPE_RANGE), _compute_doubt(excess, EXCESS_RANGE))
    return MIN_CONFIDENCE ** max(doubt, _compute_doubt(finest, ALIASING_RANGE))


def _compute_doubt(value: float, bounds: tuple[float, float]) -> float:
    """Rise from 0 to 1 between `bounds`, on a logarithmic scale."""
    return float(np.interp(math.log(max(value, 1e-12)), np.log(bounds), (0, 1)))


@cache
def _get_basis(mask: bytes, shape: tuple[int, int]) -> np.ndarray:
    coordinates = np.argwhere(np.frombuffer(mask, bool).reshape(shape))
    return compute_fine_basis(coordinates, len(coordinates) // 2)
