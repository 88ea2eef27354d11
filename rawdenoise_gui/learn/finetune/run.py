"""Fine-tuning a model for one camera: calibrate, train, and keep the weights that score best on held-out data."""

import copy
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from threading import Event

import numpy as np
import torch

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.inference.calibrator import Calibrator
from rawdenoise_gui.inference.denoiser import Denoiser, load_denoiser
from rawdenoise_gui.inference.device import is_out_of_memory, lock_device
from rawdenoise_gui.learn.finetune.evidence import NO_EVIDENCE_MESSAGE, Evidence
from rawdenoise_gui.learn.finetune.phases import train_phases
from rawdenoise_gui.learn.finetune.preparation import prepare_training
from rawdenoise_gui.learn.finetune.recipes import RECIPES
from rawdenoise_gui.learn.finetune.validator import ValidationResult
from rawdenoise_gui.learn.training.loop import DivergenceError
from rawdenoise_gui.library.catalogue import ModelInfo
from rawdenoise_gui.library.model_file import Camera, Header, pack_calibrations, read_header, read_tensors
from rawdenoise_gui.library.weights import describe_network, extract_tensors
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.frame import Frame

MIN_GAIN_DB = 0.15  # Selecting the best of many validations gains a little by chance.
VALIDATION_COUNT = 12
MIN_IMPROVEMENT_DB = 0.02
MAX_STALLED_FRACTION = 0.3  # of the budget without `MIN_IMPROVEMENT_DB`, after which training ends
ISO_MARGIN = 1.45  # factor: half a stop beyond the captured ISOs


@dataclass(frozen=True, eq=False)
class FinetuneStatus:
    """The best model so far, compared with the base model. Scores are decibels of noise removed."""

    noisy: list[Frame]  # the displayed tiles
    references: list[Frame | None]  # None for a tile of an ordinary photo
    base: ValidationResult
    best: ValidationResult
    history: tuple[tuple[float, float], ...]  # seconds of training, and the score then
    remaining_seconds: float
    is_estimate: bool  # whether scores come from simulated pairs, which assume that the measurements are right

    @property
    def gain(self) -> float:
        return self.best.score - self.base.score

    @property
    def is_better(self) -> bool:
        return self.gain >= MIN_GAIN_DB


@dataclass(frozen=True, eq=False)
class FinetuneResult:
    """The contents of a model file. Unless `status.is_better`, they are the base model's."""

    status: FinetuneStatus
    header: Header
    tensors: dict[str, np.ndarray]


def finetune_model(
    evidence: Evidence,
    base: ModelInfo,
    recipe: str,
    minutes: float,
    device: str,
    progress: Progress,
    stop: Event,
    listener: Callable[[FinetuneStatus], object],
) -> FinetuneResult:
    """`base` is a general model, or a model of the same camera body, to which `evidence` is added.

    `minutes` includes calibration. `stop` ends training with the best weights so far. Calls `listener` inline.
    """
    if not evidence.frames:
        raise UserError(NO_EVIDENCE_MESSAGE)
    deadline, frame = time.monotonic() + 60 * minutes, evidence.frames[0]
    if base.camera and not base.camera.matches_body(frame.metadata):
        raise UserError(f"{base.name} was taught another camera body: start from a general model")
    loaded = load_denoiser(base, device).resolve_denoiser(frame)
    camera = _describe_camera(evidence, base.camera if loaded.calibrator else None)
    layout, torch_device = loaded.choose_layout(frame), loaded.device
    # Tiles are corrected before they reach a denoiser, so it only needs to know the camera's noise estimate.
    calibrator = Calibrator(camera, []) if loaded.calibrator else None
    base_denoiser = Denoiser(loaded.name, loaded.networks, torch_device, calibrator)
    earlier = loaded.calibrator.calibrations if loaded.calibrator else []
    setup = prepare_training(evidence, base_denoiser, earlier, progress.subrange(0, 0.1))
    original = copy.copy(loaded.choose_network(layout, setup.profile))
    original.layout = layout  # A camera model has one network, under the sensor's own name.

    phases, validator = RECIPES[recipe].phases if evidence.is_trainable else (), setup.validator
    seconds = max(deadline - time.monotonic(), 20 * minutes) if phases else 0.0
    history: tuple[tuple[float, float], ...] = ((0.0, setup.calibrated.score),)
    status = FinetuneStatus(
        validator.noisy, validator.references, setup.base, setup.calibrated, history, seconds, validator.is_simulated
    )
    listener(status)

    with lock_device(torch_device):
        best, ema_network = original, copy.deepcopy(original).to(torch_device)
    ema_denoiser = Denoiser(base.name, {layout.name: ema_network}, torch_device, calibrator)
    # Training also adapts to the simulation's scenes, which raises its score a little and helps no real photo.
    min_score = setup.calibrated.score + MIN_GAIN_DB * validator.is_simulated
    for elapsed in _run_steps(train_phases(ema_network, setup.sampler, phases, seconds), torch_device):
        progress.report(0.1 + 0.9 * min(elapsed / seconds, 1))
        if (stopping := stop.is_set()) or elapsed >= min(history[-1][0] + max(seconds / VALIDATION_COUNT, 2), seconds):
            validation = validator.validate(ema_denoiser)
            if validation.score > max(status.best.score, min_score):
                with lock_device(torch_device):
                    best, status = copy.deepcopy(ema_network), replace(status, best=validation)
            history = (*history, (elapsed, validation.score))
            stopping |= len(phases) == 1 and _has_stalled(history, MAX_STALLED_FRACTION * seconds)
            listener(status := replace(status, history=history, remaining_seconds=max(seconds - elapsed, 0)))
        if stopping:
            break

    with lock_device(torch_device):
        weights = extract_tensors(best if status.is_better else original)
    if not (status.is_better or calibrator):
        unchanged = {layout.name: describe_network(original, {"base": loaded.name})}
        return FinetuneResult(status, Header(unchanged), weights)
    if not status.is_better:
        return FinetuneResult(status, read_header(base.path), read_tensors(base.path))
    entries, tensors = pack_calibrations(setup.calibrations)
    training = {"base": loaded.name, "recipe": recipe, "minutes": round(status.history[-1][0] / 60, 1)}
    card: dict[str, object] = {"description": f"Taught for {camera}"}
    if not calibrator:  # otherwise the gain is over the earlier camera model
        card |= {"gain_db": round(status.gain, 2)} | ({"gain_is_estimate": True} if status.is_estimate else {})
    header = Header({layout.name: describe_network(best, training)}, card, camera, entries)
    return FinetuneResult(status, header, tensors | weights)


def _has_stalled(history: Sequence[tuple[float, float]], seconds: float) -> bool:
    """Return whether the last `seconds` of `history`, and at least two scores, brought no clear improvement."""
    count = min(sum(elapsed <= history[-1][0] - seconds for elapsed, _ in history), len(history) - 2)
    scores = [score for _, score in history]
    return count > 0 and max(scores[count:]) < max(scores[:count]) + MIN_IMPROVEMENT_DB


def _run_steps(steps: Iterator[float], device: torch.device) -> Iterator[float]:
    """Hold the device lock during each step only, so that validation, the preview or a batch can run between."""
    try:
        while True:
            with lock_device(device):
                if (elapsed := next(steps, None)) is None:
                    return
            yield elapsed
    except Exception as error:  # After divergence or an out-of-memory error, the best weights so far are kept.
        if not (isinstance(error, DivergenceError) or is_out_of_memory(error)):
            raise
        logging.getLogger(__name__).warning("Training ended early: %s", error)


def _describe_camera(evidence: Evidence, earlier: Camera | None) -> Camera:
    """The ISO range includes that of the `earlier` model, whose noise estimate is kept too."""
    metadata = evidence.frames[0].metadata
    isos = [frame.metadata.iso or 0 for frame in evidence.frames] if evidence.has_iso else [0]
    created_at = datetime.now(UTC).isoformat(timespec="milliseconds")
    min_iso, max_iso = (round(float(f"{iso:.2g}")) for iso in (min(isos) / ISO_MARGIN, max(isos) * ISO_MARGIN))
    if earlier and earlier.is_automatic:
        min_iso, max_iso = min(min_iso, earlier.min_iso), max(max_iso, earlier.max_iso)
    identity = metadata.make, metadata.model, metadata.serial
    return Camera(*identity, min_iso, max_iso, created_at, "", earlier.uses_learned_estimate if earlier else True)
