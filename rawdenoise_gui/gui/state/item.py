"""A photo in the filmstrip, and what background work has found out about it."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from rawdenoise_gui.batch.jobs import Job, Outcome
from rawdenoise_gui.batch.sources import FileStamp, Source
from rawdenoise_gui.raw.frame import CaptureMetadata, format_camera_name


class ModelKey(NamedTuple):
    """What identifies an installed model in a result."""

    name: str
    digest: str
    camera: tuple[str, str] | None = None  # the make and the model that it was fine-tuned for


@dataclass(eq=False)
class Item:
    """Controllers record facts here, on the GUI thread. The user's choices are in the session's `Edits`."""

    source: Source
    metadata: CaptureMetadata | None = None
    stamp: FileStamp | None = None  # of the file when it was last indexed
    indexed_taken: str = ""  # `taken` at that time; the preview and the thumbnail may update `metadata` sooner
    stars: int = 0  # 0 to 5; negative for a reject
    labels: tuple[str, ...] = ()
    is_indexed: bool = False  # whether the metadata and the sidecars have been read in this run
    error: str = ""  # why it cannot be opened
    pending_job: Job | None = None  # set while a running or interrupted batch has yet to finish it
    progress: float | None = None  # 0 to 1 in a running batch, else None
    outcome: Outcome | None = None
    outcome_models: tuple[ModelKey, ...] = ()  # those installed when the batch of `outcome` started

    @property
    def path(self) -> Path:
        return self.source.path

    @property
    def is_rejected(self) -> bool:
        return self.stars < 0

    @property
    def iso(self) -> int:
        """0 if unknown."""
        return (self.metadata and self.metadata.iso) or 0

    @property
    def camera(self) -> str:
        return format_camera_name(self.metadata.make, self.metadata.model) if self.metadata else ""

    @property
    def taken(self) -> str:
        """As in EXIF, which sorts as text. Empty if unknown."""
        return self.metadata.taken if self.metadata else ""

    @property
    def day(self) -> str:
        """Such as "2026-01-10". Empty if unknown."""
        return self.taken[:10].replace(":", "-")
