"""Random tensors with one sample for each image of a batch."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class BatchRng:
    """Each method is named after its distribution and returns (batch_size, *shape)."""

    batch_size: int
    generator: torch.Generator

    @property
    def device(self) -> torch.device:
        return self.generator.device

    def uniform(self, low: float = 0, high: float = 1, shape: tuple[int, ...] = (1, 1, 1)) -> Tensor:
        return torch.empty(self.batch_size, *shape, device=self.device).uniform_(low, high, generator=self.generator)

    def log_uniform(self, low: float, high: float, shape: tuple[int, ...] = (1, 1, 1)) -> Tensor:
        return self.uniform(math.log(low), math.log(high), shape).exp_()

    def normal(self, shape: tuple[int, ...] = (1, 1, 1)) -> Tensor:
        return torch.randn(self.batch_size, *shape, device=self.device, generator=self.generator)

    def poisson(self, rates: Tensor) -> Tensor:
        if rates.is_mps:  # MPS has no Poisson sampler.
            return torch.poisson(rates.cpu()).to(self.device)
        return torch.poisson(rates, self.generator)

    def bernoulli(self, probability: float | Tensor) -> Tensor:
        return self.uniform() < probability

    def integers(self, high: int, shape: tuple[int, ...]) -> Tensor:
        return torch.randint(high, (self.batch_size, *shape), device=self.device, generator=self.generator)

    def smooth_field(self, size: int, knot_count: int = 3) -> Tensor:
        """Return (batch_size, 1, size, size), interpolated between `knot_count`² standard normal values."""
        knots = self.normal((1, knot_count, knot_count))
        return torch.nn.functional.interpolate(knots, size, mode="bilinear", align_corners=True)
