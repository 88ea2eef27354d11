"""Splits the CPU time of a batch's file into stages, and each stage into its serial and its parallel part."""

import tempfile
import time
from pathlib import Path

from rawdenoise_gui.batch.export import export_frame
from rawdenoise_gui.batch.fingerprint import Fingerprint
from rawdenoise_gui.inference import device
from rawdenoise_gui.inference.blend import blend
from rawdenoise_gui.inference.denoiser import load_denoiser
from rawdenoise_gui.inference.noise_estimate import estimate_noise
from rawdenoise_gui.isp.develop import DevelopSettings
from rawdenoise_gui.library.catalogue import choose_model
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.frame import Region
from rawdenoise_gui.raw.read import read_frame
from rawdenoise_gui.settings import Settings
from tests.benchmarks.measure import report


def time_stage(name, function, *arguments):
    """The calling thread's time is serial; that of thread pools is parallel."""
    start, thread_start = time.process_time(), time.thread_time()
    result = function(*arguments)
    report(name, time.process_time() - start, f"of CPU time, {time.thread_time() - thread_start:.3f} s of it serial")
    return result


def time_stages(source, names):
    """A batch runs three chains at once, on consecutive files. Many cores get several readers and writers."""
    device.set_thread_count(1)  # idle OpenMP threads spin, which would count as CPU time
    estimate_noise(read_frame(source))  # loads the estimator
    time_stage("next file: fingerprint", Fingerprint, source)
    frame = time_stage("next file: read", read_frame, source)
    profile = time_stage("next file: estimate", estimate_noise, frame)
    for name in names:
        denoiser = load_denoiser(choose_model(name, frame.metadata), "cpu").resolve_denoiser(frame)
        denoiser.denoise(frame, profile, region=Region(0, 0, 96, 96))  # a batch checks the precision only once
        denoised = time_stage(f"this file: denoise with {name}", denoiser.denoise, frame, profile)
    result = time_stage("this file: blend", blend, frame, denoised, Settings())
    with tempfile.TemporaryDirectory() as directory:
        for name in ("first write, with its imports", "previous file: write"):
            path = Path(directory, f"{name[:5]}.dng")
            time_stage(name, export_frame, result, path, Settings(), {}, DevelopSettings(), Progress())
