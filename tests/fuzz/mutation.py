"""Seeded mutations of binary files. With RAWDENOISE_FUZZ_SECONDS set, each test runs for at least that long."""

import os
import random
import time

_EDGE_VALUES = [
    *(value.to_bytes(4, order) for value in (0, 1, 11, 12, 2**31 - 1, 2**31, 2**32 - 1) for order in ("little", "big")),
    *(bytes.fromhex(value) for value in ("0b00", "0c00", "000b", "7f800001", "7ff00000", "7fe00000", "00000001" * 2)),
    bytes(600),
    b"\xff" * 600,
]


def iter_mutations(originals, count):
    """Yield `count` or more copies of `originals`, each with a few bytes changed, most of them near either end."""
    rng, deadline = random.Random(0), time.monotonic() + float(os.environ.get("RAWDENOISE_FUZZ_SECONDS", 0))
    while (count := count - 1) >= 0 or time.monotonic() < deadline:
        data = bytearray(rng.choice(originals))
        for _ in range(rng.choice((1, 1, 2, 4, 12))):
            offset = rng.choice((rng.randrange(-700, 700), rng.randrange(len(data)))) % len(data)
            patch = rng.choice((rng.randbytes(1), bytes([rng.randrange(14)]), rng.choice(_EDGE_VALUES)))
            data[offset : offset + len(patch)] = patch[: len(data) - offset]
        yield bytes(data[: rng.randrange(len(data))] if rng.random() < 0.05 else data)
