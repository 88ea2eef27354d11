"""From a burst's files to one merged frame and the description of its noise."""

import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rawdenoise_gui.burst.hot_pixels import find_hot_pixels
from rawdenoise_gui.burst.selection import require_same_sensor
from rawdenoise_gui.errors import UserError
from rawdenoise_gui.inference.noise_estimate import estimate_noise
from rawdenoise_gui.noise.profile import NoiseProfile
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.bad_pixels import repair_bad_pixels
from rawdenoise_gui.raw.frame import Frame, FrameKind
from rawdenoise_gui.raw.read import read_frame
lazy from rawdenoise_gui.burst.merger import Merger
lazy from rawdenoise_gui.burst.noise import Fallback
lazy from rawdenoise_gui.inference.calibrator import Calibrator

HOT_PIXEL_FRAMES = 3  # other frames that must share a hot pixel with the base frame


@dataclass(frozen=True)
class MergedBurst:
    frame: Frame  # float32, with the base frame's levels and metadata; not denoised
    profile: NoiseProfile  # the noise that is left at each location
    fallback: Fallback  # for `MergeEnsemble`
    rejected: dict[Path, str]  # why each frame was left out


def merge_burst(
    base: Frame,
    profile: NoiseProfile,
    paths: Sequence[Path],
    progress: Progress,
    calibrators: Sequence[Calibrator] = (),
) -> MergedBurst:
    """Merge the files `paths` onto `base`, whose noise is `profile`, and leave out those that cannot be merged.

    `calibrators` are those of the camera models that will denoise the result. Imports torch. Raises `Cancelled`.
    """
    checksums, rejected = {_compute_checksum(base)}, {}
    hot_pixels = _find_shared_hot_pixels(base, profile, paths, progress.subrange(0, 0.05))

    def prepare_frame(frame: Frame, profile: NoiseProfile) -> tuple[Frame, NoiseProfile]:
        if profile.parts:  # its lift and banding are in the coordinates of one part, not of the frame
            profile = replace(profile, lift=None, banding=None)
        if calibrators:  # the fixed pattern belongs to the sensor, so it goes before the alignment
            corrected, profile = calibrators[0].apply(frame, profile, frame.bounds)
            frame = replace(frame, pixels=corrected.pixels)
        if hot_pixels is not None:
            frame = replace(frame, pixels=frame.pixels.copy())
            repair_bad_pixels(frame.pixels, frame.pattern, hot_pixels)
        return frame, profile

    def add_file(path: Path, step: Progress) -> None:
        frame = read_frame(path)
        require_same_sensor(frame, base)
        if (checksum := _compute_checksum(frame)) in checksums:  # its noise would not average out
            raise UserError("it is a copy of another frame")
        checksums.add(checksum)
        frame, frame_profile = prepare_frame(frame, estimate_noise(frame))
        merger.add_frame(frame, frame_profile, step.subrange(0.15, 1))

    merger = Merger(*prepare_frame(base, profile), progress.subrange(0.05, 0.08))
    for path, step in zip(paths, progress.subrange(0.08, 0.95).split(len(paths)), strict=True):
        step.report(0)
        try:
            add_file(path, step)
        except UserError as error:
            rejected[path] = str(error)
    merged = MergedBurst(*merger.finish(progress.subrange(0.95, 1)), rejected)
    for calibrator in calibrators:
        calibrator.mark_corrected(merged.frame)
    return merged


def _find_shared_hot_pixels(
    base: Frame, profile: NoiseProfile, paths: Sequence[Path], progress: Progress
) -> np.ndarray | None:
    if base.kind is FrameKind.LINEAR:
        return None
    minimum, frame_count = base.pixels, 0
    for path in reversed(paths):  # the last frames have moved the most, so they share the least detail by chance
        progress.report(frame_count / HOT_PIXEL_FRAMES)
        with suppress(UserError):  # merging reports it
            frame = read_frame(path)
            require_same_sensor(frame, base)
            if not np.array_equal(frame.pixels, base.pixels):
                minimum, frame_count = np.minimum(minimum, frame.pixels), frame_count + 1
        if frame_count == HOT_PIXEL_FRAMES:
            break
    mask = find_hot_pixels(replace(base, pixels=minimum), profile)
    return mask if mask.any() else None


def _compute_checksum(frame: Frame) -> int:
    return zlib.crc32(frame.pixels[::8].tobytes())
