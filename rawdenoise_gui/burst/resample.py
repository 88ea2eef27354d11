"""Moving a frame's samples onto the base frame's colour filter array.

A linear filter interpolates every colour at twice the resolution, and each target pixel then samples its own colour.
The filter is the best linear estimator (kriging) for a natural image's spectrum, so it serves any pattern. It is close
to all-pass: detail survives, and the noise stays nearly white, which an edge-directed demosaicer's would not.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rawdenoise_gui.burst.blocks import BlockGrid
from rawdenoise_gui.burst.filters import sample_grid, sample_image
from rawdenoise_gui.inference.tiling import reflect_indices, round_up
from rawdenoise_gui.raw.frame import Region

UPSAMPLING = 2
MIN_RADIUS = 3  # pixels around a cell that the filter reads
LENS_BLUR = 0.6  # a Gaussian's sigma, in pixels
CHROMA_POWER = 0.25  # of each colour's own detail, relative to the detail that all colours share
_SPECTRUM_SIZE = 128  # pixels


class Resampler:
    """Thread-safe. Images are (channels, height, width), above black."""

    def __init__(self, grid: BlockGrid) -> None:
        self._grid, self._cell_size = grid, (size := math.lcm(grid.period, 2))
        self._radius = round_up(MIN_RADIUS, size // 2)
        self._filters = _design_filters(grid.get_colour_indices(Region(0, 0, size, size)).numpy(), self._radius)

    def resample(self, image: Tensor, balance: Tensor, region: Region, flow: Tensor) -> Tensor:
        """Return `region` of the base frame's mosaic. `flow` (2, height, width) leads from there into `image`.

        `balance` is a smooth block map of the colours' relative levels in `image`. Texture scales with them.
        """
        grid, size, radius = self._grid, self._cell_size, self._radius
        rows = flow[0] + torch.arange(region.top, region.top + region.height)[:, None]
        columns = flow[1] + torch.arange(region.left, region.left + region.width)
        starts = []
        for axis, coordinates in ((1, rows), (2, columns)):
            length = image.shape[axis]
            minimum, maximum = coordinates.clamp_(0, length - 1).aminmax()
            start = math.floor(minimum - 1) // size * size - radius
            count = math.ceil((maximum + 2 - start - radius) / size) * size + 2 * radius
            if 0 <= start <= length - count:
                image = image.narrow(axis, start, count)
            else:
                image = image.index_select(axis, torch.from_numpy(reflect_indices(start, count, length, size)))
            coordinates.sub_(start)
            starts.append(start)
        source = Region(starts[0], starts[1], image.shape[1], image.shape[2])
        levels = sample_grid(balance, grid.block_size, *grid.get_coordinates(source))
        image = image / levels.gather(0, grid.get_colour_indices(source))

        planes, levels = self._upsample_colours(image), levels.flatten(0, 1)
        fine_rows, fine_columns = ((each - radius) * UPSAMPLING for each in (rows, columns))
        channels = [
            sample_image(planes, fine_rows.add(colours, alpha=len(planes) // len(balance)), fine_columns, "bicubic")
            * sample_image(levels, rows.add(colours, alpha=source.height), columns, "bilinear")
            for colours in grid.get_colour_indices(region).float()
        ]
        return torch.stack(channels)

    def _upsample_colours(self, image: Tensor) -> Tensor:
        """Return (colours * height, width): one colour below the other, so that one interpolation serves a mosaic."""
        packed = functional.pixel_unshuffle(image[None], self._cell_size)
        cells = functional.conv2d(packed.contiguous(memory_format=torch.channels_last), self._filters)[0]
        # Copying each row of a cell as one opaque value is ten times as fast as `pixel_shuffle`.
        size = self._cell_size * UPSAMPLING
        lines = cells.permute(1, 2, 0).contiguous().numpy().view(f"V{4 * size}").reshape(*cells.shape[1:], -1, size)
        planes = np.ascontiguousarray(lines.transpose(2, 0, 3, 1)).view(np.float32)
        return torch.from_numpy(planes).flatten(0, 2)


def _design_filters(colours: np.ndarray, radius: int) -> Tensor:
    """Return a convolution's weights, from unshuffled cells of `colours` to all colours of the upsampled cell."""
    size = colours.shape[1]
    channel, y, x = np.indices((len(colours), size + 2 * radius, size + 2 * radius)).reshape(3, -1)
    y, x = y - radius, x - radius
    inputs = np.stack([colours[channel, y % size, x % size], y * UPSAMPLING, x * UPSAMPLING])
    outputs = np.indices((colours.max() + 1, size * UPSAMPLING, size * UPSAMPLING)).reshape(3, -1)

    frequency = np.fft.fftfreq(_SPECTRUM_SIZE * UPSAMPLING, 1 / UPSAMPLING) * 2 * np.pi
    squared = frequency[:, None] ** 2 + frequency**2
    autocovariance = np.fft.ifft2(np.exp(-squared * LENS_BLUR**2) / (squared + 1e-3)).real
    autocovariance /= autocovariance[0, 0]

    def compute_covariance(points: np.ndarray) -> np.ndarray:
        colour_step, row_step, column_step = inputs[:, :, None] - points[:, None]
        is_same_colour = colour_step == 0
        # The large constant leaves each colour's mean free, so that flat areas of any colour are reproduced.
        return autocovariance[row_step, column_step] * (1 + CHROMA_POWER * is_same_colour) + 1e4 * is_same_colour

    filters = np.linalg.solve(compute_covariance(inputs) + 1e-7 * np.eye(len(channel)), compute_covariance(outputs))
    weights = torch.from_numpy(filters.T).float().unflatten(1, (len(colours), size + 2 * radius, -1))
    return functional.pixel_unshuffle(weights, size).contiguous(memory_format=torch.channels_last)
