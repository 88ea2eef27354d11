"""Times each pipeline step in isolation, in one warm process."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from rawdenoise_gui.batch.export import SUFFIXES, export_frame
from rawdenoise_gui.inference.blend import blend
from rawdenoise_gui.inference.denoiser import load_denoiser
from rawdenoise_gui.inference.mosaic_split import choose_layout
from rawdenoise_gui.inference.noise_estimate import estimate_noise
from rawdenoise_gui.inference.pipeline import run_pipeline
from rawdenoise_gui.isp.develop import DevelopSettings
from rawdenoise_gui.library.catalogue import STANDARD, choose_model, list_models
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.frame import Region
from rawdenoise_gui.raw.read import read_frame
from rawdenoise_gui.settings import FORMATS, Settings
from tests.benchmarks.measure import report, time_best_of


def time_steps(source):
    frame = read_frame(source)
    profile, denoiser = estimate_noise(frame), load_denoiser(choose_model(STANDARD, frame.metadata))
    report("open", time_best_of(lambda: read_frame(source), 2))
    report("estimate", time_best_of(lambda: estimate_noise(frame), 2))
    view = Region(0, 0, *map(min, frame.bounds[2:], (800, 1200), strict=False))
    report("denoise a 1 MP view", time_best_of(lambda: denoiser.denoise(frame, profile, region=view), 2))
    denoised = denoiser.denoise(frame, profile)
    report("blend", time_best_of(lambda: blend(frame, denoised, Settings()), 2))
    finished = SimpleNamespace(denoise=lambda *_: denoised)
    for settings in (Settings(compress=False), *(replace(Settings(), format=kind) for kind in FORMATS)):
        create_result = partial(run_pipeline, frame, finished, profile=profile, settings=settings)
        if settings.format in ("linear-dng", "tiff"):
            report(f"demosaic and finish for {settings.format}", time_best_of(create_result))
        result = create_result()
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, f"result{SUFFIXES[settings.format]}")
            seconds = time_best_of(partial(export_frame, result, path, settings, {}, DevelopSettings(), Progress()))
            name = settings.format + ", uncompressed" * (not settings.compress)
            report(f"export {name}", seconds, f"{path.stat().st_size / 1e6:.0f} MB")


def time_models(source, names=None):
    """Denoising alone, with the named models or all."""
    frame = read_frame(source)
    profile = estimate_noise(frame)
    for model in list_models():
        if not names or model.name in names:
            denoiser = load_denoiser(model).resolve_denoiser(frame)
            denoiser.denoise(frame, profile, region=Region(0, 0, 96, 96))
            seconds = time_best_of(partial(denoiser.denoise, frame, profile))
            network = denoiser.networks[choose_layout(frame).name]
            size = sum(weight.numel() for weight in network.parameters())
            report(
                f"{source.stem}: {denoiser.describe_weights(frame)}", seconds, "" if names else f"{size:,} parameters"
            )
