"""The training loop. The schedule can follow wall-clock time, so that any machine completes it within a budget."""

import math
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.learn.training.optimiser import Optimiser
from rawdenoise_gui.learn.training.schedules import SCHEDULES


class DivergenceError(UserError):
    """The loss is not finite."""


class TrainingPlan(NamedTuple):
    """Training ends after `seconds` or `steps`, whichever is reached first."""

    learning_rate: float
    seconds: float
    steps: float = math.inf
    schedule: str = "hold-and-fall"
    warmup_steps: int = 60
    min_learning_rate: float = 0.0
    accumulation_steps: int = 1  # batches whose gradients are summed for one step


class TrainingStep(NamedTuple):
    seconds: float  # elapsed
    fraction: float  # of the plan, 0 to 1
    loss: float


def run_training(
    compute_next_loss: Callable[[], Tensor],
    optimiser: Optimiser,
    plan: TrainingPlan,
    elapsed: float = 0.0,
    graph_generator: torch.Generator | None = None,
) -> Iterator[TrainingStep]:
    """Yield after each step. `elapsed` is the seconds already trained. Raises `DivergenceError`.

    With a `graph_generator`, the CUDA generator of all random numbers in a step, steps are replayed as a CUDA graph.
    """

    def run_step() -> Tensor:
        losses = []
        for _ in range(plan.accumulation_steps):
            (batch_loss := compute_next_loss() / plan.accumulation_steps).backward()
            losses.append(batch_loss.detach())
        optimiser.apply_gradients()
        return torch.stack(losses).sum()

    def get_fraction() -> float:
        return max(elapsed / plan.seconds, optimiser.steps / plan.steps) if plan.seconds > 0 else 1

    start_time = time.monotonic() - elapsed
    step = capture_graph(run_step, graph_generator) if graph_generator and get_fraction() < 1 else run_step
    while (fraction := get_fraction()) < 1:
        learning_rate = max(plan.learning_rate * SCHEDULES[plan.schedule](fraction), plan.min_learning_rate)
        optimiser.start_step(min(learning_rate, plan.learning_rate * (optimiser.steps + 1) / max(plan.warmup_steps, 1)))
        if not math.isfinite(loss := step().item()):
            raise DivergenceError(f"training diverged (loss is {loss}); try a lower learning rate")
        elapsed = time.monotonic() - start_time
        yield TrainingStep(elapsed, get_fraction(), loss)


def capture_graph[T](function: Callable[[], T], generator: torch.Generator | None = None) -> Callable[[], T]:
    """Record `function` as a CUDA graph, which saves the time of launching its many small kernels.

    `function` runs twice first, and must never synchronise with the host. Each replay overwrites the same result.
    """
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(2):
            function()
    if generator:
        graph.register_generator_state(generator)
    with torch.cuda.graph(graph, stream=stream):
        result = function()

    def replay_graph() -> T:
        graph.replay()
        return result

    return replay_graph
