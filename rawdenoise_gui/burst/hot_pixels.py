"""Finding hot pixels. Alignment would smear each one into a trail of specks that the denoiser keeps as detail."""

import numpy as np

from rawdenoise_gui.noise.profile import NoiseProfile
from rawdenoise_gui.raw.frame import Frame

MIN_EXCESS = 3.0  # sigmas of one frame's noise, above the brightest neighbour of the same colour
MAX_SPREAD = 0.05  # of the excess. A lens spreads more of a point of light to the adjacent pixels
_BAND_ROWS = 64
_STEPS = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])


def find_hot_pixels(minimum: Frame, profile: NoiseProfile) -> np.ndarray:
    """Return a (height, width) mask. `minimum` is a mosaic or monochrome: each pixel's minimum over several frames."""
    pixels, period = minimum.pixels, minimum.period
    mask, margin = np.zeros(pixels.shape, bool), period + 1
    gain, read_noise, black = float(profile.gain.mean()), float(profile.read_noise.mean()), float(minimum.black.mean())
    for top in range(margin, len(pixels) - margin, _BAND_ROWS):
        band = pixels[top - margin : top + _BAND_ROWS + margin].astype(np.float32)
        height, width = band.shape
        shifted = (band[margin + y : height - margin + y, margin + x : width - margin + x] for y, x in _STEPS * period)
        brightest = np.maximum.reduce(list(shifted))
        excess = band[margin:-margin, margin:-margin] - brightest
        sigma = np.sqrt(gain * (brightest - black).clip(min=0) + read_noise**2)
        rows, columns = np.divmod(np.flatnonzero(excess > MIN_EXCESS * sigma), excess.shape[1])
        adjacent = np.stack([rows, columns], 1)[:, None] + margin + _STEPS
        neighbours = adjacent[:, :, None] + _STEPS * period
        levels = np.median(band[neighbours[..., 0], neighbours[..., 1]], 2)
        spread = (band[adjacent[..., 0], adjacent[..., 1]] - levels).mean(1)
        is_hot = spread < MAX_SPREAD * excess[rows, columns] + 0.4 * sigma[rows, columns]
        mask[top + rows[is_hot], margin + columns[is_hot]] = True
    return mask
