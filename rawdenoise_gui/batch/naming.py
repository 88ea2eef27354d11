"""Name templates: from a source and its metadata to the path of its result."""

import ntpath
import os
import re
from pathlib import Path
from string import Formatter

from rawdenoise_gui.batch.jobs import Job
from rawdenoise_gui.errors import UserError
from rawdenoise_gui.raw.frame import CaptureMetadata, format_camera_name
from rawdenoise_gui.settings import DEFAULT_NAME_TEMPLATE, Settings

SUFFIXES = {"dng": ".dng", "linear-dng": ".dng", "tiff": ".tif", "jpeg": ".jpg", "png": ".png"}
FORMATS_BY_SUFFIX = {".dng": "dng", ".tif": "tiff", ".tiff": "tiff", ".jpg": "jpeg", ".jpeg": "jpeg", ".png": "png"}
TEMPLATE_FIELDS = {
    "stem": "The original's name without its extension",
    "directory": "The name of the original's folder",
    "camera": "The make and model",
    "make": "The camera's make",
    "model": "The camera's model",
    "lens": "The lens",
    "iso": "The ISO, such as 3200",
    "shutter": "The exposure time, such as 1_250s",
    "aperture": "The aperture, such as f2.8",
    "date": "The day of capture, such as 2026-01-10",
    "time": "The time of capture, such as 203015",
    "year": "The year of capture",
    "month": "The month of capture, 01 to 12",
    "day": "The day of the month, 01 to 31",
}
_MAX_STEM_BYTES = 232  # with "-denoised-1000.dng", within the 255 that file systems allow
_MAX_COMPONENT_BYTES = _MAX_STEM_BYTES + len("-denoised")
_MAX_EXIF_BYTES = 80  # of one field, so that it leaves room for the others
_FORBIDDEN_CHARS = re.compile(r'[/\\:*?"<>|\x00-\x1f\x7f]')  # on any system that the result may be copied to
_CAPTURE_TIME = re.compile(r"(\d{4})\D(\d\d)\D(\d\d)(?:\D(\d\d)\D(\d\d)\D(\d\d))?")
_EXAMPLE_SOURCE = Path("/Concert/IMG_0042.CR3")
_EXAMPLE_METADATA = CaptureMetadata("Canon", "EOS R6", "", "RF50mm F1.8 STM", 6400, 0.004, 2.8, "2026:01:10 20:30:15")


def validate_template(template: str) -> None:
    """Raise UserError with the cause if `template` cannot be used."""
    _split_template(template)


def format_example(settings: Settings, source: Path | None = None, metadata: CaptureMetadata | None = None) -> str:
    """Return the relative path, such as "clean/IMG_2-4800.dng", for `source` or a made-up photo. Raises UserError."""
    if source is None:
        source, metadata = _EXAMPLE_SOURCE, _EXAMPLE_METADATA
    return str(_render_template(settings, source, metadata or CaptureMetadata()))


def get_result_path(job: Job, metadata: CaptureMetadata) -> Path:
    """Return the path of the result of `job`, before any numbering. Raises UserError for an invalid template."""
    if job.result_name:
        return job.output_directory / job.result_name
    relative = _render_template(job.settings, job.source.path, metadata, is_merge=bool(job.burst))
    # Under a destination, the template's directories replace those of the source.
    return (job.destination if job.destination and len(relative.parts) > 1 else job.output_directory) / relative


def _render_template(settings: Settings, source: Path, metadata: CaptureMetadata, is_merge: bool = False) -> Path:
    values = {name: _sanitise_text(text) for name, text in _get_exif_fields(metadata).items()}
    values["stem"] = _truncate_text(source.stem, _MAX_STEM_BYTES)
    values["directory"] = _sanitise_text(Path(os.path.normpath(source.absolute())).parent.name)
    templates = _split_template(settings.name_template)
    if is_merge:
        # It must never get the name of its base frame's own result.
        name = templates[-1]
        templates[-1] = name.replace("-denoised", "-merged") if "-denoised" in name else f"{name}-merged"
    components = [template.format_map(values) for template in templates]
    # A stem can consist of dots.
    *directories, name = (_truncate_text(text, _MAX_COMPONENT_BYTES) if text.strip(".") else "_" for text in components)
    return Path(*directories, name + SUFFIXES[settings.format])


def _split_template(template: str) -> list[str]:
    """Return the validated format string of each path component, without a suffix."""
    if not template.strip():
        raise UserError(f"the name template is empty; the default is {DEFAULT_NAME_TEMPLATE}")
    if template.startswith(("/", "\\", "~/", "~\\")) or ntpath.splitdrive(template)[0]:
        raise UserError("the name template must be a relative path; choose the destination separately")
    *directories, name = (component.strip() for component in re.split(r"[/\\]", template))
    if ".." in (*directories, name):
        raise UserError('the name template cannot contain ".."; choose the destination separately')
    if (suffix := Path(name).suffix).lower() in FORMATS_BY_SUFFIX:
        name = name.removesuffix(suffix)
    components = [
        *(directory for directory in directories if directory not in ("", ".")),
        name or DEFAULT_NAME_TEMPLATE,
    ]
    for component in components:
        _validate_component(component)
    return components


def _validate_component(component: str) -> None:
    try:
        parts = list(Formatter().parse(component))
    except ValueError as error:
        raise UserError(f"the name template has an unmatched brace in {component}") from error
    for literal, name, format_spec, conversion in parts:
        if match := _FORBIDDEN_CHARS.search(literal):
            raise UserError(f"the name template contains {match[0]!r}, which file names cannot have")
        if name is not None and name not in TEMPLATE_FIELDS:
            known = ", ".join(f"{{{each}}}" for each in TEMPLATE_FIELDS)
            raise UserError(f"the name template has the unknown field {{{name}}} (fields: {known})")
        if format_spec or conversion:
            raise UserError(f"the name template's field {{{name}}} takes no format")


def _get_exif_fields(metadata: CaptureMetadata) -> dict[str, str]:
    match = _CAPTURE_TIME.match(metadata.taken)
    year, month, day, *clock = match.groups("") if match else ("", "", "")
    return {
        "camera": format_camera_name(metadata.make.partition(" ")[0], metadata.model),
        "make": metadata.make,
        "model": metadata.model,
        "lens": metadata.lens,
        "iso": str(metadata.iso or ""),
        "shutter": metadata.shutter.replace(" ", ""),
        "aperture": metadata.f_number.replace("/", ""),
        "date": year and f"{year}-{month}-{day}",
        "time": "".join(clock),
        "year": year,
        "month": month,
        "day": day,
    }


def _sanitise_text(text: str) -> str:
    """Return `text` as one ordinary path component: no separator, no leading or trailing dot, no device name."""
    text = _truncate_text(_FORBIDDEN_CHARS.sub("_", text), _MAX_EXIF_BYTES).strip(". ") or "unknown"
    return f"_{text}" if ntpath.isreserved(text) else text


def _truncate_text(text: str, max_bytes: int) -> str:
    text = text[:max_bytes]
    while len(text.encode(errors="replace")) > max_bytes:
        text = text[:-1]
    return text
