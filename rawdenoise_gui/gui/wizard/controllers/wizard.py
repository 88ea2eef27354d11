"""Owns the `WizardState`, and runs the background work of each step."""

import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from importlib import import_module
from pathlib import Path
from threading import Event
from typing import Any

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QColorSpace

from rawdenoise_gui.batch.sources import find_sources, is_result
from rawdenoise_gui.errors import UserError
from rawdenoise_gui.failures import format_error
from rawdenoise_gui.gui.controllers.session import SessionController
from rawdenoise_gui.gui.controllers.worker import Worker
from rawdenoise_gui.gui.formatting import format_sentence
from rawdenoise_gui.gui.wizard.controllers.closeups import MAX_CLOSEUPS, CloseupRenderer, TrainingReport
from rawdenoise_gui.gui.wizard.state import wizard as commands
from rawdenoise_gui.gui.wizard.state.corrections import merge_corrections
from rawdenoise_gui.gui.wizard.state.wizard import FinetuneOptions, Route, Step, WizardState
from rawdenoise_gui.learn.album.selection import select_files
from rawdenoise_gui.learn.finetune.evidence import check_evidence, sort_evidence
from rawdenoise_gui.learn.pairs.captures import Role
from rawdenoise_gui.library.cameras import find_camera_model, find_unused_name, save_camera
from rawdenoise_gui.library.catalogue import choose_model, get_camera_directory
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.frame import CaptureMetadata
lazy from rawdenoise_gui.learn.finetune.run import FinetuneResult, FinetuneStatus, finetune_model

_REQUEST_KEY = "wizard"


class WizardController(QObject):
    changed = Signal()
    progressed = Signal()  # only `fraction` changed
    saved = Signal(object)  # with the ModelInfo

    def __init__(self, session: SessionController, worker: Worker, colour_space: QColorSpace, parent: QObject) -> None:
        super().__init__(parent)
        self.session, self._worker, self._colour_space = session, worker, colour_space
        self.state = WizardState()
        self.report: TrainingReport | None = None
        self.fraction = 0.0  # of the running request
        self.end_time = 0.0  # of training, as `time.monotonic`
        self.stop_event = Event()

    @property
    def is_busy(self) -> bool:
        return self._worker.is_busy(_REQUEST_KEY)

    def go_to(self, step: Step, **changes: Any) -> None:
        self._set_state(commands.go_to_step(self.state, step, **changes))

    def add_paths(self, paths: Sequence[Path], skip_results: bool = False) -> None:
        """Sort the RAW files in `paths`, or a sample of very many, together with the earlier captures."""
        state = self.state
        pending = (*state.pending_paths, *(path.absolute() for path in paths))

        def sort(progress: Progress) -> dict[str, Any]:
            if pending and not any(find_sources([path]) for path in pending):
                raise UserError("there are no RAW files there")
            selection = select_files([*(each.path for each in state.captures), *pending], progress.subrange(0, 0.1))
            results = [path for path in selection.paths if is_result(path)]
            if results and not skip_results:
                raise UserError(f"the file {results[0].name} is already denoised: add its original instead")
            found, sampled = (
                [path for path in selection.paths if path not in results],
                state.sampled_paths | selection.sampled,
            )
            captures = sort_evidence(found, sampled, progress.subrange(0.1, 1), state.route is Route.DARKS)
            return {
                "captures": merge_corrections(captures, state.captures, state.corrected_paths),
                "sampled_paths": sampled,
                "skipped_count": selection.skipped_count or state.skipped_count,
            }

        self.go_to(Step.PHOTOS, pending_paths=pending)
        self._submit_work(sort, lambda changes: self.go_to(Step.PHOTOS, **changes), Step.PHOTOS)

    def remove_captures(self, paths: Collection[Path]) -> None:
        self._set_state(commands.remove_captures(self.state, paths))
        if any(capture.problem for capture in self.state.captures):  # a rejected camera may be the only one now
            self.add_paths([])

    def correct_captures(self, paths: Collection[Path], role: Role | None = None, scene: int | None = None) -> None:
        self._set_state(commands.correct_captures(self.state, paths, role, scene))

    def check_captures(self) -> None:
        captures = list(self.state.captures)

        def check(progress: Progress) -> dict[str, Any]:
            evidence = check_evidence(captures, progress)
            earlier = find_camera_model(evidence.frames[0].metadata) if evidence.frames else None
            return {"evidence": evidence, "earlier_model": earlier.name if earlier else ""}

        self.go_to(Step.CHECK)
        self._submit_work(check, lambda changes: self.go_to(Step.CHECK, **changes), Step.PHOTOS)

    def start_training(self, options: FinetuneOptions) -> None:
        assert self.state.evidence
        evidence, device = self.state.evidence, self.session.state.settings.device
        renderer, reports = CloseupRenderer(self._colour_space), deque[TrainingReport](maxlen=1)
        self.stop_event = stop = Event()
        base_name, recipe, minutes = options

        def train(progress: Progress) -> tuple[FinetuneResult, TrainingReport, str]:
            def on_status(status: FinetuneStatus) -> None:
                reports.append(renderer.make_report(status, 1))
                progress.report(0)

            import_module("pyqtgraph")  # the score plot would otherwise import it on the GUI thread
            base = choose_model(base_name, CaptureMetadata())
            result = finetune_model(evidence, base, recipe, minutes, device, progress, stop, on_status)
            camera = result.header.camera
            name = find_unused_name(f"My {camera.title if camera and camera.model else 'camera'}")
            return result, renderer.make_report(result.status, MAX_CLOSEUPS), name

        def on_progress(fraction: float) -> None:
            if reports:
                self.report = reports.pop()
                self.end_time = time.monotonic() + self.report.status.remaining_seconds
                self.changed.emit()
            self._on_progress(fraction)

        def on_trained(outputs: tuple[FinetuneResult, TrainingReport, str]) -> None:
            result, self.report, name = outputs
            self.go_to(Step.RESULT, result=result, proposed_name=name)

        self.go_to(Step.TRAIN, options=options)
        self._submit_work(train, on_trained, Step.CHECK, on_progress)

    def stop_training(self) -> None:
        """End training early, and keep the best weights so far."""
        self.stop_event.set()
        self.changed.emit()

    def save_model(self, name: str) -> None:
        assert self.state.result
        header, tensors = self.state.result.header, self.state.result.tensors
        self.go_to(Step.SAVE)
        self._submit_work(lambda progress: save_camera(name, header, tensors), self.saved.emit, Step.SAVE)

    def _set_state(self, state: WizardState) -> None:
        """Also cancels the running request, which belongs to the previous state."""
        self._worker.cancel(_REQUEST_KEY)
        self.state, self.report = state, self.report if state.result else None
        self.changed.emit()

    def _submit_work[T](
        self,
        work: Callable[[Progress], T],
        on_result: Callable[[T], object],
        error_step: Step,
        on_progress: Callable[[float], object] | None = None,
    ) -> None:
        def on_error(error: Exception) -> None:
            directory = get_camera_directory() if error_step is Step.SAVE else None
            self.go_to(error_step, error=format_sentence(format_error(error, Path(), directory)))

        self.fraction, on_progress = 0.0, on_progress or self._on_progress
        self._worker.submit(_REQUEST_KEY, work, on_result, on_error=on_error, on_progress=on_progress)
        self.changed.emit()

    def _on_progress(self, fraction: float) -> None:
        self.fraction = max(self.fraction, fraction)
        self.progressed.emit()
