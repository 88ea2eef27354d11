"""The generalised Anscombe transform, which gives sensor noise a variance of 1 at every brightness.

Black maps to 0. Below black the curve is extended linearly, so negative values keep their information.
"""

from torch import Tensor


def stabilise(electrons: Tensor, read_noise: Tensor | float) -> Tensor:
    """Map electrons to units of the noise's sigma. `read_noise` is in electrons, and broadcasts."""
    knee = _compute_knee(read_noise)
    # 2 * (sqrt(x + knee**2) - knee), in a form that avoids cancellation and is linear below 0.
    return 2 * electrons / (electrons.clamp(min=0).add(knee**2).sqrt() + knee)


def unstabilise(stabilised: Tensor, read_noise: Tensor | float) -> Tensor:
    return stabilised * (stabilised.clamp(min=0) * 0.25 + _compute_knee(read_noise))


def _compute_knee(read_noise: Tensor | float) -> Tensor | float:
    return (read_noise**2 + 0.375) ** 0.5
