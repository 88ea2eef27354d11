"""Results of the pipeline with a perfect denoiser, to test the steps after it."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from rawdenoise_gui.inference.pipeline import run_pipeline
from rawdenoise_gui.noise.profile import NoiseProfile
from rawdenoise_gui.settings import Settings
from tests.builders import make_frame


def make_pair(layout, scene, gain=10, **options):
    """A noisy frame, and its noise-free float32 version."""
    noisy, clean = (make_frame(layout=layout, scene=scene, gain=each, **options) for each in (gain, 0))
    return noisy, replace(clean, pixels=clean.pixels.astype(np.float32))


def create_result(noisy, clean=None, **options):
    """`options` are fields of `Settings`. Without `clean`, the denoiser changes nothing."""
    denoised = replace(noisy, pixels=(clean or noisy).pixels.astype(np.float32))
    ensemble = SimpleNamespace(denoise=lambda *_: denoised)
    profile = NoiseProfile(np.ones(3), np.ones(3))
    return run_pipeline(noisy, ensemble, profile=profile, settings=Settings(device="cpu", **options))
