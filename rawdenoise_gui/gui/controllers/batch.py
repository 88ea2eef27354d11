"""Runs a batch concurrently with the preview, and records each item's progress and outcome."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from PySide6.QtCore import QObject, Qt, Signal

from rawdenoise_gui.batch.batch_progress import BatchControl, BatchStatus
from rawdenoise_gui.batch.jobs import Job, JobState, Outcome
from rawdenoise_gui.gui.controllers.session import SessionController
from rawdenoise_gui.gui.controllers.worker import Worker
from rawdenoise_gui.gui.state import commands
from rawdenoise_gui.gui.state.item import Item
from rawdenoise_gui.gui.state.session import Batch
from rawdenoise_gui.progress import Progress
lazy from rawdenoise_gui.batch.runner import run_batch
lazy from rawdenoise_gui.raw.metadata import read_capture_metadata


class BatchController(QObject):
    changed = Signal()
    jobs_changed = Signal()  # a job was queued or has finished
    ended = Signal()
    _status_received = Signal(object)
    _outcome_received = Signal(int, object)

    def __init__(self, session: SessionController, parent: QObject) -> None:
        super().__init__(parent)
        self.is_unattended = False  # started by a watched directory
        self.finished_count = self.failure_count = 0
        self.status: BatchStatus | None = None
        self.output_directory: Path | None = None  # contains the last batch's results
        self.control = BatchControl()
        self._session = session
        self._is_closed = False
        self._worker = Worker("batch", self)
        self._status_received.connect(self._on_status, Qt.ConnectionType.QueuedConnection)
        self._outcome_received.connect(self._on_outcome, Qt.ConnectionType.QueuedConnection)

    @property
    def items(self) -> Sequence[Item]:
        """Those of the running batch, or of the last one."""
        return self._session.state.batch.items

    @property
    def interrupted(self) -> list[Item]:
        """The items that were waiting when an earlier run of the app ended."""
        return [] if self.is_running else [item for item in self.unfinished if item.pending_job]

    @property
    def is_running(self) -> bool:
        return self._worker.is_busy()

    @property
    def outcomes(self) -> list[Outcome]:
        return [item.outcome for item in self.items if item.outcome]

    @property
    def unfinished(self) -> list[Item]:
        """The failed, cancelled and interrupted items that are still in the filmstrip."""
        states = (JobState.FAILED, JobState.CANCELLED)
        items = [item for item in self.items if not item.outcome or item.outcome.state in states]
        present = set(self._session.state.items if items else ())
        return [item for item in items if item in present]

    def start(self, items: Sequence[Item], minimum_iso: int = 0, skip_rejects: bool = False) -> None:
        """Later changes to the settings do not affect the batch. An interrupted batch's other items are dropped."""
        self._run(self._make_batch(items, minimum_iso, skip_rejects), {})

    def start_unattended(self, items: Sequence[Item], minimum_iso: int) -> None:
        """Save those of `items` that are not rejected, after the interrupted ones."""
        jobs = {item: item.pending_job for item in self.interrupted}
        self._run(self._make_batch(list(dict.fromkeys([*jobs, *items])), minimum_iso, True), jobs, is_unattended=True)

    def retry(self) -> None:
        """Run the unfinished items: the interrupted ones as they were queued, the others with the current settings."""
        batch, items = self._session.state.batch, tuple(self.unfinished)
        self._run(Batch(items, batch.min_iso, batch.min_rating), {item: item.pending_job for item in items})

    def refresh(self) -> None:
        """Derive `output_directory` from the outcomes, as after the session was restored."""
        directories = {outcome.result.parent for outcome in self.outcomes if outcome.result}
        self.output_directory = next(iter(directories), None)
        with suppress(ValueError):  # there are none, or they are on different drives
            self.output_directory = Path(os.path.commonpath(directories))
        self.changed.emit()

    def set_paused(self, paused: bool) -> None:
        (self.control.pause if paused else self.control.resume)()
        self.changed.emit()

    def cancel(self) -> None:
        self.control.cancel()
        self.changed.emit()

    def dismiss(self) -> None:
        if not self.is_running:
            self._replace_batch(Batch())
            self.changed.emit()

    def close(self) -> None:
        self._is_closed = True
        self.control.cancel()
        self._worker.close()

    def _make_batch(self, items: Sequence[Item], minimum_iso: int, skip_rejects: bool) -> Batch:
        if not skip_rejects:
            return Batch(tuple(items), minimum_iso)
        accepted = tuple(item for item in items if not item.is_rejected)
        return Batch(accepted, minimum_iso, None if all(item.is_indexed for item in accepted) else 0)

    def _replace_batch(self, batch: Batch) -> None:
        for item in self.items:
            item.pending_job = None
        self._session.execute(commands.set_batch, batch)

    def _run(self, batch: Batch, queued_jobs: dict[Item, Job | None], is_unattended: bool = False) -> None:
        if self.is_running or not batch.items:
            return
        self._replace_batch(batch)
        state, self.status, self.is_unattended = self._session.state, None, is_unattended
        self.finished_count = self.failure_count = 0
        self.control = control = BatchControl()
        for item in batch.items:
            item.progress, item.outcome, item.outcome_models = 0.0, None, state.model_keys

        def make_job(item: Item) -> Job:
            if state.presets and not item.metadata and not control.cancelled.is_set():  # it selects the preset
                item.metadata = read_capture_metadata(item.path)
            return queued_jobs.get(item) or state.make_job(item)

        def run(progress: Progress) -> Iterator[list[Job]]:
            yield (jobs := list(map(make_job, batch.items)))
            run_batch(
                jobs,
                min_iso=batch.min_iso,
                min_rating=batch.min_rating,
                control=control,
                on_status=self._status_received.emit,
                on_outcome=self._outcome_received.emit,
            )

        self._worker.stream("batch", run, self._on_queued, on_end=self._on_end)
        self.changed.emit()

    def _on_queued(self, jobs: list[Job]) -> None:
        for item, job in zip(self.items, jobs, strict=True):
            item.pending_job = job
        self.jobs_changed.emit()

    def _on_status(self, status: BatchStatus) -> None:
        self.status = status
        self.items[status.job_index].progress = status.fraction
        self.changed.emit()

    def _on_outcome(self, index: int, outcome: Outcome) -> None:
        if self._is_closed:  # the job stays pending, so that the next run resumes it
            return
        item = self.items[index]
        item.outcome, item.pending_job, item.progress = outcome, None, None
        self.finished_count += 1
        self.failure_count += outcome.state is JobState.FAILED
        if outcome.state is not JobState.CANCELLED:  # these arrive together, just before `_on_end`
            self.jobs_changed.emit()
            self.changed.emit()

    def _on_end(self) -> None:
        for item in self.items:
            item.progress = None
        self.refresh()
        self.jobs_changed.emit()
        self.ended.emit()
