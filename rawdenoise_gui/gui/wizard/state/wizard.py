"""The wizard's state as one immutable value, and the commands that derive the next one."""

from collections.abc import Collection, Sequence
from copy import replace
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

from rawdenoise_gui.gui.wizard.state.corrections import correct_capture, list_scenes
from rawdenoise_gui.learn.finetune.evidence import Evidence
from rawdenoise_gui.learn.finetune.recipes import DEFAULT_MINUTES, DEFAULT_RECIPE
from rawdenoise_gui.learn.pairs.captures import Capture, Role
from rawdenoise_gui.library.catalogue import STANDARD
lazy from rawdenoise_gui.learn.finetune.run import FinetuneResult

type _Result = FinetuneResult  # an alias, because a dataclass evaluates its annotations, which would import torch


class Step(IntEnum):
    START = 0
    PHOTOS = 1
    CHECK = 2
    TRAIN = 3
    RESULT = 4
    SAVE = 5


class Route(IntEnum):
    """What the user says that they have. Any kind of file is accepted on every route."""

    PHOTOS = 0
    DARKS = 1
    TRIPOD = 2


class FinetuneOptions(NamedTuple):
    base: str = STANDARD
    recipe: str = DEFAULT_RECIPE
    minutes: float = DEFAULT_MINUTES


@dataclass(frozen=True, eq=False)
class WizardState:
    step: Step = Step.START
    route: Route = Route.PHOTOS
    captures: Sequence[Capture] = ()
    sampled_paths: frozenset[Path] = frozenset()  # of captures that stand for a larger album
    skipped_count: int = 0  # the files of that album that are not read
    pending_paths: tuple[Path, ...] = ()  # added, but not sorted yet
    corrected_paths: frozenset[Path] = frozenset()  # of captures whose role or scene the user set
    evidence: Evidence | None = None
    earlier_model: str = ""  # the newest model of the camera body in `evidence`
    options: FinetuneOptions = field(default_factory=FinetuneOptions)
    result: _Result | None = None
    proposed_name: str = ""
    error: str = ""

    @property
    def is_better(self) -> bool:
        return bool(self.result and self.result.status.is_better)

    @property
    def base_title(self) -> str:
        """A camera model's own name may be any text, so it is not part of a sentence."""
        return "earlier" if self.options.base == self.earlier_model else self.options.base

    @property
    def has_unsaved_work(self) -> bool:
        return self.step is Step.TRAIN or self.is_better


def go_to_step(state: WizardState, step: Step, **changes: Any) -> WizardState:
    """Discard the error, the pending paths and the outputs of later steps, then apply `changes`."""
    evidence = state.evidence if step >= Step.CHECK else None
    result = state.result if step >= Step.RESULT else None
    state = replace(state, step=step, error="", pending_paths=(), evidence=evidence, result=result)
    return replace(state, **changes)


def remove_captures(state: WizardState, paths: Collection[Path]) -> WizardState:
    captures = [capture for capture in state.captures if capture.path not in paths]
    state = replace(state, skipped_count=state.skipped_count if captures else 0)
    return go_to_step(state, Step.PHOTOS, captures=captures, corrected_paths=state.corrected_paths.difference(paths))


def correct_captures(state: WizardState, paths: Collection[Path], role: Role | None, scene: int | None) -> WizardState:
    default = min(list_scenes(state.captures), default=1)
    captures = [correct_capture(each, role, scene, default) if each.path in paths else each for each in state.captures]
    return go_to_step(state, Step.PHOTOS, captures=captures, corrected_paths=state.corrected_paths.union(paths))
