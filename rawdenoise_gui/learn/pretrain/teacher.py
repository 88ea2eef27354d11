"""Distillation: a better network's results as targets. Short runs learn several times as fast from them."""

import random
from pathlib import Path

import torch

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.inference.augmentation import EIGHT_TRANSFORMS, Transform, run_transformed
from rawdenoise_gui.learn.synthetic.sensors import Batch
from rawdenoise_gui.library.catalogue import describe_model
from rawdenoise_gui.library.weights import load_weights
from rawdenoise_gui.nets.conditioning import TRANSPOSED_LAGS
from rawdenoise_gui.noise.stabilise import stabilise, unstabilise


class Teacher:
    """The network for `layout_name` in the model file `path`, averaged over `turn_count` random flips and turns."""

    def __init__(self, path: Path, layout_name: str, turn_count: int, device: torch.device) -> None:
        networks, _ = load_weights(describe_model(path).path)
        if layout_name not in networks:
            raise UserError(f"the teacher {path} holds no {layout_name} network")
        self._network, self._turn_count = networks[layout_name].to(device), turn_count

    @torch.no_grad()
    def denoise_batch(self, batch: Batch, precision: torch.dtype, rng: random.Random) -> torch.Tensor:
        """Return electrons, in the shape of `batch.noisy`."""
        network, stabilised = self._network, stabilise(batch.noisy, batch.read_noise)

        def run_turn(transform: Transform) -> torch.Tensor:
            correlation = batch.correlation[..., TRANSPOSED_LAGS] if transform.transposed else batch.correlation
            condition = batch.condition._replace(correlation=correlation)
            return run_transformed(
                lambda x: network(x, condition, precision), stabilised, transform, network.layout, network.multiple
            )

        transforms = [Transform(), *rng.sample(EIGHT_TRANSFORMS[1:], self._turn_count - 1)]
        result = torch.stack([run_turn(transform) for transform in transforms]).mean(0)
        return unstabilise(result, batch.read_noise)
