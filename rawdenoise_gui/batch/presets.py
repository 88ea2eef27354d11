"""Named presets, the schema of presets.json, and choosing a preset by camera and ISO."""

import json  # not msgspec.json, which rejects the surrogate escapes of paths that are not UTF-8
import math
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct, ValidationError, convert, field, to_builtins

from rawdenoise_gui.atomic import atomic_path
from rawdenoise_gui.errors import UserError
from rawdenoise_gui.paths import get_user_directory
from rawdenoise_gui.raw.frame import CaptureMetadata, format_camera_name
from rawdenoise_gui.settings import PHOTO_FIELDS, Settings, decode_settings, encode_settings

VERSION = 1


class Preset(Struct, frozen=True):
    name: str = field(name="name")
    # Some fields of `Settings`, by stored key. Keys of a later release are kept.
    values: dict[str, Any] = field(name="settings", default_factory=dict)
    automatic: bool = field(name="automatic", default=False)  # applies to each photo that meets the conditions below
    camera: str = field(name="camera", default="")  # the model, with or without the make; empty is any camera
    min_iso: Annotated[int, Meta(ge=0)] = field(name="min_iso", default=0)  # inclusive; 0 is no bound
    max_iso: Annotated[int, Meta(ge=0)] = field(name="max_iso", default=0)


class _PresetFile(Struct):
    version: int = field(name="version")
    presets: list[Preset] = field(name="presets")


def get_presets_path() -> Path:
    return get_user_directory() / "presets.json"


def create_preset(name: str, settings: Settings, names: Iterable[str] = PHOTO_FIELDS, **conditions: Any) -> Preset:
    """Return a preset of the fields `names` of `settings`. `conditions` are the other fields of `Preset`."""
    return Preset(name.strip(), encode_settings(settings, names), **conditions)


def apply_preset(preset: Preset, settings: Settings) -> Settings:
    return decode_settings(preset.values, settings)


def load_presets() -> list[Preset]:
    """Return the presets, sorted by name. Raises UserError if the file cannot be used."""
    path = get_presets_path()
    try:
        stored = convert(json.loads(path.read_bytes()), _PresetFile)
    except FileNotFoundError, NotADirectoryError:
        return []
    except (OSError, ValueError, ValidationError, RecursionError) as error:
        raise UserError(f"{path} cannot be read ({error}); repair or delete it") from error
    if stored.version > VERSION:
        raise UserError(f"{path} has version {stored.version}, and this release reads up to {VERSION}")
    return sorted(stored.presets, key=lambda preset: _normalise_name(preset.name))


def save_preset(preset: Preset) -> None:
    """Add `preset`, or replace the one with its name. Raises UserError or OSError."""
    if not preset.name.strip():
        raise UserError("a preset needs a name")
    if 0 < preset.max_iso < preset.min_iso:
        raise UserError(f"the minimum ISO, {preset.min_iso}, is above the maximum, {preset.max_iso}")
    with _edit_presets() as presets:
        presets[:] = [each for each in presets if _normalise_name(each.name) != _normalise_name(preset.name)]
        presets.append(preset)


def delete_preset(name: str) -> None:
    """Raises UserError or OSError."""
    with _edit_presets() as presets:
        presets.remove(find_preset(presets, name))


def find_preset(presets: Sequence[Preset], name: str) -> Preset:
    """Look `name` up in any letter case. Raises UserError if there is no such preset."""
    for preset in presets:
        if _normalise_name(preset.name) == _normalise_name(name):
            return preset
    known = ", ".join(preset.name for preset in presets) or "none"
    raise UserError(f"there is no preset named {name} (presets: {known})")


def choose_preset(presets: Iterable[Preset], metadata: CaptureMetadata) -> Preset | None:
    """Return the automatic preset for a photo. One that names a camera wins, then the narrowest ISO range."""

    def get_rank(preset: Preset) -> tuple[bool, float, int]:
        return not preset.camera, (preset.max_iso or math.inf) / (preset.min_iso or 1), -preset.min_iso

    return min((preset for preset in presets if _is_applicable(preset, metadata)), key=get_rank, default=None)


def describe_conditions(preset: Preset) -> str:
    """Return text such as "Sony ILCE-7RM3, ISO 3200 and above". Empty unless the preset is automatic."""
    if not preset.automatic:
        return ""
    if preset.max_iso:
        iso = f"ISO {preset.min_iso} to {preset.max_iso}" if preset.min_iso else f"ISO {preset.max_iso} and below"
    else:
        iso = f"ISO {preset.min_iso} and above" if preset.min_iso else ""
    return ", ".join(filter(None, (preset.camera, iso))) or "every photo"


def _is_applicable(preset: Preset, metadata: CaptureMetadata) -> bool:
    makes = ("", metadata.make, metadata.make.partition(" ")[0])
    cameras = {"", *(_normalise_name(format_camera_name(make, metadata.model)) for make in makes)}
    if not preset.automatic or _normalise_name(preset.camera) not in cameras:
        return False
    if not metadata.iso:
        return not (preset.min_iso or preset.max_iso)
    return preset.min_iso <= metadata.iso <= (preset.max_iso or math.inf)


def _normalise_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


@contextmanager
def _edit_presets() -> Iterator[list[Preset]]:
    """Yield the list to modify. It is read under the writer's lock, so a concurrent edit is not lost."""
    get_presets_path().parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(get_presets_path()) as path:
        yield (presets := load_presets())
        path.write_text(json.dumps(to_builtins(_PresetFile(VERSION, presets)), indent=2), encoding="utf-8")
