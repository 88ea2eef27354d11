"""The user's camera models: saving, renaming, deleting, exporting and importing them, each as one file."""

import uuid
from dataclasses import replace
from pathlib import Path

import numpy as np

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.library.catalogue import SUFFIX, ModelInfo, describe_model, get_camera_directory, list_models
from rawdenoise_gui.library.model_file import Header, read_header, read_tensors, write_model
from rawdenoise_gui.raw.frame import CaptureMetadata
lazy from rawdenoise_gui.library.weights import load_weights


def save_camera(name: str, header: Header, tensors: dict[str, np.ndarray], digest: str = "") -> ModelInfo:
    """Install a model under a random file name. `name` is stored in the header, so it may be any text."""
    get_camera_directory().mkdir(parents=True, exist_ok=True)
    return _write_camera(get_camera_directory() / f"{uuid.uuid4().hex}{SUFFIX}", name, header, tensors, digest)


def rename_camera(model: ModelInfo, name: str) -> ModelInfo:
    return _write_camera(model.path, name, *_read_for_copy(model))


def delete_camera(model: ModelInfo) -> None:
    model.path.unlink()


def export_camera(model: ModelInfo, destination: Path) -> None:
    """Write the current format, in which a serial number is only a digest. Raises `UserError` if `model` is damaged."""
    write_model(destination, *_read_for_copy(model))


def import_camera(path: Path) -> ModelInfo:
    """Install a copy under an unused name. Loads torch. Raises `UserError` unless it is a valid camera model."""
    model = describe_model(path)
    if model.camera is None:
        raise UserError(f"{path.name}: this model was not made for one camera")
    load_weights(path)  # reject a damaged file before `choose_model` can select it
    return save_camera(find_unused_name(model.name), *_read_for_copy(model))


def find_camera_model(metadata: CaptureMetadata) -> ModelInfo | None:
    """Return the newest automatically chosen model of this camera body, at any ISO. Hashes the serial number."""
    cameras = [(model.camera, model) for model in list_models() if model.camera and model.camera.is_automatic]
    cameras.sort(key=lambda entry: entry[0].created_at, reverse=True)
    return next((model for camera, model in cameras if camera.model and camera.matches_body(metadata)), None)


def find_unused_name(name: str) -> str:
    used_names = {model.name for model in list_models()}
    names = (name if number == 1 else f"{name} {number}" for number in range(1, len(used_names) + 2))
    return next(candidate for candidate in names if candidate not in used_names)


def _read_for_copy(model: ModelInfo) -> tuple[Header, dict[str, np.ndarray], str]:
    """A copy keeps the digest, so that existing results still count as done.

    The exception is a file with a plain serial number, whose digest would allow guessing it without scrypt.
    """
    digest = "" if model.camera and model.camera.serial else model.digest
    return read_header(model.path), read_tensors(model.path), digest


def _write_camera(path: Path, name: str, header: Header, tensors: dict[str, np.ndarray], digest: str) -> ModelInfo:
    name = " ".join(name.split())
    if not name:
        raise UserError("the model needs a name")
    if any(model.name == name and model.path != path for model in list_models()):
        raise UserError(f"there is already a model named {name}")
    write_model(path, replace(header, card=header.card | {"name": name}), tensors, digest)
    return describe_model(path)
