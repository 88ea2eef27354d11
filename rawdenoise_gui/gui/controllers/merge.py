"""Finds the stacks among the photos, merges one in the background, and renders it beside its single-frame result."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PySide6.QtCore import QObject, Qt, Signal
lazy from PIL import Image

from rawdenoise_gui.batch.batch_progress import BatchControl
from rawdenoise_gui.batch.jobs import Job, JobState, Outcome
from rawdenoise_gui.batch.sources import Source
from rawdenoise_gui.errors import UserError
from rawdenoise_gui.failures import format_error
from rawdenoise_gui.gui.controllers.images import Patch, to_qimage
from rawdenoise_gui.gui.controllers.index import IndexController
from rawdenoise_gui.gui.controllers.session import SessionController
from rawdenoise_gui.gui.controllers.worker import Worker
from rawdenoise_gui.gui.state.geometry import Box
from rawdenoise_gui.gui.state.item import Item
from rawdenoise_gui.progress import Cancelled, Progress
lazy from rawdenoise_gui.batch.export import render_image
lazy from rawdenoise_gui.batch.runner import run_batch
lazy from rawdenoise_gui.burst.selection import find_stacks
lazy from rawdenoise_gui.raw.read import read_frame

type Pyramid = list[Patch]  # one image at full size, and then halved again and again
_MERGE_END = 0.8  # of the progress; the comparison takes the rest
_MIN_PYRAMID_SIZE = 600  # pixels


class MergeController(QObject):
    stacks_changed = Signal()
    changed = Signal()

    def __init__(self, session: SessionController, index: IndexController, parent: QObject) -> None:
        super().__init__(parent)
        self.stacks: dict[Item, tuple[Item, ...]] = {}  # by member; the visible photos that are not rejected
        self.fraction = 0.0
        self.outcome: Outcome | None = None  # of the last merge
        self.comparison: tuple[Pyramid, Pyramid] | None = None  # the single-frame result and the merge
        self.comparison_error = ""
        self._session, self._worker, self._finder = session, Worker("merge", self), Worker("stacks", self)
        index.changed.connect(self._find_stacks)
        session.visible_changed.connect(self._find_stacks)

    @property
    def is_running(self) -> bool:
        return self._worker.is_busy()

    @property
    def is_busy(self) -> bool:
        return self.is_running or self._finder.is_busy()

    def get_candidates(self) -> Sequence[Item]:
        """Return the selection if it has several photos, or else the current photo's stack, which may be empty."""
        state = self._session.state
        if len(state.selection) > 1:
            return state.selected_items
        return self.stacks.get(state.current, ()) if state.current else ()

    def start(self, items: Sequence[Item], base: Item | None, template: Item) -> None:
        """Merge `items` with the settings of `template`, onto `base` or else the sharpest."""
        self.reset()
        job = self._session.state.make_job(template)
        burst = tuple(item.path for item in items)
        job = replace(job, source=(base or template).source, burst=burst, choose_base=base is None)

        def on_error(error: Exception) -> None:
            self.comparison_error = format_error(error, job.source.path)

        self._worker.stream(
            "merge",
            lambda progress: _merge_and_compare(job, progress),
            self._on_result,
            on_error=on_error,
            on_progress=self._on_progress,
            on_end=self.changed.emit,
        )
        self.changed.emit()

    def cancel(self) -> None:
        """Stop the merge, which then writes nothing, or only the comparison if the merge is saved."""
        self._worker.cancel_all()
        self.changed.emit()

    def reset(self) -> None:
        self.fraction, self.outcome, self.comparison, self.comparison_error = 0.0, None, None, ""
        self.cancel()

    def close(self) -> None:
        self._finder.close()
        self._worker.close()

    def _find_stacks(self) -> None:
        state = self._session.state

        def find_members(progress: Progress) -> dict[Item, tuple[Item, ...]]:
            items = {item.path: item for item in state.accepted_items}
            groups = find_stacks([(path, item.metadata) for path, item in items.items() if item.metadata])
            stacks = [tuple(items[path] for path in paths) for paths in groups]
            return {item: stack for stack in stacks for item in stack}

        def on_found(stacks: dict[Item, tuple[Item, ...]]) -> None:
            self.stacks = stacks
            self.stacks_changed.emit()

        if len(state.visible) > 1 or self.stacks:
            self._finder.submit("stacks", find_members, on_found)

    def _on_progress(self, fraction: float) -> None:
        if fraction >= self.fraction + 0.002:
            self.fraction = fraction
            self.changed.emit()

    def _on_result(self, result: Outcome | tuple[Pyramid, Pyramid]) -> None:
        if isinstance(result, Outcome):
            self.outcome = result
        else:
            self.comparison = result
        self.changed.emit()


def _merge_and_compare(job: Job, progress: Progress) -> Iterator[Outcome | tuple[Pyramid, Pyramid]]:
    yield (merged := _run_job(job, progress.subrange(0, _MERGE_END)))
    if not merged.result:
        return
    denoising, *rendering = progress.subrange(_MERGE_END, 1).split(3)
    with TemporaryDirectory(prefix="rawdenoise-") as directory:
        source, name = Source(merged.job.source.path), f"single{merged.result.suffix}"
        single = _run_job(Job(source, Path(directory), job.settings, job.develop_settings, name), denoising)
        if not single.result:
            raise UserError(single.error)
        yield _render_result(single.result, job, rendering[0]), _render_result(merged.result, job, rendering[1])


def _run_job(job: Job, progress: Progress) -> Outcome:
    control = BatchControl()
    control.cancelled = progress.cancel
    (outcome,) = run_batch([job], control=control, on_status=lambda status: progress.report(status.fraction))
    if outcome.state is JobState.CANCELLED:
        raise Cancelled
    return outcome


def _render_result(path: Path, job: Job, progress: Progress) -> Pyramid:
    if job.settings.is_dng:
        pixels = render_image(read_frame(path), job.develop_settings, 8, progress)
    else:
        with Image.open(path) as picture:
            pixels = np.asarray(picture.convert("RGB"))
    images = [to_qimage(pixels)]
    while max(images[-1].width(), images[-1].height()) > 2 * _MIN_PYRAMID_SIZE:
        images.append(images[-1].scaledToWidth(images[-1].width() // 2, Qt.TransformationMode.SmoothTransformation))
    return [Patch(image, Box(0, 0, images[0].width(), images[0].height())) for image in images]
