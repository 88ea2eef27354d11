"""Version and device information for bug reports. It contains no path and no name chosen by the user."""

import os
import platform
import sys
from collections.abc import Iterator

lazy import exiv2
lazy import imagecodecs
lazy import numpy
lazy import PIL
lazy import PySide6
lazy import rawpy
lazy import scipy
lazy import tifffile
lazy import torch

from rawdenoise_gui import __version__
from rawdenoise_gui.library.catalogue import choose_model
from rawdenoise_gui.raw.frame import CaptureMetadata
from rawdenoise_gui.settings import Settings
lazy from rawdenoise_gui.inference.denoiser import load_denoiser
lazy from rawdenoise_gui.inference.device import lock_device
lazy from rawdenoise_gui.inference.runner import Runner


def describe_system(settings: Settings, metadata: CaptureMetadata) -> Iterator[tuple[str, str]]:
    """Yield names and values, those most likely to raise last. Imports every library: call it on a worker thread."""
    yield "RawDenoise", __version__ + (" (bundle)" if getattr(sys, "frozen", False) else "")
    yield "System", f"{platform.platform()}, {os.cpu_count()} threads"
    yield "Python", platform.python_version()
    yield "LibRaw", ".".join(map(str, rawpy.libraw_version))
    for library in (rawpy, exiv2, tifffile, imagecodecs, PIL, numpy, scipy, PySide6):
        yield library.__name__, library.__version__
    yield "torch", f"{torch.__version__}, {torch.backends.cpu.get_cpu_capability()}"
    model = choose_model(settings.model, metadata)
    yield "Model", "taught for a camera" if model.camera else f"{model.name} ({model.digest[:8]})"
    denoiser = load_denoiser(model, settings.device)
    yield "Device", denoiser.device_name
    with lock_device(denoiser.device):  # Runner runs the network to validate reduced precision
        runner = Runner(next(iter(denoiser.networks.values())), denoiser.device)
    yield "Precision", str(runner.precision).removeprefix("torch.") + (" and int8" if runner.uses_int8 else "")
