"""`rawdenoise info`"""

import json
from pathlib import Path
from typing import Any

import click
from msgspec import Struct, convert, to_builtins

from rawdenoise_gui.cli.terminal import exit_with_error, format_table
lazy from rawdenoise_gui.failures import format_error, require_regular_file, start_log
lazy from rawdenoise_gui.inference.noise_estimate import estimate_noise
lazy from rawdenoise_gui.noise import description
lazy from rawdenoise_gui.noise.profile import NoiseProfile
lazy from rawdenoise_gui.raw.frame import Frame, format_camera_name
lazy from rawdenoise_gui.raw.metadata import read_provenance
lazy from rawdenoise_gui.raw.read import read_frame


class _CameraReport(Struct):
    make: str
    model: str
    serial: str
    lens: str
    iso: int | None
    seconds: float | None
    aperture: float | None
    taken: str


class _Report(Struct):  # the schema of `--json`: its field names, and those of `_CameraReport`, are released keys
    file: str
    camera: _CameraReport
    width: int
    height: int
    orientation: int
    colours: str
    pattern: list[str] | None
    levels: dict[str, Any]
    noise: dict[str, Any]
    denoised: dict[str, str] | None
    warnings: tuple[str, ...]


@click.command()
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def info(file: Path, as_json: bool) -> None:
    """Show a RAW file's camera, levels and estimated noise."""
    start_log()
    try:
        require_regular_file(file)
        frame = read_frame(file)
        noise = estimate_noise(frame)
        report = _build_report(file, frame, noise)
    except Exception as error:
        exit_with_error(file, format_error(error, file))
    click.echo(json.dumps(to_builtins(report), indent=2) if as_json else _format_report(report, frame, noise))


def _build_report(path: Path, frame: Frame, noise: NoiseProfile) -> _Report:
    shot, read = (
        {"rows": rows, "columns": columns} for rows, columns in description.compute_axis_correlation(noise).tolist()
    )
    return _Report(
        file=str(path),
        camera=convert(frame.metadata, _CameraReport, from_attributes=True),
        width=frame.bounds.width,
        height=frame.bounds.height,
        orientation=int(frame.orientation),
        colours=frame.colours,
        pattern=["".join(frame.colours[i] for i in row) for row in frame.pattern] if frame.pattern.size > 1 else None,
        levels={"black": frame.black.tolist(), "white": float(frame.white)},
        noise={
            "gain": noise.gain.tolist(),
            "read": noise.read_noise.tolist(),
            "clipped_black": noise.clipped_black,
            "confidence": noise.confidence,
            "uneven_stops": description.compute_lift_stops(noise),
            "correlation": {"shot": shot, "read": read},
            "banding": description.compute_banding_fractions(noise),
        },
        denoised=read_provenance(path),
        warnings=frame.warnings,
    )


def _format_report(report: _Report, frame: Frame, noise: NoiseProfile) -> str:
    metadata = frame.metadata
    rows = [
        ("File", report.file),
        ("Camera", format_camera_name(metadata.make, metadata.model)),
        ("Lens", metadata.lens),
        ("ISO", metadata.iso),
        ("Shutter", metadata.shutter),
        ("Aperture", metadata.f_number),
        ("Taken", metadata.taken),
        ("Size", f"{report.width} x {report.height}"),
        ("Sensor", " ".join(report.pattern or ["monochrome" if len(report.colours) == 1 else "demosaiced"])),
        ("Black level", " ".join(dict.fromkeys(f"{level:g}" for level in frame.black.flat))),
        ("White level", f"{frame.white:g}"),
        *description.describe_noise(noise, frame.colours),
        ("Denoised with", report.denoised and report.denoised.get("weights")),
        *(("Warning", warning) for warning in report.warnings),
    ]
    return format_table([(label, str(value)) for label, value in rows if value])
