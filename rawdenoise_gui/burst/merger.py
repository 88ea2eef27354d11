"""Accumulating aligned frames onto a base frame, one at a time, so that memory does not depend on their number."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from rawdenoise_gui.burst.blocks import BlockGrid
from rawdenoise_gui.burst.filters import blur_box, pool_blocks
from rawdenoise_gui.burst.flow import Aligner, Flow
from rawdenoise_gui.burst.noise import Fallback, NoiseMap
from rawdenoise_gui.burst.resample import Resampler
from rawdenoise_gui.burst.weights import compute_weight, fit_exposure, measure_mismatch
from rawdenoise_gui.errors import UserError
from rawdenoise_gui.inference.device import CPU, allocate_tensor
from rawdenoise_gui.inference.mosaic_split import choose_layout, count_parts
from rawdenoise_gui.nets.layouts import QUAD
from rawdenoise_gui.noise.profile import NoiseProfile
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.frame import Frame, Region

MIN_FRAME_SIZE = 64  # pixels
MAX_MISMATCH = 0.55
MAX_EXPOSURE_STOPS = 2.0
# Fractions of the local contrast, below which a difference is an error of interpolation, not a ghost. Such errors
# average out over the frames and blur does not, so the mean of the other frames has the lower tolerance.
FRAME_TOLERANCE, MEAN_TOLERANCE = 0.25, 0.1
_TINY_WEIGHT = 1e-4


class Merger:
    """Runs on the CPU. All frames must have the size and the pattern of `base`."""

    def __init__(self, base: Frame, profile: NoiseProfile, progress: Progress) -> None:
        if min(base.pixels.shape[:2]) < MIN_FRAME_SIZE:
            raise UserError(f"too small to merge: each side needs at least {MIN_FRAME_SIZE} pixels")
        self._frame, self._grid = base, (grid := BlockGrid(base))
        self._image, self._means = grid.load_image(base, profile, progress)
        self._noise = NoiseMap(profile, grid)
        smooth = blur_box(self._means, 3)
        self._signal = smooth.maximum(self._means)
        self._variance = self._noise.compute_variance(self._signal)
        # Clipped shadows vary less. Uncorrected, they would lower the threshold of rejection for the whole frame.
        self._unclipped_fraction = clipping[1] if (clipping := self._noise.compute_clipping(self._means)) else 1.0
        self._scene_variance = (blur_box(self._means**2, 3) - smooth**2).clamp(min=0)
        # Each 3x3 square of X-Trans has the same numbers of each colour.
        self._cell_size = 3 if base.period == 6 else max(base.period, 2)
        self._aligner, self._resampler = Aligner(self._compute_luminance(self._image)), Resampler(grid)
        self._total = allocate_tensor(grid.image_shape, CPU).zero_()  # of weight * pixels, over the other frames
        # The sums of the weights and of weight**2 * variance, where the base frame's weight and variance are 1.
        self._total_weight, self._total_variance = torch.zeros(2, 1, *grid.map_shape)

    def add_frame(self, frame: Frame, profile: NoiseProfile, progress: Progress) -> None:
        """Raises `UserError`, and adds nothing, if `frame` shows another scene or has a very different exposure."""
        grid = self._grid
        image, means, is_valid = self._align_frame(frame, profile, progress.subrange(0, 0.8))
        difference_variance = 2 * self._variance / grid.sample_counts
        colour_factors, local_factors = fit_exposure(self._means, means, difference_variance, is_valid)
        if measure_mismatch(self._means, means * colour_factors, difference_variance, is_valid) > MAX_MISMATCH:
            raise UserError("it shows another scene, or too little of the same one")
        if (
            stops := abs(math.log2(colour_factors.mean() * frame.value_range / self._frame.value_range))
        ) > MAX_EXPOSURE_STOPS + 0.1:
            raise UserError(f"its exposure differs by {stops:.1f} stops, and the limit is {MAX_EXPOSURE_STOPS:g}")
        factors = colour_factors * local_factors
        variance = NoiseMap(profile, grid).compute_variance(self._signal / factors) * factors**2
        relative_variance = (variance / self._variance).mean(0, True)
        weight = self._compare_with_base(image, factors, relative_variance, is_valid, progress.subrange(0.8, 0.9))
        weight /= relative_variance

        def accumulate_tile(tile: Region) -> None:
            self._total[:, *tile.slices].addcmul_(image[:, *tile.slices], grid.expand_map(weight, tile))

        grid.map_tiles(accumulate_tile, progress.subrange(0.9, 1))
        self._total_weight += weight
        self._total_variance += weight**2 * relative_variance

    def finish(self, progress: Progress) -> tuple[Frame, NoiseProfile, Fallback]:
        """Return the merge, as float32 with the base frame's levels and metadata, and its noise. Call it once."""
        grid, base, others, steps = self._grid, self._frame, self._total, progress.split(3)
        total_weight, other_means = self._total_weight.clamp(min=_TINY_WEIGHT), torch.empty_like(self._means)

        def normalise_tile(tile: Region) -> None:
            # The base frame fills in where no other frame has weight.
            missing = grid.expand_map(total_weight - self._total_weight, tile)
            values = others[:, *tile.slices].addcmul_(self._image[:, *tile.slices], missing)
            other_means[grid.get_block_slices(tile)] = grid.compute_means(
                values.div_(grid.expand_map(total_weight, tile))
            )

        grid.map_tiles(normalise_tile, steps[0])
        # The mean of the other frames has little noise, so this finds faint errors that they share, such as blur.
        relative_variance, is_valid = self._total_variance / total_weight**2, total_weight > _TINY_WEIGHT
        total_weight = total_weight * self._compare_with_base(others, None, relative_variance, is_valid, steps[1])
        share = total_weight / (1 + total_weight)
        means = self._means.lerp(other_means, share)
        clipping = self._noise.compute_clipping(means)  # a merge keeps the bias, but is no longer clipped
        source, black = np.atleast_3d(base.pixels), np.atleast_3d(base.black)
        pixels = np.empty(source.shape, np.float32)

        def blend_tile(tile: Region) -> None:
            values = self._image[:, *tile.slices].lerp(others[:, *tile.slices], grid.expand_map(share, tile))
            if clipping:
                values -= grid.expand_map(clipping[0], tile)
            target, original = pixels[tile.slices], source[tile.slices]
            target[:] = values.permute(1, 2, 0)[: target.shape[0], : target.shape[1]].numpy()
            rows, columns = tile.top + np.arange(target.shape[0]), tile.left + np.arange(target.shape[1])
            target += black.take(columns % black.shape[1], 1).take(rows % black.shape[0], 0)
            np.copyto(target, original, where=original >= base.white)  # editors must see which pixels clipped

        grid.map_tiles(blend_tile, steps[2])
        profile, fallback = self._noise.describe_merge((1 - share) ** 2 + share**2 * relative_variance, means)
        if (layout := choose_layout(base)) == QUAD or count_parts(base, layout) > 1:
            # Such a pattern may be denoised as separate planes, whose coordinates are not those of a lift.
            profile, fallback = (
                replace(profile, lift=None),
                fallback._replace(profile=replace(fallback.profile, lift=None)),
            )
        return replace(base, pixels=pixels.reshape(base.pixels.shape)), profile, fallback

    def _align_frame(self, frame: Frame, profile: NoiseProfile, progress: Progress) -> tuple[Tensor, Tensor, Tensor]:
        """Return the aligned image, the map of its means, and the map of the blocks that `frame` covers."""
        grid = self._grid
        source, means = grid.load_image(frame, profile, progress.subrange(0, 0.1))
        luminance = self._compute_luminance(
            source, float(self._means.mean().clamp(min=1e-6) / means.mean().clamp(min=1e-6))
        )
        flow = self._aligner.estimate_flow(luminance, self._cell_size, progress.subrange(0.1, 0.5))
        # The offset makes areas whose colour is lost in the noise neutral.
        levels = (
            blur_box(blur_box(means, 3), 3).clamp(min=0)
            + torch.tensor(profile.gain + profile.read_noise).float()[:, None, None]
        )
        balance = (levels / levels.mean(0)).clamp(min=0.25)
        image = allocate_tensor(grid.image_shape, CPU)

        def resample_tile(tile: Region) -> None:
            values = self._resampler.resample(source, balance, tile, flow.sample(*grid.get_coordinates(tile)))
            image[:, *tile.slices], means[grid.get_block_slices(tile)] = values, grid.compute_means(values)

        grid.map_tiles(resample_tile, progress.subrange(0.5, 1))
        return image, means, self._find_covered_blocks(flow)

    def _compute_luminance(self, image: Tensor, scale: float = 1.0) -> Tensor:
        """Return `image` * `scale` without its pattern, and with even noise."""
        profile = self._noise.profile
        luminance = (
            pool_blocks(image, self._cell_size).mean(0, True).mul_(min(max(scale, 0.25), 4) / profile.gain.mean())
        )
        return (
            luminance.clamp_(min=-(profile.read_noise_electrons**2)).add_(profile.read_noise_electrons**2 + 1).sqrt_()
        )

    def _find_covered_blocks(self, flow: Flow) -> Tensor:
        rows, columns = self._grid.centres
        down, right = flow.sample(rows, columns)
        height, width = self._grid.image_shape[1:]
        y, x = down + rows[:, None], right + columns
        return ((y > 1) & (y < height - 2) & (x > 1) & (x < width - 2))[None]

    def _compare_with_base(
        self, image: Tensor, factors: Tensor | None, relative_variance: Tensor, is_valid: Tensor, progress: Progress
    ) -> Tensor:
        """Multiply `image` by the map `factors` in place, and return the map of its weight, from 0 to 1.

        `factors` is None if `image` is the mean of the other frames.
        """
        grid, counts = self._grid, self._grid.sample_counts
        difference, energy = torch.empty_like(self._means), torch.empty(1, *grid.map_shape)

        def compare_tile(tile: Region) -> None:
            if factors is not None:
                image[:, *tile.slices] *= grid.expand_map(factors, tile)
            values, blocks = image[:, *tile.slices] - self._image[:, *tile.slices], grid.get_block_slices(tile)
            difference[blocks] = grid.compute_means(values)
            energy[blocks] = pool_blocks(values.square_(), grid.block_size).mean(0)

        grid.map_tiles(compare_tile, progress)
        variance = self._variance * self._unclipped_fraction * (1 + relative_variance)
        tolerance = self._scene_variance * (MEAN_TOLERANCE if factors is None else FRAME_TOLERANCE) ** 2
        energy /= ((variance + 4 * tolerance) * counts).sum(0) / counts.sum()
        variance = variance / counts + tolerance
        return compute_weight(difference, variance, energy, int(counts.sum()), is_valid, self._noise.max_block_excess)
