"""Calibrating dark frames, and applying them to the open photos of their camera."""

from collections.abc import Sequence
from pathlib import Path

from rawdenoise_gui.failures import format_error
from rawdenoise_gui.gui.controllers.session import SessionController
from rawdenoise_gui.gui.controllers.worker import Worker
from rawdenoise_gui.gui.formatting import format_count
from rawdenoise_gui.gui.state import commands
from rawdenoise_gui.library.cameras import find_unused_name, save_camera
from rawdenoise_gui.library.catalogue import ModelInfo, choose_model, get_camera_directory, list_models
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.frame import CaptureMetadata
lazy from rawdenoise_gui.learn.finetune.darks import DarkSet, add_darks, calibrate_darks


def use_darks(session: SessionController, worker: Worker, paths: Sequence[Path]) -> None:
    """Install the current photo's model with the calibration added, and choose it for the photos of that camera."""
    model_name, post_message = session.state.settings.model, session.message_posted.emit

    def install_model(progress: Progress) -> tuple[DarkSet, ModelInfo]:
        darks = calibrate_darks(paths, progress)
        header, tensors, digest = add_darks(choose_model(model_name, darks.metadata), darks)
        if existing := next((model for model in list_models() if model.digest == digest), None):
            return darks, existing
        metadata = darks.metadata
        parts = "Darks", metadata.iso and f"ISO {metadata.iso}", metadata.shutter, metadata.taken[:10].replace(":", "-")
        return darks, save_camera(find_unused_name(", ".join(part for part in parts if part)), header, tensors, digest)

    def on_installed(outputs: tuple[DarkSet, ModelInfo]) -> None:
        darks, model = outputs
        items = [item for item in session.state.items if _may_match_body(item.metadata, darks.metadata)]
        session.refresh_models()
        session.execute(commands.use_darks, items, model.name)
        lines = [f"“{model.name}” is now the model of {format_count(len(items), 'photo')} from {darks.camera.title}."]
        if count := sum(bool(item.iso) and not darks.has_iso(item.iso) for item in items):
            lines.append(f"Glow and black error stay in {format_count(count, 'photo')} at another ISO.")
        if unused := next((each for each in darks.findings if not (each.used or each.is_needless)), None):
            lines.append(f"{unused.path.name} is not used: {unused.message}.")
        post_message(" ".join(lines))

    def on_error(error: Exception) -> None:
        post_message(f"The darks are not used: {format_error(error, Path(), get_camera_directory())}.")

    post_message("Measuring the darks…")
    worker.submit("darks", install_model, on_installed, on_error=on_error)


def _may_match_body(photo: CaptureMetadata | None, dark: CaptureMetadata) -> bool:
    """An empty field matches: a file may not be indexed yet, and a restored session stores no serial number."""
    return not photo or (photo.model in ("", dark.model) and photo.serial in ("", dark.serial))
