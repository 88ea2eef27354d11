"""Training a network through the phases of a recipe."""

import copy
import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import ExitStack
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call

from rawdenoise_gui.inference.device import CPU_CORES, choose_precision, open_worker_pool, set_thread_count
from rawdenoise_gui.learn.finetune.recipes import AdapterKind, BatchKind, Phase
from rawdenoise_gui.learn.pairs.batches import BatchSampler, split_batch
from rawdenoise_gui.learn.synthetic.sensors import Batch
from rawdenoise_gui.learn.training.adapters import Adapter, Alignment, AllWeights, OutOfModelBranch
from rawdenoise_gui.learn.training.loop import TrainingPlan, run_training
from rawdenoise_gui.learn.training.losses import compute_loss
from rawdenoise_gui.learn.training.optimiser import Optimiser
from rawdenoise_gui.nets.network import Network

ADAPTERS: dict[AdapterKind, type[Adapter]] = {
    AdapterKind.ALL: AllWeights,
    AdapterKind.ALIGNMENT: Alignment,
    AdapterKind.OMNR: OutOfModelBranch,
}
SAMPLE_METHODS = {
    BatchKind.REAL: BatchSampler.sample_real,
    BatchKind.BRIGHTENED: BatchSampler.sample_brightened,
    BatchKind.FITTED: BatchSampler.sample_fitted,
    BatchKind.MIXED: BatchSampler.sample_mixed,
}
# A minute on a CPU is a few hundred steps. Pretraining's momentum and warm-up would lag for a large part of them.
MOMENTUM, WARMUP_STEPS = 0.6, 5
MIN_EMA_WEIGHT = 0.03  # of a step in the moving average of the weights, which is validated and saved
EMA_FRACTION = 0.2  # of the steps so far, which that average spans until `MIN_EMA_WEIGHT` limits it


def train_phases(ema: Network, sampler: BatchSampler, phases: tuple[Phase, ...], seconds: float) -> Iterator[float]:
    """Train a copy of `ema`, set `ema` to the copy's moving average, and yield the elapsed seconds after each step."""
    frozen = {name for name, weight in ema.named_parameters() if not weight.requires_grad}  # a pretrained prior
    precision = choose_precision(sampler.device, training=True)
    worker_count = math.gcd(CPU_CORES, sampler.batch_size) if sampler.device.type == "cpu" else 1
    # Each worker needs a copy, because `functional_call` and a conditioner change the module while they run.
    networks = [copy.deepcopy(ema).requires_grad_(False) for _ in range(worker_count)]

    def compute_batch_loss(network: Network, batch: Batch) -> Tensor:
        weights = adapter.compute_weights()
        return compute_loss(lambda *inputs: functional_call(network, weights, inputs), ema.layout, batch, precision)

    start_time, end_weights, step_count = time.monotonic(), np.cumsum([phase.weight for phase in phases]), 0
    with ExitStack() as stack:
        pool = stack.enter_context(open_worker_pool(sampler.device, worker_count)) if worker_count > 1 else None
        stack.callback(set_thread_count, CPU_CORES)
        set_thread_count(1 if pool else CPU_CORES)
        for phase, end_weight in zip(phases, end_weights, strict=True):
            adapter = ADAPTERS[phase.adapter_kind](networks[0])
            adapter.parameters = {name: weight for name, weight in adapter.parameters.items() if name not in frozen}
            optimiser = Optimiser(adapter.parameters.items(), precision, weight_decay=0, momentum=MOMENTUM)
            sample_batch = partial(SAMPLE_METHODS[phase.batch_kind], sampler, sampler.batch_size)
            losses = _iterate_losses([partial(compute_batch_loss, each) for each in networks], sample_batch, pool)
            remaining = start_time + seconds * end_weight / end_weights[-1] - time.monotonic()
            plan = TrainingPlan(phase.learning_rate, remaining, warmup_steps=WARMUP_STEPS)
            for _ in run_training(partial(next, losses), optimiser, plan):
                ema_weight = max(MIN_EMA_WEIGHT, 1 / (1 + EMA_FRACTION * (step_count := step_count + 1)))
                with torch.no_grad():
                    for name, weight in adapter.compute_weights().items():
                        ema.get_parameter(name).lerp_(weight, ema_weight)
                yield time.monotonic() - start_time
            with torch.no_grad():
                trained = adapter.compute_weights()
                for network in networks:
                    network.load_state_dict(trained, strict=False)


def _iterate_losses(
    loss_functions: list[Callable[[Batch], Tensor]], sample_batch: Callable[[], Batch], pool: Executor | None
) -> Iterator[Tensor]:
    """Yield each batch's loss. With a `pool`, its gradients are accumulated already, and `backward` adds nothing.

    Workers that each take a part of the batch are faster than intra-op threads, and do not stall on a busy CPU.
    """

    def accumulate_gradients(compute_part_loss: Callable[[Batch], Tensor], part: Batch) -> Tensor:
        (loss := compute_part_loss(part) / len(loss_functions)).backward()
        return loss.detach()

    batch = sample_batch()
    while True:
        if pool:
            losses = pool.map(accumulate_gradients, loss_functions, split_batch(batch, len(loss_functions)))
            batch = sample_batch()  # while the workers run
            yield torch.stack(list(losses)).sum().requires_grad_()
        else:
            yield loss_functions[0](batch)
            batch = sample_batch()
