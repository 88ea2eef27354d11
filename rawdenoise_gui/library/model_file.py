"""The model file: one safetensors file, whose header describes its networks. Nothing in it is executed."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, NotRequired, TypedDict

import msgspec
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from rawdenoise_gui.atomic import atomic_path
from rawdenoise_gui.errors import UserError
from rawdenoise_gui.failures import require_regular_file
from rawdenoise_gui.library.camera_body import Camera
from rawdenoise_gui.noise.calibration import DEFAULT_WEIGHT, Calibration

FORMAT = 2
HEADER_KEY = "rawdenoise"
DAMAGED = "not a RawDenoise model, or a damaged one"
# The stored key of each array of a `Calibration`. Its tensor is named "calibration-<index>/<key>".
_ARRAY_KEYS = {key: key for key in ("pattern", "black_error", "shading", "columns", "hot_values")}
_ARRAY_KEYS["hot_coordinates"] = "hot_places"

type _Count = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]


class NetworkEntry(TypedDict):
    """One layout's network. Its tensors are named "<layout>/...". A key that is not declared here is not read."""

    architecture: str  # a key of ARCHITECTURES
    sizes: dict[str, Any]  # the backbone's constructor arguments
    conditioned: NotRequired[bool]
    training: NotRequired[dict[str, Any]]


class CalibrationEntry(msgspec.Struct, frozen=True, omit_defaults=True):
    """The fields of a `Calibration` that are not arrays."""

    iso: _Count = msgspec.field(name="iso")
    seconds: Annotated[float, msgspec.Meta(ge=0)] = msgspec.field(name="seconds")
    shape: tuple[_Count, _Count] = msgspec.field(name="shape")
    value_range: Annotated[float, msgspec.Meta(gt=0)] = msgspec.field(name="span")
    block_size: _Count = msgspec.field(name="block")
    weight: Annotated[float, msgspec.Meta(gt=0, le=1e9)] = msgspec.field(name="weight", default=DEFAULT_WEIGHT)


@dataclass(frozen=True)
class Header:
    networks: dict[str, NetworkEntry] = field(default_factory=dict)  # by layout name
    card: dict[str, Any] = field(default_factory=dict)
    camera: Camera | None = None
    calibrations: list[CalibrationEntry] = field(default_factory=list)


class _StoredHeader(msgspec.Struct):
    format: int = msgspec.field(name="format")
    networks: dict[str, NetworkEntry] = msgspec.field(name="networks")
    card: dict[str, Any] = msgspec.field(name="card")
    camera: Camera | None = msgspec.field(name="camera", default=None)
    calibrations: list[CalibrationEntry] = msgspec.field(name="calibrations", default_factory=list)
    digest: str = msgspec.field(name="digest", default="")  # what results record; absent in format 1
    checksum: str = msgspec.field(name="checksum", default="")  # absent in format 1


def read_header(path: Path) -> Header:
    """Does not verify the checksum. Raises `UserError` if the file is unreadable, malformed, or of a later format."""
    with _open_model(path) as (_, fields):
        stored = msgspec.convert(fields, _StoredHeader)
    return Header(stored.networks, stored.card, stored.camera, stored.calibrations)


def read_tensors(path: Path) -> dict[str, np.ndarray]:
    """Raises `UserError` if the file is unreadable, fails its checksum, or holds a value that is not finite."""
    tensors, _ = _read_verified(path)
    if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
        raise UserError(DAMAGED)
    return tensors


def compute_digest(path: Path) -> str:
    """Verify the checksum, or raise `UserError`, and return the 16 hex digits that identify the model in results."""
    _, stored = _read_verified(path)
    if stored.digest:
        return stored.digest
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def write_model(path: Path, header: Header, tensors: dict[str, np.ndarray], digest: str = "") -> None:
    """A serial number is stored as a digest only. Pass the original's `digest` for a copy with the same weights."""
    tensors = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    camera = header.camera.redact_serial() if header.camera else None
    stored = _StoredHeader(FORMAT, header.networks, header.card, camera, header.calibrations)
    fields = msgspec.to_builtins(stored, str_keys=True)
    fields["digest"] = digest or _compute_checksum(fields, tensors)[:16]
    metadata = {HEADER_KEY: json.dumps(fields | {"checksum": _compute_checksum(fields, tensors)})}
    with atomic_path(path) as partial:
        partial.write_bytes(save(tensors, metadata))


def pack_calibrations(calibrations: list[Calibration]) -> tuple[list[CalibrationEntry], dict[str, np.ndarray]]:
    """Return the header entries and the tensors that store `calibrations`."""
    entries = [
        CalibrationEntry(each.iso, each.seconds, each.shape, each.value_range, each.block_size, each.weight)
        for each in calibrations
    ]
    return entries, {
        f"calibration-{index}/{key}": getattr(calibration, name)
        for index, calibration in enumerate(calibrations)
        for name, key in _ARRAY_KEYS.items()
    }


def unpack_calibrations(header: Header, tensors: dict[str, np.ndarray]) -> list[Calibration]:
    """The inverse of `pack_calibrations`. Raises `UserError` if an array is missing or inconsistent."""
    calibrations = []
    for index, entry in enumerate(header.calibrations):
        arrays: dict[str, Any] = {name: tensors.get(f"calibration-{index}/{key}") for name, key in _ARRAY_KEYS.items()}
        calibrations.append(Calibration(**msgspec.structs.asdict(entry), **arrays))
        if any(array is None for array in arrays.values()) or not _is_consistent(calibrations[-1]):
            raise UserError(DAMAGED)
    return calibrations


def select_tensors[T](prefix: str, tensors: dict[str, T]) -> dict[str, T]:
    """Return the tensors named "<prefix>/...", with the prefix removed."""
    return {name.removeprefix(f"{prefix}/"): each for name, each in tensors.items() if name.startswith(f"{prefix}/")}


def _is_consistent(calibration: Calibration) -> bool:
    """Whether the arrays have the shapes and index ranges that applying `calibration` relies on."""
    shape, block_size, hot = calibration.shape, calibration.block_size, calibration.hot_coordinates
    return (
        0 < block_size <= min(shape)
        and calibration.shading.shape == (shape[0] // block_size, shape[1] // block_size)
        and calibration.columns.shape == shape[1:]
        and calibration.black_error.ndim == calibration.hot_values.ndim == 1
        and hot.shape == (len(calibration.hot_values), 2)
        and _are_indices(hot, shape)
        and _are_indices(calibration.pattern, calibration.black_error.shape)
    )


def _are_indices(values: np.ndarray, shape: tuple[int, ...]) -> bool:
    return values.dtype.kind in "iu" and values.ndim == 2 and bool(((values >= 0) & (values < shape)).all())


def _compute_checksum(fields: dict[str, Any], tensors: dict[str, np.ndarray]) -> str:
    """Return the SHA-256 of the header's other fields, the tensors' names, types and shapes, and their bytes."""
    index = [(name, tensors[name].dtype.name, tensors[name].shape) for name in sorted(tensors)]
    checksum = hashlib.sha256(json.dumps([fields | {"checksum": ""}, index]).encode())
    for name, _, _ in index:
        checksum.update(tensors[name])
    return checksum.hexdigest()


def _read_verified(path: Path) -> tuple[dict[str, np.ndarray], _StoredHeader]:
    with _open_model(path) as (file, fields):
        stored = msgspec.convert(fields, _StoredHeader)
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if (stored.format > 1 or stored.checksum) and stored.checksum != _compute_checksum(fields, tensors):
            raise UserError(f"{DAMAGED} (its checksum does not match)")
    return tensors, stored


@contextmanager
def _open_model(path: Path) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Yield the open file and its header's JSON. A parsing error, also in the block, becomes a `UserError`."""
    try:
        require_regular_file(path)
        with safe_open(path, "numpy") as file:
            fields = json.loads(file.metadata()[HEADER_KEY])
            if fields["format"] > FORMAT:
                raise UserError("this model needs a newer version of RawDenoise")
            yield file, fields
    except OSError as error:
        raise UserError(f"the model cannot be read ({error.strerror or error})") from error
    except (SafetensorError, AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise UserError(DAMAGED) from error
