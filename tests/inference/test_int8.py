"""int8 networks against float32, and torch's private operators."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from rawdenoise_gui.inference import int8, runner
from rawdenoise_gui.inference.denoiser import Denoiser
from rawdenoise_gui.inference.device import CPU, supports_int8
from rawdenoise_gui.inference.int8 import Int8Convolution, Int8UNet, quantise_weight
from rawdenoise_gui.library.catalogue import choose_model
from rawdenoise_gui.library.weights import load_weights
from rawdenoise_gui.nets.blocks import HAS_ONEDNN
from rawdenoise_gui.nets.bounded_unet import STEP, BoundedUNet
from rawdenoise_gui.noise.profile import NoiseProfile
from rawdenoise_gui.raw.frame import CaptureMetadata
from tests.builders import make_frame, make_scene

pytestmark = pytest.mark.skipif(not HAS_ONEDNN, reason="int8 runs only on x86")

PROFILE = NoiseProfile(np.full(3, 10.0), np.full(3, 25.0))
FRAME = make_frame(scene=make_scene(288, 384) / 32, gain=10, read=25)


@pytest.fixture
def denoise(monkeypatch):
    """Returns the pixels, and whether the runner still uses int8."""

    def denoise_frame(frame, use_int8, name="standard", profile=PROFILE):
        monkeypatch.setattr(runner, "supports_int8", lambda device: use_int8)
        denoiser = Denoiser(name, load_weights(choose_model(name, CaptureMetadata()).path)[0], CPU)
        pixels = denoiser.denoise(frame, profile).pixels
        return pixels, all(each.uses_int8 for each in denoiser._runners.values())

    monkeypatch.setattr(runner, "choose_precision", lambda device: torch.float32)
    return denoise_frame


@pytest.mark.parametrize("channel_count", [16, 7])
@pytest.mark.parametrize("sign", [1, -1])
@torch.inference_mode()
def test_private_operators_convolve_and_accumulate_largest_products_without_saturating(sign, channel_count):
    """If this fails after an update of torch, users have silently lost int8's speed."""
    weight, bias = torch.full((channel_count, channel_count, 3, 3), sign / 400), torch.linspace(-1, 1, channel_count)
    codes = torch.full((20, 24, channel_count), 255, dtype=torch.uint8)
    values = torch.full((1, channel_count, 20, 24), 127 * STEP)
    expected = torch.nn.functional.conv2d(values, weight, bias, padding=1)[0].permute(1, 2, 0)
    convolution, total = Int8Convolution(weight, bias), torch.full_like(codes, 138)
    convolution.accumulate(codes, total)
    torch.testing.assert_close(convolution.convolve(codes, None), expected, atol=1e-3, rtol=0)
    torch.testing.assert_close(convolution.convolve(codes, 0) * STEP, expected.relu(), atol=STEP, rtol=0)
    torch.testing.assert_close((total - 138.0) * STEP, expected, atol=STEP, rtol=0)


def test_quantise_weight_keeps_pairs_within_16_bits_and_sums_of_taps():
    weight = torch.randn(64, 33, 3, 3, generator=torch.Generator().manual_seed(0))
    codes, scale = quantise_weight(weight)
    pairs = codes[:, :32].int().unflatten(1, (-1, 2))
    assert 255 * max(pairs.clamp(min=0).sum(2).max(), -pairs.clamp(max=0).sum(2).min()) < 2**15
    assert (codes.sum((2, 3)) - weight.sum((2, 3)) / scale[:, None]).abs().max() < 0.501


@pytest.mark.parametrize("amplitude", [1, 300])
@torch.inference_mode()
def test_int8_unet_matches_training_mode_also_where_activations_saturate(amplitude):
    torch.manual_seed(0)
    source = BoundedUNet(5, 3, widths=[16, 7, 24], encoder=[0, 1, 2], decoder=[1, 0])
    for module in source.modules():
        if isinstance(module, torch.nn.Conv2d):
            module.reset_parameters()
    expected = source(x := amplitude * torch.randn(2, 5, 52, 36))
    assert 0 < (Int8UNet(source)(x) - expected).abs().max() < 0.3 * expected.std()


@pytest.mark.parametrize(("name", "layout"), [("standard", "RGGB"), ("standard", "xtrans"), ("fast", "RGGB")])
def test_denoise_in_int8_matches_float32(name, layout, denoise):
    frame = make_frame(scene=make_scene(192, 288) / 32, layout=layout, gain=10, read=25)
    (result, uses_int8), (expected, _) = (denoise(frame, choice, name) for choice in (True, False))
    error = (result - expected) / PROFILE.sigma(expected - frame.black.mean(), 1)
    assert uses_int8 and 0 < error.std() < 0.04


@pytest.mark.parametrize(("layout", "radius"), [("RGGB", 12), ("xtrans", 12), ("RGGB", 200)])
def test_denoise_gives_float_result_around_bright_subject_at_low_iso(layout, radius, denoise):
    distance = np.hypot(*np.ogrid[-147:621, -140:628])
    frame = make_frame(scene=np.where(distance < radius, 0.8, 0.0002), layout=layout, gain=0.5, read=2)
    profile = replace(PROFILE, gain=np.full(3, 0.5), read_noise=np.full(3, 2.0))
    (result, _), (expected, _) = (denoise(frame, choice, profile=profile) for choice in (True, False))
    error = abs(result - expected) / profile.sigma(expected - frame.black.mean(), 1)
    assert error[abs(distance - radius) < 10].mean() < 0.01 and 0 < error.max() < 0.25


@pytest.mark.parametrize("fault", ["missing", "wrong"])
def test_denoise_falls_back_to_float_when_int8_fails(fault, denoise, monkeypatch, caplog):
    def accumulate(self, codes, total):
        if fault == "missing":
            raise AttributeError("no such operator")
        total += 40

    monkeypatch.setattr(int8.Int8Convolution, "accumulate", accumulate)
    result, uses_int8 = denoise(FRAME, True)
    assert not uses_int8 and "int8 does not work" in caplog.text
    assert np.array_equal(result, denoise(FRAME, False)[0])


def test_denoise_converts_again_only_after_weights_change(monkeypatch):
    monkeypatch.setattr(runner, "supports_int8", lambda device: True)
    networks = load_weights(choose_model("fast", CaptureMetadata()).path)[0]
    denoiser = Denoiser("fast", networks, CPU)
    first = denoiser.denoise(FRAME, PROFILE).pixels
    with monkeypatch.context() as patch:
        patch.delattr(runner, "convert_to_int8")
        assert np.array_equal(denoiser.denoise(FRAME, PROFILE).pixels, first)
    with torch.no_grad():
        networks["bayer"].backbone.encoders[0][0].second.weight.mul_(0.9)
    expected = Denoiser("fast", networks, CPU).denoise(FRAME, PROFILE).pixels
    assert np.array_equal(denoiser.denoise(FRAME, PROFILE).pixels, expected) and not np.array_equal(first, expected)


@pytest.mark.parametrize(("max_isa", "expected"), [("ALL", True), ("avx2", True), ("SSE41", False)])
def test_supports_int8_follows_instruction_sets(max_isa, expected, monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", max_isa)
    assert supports_int8(CPU) is expected and not supports_int8(torch.device("cuda"))
