"""Training one layout's network on clean photos with simulated noise, and on real pairs if there are any."""

import uuid
from collections.abc import Callable
from copy import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.inference.device import choose_precision
from rawdenoise_gui.learn.pretrain.initialisation import initialise_network
from rawdenoise_gui.learn.pretrain.objectives import build_objective
from rawdenoise_gui.learn.pretrain.output import ModelOutput, get_run_id
from rawdenoise_gui.learn.pretrain.recipe import TrainingConfig, parse_config, serialise_config
from rawdenoise_gui.learn.synthetic.rng import BatchRng
from rawdenoise_gui.learn.synthetic.scenes import SceneGenerator
from rawdenoise_gui.learn.synthetic.sensors import Batch
from rawdenoise_gui.learn.training.adapters import Alignment
from rawdenoise_gui.learn.training.channel_scales import ChannelScales
from rawdenoise_gui.learn.training.checkpoint import CheckpointHeader, open_checkpoint, save_checkpoint
from rawdenoise_gui.learn.training.loop import TrainingPlan, TrainingStep, run_training
from rawdenoise_gui.learn.training.optimiser import Optimiser
from rawdenoise_gui.learn.training.signals import catch_stop_signals
from rawdenoise_gui.nets.bounded_unet import BoundedUNet
from rawdenoise_gui.nets.factory import AnyNetwork
from rawdenoise_gui.nets.network import Network

CHECKPOINT_SECONDS = 60
GRAPH_ARCHITECTURES = ("residual-unet", "noise-estimator", "demosaicer")  # known not to synchronise with the host


def pretrain_layout(
    photos: list[np.ndarray],
    config: TrainingConfig,
    card: dict[str, Any],
    output: ModelOutput,
    device: torch.device,
    listener: Callable[[TrainingStep], object],
    sample_real_batch: Callable[[], Batch] | None = None,
) -> None:
    """Train one network and add it to `output`. Without `photos` (uint8 sRGB), all batches are real.

    Main thread only: SIGINT and SIGTERM save a checkpoint and raise `UserError`.
    """
    network = initialise_network(config, check_output(output, config)).to(device)
    precision = choose_precision(device, training=True)
    adapter = _create_adapter(network, config)
    parameters = dict(network.named_parameters()) | (adapter.parameters if adapter else {})
    optimiser = Optimiser(parameters.items(), precision, config.weight_decay, config.optimiser == "muon")
    state = {name: weight.detach() for name, weight in parameters.items()} | optimiser.state
    checkpoint_path = output.get_checkpoint_path(config.layout)
    header = restore_checkpoint(checkpoint_path, config, state)
    seed = config.seed + optimiser.steps  # A resumed run must not repeat its first batches.
    batch_rng = BatchRng(config.batch_size, torch.Generator(device).manual_seed(seed))
    scenes = SceneGenerator(photos, network.layout, device, seed) if photos else None
    compute_next_loss = build_objective(network, config, scenes, batch_rng, precision, adapter, sample_real_batch)
    # A CUDA graph repeats the same kernels, so nothing in a step may be chosen on the host.
    is_static = not (sample_real_batch or adapter or config.two_resolutions or config.teacher)
    graph_generator = (
        batch_rng.generator
        if device.type == "cuda" and is_static and config.architecture in GRAPH_ARCHITECTURES
        else None
    )
    schedule = config.schedule, config.warmup_steps, config.min_learning_rate
    plan = TrainingPlan(config.learning_rate, 60 * config.minutes, config.steps, *schedule, config.accumulation_steps)
    with catch_stop_signals() as stop:
        saved_at = header.elapsed_seconds
        for step in run_training(compute_next_loss, optimiser, plan, header.elapsed_seconds, graph_generator):
            header = replace(header, elapsed_seconds=step.seconds)
            if step.seconds - saved_at >= CHECKPOINT_SECONDS:
                save_checkpoint(checkpoint_path, header, state)
                saved_at = step.seconds
            listener(step)
            if stop.is_set():
                break
        # The final checkpoint also keeps this layout from being trained again if a later one is interrupted.
        save_checkpoint(checkpoint_path, header, state)
    if stop.is_set():
        raise UserError(f"stopped after step {optimiser.steps}; run the same command to resume from {checkpoint_path}")

    if adapter:
        network.load_state_dict(adapter.compute_weights(), strict=False)
    try:
        output.add_network(
            network, _describe_training(header, optimiser.steps) | {"device": device.type}, card, config.compact
        )
    except (OSError, UserError) as error:
        raise UserError(
            f"{error}. The result is kept in {checkpoint_path}, from which the next run writes it"
        ) from error


def check_output(output: ModelOutput, config: TrainingConfig) -> dict[str, np.ndarray]:
    """Return the tensors in `output`. Raises `UserError` if it or its checkpoint belongs to another run."""
    run_id = restore_checkpoint(output.get_checkpoint_path(config.layout), config, {}).run_id
    return output.read_contents(config.layout, run_id)[1]


def restore_checkpoint(path: Path, config: TrainingConfig, state: dict[str, torch.Tensor]) -> CheckpointHeader:
    """Load the checkpoint into `state`, or start a new run if there is none. Raises `UserError` on a mismatch."""
    if not path.exists():
        return CheckpointHeader(serialise_config(config), 0.0, uuid.uuid4().hex)
    with open_checkpoint(path) as (header, file):
        if parse_config(header.config) != parse_config(serialise_config(config)):
            raise UserError(f"{path} was made by another recipe; delete it to start again")
        for name, tensor in state.items():
            tensor.copy_(file.get_tensor(name))
        run_id = get_run_id(_describe_training(header, int(file.get_tensor("steps"))))
    return CheckpointHeader(serialise_config(config), header.elapsed_seconds, run_id)


def _create_adapter(network: AnyNetwork, config: TrainingConfig) -> Alignment | ChannelScales | None:
    if config.virtual_cameras:
        return Alignment(network, config.virtual_cameras)
    if isinstance(network, Network) and isinstance(network.backbone, BoundedUNet):
        return ChannelScales(network)
    return None


def _describe_training(header: CheckpointHeader, step_count: int) -> dict[str, Any]:
    return {"steps": step_count, "minutes": round(header.elapsed_seconds / 60, 1), "run_id": header.run_id}
