"""Deciding which frames belong together, and which one is the base."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.isp.demosaic import compute_block_means
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.frame import CaptureMetadata, Frame, format_camera_name
from rawdenoise_gui.raw.read import read_frame

MAX_FRAME_COUNT = 64
MAX_GAP_SECONDS = 1  # between the frames of a stack, beyond their exposure time. EXIF times are whole seconds
MIN_SCENE_CORRELATION = 0.6
_THUMBNAIL_SIZE = 16


class _Candidate(NamedTuple):
    path: Path
    sharpness: float
    thumbnail: np.ndarray  # flat, with a mean of 0 and a norm of 1


def validate_frame_count(count: int) -> None:
    if not 2 <= count <= MAX_FRAME_COUNT:
        raise UserError(f"a merge takes 2 to {MAX_FRAME_COUNT} frames, not {count}")


def require_same_sensor(frame: Frame, base: Frame) -> None:
    """Raise `UserError` with the cause unless `frame` has the camera, the size and the pattern of `base`."""
    first, second = frame.metadata, base.metadata
    if (first.make, first.model) != (second.make, second.model):
        raise UserError(f"it is from another camera ({format_camera_name(first.make, first.model) or 'unnamed'})")
    if first.serial and second.serial and first.serial != second.serial:
        raise UserError("it is from another camera of the same model")
    if frame.pixels.shape[:2] != base.pixels.shape[:2]:
        sizes = (f"{each.bounds.width} x {each.bounds.height}" for each in (frame, base))
        raise UserError("it has another size ({}, not {})".format(*sizes))
    if frame.kind is not base.kind or frame.colours != base.colours or not np.array_equal(frame.pattern, base.pattern):
        raise UserError("it has another colour filter pattern")


def choose_base(paths: Sequence[Path], progress: Progress) -> Path:
    """Return the sharpest frame of the camera and scene that most of `paths` share. Decodes one file at a time."""
    groups: dict[tuple, list[_Candidate]] = defaultdict(list)
    for index, path in enumerate(paths):
        progress.report(index / len(paths))
        with suppress(UserError):  # merging reports it
            frame = read_frame(path)
            key = (frame.metadata.make, frame.metadata.model, frame.metadata.serial, frame.pixels.shape)
            if min(frame.pixels.shape[:2]) >= _THUMBNAIL_SIZE * (size := max(frame.period, 2)):
                luminance = compute_block_means(frame, size).mean(2)
                groups[key].append(_Candidate(path, _measure_sharpness(luminance), _compute_thumbnail(luminance)))
    if not groups:
        return paths[0]
    candidates = max(groups.values(), key=len)
    thumbnails = np.stack([candidate.thumbnail for candidate in candidates])
    is_similar = (thumbnails @ thumbnails.T > MIN_SCENE_CORRELATION) | np.eye(len(candidates), dtype=bool)
    scene = np.flatnonzero(is_similar[is_similar.sum(1).argmax()])
    return max((candidates[index] for index in scene), key=lambda candidate: candidate.sharpness).path


def find_stacks(photos: Sequence[tuple[Path, CaptureMetadata]]) -> list[list[Path]]:
    """Group photos that one camera took in quick succession with similar exposures, in the order of capture."""
    sequences: dict[tuple, list[tuple[datetime, Path, CaptureMetadata]]] = defaultdict(list)
    for path, metadata in photos:
        with suppress(ValueError):
            key = (path.parent, path.suffix.lower(), metadata.make, metadata.model, metadata.serial, metadata.lens)
            sequences[key].append((datetime.strptime(metadata.taken[:19], "%Y:%m:%d %H:%M:%S"), path, metadata))
    stacks: list[list[Path]] = []
    for sequence in sequences.values():
        previous = None
        for time, path, metadata in sorted(sequence, key=lambda photo: photo[:2]):
            brightness = (metadata.seconds or 1) * (metadata.iso or 1) / (metadata.aperture or 1) ** 2
            if not (
                previous
                and (time - previous[0]).total_seconds() <= MAX_GAP_SECONDS + (metadata.seconds or 0)
                and 0.6 < brightness / previous[1] < 1 / 0.6  # a bracket is not a stack
                and len(stacks[-1]) < MAX_FRAME_COUNT
            ):
                stacks.append([])
            stacks[-1].append(path)
            previous = time, brightness
    return [stack for stack in stacks if len(stack) > 1]


def _measure_sharpness(luminance: np.ndarray) -> float:
    """Return the gradients' energy, relative to the brightness. Products of adjacent lines cancel the noise."""
    down, right = luminance[2:] - luminance[:-2], luminance[:, 2:] - luminance[:, :-2]
    energy = (down[:, 1:] * down[:, :-1]).mean() + (right[1:] * right[:-1]).mean()
    return float(energy / max(luminance.mean(), 1e-6) ** 2)


def _compute_thumbnail(luminance: np.ndarray) -> np.ndarray:
    rows, columns = (length // _THUMBNAIL_SIZE for length in luminance.shape)
    blocks = luminance[: rows * _THUMBNAIL_SIZE, : columns * _THUMBNAIL_SIZE]
    means = np.sqrt(blocks.reshape(_THUMBNAIL_SIZE, rows, _THUMBNAIL_SIZE, columns).mean((1, 3)).clip(min=0)).ravel()
    means -= means.mean()
    return means / max(np.linalg.norm(means), 1e-12)
