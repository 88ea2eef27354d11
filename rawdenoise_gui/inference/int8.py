"""Running a `BoundedUNet` in integers on an x86 CPU, through torch's private oneDNN operators.

Between the head and the tail, activations are uint8 codes of shape (height, width, channels). Each convolution rounds
and saturates its own output, which is all that `bound_activations` does, so no other pass over memory is needed.
"""

import copy
import logging
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rawdenoise_gui.inference.device import is_out_of_memory
from rawdenoise_gui.nets.blocks import Backbone
from rawdenoise_gui.nets.bounded_unet import SIGNED_ZERO_CODE, STEP, BoundedUNet
from rawdenoise_gui.nets.network import Network

# Without VNNI, the products of two adjacent channels are summed in 16 bits: 255 * 128 fits. Rounding adds up to 2.
MAX_PAIR_WEIGHT = 126
HEAD_BAND_ROWS = 48  # The head's float output stays in the CPU's cache until it is converted.


class Int8Convolution:
    """A convolution with a stride of 1 that keeps the size. `weight` is (outputs, inputs, rows, columns)."""

    def __init__(self, weight: Tensor, bias: Tensor, zero_code: int = SIGNED_ZERO_CODE) -> None:
        """`zero_code` is the input's."""
        codes, scale = quantise_weight(weight)
        geometry = [1, 1], [weight.shape[2] // 2] * 2, [1, 1], 1  # stride, padding, dilation, groups
        packed = torch.ops.onednn.qconv_prepack(codes, scale, STEP, zero_code, *geometry, None)
        self._operands = STEP, zero_code, packed, scale, torch.zeros(len(codes), dtype=torch.int64)
        self._options = bias.clone(), *geometry

    def convolve(self, codes: Tensor, zero_code: int | None) -> Tensor:
        """Return codes with `zero_code`, or float32 values if it is None."""
        output = (1.0, 0, torch.float32) if zero_code is None else (STEP, zero_code, None)
        operands = *self._operands, *self._options, *output
        return torch.ops.onednn.qconv_pointwise(_view_as_batch(codes), *operands, "none", [], "")[0].permute(1, 2, 0)

    def accumulate(self, codes: Tensor, total: Tensor) -> None:
        """Add the convolution to the signed codes `total`, in place."""
        signed = STEP, SIGNED_ZERO_CODE
        operands = *self._operands, _view_as_batch(total), *self._options, *signed, None, *signed
        torch.ops.onednn.qconv2d_pointwise.binary(_view_as_batch(codes), *operands, "sum", None, None, [], "")


class Int8UNet(Backbone):
    """Takes and returns what its `source` does, without gradients. Thread-safe."""

    @torch.no_grad()
    def __init__(self, source: BoundedUNet) -> None:
        super().__init__()
        self.multiple, self.halo, layers = source.multiple, source.halo, source.state_dict()

        def convert_layer(
            name: str, zero_code: int = SIGNED_ZERO_CODE, reshape: Callable[[Tensor], Tensor] | None = None
        ) -> Int8Convolution:
            weight, bias = layers[f"{name}.weight"], layers[f"{name}.bias"]
            weight = reshape(weight)[..., None, None] if reshape else weight
            return Int8Convolution(weight, bias.repeat(len(weight) // len(bias)), zero_code)

        self._head = layers["head.weight"] / STEP, layers["head.bias"] / STEP
        self._stages = {
            name: [
                (convert_layer(f"{name}.{i}.first"), convert_layer(f"{name}.{i}.second", 0)) for i in range(len(stage))
            ]
            for name, stage in source.named_modules()
            if isinstance(stage, nn.Sequential)
        }
        # With each 2 × 2 cell of the upper level moved into the channels, both are 1 × 1 convolutions.
        depths = range(len(source.downs))
        self._downs = [convert_layer(f"downs.{i}", reshape=lambda w: w.permute(0, 2, 3, 1).flatten(1)) for i in depths]
        self._ups = [convert_layer(f"ups.{i}", reshape=lambda w: w.permute(2, 3, 1, 0).flatten(0, 2)) for i in depths]
        self._tail = convert_layer("tail")

    def forward(self, x: Tensor) -> Tensor:
        codes = map(self._run_head, x.split(1))
        return torch.stack([self._tail.convolve(self._run_level(each, 0), None).permute(2, 0, 1) for each in codes])

    def _run_head(self, image: Tensor) -> Tensor:
        (weight, bias), (height, width) = self._head, image.shape[2:]
        codes, padded = np.empty((height, width, len(weight)), np.uint8), functional.pad(image, (0, 0, 1, 1))
        for top in range(0, height, HEAD_BAND_ROWS):
            rows = slice(top, top + HEAD_BAND_ROWS)
            band = functional.conv2d(padded[:, :, top : rows.stop + 2], weight, bias, padding=(0, 1))[0].float()
            band.add_(SIGNED_ZERO_CODE + 0.5)  # The conversion truncates.
            np.copyto(codes[rows], band.clamp_(0, 255).permute(1, 2, 0).numpy(), "unsafe")  # torch is slower
        return torch.from_numpy(codes)

    def _run_level(self, codes: Tensor, depth: int) -> Tensor:
        self._run_stage(f"encoders.{depth}", codes)
        if depth == len(self._downs):
            return codes
        height, width, _ = codes.shape
        cells = _swap_axes(codes, (height // 2, 2, width // 2, -1)).flatten(2)
        below = self._run_level(self._downs[depth].convolve(cells, SIGNED_ZERO_CODE), depth + 1)
        self._ups[depth].accumulate(below, cells)
        codes = _swap_axes(cells, (height // 2, width // 2, 2, -1)).view(codes.shape)
        self._run_stage(f"decoders.{depth}", codes)
        return codes

    def _run_stage(self, name: str, codes: Tensor) -> None:
        for first, second in self._stages[name]:
            second.accumulate(first.convolve(codes, 0), codes)


def convert_to_int8(network: Network, is_correct: Callable[[Network], bool]) -> Network | None:
    """Return a copy of `network` with an `Int8UNet`, or None if the operators fail or `is_correct` rejects it."""
    assert isinstance(network.backbone, BoundedUNet)
    try:
        converted = copy.deepcopy(network, {id(network.backbone): Int8UNet(network.backbone)})
        if is_correct(converted):
            return converted
        problem = "its results are wrong"
    except (AttributeError, RuntimeError) as error:
        if is_out_of_memory(error):
            raise
        problem = str(error)
    logging.getLogger(__name__).warning("int8 does not work (%s); using floating point", problem)
    return None


def quantise_weight(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Return int8 codes and a scale for each output channel, such that no pair of products saturates."""
    pairs = functional.pad(weight, (0, 0, 0, 0, 0, weight.shape[1] % 2)).unflatten(1, (-1, 2))
    peak = torch.maximum(pairs.clamp(min=0).sum(2), -pairs.clamp(max=0).sum(2)).amax((1, 2, 3))
    scale = peak.clamp(min=1e-20) / MAX_PAIR_WEIGHT
    # Rounding the running sum over a kernel's taps keeps its response to smooth activations, which carry colour.
    sums = (weight / scale[:, None, None, None]).flatten(2).cumsum(2).round()
    return functional.pad(sums, (1, 0)).diff().reshape(weight.shape).to(torch.int8), scale


def _view_as_batch(codes: Tensor) -> Tensor:
    return codes[None].permute(0, 3, 1, 2)


def _swap_axes(codes: Tensor, shape: tuple[int, int, int, int]) -> Tensor:
    """Return a copy of `codes` in `shape`, with the second and third axes swapped."""
    return torch.from_numpy(codes.numpy().reshape(shape).swapaxes(1, 2).copy())
