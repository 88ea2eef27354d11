"""Random crops of the pairs, in electrons and aligned with a network's layout."""

from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from rawdenoise_gui.inference.mosaic_split import count_parts, split_frame
from rawdenoise_gui.learn.pairs.pair import Pair, build_colour_map, get_coordinates
from rawdenoise_gui.nets.layouts import Layout
from rawdenoise_gui.raw.frame import FrameKind, Region, repeat_cell

MAX_ATTEMPTS = 8


class PairCrop(NamedTuple):
    noisy: np.ndarray  # (channels, size, size), in electrons, like `clean`
    clean: np.ndarray
    valid: np.ndarray


def sample_crop(pair: Pair, layout: Layout, size: int, rng: np.random.Generator, transpose: bool = False) -> PairCrop:
    """Return a randomly flipped crop. `transpose` swaps row and column noise, so use only `clean` with it."""
    frame = pair.noisy
    part_count = count_parts(frame, layout)
    stride = frame.pattern.shape if part_count > 1 else (1, 1)
    height, width = np.minimum(np.multiply(size + layout.period, stride), frame.bounds[2:]).tolist()
    for _ in range(MAX_ATTEMPTS):
        top, left = rng.integers([frame.bounds.height - height + 1, frame.bounds.width - width + 1])
        region = Region(int(top), int(left), height, width)
        if (usable := pair.get_training_mask(region)).mean() > 0.7:
            break
    source, reference = pair.get_input(region), pair.get_reference(region)
    if source.kind is FrameKind.LINEAR:
        usable = usable[..., None]
    # Exclude the long exposure's hot pixels.
    usable = usable & (reference.pixels - source.pixels < 10 * pair.compute_sigma(reference))
    part_index = int(rng.integers(part_count))
    if part_count == len(pair.profile.parts):  # The profile describes only the noisiest part.
        part_index = int(np.argmax([part.gain.mean() for part in pair.profile.parts]))
    frames = source, reference, replace(source, pixels=usable)
    noisy, clean, valid = (next(islice(split_frame(each, layout), part_index, None)).frame for each in frames)
    shape, colours, profile = noisy.pixels.shape, build_colour_map(noisy), pair.input_profile
    black, gain = repeat_cell(noisy.black, shape), profile.gain.astype(np.float32)[colours]
    planes = np.broadcast_arrays(noisy.pixels - black, clean.pixels - black, valid.pixels, colours, gain)
    stack = np.stack([np.atleast_3d(plane).transpose(2, 0, 1) for plane in planes], dtype=np.float32)
    stack[0] -= sum(profile.sample_banding(*get_coordinates(noisy)))
    stack[:2] /= stack[4]
    if profile.lift:
        stack[:2] /= profile.lift.sample(*get_coordinates(noisy))
    stack = stack[..., :: rng.choice([-1, 1]), :: rng.choice([-1, 1])]
    if transpose and rng.random() < 0.5:
        stack = stack.swapaxes(2, 3)
    # Every flip of a layout's pattern is a shift of it.
    phase = layout.phase(stack[3, 0, : layout.period, : layout.period]) or (0, 0)
    top, left = (-step % layout.period for step in phase)
    stack = stack[:3, :, top : top + size, left : left + size]
    return PairCrop(*np.pad(stack, [(0, 0), (0, 0), *((0, size - length) for length in stack.shape[2:])]))
