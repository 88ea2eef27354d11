"""The colour matrix and white balance of a file in a manufacturer's format."""

import math
from typing import NamedTuple

import numpy as np
import rawpy

from rawdenoise_gui.raw import cameras, libraw
from rawdenoise_gui.raw.sensor import XYZ_TO_SRGB, choose_neutral, is_valid_neutral
from rawdenoise_gui.raw.tags import D65_ILLUMINANT, Tag
from rawdenoise_gui.raw.tiff import Directory, FieldType, make_field


class NativeColour(NamedTuple):
    xyz_to_camera: np.ndarray | None  # as in `Frame`
    neutral: np.ndarray
    has_neutral: bool
    main_tags: Directory
    warnings: tuple[str, ...]


def read_colour(raw: rawpy.RawPy) -> NativeColour:
    count = raw.num_colors
    matrix, warnings = _choose_matrix(raw) if count > 1 else (None, ())
    as_shot = 1 / np.array([gain or math.inf for gain in raw.camera_whitebalance[:count]])
    neutral = choose_neutral(as_shot, matrix, count)
    tags: Directory = {}
    if not libraw.is_white_balanced(raw):
        return NativeColour(matrix, neutral, is_valid_neutral(as_shot, count), tags, warnings)
    # The camera multiplied the data by its gains. AnalogBalance records that, and keeps the sensor's profiles valid.
    if matrix is not None:
        gains = 1 / choose_neutral(as_shot if np.ptp(as_shot) else np.empty(0), matrix, count).astype(np.float64)
        tags[Tag.ColorMatrix1] = make_field(FieldType.SRATIONAL, matrix)
        tags[Tag.CalibrationIlluminant1] = make_field(FieldType.SHORT, D65_ILLUMINANT)
        tags[Tag.AnalogBalance] = make_field(FieldType.RATIONAL, gains)
        matrix = gains[:, None] * matrix
    return NativeColour(matrix, np.ones(count, np.float32), True, tags, warnings)


def _choose_matrix(raw: rawpy.RawPy) -> tuple[np.ndarray | None, tuple[str, ...]]:
    """Return XYZ to camera, and a warning if it is not this body's own."""
    count, (make, model) = raw.num_colors, libraw.get_normalised_name(raw)
    tabulated = raw.rgb_xyz_matrix[:count].astype(np.float64) if raw.rgb_xyz_matrix.any() else None
    if count != 3:
        return _read_embedded_matrix(raw) if tabulated is None else tabulated, ()
    if (published := cameras.find_published_matrix(make, model)) is not None:
        return published, ()
    if tabulated is not None and not cameras.is_newer_than_libraw(make, model, libraw.get_camera_name(raw)[1]):
        return tabulated, ()
    if (tabulated is None or raw.color_matrix.any()) and (embedded := _read_embedded_matrix(raw)) is not None:
        return embedded, ()
    cause = f"no colour matrix is known for the {make} {model}"
    if relative := cameras.find_nearest_relative(make, model, same_series=tabulated is not None):
        return cameras.find_published_matrix(make, relative), (f"{cause}, so that of the {relative} was used",)
    if tabulated is not None:
        return tabulated, (f"{cause}, so that of an older model with a similar name was used",)
    return None, (f"{cause}, so its colours will be too pale",)


def _read_embedded_matrix(raw: rawpy.RawPy) -> np.ndarray | None:
    """Convert the camera to sRGB matrix of the file, or of LibRaw's decoder for it."""
    count = raw.num_colors
    to_srgb = raw.color_matrix[:, :count] if raw.color_matrix.any() else libraw.get_camera_to_srgb(raw)
    if np.allclose(to_srgb, np.eye(3, count)):
        return None
    daylight = np.array([gain or 1.0 for gain in raw.daylight_whitebalance[:count]])
    return np.linalg.pinv(to_srgb * daylight) @ XYZ_TO_SRGB
