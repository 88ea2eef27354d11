"""Sampling training batches from real pairs."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from rawdenoise_gui.isp.develop import DevelopSettings, compute_srgb_matrix
from rawdenoise_gui.learn.pairs.crops import sample_crop
from rawdenoise_gui.learn.pairs.fitted_noise import FittedNoise, fit_noise
from rawdenoise_gui.learn.pairs.pair import Pair
from rawdenoise_gui.learn.synthetic.rng import BatchRng
from rawdenoise_gui.learn.synthetic.scenes import SceneGenerator, sample_layout
from rawdenoise_gui.learn.synthetic.sensors import Batch
from rawdenoise_gui.learn.synthetic.textures import generate_textures
from rawdenoise_gui.nets.conditioning import LAGS
from rawdenoise_gui.nets.layouts import Layout

MAX_FIT_CROPS = 160
MAX_FIT_PIXELS = 3_000_000
MIN_FIT_SIZE = 72  # pixels; needed to separate row noise from correlation between neighbours


def concatenate_batches(batches: list[Batch]) -> Batch:
    present = [name for name, value in vars(batches[0]).items() if value is not None]
    return Batch(**{name: torch.cat([getattr(batch, name) for batch in batches]) for name in present})


def split_batch(batch: Batch, count: int) -> list[Batch]:
    present = {name: value for name, value in vars(batch).items() if value is not None}
    return [Batch(**{name: value[index::count] for name, value in present.items()}) for index in range(count)]


class BatchSampler:
    """Each `sample_` method returns a `Batch` of `count` crops of `size` × `size` pixels.

    A simulated pair only gives its reference, under fitted noise. At an ISO without real pairs, that noise is fitted
    to `residuals`. Without any real pair, the methods that need one use fitted noise too.
    """

    def __init__(
        self,
        pairs: list[Pair],
        layout: Layout,
        size: int,
        device: torch.device,
        seed: int = 0,
        residuals: Sequence[Pair] = (),
    ) -> None:
        self.pairs = [pair for pair in pairs if pair.reference_pixels is not None and not pair.is_simulated]
        self.scenes, self.residuals = [pair for pair in pairs if pair.is_simulated], residuals
        self.darks = [pair for pair in pairs if pair.reference_pixels is None]
        self.layout, self.size, self.device = layout, size, device
        self.batch_size = 6 if device.type == "cpu" else 24
        self.rng, self.generator = np.random.default_rng(seed), torch.Generator(device).manual_seed(seed)
        self._fitted_noises: dict[tuple[int | None, int], FittedNoise] = {}
        self._parameters = {pair: self._compute_parameters(pair) for pair in self.pairs + self.scenes}

    def sample_real(self, count: int) -> Batch:
        return self._sample_crops(self._choose_pair(self.pairs), count) if self.pairs else self.sample_fitted(count)

    def sample_brightened(self, count: int) -> Batch:
        """PMN's augmentation: add signal to the clean crop, and the same signal with shot noise to the noisy one."""
        if not self.pairs:
            return self.sample_fitted(count)
        pair, rng = self._choose_pair(self.pairs), BatchRng(count, self.generator)
        batch = self._sample_crops(pair, count)
        if pair.burst_size or pair.profile.clipped_black:  # no noise-free signal, or noise that is not additive
            return batch
        gain = rng.bernoulli(0.6) * rng.log_uniform(0.05, 2) * self._sample_tints(rng)
        extra, shot = batch.clean.clamp(min=0) * gain, self.get_noise(pair).shot
        noisy = batch.noisy + shot * rng.poisson(extra / shot)
        return replace(batch, noisy=noisy, clean=batch.clean + extra)

    def sample_fitted(self, count: int) -> Batch:
        """The references at random exposures and tints, with noise synthesised from the fit."""
        pair, rng = self._choose_pair(self.pairs + self.scenes), BatchRng(count, self.generator)
        if pair.burst_size:
            return self.sample_synthetic(count)
        batch, exposure = self._sample_crops(pair, count, transpose=True), rng.log_uniform(0.3, 3)
        clean = batch.clean * exposure * self._sample_tints(rng)
        return self._add_noise(replace(batch, clean=clean, white=batch.white * exposure.sqrt()), pair, rng)

    def sample_synthetic(self, count: int) -> Batch:
        """Stars and textures with the fitted noise, against forgetting subjects that the pairs lack."""
        pair, rng = self._choose_pair(self.pairs + self.scenes), BatchRng(count, self.generator)
        read_noise, clipped, white, _, correlation = self._expand_parameters(pair, count)
        white = white * rng.log_uniform(0.3, 10)
        scenes = self._scene_generator.generate_scenes(rng, self.size, white)
        clean = sample_layout(scenes.radiance, self.layout) * white
        valid = torch.ones_like(clean).bool()
        batch = Batch(clean, clean, read_noise, clipped, white, scenes.to_srgb, correlation, valid)
        return self._add_noise(batch, pair, rng)

    def sample_mixed(self, count: int) -> Batch:
        sixths = (self.sample_brightened, 2), (self.sample_fitted, 3), (self.sample_synthetic, 1)
        return concatenate_batches([sample(count // 6 * factor) for sample, factor in sixths])

    def get_noise(self, pair: Pair) -> FittedNoise:
        """Return the noise at the ISO of `pair`, which is fitted on first use."""
        iso, burst_size = key = pair.noisy.metadata.iso, pair.burst_size
        if key not in self._fitted_noises:
            matching = [each for each in self.pairs if (each.noisy.metadata.iso, each.burst_size) == key]
            matching = matching or [each for each in self.residuals if each.noisy.metadata.iso == iso]
            matching += [] if burst_size else self._find_darks(pair)
            size = max(self.size, MIN_FIT_SIZE)
            count = min(MAX_FIT_CROPS, math.ceil(MAX_FIT_PIXELS / size**2))
            crops = [sample_crop(matching[i % len(matching)], self.layout, size, self.rng) for i in range(count)]
            self._fitted_noises[key] = fit_noise(crops, pair.profile.read_noise_electrons, burst_size)
        return self._fitted_noises[key]

    def _choose_pair(self, pairs: list[Pair]) -> Pair:
        return pairs[self.rng.integers(len(pairs))]

    def _find_darks(self, pair: Pair) -> list[Pair]:
        """Return the darks at the ISO of `pair`, with its profile: their own estimate of the gain is unreliable."""
        return [
            replace(dark, profile=replace(pair.profile, banding=dark.profile.banding))
            for dark in self.darks
            if dark.noisy.metadata.iso == pair.noisy.metadata.iso
        ]

    def _sample_crops(self, pair: Pair, count: int, transpose: bool = False) -> Batch:
        crops = np.array([sample_crop(pair, self.layout, self.size, self.rng, transpose) for _ in range(count)])
        noisy, clean, valid = torch.tensor(crops, dtype=torch.float32, device=self.device).unbind(1)
        read_noise, clipped, white, to_srgb, correlation = self._expand_parameters(pair, count)
        # Simulate the variation of the blind estimate between photos.
        read_noise = read_noise * BatchRng(count, self.generator).log_uniform(0.83, 1.2)
        return Batch(noisy, clean, read_noise, clipped, white, to_srgb, correlation, valid > 0)

    def _add_noise(self, batch: Batch, pair: Pair, rng: BatchRng) -> Batch:
        read_noise = None
        # Real read noise has the right tails too. Clipping has cut them, and a small frame may need padding.
        if (darks := self._find_darks(pair)) and not pair.profile.clipped_black:
            crops = [sample_crop(self._choose_pair(darks), self.layout, self.size, self.rng) for _ in batch.clean]
            read_noise = torch.tensor(np.array([crop.noisy for crop in crops]), device=self.device)
        noisy = self.get_noise(pair).add_noise(batch.clean, rng, read_noise)
        return replace(batch, noisy=noisy.clamp(min=0) if pair.profile.clipped_black else noisy)

    def _sample_tints(self, rng: BatchRng) -> Tensor:
        tints = rng.log_uniform(0.75, 1.33, (self.layout.colour_count, 1, 1))
        return sample_layout(tints.expand(-1, -1, self.size, self.size), self.layout)

    def _expand_parameters(self, pair: Pair, count: int) -> list[Tensor]:
        return [value.expand(count, *value.shape[1:]) for value in self._parameters[pair]]

    def _compute_parameters(self, pair: Pair) -> list[Tensor]:
        frame, read_noise = pair.noisy, pair.profile.read_noise_electrons
        white = pair.display_white * frame.value_range / pair.profile.gain.mean()
        settings = DevelopSettings(-frame.baseline_exposure)
        to_srgb = compute_srgb_matrix(frame, settings).T if self.layout.colour_count > 1 else np.eye(1)
        scalars = (read_noise, pair.profile.clipped_black, max(float(white), read_noise))
        tensors = [torch.full((1, 1, 1, 1), value, device=self.device) for value in scalars]
        correlation = np.zeros((2, len(LAGS))) if pair.profile.correlation is None else pair.profile.correlation
        return tensors + [
            torch.tensor(each[None], dtype=torch.float32, device=self.device) for each in (to_srgb, correlation)
        ]

    @cached_property
    def _scene_generator(self) -> SceneGenerator:
        return SceneGenerator(generate_textures(3, self.rng), self.layout, self.device, 0)
