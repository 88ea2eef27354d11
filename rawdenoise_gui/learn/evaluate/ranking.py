"""Scoring models on pairs, and ranking them by the challenge's metric."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.inference.ensemble import Ensemble
from rawdenoise_gui.inference.mosaic_split import choose_layout
from rawdenoise_gui.inference.pipeline import run_pipeline
from rawdenoise_gui.isp.metrics import compute_challenge_score, compute_psnr, compute_ssim
from rawdenoise_gui.learn.evaluate.samples import EvaluationSample
from rawdenoise_gui.learn.pairs.capture_set import NO_PAIR_MESSAGE
from rawdenoise_gui.library.catalogue import STANDARD, ModelInfo, choose_model, list_models
from rawdenoise_gui.library.model_file import read_header
from rawdenoise_gui.raw.frame import CaptureMetadata, Frame


class Metrics(NamedTuple):
    score: float
    psnr: float  # dB
    ssim: float
    seconds: float  # of denoising alone


@dataclass(frozen=True)
class ModelScores:
    name: str
    images: list[tuple[Path, Metrics]] = field(default_factory=list)
    rank: int | None = None  # from 1; None for the noisy input

    @property
    def mean(self) -> Metrics:
        return Metrics(*map(fmean, zip(*(metrics for _, metrics in self.images), strict=True)))


def resolve_models(names: Sequence[str]) -> dict[str, ModelInfo]:
    """Map model names, files and "all" to models. A file is keyed by its path, since two may hold the same name."""
    models: dict[str, ModelInfo] = {}
    for name in names or (STANDARD,):
        if name == "all":
            models |= {model.name: model for model in list_models()}
        else:
            models[name] = choose_model(name, CaptureMetadata())
    return models


def rank_models(
    samples: Iterable[EvaluationSample],
    models: dict[str, ModelInfo],
    load_ensemble: Callable[[list[ModelInfo]], Ensemble],
    average: bool,
    log: Callable[[str], object],
) -> list[ModelScores]:
    """Return the scores of `models`, and of their mean result if `average`, best first; then the noisy input's."""
    rows = [(ModelScores(name), load_ensemble([model])) for name, model in models.items()]
    rows += [(ModelScores("(average)"), load_ensemble(list(models.values())))] if average else []
    noisy, logged = ModelScores("(noisy input)"), set()
    for sample in samples:
        for warning in _list_warnings(models, [ensemble for _, ensemble in rows], sample.noisy):
            if warning not in logged:
                logged.add(warning)
                log(f"warning: {warning}")
        noisy.images.append((sample.path, compute_metrics(sample, sample.noisy, 0)))
        for row, ensemble in rows:
            start_time = time.perf_counter()
            result = run_pipeline(sample.noisy, ensemble, profile=sample.profile)
            row.images.append((sample.path, compute_metrics(sample, result, time.perf_counter() - start_time)))
        log(f"{sample.path}: scored")
    if not noisy.images:
        raise UserError(NO_PAIR_MESSAGE)
    ranked = sorted((row for row, _ in rows), key=lambda row: -row.mean.score)
    return [*(replace(row, rank=rank) for rank, row in enumerate(ranked, 1)), noisy]


def compute_metrics(sample: EvaluationSample, result: Frame, seconds: float) -> Metrics:
    """Pixels outside `sample.valid` are set to the reference, and their fraction is removed from the means."""
    image, fraction = np.where(sample.valid[..., None], sample.render(result), sample.reference), sample.valid.mean()
    psnr = compute_psnr(image, sample.reference) + 10 * math.log10(fraction)
    # Scaling both images down is equivalent to a wider data range.
    scaled = (each / (255 * sample.ssim_range) if sample.ssim_range > 1 else each for each in (image, sample.reference))
    ssim = 1 - (1 - compute_ssim(*scaled)) / float(fraction)
    return Metrics(compute_challenge_score(psnr, ssim), psnr, ssim, seconds)


def _list_warnings(models: dict[str, ModelInfo], ensembles: list[Ensemble], frame: Frame) -> Iterator[str]:
    layout = choose_layout(frame).name
    for name, model in models.items():
        if layout not in read_header(model.path).networks:
            yield f"{name} has no weights for {layout} sensors, so its metrics on them are {STANDARD}'s"
    yield from (warning for ensemble in ensembles for warning in ensemble.get_warnings(frame))
