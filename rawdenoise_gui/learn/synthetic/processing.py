"""What cameras and converters do to pixels before saving them, which correlates the noise or makes it uneven."""

import torch
from torch import Tensor

from rawdenoise_gui.learn.synthetic.filters import build_gaussian, convolve, get_taps
from rawdenoise_gui.learn.synthetic.rng import BatchRng
from rawdenoise_gui.nets.conditioning import LAGS
from rawdenoise_gui.nets.estimator import compute_radius_squared
from rawdenoise_gui.nets.layouts import BAYER, LINEAR, MONO, QUAD, XTRANS, Layout
from rawdenoise_gui.nets.packing import tile_colour_masks

# The typical distance between pixels of one colour, and the fraction of images that are smoothed.
_SMOOTHING = {BAYER: (2.0, 0.2), XTRANS: (1.6, 0.15), QUAD: (1.8, 0.15), MONO: (1.0, 0.1), LINEAR: (1.2, 0.35)}
_PROBE_SIZE = 96


class Processing:
    """One random chain for each image: demosaicing for the linear layout, same-colour smoothing, and crosstalk."""

    def __init__(self, layout: Layout, rng: BatchRng, factor: Tensor) -> None:
        """`factor` is (batch, 1, 1, 1), and scales each step's probability. At 0 the noise stays independent."""
        self._layout, self._rng = layout, rng
        spacing, fraction = _SMOOTHING[layout]
        self.is_smoothed = rng.bernoulli(fraction * factor)
        self._amount = self.is_smoothed * rng.uniform(0.35, 1.6).clamp(max=1)
        sigma = spacing * rng.uniform(0.33, 0.95)
        # Many Bayer cameras filter the two greens separately.
        excluded_taps = rng.bernoulli(0.6 * (layout == BAYER)) & (get_taps(rng.device) % 2 == 1)
        self._kernels = [
            build_gaussian(sigma * rng.log_uniform(0.85, 1.18) * ~rng.bernoulli(0.06)) * ~excluded_taps
            for _ in range(2)
        ]
        self._crosstalk = build_gaussian(rng.bernoulli(0.05 * factor) * rng.uniform(0.35, 0.8))
        self._is_demosaiced, self._phase = rng.bernoulli(0.75 * factor), rng.integers(2, (2, 1, 1))
        self._uses_differences = rng.bernoulli(0.7)
        self._adaptivity = self._uses_differences * rng.uniform(-2, 6).clamp(min=0)

    def process(self, signal: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Return the processed `signal` and `noise`, which are (batch, channels, height, width)."""
        if self._layout == LINEAR:
            noisy, signal = self._demosaic(signal + noise), self._demosaic(signal)
            noise = noisy - signal
        signal, noise = self._smooth(signal, noise)
        return signal, convolve(noise, self._crosstalk, self._crosstalk)

    def measure_response(self, read_kernels: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        """Process white noise, as shot noise and, after `read_kernels`, as read noise.

        Returns the factors on their variances, (batch, 2, colours), and their correlation, (batch, 2, len(LAGS)).
        """
        white = self._rng.normal((self._layout.channel_count, _PROBE_SIZE, _PROBE_SIZE)).sign()
        probes = [white, convolve(white, *read_kernels)]
        if self._layout == LINEAR:
            probes = [self._demosaic(probe) for probe in probes]
        processed = torch.stack(
            [convolve(probe, self._crosstalk, self._crosstalk) for probe in self._smooth(*probes)], 1
        )
        masks = tile_colour_masks(self._layout, (_PROBE_SIZE, _PROBE_SIZE), white.device).flatten(1)
        variance = processed.square().flatten(2) @ (masks / masks.sum(1, keepdim=True)).T
        processed = processed * (variance.rsqrt() @ masks).view(processed.shape)
        correlation = torch.stack([(processed * processed.roll(lag, (2, 3, 4))).mean((2, 3, 4)) for lag in LAGS], 2)
        if self._layout.channel_count == 1:
            correlation[..., -1].zero_()
        return variance, correlation

    def _smooth(self, *images: Tensor) -> list[Tensor]:
        """Mix each pixel with the weighted mean of its own colour's neighbours."""
        stack = torch.stack([*images, torch.ones_like(images[0])], 1)
        if self._layout.channel_count < self._layout.colour_count:
            masks = tile_colour_masks(self._layout, stack.shape[3:], stack.device)[:, 0]
            planes = stack * masks
            sums = (convolve(planes.flatten(1, 2), *self._kernels).view_as(planes) * masks).sum(2, keepdim=True)
        else:
            sums = convolve(stack.flatten(1, 2), *self._kernels).view_as(stack)
        return [torch.lerp(image, sums[:, index] / sums[:, -1], self._amount) for index, image in enumerate(images)]

    def _demosaic(self, colours: Tensor) -> Tensor:
        """Sample a Bayer mosaic and interpolate it: bilinearly, with colour differences, or along edges too."""
        rows, columns = (torch.arange(size, device=colours.device) for size in colours.shape[2:])
        indices = (rows[:, None] + self._phase[:, :1]) % 2 + (columns + self._phase[:, 1:]) % 2
        mosaic, estimates, gradients = colours.gather(1, indices), [], []
        for axis in (2, 3):
            before, after = mosaic.roll(1, axis), mosaic.roll(-1, axis)
            curvature = 2 * mosaic - mosaic.roll(2, axis) - mosaic.roll(-2, axis)
            estimates.append((before + after) / 2 + self._uses_differences * curvature / 4)
            gradients.append(((before - after).abs() + curvature.abs() + 1e-6).log())
        green = torch.lerp(estimates[0], estimates[1], (self._adaptivity * (gradients[0] - gradients[1])).sigmoid())
        green = torch.where(indices == 1, mosaic, green)
        base = self._uses_differences * green
        differences = (mosaic - base) * torch.cat([indices == 0, indices == 2], 1)
        for axis in (2, 3):
            differences = differences + (differences.roll(1, axis) + differences.roll(-1, axis)) / 2
        red, blue = (base + differences).chunk(2, 1)
        return torch.where(self._is_demosaiced, torch.cat([red, green, blue], 1), colours)


def sample_log_lift(rng: BatchRng, size: int, radiance: Tensor) -> tuple[Tensor, Tensor]:
    """Return the log of the gain that the camera applied at each pixel, as a radial and a local (batch, 1, size, size).

    The first corrects lens shading. The second is smooth, or has steps where an HDR merge used a shorter exposure.
    """
    radius_squared, linear_fraction = compute_radius_squared((size, size), rng.device), rng.uniform(-0.1, 1.2)
    radial = linear_fraction * radius_squared + (1 - linear_fraction) * radius_squared**2
    radial = rng.bernoulli(0.2) * rng.uniform(0.15, 1.8) * radial
    brightness = torch.nn.functional.avg_pool2d(radiance.mean(1, keepdim=True), 12)
    brightness = torch.nn.functional.interpolate(brightness, size, mode="bilinear")
    brightness = brightness / brightness.mean((2, 3), keepdim=True).clamp(min=1e-9)
    field = torch.where(rng.bernoulli(0.5), rng.smooth_field(size, 2), rng.smooth_field(size))
    field = torch.where(rng.bernoulli(0.35), brightness - 1, field - field.mean((2, 3), keepdim=True))
    threshold = rng.uniform(-0.3, 0.4)
    level = (field > threshold).float() + rng.bernoulli(0.4) * (field > threshold + rng.uniform(0.4, 1.5))
    steps = rng.bernoulli(0.08) * rng.uniform(0.6, 2.2) * level
    return radial, steps + rng.bernoulli(0.03) * rng.uniform(0.2, 0.7) * rng.smooth_field(size)
