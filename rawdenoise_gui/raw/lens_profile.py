"""The lens corrections that a file holds, as opcodes or in its manufacturer's tags, in one form."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.polynomial import polyval

from rawdenoise_gui.raw import exif, opcodes
from rawdenoise_gui.raw.frame import Frame
from rawdenoise_gui.raw.lens_warp import FUJIFILM_CROP_MODE, build_warp_tags, get_fujifilm_knot_scale
from rawdenoise_gui.raw.tags import Tag
from rawdenoise_gui.raw.tiff import get_numbers

_SONY_VIGNETTING = 0x7032
_FUJIFILM_KEYS = ("Exif.Fujifilm.VignettingParams", FUJIFILM_CROP_MODE)
_RADII = np.linspace(0, 1, 65)
_MAX_GAIN, _MAX_DISPLACEMENT = 32, 0.6  # larger values indicate damaged coefficients


@dataclass(frozen=True, eq=False)
class RadialModel:
    """Radii are in multiples of `unit`, from `centre`."""

    centre: tuple[float, float]  # (row, column), where the first pixel's centre is (0, 0)
    unit: float  # in pixels
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class LensProfile:
    warp: RadialModel | None  # values are (1 or colours, 6): the coefficients of WarpRectilinear
    vignetting: RadialModel | None  # values are gains, at equally spaced radii from 0 to 1


def read_lens_profile(frame: Frame) -> LensProfile | None:
    """Return the corrections of a whole `frame`, or None if it has no valid one. Gain maps are not among them."""
    tags = frame.passthrough.raw_tags | build_warp_tags(frame, include_optional=True)
    lists = (opcodes.parse_opcodes(tags[tag].data) for tag in (Tag.OpcodeList2, Tag.OpcodeList3) if tag in tags)
    parameters = {opcode.code: opcode.parameters for parsed in lists for opcode in parsed}
    with np.errstate(all="ignore"):  # damaged coefficients give NaN, which fails the range checks
        warp = _parse_warp(frame, parameters.get(opcodes.WARP_RECTILINEAR, b""))
        vignetting = _parse_vignetting(frame, parameters.get(opcodes.FIX_VIGNETTE_RADIAL, b""))
        vignetting = vignetting or _read_native_vignetting(frame)
    return LensProfile(warp, vignetting) if warp or vignetting else None


def _create_model(frame: Frame, centre: np.ndarray, values: np.ndarray) -> RadialModel | None:
    """`centre` is (x, y) in fractions of the frame. The unit is the distance to the farthest corner."""
    if not (abs(centre - 0.5) <= 0.5).all():
        return None
    size = np.array(frame.bounds[2:])
    row, column = (centre[::-1] * size - 0.5).tolist()
    return RadialModel((row, column), math.hypot(*(size * np.maximum(centre, 1 - centre)[::-1])), values)


def _parse_warp(frame: Frame, parameters: bytes) -> RadialModel | None:
    plane_count = int.from_bytes(parameters[:4])
    if plane_count not in (1, len(frame.colours)) or len(parameters) != 4 + 8 * (6 * plane_count + 2):
        return None
    values = np.frombuffer(parameters, ">f8", offset=4).astype(float)
    coefficients = values[:-2].reshape(plane_count, 6)
    displacement = abs(polyval(_RADII**2, coefficients[:, :4].T) - 1).max() + 3 * abs(coefficients[:, 4:]).max()
    return _create_model(frame, values[-2:], coefficients) if 0 < displacement < _MAX_DISPLACEMENT else None


def _parse_vignetting(frame: Frame, parameters: bytes) -> RadialModel | None:
    if len(parameters) != 7 * 8:
        return None
    values = np.frombuffer(parameters, ">f8").astype(float)
    return _create_vignetting(frame, values[5:], polyval(_RADII**2, [1, *values[:5]]))


def _read_native_vignetting(frame: Frame) -> RadialModel | None:
    """Sony's and Fujifilm's models, as darktable reads them."""
    if (tags := frame.passthrough.native_tags) is None:
        return None
    sony = get_numbers(tags, _SONY_VIGNETTING, 0)
    fujifilm, crop_mode = exif.read_numbers(frame.passthrough.exif, _FUJIFILM_KEYS)
    if 4 <= (count := int(sony[0])) < len(sony):
        knots, gains = (np.arange(count) + 0.5) / (count - 1), 2 ** (2 ** (sony[1 : count + 1] / 2**13 - 1) - 0.5)
    elif len(fujifilm) in (19, 23):
        knots, percentages = fujifilm[1:].reshape(2, -1)
        knots, gains = knots * get_fujifilm_knot_scale(crop_mode), 100 / percentages
    else:
        return None
    (_, _, height, width), crop = frame.bounds, frame.crop or frame.bounds
    centre = np.array([(crop.left + crop.width / 2) / width, (crop.top + crop.height / 2) / height])
    return _create_vignetting(frame, centre, np.interp(_RADII, [0, *knots], [1, *gains]))


def _create_vignetting(frame: Frame, centre: np.ndarray, gains: np.ndarray) -> RadialModel | None:
    is_valid = 1 / _MAX_GAIN < gains.min() < gains.max() < _MAX_GAIN
    return _create_model(frame, centre, gains) if is_valid else None
