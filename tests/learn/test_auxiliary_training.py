"""Pretraining the networks that are not denoisers, and the parts of model files that conditioning added."""

import numpy as np
import pytest
import torch
from PIL import Image

from rawdenoise_gui.learn.pretrain.recipe import read_recipe
from rawdenoise_gui.learn.synthetic.rng import BatchRng
from rawdenoise_gui.learn.synthetic.scenes import SceneGenerator
from rawdenoise_gui.learn.synthetic.sensors import simulate_exposure
from rawdenoise_gui.learn.synthetic.textures import generate_textures
from rawdenoise_gui.library.model_file import read_header, read_tensors, select_tensors
from rawdenoise_gui.library.weights import decode_weights, extract_tensors
from rawdenoise_gui.nets.layouts import BAYER
from rawdenoise_gui.nets.network import Network, NoiseCondition
from rawdenoise_gui.paths import AUXILIARY_MODELS
from tests.learn.commands import run_command

IMAGES = generate_textures(2, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("architecture", "last_layer"), [("noise-estimator", "tail.0"), ("demosaicer", "backbone.tail")]
)
def test_pretrain_trains_auxiliary_network(architecture, last_layer, tmp_path):
    Image.fromarray(IMAGES[0]).save(tmp_path / "photo.png")
    recipe, output = tmp_path / "recipe.toml", tmp_path / "out.safetensors"
    recipe.write_text(f'[bayer]\narchitecture = "{architecture}"\ncrop = 96\nbatch = 2\nsteps = 2\n')
    assert run_command("pretrain", tmp_path, "--recipe", recipe, "-o", output, "--device", "cpu").exit_code == 0
    assert read_tensors(output)[f"bayer/{last_layer}.weight"].any()  # which starts at zero


@pytest.mark.parametrize("path", sorted(AUXILIARY_MODELS.glob("*.safetensors")), ids=lambda path: path.stem)
def test_auxiliary_model_matches_its_recipe(path):
    configs = read_recipe(path.with_suffix(".toml")).configs
    assert {name: (entry["architecture"], entry["sizes"]) for name, entry in read_header(path).networks.items()} == {
        config.layout: (config.architecture, config.sizes) for config in configs
    }


def test_simulate_exposure_states_the_correlation_of_its_noise():
    generator, rng = (
        SceneGenerator(IMAGES, BAYER, torch.device("cpu"), 0),
        BatchRng(40, torch.Generator().manual_seed(0)),
    )
    batch = simulate_exposure(generator, 96, (300, 1000), rng).batch
    variance = batch.clean.clamp(min=0) + batch.read_noise**2
    noise = ((batch.noisy - batch.clean) / variance.sqrt()).clamp(-4, 4)
    measured = (noise * noise.roll(2, 3)).mean((1, 2, 3)) / noise.square().mean((1, 2, 3))
    read_fraction = (batch.read_noise**2 / variance).mean((1, 2, 3))
    stated = torch.lerp(batch.correlation[:, 0, 1], batch.correlation[:, 1, 1], read_fraction)
    assert stated.max() > 0.3 and (measured - stated).abs().quantile(0.8) < 0.06


def test_specialise_gives_the_conditioned_result_and_compact_weights_keep_it():
    torch.manual_seed(0)
    network = Network(BAYER, "residual-unet", {"widths": [40, 40], "encoder": [1, 1], "decoder": [1]}, True).eval()
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.04)
    pixels = 5 + torch.randn(1, 1, 32, 32)
    condition = NoiseCondition(torch.full((1, 1, 1, 1), 3.0), torch.zeros(1, 1, 1, 1), torch.rand(1, 2, 8))
    expected = network(pixels, condition)
    torch.testing.assert_close(network.specialise(condition)(pixels, condition), expected, atol=1e-4, rtol=0)
    assert not torch.allclose(
        network(pixels, condition._replace(correlation=torch.zeros(1, 2, 8))), expected, atol=1e-4
    )
    tensors = extract_tensors(network, compact=True)
    assert any(tensor.dtype == np.int8 for tensor in tensors.values())
    network.load_state_dict(decode_weights(select_tensors("bayer", tensors)))
    assert (network(pixels, condition) - expected).abs().mean() < 0.01
