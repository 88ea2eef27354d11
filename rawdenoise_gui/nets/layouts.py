"""The sensor layouts that networks are trained for, and how each is packed into planes."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Layout:
    name: str = field(compare=False)
    rows: str  # the repeating pattern of colour indices; a network's input always starts at its origin
    cell: int  # the size in pixels of the square that is packed into one position of the planes
    channel_count: int = 1  # 3 for a demosaiced image, whose channels are its colours

    @cached_property
    def pattern(self) -> np.ndarray:
        return np.array([[int(colour) for colour in row] for row in self.rows.split()])

    @property
    def period(self) -> int:
        return len(self.pattern)

    @property
    def colour_count(self) -> int:
        return int(self.colour_indices.max()) + 1

    @cached_property
    def colour_indices(self) -> np.ndarray:
        """(channels, period, period)."""
        return self.pattern + np.arange(self.channel_count)[:, None, None]

    def phase(self, pattern: np.ndarray) -> tuple[int, int] | None:
        """Return the (row, column) of this layout's pattern at which `pattern` starts, or None if there is none."""
        if pattern.shape == self.pattern.shape:
            for y, x in np.ndindex(pattern.shape):
                if np.array_equal(np.roll(pattern, (y, x), (0, 1)), self.pattern):
                    return y, x
        return None


BAYER = Layout("bayer", "01 12", 2)
XTRANS = Layout("xtrans", "110112 112110 201021 112110 110112 021201", 3)
MONO = Layout("mono", "00 00", 2)
QUAD = Layout("quad", "0011 0011 1122 1122", 4)
LINEAR = Layout("linear", "00 00", 2, channel_count=3)
# The name of a model's second Bayer network, for noise that is correlated or banded. It equals BAYER.
BAYER_CORRELATED = replace(BAYER, name="bayer-correlated")
LAYOUTS = {layout.name: layout for layout in (BAYER, BAYER_CORRELATED, XTRANS, MONO, QUAD, LINEAR)}
