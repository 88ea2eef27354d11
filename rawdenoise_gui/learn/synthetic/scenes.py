"""Converting sRGB images into the noise-free light that a sensor receives.

Everything is sampled on the training device with no synchronisation, so that a CUDA graph can contain it.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rawdenoise_gui.learn.synthetic.filters import FILTER_RADIUS, build_gaussian, convolve
from rawdenoise_gui.learn.synthetic.rng import BatchRng
from rawdenoise_gui.learn.synthetic.textures import generate_textures
from rawdenoise_gui.nets.layouts import Layout
from rawdenoise_gui.nets.packing import tile_colour_indices

TEXTURE_FRACTION = 0.06
DEFOCUSED_FRACTION = 0.12  # Skies and backgrounds in full-size photos are smoother than any training image.
ROTATED_FRACTION = 0.2
STAR_AREA = 600  # pixels for each star, in the densest field
TYPICAL_READ_NOISE = 3.0  # electrons


@dataclass(frozen=True)
class Scenes:
    radiance: Tensor  # (batch, colours, size, size) camera colours; the image's white is 1
    neutral: Tensor  # (batch, colours, 1, 1): the white balance that the camera would record
    to_srgb: Tensor  # (batch, colours, colours): white balance and camera matrix


def sample_layout(colours: Tensor, layout: Layout) -> Tensor:
    """Return the (batch, channels, height, width) pixels that `layout` records of (batch, colours, height, width)."""
    indices = tile_colour_indices(layout, colours.shape[2:], colours.device)
    return colours.gather(1, indices.expand(len(colours), -1, -1, -1))


class SceneGenerator:
    """Holds 8-bit sRGB `photos`, and procedural textures, on `device` at 3 bytes a pixel."""

    def __init__(self, photos: list[np.ndarray], layout: Layout, device: torch.device, seed: int) -> None:
        self.layout, self.device = layout, device
        textures = generate_textures(min(len(photos), 120), np.random.default_rng(seed))
        # The square root is a compromise between sampling uniformly by image and by pixel.
        weights = np.array([photo.size**0.5 for photo in photos])
        weights = np.append(weights, [TEXTURE_FRACTION * weights.sum() / len(textures)] * len(textures))
        shapes = np.array([image.shape[:2] for image in photos + textures])
        pixels = np.concatenate([image.reshape(-1, 3) for image in photos + textures])
        self._pixels, self._shapes = torch.from_numpy(pixels).to(device), torch.tensor(shapes, device=device)
        self._starts = torch.tensor(shapes.prod(1).cumsum() - shapes.prod(1), device=device)
        self._cumulative_weights = torch.tensor(weights.cumsum() / weights.sum(), dtype=torch.float32, device=device)
        self._mixing = torch.tensor([[0.64, 0.30, 0.06], [0.10, 0.72, 0.18], [0.03, 0.30, 0.67]], device=device)
        self._daylight, self._warmth = torch.tensor([[0.52, 1.0, 0.6], [0.2, 0.0, -0.25]], device=device)[..., None]

    def generate_scenes(self, rng: BatchRng, size: int, white: Tensor) -> Scenes:
        """`white` is the (batch, 1, 1, 1) electron count at the image's white, which sets how faint stars are."""
        padded_size = size + 2 * FILTER_RADIUS
        light = ((self._sample_crops(rng, padded_size) + 0.5) / 256).clamp_(1e-4, 1)
        light = torch.where(rng.bernoulli(0.08), light.roll(1, 1), light) ** rng.uniform(1.9, 2.6)
        light = light / (1 - rng.bernoulli(0.2) * rng.uniform(0, 0.8) * light)  # inverts a highlight roll-off
        is_granular, is_night_sky = rng.bernoulli(0.1), rng.bernoulli(0.09)
        is_flat = rng.bernoulli(0.02) | ((is_granular | is_night_sky) & rng.bernoulli(0.5))
        light = torch.where(is_flat, light.mean((2, 3), keepdim=True), light)
        shading = rng.bernoulli(0.4) * rng.uniform(0, 0.9) * rng.smooth_field(padded_size)
        light = light * (shading + is_granular * _sample_grain(rng, padded_size)).exp()
        light = light * torch.where(is_night_sky, rng.log_uniform(1e-3, 0.3), 1.0) * ~rng.bernoulli(0.015)

        has_stars = is_night_sky | rng.bernoulli(0.05)
        blur_sigma = torch.where(rng.bernoulli(0.22), rng.uniform(0.9, 2.0), rng.uniform(0.3, 0.9))
        blur_sigma = torch.where(has_stars, rng.log_uniform(0.42, 1.7), blur_sigma)
        sky_noise = (TYPICAL_READ_NOISE**2 + white * light.mean((1, 2, 3), keepdim=True)).sqrt() / white
        _add_stars(light, has_stars * sky_noise * (1 + 3.5 * blur_sigma), rng)
        aberration = rng.bernoulli(0.2) * rng.uniform(0, 0.4)  # lateral and axial chromatic aberration
        blur_sigma = blur_sigma * ((0.04 + 0.3 * aberration) * rng.normal((3, 1, 1))).exp()
        light = convolve(light, *(build_gaussian(blur_sigma, aberration * rng.normal((3, 1, 1))) for _ in range(2)))
        return self._apply_camera_response(light[..., FILTER_RADIUS:-FILTER_RADIUS, FILTER_RADIUS:-FILTER_RADIUS], rng)

    def _sample_crops(self, rng: BatchRng, size: int) -> Tensor:
        """Return (batch, 3, size, size) from 0 to 255. An image that is too small is reflected at its edges."""
        indices = torch.searchsorted(self._cumulative_weights, rng.uniform(0, 0.99999, ()))
        shapes = self._shapes[indices][..., None]
        origins = (rng.uniform(shape=(2, 1)) * (shapes - size + 1).clamp(min=1)).long()
        coordinates = origins + torch.arange(size, device=self.device)
        coordinates = shapes - 1 - (coordinates % (2 * shapes - 2) - shapes + 1).abs()
        rows, columns = torch.where(rng.uniform(shape=(2, 1)) < 0.5, coordinates, coordinates.flip(2)).unbind(1)
        offsets = (self._starts[indices, None] + rows * shapes[:, 1])[..., None] + columns[:, None]
        offsets = torch.where(rng.bernoulli(0.5)[:, 0], offsets, offsets.mT)
        crops = self._pixels[offsets].permute(0, 3, 1, 2).contiguous().float()

        mode, angle = rng.uniform(), rng.uniform(0, math.pi / 2)
        zoom = torch.where(mode < DEFOCUSED_FRACTION, rng.log_uniform(0.025, 0.5), rng.uniform(0.65, 1))
        x = zoom * torch.linspace(-1, 1, size, device=self.device)[:, None]
        y = x.transpose(1, 2)
        grid = torch.cat([x * angle.cos() - y * angle.sin(), x * angle.sin() + y * angle.cos()], 3)
        resampled = functional.grid_sample(crops, grid, "bicubic", "reflection", align_corners=True)
        return torch.where(mode < DEFOCUSED_FRACTION + ROTATED_FRACTION, resampled, crops)

    def _apply_camera_response(self, light: Tensor, rng: BatchRng) -> Scenes:
        """Apply a random colour matrix and illuminant, and sometimes a tint that the white balance misses."""
        if self.layout.colour_count == 1:
            ones = torch.ones_like(light[:, :1, :1, :1])
            return Scenes(light.mean(1, keepdim=True), ones, ones[..., 0])
        mixing = self._mixing * rng.log_uniform(0.7, 1.4, (3, 3))
        mixing = torch.lerp(mixing, torch.eye(3, device=self.device), rng.uniform(shape=(1, 1)) ** 3 * 0.7)
        neutral = self._daylight * (self._warmth * rng.normal((1, 1))).exp() * rng.log_uniform(0.85, 1.18, (3, 1))
        to_camera = neutral * mixing / mixing.sum(2, keepdim=True)
        tint = (rng.bernoulli(0.08) * rng.normal((3, 1, 1)) * 0.7).exp()
        # torch.linalg.inv would synchronise with the host.
        cofactors = torch.linalg.cross(to_camera.roll(-1, 1), to_camera.roll(1, 1))
        to_srgb = cofactors.mT / (cofactors[:, :1] * to_camera[:, :1]).sum(2, keepdim=True)
        return Scenes(tint * apply_matrix(to_camera, light), neutral[..., None], to_srgb)


def apply_matrix(matrix: Tensor, images: Tensor) -> Tensor:
    """Multiply each pixel of (batch, colours, height, width) `images` by a (batch, colours, colours) `matrix`."""
    return (matrix[..., None, None] * images[:, None]).sum(2)  # A GPU rounds matrix products to 10 bits.


def _sample_grain(rng: BatchRng, size: int) -> Tensor:
    """Return the log reflectance of sand, stone or paper: (batch, 3, size, size), mostly equal in all colours."""
    sigma = rng.log_uniform(0.3, 2.2)
    grain = rng.normal((1, size, size)) + rng.bernoulli(0.3) * rng.uniform(0, 0.6) * rng.normal((3, size, size))
    grain = convolve(grain, *(build_gaussian(sigma * rng.log_uniform(0.7, 1.4)) for _ in range(2)))
    return grain * rng.log_uniform(0.03, 0.7) / grain.std((1, 2, 3), keepdim=True)


def _add_stars(light: Tensor, flux_noise: Tensor, rng: BatchRng) -> None:
    """Add point sources between pixel centres. `flux_noise` is the uncertainty of a flux measurement, or 0 for none."""
    size = light.shape[-1]
    shape = (1, size**2 // STAR_AREA + 1)
    is_lit = rng.uniform(shape=shape) < rng.uniform(shape=(1, 1))
    faintest = (flux_noise * rng.log_uniform(4, 40))[..., 0]
    flux = faintest * rng.uniform(0.01, 1, shape) ** -rng.uniform(0, 1.8, (1, 1))
    flux = is_lit * flux.clamp(max=40) * rng.log_uniform(0.7, 1.4, (3, shape[1]))
    corner = rng.integers(size * (size - 1) - 1, shape).expand(-1, 3, -1)
    down, right = (rng.uniform(-0.1, 0.5, shape).clamp_(min=0) for _ in range(2))
    for row, row_weight in ((0, 1 - down), (size, down)):
        for column, column_weight in ((0, 1 - right), (1, right)):
            light.flatten(2).scatter_add_(2, corner + row + column, flux * row_weight * column_weight)
