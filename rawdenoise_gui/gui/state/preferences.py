"""The preferences that persist between runs, and the schema of settings.json.

The file is one flat JSON object with a "version". A key never changes its meaning: a change takes a new key. So any
release reads any file, using each known key whose value is valid, and the default for the rest.
"""

import json  # not msgspec.json, which rejects the surrogate escapes of paths that are not UTF-8
import logging
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct, ValidationError, convert, field, structs

from rawdenoise_gui.atomic import atomic_path
from rawdenoise_gui.paths import get_user_directory
from rawdenoise_gui.settings import Settings, decode_settings, encode_settings

VERSION = 1


class ViewMode(StrEnum):
    SPLIT = "split"
    SIDE_BY_SIDE = "side"
    RESULT = "result"
    REMOVED = "removed"


class Preferences(Struct, frozen=True):
    settings: Settings = field(
        default_factory=Settings
    )  # the defaults of every photo; stored flat, by `encode_settings`
    destination: str = field(default="", name="destination")  # empty: beside each source
    minimum_iso: Annotated[int, Meta(ge=0, lt=2**31)] = field(default=0, name="minimum_iso")
    last_directory: str = field(default="", name="last_folder")
    view_mode: ViewMode = field(default=ViewMode.SPLIT, name="mode")
    show_filmstrip: bool = field(default=True, name="show_filmstrip")
    show_crops: bool = field(default=True, name="show_crops")
    show_panel: bool = field(default=True, name="show_panel")
    tab_index: Annotated[int, Meta(ge=0, lt=100)] = field(default=0, name="tab")
    geometry: str = field(default="", name="geometry")  # QWidget.saveGeometry, in hexadecimal
    editor: str = field(default="", name="editor")  # the path of the last editor used
    custom_editor: str = field(default="", name="own_editor")  # the last editor picked in a file dialog
    last_destination: str = field(default="", name="last_destination")  # offered again after `destination` is reset
    open_results: bool = field(default=False, name="open_results")  # in the editor, when a batch ends
    recent_paths: tuple[str, ...] = field(default=(), name="recent")  # the latest first


def get_preferences_path() -> Path:
    return get_user_directory() / "settings.json"


def load_preferences() -> Preferences:
    stored = {}
    try:
        with suppress(FileNotFoundError):
            stored = dict(json.loads(get_preferences_path().read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError) as error:
        logging.getLogger(__name__).warning("Starting with default settings: %s", error)
    values = _decode(Preferences, stored | {"settings": None})
    return Preferences(settings=decode_settings(stored), **values)


def save_preferences(preferences: Preferences) -> None:
    stored = {"version": VERSION} | encode_settings(preferences.settings) | _encode(Preferences, preferences)
    del stored["settings"]
    get_preferences_path().parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(get_preferences_path()) as path:
        path.write_text(json.dumps(stored, indent=2), encoding="utf-8")


def _decode(schema: type[Struct], stored: dict[str, Any]) -> dict[str, Any]:
    """Return the valid values by field name. Each is converted separately, so that an invalid one resets no other."""
    values = {}
    for info in structs.fields(schema):
        with suppress(KeyError, ValidationError, UnicodeError):
            values[info.name] = convert(stored[info.encode_name], info.type)
    return values


def _encode(schema: type[Struct], values: object) -> dict[str, Any]:
    return {info.encode_name: getattr(values, info.name) for info in structs.fields(schema)}
