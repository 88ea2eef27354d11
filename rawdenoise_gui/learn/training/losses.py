"""The loss that denoisers are trained with."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional

from rawdenoise_gui.learn.synthetic.scenes import apply_matrix
from rawdenoise_gui.learn.synthetic.sensors import Batch
from rawdenoise_gui.learn.training.distances import Distance, compute_rms
from rawdenoise_gui.nets.layouts import Layout
from rawdenoise_gui.nets.packing import tile_colour_masks
from rawdenoise_gui.noise.stabilise import stabilise, unstabilise

DISPLAY_WHITE = 200.0  # `stabilise` also serves as the display curve; its linear segment ends at 0.2% of this value.


def compute_loss(
    network: Callable[..., Tensor],
    layout: Layout,
    batch: Batch,
    precision: torch.dtype,
    distance: Distance = compute_rms,
    balanced: bool = True,
    guide: Tensor | None = None,
) -> Tensor:
    """Return the residual noise in dB, as a scalar: a weighted sum over the mosaic and the developed image.

    The per-image logarithm weights all noise levels equally. Its offset keeps featureless images from
    outweighing detailed ones. If not `balanced`, return the mean `distance` in the mosaic.
    `guide` is a better network's result in electrons, to be imitated in place of `batch.clean`.
    """
    noisy = stabilise(batch.noisy, batch.read_noise)
    result = network(noisy, batch.condition, precision)
    target = stabilise(batch.clean, batch.read_noise)
    if batch.valid is not None:
        result = torch.where(batch.valid, result, target)
    # With a guide, the error is the distance to the guide plus the guide's own. Its gradient is far less noisy.
    guides = [] if guide is None else [guide]
    chain = [result, *(stabilise(each, batch.read_noise) for each in guides), target]
    planes = [functional.pixel_unshuffle(mosaic, layout.cell) for mosaic in chain]
    mosaic_error = _sum_distances(distance, planes)
    if not balanced:
        return mosaic_error.mean()
    noisy_srgb, *developed = (
        _develop_mosaic(mosaic, batch, layout)
        for mosaic in (batch.noisy, unstabilise(result, batch.read_noise), *guides, batch.clean)
    )
    display_error = _sum_distances(compute_rms, developed) / compute_rms(noisy_srgb, developed[-1]).clamp(min=1e-3)
    return 10 * (0.4 * (mosaic_error**2 + 0.005).log10() + 0.6 * (display_error**2 + 0.002).log10()).mean()


def _sum_distances(distance: Distance, images: list[Tensor]) -> Tensor:
    """Add the distances between consecutive `images` as independent errors, and return (batch,)."""
    return torch.stack([distance(*pair) for pair in pairwise(images)]).norm(dim=0)


def develop_colours(colours: Tensor, white: Tensor, to_srgb: Tensor) -> Tensor:
    """Return gamma-encoded sRGB for (batch, colours, height, width) camera `colours`."""
    return stabilise(apply_matrix(to_srgb * (DISPLAY_WHITE / white[..., 0]), colours), 0.0)


def _develop_mosaic(mosaic: Tensor, batch: Batch, layout: Layout) -> Tensor:
    """Return one sRGB pixel for each cell of a mosaic, or for each pixel of a demosaiced image."""
    if layout.channel_count == 1:
        masks = tile_colour_masks(layout, mosaic.shape[2:], mosaic.device)[:, 0]
        mosaic = functional.avg_pool2d(mosaic * (masks / masks.mean((1, 2), keepdim=True)), layout.cell)
    return develop_colours(mosaic, batch.white, batch.to_srgb)
