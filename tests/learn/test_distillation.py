"""Training for int8, and from a teacher."""

import pytest
import torch
from PIL import Image
from torch.func import functional_call

from rawdenoise_gui.learn.synthetic.rng import BatchRng
from rawdenoise_gui.learn.synthetic.scenes import SceneGenerator
from rawdenoise_gui.learn.synthetic.sensors import simulate_exposure
from rawdenoise_gui.learn.training.channel_scales import RATE_FACTOR, ChannelScales
from rawdenoise_gui.learn.training.losses import compute_loss
from rawdenoise_gui.library.catalogue import choose_model
from rawdenoise_gui.library.model_file import read_tensors
from rawdenoise_gui.nets.layouts import BAYER
from rawdenoise_gui.nets.network import Network, NoiseCondition
from rawdenoise_gui.noise.stabilise import stabilise
from rawdenoise_gui.raw.frame import CaptureMetadata
from tests.learn.commands import TINY_TABLE, run_command
from tests.learn.test_auxiliary_training import IMAGES


@torch.no_grad()
def test_channel_scales_change_only_the_rounding():
    torch.manual_seed(0)
    network = Network(BAYER, "bounded-unet", {"widths": [8, 12], "encoder": [1, 2], "decoder": [1]}, True)
    scales = ChannelScales(network)
    for parameter in network.parameters():
        parameter.normal_(std=0.1)
    for parameter in scales.parameters.values():
        parameter.uniform_(0.5 / RATE_FACTOR, 1 / RATE_FACTOR)
    condition = NoiseCondition(torch.full((1, 1, 1, 1), 3.0), torch.zeros(1, 1, 1, 1), torch.rand(1, 2, 8))
    inputs, weights = (5 + torch.randn(1, 1, 32, 32), condition), scales.compute_weights()
    expected = network.eval()(*inputs)
    torch.testing.assert_close(functional_call(network, weights, inputs), expected, atol=1e-4, rtol=0)
    unscaled, scaled = network.train()(*inputs), functional_call(network, weights, inputs)
    assert 0 < (scaled - expected).std() < 0.6 * (unscaled - expected).std()


def test_compute_loss_with_guide_is_least_at_the_guide_and_equals_its_own_loss():
    generator = SceneGenerator(IMAGES, BAYER, torch.device("cpu"), 0)
    batch = simulate_exposure(generator, 48, (50, 100), BatchRng(2, torch.Generator().manual_seed(0))).batch
    guide = batch.clean.lerp(batch.noisy, 0.3)

    def evaluate_result(result, guide):
        stabilised = stabilise(result, batch.read_noise)
        return compute_loss(lambda *_: stabilised, BAYER, batch, torch.float32, guide=guide).item()

    assert evaluate_result(guide, guide) == pytest.approx(evaluate_result(guide, None), abs=1e-3)
    assert evaluate_result(guide, guide) < evaluate_result(batch.clean, guide) - 2


@pytest.mark.parametrize(("teacher", "layout", "exit_code"), [("fast", "bayer", 0), ("nafnet", "xtrans", 1)])
def test_pretrain_trains_bounded_unet_if_teacher_has_the_layout(teacher, layout, exit_code, tmp_path):
    Image.fromarray(IMAGES[0]).save(tmp_path / "photo.png")
    recipe, output = tmp_path / "recipe.toml", tmp_path / "out.safetensors"
    (tmp_path / "teacher.safetensors").write_bytes(choose_model(teacher, CaptureMetadata()).path.read_bytes())
    options = 'steps = 6\nbatch = 2\nteacher = "teacher.safetensors"\nteacher_turns = 2\n'
    recipe.write_text(f"[{layout}]\n{TINY_TABLE.replace('residual', 'bounded')}{options}")
    result = run_command("pretrain", tmp_path, "--recipe", recipe, "-o", output, "--device", "cpu")
    assert result.exit_code == exit_code
    if exit_code:
        assert "holds no xtrans network" in result.output
    else:
        assert read_tensors(output)["bayer/backbone.tail.weight"].any()
