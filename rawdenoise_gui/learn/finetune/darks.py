"""Dark frames for one batch: any model, with their calibration added and its weights unchanged."""

import copy
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from rawdenoise_gui.batch.fingerprint import Fingerprint
from rawdenoise_gui.batch.sources import find_sources
from rawdenoise_gui.errors import UserError
from rawdenoise_gui.inference.denoiser import load_denoiser
from rawdenoise_gui.learn.finetune.calibrate import calibrate_pairs
from rawdenoise_gui.learn.pairs.capture_set import Finding, check_captures
from rawdenoise_gui.learn.pairs.captures import Role, sort_captures
from rawdenoise_gui.library.catalogue import STANDARD, ModelInfo, choose_model
from rawdenoise_gui.library.model_file import (
    Camera,
    Header,
    pack_calibrations,
    read_header,
    read_tensors,
    unpack_calibrations,
)
from rawdenoise_gui.noise.calibration import Calibration
from rawdenoise_gui.paths import SHIPPED_MODELS
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.frame import CaptureMetadata, Frame

_LIT_MESSAGE = "it shows light, so it is not a lens-cap frame"


@dataclass(frozen=True)
class DarkSet:
    frame: Frame  # the first that is used
    calibrations: list[Calibration]
    findings: list[Finding]
    digest: str  # of the used frames' sensor data

    @property
    def metadata(self) -> CaptureMetadata:
        return self.frame.metadata

    @property
    def camera(self) -> Camera:
        """The body, with an empty ISO range, so that a model of it is never chosen automatically."""
        created_at = datetime.now(UTC).isoformat(timespec="milliseconds")
        identity = self.metadata.make, self.metadata.model, self.metadata.serial
        return Camera(*identity, 1, 0, created_at, uses_learned_estimate=True)

    def has_iso(self, iso: int | None) -> bool:
        return any(calibration.iso == (iso or 0) for calibration in self.calibrations)


def calibrate_darks(paths: Sequence[Path], progress: Progress) -> DarkSet:
    """`paths` are files and directories. Raises `UserError` unless they hold a dark frame. Imports torch."""
    # No sampling: an unread file may be a photo, or the only dark of its ISO and exposure time.
    captures = sort_captures([source.path for source in find_sources(paths)], progress.subrange(0, 0.4), True)
    captures = [
        each if each.problem or each.role is Role.DARK else replace(each, problem=_LIT_MESSAGE) for each in captures
    ]
    capture_set = check_captures(captures, progress.subrange(0.4, 0.6))
    if not (darks := capture_set.darks):
        causes = "; ".join(f"{each.path.name}: {each.message}" for each in capture_set.findings[:3])
        raise UserError(f"there is no usable lens-cap frame ({causes or 'no RAW files found'})")
    calibrations, _ = calibrate_pairs(darks, progress.subrange(0.6, 1))
    digest = hashlib.sha256(" ".join(sorted(Fingerprint(dark.path).value for dark in darks)).encode()).hexdigest()
    return DarkSet(darks[0].noisy, calibrations, capture_set.findings, digest)


def add_darks(base: ModelInfo, darks: DarkSet) -> tuple[Header, dict[str, np.ndarray], str]:
    """Return the header, tensors and digest of `base` with `darks` in place of its calibrations at their ISOs.

    The digest is the same for the same darks, so that a repeated batch finds its results.
    """
    denoiser = load_denoiser(base, "cpu")
    if denoiser.resolve_denoiser(darks.frame) is not denoiser:
        return add_darks(choose_model(STANDARD, darks.metadata), darks)
    header, tensors = read_header(base.path), read_tensors(base.path)
    layout_name = denoiser.choose_layout(darks.frame).name
    networks = {name: entry for name, entry in header.networks.items() if name.startswith(layout_name)}
    camera, calibrations = darks.camera, list(darks.calibrations)
    if base.camera:
        camera = copy.replace(camera, uses_learned_estimate=base.camera.uses_learned_estimate)
        if base.camera.matches_body(darks.metadata):
            calibrations += [each for each in unpack_calibrations(header, tensors) if not darks.has_iso(each.iso)]
    entries, arrays = pack_calibrations(calibrations)
    weights = {name: tensor for name, tensor in tensors.items() if name.partition("/")[0] in networks}
    card = {"name": f"{base.name} with darks", "description": f"{base.name}, with lens-cap frames of {camera.title}"}
    identity = base.name if base.path.parent == SHIPPED_MODELS else base.digest
    digest = hashlib.sha256(f"{identity} {darks.digest}".encode()).hexdigest()[:16]
    return Header(networks, card, camera, entries), weights | arrays, digest
