"""From a sensor's pixels to linear camera colours: float32 (height, width, colours), black at 0 and white at 1.

Values below black are kept. Clipping them would bias the noisier colours and tint pushed shadows.
"""

import io
import math
from dataclasses import replace

import numpy as np
lazy import rawpy

from rawdenoise_gui.isp.filters import sum_shifts, take_indices
from rawdenoise_gui.raw.frame import Frame, Region, repeat_cell
from rawdenoise_gui.raw.opcodes import sample_gain_maps
lazy from rawdenoise_gui.raw.dng import encode_minimal_dng

_MARGIN = 18  # pixels: more than the radius of any of LibRaw's methods, and a multiple of both 2 and 6
_MIN_XTRANS_SIZE = 516  # LibRaw refuses an X-Trans image that is smaller than its tile
_PEDESTAL = 0.125  # the fraction of the 16-bit range that holds values below black
_BAND_PIXELS = 1_500_000


def demosaic(frame: Frame, region: Region | None = None) -> np.ndarray:
    """Demosaic `region` (default: all) at full size and apply the gain maps. Adjacent regions join without a seam."""
    region = region or frame.bounds
    rows, columns = (np.arange(extent.start, extent.stop) for extent in region.slices)
    return _apply_gain_maps(interpolate(frame, region), frame, rows, columns)


def interpolate(frame: Frame, region: Region, is_quick: bool = False) -> np.ndarray:
    """Return (height, width, colours) for `region`, without the gain maps. `is_quick` resolves less of sharp edges."""
    if frame.pattern.size == 1:
        return np.atleast_3d(normalise_pixels(frame.extract_region(region)))
    min_size = _MIN_XTRANS_SIZE if _is_xtrans(frame) else 0
    rows, top = _pad_indices(region.top, region.height, frame.bounds.height, frame.pattern.shape[0], min_size)
    columns, left = _pad_indices(region.left, region.width, frame.bounds.width, frame.pattern.shape[1], min_size)
    mosaic, inner = gather_pixels(frame, rows, columns), Region(top, left, region.height, region.width)
    if frame.pattern.shape == (4, 4) and frame.colours == "RGB":  # LibRaw would read Quad Bayer as two columns
        return np.moveaxis(_interpolate_differences(mosaic, frame), 0, 2)[inner.slices]
    return _run_libraw(mosaic, frame, inner, is_quick)


def interpolate_planes(frame: Frame, region: Region) -> np.ndarray:
    """Return `interpolate` as contiguous (colours, height, width)."""
    return np.ascontiguousarray(np.moveaxis(interpolate(frame, region), 2, 0))


def interpolate_linearly(values: np.ndarray, pattern: np.ndarray) -> np.ndarray:
    """Return (colours, height, width) from float32 `values`, shaped like a frame's pixels, which it keeps exactly."""
    if pattern.size == 1:
        return np.moveaxis(np.atleast_3d(values), 2, 0)
    shifts = (1,) * (2 if pattern.shape == (2, 2) else 4 if pattern.shape[0] <= 6 else 6)
    planes = np.empty((pattern.max() + 1, *values.shape), np.float32)
    for colour, plane in enumerate(planes):
        mask = repeat_cell((pattern == colour).astype(np.float32), values.shape)
        total, weight = (sum_shifts(np.pad(each, len(shifts) // 2), shifts) for each in (values * mask, mask))
        np.divide(total, np.maximum(weight, 1, out=weight), out=plane)
        plane += (values - plane) * mask
    return planes


def gather_pixels(frame: Frame, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the pixels at the indices `rows` and `columns`, as `normalise_pixels` does."""
    top, left = int(rows.min()), int(columns.min())
    source = Region(top, left, int(rows.max()) + 1 - top, int(columns.max()) + 1 - left)
    return take_indices(normalise_pixels(frame.extract_region(source)), rows - top, columns - left)


def bin_frame(frame: Frame, max_size: int) -> np.ndarray:
    """Downscale the frame to at most `max_size` pixels by means of square blocks. Partial blocks are dropped."""
    period, shape = frame.period, frame.pixels.shape[:2]
    block = period * min(math.ceil(max(shape) / max_size / period), min(shape) // period)
    if max(shape) <= max_size or block == 0:
        return demosaic(frame)
    means = compute_block_means(frame, block)
    rows, columns = (np.arange(count) * block + block // 2 for count in means.shape[:2])
    return _apply_gain_maps(means, frame, rows, columns)


def compute_block_means(frame: Frame, block: int) -> np.ndarray:
    """Return (height // block, width // block, colours) means, without gain maps. `block` is whole CFA cells."""
    height, width = (size // block for size in frame.pixels.shape[:2])
    weights = _compute_weights(frame, (block, block))
    cell_rows, colours = len(frame.pattern), len(frame.colours)
    row_weights = weights[:cell_rows].reshape(cell_rows, -1, colours)
    cell = tuple(np.lcm(frame.pattern.shape, frame.black.shape[:2]))
    blacks = np.broadcast_to(repeat_cell(frame.black, cell), (*cell, *frame.pixels.shape[2:]))
    black = blacks.ravel() @ _compute_weights(frame, cell).reshape(-1, colours)

    means = np.zeros((height, width, colours), np.float32)
    step = max(1, 400_000 // (block * block * width))
    for top in range(0, height, step):
        band = means[top : top + step]
        pixels = frame.pixels[top * block : (top + len(band)) * block, : width * block]
        for phase in range(cell_rows):
            # Summing whole rows first shrinks the matrix product that separates the colours.
            sums = pixels[phase::block].astype(np.float32)
            for row in range(phase + cell_rows, block, cell_rows):
                sums += pixels[row::block]
            band += (sums.reshape(len(band) * width, -1) @ row_weights[phase]).reshape(band.shape)
    lines = means.reshape(height, -1)
    lines -= np.tile(black, width)
    lines /= np.tile(frame.white - black, width)
    return means


def normalise_pixels(frame: Frame) -> np.ndarray:
    """Return `frame.pixels` as float32, with black at 0 and white at 1."""
    values = frame.pixels.astype(np.float32)
    for phase, black in enumerate(repeat_cell(frame.black, (len(frame.black), values.shape[1]))):
        rows = values[phase :: len(frame.black)]
        rows -= black
        rows /= frame.white - black
    return values


def split_into_bands(region: Region) -> list[Region]:
    """Split `region`, from the top, into bands of about 1.5 MP at most, to bound the memory of demosaicing."""
    count = math.ceil(region.height * region.width / _BAND_PIXELS)
    return region.split_rows(math.ceil(region.height / count))


def _is_xtrans(frame: Frame) -> bool:
    return frame.pattern.shape == (6, 6)


def _pad_indices(start: int, length: int, size: int, period: int, min_size: int) -> tuple[np.ndarray, int]:
    """Return indices that cover a range and its margin in whole cells, and the offset of `start` among them."""
    first = (start - _MARGIN) // period * period
    count = max(start + length + _MARGIN - first, min_size)
    indices = first + np.arange(math.ceil(count / period) * period)
    # Beyond an edge, repeat the nearest pixel of the same colour.
    indices = np.where(indices < 0, indices % period, indices)
    indices = np.where(indices >= size, size - period + (indices - size) % period, indices)
    return indices.clip(0), start - first


def _interpolate_differences(mosaic: np.ndarray, frame: Frame) -> np.ndarray:
    """Return (3, height, width): green, and the other colours from their white-balanced differences to it."""
    neutral = frame.neutral.astype(np.float32)
    mosaic /= repeat_cell(neutral[frame.pattern], mosaic.shape)
    green = interpolate_linearly(mosaic, frame.pattern)[1]
    return (interpolate_linearly(mosaic - green, frame.pattern) + green) * neutral[:, None, None]


def _run_libraw(mosaic: np.ndarray, frame: Frame, region: Region, is_quick: bool) -> np.ndarray:
    # Demosaicing assumes white-balanced colours.
    balance = (1 / frame.neutral.clip(0.25)).astype(np.float32)
    for phase, colours in enumerate(repeat_cell(frame.pattern, (len(frame.pattern), mosaic.shape[1]))):
        mosaic[phase :: len(frame.pattern)] *= balance[colours]
    # A dark region is scaled to all 16 bits, or it would band when pushed.
    peak = max(mosaic.max() / (1 - _PEDESTAL), -mosaic.min() / _PEDESTAL, 2**-10)
    scale = 65535 / 2.0 ** math.ceil(math.log2(peak))
    pedestal = round(65535 * _PEDESTAL)
    mosaic *= scale
    mosaic += pedestal + 0.5
    levels = replace(frame, pixels=mosaic.astype(np.uint16), black=np.zeros((1, 1), np.float32), white=65535, crop=None)
    with rawpy.imread(io.BytesIO(encode_minimal_dng(levels))) as raw:
        result = raw.postprocess(
            # For X-Trans, LibRaw takes PPG to mean one pass of Markesteijn's method, and AHD three.
            demosaic_algorithm=rawpy.DemosaicAlgorithm.PPG
            if is_quick or _is_xtrans(frame)
            else rawpy.DemosaicAlgorithm.AHD,
            output_color=rawpy.ColorSpace.raw,
            output_bps=16,
            gamma=(1, 1),
            no_auto_scale=True,
            no_auto_bright=True,
            user_flip=0,
        )
    linear = np.subtract(result[region.slices], pedestal, dtype=np.float32)
    lines = linear.reshape(region.height, -1)
    lines /= np.tile(scale * balance, region.width)
    return linear


def _compute_weights(frame: Frame, shape: tuple[int, ...]) -> np.ndarray:
    """Return weights (*shape, [colours,] colours) that reduce a patch of pixels to each colour's mean."""
    colours = np.eye(len(frame.colours), dtype=np.float32)
    if frame.pixels.ndim == 3:
        return np.tile(colours, (*shape, 1, 1)) / np.float32(math.prod(shape))
    members = colours[repeat_cell(frame.pattern, shape)]
    return members / members.sum((0, 1))


def _apply_gain_maps(linear: np.ndarray, frame: Frame, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    if (gain := sample_gain_maps(frame, rows, columns)) is not None:
        linear *= gain
    return linear
