"""Applying a camera model's calibrations to frames from its own camera body."""

from weakref import WeakKeyDictionary, WeakSet

from rawdenoise_gui.library.model_file import Camera
from rawdenoise_gui.noise.calibration import Calibration, Correction, fit_correction
from rawdenoise_gui.noise.profile import NoiseProfile
from rawdenoise_gui.noise.white_noise import fit_white_noise
from rawdenoise_gui.raw.frame import Frame, Region


class Calibrator:
    def __init__(self, camera: Camera, calibrations: list[Calibration]) -> None:
        self.camera, self.calibrations = camera, calibrations
        self._corrections: WeakKeyDictionary[Frame, Correction | None] = WeakKeyDictionary()
        self._white_profiles: WeakKeyDictionary[Frame, NoiseProfile] = WeakKeyDictionary()
        self._corrected_frames: WeakSet[Frame] = WeakSet()

    def choose_profile(self, frame: Frame, profile: NoiseProfile) -> NoiseProfile:
        """Return the estimate that the model was trained against: the learned `profile`, or else the white fit."""
        if self.camera.uses_learned_estimate or frame in self._corrected_frames:
            return profile
        if frame not in self._white_profiles:
            self._white_profiles[frame] = fit_white_noise(frame)
        return self._white_profiles[frame]

    def mark_corrected(self, frame: Frame) -> None:
        """Use `frame` and its profile as they are. The fixed pattern of a merge is removed before its alignment."""
        self._corrections[frame] = None
        self._corrected_frames.add(frame)

    def apply(self, frame: Frame, profile: NoiseProfile, region: Region) -> tuple[Frame, NoiseProfile]:
        """Return `region` of `frame` and its noise, without the fixed pattern if the body matches."""
        if frame not in self._corrections:
            is_same_body = self.camera.matches_body(frame.metadata)
            self._corrections[frame] = fit_correction(self.calibrations, frame) if is_same_body else None
        if correction := self._corrections[frame]:
            return correction.apply(frame, region), correction.adapt_profile(profile)
        return frame.extract_region(region), profile
