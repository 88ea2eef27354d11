"""The fixed-pattern noise of one camera body at one ISO, and subtracting it from a frame."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial import legendre

from rawdenoise_gui.noise.profile import NoiseProfile
from rawdenoise_gui.raw.frame import Frame, Region, repeat_cell

LONG_EXPOSURE = 0.25  # seconds. From this on, shading is modelled as dark current, which grows with time
MIN_HOT_PIXELS = 8  # needed to estimate the dark current
MAX_HOT_PIXELS = 100_000
MIN_SECONDS = 0.05  # shorter exposures have no measurable dark current
DEFAULT_WEIGHT = 4.0  # dark frames
BAND_ROWS = 96
SHADING_GRID_SIZE = 64  # points along the longer axis, at most
SHADING_STEP = 24  # pixels; `block_size` is a multiple of it
SHADING_DEGREE = 5  # of the polynomial that describes the shading


@dataclass(frozen=True, eq=False)
class Calibration:
    """Values are in the frame's units."""

    iso: int
    seconds: float
    shape: tuple[int, int]
    pattern: np.ndarray
    value_range: float  # from black to white, which distinguishes bit depths
    block_size: int  # pixels between the points of `shading`
    black_error: np.ndarray  # for each colour
    shading: np.ndarray  # (rows, columns)
    columns: np.ndarray  # (width,)
    hot_coordinates: np.ndarray  # (count, 2), sorted by row
    hot_values: np.ndarray
    weight: float = DEFAULT_WEIGHT  # the number of dark frames that its evidence is worth

    def matches_frame(self, frame: Frame) -> bool:
        return (
            frame.pixels.shape == tuple(self.shape)
            and np.array_equal(frame.pattern, self.pattern)
            and abs(frame.value_range / self.value_range - 1) < 0.2
        )

    def compute_smooth_pattern(self, region: Region) -> np.ndarray:
        """Return black error plus shading over `region`, as float32 of shape (height, width)."""
        values = self.shading
        for axis, extent in enumerate(region.slices):
            positions = ((np.r_[extent] + 0.5) / self.block_size - 0.5).clip(0, values.shape[axis] - 1)
            before, after = (values.take(nearest(positions).astype(int), axis) for nearest in (np.floor, np.ceil))
            values = before + (after - before) * np.expand_dims(positions % 1, 1 - axis).astype(np.float32)
        cell = np.roll(self.black_error[self.pattern], (-region.top, -region.left), (0, 1))
        return values + repeat_cell(cell, values.shape)


@dataclass(frozen=True, eq=False)
class Correction:
    """A calibration, with its components scaled to fit one frame."""

    calibration: Calibration
    shading_scale: float
    column_scale: float
    hot_values: np.ndarray

    def apply(self, frame: Frame, region: Region) -> Frame:
        """Return `region` of `frame` with the pattern subtracted, as float32."""
        cropped = frame.extract_region(region)
        pixels = cropped.pixels.astype(np.float32)
        for top in range(0, region.height, BAND_ROWS):
            band = pixels[top : top + BAND_ROWS]
            pattern = self._compute_offsets(region._replace(top=region.top + top, height=len(band)))
            np.subtract(band, pattern, out=band, where=band < frame.white)
        self._add_hot_pixels(pixels, region, -1)
        return replace(cropped, pixels=pixels)

    def compute_pattern(self, region: Region) -> np.ndarray:
        """Return what `apply` subtracts from unsaturated pixels, as float32 of shape (height, width)."""
        self._add_hot_pixels(pattern := self._compute_offsets(region), region, 1)
        return pattern

    def adapt_profile(self, profile: NoiseProfile) -> NoiseProfile:
        """Return the uncorrected frame's `profile` without the column offsets that `apply` has removed."""
        if profile.banding is None or not self.column_scale:
            return profile
        banding = replace(profile.banding, columns=np.zeros(1, np.float32))
        return replace(profile, banding=banding, parts=tuple(map(self.adapt_profile, profile.parts)))

    def _compute_offsets(self, region: Region) -> np.ndarray:
        smooth, columns = self.calibration.compute_smooth_pattern(region), self.calibration.columns[region.slices[1]]
        return self.shading_scale * smooth + self.column_scale * columns

    def _add_hot_pixels(self, pixels: np.ndarray, region: Region, sign: int) -> None:
        rows, columns = (self.calibration.hot_coordinates - region[:2]).T
        inside = (rows >= 0) & (rows < region.height) & (columns >= 0) & (columns < region.width)
        pixels[rows[inside], columns[inside]] += sign * self.hot_values[inside]


def create_empty_calibration(frame: Frame, seconds: float, weight: float) -> Calibration:
    """Return a calibration for the sensor and ISO of `frame`, in which every component is 0."""
    shape = frame.bounds.height, frame.bounds.width
    block_size = SHADING_STEP * math.ceil(max(shape) / SHADING_GRID_SIZE / SHADING_STEP)
    return Calibration(
        iso=frame.metadata.iso or 0,
        seconds=seconds,
        shape=shape,
        pattern=frame.pattern,
        value_range=frame.value_range,
        block_size=block_size,
        black_error=np.zeros(len(frame.colours), np.float32),
        shading=np.zeros([length // block_size for length in shape], np.float32),
        columns=np.zeros(shape[1], np.float32),
        hot_coordinates=np.zeros((0, 2), np.int32),
        hot_values=np.zeros(0, np.float32),
        weight=weight,
    )


def compare_seconds(first: float | None, second: float | None) -> float:
    """Return the stops between the dark currents of two exposure times. Up to 1 counts as similar."""
    return abs(math.log2(max(first or 0, MIN_SECONDS) / max(second or 0, MIN_SECONDS)))


def merge_calibrations(calibrations: Iterable[Calibration]) -> list[Calibration]:
    """Average, by weight, the calibrations of one sensor mode and ISO with similar exposure times."""
    merged: list[Calibration] = []
    for calibration in calibrations:
        index = next((index for index, each in enumerate(merged) if _are_mergeable(each, calibration)), None)
        if index is None:
            merged.append(calibration)
        else:
            merged[index] = _merge_two(merged[index], calibration)
    return merged


def build_shading_basis(rows: int, columns: int) -> np.ndarray:
    """Return the (rows, columns, terms) Legendre polynomials up to `SHADING_DEGREE`, without the constant."""
    y, x = np.meshgrid(np.linspace(-1, 1, rows), np.linspace(-1, 1, columns), indexing="ij")
    orders = np.add.outer(np.arange(SHADING_DEGREE + 1), np.arange(SHADING_DEGREE + 1)).ravel()
    return legendre.legvander2d(y, x, [SHADING_DEGREE] * 2)[..., (orders > 0) & (orders <= SHADING_DEGREE)]


def choose_calibration(calibrations: Iterable[Calibration], frame: Frame) -> Calibration | None:
    """Return the calibration of the nearest ISO, and then exposure time, of those that match the size and sensor."""
    iso, seconds = frame.metadata.iso or 0, frame.metadata.seconds
    return min(
        (calibration for calibration in calibrations if calibration.matches_frame(frame)),
        key=lambda each: (abs(math.log((each.iso + 1) / (iso + 1))), compare_seconds(each.seconds, seconds)),
        default=None,
    )


def fit_correction(calibrations: list[Calibration], frame: Frame) -> Correction | None:
    """Fit the result of `choose_calibration`, if any, to `frame`."""
    if not (calibration := choose_calibration(calibrations, frame)):
        return None
    hot = calibration.hot_coordinates
    excess = frame.pixels[hot[:, 0], hot[:, 1]] - np.median(gather_same_colour(frame, hot), 1)
    dark_scale = max(float(np.median(excess / calibration.hot_values)), 0.0) if len(excess) >= MIN_HOT_PIXELS else None
    columns = _fit_column_scale(frame, calibration.columns)
    # Shading is indistinguishable from the scene, so its scale is derived from the hot pixels and the columns.
    if calibration.iso != (frame.metadata.iso or 0):
        shading = 0.0
    elif calibration.seconds >= LONG_EXPOSURE:
        # Stuck pixels do not scale with time, so the exposure ratio is a second upper bound.
        bounds = dark_scale, frame.metadata.seconds and frame.metadata.seconds / calibration.seconds
        shading = min((bound for bound in bounds if bound is not None), default=0.0)
    else:
        shading = max((scale for scale in (dark_scale, columns) if scale is not None), default=1.0)
    shading = 1.0 if shading > 0.85 else shading
    # Subtract at most the excess, so that a pixel that is not hot in this frame does not go below its neighbours.
    hot_values = np.clip(excess, 0, calibration.hot_values * (1.0 if dark_scale is None else dark_scale))
    return Correction(calibration, _limit_shading_scale(frame, calibration, shading), columns or 0.0, hot_values)


def gather_same_colour(frame: Frame, centres: np.ndarray) -> np.ndarray:
    """Return float32 (count, 4): the nearest pixels at the CFA position of each of the (count, 2) `centres`."""
    steps = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)]) * frame.pattern.shape
    coordinates = centres[:, None] + steps
    is_outside = (coordinates < 0) | (coordinates >= frame.pixels.shape)
    coordinates = np.where(is_outside, centres[:, None] - steps, coordinates)
    return frame.pixels[coordinates[..., 0], coordinates[..., 1]].astype(np.float32)


def _are_mergeable(first: Calibration, second: Calibration) -> bool:
    return (
        (first.iso, tuple(first.shape), first.block_size) == (second.iso, tuple(second.shape), second.block_size)
        and np.array_equal(first.pattern, second.pattern)
        and abs(first.value_range / second.value_range - 1) < 0.2
        and compare_seconds(first.seconds, second.seconds) <= 1
    )


def _merge_two(first: Calibration, second: Calibration) -> Calibration:
    """A pixel that is hot in either stays hot, with the value of the weightier one."""
    first, second = sorted((first, second), key=lambda each: -each.weight)
    weight = first.weight + second.weight
    fraction = np.float32(second.weight / weight)
    coordinates, indices = np.unique(
        np.concatenate([first.hot_coordinates, second.hot_coordinates]), axis=0, return_index=True
    )
    values = np.concatenate([first.hot_values, second.hot_values])[indices]
    hottest = np.sort(np.argsort(-values)[:MAX_HOT_PIXELS])
    return replace(
        first,
        black_error=first.black_error + fraction * (second.black_error - first.black_error),
        shading=first.shading + fraction * (second.shading - first.shading),
        columns=first.columns + fraction * (second.columns - first.columns),
        hot_coordinates=coordinates[hottest],
        hot_values=values[hottest],
        weight=weight,
    )


def _fit_column_scale(frame: Frame, columns: np.ndarray) -> float | None:
    """Return the least-squares scale of `columns` in `frame`, or None if the scene makes it too uncertain."""
    step = frame.pattern.shape[1]
    observed, expected = (
        means[step:-step] - (means[: -2 * step] + means[2 * step :]) / 2
        for means in (frame.pixels.mean(0, dtype=np.float64), columns)
    )
    energy = float(expected @ expected)
    if not energy:
        return None
    scale = float(observed @ expected) / energy
    error = float(np.std(observed - scale * expected)) / energy**0.5
    if error > 0.25:
        return None
    return min(scale, 4.0) if scale > 3 * error else 0.0


def _limit_shading_scale(frame: Frame, calibration: Calibration, scale: float) -> float:
    """Limit `scale` so that the shading does not exceed the recorded signal, since light is not negative."""
    rows, columns = calibration.shading.shape
    area = frame.pixels[: rows * calibration.block_size, : columns * calibration.block_size]
    means = area.reshape(rows, calibration.block_size, -1).mean(1, dtype=np.float32).reshape(rows, columns, -1).mean(2)
    shading = calibration.shading + calibration.black_error[calibration.pattern].mean()
    strong = shading > max(0.3 * shading.max(), 0)
    if not strong.any():
        return scale
    max_scale = float(np.quantile((means - frame.black.mean())[strong] / shading[strong], 0.15))
    return scale if max_scale > 0.7 * scale else max(max_scale, 0.0)
