"""Seeded fuzzing of the opcode parsers, and of the code that applies what they accept."""

import struct
from contextlib import suppress
from dataclasses import replace

import numpy as np

from rawdenoise_gui.raw import opcodes
from rawdenoise_gui.raw.bad_pixels import find_bad_pixels, repair_bad_pixels
from tests.builders import make_frame
from tests.fuzz.mutation import iter_mutations

FRAMES = [make_frame(24, 24, layout) for layout in ("RGGB", "linear")]
OPCODES = [
    opcodes.Opcode(code, 0x01030000, 0, parameters)
    for code, parameters in {
        opcodes.FIX_BAD_PIXELS_CONSTANT: struct.pack(">2I", 0, 0),
        opcodes.FIX_BAD_PIXELS_LIST: struct.pack(">9I", 0, 1, 1, 3, 4, 0, 8, 24, 9),
        opcodes.MAP_POLYNOMIAL: struct.pack(">9I2d", 0, 0, 24, 24, 0, 1, 1, 1, 1, 0, 1),
        opcodes.GAIN_MAP: struct.pack(">10I4dI4f", 0, 0, 24, 24, 0, 1, 2, 2, 2, 2, 1, 1, 0, 0, 1, 1, 2, 1, 2),
    }.items()
]
ORIGINALS = [opcodes.pack_opcodes(chosen) for chosen in (OPCODES, *([opcode] for opcode in OPCODES))]


def test_opcodes_are_rejected_or_give_finite_results():
    map_count = 0
    for data in iter_mutations(ORIGINALS, 2000):
        parsed, gain_maps, mask = [], (), np.zeros((24, 24), bool)
        with suppress(struct.error, ValueError):
            parsed = opcodes.parse_opcodes(data)
            opcodes.check_lossy_opcodes(data)
        with suppress(struct.error, ValueError):
            gain_maps = tuple(opcodes.parse_gain_map(op, 24, 24) for op in parsed if op.code == opcodes.GAIN_MAP)
        with suppress(struct.error, ValueError):
            mask = find_bad_pixels(parsed, FRAMES[0].pixels, np.arange(len(data) % 3))
        assert not parsed or data.startswith(opcodes.pack_opcodes(parsed))
        map_count += len(gain_maps)
        for frame in FRAMES:
            gains = opcodes.sample_gain_maps(replace(frame, gain_maps=gain_maps), np.arange(24), np.arange(24))
            assert gains is None or np.isfinite(gains).all()
            repair_bad_pixels(pixels := frame.pixels.copy(), frame.pattern, mask)
            assert np.array_equal(pixels[~mask], frame.pixels[~mask])
            assert frame.pixels.min() <= pixels.min() <= pixels.max() <= frame.pixels.max()
    assert map_count > 100
