"""Filters on (channels, height, width) tensors."""

import torch
from torch import Tensor
from torch.nn import functional


def blur_box(maps: Tensor, height: int, width: int | None = None) -> Tensor:
    """Return the mean over a window of odd size. Edge values repeat."""
    width = width or height
    padded = functional.pad(maps, (width // 2, width // 2, height // 2, height // 2), "replicate")
    for axis, size in ((1, height), (2, width)):
        length = maps.shape[axis]
        total = padded.narrow(axis, 0, length).clone()
        for offset in range(1, size):
            total += padded.narrow(axis, offset, length)
        padded = total
    return padded.div_(height * width)


def erode_map(maps: Tensor) -> Tensor:
    """Return the minimum over 3x3 values."""
    padded = functional.pad(maps, (1, 1, 1, 1), "replicate")
    rows = padded[:, :-2].minimum(padded[:, 1:-1]).minimum(padded[:, 2:])
    return rows[..., :-2].minimum(rows[..., 1:-1]).minimum(rows[..., 2:])


def pool_blocks(maps: Tensor, size: int) -> Tensor:
    """Return the means of square blocks. Partial blocks are dropped."""
    rows, columns = maps.shape[1] // size, maps.shape[2] // size
    sums = maps[:, : rows * size, : columns * size].unflatten(1, (rows, size)).sum(2)
    return sums.unflatten(2, (columns, size)) @ torch.full((size,), 1 / size**2)


def sample_grid(maps: Tensor, spacing: float, rows: Tensor, columns: Tensor) -> Tensor:
    """Interpolate bilinearly at the ascending `rows` by `columns`. Each value of `maps` covers `spacing` pixels."""
    positions = []
    for axis, coordinates in ((2, columns), (1, rows)):
        position = ((coordinates + 0.5) / spacing - 0.5).clamp(0, maps.shape[axis] - 1)
        start = int(position[0])
        maps = maps.narrow(axis, start, int(position[-1].ceil()) + 1 - start)
        positions.append(position - start)
    for axis, position in zip((2, 1), positions, strict=True):
        before, after = (maps.index_select(axis, index.long()) for index in (position.floor(), position.ceil()))
        maps = before.lerp_(after, position.frac().view(-1, *[1] * (2 - axis)))
    return maps


def sample_image(image: Tensor, rows: Tensor, columns: Tensor, mode: str) -> Tensor:
    """Interpolate a (height, width) image at 2-D arrays of coordinates. Edge values repeat."""
    height, width = image.shape
    x, y = columns.mul(2 / width).add_(1 / width - 1), rows.mul(2 / height).add_(1 / height - 1)
    grid = torch.view_as_real(torch.complex(x, y))  # interleaves faster than `stack`
    return functional.grid_sample(image[None, None], grid[None], mode, "border", align_corners=False)[0, 0]


def compute_quantile(values: Tensor, fraction: float) -> float:
    """Estimate a quantile from an even sample of `values`, which must not be empty."""
    flat = values.flatten()
    return float(flat[:: len(flat) // 20_011 + 1].quantile(fraction))
