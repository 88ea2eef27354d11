"""A noisy frame paired with its reference."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from rawdenoise_gui.isp.demosaic import normalise_pixels
from rawdenoise_gui.noise.calibration import Correction
from rawdenoise_gui.noise.profile import NoiseProfile
from rawdenoise_gui.raw.frame import Frame, Region, repeat_cell

MASK_BLOCK = 24  # pixels


@dataclass(frozen=True, eq=False)
class Pair:
    noisy: Frame
    profile: NoiseProfile
    reference_pixels: np.ndarray | None = None  # black at 0, white at 1; None for a dark frame
    ratio: float = 1.0  # the reference's exposure divided by the noisy frame's
    burst_size: int = 0  # the frame count if the reference is a mean that includes `noisy`, otherwise 0
    path: Path = Path()  # the noisy frame's
    mask: np.ndarray = field(default_factory=lambda: np.ones((1, 1), bool))  # per block: whether the reference is valid
    validation_tiles: tuple[Region, ...] = ()  # the tiles that this pair is scored on
    training_blocks: np.ndarray | bool = True  # per block: whether it lies outside all the scene's validation tiles
    correction: Correction | None = None
    is_simulated: bool = False  # whether the reference is an invented scene, and not a measurement

    @cached_property
    def display_white(self) -> float:
        """The level that is displayed as white, as a fraction of the noisy frame's range."""
        assert self.reference_pixels is not None
        regions = self.validation_tiles if self.is_simulated and self.validation_tiles else [self.noisy.bounds]
        samples = [self.reference_pixels[region.slices][::13, ::13] for region in regions]
        return max(float(np.quantile(samples, 0.995)) / self.ratio, 1e-6)

    @cached_property
    def input_profile(self) -> NoiseProfile:
        """The noise of what `get_input` returns."""
        return self.correction.adapt_profile(self.profile) if self.correction else self.profile

    def get_input(self, region: Region) -> Frame:
        """Return `region` of the noisy frame, minus the fixed pattern if there is a `correction`."""
        return self.correction.apply(self.noisy, region) if self.correction else self.noisy.extract_region(region)

    def get_reference(self, region: Region) -> Frame:
        """Return `region` of the reference in the noisy frame's units, independent of that frame's noise."""
        crop = self.noisy.extract_region(region)
        black = repeat_cell(crop.black, crop.pixels.shape)
        if self.reference_pixels is None:
            return replace(crop, pixels=np.broadcast_to(black, crop.pixels.shape))
        linear = self.reference_pixels[region.slices]
        if self.burst_size:
            linear = (self.burst_size * linear - normalise_pixels(crop)) / (self.burst_size - 1)
        pixels = np.minimum(linear * ((crop.white - black) / np.float32(self.ratio)) + black, np.float32(crop.white))
        if self.burst_size and self.correction:  # The other frames contain the same fixed pattern.
            pixels += self.get_input(region).pixels - crop.pixels
        return replace(crop, pixels=pixels)

    def get_training_mask(self, region: Region) -> np.ndarray:
        """Return the (height, width) mask of the pixels in `region` that may be trained on."""
        return expand_block_mask(self.mask & self.training_blocks, region)

    def compute_sigma(self, reference: Frame) -> np.ndarray:
        """Return the expected noise at each pixel of a region of the reference, in the frame's units."""
        shape = reference.pixels.shape
        gain, read_noise = (
            expand_colours(each.astype(np.float32), reference) for each in (self.profile.gain, self.profile.read_noise)
        )
        if self.profile.lift:
            lift = self.profile.lift.sample(*get_coordinates(reference)).reshape((*shape[:2], 1)[: len(shape)])
            gain, read_noise = gain * lift, read_noise * lift
        return np.sqrt(gain * (reference.pixels - repeat_cell(reference.black, shape)).clip(min=0) + read_noise**2)


def expand_block_mask(blocks: np.ndarray, region: Region) -> np.ndarray:
    """Return the (height, width) values of a per-block mask within `region`. Partial blocks copy their neighbour."""
    rows, columns = (np.arange(axis.start, axis.stop) // MASK_BLOCK for axis in region.slices)
    return blocks.take(rows, 0, mode="clip").take(columns, 1, mode="clip")


def get_coordinates(frame: Frame) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the rows and of the columns of `frame`, counted like `Frame.origin`."""
    return frame.origin[0] + np.arange(frame.bounds.height), frame.origin[1] + np.arange(frame.bounds.width)


def build_colour_map(frame: Frame) -> np.ndarray:
    """Return each pixel's colour index, in a shape that broadcasts to the pixels'."""
    shape = frame.pixels.shape
    return repeat_cell(frame.pattern, shape) if len(shape) == 2 else np.arange(shape[2])


def expand_colours(values: np.ndarray, frame: Frame) -> np.ndarray:
    """Return each pixel's entry of the (colours,) `values`, in a shape that broadcasts to the pixels'."""
    return repeat_cell(values[frame.pattern], frame.pixels.shape) if frame.pixels.ndim == 2 else values


def average_blocks(values: np.ndarray, block: int) -> np.ndarray:
    """Return (rows, columns) float32 means of `block` × `block` squares over all channels. Drops partial blocks."""
    rows, columns = len(values) // block, values.shape[1] // block
    lines = values[: rows * block, : columns * block].reshape(rows, block, -1).mean(1, dtype=np.float32)
    return lines.reshape(rows, columns, -1).mean(2)
