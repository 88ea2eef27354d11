"""Demosaicing a region of a denoised Bayer or X-Trans frame with the shipped networks."""

from functools import cache

import numpy as np
import torch

from rawdenoise_gui.inference.device import choose_device, choose_precision, lock_device
from rawdenoise_gui.inference.mosaic_split import choose_layout
from rawdenoise_gui.inference.tile_sizing import MIN_TILE_SIZE, retry_out_of_memory
from rawdenoise_gui.inference.tiling import reflect_indices, round_up
from rawdenoise_gui.isp.demosaic import gather_pixels
from rawdenoise_gui.isp.levels import multiply_by_colour
from rawdenoise_gui.library.weights import load_auxiliary_network
from rawdenoise_gui.nets.demosaicer import KNEE, WHITE, Demosaicer
from rawdenoise_gui.nets.layouts import BAYER, XTRANS, Layout
from rawdenoise_gui.noise.stabilise import stabilise, unstabilise
from rawdenoise_gui.raw.frame import Frame, Region

_MIN_NEUTRAL = 0.1  # a stronger white balance would take the input far out of the range of the training data


def has_demosaicer(frame: Frame) -> bool:
    return choose_layout(frame) in (BAYER, XTRANS)


def run_demosaicer(frame: Frame, region: Region, device: str = "auto") -> np.ndarray:
    """Return float32 (3, height, width) with black at 0 and white at 1, without gain maps. Thread-safe.

    The network's pooling grid is anchored to `frame`, so regions join without a seam.
    """
    layout, first_device = choose_layout(frame), choose_device(device)
    network = _load_demosaicer(layout, first_device)
    indices, slices = [], []
    for extent, phase, size in zip(region.slices, layout.phase(frame.pattern) or (), frame.pixels.shape, strict=True):
        start = (extent.start + phase - network.halo) // network.multiple * network.multiple - phase
        count = round_up(extent.stop + network.halo - start, network.multiple)
        indices.append(reflect_indices(start, count, size, layout.period))
        slices.append(slice(extent.start - start, extent.stop - start))
    mosaic, scale = gather_pixels(frame, *indices), WHITE / frame.neutral.clip(_MIN_NEUTRAL)
    multiply_by_colour(
        mosaic, frame, Region(region.top - slices[0].start, region.left - slices[1].start, *mosaic.shape), scale
    )

    @torch.inference_mode()
    def run_on_device(device: torch.device, *_: int) -> np.ndarray:
        network = _load_demosaicer(layout, device)
        with lock_device(device):
            coded = stabilise(torch.from_numpy(mosaic).to(device)[None, None], KNEE)
            result = network(coded, precision := choose_precision(device))
            if precision != torch.float32 and not result.sum().isfinite():
                result = network(coded)
            return unstabilise(result[0, :, *slices], KNEE).cpu().numpy()

    planes = retry_out_of_memory(run_on_device, first_device, MIN_TILE_SIZE, network.halo)
    planes /= scale.astype(np.float32)[:, None, None]
    return planes


@cache
def _load_demosaicer(layout: Layout, device: torch.device) -> Demosaicer:
    with lock_device(device):
        return load_auxiliary_network("demosaicer", Demosaicer, layout).to(device)
