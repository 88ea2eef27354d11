"""Distances between two (batch, planes, height, width) tensors of stabilised values. Each returns (batch,)."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from rawdenoise_gui.nets.packing import compute_box_mean

Distance = Callable[[Tensor, Tensor], Tensor]
SCALE_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)  # Wang et al., 2003


def compute_rms(result: Tensor, target: Tensor) -> Tensor:
    return (result - target).square().mean((1, 2, 3)).add(1e-12).sqrt()


def compute_l1(result: Tensor, target: Tensor) -> Tensor:
    return (result - target).abs().mean((1, 2, 3))


def compute_charbonnier(result: Tensor, target: Tensor) -> Tensor:
    return (result - target).square().add(1e-3**2).sqrt().mean((1, 2, 3))


def compute_l1_colour(result: Tensor, target: Tensor) -> Tensor:
    """Samsung's loss. The means are offset by 1, the noise's sigma, because a black crop's mean is 0."""
    result_mean, target_mean = (planes.mean((1, 2, 3), keepdim=True).abs() + 1 for planes in (result, target))
    return compute_l1(result, target) + 0.5 * (
        compute_l1(result / result_mean, target / target_mean) + compute_l1(result_mean, target_mean)
    )


def compute_smooth_l1_ms_ssim(result: Tensor, target: Tensor) -> Tensor:
    smooth = functional.smooth_l1_loss(result, target, reduction="none", beta=0.1).mean((1, 2, 3))
    return smooth + 1 - compute_ms_ssim(result, target)


def compute_ms_ssim(a: Tensor, b: Tensor) -> Tensor:
    """Multi-scale SSIM with box windows. The data range is the maximum of each crop of `b`, and at least 10."""
    data_range = b.amax((1, 2, 3), keepdim=True).clamp(min=10)
    a, b, similarity = a / data_range, b / data_range, a.new_ones(len(a))
    for weight in SCALE_WEIGHTS:
        mean_a, mean_b, squares, product = compute_box_mean(torch.cat([a, b, a * a + b * b, a * b], 1)).chunk(4, 1)
        mean_product, mean_squares = 2 * mean_a * mean_b, mean_a**2 + mean_b**2
        structure = (2 * product - mean_product + 0.03**2) / (squares - mean_squares + 0.03**2)
        if weight == SCALE_WEIGHTS[-1]:
            structure = structure * (mean_product + 0.01**2) / (mean_squares + 0.01**2)
        similarity = similarity * structure.mean((1, 2, 3)).clamp(min=1e-3) ** weight
        a, b = (functional.avg_pool2d(planes, 2, ceil_mode=True) for planes in (a, b))
    return similarity


DISTANCES: dict[str, Distance] = {
    "l2": compute_rms,
    "l1": compute_l1,
    "charbonnier": compute_charbonnier,
    "l1-colour": compute_l1_colour,
    "smooth-l1-ms-ssim": compute_smooth_l1_ms_ssim,
}
