"""The parameters of a denoising job, and the keys under which preferences and presets store them."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from typing import Annotated, Any

from msgspec import Meta, ValidationError, convert

DEVICES = ("auto", "cpu", "cuda", "mps")
DNG_FORMATS = ("dng", "linear-dng")
FORMATS = (*DNG_FORMATS, "tiff", "jpeg", "png")
COLOUR_SPACES = ("srgb", "adobe-rgb", "prophoto")
IF_EXISTS_CHOICES = ("keep-both", "skip", "replace")
DEFAULT_NAME_TEMPLATE = "{stem}-denoised"
MAX_JPEG_SIZE = 65_500  # libjpeg's limit, in pixels
DEFAULT_SHARPENING = 0.5  # for TIFF, JPEG and PNG


def _declare_field[T](key: str, default: T, *, choices: tuple[T, ...] = (), is_output: bool = False) -> T:
    """`key` is stored, and never changes its meaning. `is_output` marks a field that is not tuned photo by photo."""
    return field(default=default, metadata={"key": key, "choices": choices, "is_output": is_output})


@dataclass(frozen=True)
class Settings:
    """A field that is declared here is stored in the preferences and can be part of a preset."""

    # A name or a path. None selects the camera's model if there is one, else "standard".
    model: str | None = _declare_field("model", None)
    strength: Annotated[float, Meta(ge=0, le=1)] = _declare_field("strength", 1.0)
    grain: Annotated[float, Meta(ge=0, le=1)] = _declare_field("grain", 0.35)
    device: str = _declare_field("device", "auto", choices=DEVICES, is_output=True)
    format: str = _declare_field("format", "dng", choices=FORMATS, is_output=True)
    compress: bool = _declare_field("compress", True, is_output=True)  # DNG only
    self_ensemble: bool = _declare_field("self_ensemble", False)
    four_inputs: bool = _declare_field("four_inputs", False)
    average_with: tuple[str, ...] = _declare_field("average_with", ())  # additional models, by name or path
    jpeg_quality: Annotated[int, Meta(ge=1, le=100)] = _declare_field("jpeg_quality", 95, is_output=True)
    # The limit of the longer side, in pixels. 0 is no limit.
    jpeg_size: Annotated[int, Meta(ge=0, le=MAX_JPEG_SIZE)] = _declare_field("jpeg_size", 0, is_output=True)
    tiff_compress: bool = _declare_field("tiff_compress", False, is_output=True)
    tiff_colour_space: str = _declare_field("tiff_colour_space", "srgb", choices=COLOUR_SPACES, is_output=True)
    strip_location: bool = _declare_field("strip_location", False, is_output=True)
    strip_serials: bool = _declare_field("strip_serials", False, is_output=True)
    name_template: str = _declare_field("name_template", DEFAULT_NAME_TEMPLATE, is_output=True)
    # What happens to an earlier result of the same source that has other settings.
    if_exists: str = _declare_field("if_exists", "keep-both", choices=IF_EXISTS_CHOICES, is_output=True)
    # The fractions of `strength` that apply to each kind of noise.
    luminance: Annotated[float, Meta(ge=0, le=1)] = _declare_field("luminance", 1.0)
    colour: Annotated[float, Meta(ge=0, le=1)] = _declare_field("colour", 1.0)
    # -1 keeps all luminance noise in these tones, and 1 removes all noise and grain from them.
    shadows: Annotated[float, Meta(ge=-1, le=1)] = _declare_field("shadows", 0.0)
    highlights: Annotated[float, Meta(ge=-1, le=1)] = _declare_field("highlights", 0.0)
    sharpen: Annotated[float, Meta(ge=0, le=1)] | None = _declare_field("sharpen", None)  # None: the format's default
    lens_corrections: bool = _declare_field("lens_corrections", True)  # TIFF, JPEG and PNG only

    @property
    def is_dng(self) -> bool:
        return self.format in DNG_FORMATS

    @property
    def default_sharpening(self) -> float:
        return 0.0 if self.is_dng else DEFAULT_SHARPENING

    @property
    def sharpening(self) -> float:
        """The amount in effect, 0 to 1."""
        return self.default_sharpening if self.sharpen is None else self.sharpen


_FIELDS = {info.name: info for info in fields(Settings)}
OUTPUT_FIELDS = tuple(name for name, info in _FIELDS.items() if info.metadata["is_output"])
PHOTO_FIELDS = tuple(name for name in _FIELDS if name not in OUTPUT_FIELDS)
MODEL_FIELDS = ("model", "average_with", "self_ensemble", "four_inputs", "device")  # all that the denoiser reads


def copy_fields(source: Settings, target: Settings, names: Iterable[str]) -> Settings:
    """Return `target` with the values that `source` has for the fields `names`."""
    return replace(target, **{name: getattr(source, name) for name in names})


def encode_settings(settings: Settings, names: Iterable[str] | None = None) -> dict[str, Any]:
    """Return the fields `names`, or all fields, by stored key."""
    return {_FIELDS[name].metadata["key"]: getattr(settings, name) for name in (_FIELDS if names is None else names)}


def decode_settings(stored: Mapping[str, Any], base: Settings | None = None) -> Settings:
    """Return `base`, or the defaults, with each valid value of `stored`. Other keys and values are ignored."""
    values = {}
    for name, info in _FIELDS.items():
        if (key := info.metadata["key"]) in stored:
            with suppress(ValidationError, UnicodeError):
                value, choices = convert(stored[key], info.type), info.metadata["choices"]
                if not choices or value in choices:
                    values[name] = value
    return replace(base or Settings(), **values)
