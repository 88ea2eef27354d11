"""A residual U-Net whose activations fit 8 bits, so that a CPU can run it from head to tail in integers.

In training mode every activation is clamped and rounded as in `inference/int8.py`. The network learns to work within
both limits, so it needs no calibration, and a highlight that saturates it does little harm. In evaluation mode it is a
plain floating-point network.
"""

from torch import Tensor
from torch.nn import functional

from rawdenoise_gui.nets.blocks import ResidualBlock
from rawdenoise_gui.nets.unet import ResidualUNet

STEP = 1 / 16  # An activation is `STEP * (code - zero_code)`, for a code from 0 to 255.
SIGNED_ZERO_CODE = 128


def bound_activations(x: Tensor, zero_code: int = SIGNED_ZERO_CODE) -> Tensor:
    """With a `zero_code` of 0, this is also a ReLU. Gradients pass straight through the rounding."""
    x = functional.hardtanh(x, -zero_code * STEP, (255 - zero_code) * STEP)
    x.detach().div_(STEP).round_().mul_(STEP)
    return x


class BoundedBlock(ResidualBlock):
    negative_slope = 0.0  # torch's int8 convolutions have no leaky ReLU.

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return super().forward(x)
        return bound_activations(self.second(bound_activations(self.first(x), 0)).add_(x))


class BoundedUNet(ResidualUNet):
    block_class = BoundedBlock

    def run_level(self, x: Tensor, depth: int, extras: dict[int, Tensor] | None = None) -> Tensor:
        if not self.training:
            return super().run_level(x, depth)
        x = self.encoders[depth](bound_activations(x))
        if depth == len(self.downs):
            return x
        below = self.run_level(self.downs[depth](x), depth + 1)
        return self.decoders[depth](bound_activations(self.ups[depth](below, x)))
