"""Splitting any frame into mosaics of a layout that networks are trained for, and merging the results."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from rawdenoise_gui.inference.tiling import reflect_indices, round_up
from rawdenoise_gui.nets.layouts import BAYER, LINEAR, MONO, QUAD, XTRANS, Layout
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.frame import Frame, FrameKind, sample_mosaic


@dataclass(frozen=True)
class Part:
    frame: Frame  # its pattern still indexes the whole frame's colours
    # (index into the whole, index into the part, weight) for merging the result. None if the part is the whole.
    placements: list[tuple[tuple, tuple, float]] | None = None


# A model without a network for one of these layouts denoises such a frame as Bayer mosaics.
BAYER_COMPATIBLE = (LINEAR, QUAD)


def choose_layout(frame: Frame) -> Layout:
    if frame.colours != "RGB":
        return MONO
    if frame.kind is FrameKind.LINEAR:
        return LINEAR
    return next((layout for layout in (BAYER, XTRANS, QUAD) if layout.phase(frame.pattern) is not None), MONO)


def count_parts(frame: Frame, layout: Layout) -> int:
    if frame.kind is FrameKind.LINEAR:
        return 1 if layout == LINEAR else 4 if layout == BAYER else frame.pixels.shape[2]
    return frame.pattern.size if layout == MONO else 1


def split_frame(frame: Frame, layout: Layout) -> Iterator[Part]:
    """Yield the parts of `frame` that each have `layout`."""
    if frame.kind is FrameKind.LINEAR and layout == BAYER:
        # Counted from the origin, so that every region of a frame has its parts in the same order.
        shifts = (np.add(shift, frame.origin) for shift in np.ndindex(2, 2))
        yield from (_remosaic(frame, np.roll(BAYER.pattern, tuple(shift), (0, 1))) for shift in shifts)
    elif frame.kind is FrameKind.LINEAR and layout == MONO:
        yield from (_extract_plane(frame, np.s_[:, :, colour], colour) for colour in range(frame.pixels.shape[2]))
    elif layout == BAYER and (phase := QUAD.phase(frame.pattern)):
        yield _shuffle_quad(frame, phase)
    elif count_parts(frame, layout) == 1:
        yield Part(frame)
    else:
        height, width = frame.pattern.shape
        for (y, x), colour in np.ndenumerate(frame.pattern):
            yield _extract_plane(frame, np.s_[y::height, x::width], colour)


def map_mosaics(
    frame: Frame, layout: Layout, process: Callable[[int, Frame, Progress], np.ndarray], progress: Progress
) -> np.ndarray:
    """Call `process` with the index of each part of `frame`, and merge the results into float32 of its shape."""
    total = np.zeros(frame.pixels.shape, np.float32)  # costs no memory until it is written to
    steps = progress.split(count_parts(frame, layout))
    for index, (part, step) in enumerate(zip(split_frame(frame, layout), steps, strict=True)):
        if part.frame.pixels.size:
            result = process(index, part.frame, step)
            if part.placements is None:
                return result
            for whole_index, part_index, weight in part.placements:
                total[whole_index] += weight * result[part_index]
    return total


def _extract_plane(frame: Frame, index: tuple, colour: int) -> Part:
    pixels, black = frame.pixels[index], _expand_black_cell(frame)[index]
    return Part(replace(frame, pixels=pixels, pattern=np.array([[colour]]), black=black), [(index, np.s_[:, :], 1.0)])


def _remosaic(frame: Frame, pattern: np.ndarray) -> Part:
    """One of the four Bayer mosaics that together hold every red and blue value once, and every green twice."""
    pixels, black = (
        np.empty(frame.pixels.shape[:2], frame.pixels.dtype),
        sample_mosaic(_expand_black_cell(frame), pattern),
    )
    for (y, x), colour in np.ndenumerate(pattern):
        pixels[y::2, x::2] = frame.pixels[y::2, x::2, colour]
    placements: list[tuple[tuple, tuple, float]] = [
        (np.s_[y::2, x::2, colour], np.s_[y::2, x::2], 0.5 if colour == 1 else 1.0)
        for (y, x), colour in np.ndenumerate(pattern)
    ]
    return Part(replace(frame, pixels=pixels, pattern=pattern, black=black), placements)


def _shuffle_quad(frame: Frame, phase: tuple[int, int]) -> Part:
    """Swap the middle two of every four rows and columns, which turns a Quad Bayer pattern into a Bayer one."""
    sources, targets = [], []
    for start, length in zip(phase, frame.pixels.shape, strict=True):
        order = np.arange(round_up(start + length, 4)).reshape(-1, 4)[:, [0, 2, 1, 3]].ravel()
        sources.append(reflect_indices(-start, len(order), length, 4)[order])
        targets.append(order[start : start + length])
    black = _expand_black_cell(frame)
    cell = np.ix_(*(indices[:size] % size for indices, size in zip(sources, black.shape, strict=True)))
    pixels, origin = (
        frame.pixels[sources[0]].take(sources[1], 1),
        (frame.origin[0] - phase[0], frame.origin[1] - phase[1]),
    )
    shuffled = replace(frame, pixels=pixels, pattern=BAYER.pattern, black=black[cell], origin=origin)
    return Part(shuffled, [(np.s_[:, :], np.ix_(*targets), 1.0)])


def _expand_black_cell(frame: Frame) -> np.ndarray:
    """Repeat the black cell, so that it is still a whole cell after it is sliced like the pixels."""
    cell = np.tile(frame.black, (*(2 * size for size in frame.pattern.shape), 1)[: frame.black.ndim])
    return np.broadcast_to(cell, cell.shape[:2] + frame.pixels.shape[2:])
