"""Checks a GPU's results against the CPU's, and times it. Exits with 1 if a check fails.

python -m tests.benchmarks.gpu [--device cuda|mps|cpu] [--megapixels 24]
"""

import argparse
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.inference.device import choose_device
from rawdenoise_gui.inference.ensemble import load_ensemble
from rawdenoise_gui.inference.noise_estimate import estimate_noise
from rawdenoise_gui.library.catalogue import STANDARD, choose_model, list_models
from rawdenoise_gui.library.model_file import read_header
from rawdenoise_gui.raw.read import read_frame
from rawdenoise_gui.settings import DEVICES
from tests.benchmarks.command import time_denoise
from tests.benchmarks.files import write_capture_set, write_photo
from tests.benchmarks.measure import describe_machine, report, run_rawdenoise, time_best_of
from tests.builders import make_frame

MAX_DIFFERENCE = 0.03  # the mean difference, in sigmas of the noise
FILE_COUNT = 24


def compare_with_cpu(device):
    for model in list_models():
        for layout in ("GRBG", "xtrans", "mono", "linear") if model.name == STANDARD else ("GRBG",):
            frame = make_frame(300, 420, layout)
            profile, self_ensemble = estimate_noise(frame), layout == "xtrans"
            ensembles = (load_ensemble([model], name, self_ensemble) for name in (device, "cpu"))
            on_device, on_cpu = (ensemble.denoise(frame, profile) for ensemble in ensembles)
            difference = np.abs(on_device.pixels - on_cpu.pixels).mean() / profile.sigma(2000, 0)
            print(f"  {model.name}, {layout}: {difference:.4f} sigmas from the CPU's result", flush=True)
            yield difference < MAX_DIFFERENCE


def time_device(device, source):
    frame = read_frame(source)
    ensemble = load_ensemble([choose_model(STANDARD, frame.metadata)], device)
    seconds = time_best_of(partial(ensemble.denoise, frame, estimate_noise(frame)), 5)
    report(f"standard on {ensemble.first.device_name}, with transfers", seconds, "aim on an H100: 0.050 s for 24 MP")
    one, many = (time_denoise(source, count, "--device", device).seconds for count in (1, FILE_COUNT))
    report("each further file of a batch", (many - one) / (FILE_COUNT - 1), "aim on an H100: 0.250 s")


def check_finetune(device, directory):
    model = directory / "camera.safetensors"
    capture_set = write_capture_set(directory / "captures", 1)
    usage = run_rawdenoise("finetune", capture_set, "-o", model, "--minutes", "0.3", "--device", device)
    gain = read_header(model).card.get("gain_db", 0)
    report("finetune", usage.seconds, f"{gain:+.2f} dB")
    return gain > 0


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", choices=DEVICES, default="auto", help="cpu tests the check itself")
    parser.add_argument("--megapixels", type=float, default=24)
    options = parser.parse_args()
    try:
        device = choose_device(options.device).type
    except UserError as error:
        return str(error)
    if device == "cpu" and options.device == "auto":
        return "PyTorch finds no GPU on this computer"
    print(describe_machine())
    with tempfile.TemporaryDirectory() as name:
        os.environ["RAWDENOISE_HOME"] = name
        checks = list(compare_with_cpu(device))
        time_device(device, write_photo(Path(name, "photo.dng"), options.megapixels))
        checks.append(check_finetune(device, Path(name)))
    print(f"{sum(checks)} of {len(checks)} checks passed")
    return int(not all(checks))


if __name__ == "__main__":
    sys.exit(main())
