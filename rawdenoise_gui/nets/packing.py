"""Packing the pixels of a layout into planes with one position for each cell."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rawdenoise_gui.nets.layouts import Layout

BOX_SIZE = 7  # cells


class Planes(NamedTuple):
    """Tensors are (batch, planes, rows, columns)."""

    detail: Tensor  # each pixel minus the local mean of its colour
    means: Tensor  # one plane for each colour
    phase: list[Tensor]  # for X-Trans, one plane that is 1 or -1 for its two kinds of cell


class Packing(nn.Module):
    """There is one plane for each pair of a position in the cell and a colour that occurs there."""

    positions: Tensor
    colours: Tensor
    present: Tensor
    averaging: Tensor

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = layout
        self.alternates = layout.period > layout.cell  # X-Trans swaps red and blue from one cell to the next.
        cells = np.concatenate(self._split(layout.colour_indices))
        planes = [(position, int(colour)) for position, cell in enumerate(cells) for colour in np.unique(cell)]
        positions, colours = np.array(planes).T
        present = (cells[positions] == colours[:, None, None]).astype(np.float32)
        membership = (np.arange(layout.colour_count)[:, None] == colours).astype(np.float32)
        averaging = membership / (membership @ present.mean((1, 2)))[:, None]
        self.plane_count, self._red_plane = len(planes), colours.tolist().index(0)
        buffers = {"positions": positions, "colours": colours, "present": present, "averaging": averaging}
        for name, values in buffers.items():
            self.register_buffer(name, torch.from_numpy(values.copy()), persistent=False)

    def pack(self, pixels: Tensor) -> Planes:
        """`pixels` is (batch, channels, height, width), and starts where the layout's pattern does."""
        planes, phase = torch.cat(self._split(pixels), 1), []  # faster than pixel_unshuffle on a CPU
        if self.alternates:
            present = self._tile_present(planes)
            planes = planes.index_select(1, self.positions).mul_(present)
            phase = [(2 * present[self._red_plane] - 1).expand_as(planes[:, :1])]
        means = compute_box_mean((self.averaging @ planes.flatten(2)).unflatten(2, planes.shape[2:]))
        detail = planes.sub_(means.index_select(1, self.colours))
        return Planes(detail.mul_(present) if self.alternates else detail, means, phase)

    def add_planes(self, pixels: Tensor, planes: Tensor) -> Tensor:
        """Return `pixels` plus the unpacked (batch, plane_count, rows, columns) `planes`."""
        cell, (batch_size, _, row_count, column_count) = self.layout.cell, planes.shape
        if self.alternates:
            merged = planes.new_zeros(batch_size, cell**2, row_count, column_count)
            planes = merged.index_add(1, self.positions, planes * self._tile_present(planes))
        if planes.requires_grad:  # The backward pass of each strided addition would copy the whole tensor.
            return pixels + planes.unflatten(1, (cell, cell, -1)).permute(0, 3, 4, 1, 5, 2).reshape(pixels.shape)
        result = pixels.clone()
        for target, source in zip(self._split(result), planes.chunk(cell**2, 1), strict=True):
            target.add_(source)
        return result

    def _split[T: (Tensor, np.ndarray)](self, pixels: T) -> list[T]:
        cell = self.layout.cell
        return [pixels[..., y::cell, x::cell] for y, x in np.ndindex(cell, cell)]

    def _tile_present(self, planes: Tensor) -> Tensor:
        return self.present.repeat(1, planes.shape[2] // 2, planes.shape[3] // 2)


def compute_box_mean(planes: Tensor) -> Tensor:
    """Average (batch, channels, height, width) `planes` over 7 × 7 windows, faster than pooling does on a CPU."""
    planes = functional.pad(planes, (BOX_SIZE // 2,) * 4, mode="replicate")
    for axis in (2, 3):
        length = planes.shape[axis] - BOX_SIZE + 1
        total = planes.narrow(axis, 0, length) + planes.narrow(axis, 1, length)
        for start in range(2, BOX_SIZE):
            total += planes.narrow(axis, start, length)
        planes = total
    return planes.div_(BOX_SIZE**2)


def tile_colour_indices(layout: Layout, size: Sequence[int], device: torch.device) -> Tensor:
    """Return (channels, height, width): each pixel's colour index. Sizes are multiples of the layout's period."""
    return _upload_colour_indices(layout, device).repeat(1, *(length // layout.period for length in size))


def tile_colour_masks(layout: Layout, size: Sequence[int], device: torch.device) -> Tensor:
    """Return (colours, channels, height, width) float masks that are 1 at each colour's pixels."""
    colours = torch.arange(layout.colour_count, device=device).view(-1, 1, 1, 1)
    return (tile_colour_indices(layout, size, device) == colours).float()


@cache
def _upload_colour_indices(layout: Layout, device: torch.device) -> Tensor:
    """Cached, because a CUDA graph cannot contain a copy from the host."""
    return torch.tensor(layout.colour_indices, device=device)
