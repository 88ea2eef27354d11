"""Giving stars and glints back the light that a network takes from them.

A network shrinks a faint star towards the sky, and can mistake the core of a very sharp glint for a hot pixel. Both are
rare, so they are found sparsely and corrected from the source pixels.
"""

import torch
from torch import Tensor

from rawdenoise_gui.inference.defects import find_coordinates, gather_neighbours
from rawdenoise_gui.nets.layouts import Layout

MIN_GLINT_LOSS = 6.0  # sigmas that the network removed from one pixel
MIN_NEIGHBOUR_FRACTION = 0.015  # of a glint's peak. A lens spreads at least this much into three adjacent pixels
MIN_STAR_SNR = 5.5  # of the fitted flux; noise alone reaches it about once in a frame
MAX_STAR_FACTOR = 2.0
MAX_SKY_RANGE = 0.3  # of a star's height
STAR_RADIUS = 4  # pixels. A ring of 2 more measures the sky


def restore_point_sources(source: Tensor, result: Tensor, read_noise: float, layout: Layout) -> None:
    """Correct `result` in place. Both are (height, width) mosaics in electrons that start where the pattern does."""
    _restore_glints(source, result, read_noise, layout.period)
    _restore_stars(source, result, read_noise, layout)


def _restore_glints(source: Tensor, result: Tensor, read_noise: float, period: int) -> None:
    loss = source - result
    rows, columns = find_coordinates(
        loss.abs().mul_(loss) > (source + read_noise**2).clamp_(min=1).mul_(MIN_GLINT_LOSS**2)
    )
    if not len(rows):
        return
    steps = torch.tensor([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)], device=source.device)
    diagonals = max(period, 4) * torch.tensor([(-1, -1), (-1, 1), (1, -1), (1, 1)], device=source.device)
    # (pixels, steps, diagonals): the same colour around the pixel and around each adjacent one.
    around = gather_neighbours(result, rows, columns, (steps[:, None] + diagonals).flatten(0, 1)).view(-1, 5, 4)
    background = around.mean(2)
    excess = gather_neighbours(source, rows, columns, steps) - background
    uncertainty = (background.clamp(min=0) + read_noise**2 + around.var(2)).sqrt()
    is_lit = (excess > MIN_NEIGHBOUR_FRACTION * excess[:, :1]) & (excess > 2.5 * uncertainty)
    is_glint = is_lit[:, 1:].sum(1) >= 3
    rows, columns = rows[is_glint], columns[is_glint]
    result[rows, columns] = source[rows, columns]


def _restore_stars(source: Tensor, result: Tensor, read_noise: float, layout: Layout) -> None:
    """Scale each isolated peak on an even sky to the amplitude that fits the source best."""
    cell, radius = layout.cell, STAR_RADIUS + 2
    lines = result.unflatten(0, (-1, cell)).sum(1)
    level = sum((lines[:, start::cell] for start in range(1, cell)), lines[:, ::cell]) / cell**2
    margin = -(-radius // cell)
    inner = slice(margin, -margin)
    centre = level[inner, inner]
    if not centre.numel():
        return
    sides = (
        level[: -2 * margin, inner],
        level[2 * margin :, inner],
        level[inner, : -2 * margin],
        level[inner, 2 * margin :],
    )
    highest = torch.maximum(torch.maximum(sides[0], sides[1]), torch.maximum(sides[2], sides[3]))
    lowest = torch.minimum(torch.minimum(sides[0], sides[1]), torch.minimum(sides[2], sides[3]))
    height = centre - highest
    is_even = lowest.neg_().add_(highest) < MAX_SKY_RANGE * height  # This spares texture the fit below.
    rows, columns = find_coordinates(
        is_even & (height.square() > highest.clamp_(min=0).add_(read_noise**2).mul_(1.5 / cell**2))
    )
    rows, columns = rows + margin, columns + margin
    offsets = torch.arange(-1, 2, device=source.device)
    neighbours = gather_neighbours(level, rows, columns, torch.cartesian_prod(offsets, offsets))
    is_peak = neighbours.argmax(1) == 4
    offsets = torch.arange(-radius, radius, device=source.device) + cell // 2
    rows, columns = (cell * each[is_peak, None] + offsets for each in (rows, columns))
    rows, columns = torch.broadcast_tensors(rows[:, :, None], columns[:, None])

    inside = (offsets - cell // 2 + 0.5).abs() < STAR_RADIUS
    inside = inside[:, None] & inside
    colours = torch.tensor(layout.pattern, device=source.device)[rows % layout.period, columns % layout.period]
    window, sky = result[rows, columns], torch.zeros(colours.shape, device=source.device)
    for colour in range(layout.colour_count):
        ring = (colours == colour) & ~inside
        sky += (colours == colour) * (window * ring).sum((1, 2), keepdim=True) / ring.sum((1, 2), keepdim=True)
    shape = (window - sky) * inside
    weighted = shape / (window.clamp(min=0) + read_noise**2)
    energy = (weighted * shape).sum((1, 2)).clamp(min=1e-12)
    factor = (weighted * (source[rows, columns] - sky)).sum((1, 2)) / energy
    is_isolated = ((window - sky).abs() * ~inside).amax((1, 2)) < 0.15 * shape.amax((1, 2))
    # A fit far above the network's amplitude is a hot pixel that it has rightly removed.
    is_star = is_isolated & (factor * energy.sqrt() > MIN_STAR_SNR) & (factor < 1.5 * MAX_STAR_FACTOR)
    change = (factor.clamp(1, MAX_STAR_FACTOR) - 1)[:, None, None] * shape
    result.index_put_((rows[is_star], columns[is_star]), change[is_star], accumulate=True)
