"""Device selection, and recovery from hardware faults."""

import threading
import time
from dataclasses import replace
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.inference import device as devices
from rawdenoise_gui.inference import runner
from rawdenoise_gui.inference.augmentation import PLAIN
from rawdenoise_gui.inference.denoiser import Denoiser, load_denoiser
from rawdenoise_gui.inference.device import CPU, choose_device, choose_precision, lock_device, open_worker_pool
from rawdenoise_gui.inference.ensemble import load_ensemble
from rawdenoise_gui.inference.mosaic import MosaicJob
from rawdenoise_gui.inference.noise_estimate import estimate_noise
from rawdenoise_gui.inference.tile_sizing import CPU_TILE_SIZE, MAX_GPU_TILE_SIZE, list_tile_sizes
from rawdenoise_gui.library.catalogue import choose_model
from rawdenoise_gui.library.model_file import Header, read_header, read_tensors, write_model
from rawdenoise_gui.nets.network import Network
from rawdenoise_gui.progress import Cancelled, Progress
from rawdenoise_gui.raw.frame import CaptureMetadata
from tests.builders import make_frame

FRAME = make_frame(400, 900)
PROFILE = estimate_noise(FRAME)


@pytest.fixture
def standard():
    return choose_model("standard", CaptureMetadata())


@pytest.fixture
def make_denoiser(standard):
    return lambda device=CPU: Denoiser("standard", load_denoiser(standard, "cpu").networks, device)


def assert_similar_pixels(result, expected):
    assert np.abs(result.pixels - expected.pixels).mean() < 0.03 * PROFILE.sigma(2000, 1)


@pytest.mark.parametrize("error", [float("nan"), float("inf"), 500.0])
@pytest.mark.parametrize("min_size", [0, 100])  # from the first probe on, or only in real tiles
def test_denoise_retries_invalid_half_precision_result_in_float32(error, min_size, make_denoiser, monkeypatch):
    expected, forward = make_denoiser().denoise(FRAME, PROFILE), Network.forward

    def forward_with_fault(self, stabilised, condition, precision):
        result = forward(self, stabilised, condition, torch.float32)
        return result + error if precision != torch.float32 and stabilised.shape[-1] > min_size else result

    monkeypatch.setattr(runner, "choose_precision", lambda device: torch.float16)
    monkeypatch.setattr(runner, "supports_int8", lambda device: False)
    monkeypatch.setattr(Network, "forward", forward_with_fault)
    assert_similar_pixels(make_denoiser().denoise(FRAME, PROFILE), expected)


def test_denoise_rejects_result_invalid_in_float32(make_denoiser, monkeypatch):
    monkeypatch.setattr(Network, "forward", lambda self, stabilised, *rest: stabilised * float("nan"))
    with pytest.raises(UserError, match="no valid result"):
        make_denoiser().denoise(FRAME, PROFILE)


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError("CUDA"), RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")], ids=repr
)
def test_denoise_retries_out_of_memory_with_smaller_tiles(error, make_denoiser, monkeypatch):
    expected, forward = make_denoiser().denoise(FRAME, PROFILE), Network.forward

    def forward_with_limit(self, stabilised, *rest):
        if stabilised.numel() > 380 * 380:
            raise error
        return forward(self, stabilised, *rest)

    monkeypatch.setattr(Network, "forward", forward_with_limit)
    assert_similar_pixels(make_denoiser().denoise(FRAME, PROFILE), expected)


def test_denoise_reports_out_of_memory_after_last_retry(make_denoiser, monkeypatch):
    def raise_out_of_memory(self, *inputs):
        raise MemoryError

    monkeypatch.setattr(Network, "forward", raise_out_of_memory)
    with pytest.raises(UserError, match="not enough free memory"):
        make_denoiser().denoise(FRAME, PROFILE)


def test_mosaic_job_gives_same_result_with_batched_tiles(monkeypatch):
    monkeypatch.setattr(runner, "supports_int8", lambda device: False)  # only GPUs get batches
    frame = replace(FRAME, black=FRAME.black.mean() + np.arange(35, dtype=np.float32).reshape(5, 7))
    network = load_denoiser(choose_model("standard", CaptureMetadata()), "cpu").networks["bayer"]
    sizes = []
    hook = network.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    job = partial(MosaicJob, frame, PROFILE, runner.Runner(network, CPU), PLAIN)
    single, batched = (job().run(144, pixels, Progress()) for pixels in (0, 140_000))
    hook.remove()
    assert max(sizes) == 3
    assert np.abs(single - batched).mean() < 0.01 * PROFILE.sigma(2000, 1)


@pytest.mark.parametrize(("free_bytes", "min_size"), [(1 << 28, 400), (80 << 30, MAX_GPU_TILE_SIZE)])
def test_list_tile_sizes_follows_free_gpu_memory(free_bytes, min_size, monkeypatch):
    monkeypatch.setattr("rawdenoise_gui.inference.tile_sizing.get_free_memory", lambda device: free_bytes)
    (tile_size, pixels), *smaller = list_tile_sizes(torch.device("cuda"), CPU_TILE_SIZE, halo=32)
    assert min_size <= tile_size <= MAX_GPU_TILE_SIZE and tile_size**2 <= pixels <= free_bytes / 200
    assert smaller[0] == (tile_size, 0) and smaller[-1][0] < 400


def test_lock_device_serves_waiting_thread_before_previous_holder():
    gpu, order = torch.device("mps"), []

    def record_lock(name):
        with lock_device(gpu):
            order.append(name)

    with lock_device(gpu):
        (preview := threading.Thread(target=record_lock, args=["preview"])).start()
        while not devices._QUEUE_LOCK.locked():
            time.sleep(0.001)
    record_lock("training")
    preview.join()
    assert order == ["preview", "training"]


def test_open_worker_pool_reuses_gpu_thread():
    threads = []
    for _ in range(2):
        with open_worker_pool(torch.device("cuda"), 1) as pool:
            threads.append(pool.submit(threading.current_thread).result())
    assert threads[0] is threads[1]


def test_denoise_falls_back_to_cpu_when_gpu_is_out_of_memory(make_denoiser, monkeypatch):
    expected, move = make_denoiser().denoise(FRAME, PROFILE), Network.to

    def raise_out_of_memory(self, device):
        if device.type == "mps":
            raise RuntimeError("MPS backend out of memory")
        return move(self, device)

    monkeypatch.setattr(Network, "to", raise_out_of_memory)
    monkeypatch.setattr("rawdenoise_gui.inference.tile_sizing.get_free_memory", lambda device: 0)
    assert_similar_pixels(make_denoiser(torch.device("mps")).denoise(FRAME, PROFILE), expected)


def test_denoise_reports_monotonic_progress_and_can_be_cancelled(make_denoiser):
    fractions, denoiser = [], make_denoiser()
    denoiser.cpu_tile_size = 192
    denoiser.denoise(FRAME, PROFILE, Progress(fractions.append))
    assert len(fractions) > 5 and fractions == sorted(fractions) and fractions[-1] == 1
    progress = Progress(lambda fraction: fraction > 0 and progress.cancel.set())
    with pytest.raises(Cancelled):
        denoiser.denoise(FRAME, PROFILE, progress)


def test_choose_device_prefers_gpu_and_reports_missing_device(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(devices, "_probe_device", lambda name: "")
    assert choose_device("auto").type == "mps"
    with pytest.raises(UserError, match="cuda"):
        choose_device("cuda")


def test_choose_device_skips_gpu_that_fails_probe(monkeypatch):
    ones = torch.ones

    def ones_without_kernels(*shape, device):
        if device == "cuda":
            raise RuntimeError("CUDA error: no kernel image is available\nCompile with ...")
        return ones(*shape)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch, "ones", ones_without_kernels)
    monkeypatch.setattr(devices, "_probe_device", devices._probe_device.__wrapped__)
    assert choose_device("auto") == CPU
    with pytest.raises(UserError, match=r"no kernel image is available\)$"):
        choose_device("cuda")


@pytest.mark.parametrize("max_isa", ["ALL", "avx512_core"])
@pytest.mark.parametrize(("cpu", "onednn"), [(True, True), (False, True), (True, False)])
def test_choose_precision_requires_native_bfloat16(cpu, onednn, max_isa, monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", max_isa)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: cpu)
    monkeypatch.setattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: onednn)
    assert choose_precision(CPU) == (torch.bfloat16 if cpu and onednn and max_isa == "ALL" else torch.float32)


def test_ensemble_falls_back_to_standard_for_missing_layout(standard, tmp_path):
    path, networks = tmp_path / "mine.safetensors", read_header(standard.path).networks
    write_model(path, Header({"bayer": networks["bayer"]}), read_tensors(standard.path))
    custom, xtrans = load_ensemble([choose_model(str(path), CaptureMetadata())], "cpu"), make_frame(layout="xtrans")
    assert (custom.describe_weights(FRAME), custom.describe_weights(xtrans)) == ("mine/bayer", "standard/xtrans")
    expected = load_denoiser(standard, "cpu").denoise(xtrans, PROFILE)
    assert np.array_equal(custom.denoise(xtrans, PROFILE).pixels, expected.pixels)


def test_denoise_gives_same_result_for_any_core_count(make_denoiser, monkeypatch):
    results = []
    for core_count in (1, 3):
        monkeypatch.setattr(devices, "CPU_CORES", core_count)
        results.append(make_denoiser().denoise(FRAME, PROFILE).pixels)
    assert np.abs(results[0] - results[1]).mean() < 0.005 * PROFILE.sigma(2000, 1)


@pytest.mark.parametrize(("core_count", "max_count", "expected"), [(2, 8, 2), (6, 8, 6), (12, 8, 6), (8, 2, 2)])
def test_open_worker_pool_uses_every_core(core_count, max_count, expected, monkeypatch):
    monkeypatch.setattr(devices, "CPU_CORES", core_count)
    monkeypatch.setattr(devices, "ThreadPoolExecutor", executor := Mock())
    with open_worker_pool(CPU, max_count):
        worker_count, _, _, (thread_count,) = executor.call_args.args
    assert (worker_count, worker_count * thread_count) == (expected, core_count)
