import numpy as np
import pytest
import torch

from rawdenoise_gui.inference.denoiser import Denoiser
from rawdenoise_gui.inference.noise_estimate import estimate_noise
from rawdenoise_gui.learn.synthetic.rng import BatchRng
from rawdenoise_gui.learn.synthetic.scenes import SceneGenerator
from rawdenoise_gui.learn.synthetic.sensors import simulate_exposure
from rawdenoise_gui.learn.synthetic.textures import generate_textures
from rawdenoise_gui.learn.training.losses import compute_loss
from rawdenoise_gui.learn.training.optimiser import Optimiser
from rawdenoise_gui.library.model_file import Header, read_header, read_tensors, write_model
from rawdenoise_gui.library.weights import build_networks, describe_network, extract_tensors
from rawdenoise_gui.nets.catalogue import ARCHITECTURES
from rawdenoise_gui.nets.layouts import BAYER, LAYOUTS, QUAD, XTRANS
from rawdenoise_gui.nets.network import Network
from tests.builders import make_frame

CPU = torch.device("cpu")
IMAGES = generate_textures(3, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("architecture", "layout"),
    [
        *((name, "bayer") for name in ARCHITECTURES),
        *(("residual-unet", n) for n in ("xtrans", "mono", "quad", "linear")),
    ],
)
def test_network_trains_round_trips_and_accepts_any_size(architecture, layout, tmp_path):
    torch.manual_seed(0)
    network = Network(LAYOUTS[layout], architecture, {}, conditioned=architecture == "residual-unet")
    rng = BatchRng(2, torch.Generator().manual_seed(0))
    batch = simulate_exposure(
        SceneGenerator(IMAGES, network.layout, CPU, 0), 2 * network.multiple, (50, 100), rng
    ).batch
    optimiser, losses = Optimiser(network.named_parameters(), torch.float32, 0), []
    for _ in range(8):
        loss = compute_loss(network, network.layout, batch, torch.float32)
        loss.backward()
        optimiser.start_step(1e-3)
        optimiser.apply_gradients()
        losses.append(loss.item())
    assert losses[-1] < losses[0] - 0.1

    path = tmp_path / "model.safetensors"
    write_model(path, Header({layout: describe_network(network, {})}), extract_tensors(network))
    reloaded = build_networks(read_header(path), read_tensors(path))
    assert compute_loss(reloaded[layout], network.layout, batch, torch.float32).item() == pytest.approx(
        compute_loss(network.eval(), network.layout, batch, torch.float32).item(), abs=0.02
    )

    for size in [(1, 1), (7, 10), (51, 97)]:
        frame = make_frame(*size, "GBRG" if layout == "bayer" else layout)
        result = Denoiser("test", reloaded, CPU).denoise(frame, estimate_noise(frame))
        assert result.pixels.shape[:2] == size and np.isfinite(result.pixels).all()


@pytest.mark.parametrize("layout", [BAYER, XTRANS, QUAD])
def test_layout_phase_finds_every_shift_and_flip(layout):
    for shift in np.ndindex(layout.pattern.shape):
        shifted = np.roll(layout.pattern, shift, (0, 1))
        for pattern in (shifted, shifted[::-1], shifted[:, ::-1], shifted.T):
            assert np.array_equal(np.roll(pattern, layout.phase(pattern), (0, 1)), layout.pattern)
