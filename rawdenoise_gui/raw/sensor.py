"""Sensor geometry and white balance, shared by the readers and the writer."""

import numpy as np

from rawdenoise_gui.raw.frame import Margins, Region

NO_MOSAIC = np.zeros((1, 1), np.uint8)
# The matrix that readers assume for an unknown camera.
XYZ_TO_SRGB = np.array([[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.2040, 1.0570]])
D65 = np.array([0.9505, 1.0, 1.0890])


def split_sensor(sensor: np.ndarray, active: Region) -> tuple[np.ndarray, Margins | None]:
    """Return copies of the `active` area of `sensor` and of its margins, if it has any."""
    rows, columns = active.slices
    if (active.height, active.width) == sensor.shape[:2]:
        return sensor.copy(), None
    strips = sensor[: rows.start], sensor[rows.stop :], sensor[rows, : columns.start], sensor[rows, columns.stop :]
    return sensor[rows, columns].copy(), Margins(*(strip.copy() for strip in strips))


def clip_crop(crop: Region, height: int, width: int) -> Region | None:
    """Clip `crop` to the image. Return None if the result is empty or the whole image."""
    bounds = Region(0, 0, height, width)
    inside = crop.intersect(bounds)
    return None if inside == bounds else inside


def is_valid_neutral(values: np.ndarray, colour_count: int) -> bool:
    return len(values) == colour_count and bool(np.all(np.isfinite(values) & (values > 0)))


def choose_neutral(as_shot: np.ndarray, xyz_to_camera: np.ndarray | None, colour_count: int) -> np.ndarray:
    daylight = np.ones(colour_count) if xyz_to_camera is None else xyz_to_camera @ D65
    candidates = as_shot, daylight, np.ones(colour_count)
    neutral = next(values for values in candidates if is_valid_neutral(values, colour_count))
    return (neutral / neutral.max()).astype(np.float32)
