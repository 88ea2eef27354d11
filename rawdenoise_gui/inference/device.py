"""Choosing where a network runs, and in what precision."""

import logging
import math
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from threading import Lock

import numpy as np
import torch
from torch.nn import functional

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.memory import resume_collection
from rawdenoise_gui.nets.blocks import HAS_ONEDNN

CPU = torch.device("cpu")
CPU_CORES = torch.get_num_threads()  # read before any worker changes it
_GPU_LOCK, _QUEUE_LOCK = Lock(), Lock()
_GPU_THREAD = ThreadPoolExecutor(1, "gpu")


def choose_device(name: str = "auto") -> torch.device:
    """`name` is one of `DEVICES`. Raises `UserError` if that device is missing or does not work."""
    resume_collection()  # torch is imported by now
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        name = next(device for device in available if available[device] and not _probe_device(device))
    if not available[name]:
        raise UserError(f"PyTorch finds no {name} device on this computer")
    if error := _probe_device(name):
        raise UserError(f"this PyTorch cannot run on the {name} device ({error})")
    return torch.device(name)


@cache
def _probe_device(name: str) -> str:
    """Return the error of a test convolution, if any. PyTorch also lists GPUs that its build has no kernels for."""
    try:
        functional.conv2d(*torch.ones(2, 1, 1, 3, 3, device=name)).item()
    except RuntimeError as error:
        logging.getLogger(__name__).warning("The %s device does not work: %s", name, error)
        return str(error).partition("\n")[0]
    return ""


def choose_precision(device: torch.device, training: bool = False) -> torch.dtype:
    """The narrowest type that this hardware has instructions for. Gradients need the range of bfloat16."""
    if device.type == "cpu":
        return torch.bfloat16 if _cpu_has_bfloat16() else torch.float32
    if training:
        native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float32
    return torch.float16


def supports_int8(device: torch.device) -> bool:
    """From AVX2 on, oneDNN's int8 convolutions have a higher peak rate than those of `choose_precision`."""
    return device.type == "cpu" and HAS_ONEDNN and _get_max_isa() not in ("SSE41", "AVX")


@contextmanager
def lock_device(device: torch.device) -> Iterator[None]:
    """Hold a GPU exclusively: its memory is budgeted for one job, and MPS is not thread-safe. Not reentrant."""
    if device.type == "cpu":
        yield
        return
    with _QUEUE_LOCK:  # one lock alone is unfair: training would reacquire it at once and starve the preview
        _GPU_LOCK.acquire()
    try:
        yield
    finally:
        _GPU_LOCK.release()


@contextmanager
def open_worker_pool(device: torch.device, max_count: int) -> Iterator[ThreadPoolExecutor]:
    """Up to `max_count` threads that share the CPU's cores. A GPU has one permanent thread, for its cuDNN plans."""
    if device.type != "cpu":
        yield _GPU_THREAD
        return
    # More workers are faster than more intra-op threads, which synchronise after every layer.
    thread_count = math.ceil(CPU_CORES / max_count)
    pool = ThreadPoolExecutor(CPU_CORES // thread_count, "tile", set_thread_count, (thread_count,))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def get_free_memory(device: torch.device) -> int:
    """Return the bytes that torch can still allocate on a GPU."""
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


def allocate_tensor(shape: tuple[int, ...], device: torch.device) -> torch.Tensor:
    """Return uninitialised float32. On the CPU numpy allocates it, as its huge pages cause fewer page faults."""
    if device.type == "cpu":
        return torch.from_numpy(np.empty(shape, np.float32))
    return torch.empty(shape, device=device)


def upload(pixels: np.ndarray, device: torch.device) -> torch.Tensor:
    """Return float32 on `device`. CUDA converts after the transfer, which halves its time for 16-bit pixels."""
    if device.type != "cuda":
        pixels = pixels.astype(np.float32, copy=False)
    return torch.from_numpy(pixels).to(device).float()


def download(tensor: torch.Tensor) -> np.ndarray:
    if tensor.is_cuda:  # a copy to pinned memory is several times as fast, and torch reuses it
        tensor = torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True).copy_(tensor)
    return tensor.cpu().numpy()


def set_thread_count(count: int) -> None:
    """Set the number of intra-op threads for the calling thread."""
    torch.get_num_threads()  # a thread's first call resets its count, so it must come before ours
    torch.set_num_threads(count)


def is_out_of_memory(error: Exception) -> bool:
    """Only torch's CUDA allocator has an exception type for it. The others raise a RuntimeError."""
    libraries = ("ALLOC_FAILED", "ALLOCATION_FAILED", "Invalid buffer size")  # cuBLAS, cuDNN and Metal
    messages = ("out of memory", "allocate memory", "not enough memory", *libraries)
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(message in str(error) for message in messages)


def _get_max_isa() -> str:
    return os.environ.get("ONEDNN_MAX_CPU_ISA", "ALL").upper()


def _cpu_has_bfloat16() -> bool:
    # oneDNN also claims support where it only emulates bfloat16, which is slower than float32.
    allowed = _get_max_isa() not in ("AVX512_CORE", "AVX512_CORE_VNNI")
    return allowed and torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
