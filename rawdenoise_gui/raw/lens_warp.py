"""Manufacturers' lens corrections as a DNG WarpRectilinear opcode.

Each manufacturer's model is sampled as a `_Curve`, and the opcode's polynomial is fitted to the samples. The models are
those that darktable and RawTherapee use, and that ExifTool documents.
"""

import math
import struct
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyval

from rawdenoise_gui.raw import exif, opcodes
from rawdenoise_gui.raw.frame import Frame
from rawdenoise_gui.raw.tags import Tag
from rawdenoise_gui.raw.tiff import Directory, FieldType, get_integer, get_numbers, make_field

PANASONIC_DISTORTION = 0x119
_SONY_ABERRATION, _SONY_DISTORTION_MODE, _SONY_DISTORTION = 0x7035, 0x7036, 0x7037
_SONY_REQUIRED_BY_LENS = 17
FUJIFILM_CROP_MODE = "Exif.Fujifilm.CropMode"
_MAKER_NOTE_KEYS = (
    *("Exif.Fujifilm.GeometricDistortionParams", "Exif.Fujifilm.ChromaticAberrationParams", FUJIFILM_CROP_MODE),
    *("Exif.OlympusIp.0x150a", "Exif.OlympusIp.0x150c"),
)
_DNG_1_3, _OPTIONAL = 0x01030000, 1
_RADII = np.linspace(0, 1, 65)[1:]
_MAX_DISPLACEMENT = 0.5  # of the radius: more indicates damaged coefficients


class _Curve(NamedTuple):
    """Radii in half-diagonals of the image."""

    corrected: np.ndarray  # (n,)
    recorded: np.ndarray  # (3, n) for red, green and blue, or (1, n) for all


def _read_panasonic(tags: Directory) -> _Curve | None:
    data = tags[PANASONIC_DISTORTION].data if PANASONIC_DISTORTION in tags else b""
    values = np.frombuffer(data, "<i2") if len(data) == 32 else np.zeros(16, np.int16)
    if values[7] & 0xF != 1:
        return None
    coefficients = values[[8, 4, 11]] / (32768.0 + values[5])
    return _Curve(_RADII * polyval(_RADII**2, [1, *coefficients]), _RADII[None])


def _read_sony(tags: Directory, include_optional: bool) -> _Curve | None:
    distortion, aberration = get_numbers(tags, _SONY_DISTORTION, 0), get_numbers(tags, _SONY_ABERRATION, 0)
    count = int(distortion[0])
    is_required = get_integer(tags, _SONY_DISTORTION_MODE) == _SONY_REQUIRED_BY_LENS
    if not (is_required or include_optional) or not 4 <= count < len(distortion):
        return None
    knots = (np.arange(count) + 0.5) / (count - 1)
    recorded = knots * (1 + distortion[None, 1 : count + 1] / 2**14)
    if aberration[0] == 2 * count < len(aberration):
        recorded = _add_aberration(recorded, aberration[1 : 2 * count + 1].reshape(2, count) / 2**21)
    return _Curve(knots, recorded)


def get_fujifilm_knot_scale(crop_mode: np.ndarray) -> float:
    """In the 1.25× crop modes, 2 and 4, the knots still refer to the whole sensor."""
    return 1.25 if np.isin(crop_mode, (2, 4)).any() else 1.0


def _read_fujifilm(distortion: np.ndarray, aberration: np.ndarray, crop_mode: np.ndarray) -> _Curve | None:
    """`distortion` holds a scale, the knots and a percentage at each. `aberration` has red and blue at its knots."""
    if len(distortion) not in (19, 23):
        return None
    knots, percentages = distortion[1:].reshape(2, -1)
    scale = get_fujifilm_knot_scale(crop_mode)
    recorded = scale * knots[None]
    if len(aberration) in (29, 31):
        own_knots, *offsets = aberration[1 : 1 + (len(aberration) - 1) // 3 * 3].reshape(3, -1)
        recorded = _add_aberration(recorded, np.array([np.interp(knots, own_knots, row) for row in offsets]))
    return _Curve(scale * knots / (1 + percentages / 100), recorded)


def _read_olympus(distortion: np.ndarray, aberration: np.ndarray) -> _Curve | None:
    """`distortion` holds three even coefficients and a scale, and `aberration` three each for red and blue."""
    if len(distortion) != 4 or not distortion[:3].any():
        return None
    scaled = _RADII * distortion[3]
    recorded = (scaled * polyval(scaled**2, [1, *distortion[:3]]))[None]
    if len(aberration) == 6:
        recorded = _add_aberration(recorded, polyval(recorded[0] ** 2, aberration.reshape(2, 3).T))
    return _Curve(_RADII, recorded)


def _add_aberration(green: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """`offsets` is (2, n): the relative displacement of red and of blue."""
    return green * (1 + np.insert(offsets, 1, 0, axis=0))


def _fit_polynomials(curve: _Curve, unit: float) -> np.ndarray | None:
    """Return (planes, 4) radial coefficients for radii in multiples of `unit`, or None if there is nothing to apply."""
    used = curve.corrected > 0
    corrected, recorded = curve.corrected[used], curve.recorded[:, used]
    ratios = recorded / corrected
    if used.sum() < 4 or not 0 < np.abs(ratios - 1).max() < _MAX_DISPLACEMENT:
        return None
    # Correcting pincushion distortion samples outside the image, unless the result is enlarged.
    zoom = ratios[len(ratios) // 2, corrected <= 1.05].max(initial=1)
    powers = (corrected[:, None] * zoom / unit) ** np.array([1, 3, 5, 7])
    return np.linalg.lstsq(powers, recorded.T / unit)[0].T


def build_warp_tags(frame: Frame, include_optional: bool = False) -> Directory:
    """Return OpcodeList3 for a frame from a manufacturer's format, if its metadata holds a correction.

    The manufacturer's tags stay beside it: darktable and RawTherapee apply one source of corrections, never both.
    `include_optional` adds Sony's correction of lenses that do not require one. A DNG must not have it, as editors
    offer profiles for those lenses, which would add to it.
    """
    tags = frame.passthrough.native_tags
    if tags is None or frame.colours != "RGB":
        return {}
    notes = exif.read_numbers(frame.passthrough.exif, _MAKER_NOTE_KEYS)
    (_, _, height, width), crop = frame.bounds, frame.crop or frame.bounds
    row, column = crop.top + crop.height / 2, crop.left + crop.width / 2
    # The opcode's unit is the distance from its centre to the farthest corner.
    unit = math.hypot(max(row, height - row), max(column, width - column)) / math.hypot(height / 2, width / 2)
    with np.errstate(all="ignore"):  # damaged coefficients give NaN, which fails the test of the displacement
        curve = _read_panasonic(tags) or _read_sony(tags, include_optional)
        curve = curve or _read_fujifilm(*notes[:3]) or _read_olympus(*notes[3:])
        radial = None if curve is None else _fit_polynomials(curve, unit)
    if radial is None:
        return {}
    values = [*np.pad(radial, ((0, 0), (0, 2))).ravel(), column / width, row / height]  # no tangential terms
    parameters = struct.pack(f">I{len(values)}d", len(radial), *values)
    packed = opcodes.pack_opcodes([opcodes.Opcode(opcodes.WARP_RECTILINEAR, _DNG_1_3, _OPTIONAL, parameters)])
    return {Tag.OpcodeList3: make_field(FieldType.UNDEFINED, packed)}
