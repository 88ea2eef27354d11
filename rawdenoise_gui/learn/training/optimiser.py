"""Muon for the inner weight matrices and Adam for the rest, which learns much faster than Adam alone."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn

MOMENTUM = 0.95
MIN_MUON_SIZE = 8  # Excludes depthwise filters and gains.
OUTER_LAYERS = (
    "backbone.head.",
    "backbone.tail.",
    "conditioner.",
    "scorers.",
    "tail.",
)  # These train better with Adam.


class Optimiser:
    """AdamW if not `use_muon`. All state is in the tensors of `state`, so a checkpoint needs no pickle."""

    def __init__(
        self,
        parameters: Iterable[tuple[str, nn.Parameter]],
        precision: torch.dtype,
        weight_decay: float,
        use_muon: bool = True,
        momentum: float = MOMENTUM,
    ) -> None:
        self.parameters = {name: parameter for name, parameter in parameters if parameter.requires_grad}
        self.precision, self.weight_decay, self.use_muon = precision, weight_decay, use_muon
        self._momentum = momentum  # Muon's
        self.state = {"steps": torch.zeros(())}
        device = next(iter(self.parameters.values())).device
        self._learning_rate, self._adam_step_size = torch.zeros((), device=device), torch.zeros((), device=device)
        self._betas = 0.9, 0.99 if use_muon else 0.999
        self._adam_names: list[str] = []
        self._muon_groups: dict[torch.Size, list[str]] = defaultdict(list)  # batched by shape
        for name, parameter in self.parameters.items():
            self.state[f"{name}.mean"] = torch.zeros_like(parameter)
            is_matrix = parameter.ndim > 1 and min(parameter.shape[:2]) >= MIN_MUON_SIZE
            if use_muon and is_matrix and not name.startswith(OUTER_LAYERS):
                self._muon_groups[parameter.shape].append(name)
            else:
                self._adam_names.append(name)
                self.state[f"{name}.square"] = torch.zeros_like(parameter)

    @property
    def steps(self) -> int:
        return int(self.state["steps"])

    def start_step(self, learning_rate: float) -> None:
        """Do the host's part of a step. `apply_gradients` does the rest on the device, so a CUDA graph can hold it."""
        self.state["steps"] += 1
        first, second = (1 - beta**self.steps for beta in self._betas)
        self._learning_rate.fill_(learning_rate)
        self._adam_step_size.fill_(learning_rate * second**0.5 / first)

    @torch.no_grad()
    def apply_gradients(self) -> None:
        nn.utils.clip_grad_norm_(self.parameters.values(), 5.0)
        self._step_adam()
        for names in self._muon_groups.values():
            self._step_muon(names)
        for parameter in self.parameters.values():
            parameter.grad = None

    def _get_gradient(self, name: str) -> Tensor:
        gradient = self.parameters[name].grad
        assert gradient is not None
        return gradient.nan_to_num_(0, 0, 0)

    def _step_adam(self) -> None:
        if not self._adam_names:
            return
        weights: list[Tensor] = [self.parameters[name] for name in self._adam_names]
        gradients = [self._get_gradient(name) for name in self._adam_names]
        means, squares = ([self.state[f"{name}.{kind}"] for name in self._adam_names] for kind in ("mean", "square"))
        torch._foreach_lerp_(means, gradients, 1 - self._betas[0])
        torch._foreach_lerp_(squares, torch._foreach_mul(gradients, gradients), 1 - self._betas[1])
        updates = torch._foreach_div(means, torch._foreach_add(torch._foreach_sqrt(squares), 1e-8))
        torch._foreach_mul_(updates, self._adam_step_size)
        if not self.use_muon:
            torch._foreach_mul_(weights, 1 - self._learning_rate * self.weight_decay)
        torch._foreach_sub_(weights, updates)

    def _step_muon(self, names: list[str]) -> None:
        weights: list[Tensor] = [self.parameters[name] for name in names]
        gradients, means = [self._get_gradient(name) for name in names], [self.state[f"{name}.mean"] for name in names]
        torch._foreach_lerp_(means, gradients, 1 - self._momentum)
        torch._foreach_lerp_(gradients, means, self._momentum)  # Nesterov
        updates = self._orthogonalise(torch.stack(gradients).flatten(2)).float()
        scale = 0.2 * max(updates.shape[1:]) ** 0.5  # Matches Adam's RMS update, so both use one learning rate.
        torch._foreach_mul_(weights, 1 - self._learning_rate * self.weight_decay)
        torch._foreach_sub_(weights, (updates * (scale * self._learning_rate)).reshape(-1, *weights[0].shape).unbind())

    def _orthogonalise(self, matrices: Tensor) -> Tensor:
        """Move the singular values of (count, rows, columns) matrices near 1, by Newton-Schulz iteration."""
        if matrices.shape[1] > matrices.shape[2]:
            return self._orthogonalise(matrices.mT).mT
        x = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(self.precision)
        for _ in range(4):
            gram = x @ x.mT
            x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
        return x
