"""What the papers' recipes add to plain pretraining."""

from copy import replace

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.learn.finetune.recipes import RECIPES
from rawdenoise_gui.learn.pretrain import initialisation
from rawdenoise_gui.learn.pretrain.initialisation import initialise_network
from rawdenoise_gui.learn.pretrain.output import ModelOutput
from rawdenoise_gui.learn.pretrain.recipe import TrainingConfig, read_recipe
from rawdenoise_gui.learn.pretrain.run import pretrain_layout
from rawdenoise_gui.learn.synthetic.sensors import FULL_RANGES, build_virtual_cameras
from rawdenoise_gui.learn.synthetic.textures import generate_textures
from rawdenoise_gui.learn.training.distances import DISTANCES, compute_l1, compute_l1_colour, compute_ms_ssim
from rawdenoise_gui.learn.training.loop import TrainingPlan, run_training
from rawdenoise_gui.learn.training.optimiser import Optimiser
from rawdenoise_gui.library.catalogue import list_models
from rawdenoise_gui.library.model_file import read_header, read_tensors
from rawdenoise_gui.library.weights import build_networks
from rawdenoise_gui.nets.catalogue import ARCHITECTURES
from rawdenoise_gui.nets.conditioning import LAGS
from rawdenoise_gui.nets.nafnet_convnext import ConvNeXt
from rawdenoise_gui.nets.network import NoiseCondition
from rawdenoise_gui.paths import SHIPPED_MODELS

PAPERS = sorted((SHIPPED_MODELS / "paper").glob("*.toml"))
IMAGES = generate_textures(2, np.random.default_rng(0))


@pytest.fixture
def prior(tmp_path):
    weights = {name: torch.randn_like(weight) / 8 for name, weight in ConvNeXt((40, 80), (2, 2)).state_dict().items()}
    save_file(weights | {"head.fc.weight": torch.ones(3)}, path := tmp_path / "prior.safetensors")
    return str(path), weights


def test_paper_recipes_match_shipped_challenge_models():
    papers = {path.stem: read_recipe(path) for path in PAPERS}
    shipped = {model.name: model for model in list_models() if model.group == "challenge"}
    assert papers.keys() == shipped.keys() and len(papers) == 7
    for name, ((config,), card) in papers.items():
        assert config.architecture == read_header(shipped[name].path).networks[config.layout]["architecture"]
        assert card["finetune"] == shipped[name].card["finetune"] in RECIPES


@pytest.mark.parametrize("path", PAPERS, ids=lambda path: path.stem)
def test_paper_recipe_fits_its_network_and_trains(path, prior, tmp_path):
    (config,) = read_recipe(path).configs
    with torch.device("meta"):
        assert config.crop_size % (2 * ARCHITECTURES[config.architecture](9, 8, **config.sizes).multiple) == 0
    small = replace(config, sizes={}, crop_size=64, batch_size=1, steps=2, prior=config.prior and prior[0])
    output = tmp_path / "model.safetensors"
    pretrain_layout(IMAGES, small, {}, ModelOutput(output), torch.device("cpu"), print)
    header = read_header(output)
    assert header.networks["bayer"]["training"]["steps"] == 2
    backbone = build_networks(header, read_tensors(output))["bayer"].backbone
    assert backbone.tail.weight.any()
    if config.prior:
        for name, weight in backbone.prior.state_dict().items():
            assert torch.equal(weight, prior[1][name].half().float())


def test_initialise_network_downloads_named_prior(prior, monkeypatch):
    monkeypatch.setattr(initialisation, "hf_hub_download", lambda name, file, token: {"timm/atto": prior[0]}[name])
    network = initialise_network(TrainingConfig("bayer", "nafnet-convnext", 1, prior="timm/atto"), {})
    torch.testing.assert_close(dict(network.backbone.prior.state_dict()), prior[1])


def test_initialise_network_rejects_prior_for_other_architecture(prior):
    with pytest.raises(UserError, match="cannot be loaded"):
        initialise_network(TrainingConfig("bayer", "nafnet", 1, prior=prior[0]), {})


def test_grow_from_preserves_output_of_smaller_network():
    config = read_recipe(SHIPPED_MODELS / "best.toml").configs[0]
    small = SHIPPED_MODELS / "standard.safetensors"
    noisy = 5 + torch.randn(1, 1, 96, 96, generator=torch.Generator().manual_seed(0))
    condition = NoiseCondition(torch.full((1, 1, 1, 1), 3.0), torch.zeros(1, 1, 1, 1), torch.zeros(1, 2, len(LAGS)))
    old, new = build_networks(read_header(small), read_tensors(small))["bayer"], initialise_network(config, {})
    assert (new(noisy, condition) - old(noisy, condition)).abs().mean() < 0.05
    with pytest.raises(UserError, match="no smaller"):
        initialise_network(replace(config, sizes={"widths": [8, 8, 8, 8]}), {})


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [("steps", [1, 1, 0.6, 0.6, 0.36, 0.36]), ("restarts", [1, 0.5, 0.5, 0.25, 0.25, 0.2])],
)
def test_learning_rate_follows_schedule_to_its_minimum(schedule, expected):
    weight = torch.nn.Parameter(torch.zeros(1))
    optimiser = Optimiser([("weight", weight)], torch.float32, 0, use_muon=False)
    values = [weight.item() for _ in run_training(weight.sum, optimiser, TrainingPlan(1, np.inf, 6, schedule, 0, 0.2))]
    assert -np.diff(values, prepend=0) == pytest.approx(expected, abs=1e-3)  # Adam moves by its rate


@pytest.mark.parametrize("distance", DISTANCES.values(), ids=list(DISTANCES))
@pytest.mark.parametrize("level", [0, 100])
def test_distance_increases_with_error_and_has_finite_gradient(distance, level):
    generator = torch.Generator().manual_seed(0)
    target, noise = level * torch.rand(1, 4, 32, 32, generator=generator), torch.randn(4, 32, 32, generator=generator)
    results = (target + torch.tensor([0, 0.3, 1]).view(3, 1, 1, 1) * noise).requires_grad_()
    zero, small_error, large_error = metrics = distance(results, target.expand_as(results))
    metrics.sum().backward()
    assert zero < 0.002 < small_error < large_error and results.grad.isfinite().all()


def test_colour_loss_penalises_offset_more_than_noise():
    target = torch.full((1, 4, 8, 8), 20.0)
    shifted, noisy = target + 1, target + torch.tensor([1, -1]).repeat(4)
    assert compute_l1(shifted, target) == compute_l1(noisy, target)
    assert compute_l1_colour(shifted, target) > 1.4 * compute_l1_colour(noisy, target)
    assert compute_ms_ssim(shifted, target) > compute_ms_ssim(noisy, target)


def test_build_virtual_cameras_partitions_sensor_ranges():
    first, *_, last = cameras = build_virtual_cameras(5, 0, False)
    assert len(set(cameras)) == 5
    assert (first.tukey_lambda[0], last.tukey_lambda[1], first.row_noise[0], last.row_noise[1]) == (
        *FULL_RANGES.tukey_lambda,
        *FULL_RANGES.row_noise,
    )
