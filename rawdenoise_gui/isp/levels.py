"""Applying per-colour factors and black levels to a region of a frame's pixels."""

import numpy as np

from rawdenoise_gui.raw.frame import Frame, FrameKind, Region, repeat_cell


def multiply_by_colour(values: np.ndarray, frame: Frame, region: Region, factors: np.ndarray) -> None:
    """Multiply `values`, which are shaped like `region` of the frame's pixels, by each one's colour's factor."""
    cell = factors[None, None] if frame.kind is FrameKind.LINEAR else factors[frame.pattern]
    lines = cell.astype(np.float32).take(np.arange(region.left, region.left + region.width) % cell.shape[1], 1)
    for phase in range(len(cell)):
        values[phase :: len(cell)] *= lines[(region.top + phase) % len(cell)]


def subtract_black(frame: Frame, region: Region) -> np.ndarray:
    """Return `region` of the frame's pixels above black, as new float32."""
    if not np.ptp(frame.black):
        return frame.pixels[region.slices] - frame.black.flat[0]
    return frame.pixels[region.slices] - repeat_cell(frame.extract_region(region).black, region[2:])
