"""The options that set the fields of `Settings`. An option's parameter has its field's name."""

from collections.abc import Callable
from typing import Any

import click
from click.core import ParameterSource

from rawdenoise_gui.cli.options import FiniteRange, combine_options, device_option
from rawdenoise_gui.errors import UserError
from rawdenoise_gui.settings import (
    COLOUR_SPACES,
    DEFAULT_SHARPENING,
    FORMATS,
    IF_EXISTS_CHOICES,
    MAX_JPEG_SIZE,
    OUTPUT_FIELDS,
    PHOTO_FIELDS,
    Settings,
)
lazy from rawdenoise_gui.batch.naming import validate_template


def _create_option(flags: str, name: str, text: str, **attributes: Any) -> Callable[[Any], Any]:
    default = getattr(Settings, name)
    return click.option(flags, name, default=default, show_default=bool(default), help=text, **attributes)


def _create_choice(flags: str, name: str, text: str, choices: tuple[str, ...]) -> Callable[[Any], Any]:
    return _create_option(flags, name, text, type=click.Choice(choices, case_sensitive=False))


def _create_fraction(flags: str, name: str, text: str) -> Callable[[Any], Any]:
    return _create_option(flags, name, text, type=FiniteRange(0, 1), metavar="0..1")


def _create_offset(flags: str, name: str, text: str) -> Callable[[Any], Any]:
    return _create_option(flags, name, text, type=FiniteRange(-1, 1), metavar="-1..1")


def _check_template(context: click.Context, parameter: click.Parameter, template: str) -> str:
    try:
        validate_template(template)
    except UserError as error:
        raise click.BadParameter(str(error)) from error
    return template


# Each flag has a negative form, which overrides a preset.
settings_options = combine_options(
    _create_option(
        "--model", "model", "See `rawdenoise models`.  [default: the camera's own, or standard]", metavar="NAME|FILE"
    ),
    _create_option(
        "--average-with",
        "average_with",
        "A further model to average with. Repeatable.",
        metavar="NAME|FILE",
        multiple=True,
    ),
    _create_option(
        "--self-ensemble/--no-self-ensemble",
        "self_ensemble",
        "Average over eight flips and rotations: eight times as slow.",
    ),
    _create_option(
        "--four-inputs/--no-four-inputs", "four_inputs", "Average over the four inputs that nafnet was trained for."
    ),
    _create_fraction("--strength", "strength", "How much noise goes; 0 keeps the source's pixels."),
    _create_fraction("--grain", "grain", "How much fine, colourless grain is given back."),
    _create_fraction("--luminance", "luminance", "How much of the strength applies to luminance noise."),
    _create_fraction("--colour", "colour", "How much of the strength applies to colour noise."),
    _create_offset("--shadows", "shadows", "Less or more noise reduction in the shadows."),
    _create_offset("--highlights", "highlights", "Less or more noise reduction in the highlights."),
    _create_fraction(
        "--sharpen", "sharpen", f"How much lens blur is undone.  [default: 0 for DNGs, else {DEFAULT_SHARPENING}]"
    ),
    _create_option(
        "--lens-corrections/--no-lens-corrections",
        "lens_corrections",
        "Correct distortion, vignetting and colour fringes in TIFF, JPEG and PNG, from the file's own data.",
    ),
    device_option,
    _create_choice("--format", "format", "The results' file format. linear-dng is demosaiced.", FORMATS),
    _create_option("--compressed/--uncompressed", "compress", "Whether DNGs get their lossless compression."),
    _create_option(
        "--jpeg-quality", "jpeg_quality", "Higher is larger and better.", type=click.IntRange(1, 100), metavar="N"
    ),
    _create_option(
        "--jpeg-size",
        "jpeg_size",
        "Reduce a JPEG's longer side to this.  [default: full size]",
        type=click.IntRange(0, MAX_JPEG_SIZE),
        metavar="PIXELS",
    ),
    _create_option("--tiff-compress/--no-tiff-compress", "tiff_compress", "Compress TIFFs losslessly, with Deflate."),
    _create_choice("--tiff-colour-space", "tiff_colour_space", "The colour space of TIFFs.", COLOUR_SPACES),
    _create_option("--strip-location/--keep-location", "strip_location", "Leave out GPS, place names and maker notes."),
    _create_option("--strip-serials/--keep-serials", "strip_serials", "Leave out serial numbers and maker notes."),
    _create_option(
        "--name",
        "name_template",
        "The result's path without a suffix, such as 'clean/{stem}-{iso}'. Also {camera}, {date}, {time} and more.",
        metavar="TEMPLATE",
        callback=_check_template,
    ),
    _create_choice("--if-exists", "if_exists", "For a photo's earlier result with other settings.", IF_EXISTS_CHOICES),
)


def get_explicit_settings(options: dict[str, Any]) -> dict[str, Any]:
    """Return, by field name, the values of `settings_options` that the user gave to the running command."""
    context = click.get_current_context()
    names = (name for name in (*PHOTO_FIELDS, *OUTPUT_FIELDS) if name in options)
    return {name: options[name] for name in names if context.get_parameter_source(name) is not ParameterSource.DEFAULT}
