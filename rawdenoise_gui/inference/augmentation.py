"""Test-time augmentation: the variants of one mosaic whose results an ensemble averages."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from rawdenoise_gui.inference.tiling import reflect_indices, round_up
from rawdenoise_gui.nets.layouts import Layout


class Transform(NamedTuple):
    flips: tuple[int, ...] = ()  # of the last two axes
    transposed: bool = False


class InputVariant(NamedTuple):
    narrow: bool = False  # local pooling uses the NARROW sigma, which simulates a lower resolution
    clipped: bool = False  # values below black are clipped


View = tuple[Transform, InputVariant]

PLAIN: tuple[View, ...] = ((Transform(), InputVariant()),)
EIGHT_TRANSFORMS = tuple(
    Transform(flips, transposed) for transposed in (False, True) for flips in ((), (-2,), (-1,), (-2, -1))
)
FOUR_INPUTS = tuple(InputVariant(*choices) for choices in product((False, True), repeat=2))


def run_transformed(
    run: Callable[[Tensor], Tensor], mosaics: Tensor, transform: Transform, layout: Layout, multiple: int
) -> Tensor:
    """Transform (..., height, width) mosaics, pad them to the layout's phase, call `run`, and undo both."""
    if transform == Transform():
        return run(mosaics)
    phase = layout.phase(_apply_transform(torch.tensor(layout.pattern), transform).numpy())
    assert phase is not None
    transformed = _apply_transform(mosaics, transform)
    (top, left), (height, width) = phase, transformed.shape[-2:]
    for axis, start, length in ((-2, top, height), (-1, left, width)):
        indices = reflect_indices(-start, round_up(start + length, multiple), length, layout.period)
        transformed = transformed.index_select(axis, torch.from_numpy(indices).to(transformed.device))
    result = run(transformed)[..., top : top + height, left : left + width]
    return (result.mT if transform.transposed else result).flip(transform.flips)


def _apply_transform(mosaics: Tensor, transform: Transform) -> Tensor:
    flipped = mosaics.flip(transform.flips)
    return flipped.mT if transform.transposed else flipped
