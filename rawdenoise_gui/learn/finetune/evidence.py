"""All that a camera is learnt from: pairs, bursts, dark frames and ordinary photos. Importing it loads no torch."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rawdenoise_gui.learn.album.album import Album, check_photos
from rawdenoise_gui.learn.album.selection import MIN_SCENES, mark_ordinary
from rawdenoise_gui.learn.pairs.capture_set import MIN_BURST_SIZE, CaptureSet, check_captures
from rawdenoise_gui.learn.pairs.captures import Capture, Role, sort_captures
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.frame import Frame

NO_EVIDENCE_MESSAGE = (
    f"there is no usable pair, and nothing else to learn from. Give ordinary photos of at least {MIN_SCENES} scenes at "
    "about one ISO, or lens-cap frames, or from a tripod one clean frame (base ISO, long exposure) and a few noisy "
    f"ones of the same scene, or at least {MIN_BURST_SIZE} noisy ones alone"
)


@dataclass
class Evidence(CaptureSet):
    albums: list[Album] = field(default_factory=list)

    @property
    def frames(self) -> list[Frame]:
        """The frames that are learnt from, without the clean ones. Those of ordinary photos have no pixel values."""
        photos = [photo.sensor for album in self.albums for photo in album.photos]
        return [pair.noisy for pair in self.pairs] + photos + [pair.noisy for pair in self.darks]

    @property
    def is_trainable(self) -> bool:
        """Dark frames alone show no shot noise and no scene, so they only calibrate."""
        return bool(self.pairs or self.albums)


def sort_evidence(
    paths: Sequence[Path], sampled: Collection[Path], progress: Progress, expects_darks: bool = False
) -> list[Capture]:
    """Like `sort_captures`, with ordinary photos too. `sampled` is as in `Selection`."""
    return mark_ordinary(sort_captures(paths, progress, expects_darks), sampled)


def check_evidence(captures: Sequence[Capture], progress: Progress) -> Evidence:
    """Read the captures. An unusable file becomes a finding, not an exception."""
    ordinary = [capture for capture in captures if capture.role is Role.ORDINARY and not capture.problem]
    split = len(ordinary) / max(len(captures), 1)
    albums, findings = check_photos(ordinary, progress.subrange(0, split))
    capture_set = check_captures(captures, progress.subrange(split, 1), [album.iso for album in albums])
    return Evidence(capture_set.pairs, capture_set.darks, capture_set.findings + findings, albums=albums)
