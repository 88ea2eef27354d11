"""Reducing an ordinary photo to the few megabytes that are learnt from."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
lazy from scipy import ndimage

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.inference.noise_estimate import estimate_noise
from rawdenoise_gui.isp.demosaic import compute_block_means
from rawdenoise_gui.learn.album.fine_pattern import HotCandidates, find_hot_candidates, measure_columns
from rawdenoise_gui.learn.album.shadows import ShadowBlocks, sample_shadows
from rawdenoise_gui.learn.pairs.captures import compute_signature
from rawdenoise_gui.learn.pairs.pair import MASK_BLOCK
from rawdenoise_gui.noise.profile import NoiseProfile
from rawdenoise_gui.raw.frame import Frame, FrameKind, Region

TILE_SIZE = 192  # pixels, of a close-up and of the shadow crop
DETAIL_SIZE = 480  # pixels, of the crop that becomes a training scene at half the size


@dataclass(frozen=True, eq=False)
class Photo:
    path: Path
    sensor: Frame  # the photo's levels, size and metadata, whose pixels are all 0 and take no memory
    profile: NoiseProfile
    signature: np.ndarray  # see `compute_signature`
    columns: np.ndarray  # see `measure_columns`
    hot_candidates: HotCandidates
    shadows: ShadowBlocks
    shadow_crop: Frame  # the darkest part
    detail_crop: Frame  # the part with the most detail above the noise
    closeups: tuple[Region, ...]  # dark parts that show something
    frame: Frame | None  # the whole photo, if it was kept


def measure_photo(path: Path, frame: Frame, keep_frame: bool) -> Photo:
    """Raises `UserError` if nothing can be learnt from `frame`."""
    if frame.kind is FrameKind.LINEAR:
        raise UserError("is demosaiced, so it can be used only with a clean frame or in a burst, from a tripod")
    profile = estimate_noise(frame)
    if profile.confidence < 0.5:
        raise UserError("its noise cannot be told from its texture")
    block = math.lcm(MASK_BLOCK, frame.period)
    means = compute_block_means(frame, block).mean(2)
    tone = np.sqrt(means.clip(min=0) * frame.value_range + profile.read_noise.mean() ** 2 / profile.gain.mean())
    detail = abs(tone - ndimage.uniform_filter(tone, 3)) * (means < 0.8)

    def find_region(score: np.ndarray, size: int) -> Region:
        count = max(min(size // block, *score.shape), 1)
        sums = np.lib.stride_tricks.sliding_window_view(score, (count, count)).sum((2, 3))
        top, left = np.unravel_index(sums.argmax(), sums.shape)
        return Region(int(top) * block, int(left) * block, count * block, count * block)

    def copy_crop(region: Region) -> Frame:
        return replace(crop := frame.extract_region(region), pixels=crop.pixels.copy())

    closeups = dict.fromkeys(find_region(np.sqrt(detail) / tone**power, TILE_SIZE) for power in (3, 1))
    return Photo(
        path,
        replace(frame.extract_region(frame.bounds), pixels=np.broadcast_to(np.uint16(0), frame.pixels.shape)),
        profile,
        compute_signature(frame),
        measure_columns(frame, profile),
        find_hot_candidates(frame, profile),
        sample_shadows(frame),
        copy_crop(find_region(-tone, TILE_SIZE)),
        copy_crop(find_region(np.sqrt(detail * tone), DETAIL_SIZE)),
        tuple(closeups),
        frame if keep_frame else None,
    )
