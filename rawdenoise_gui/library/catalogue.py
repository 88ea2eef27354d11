"""The models that can be chosen: those shipped, and the user's own."""

import tomllib
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.library.model_file import Camera, compute_digest, read_header
from rawdenoise_gui.paths import RESOURCES, SHIPPED_MODELS, get_user_directory
from rawdenoise_gui.raw.frame import CaptureMetadata
from rawdenoise_gui.settings import Settings

STANDARD = "standard"
SUFFIX = ".safetensors"


@dataclass(frozen=True)
class ModelInfo:
    name: str
    path: Path
    digest: str  # identifies the weights in results
    card: dict[str, Any] = field(compare=False)
    camera: Camera | None = None  # the body that it was fine-tuned for

    @property
    def description(self) -> str:
        return str(self.card.get("description", ""))

    @property
    def figures(self) -> str:
        """A shipped model's score and time as text, and otherwise empty."""
        measured = _read_figures().get(self.name) if self.path.parent == SHIPPED_MODELS else None
        return "score {score:.1f}, {seconds:.2g} s".format(**measured) if measured else ""

    @property
    def group(self) -> str:
        """One of "preset", "camera" and "challenge"."""
        return "camera" if self.camera else str(self.card.get("group", "preset"))


def get_camera_directory() -> Path:
    return get_user_directory() / "cameras"


def list_models() -> list[ModelInfo]:
    """Return the readable models: "standard", other presets, camera models, then the challenge's."""
    models, _ = _scan_models()
    return sorted(models, key=lambda model: (model.group == "challenge", bool(model.camera), model.name != STANDARD))


def list_damaged_models() -> list[str]:
    """Return one line, "<file name>: <cause>", for each installed file that `list_models` leaves out."""
    return _scan_models()[1]


def choose_model(requested: str | None, metadata: CaptureMetadata) -> ModelInfo:
    """`requested` is a name or a file. None selects the newest model that covers `metadata`, or the standard one."""
    models = list_models()
    name = requested or _choose_default_name(models, metadata)
    for model in models:
        if model.name == name:
            return model
    if Path(name).is_file():
        return describe_model(Path(name))
    known = "; ".join([f"models: {', '.join(model.name for model in models)}", *list_damaged_models()])
    raise UserError(f"there is no model or file named {name} ({known})")


def choose_models(settings: Settings, metadata: CaptureMetadata) -> list[ModelInfo]:
    """Return the models of `settings.model` and `settings.average_with`, without duplicates."""
    return list(dict.fromkeys(choose_model(name, metadata) for name in (settings.model, *settings.average_with)))


def describe_model(path: Path) -> ModelInfo:
    """Verify the checksum, once until the file changes. Raises `OSError`, or a `UserError` that names the file."""
    status = path.stat()
    result = _describe_cached(path, status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino)
    if isinstance(result, str):
        raise UserError(f"{path.name}: {result}")
    return result


def _choose_default_name(models: list[ModelInfo], metadata: CaptureMetadata) -> str:
    """Test the newest camera model first and stop at a match, because each test of a serial number runs scrypt."""
    cameras = [(model.camera, model.name) for model in models if model.camera]
    cameras.sort(key=lambda entry: (entry[0].created_at, entry[1]), reverse=True)
    return next((name for camera, name in cameras if camera.covers(metadata)), STANDARD)


def _scan_models() -> tuple[list[ModelInfo], list[str]]:
    models, errors = [], []
    for directory in (SHIPPED_MODELS, get_camera_directory()):
        for path in sorted(directory.glob(f"[!.]*{SUFFIX}", case_sensitive=False)):
            try:
                models.append(describe_model(path))
            except (OSError, UserError) as error:
                errors.append(f"{path.name}: {error.strerror}" if isinstance(error, OSError) else str(error))
    return models, errors


@cache
def _read_figures() -> dict[str, dict[str, float]]:
    return tomllib.loads((RESOURCES / "figures.toml").read_text(encoding="utf-8"))


@lru_cache(maxsize=1024)
def _describe_cached(path: Path, *_cache_key: int) -> ModelInfo | str:
    """An error is returned as its message, so that a damaged file is not read again for each photo."""
    try:
        header, digest = read_header(path), compute_digest(path)
    except UserError as error:
        return str(error)
    return ModelInfo(str(header.card.get("name", path.stem)), path, digest, header.card, header.camera)
