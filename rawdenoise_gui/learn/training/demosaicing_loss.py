"""The loss that demosaicers are trained with."""

import torch
from torch import Tensor

from rawdenoise_gui.learn.synthetic.rng import BatchRng
from rawdenoise_gui.learn.synthetic.scenes import sample_layout
from rawdenoise_gui.learn.synthetic.sensors import Batch, Exposure
from rawdenoise_gui.learn.training.losses import develop_colours
from rawdenoise_gui.nets.demosaicer import KNEE, WHITE, Demosaicer
from rawdenoise_gui.noise.stabilise import stabilise, unstabilise

BORDER = 6  # pixels that do not count


def compute_demosaicing_loss(
    demosaicer: Demosaicer, exposure: Exposure, batch: Batch, denoised: Tensor, rng: BatchRng, precision: torch.dtype
) -> Tensor:
    """Return the error in dB, as a scalar, in sRGB and in camera colours.

    `batch` is that of `exposure` after `perturb_estimate`, and `denoised` a denoiser's result for it, in electrons.
    """
    reference = exposure.full_colour / exposure.batch.white
    # In-camera smoothing is not for a demosaicer to undo, and the noisiest images teach it little.
    # Those are replaced by nearly noise-free mosaics, like that of a base-ISO file at strength 0.
    is_replaced = exposure.is_smoothed | (batch.white < rng.log_uniform(8, 600))
    reference = torch.where(is_replaced, reference.clamp(min=0), reference)
    exact, electrons = sample_layout(reference, demosaicer.layout), rng.log_uniform(5e3, 1e5)
    noise = rng.uniform(0, 0.7) * (exact.clamp(min=0) * electrons + 9).sqrt() / electrons * rng.normal(exact.shape[1:])
    mosaic = torch.where(is_replaced, exact + noise, denoised / batch.white)

    neutral = exposure.neutral * (0.1 * rng.normal((3, 1, 1))).exp()
    brightness = WHITE * rng.uniform(0.1, 1.1) ** 2
    balanced = mosaic * sample_layout((brightness / neutral).expand_as(reference), demosaicer.layout)
    result = unstabilise(demosaicer(stabilise(balanced, KNEE), precision), KNEE) * (neutral / brightness)
    result, reference = (image[..., BORDER:-BORDER, BORDER:-BORDER] for image in (result, reference))
    loss = result.new_zeros(())
    for weight, matrix in ((7, batch.to_srgb), (3, torch.diag_embed(1 / neutral.flatten(1)))):
        images = [develop_colours(image, torch.ones_like(brightness), matrix) for image in (result, reference)]
        loss = loss + weight * ((images[0] - images[1]).square().mean((1, 2, 3)) + 0.008).log10().mean()
    return loss
