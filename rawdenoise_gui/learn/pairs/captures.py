"""Classifying unsorted RAW files into scenes, and into clean, noisy and dark frames."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import count
from pathlib import Path

import numpy as np
lazy from scipy import ndimage

from rawdenoise_gui.failures import format_error
from rawdenoise_gui.isp.demosaic import bin_frame
from rawdenoise_gui.isp.develop import DevelopSettings, apply_orientation, compute_auto_exposure, develop
from rawdenoise_gui.isp.parallel import map_parts
from rawdenoise_gui.learn.pairs.dark_frames import SignalSource, classify_signal, has_structure
from rawdenoise_gui.noise.white_noise import fit_white_noise
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.frame import CaptureMetadata, Frame
from rawdenoise_gui.raw.read import read_frame

MIN_SCENE_CORRELATION = 0.7  # between signatures
MIN_CLEAN_SNR_RATIO = 1.8  # relative to the scene's noisiest frame
MAX_DARK_SNR = 1.0
MAX_FEATURELESS_DARK_SNR = 10.0
MIN_SIZE = 240
TOO_SMALL_MESSAGE = f"is too small: at least {MIN_SIZE} pixels a side are needed"


class Role(StrEnum):
    CLEAN = "clean"
    NOISY = "noisy"
    DARK = "dark"
    ORDINARY = "ordinary"  # a photo that is not part of a calibration shoot
    UNUSED = "unused"


@dataclass(frozen=True, eq=False)
class Capture:
    """The user may correct `role` and `scene`, unless there is a `problem`."""

    path: Path
    role: Role = Role.UNUSED
    scene: int | None = None  # from 1; None unless it is clean or noisy
    problem: str = ""  # why it cannot be used
    metadata: CaptureMetadata = field(default_factory=CaptureMetadata)
    thumbnail: np.ndarray | None = None  # upright 8-bit sRGB


@dataclass(frozen=True, eq=False)
class _CaptureFeatures:
    capture: Capture
    body: tuple  # camera identity and sensor geometry, which must be equal in all frames
    signature: np.ndarray
    snr: float  # signal-to-noise ratio at the 95th percentile
    may_be_dark: bool  # too faint to tell by itself: dark unless it matches a frame that is not
    source: SignalSource
    means: np.ndarray  # (rows, columns) block means, in DN above black


def sort_captures(paths: Sequence[Path], progress: Progress, expects_darks: bool = False) -> list[Capture]:
    """Return one capture for each path, in the same order. An unreadable file gets a `problem`.

    With `expects_darks`, a broad glow that could as well be a sky counts as dark.
    """
    results = map_parts(_read_features, paths, progress)
    all_features = [result for result in results if isinstance(result, _CaptureFeatures)]
    captures = {result.path: result for result in results if isinstance(result, Capture)}
    bodies = Counter(features.body for features in all_features)
    usable: list[_CaptureFeatures] = []
    for features in all_features:
        if problem := _find_problem(features, bodies.most_common(1)[0][0], usable):
            captures[features.capture.path] = replace(features.capture, problem=problem)
        else:
            usable.append(features)
    scene_numbers = count(1)
    # These are dark even if they match a scene with the same glow.
    glowing = [each for each in usable if _is_glow(each, usable, expects_darks)]
    captures |= {each.capture.path: replace(each.capture, role=Role.DARK) for each in glowing}
    usable = [each for each in usable if each not in glowing]
    for group in _cluster_scenes(usable):
        is_dark = all(features.may_be_dark for features in group)
        scene = None if is_dark else next(scene_numbers)
        for features in group:
            role = Role.DARK if is_dark else _choose_role(features.snr, group, usable)
            captures[features.capture.path] = replace(features.capture, role=role, scene=scene)
    return [captures[path] for path in paths]


def group_by_scene(captures: Iterable[Capture]) -> list[list[Capture]]:
    scenes: dict[int | None, list[Capture]] = {}
    for capture in captures:
        scenes.setdefault(capture.scene, []).append(capture)
    return list(scenes.values())


def compute_signature(frame: Frame) -> np.ndarray:
    """Return a unit vector whose dot product with another view's of the scene exceeds `MIN_SCENE_CORRELATION`."""
    return _compute_signature(bin_frame(frame, 64).mean(2))


def _compute_signature(grey: np.ndarray) -> np.ndarray:
    # Band-pass the square root: the lowest frequencies are vignetting, which all scenes share.
    tone = np.sqrt(grey - min(grey.min(), 0) + 0.05 * np.ptp(grey))
    detail = ndimage.gaussian_filter(tone, 0.7) - ndimage.gaussian_filter(tone, 6)
    return (detail / (np.linalg.norm(detail) + 1e-20)).ravel()


def _read_features(path: Path) -> _CaptureFeatures | Capture:
    """Return a `Capture` with a `problem` if the file is unreadable."""
    try:
        return _extract_features(path, read_frame(path))
    except Exception as error:
        return Capture(path, problem=format_error(error, path, None))


def _extract_features(path: Path, frame: Frame) -> _CaptureFeatures:
    binned = bin_frame(frame, 256)
    develop_settings = DevelopSettings(compute_auto_exposure(binned, frame))
    thumbnail = np.ascontiguousarray(apply_orientation(develop(binned, frame, develop_settings), frame.orientation))
    grey = bin_frame(frame, 64).mean(2)
    signal = float(np.quantile(ndimage.median_filter(grey, 3), 0.95)) * frame.value_range
    metadata = frame.metadata
    body = (metadata.make, metadata.model, metadata.serial), (frame.pixels.shape, frame.pattern.tobytes())
    profile = fit_white_noise(frame)
    sigma = float(profile.sigma(signal, 0))
    # The mixed difference cancels glow, row and column patterns. Its median on pure noise is 1.4 sigma.
    texture = np.median(abs(np.diff(np.diff(grey, axis=0), axis=1))) * frame.value_range
    is_featureless = texture < 2.2 * sigma * (grey.size / frame.pixels.size) ** 0.5
    source = classify_signal(frame, profile)
    is_low = (
        signal < min(sigma * MAX_FEATURELESS_DARK_SNR, 0.01 * frame.value_range) and source is not SignalSource.LIGHT
    )
    is_faint_glow = is_featureless and (is_low or source is SignalSource.FAINT_GLOW)
    may_be_dark, means = bool(is_faint_glow or signal < sigma * MAX_DARK_SNR), grey * frame.value_range
    if source is not SignalSource.GLOW and has_structure(means, sigma, texture / 1.4):
        may_be_dark, source = False, SignalSource.LIGHT
    capture = Capture(path, metadata=metadata, thumbnail=thumbnail)
    return _CaptureFeatures(capture, body, _compute_signature(grey), signal / sigma, may_be_dark, source, means)


def _is_glow(features: _CaptureFeatures, all_features: list[_CaptureFeatures], expects_darks: bool) -> bool:
    """Unlike a sky, glow adds to all frames of the same ISO and exposure time, so no scene is darker anywhere."""
    if features.source is not SignalSource.GLOW_OR_SKY:
        return features.source is SignalSource.GLOW
    metadata = features.capture.metadata
    scenes = [
        other.means
        for other in all_features
        if other.source is SignalSource.LIGHT
        and (other.capture.metadata.iso, other.capture.metadata.seconds) == (metadata.iso, metadata.seconds)
    ]
    # Glow changes with the sensor's temperature between frames.
    return (expects_darks or bool(scenes)) and all((means < 0.8 * features.means).mean() < 0.02 for means in scenes)


def _find_problem(features: _CaptureFeatures, body: tuple, accepted: list[_CaptureFeatures]) -> str:
    camera, (shape, _) = features.body
    if camera != body[0]:
        return f"taken with another camera than the rest ({' '.join(filter(None, camera)) or 'unnamed'})"
    if features.body != body:
        return "has another size or crop mode than the rest"
    if min(shape[:2]) < MIN_SIZE:
        return TOO_SMALL_MESSAGE
    for other in accepted:
        if np.array_equal(other.signature, features.signature):
            return f"is a copy of {other.capture.path.name}"
    return ""


def _cluster_scenes(all_features: list[_CaptureFeatures]) -> list[list[_CaptureFeatures]]:
    """Group frames by the correlation of their signatures, and sort the groups by capture time."""
    groups: list[list[_CaptureFeatures]] = []
    for features in sorted(all_features, key=lambda features: -features.snr):
        correlations = [float(group[0].signature @ features.signature) for group in groups]
        if correlations and max(correlations) > MIN_SCENE_CORRELATION:
            groups[int(np.argmax(correlations))].append(features)
        else:
            groups.append([features])
    return sorted(groups, key=lambda group: min((each.capture.metadata.taken, each.capture.path) for each in group))


def _choose_role(snr: float, group: list[_CaptureFeatures], all_features: list[_CaptureFeatures]) -> Role:
    """A frame that is alone in its scene is compared with all frames that are not dark."""
    others = group if len(group) > 1 else [other for other in all_features if not other.may_be_dark]
    is_cleanest = snr > 0.7 * max(other.snr for other in group)
    return Role.CLEAN if is_cleanest and snr > MIN_CLEAN_SNR_RATIO * min(other.snr for other in others) else Role.NOISY
