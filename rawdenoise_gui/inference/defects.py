"""Replacing stuck and dead pixels, also in pairs, whose errors are too large for a network to cancel."""

import numpy as np
import torch
from torch import Tensor

RADIUS = 2
MAX_DEFECTIVE_NEIGHBOURS = 2


def repair_defects(stabilised: Tensor, period: int) -> Tensor:
    """Replace outliers sharper than any lens resolves, in place, in a stabilised (height, width) mosaic."""
    # Few pixels pass this cheap test against their own colour, and only those get the full one.
    shifted = stabilised.roll(period, 1), stabilised.roll(-period, 1)
    suspect = _is_hot(stabilised, torch.minimum(*shifted)) | _is_dead(stabilised, torch.maximum(*shifted))
    rows, columns = find_coordinates(suspect)
    offsets = torch.arange(-RADIUS, RADIUS + 1, device=stabilised.device)
    ranked = gather_neighbours(stabilised, rows, columns, torch.cartesian_prod(offsets, offsets)).sort(1).values
    values, rank = stabilised[rows, columns], 1 + MAX_DEFECTIVE_NEIGHBOURS
    defective = _is_hot(values, ranked[:, -1 - rank]) | _is_dead(values, ranked[:, rank])
    rows, columns = rows[defective], columns[defective]
    same_colour = period * torch.cartesian_prod(offsets[1:-1], offsets[1:-1])
    stabilised[rows, columns] = gather_neighbours(stabilised, rows, columns, same_colour).median(1).values
    return stabilised


def find_coordinates(mask: Tensor) -> tuple[Tensor, Tensor]:
    """Return the rows and columns of a sparse `mask`. On a CPU, numpy finds them ten times as fast as torch."""
    flat = mask.flatten()
    indices = torch.from_numpy(np.flatnonzero(flat.numpy())) if flat.is_cpu else flat.nonzero()[:, 0]
    return indices // mask.shape[1], indices % mask.shape[1]


def _is_hot(value: Tensor, neighbour: Tensor) -> Tensor:
    return value > neighbour.clamp(min=0).mul_(5).add_(8)


def _is_dead(value: Tensor, neighbour: Tensor) -> Tensor:
    return value < neighbour.mul(0.5).sub_(4.5)


def gather_neighbours(stabilised: Tensor, rows: Tensor, columns: Tensor, offsets: Tensor) -> Tensor:
    """Return values of shape (pixels, offsets). An offset that crosses an edge is negated."""
    indices = []
    for centre, offset, length in zip((rows[:, None], columns[:, None]), offsets.T, stabilised.shape, strict=True):
        index = centre + offset
        indices.append(torch.where((index < 0) | (index >= length), centre - offset, index))
    return stabilised[indices[0], indices[1]]
