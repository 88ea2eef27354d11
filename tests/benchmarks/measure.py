"""Shared benchmark utilities. Imports are minimal, because a child's peak memory starts at its parent's."""

import math
import os
import pkgutil
import platform
import subprocess
import sys
import sysconfig
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

from rawdenoise_gui.startup import prepare_process


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float  # of all threads
    gigabytes: float  # at the peak


def describe_machine():
    cpu, cpuinfo = platform.processor() or platform.machine(), Path("/proc/cpuinfo")
    if cpuinfo.exists():
        fields = dict(map(str.strip, line.split(":", 1)) for line in cpuinfo.read_text().splitlines() if ":" in line)
        known = {"avx2", "avx_vnni", "avx512f", "avx512_vnni", "avx512_bf16", "amx_bf16"}
        extensions = known & set(fields.get("flags", "").split())
        cpu = f"{fields.get('model name', cpu)} ({' '.join(sorted(extensions))})"
    limit = f", limited to {isa}" if (isa := os.environ.get("ONEDNN_MAX_CPU_ISA")) else ""
    system = f"{platform.system()}, Python {platform.python_version()}"
    load = "" if sys.platform == "win32" else f", load {os.getloadavg()[0]:.1f}"
    return f"{cpu}{limit}, {os.cpu_count()} cores{load}, {system}"


def run_in_subprocess(function, *arguments, is_tuned=True):
    """Calls a benchmark function, named as "module.function", in a fresh process: tuned like the app's, by default."""
    with ProcessPoolExecutor(1, get_context("spawn"), prepare_process if is_tuned else None) as pool:
        return pool.submit(_call, function, *arguments).result()


def _call(function, *arguments):
    return pkgutil.resolve_name(f"tests.benchmarks.{function}")(*arguments)


def run_rawdenoise(*arguments):
    start = time.perf_counter()
    command = [Path(sysconfig.get_path("scripts"), "rawdenoise"), *arguments]
    if sys.platform == "win32":  # it has no wait4
        return Usage(
            time_best_of(lambda: subprocess.run(command, stdout=subprocess.DEVNULL, check=True)), math.nan, math.nan
        )
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"rawdenoise {arguments[0]} failed")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return Usage(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak)


def time_best_of(action, repeats=1):
    """Return the shortest time of `repeats` calls, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times)


def report(name, seconds, note=""):
    print(f"  {name:50}{seconds:8.3f} s  {note}".rstrip(), flush=True)


def time_baseline():
    """Seconds for each megapixel that the classic 7.8 M-parameter U-Net takes in float32: the network alone."""
    import torch

    from rawdenoise_gui.nets.led_unet import LedUNet

    network = LedUNet(4, 4, (32, 64, 128, 256, 512)).to(memory_format=torch.channels_last)
    tile = torch.rand(1, 4, 512, 512).contiguous(memory_format=torch.channels_last)
    with torch.inference_mode():
        return time_best_of(lambda: network(tile), 5) / (tile.numel() / 1e6)
