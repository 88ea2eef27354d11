"""The request and the outcome for one file, or one burst, of a batch."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

from rawdenoise_gui.batch.sources import Source
from rawdenoise_gui.isp.develop import DevelopSettings
from rawdenoise_gui.settings import Settings


@dataclass(frozen=True)
class Job:
    source: Source
    destination: Path | None = None  # root of the output tree; None writes beside the source
    settings: Settings = field(default_factory=Settings)
    develop_settings: DevelopSettings = field(default_factory=DevelopSettings)  # for TIFF, JPEG and PNG only
    result_name: str | None = None  # the exact file name; None follows `settings.name_template`
    preset_name: str = ""  # where `settings` came from, for reports
    burst: tuple[Path, ...] = ()  # all the frames of a merge, of which `source` is the base
    choose_base: bool = False  # whether the sharpest frame of `burst` replaces `source`, also in the outcome's job

    @property
    def output_directory(self) -> Path:
        """Where the result goes, unless the name template has directories: see `get_result_path`."""
        return self.destination / self.source.relative_directory if self.destination else self.source.path.parent


class JobState(Enum):
    """The values read well after a count, as in "3 already done"."""

    DONE = "denoised"
    PLANNED = "to denoise"  # in a dry run
    ALREADY_DONE = "already done"
    EARLIER_KEPT = "already done with other settings"
    BELOW_ISO = "below the minimum ISO"
    BELOW_RATING = "below the minimum rating"
    SOURCE_IS_RESULT = "skipped as results"
    FAILED = "failed"
    CANCELLED = "cancelled"


@dataclass(frozen=True)
class Outcome:
    job: Job
    state: JobState
    result: Path | None = None  # set for DONE, PLANNED, ALREADY_DONE and EARLIER_KEPT
    error: str = ""  # why it failed: one line, without the file's name
    weights: str = ""  # the weights used, such as "standard/xtrans"; empty at strength 0
    warnings: tuple[str, ...] = ()  # such as metadata that was not copied
    seconds: float = 0.0  # from opening the source to the finished result


@dataclass(frozen=True)
class BatchOptions:
    min_iso: int = 0
    min_rating: int | None = None  # in stars; 0 skips only rejects, and None reads no rating
    dry_run: bool = False


def format_summary(outcomes: Iterable[Outcome]) -> str:
    """Return text such as "12 denoised, 3 already done, 1 failed"."""
    states = [outcome.state for outcome in outcomes]
    return ", ".join(f"{states.count(state)} {state.value}" for state in JobState if state in states) or "nothing to do"
