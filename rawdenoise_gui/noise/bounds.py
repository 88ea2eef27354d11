"""Upper bounds on a frame's noise from what its file states. They keep an estimate from taking texture for noise."""

import math

import numpy as np

from rawdenoise_gui.raw.exif import read_noise_profile
from rawdenoise_gui.raw.frame import Frame

MIN_FULL_WELL = 800.0  # electrons at ISO 100; several times less than the smallest phone pixels hold
TOLERANCE = 2.0  # on stated and measured values, which may precede some of the camera's processing
MIN_MARGIN_PIXELS = 2000


def compute_max_gain(frame: Frame) -> float:
    """Return the highest plausible gain, in the frame's units for each electron, from the ISO and `NoiseProfile`."""
    bounds = [math.inf]
    if frame.metadata.iso and frame.passthrough.float_scale is None:  # An HDR merge has the range of several ISOs.
        bounds.append(frame.value_range * frame.metadata.iso / 100 / MIN_FULL_WELL)
    if (stated := read_noise_profile(frame)) is not None and stated[:, 0].min() > 0:
        bounds.append(TOLERANCE * frame.value_range * float(stated[:, 0].max()))
    return min(bounds)


def compute_max_read_noise(frame: Frame) -> float:
    """Return the highest plausible read noise, in the frame's units, from the noisiest optically black margin."""
    sigmas = []
    for margin in frame.passthrough.margins or ():
        if margin.size >= MIN_MARGIN_PIXELS:
            values = margin.ravel()[:: 1 + margin.size // 50_000].astype(np.float32)
            low, median, high = np.quantile(values, [0.023, 0.5, 0.977])
            if low < median < high and abs(median - frame.black.mean()) < (high - low) / 4:
                sigmas.append(float(high - low) / 4)
    return TOLERANCE * max(sigmas, default=math.inf)
