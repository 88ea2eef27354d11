"""The loss of one pretraining batch, for each kind of network."""

import random
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor
from torch.func import functional_call

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.learn.pretrain.recipe import TrainingConfig
from rawdenoise_gui.learn.pretrain.teacher import Teacher
from rawdenoise_gui.learn.synthetic.rng import BatchRng
from rawdenoise_gui.learn.synthetic.scenes import SceneGenerator
from rawdenoise_gui.learn.synthetic.sensors import (
    Batch,
    Exposure,
    build_virtual_cameras,
    perturb_estimate,
    simulate_exposure,
)
from rawdenoise_gui.learn.training.adapters import Alignment
from rawdenoise_gui.learn.training.channel_scales import ChannelScales
from rawdenoise_gui.learn.training.demosaicing_loss import compute_demosaicing_loss
from rawdenoise_gui.learn.training.distances import DISTANCES
from rawdenoise_gui.learn.training.estimation_loss import compute_estimation_loss
from rawdenoise_gui.learn.training.losses import compute_loss
from rawdenoise_gui.library.catalogue import STANDARD, choose_model
from rawdenoise_gui.library.weights import load_weights
from rawdenoise_gui.nets.bounded_unet import BoundedUNet
from rawdenoise_gui.nets.demosaicer import Demosaicer
from rawdenoise_gui.nets.estimator import NoiseEstimator
from rawdenoise_gui.nets.factory import AnyNetwork
from rawdenoise_gui.nets.local_pooling import NARROW, WIDE, set_pooling_sigma
from rawdenoise_gui.nets.network import Network
from rawdenoise_gui.noise.stabilise import stabilise, unstabilise
from rawdenoise_gui.raw.frame import CaptureMetadata

FLOAT_FRACTION = 0.2  # of the steps of a `BoundedUNet`
MAX_INT8_WHITE = 2000.0  # electrons. The sharpest edges then exceed `MAX_INT8_CONTRAST`


def build_objective(
    network: AnyNetwork,
    config: TrainingConfig,
    scenes: SceneGenerator | None,
    batch_rng: BatchRng,
    precision: torch.dtype,
    adapter: Alignment | ChannelScales | None,
    sample_real_batch: Callable[[], Batch] | None,
) -> Callable[[], Tensor]:
    """Return a function that samples a batch and computes its loss. Only denoisers use real batches."""
    # A denoiser that is not told the noise's correlation is trained on independent noise.
    is_processed = config.conditioned or not isinstance(network, Network)
    processing_factor = is_processed * config.processing_factor
    cameras = build_virtual_cameras(config.virtual_cameras or 1, config.gaussian_fraction, processing_factor)
    rng = random.Random(batch_rng.generator.initial_seed())

    def simulate(camera_index: int = 0, white_range: tuple[float, float] = config.white_range) -> Exposure:
        if scenes is None:
            raise UserError(f"a {config.architecture} trains on simulated noise alone: set real_share below 1")
        return simulate_exposure(scenes, config.crop_size, white_range, batch_rng, cameras[camera_index])

    if isinstance(network, NoiseEstimator):
        return lambda: compute_estimation_loss(network, simulate(), batch_rng)
    if isinstance(network, Demosaicer):
        denoisers, _ = load_weights(choose_model(STANDARD, CaptureMetadata()).path)
        denoiser = denoisers[config.layout].requires_grad_(False).to(batch_rng.device)

        def compute_demosaicer_loss() -> Tensor:
            batch = perturb_estimate((exposure := simulate()).batch, batch_rng)
            stabilised = denoiser(stabilise(batch.noisy, batch.read_noise), batch.condition, precision)
            denoised = unstabilise(stabilised, batch.read_noise)
            return compute_demosaicing_loss(network, exposure, batch, denoised, batch_rng, precision)

        return compute_demosaicer_loss

    teacher = None
    if config.teacher:
        teacher = Teacher(Path(config.teacher), config.layout, config.teacher_turns, batch_rng.device)

    def compute_denoiser_loss() -> Tensor:
        index, (low, high) = rng.randrange(len(cameras)), config.white_range
        if isinstance(network.backbone, BoundedUNet):
            # Areas of high contrast run in floating point, which is the backbone's evaluation mode.
            is_int8, limit = rng.random() > FLOAT_FRACTION, min(max(MAX_INT8_WHITE, low), high)
            low, high = (low, limit) if is_int8 else (limit, high)
            network.backbone.train(is_int8)
        if sample_real_batch and (not scenes or rng.random() < config.real_fraction):
            batch = sample_real_batch()
        else:
            batch = perturb_estimate(simulate(index, (low, high)).batch, batch_rng)
        guide = teacher.denoise_batch(batch, precision, rng) if teacher else None
        if config.two_resolutions:
            set_pooling_sigma(network, rng.choice((WIDE, NARROW)))
        if isinstance(adapter, Alignment):
            weights = adapter.compute_weights(index)
        else:
            weights = adapter.compute_weights() if adapter else {}
        forward = (lambda *inputs: functional_call(network, weights, inputs)) if weights else network
        return compute_loss(forward, network.layout, batch, precision, DISTANCES[config.loss], config.balanced, guide)

    return compute_denoiser_loss
