"""One network on one device, in the fastest precision that agrees with float32."""

import copy
import logging
import zlib
from collections.abc import Callable, Sequence
from functools import cache, cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rawdenoise_gui.inference.augmentation import PLAIN, InputVariant, View, run_transformed
from rawdenoise_gui.inference.contrast import run_by_contrast
from rawdenoise_gui.inference.device import choose_precision, supports_int8
from rawdenoise_gui.inference.int8 import convert_to_int8
from rawdenoise_gui.inference.probe import create_probe
from rawdenoise_gui.inference.tiling import round_up
from rawdenoise_gui.nets.bounded_unet import BoundedUNet
from rawdenoise_gui.nets.conditioning import LAGS, TRANSPOSED_LAGS
from rawdenoise_gui.nets.local_pooling import NARROW, set_pooling_sigma
from rawdenoise_gui.nets.network import Network, NoiseCondition

MAX_PRECISION_ERROR = 0.05  # sigmas of the noise, between reduced and full precision
MAX_MEAN_CHANGE = 3.0  # sigmas, on average. Removing noise changes a pixel by 0.8
PROBE_CELLS = 48  # the width of a probe image, in the backbone's positions
INT8_CACHE_SIZE = 16  # specialised networks, so that each view of a preview does not convert again


class _Noise(NamedTuple):
    """The values of a `NoiseCondition`, as a cache key."""

    read_noise: float
    clipped: bool
    correlation: tuple[float, ...]


class Runner:
    """With `uses_int8`, the backbone runs in int8, but for its head, which runs in `precision`."""

    def __init__(self, network: Network, device: torch.device) -> None:
        self.network, self.device = network.to(device), device
        self.precision = choose_precision(device)
        if self.precision != torch.float32 and not self._check_precision():
            logging.getLogger(__name__).warning("%s gives wrong results on %s; using float32", self.precision, device)
            self.precision = torch.float32
        self.uses_int8 = isinstance(network.backbone, BoundedUNet) and supports_int8(device)
        self._is_int8_checked = False
        self._get_int8_network = lru_cache(INT8_CACHE_SIZE)(self._build_int8_network)

    def prepare(
        self, read_noise: float, clipped: bool, correlation: np.ndarray | None, views: Sequence[View] = PLAIN
    ) -> Callable[[Tensor], Tensor]:
        """Return a function that denoises stabilised (batch, channels, height, width) tiles of one frame.

        It averages over `views`. `read_noise` is in electrons, and `correlation` is as in `NoiseProfile`.
        """

        @cache
        def specialise(transposed: bool, variant: InputVariant) -> Callable[[Tensor], Tensor]:
            lags = np.zeros((2, len(LAGS))) if correlation is None else correlation
            lags = lags[:, TRANSPOSED_LAGS] if transposed else lags
            noise = _Noise(float(read_noise), clipped or variant.clipped, tuple(lags.ravel().tolist()))
            network = self._narrow_network if variant.narrow else self.network
            # Fine-tuning changes the weights in place between validations.
            quantised = self._get_int8_network(network, noise, _compute_checksum(network)) if self.uses_int8 else None
            condition = self._build_condition(noise)
            return partial(self._run_checked, network.specialise(condition), quantised, condition)

        def run_view(stabilised: Tensor, view: View) -> Tensor:
            (transform, variant), network = view, self.network
            tiles = stabilised.clamp(min=0) if variant.clipped else stabilised
            run = specialise(transform.transposed, variant)
            return run_transformed(run, tiles, transform, network.layout, network.multiple)

        def run_views(stabilised: Tensor) -> Tensor:
            total = run_view(stabilised, views[0])
            for view in views[1:]:
                total += run_view(stabilised, view)
            return total / len(views) if len(views) > 1 else total

        for transform, variant in views:  # before several threads need them
            specialise(transform.transposed, variant)
        return run_views

    @cached_property
    def _narrow_network(self) -> Network:
        set_pooling_sigma(network := copy.deepcopy(self.network), NARROW)
        return network

    def _build_condition(self, noise: _Noise) -> NoiseCondition:
        return NoiseCondition(
            torch.full((1, 1, 1, 1), noise.read_noise, device=self.device),
            torch.full((1, 1, 1, 1), noise.clipped, device=self.device),
            torch.tensor(noise.correlation, device=self.device).view(1, 2, -1),
        )

    def _build_int8_network(self, network: Network, noise: _Noise, _checksum: int) -> Network | None:
        """Return None, and stop using int8, if its operators fail or the first result disagrees with float32."""
        network = network.specialise(condition := self._build_condition(noise))
        converted = convert_to_int8(
            network, lambda candidate: self._is_int8_checked or self._matches_float32(candidate, network, condition)
        )
        self.uses_int8 = self._is_int8_checked = converted is not None
        return converted

    @torch.inference_mode()
    def _run_checked(
        self, network: Network, quantised: Network | None, condition: NoiseCondition, stabilised: Tensor
    ) -> Tensor:
        def run_network(chosen: Network, tiles: Tensor) -> Tensor:
            return chosen(tiles, condition, self.precision)

        run_float = partial(run_network, network)
        if quantised:
            result = run_by_contrast(partial(run_network, quantised), run_float, network, stabilised)
        else:
            result = run_float(stabilised)
        is_exact = self.precision == torch.float32 and quantised is None
        if is_exact or (result - stabilised).abs_().mean((1, 2, 3)).max() < MAX_MEAN_CHANGE:
            return result
        return network(stabilised, condition, torch.float32)  # also after NaN, which compares as false

    def _check_precision(self) -> bool:
        condition = self._build_condition(_Noise(3.0, False, (0.0,) * 2 * len(LAGS)))
        network = self.network.specialise(condition)
        return self._matches_float32(network, network, condition)

    @torch.inference_mode()
    def _matches_float32(self, candidate: Network, reference: Network, condition: NoiseCondition) -> bool:
        """Compare `candidate` in `self.precision` with `reference` in float32, on a synthetic image."""
        size = round_up(PROBE_CELLS * self.network.layout.cell, self.network.multiple)
        probe = create_probe(self.network.layout, size, bool(condition.clipped)).to(self.device)
        error = candidate(probe, condition, self.precision) - reference(probe, condition, torch.float32)
        return bool(error.abs().mean() < MAX_PRECISION_ERROR)


def _compute_checksum(network: Network) -> int:
    return zlib.crc32(torch.cat([parameter.detach().flatten() for parameter in network.parameters()]).numpy().data)
