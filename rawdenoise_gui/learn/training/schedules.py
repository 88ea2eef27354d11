"""Learning rate schedules: each maps the completed fraction of training to a factor from 0 to 1."""

import math
from collections.abc import Callable


def _compute_cosine_decay(fraction: float) -> float:
    return (1 + math.cos(math.pi * fraction)) / 2


SCHEDULES: dict[str, Callable[[float], float]] = {
    "hold-and-fall": lambda fraction: min(1, (1 - fraction) / 0.75),
    "cosine": _compute_cosine_decay,
    "steps": lambda fraction: 0.6 ** int(3 * fraction),
    "restarts": lambda fraction: 0.5 ** int(3 * fraction) * _compute_cosine_decay(3 * fraction % 1),
}
