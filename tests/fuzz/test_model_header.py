"""A mutated model file either denoises or raises `UserError`. Set FUZZ_SECONDS to run for longer."""

import copy
import json
import os
import random
import time
from itertools import count
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.inference.denoiser import load_denoiser
from rawdenoise_gui.library.catalogue import describe_model
from rawdenoise_gui.library.model_file import read_tensors
from rawdenoise_gui.nets.catalogue import ARCHITECTURES
from rawdenoise_gui.noise.profile import NoiseProfile
from tests.builders import make_frame

# Format 1 has no checksum, so its mutations reach the code behind the checksum test.
SOURCE = Path(__file__).parents[1] / "stored" / "camera-1-all-keys.safetensors"
FRAME = make_frame(24, 36, serial="SN-0451", seconds=0.02)
PROFILE = NoiseProfile(np.full(3, 4.0), np.full(3, 6.0))
MIN_CASES = 400
NUMBERS = [-1, 0, 1, 2, 3, 16, 6000, 2**16, 2**31, 2**63, 10**400, 0.5, 1e-300, 1e300, float("inf"), float("nan")]
VALUES = [*NUMBERS, *ARCHITECTURES, None, True, "", "\udcff\0", "DEEP", {}, [], [2] * 40, [6000] * 4]
KEYS = ["width", "widths", "cascade", "window", "reach", "heads", "expansion", "xtrans", "checksum", "serial_digest"]


def list_slots(node):
    """Return (container, key) for every value under a JSON `node`."""
    keys = list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else []
    return [slot for key in keys for slot in [(node, key), *list_slots(node[key])]]


def mutate_model(fields, tensors, rng):
    fields = copy.deepcopy(fields)
    if rng.random() < 0.2:
        sizes = {key: rng.choice(VALUES) for key in rng.sample(KEYS[:7], rng.randrange(3))}
        fields["networks"]["bayer"] = {"architecture": rng.choice(list(ARCHITECTURES)), "sizes": copy.deepcopy(sizes)}
    for _ in range(rng.randrange(3)):
        container, key = rng.choice(list_slots(fields))
        if rng.random() < 0.15:
            del container[key]
        else:
            key = rng.choice(KEYS) if isinstance(container, dict) and rng.random() < 0.15 else key
            container[key] = copy.deepcopy(rng.choice(VALUES))
    text = json.dumps(fields).replace('"DEEP"', "[" * 200_000 + "]" * 200_000)
    contents = bytearray(save(tensors, {"rawdenoise": text}))
    header_size = 8 + int.from_bytes(contents[:8], "little")
    for _ in range(rng.choice([0, 0, 1, 3])):
        contents[rng.randrange(header_size)] = rng.choice([rng.randrange(256), *b'0129-"[,FIU'])
    return contents


def test_mutated_model_denoises_or_raises_user_error(tmp_path):
    with safe_open(SOURCE, "numpy") as file:
        fields, tensors = json.loads(file.metadata()["rawdenoise"]), read_tensors(SOURCE)
    deadline, accepted_count = time.monotonic() + float(os.environ.get("FUZZ_SECONDS", 0)), 0
    for seed in count():
        if seed >= MIN_CASES and time.monotonic() > deadline:
            break
        (path := tmp_path / f"seed-{seed}.safetensors").write_bytes(mutate_model(fields, tensors, random.Random(seed)))
        try:
            denoiser = load_denoiser(describe_model(path), "cpu").resolve_denoiser(FRAME)
            assert np.isfinite(denoiser.denoise(FRAME, PROFILE).pixels).all(), path
            accepted_count += 1
        except UserError as error:
            assert str(error).startswith(f"{path.name}: "), path
        path.unlink()
    print(f"{accepted_count} of {seed} mutations were accepted")
    assert 0.05 * seed < accepted_count < 0.8 * seed
