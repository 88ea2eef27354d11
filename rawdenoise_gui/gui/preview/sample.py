"""The built-in sample: a public-domain photo, recorded again by a simulated sensor."""

from pathlib import Path

import numpy as np
lazy from PIL import Image

from rawdenoise_gui.atomic import atomic_path
from rawdenoise_gui.gui.state.session import get_sample_path
from rawdenoise_gui.isp.develop import DevelopSettings, develop
from rawdenoise_gui.paths import RESOURCES
from rawdenoise_gui.raw.frame import CaptureMetadata, Frame, sample_mosaic
from rawdenoise_gui.raw.sensor import XYZ_TO_SRGB
lazy from rawdenoise_gui.raw.dng import write_dng

SAMPLE_CREDIT = "The sample's noise is simulated. Photo: “Seeding” by Clemens Engelhardt, CC0."

_PATTERN = np.array([[0, 1], [1, 2]])
_BLACK, _WHITE = 1024, 16383
_GAIN, _READ_NOISE = 45.0, 70.0  # like a small sensor at a very high ISO
_NEUTRAL = np.array([0.55, 1.0, 0.65])
_CROSSTALK = np.array([[0.72, 0.24, 0.04], [0.08, 0.76, 0.16], [0.02, 0.28, 0.70]])  # colour filters overlap
_RESPONSE = _NEUTRAL[:, None] * _CROSSTALK


def make_sample() -> tuple[Path, Path]:
    """Write the sample and its noise-free reference unless they exist, and return their paths."""
    sample_path, reference_path = get_sample_path(), get_sample_path("Sample without noise.dng")
    if sample_path.exists() and reference_path.exists():
        return sample_path, reference_path
    with Image.open(RESOURCES / "sample.jpg") as photo:
        light = _invert_tone_curve()[np.asarray(photo)]
    colours = light @ _RESPONSE.T.astype(np.float32)
    signal = sample_mosaic(colours, _PATTERN) * (_WHITE - _BLACK)
    rng = np.random.default_rng(0)
    noisy = rng.poisson(signal / _GAIN) * _GAIN + rng.normal(0, _READ_NOISE, signal.shape)

    sample_path.parent.mkdir(parents=True, exist_ok=True)
    for path, values, iso in ((reference_path, signal, 100), (sample_path, noisy, 25600)):
        with atomic_path(path) as temporary_path:
            write_dng(_make_frame(values, iso), temporary_path, preview=None, provenance={}, compress=False)
    return sample_path, reference_path


def _make_frame(signal: np.ndarray, iso: int) -> Frame:
    pixels, black = np.rint(signal + _BLACK).clip(0, _WHITE).astype(np.uint16), np.full((1, 1), _BLACK, np.float32)
    metadata = CaptureMetadata(make="Simulated", model="camera", iso=iso)
    return Frame(pixels, _PATTERN, "RGB", black, _WHITE, _NEUTRAL, _RESPONSE @ XYZ_TO_SRGB, metadata=metadata)


def _invert_tone_curve() -> np.ndarray:
    """Return, for each 8-bit value, the linear light that `develop` maps to it."""
    light = np.linspace(0, 1, 512) ** 2
    greys = (light[None, :, None] * _NEUTRAL).astype(np.float32)
    tones = develop(greys, _make_frame(np.zeros((2, 2)), 100), DevelopSettings(), bits=16)[0, :, 1] / 257
    return np.interp(np.arange(256), tones, light).astype(np.float32)
