"""The open photo, and the selection of its initial crops."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rawdenoise_gui.gui.preview.layers import Layers
from rawdenoise_gui.gui.preview.linear import align_region, choose_step
from rawdenoise_gui.gui.state.geometry import Box, Geometry, Point, make_centred_box
from rawdenoise_gui.gui.state.session import Crop
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.frame import Frame, Region
lazy from rawdenoise_gui.raw.metadata import read_provenance
lazy from rawdenoise_gui.raw.read import read_frame

CROP_SIZE = (144, 112)
_OVERVIEW_SIZE = 900


@dataclass(frozen=True, eq=False)
class Photo:
    path: Path
    frame: Frame
    geometry: Geometry
    overview: Layers
    is_result: bool  # written by this app, so it must not be denoised again

    def make_crop_box(self, centre: Point) -> Box:
        return make_centred_box(centre, CROP_SIZE, self.geometry.size)


def open_photo(path: Path, progress: Progress) -> Photo:
    frame = read_frame(path)
    geometry = Geometry(frame.crop or frame.bounds, frame.orientation)
    step = choose_step(frame, min(_OVERVIEW_SIZE / max(geometry.size), 1))
    overview = Layers(frame, align_region(frame, geometry.crop, step), progress)
    return Photo(path, frame, geometry, overview, is_result=read_provenance(path) is not None)


def find_initial_crops(photo: Photo) -> tuple[Crop, ...]:
    """Return crops on the darkest, the most detailed and the flattest patch, not adjacent if the size allows."""
    region, step = photo.overview.area
    grey = photo.overview.noisy.mean(2)
    size = min(max(CROP_SIZE[1] // step // 4, 2) * 4, *grey.shape)
    rows, columns = len(grey) // size, grey.shape[1] // size
    patches = grey[: rows * size, : columns * size].reshape(rows, size, columns, size).swapaxes(1, 2)
    brightness = patches.mean((2, 3))
    # The square root makes the variance of photon noise constant, so that differences come from the scene.
    stabilised = np.sqrt(np.maximum(patches, 0) + 0.1 * max(float(np.median(brightness)), 1e-6))
    if size >= 4:
        half = size // 2
        stabilised = stabilised[:, :, : 2 * half, : 2 * half].reshape(rows, columns, half, 2, half, 2).mean((3, 5))
    # The minimum over both axes, and the square root, favour texture over a single strong edge.
    detail = np.min([np.sqrt(abs(np.diff(stabilised, axis=axis))).sum((2, 3)) for axis in (2, 3)], 0)
    saturated = patches.max((2, 3)) > 0.9 * float(photo.frame.neutral.mean())
    dim = brightness < np.median(brightness)  # the darkest crop already shows these

    y, x = np.indices(brightness.shape)
    penalty = 2.0 * ((y == 0) | (y == rows - 1) | (x == 0) | (x == columns - 1)) + saturated
    crops = []
    costs = _compute_ranks(brightness), _compute_ranks(-detail), _compute_ranks(stabilised.std((2, 3))) + dim
    for name, cost in zip(("Darkest", "Most detail", "Flattest"), costs, strict=True):
        row, column = (int(index) for index in np.unravel_index((cost + penalty).argmin(), cost.shape))
        penalty += 4 * (np.maximum(abs(y - row), abs(x - column)) <= 1)
        patch = Region(region.top + row * size * step, region.left + column * size * step, size * step, size * step)
        crops.append(Crop(name, photo.make_crop_box(photo.geometry.to_image(patch).centre), name))
    return tuple(crops)


def _compute_ranks(values: np.ndarray) -> np.ndarray:
    """Return each value's rank, scaled to [0, 1)."""
    return values.argsort(None).argsort().reshape(values.shape) / values.size
