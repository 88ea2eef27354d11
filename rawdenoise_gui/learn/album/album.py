"""Ordinary photos of different scenes at similar ISOs, and the fixed pattern that they share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from statistics import median_low

import numpy as np

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.failures import format_error
from rawdenoise_gui.isp.parallel import map_parts
from rawdenoise_gui.learn.album.fine_pattern import combine_columns, combine_hot_pixels
from rawdenoise_gui.learn.album.offsets import measure_offsets
from rawdenoise_gui.learn.album.photo import Photo, measure_photo
from rawdenoise_gui.learn.album.selection import MIN_SCENES, SAMPLE_SIZE, group_by_stop, sample_by_iso
from rawdenoise_gui.learn.pairs.capture_set import Finding
from rawdenoise_gui.learn.pairs.captures import MIN_SCENE_CORRELATION, Capture
from rawdenoise_gui.noise.calibration import Calibration, create_empty_calibration
from rawdenoise_gui.noise.profile import NoiseProfile
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.read import read_frame

KEPT_FRAMES = 3  # whole photos of the first stop, for close-ups; one of each other stop
CALIBRATION_WEIGHT = 0.1  # in dark frames: an album's offsets are lower bounds, so any direct measurement prevails
MAX_RANGE_RATIO = 1.8  # between `value_range`s of one bit depth, which vary with the clipping level
_TOO_FEW_MESSAGE = f"ordinary photos are needed of at least {MIN_SCENES} different scenes at about this ISO"


@dataclass(frozen=True, eq=False)
class Album:
    photos: list[Photo]  # within half a stop of `iso`. The first is at `iso`, and has its `frame`

    @property
    def iso(self) -> int | None:
        return self.photos[0].sensor.metadata.iso

    @property
    def central_photos(self) -> list[Photo]:
        """Those at exactly `iso`."""
        return [photo for photo in self.photos if photo.sensor.metadata.iso == self.iso]

    @property
    def profile(self) -> NoiseProfile:
        """The median level of the noise at `iso`."""
        profiles = [photo.profile for photo in self.central_photos]
        gain, read_noise = np.median([(each.gain, each.read_noise) for each in profiles], 0)
        return NoiseProfile(gain, read_noise, next((each.floor for each in profiles if each.clipped_black), None))

    def get_scale(self, photo: Photo) -> float:
        """Return the factor by which the pattern in `photo` exceeds that at `iso`."""
        return (photo.sensor.metadata.iso or 1) / (self.iso or 1)


def check_photos(captures: Sequence[Capture], progress: Progress) -> tuple[list[Album], list[Finding]]:
    """Measure a sample of `captures`, a few at a time. Return an album for each stop, and a finding for each file."""
    groups = sample_by_iso(captures, _get_iso)
    groups = [group for group in groups if len(group) >= MIN_SCENES]
    sampled, findings = list(chain(*groups)), []
    for group in group_by_stop(captures, _get_iso):
        message = _TOO_FEW_MESSAGE if len(group) < MIN_SCENES else f"not needed: {SAMPLE_SIZE} photos are enough"
        is_needless = len(group) >= MIN_SCENES
        findings += [
            Finding(each.path, False, message, is_needless=is_needless) for each in group if each not in sampled
        ]
    kept = {each for index, group in enumerate(groups) for each in group[: 1 if index else KEPT_FRAMES]}

    def measure_capture(capture: Capture) -> Photo | Finding:
        try:
            return measure_photo(capture.path, read_frame(capture.path), capture in kept)
        except (OSError, UserError) as error:
            return Finding(capture.path, False, format_error(error, capture.path, None))

    results, albums = dict(zip(sampled, map_parts(measure_capture, sampled, progress), strict=True)), []
    for group in groups:
        photos: list[Photo] = []
        group_results = [results[capture] for capture in group]
        value_range = median_low([it.sensor.value_range for it in group_results if isinstance(it, Photo)] or [1])
        for result in group_results:
            if isinstance(result, Finding):
                findings.append(result)
            elif not 1 / MAX_RANGE_RATIO < result.sensor.value_range / value_range < MAX_RANGE_RATIO:
                findings.append(Finding(result.path, False, "has another bit depth than the rest at about this ISO"))
            elif same := next((it for it in photos if it.signature @ result.signature > MIN_SCENE_CORRELATION), None):
                findings.append(
                    Finding(result.path, False, f"shows the same scene as {same.path.name}", is_needless=True)
                )
            else:
                photos.append(result)
        is_enough = len(photos) >= MIN_SCENES
        findings += [Finding(it.path, is_enough, "ordinary photo" if is_enough else _TOO_FEW_MESSAGE) for it in photos]
        if is_enough:
            photos[0] = replace(photos[0], frame=photos[0].frame or read_frame(photos[0].path))
            albums.append(Album(photos))
    return albums, findings


def calibrate_album(album: Album) -> Calibration:
    profile, central = album.profile, album.central_photos
    seconds = float(np.median([photo.sensor.metadata.seconds or 0 for photo in central]))
    empty = create_empty_calibration(sensor := central[0].sensor, seconds, CALIBRATION_WEIGHT)
    scales = [album.get_scale(photo) for photo in album.photos]
    measurements = [photo.columns * [[scale], [scale**2]] for photo, scale in zip(album.photos, scales, strict=True)]
    columns = combine_columns(np.array(measurements), sensor.period, profile.read_noise.mean()).astype(np.float32)
    candidates = [
        each._replace(excess=each.excess / scale, spill=each.spill / scale)
        for each, scale in zip((photo.hot_candidates for photo in album.photos), scales, strict=True)
    ]
    coordinates, values = combine_hot_pixels(candidates, len(columns))
    calibration = replace(empty, hot_coordinates=coordinates.astype(np.int32), hot_values=values.astype(np.float32))
    if profile.clipped_black:  # Clipping biases the means.
        return calibration
    if len(central) < MIN_SCENES:  # Offsets are not proportional to the ISO.
        return replace(calibration, columns=columns)
    shadows = [
        replace(each, signal=each.signal - columns[each.corners[:, 1, None] + np.arange(each.signal.shape[2])][:, None])
        for each in (photo.shadows for photo in central)
    ]
    is_lifted = np.mean([photo.profile.lift is not None for photo in central]) > 0.5
    offsets = measure_offsets(shadows, sensor, seconds, profile, empty.block_size, bool(is_lifted))
    black_error, shading = (each.astype(np.float32) for each in offsets)
    return replace(calibration, black_error=black_error, shading=shading, columns=columns)


def _get_iso(capture: Capture) -> int | None:
    return capture.metadata.iso
