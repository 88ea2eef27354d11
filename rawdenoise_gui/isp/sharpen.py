"""Sharpening by deconvolution of the luminance, bounded so that edges get no halos."""

import numpy as np

from rawdenoise_gui.isp.filters import reduce_3x3, sum_shifts, trim_border

# The inverse of a blur B is 1 + D + D² + D³ and so on, for D = 1 - B. These coefficients of D, D² and D³ follow it at
# low frequencies. They add up to 0, so that the highest frequency, where demosaicing errors lie, is not raised.
_COEFFICIENTS = (1, 3, -4)
RADIUS = len(_COEFFICIENTS)  # pixels of context
_NOISE_THRESHOLD = 3.0  # the local contrast, in mean deviations of the noise, that gets half of the sharpening
_GAIN_RANGE = (np.float32(-0.75), np.float32(1))


def compute_sharpening(luminance: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return the (height, width) relative change of every colour at full sharpening.

    `luminance` is linear and denoised, with `RADIUS` more pixels on every side. `noise` is (height, width): the local
    mean deviation of the noise that was removed, in the same units.
    """
    centre, term = trim_border(luminance, RADIUS), luminance
    change = np.zeros_like(centre)
    for order, coefficient in enumerate(_COEFFICIENTS, 1):
        blurred = sum_shifts(term, (1, 1))  # B is [1, 2, 1], with a sigma of 0.7 pixels
        blurred *= -1 / 16
        term = np.add(blurred, trim_border(term, 1), out=blurred)
        change += coefficient * trim_border(term, RADIUS - order)
    # A pixel may leave its neighbours' range only by the height of the thin line or point that it is part of.
    # That height, the morphological top-hat, is 0 on both sides of an edge.
    minima, maxima = (reduce_3x3(trim_border(luminance, 1), operation) for operation in (np.minimum, np.maximum))
    lower = trim_border(minima, 1) - reduce_3x3(maxima, np.minimum)
    upper = trim_border(maxima, 1) - reduce_3x3(minima, np.maximum)
    np.minimum(np.maximum(change, lower, out=change), upper, out=change)
    contrast = np.square(trim_border(maxima, 1) - trim_border(minima, 1))
    change *= contrast
    change /= (contrast + np.square(_NOISE_THRESHOLD * noise)) * np.maximum(centre, noise) + np.float32(1e-20)
    return change.clip(*_GAIN_RANGE, out=change)
