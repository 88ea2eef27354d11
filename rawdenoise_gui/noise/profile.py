"""The noise model of one frame."""

from dataclasses import dataclass

import numpy as np

from rawdenoise_gui.noise.banding import Banding

MAX_WHITE_CORRELATION = 0.1
MAX_WHITE_BANDING = 0.15  # of the read noise


@dataclass(frozen=True, eq=False)
class Lift:
    """A gain that the camera applied before saving, and that changes over the frame, sampled on a grid."""

    rows: np.ndarray  # the grid's coordinates, counted like `Frame.origin`
    columns: np.ndarray
    factors: np.ndarray  # (rows, columns)

    def sample(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Interpolate bilinearly at these coordinates, and return float32 (rows, columns)."""
        values = self.factors.astype(np.float32)
        for axis, grid, coordinates in ((1, self.columns, columns), (0, self.rows, rows)):
            position = np.interp(coordinates, grid, np.arange(len(grid)))
            before, after = (values.take(nearest(position).astype(int), axis) for nearest in (np.floor, np.ceil))
            values = before + (after - before) * np.expand_dims(position % 1, 1 - axis).astype(np.float32)
        return values


@dataclass(frozen=True, eq=False)
class NoiseProfile:
    """variance = gain * signal + read_noise**2, in the frame's units. Both arrays have shape (colours,).

    Colours differ only by a factor that the camera applied before saving, so read_noise / gain is constant.
    `lift` multiplies both in the same way. The variance is the total, however the noise is correlated.
    """

    gain: np.ndarray
    read_noise: np.ndarray
    floor: float | None = None  # where the camera clipped the noise, relative to black; None if it did not
    lift: Lift | None = None  # None if the noise is even
    # (2, lags): the coefficients of the shot noise and of the read noise at `nets.conditioning.LAGS`. None is white.
    correlation: np.ndarray | None = None
    banding: Banding | None = None
    confidence: float = 1.0  # the fraction of a denoiser's change that is applied
    # For a frame that is denoised as several Bayer mosaics, each one's own noise. The other fields are the noisiest's.
    parts: tuple[NoiseProfile, ...] = ()

    @property
    def clipped_black(self) -> bool:
        return self.floor is not None

    @property
    def read_noise_electrons(self) -> float:
        return float(self.read_noise[0] / self.gain[0])

    @property
    def is_white(self) -> bool:
        """Whether the noise is nearly independent from pixel to pixel."""
        if self.correlation is not None and abs(self.correlation).max() > MAX_WHITE_CORRELATION:
            return False
        banding = self.banding
        sigma = max(banding.row_sigma, banding.column_sigma) if banding else 0  # Broad bands may be the scene's.
        return bool(sigma < MAX_WHITE_BANDING * self.read_noise.mean())

    def sigma(self, signal: np.ndarray | float, colour: np.ndarray | int) -> np.ndarray:
        """Return the standard deviation at `signal` above black, where the lift is 1. The arguments broadcast."""
        return np.sqrt(self.gain[colour] * np.maximum(signal, 0) + self.read_noise[colour] ** 2)

    def sample_banding(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the offsets of `rows`, (rows, 1), and of `columns`, (columns,), counted like `Frame.origin`."""
        if self.banding is None:
            return np.zeros((len(rows), 1), np.float32), np.zeros(len(columns), np.float32)
        top, left = self.banding.origin
        row_offsets = self.banding.rows.take(rows - top, mode="clip")
        return row_offsets[:, None], self.banding.columns.take(columns - left, mode="clip")
