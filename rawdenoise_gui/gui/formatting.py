"""Text formatting shared by the main window, the wizard and the camera model manager."""

import html
import re
from collections.abc import Iterable

from rawdenoise_gui.library.model_file import Camera
from rawdenoise_gui.raw.frame import CaptureMetadata, format_camera_name

MAX_NAME_LENGTH = 80


def format_sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."


def format_tooltip(text: str) -> str:
    """Tooltips have no plain text mode, so return `text` as escaped HTML."""
    return f"<p style='white-space: pre-wrap'>{html.escape(text)}</p>" if text else ""


def format_menu_text(text: str) -> str:
    """Menus treat "&" as a mnemonic and a tab as the start of a shortcut, so return `text` escaped."""
    return text.replace("&", "&&").replace("\t", " ")


def describe_weights(weights: str) -> str:
    """Return text such as "standard and best, extra quality" for "standard/bayer x8 + best/bayer x8"."""
    names = (re.sub(r"(/\w+)?( x\d+)?$", "", part, count=1) for part in weights.split(" + "))
    return " and ".join(names) + ", extra quality" * bool(re.search(r" x\d+$", weights))


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def describe_capture(metadata: CaptureMetadata) -> list[str]:
    """Return the recorded values, such as ["Sony ILCE-7RM3", "ISO 3200", "1/200 s", "f/2.8"]."""
    camera, iso = format_camera_name(metadata.make, metadata.model), f"ISO {metadata.iso}" if metadata.iso else ""
    return [part for part in (camera, iso, metadata.shutter, metadata.f_number) if part]


def describe_time_left(seconds: float) -> str:
    if seconds < 55:
        return f"about {max(5, 5 * round(seconds / 5))} s left"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"about {hours} h {minutes} min left" if hours else f"about {minutes} min left"


def describe_model_scope(camera: Camera) -> str:
    if not camera.is_automatic:
        return "It holds the darks of one batch, so choose it yourself, from the Model list."
    if not camera.model:
        return "These files do not name their camera, so choose the model yourself, from the Model list."
    iso_range = f" at ISO {camera.min_iso} to {camera.max_iso}" if camera.max_iso else ""
    body = f"{camera.title} (serial number {camera.serial})" if camera.serial else camera.title
    return f"It is chosen automatically for photos from {'your' if camera.has_serial else 'any'} {body}{iso_range}."


def describe_damaged_models(messages: Iterable[str]) -> list[str]:
    return [f"A model is not used. {message}." for message in messages]


def format_model_title(name: str) -> str:
    return f"{name[:1].upper()}{name[1:]} model"
