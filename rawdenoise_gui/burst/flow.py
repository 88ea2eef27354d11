"""Estimating where each part of the base frame lies in another frame.

Coarse to fine, Lucas-Kanade steps refine two hypotheses: a quadratic model of the whole frame, which covers shake,
rotation and a rolling shutter and is nearly free of noise, and a local flow, for parallax and subjects that move. A
tile leaves the model only as far as the evidence exceeds the noise.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from rawdenoise_gui.burst.filters import blur_box, compute_quantile, pool_blocks, sample_grid, sample_image
from rawdenoise_gui.progress import Progress

TILE_SIZE = 8  # pixels of a pyramid level
MIN_LEVEL_SIZE = 48  # pixels of the coarsest level's shorter side, at least
REFINED_PIXELS = 1_000_000  # a level with fewer pixels gets up to four steps, and not just one
WINDOW_SIZES = (9, 3)  # tiles over which local steps are pooled
MIN_SIGNIFICANCE = 8.0  # a chi-squared with two degrees of freedom, below which a local step is noise
MAX_LOCAL_ERROR = 0.85  # relative to the model's, for the local flow to be kept


class Flow(NamedTuple):
    vectors: Tensor  # (2, rows, columns): down and right, in pixels
    spacing: int  # pixels between vectors

    def sample(self, rows: Tensor, columns: Tensor) -> Tensor:
        return sample_grid(self.vectors, self.spacing, rows, columns)


class _Level:
    """One level of the base frame's pyramid."""

    def __init__(self, image: Tensor, scale: int, extent: Tensor) -> None:
        self.image, self.scale = image, scale
        self.gradient = torch.cat(torch.gradient(image, dim=(1, 2)))
        down, right = self.gradient
        self.structure = pool_blocks(torch.stack([down * down, down * right, right * right]), TILE_SIZE)
        self.centres = [(torch.arange(count) + 0.5) * TILE_SIZE - 0.5 for count in self.structure.shape[1:]]
        axes = (2 * (centres + 0.5) * scale / length - 1 for centres, length in zip(self.centres, extent, strict=True))
        y, x = torch.meshgrid(*axes, indexing="ij")
        self.basis = torch.stack([torch.ones_like(y), y, x, y * y, y * x, x * x])

    def evaluate_model(self, coefficients: Tensor) -> Tensor:
        """Return the flow in this level's pixels. `coefficients` (2, 6) are in pixels of the finest level."""
        return torch.tensordot(coefficients / self.scale, self.basis, 1)

    def measure_residual(self, image: Tensor, flow: Tensor) -> Tensor:
        """Return each tile's mean of gradient * residual (two maps) and of residual**2, which is inf outside."""
        rows, columns = (torch.arange(count * TILE_SIZE) for count in flow.shape[1:])
        dense = sample_grid(flow, TILE_SIZE, rows, columns)
        crop = (slice(None), slice(len(rows)), slice(len(columns)))
        residual = self.image[crop] - sample_image(image[0], dense[0] + rows[:, None], dense[1] + columns, "bilinear")
        error = pool_blocks(residual.square(), TILE_SIZE)
        for axis, centres in enumerate((self.centres[0][:, None], self.centres[1])):
            half_length = image.shape[axis + 1] / 2
            error[0, (flow[axis] + centres + 0.5 - half_length).abs() > half_length - TILE_SIZE / 4] = math.inf
        return torch.cat([pool_blocks(self.gradient[crop] * residual, TILE_SIZE), error])


class Aligner:
    """Takes luminance images of shape (1, height, width) with even noise, at least 2 * TILE_SIZE on each side."""

    def __init__(self, base: Tensor) -> None:
        extent = torch.tensor(base.shape[1:])
        self._levels = [_Level(image, 1 << index, extent) for index, image in enumerate(_build_pyramid(base))]

    def estimate_flow(self, luminance: Tensor, pixel_size: int, progress: Progress) -> Flow:
        """Return the flow in the frame's pixels, of which `pixel_size` span one of `luminance`."""
        pyramid = _build_pyramid(luminance)
        start = max(len(pyramid) - 2, 0)
        coefficients = torch.zeros(2, 6)
        coefficients[:, 0] = _find_translation(self._levels[start].image, pyramid[start]) * (1 << start)
        flow = None
        for level, image in zip(self._levels[::-1], pyramid[::-1], strict=True):
            if flow is not None:
                flow = 2 * sample_grid(flow, 2 * TILE_SIZE, *level.centres)
            for _ in range(min(max(REFINED_PIXELS // image.numel(), 1), 4)):
                progress.report(1 / (4 * level.scale**2))
                coefficients, flow = _refine_flow(level, image, coefficients, flow)
        assert flow is not None
        return Flow(flow * pixel_size, TILE_SIZE * pixel_size)


def _build_pyramid(image: Tensor) -> list[Tensor]:
    """Return band-pass levels, finest first. Without the low frequencies, changes of brightness do not matter."""
    levels: list[Tensor] = []
    while not levels or min(image.shape[1:]) >= MIN_LEVEL_SIZE:
        smooth = blur_box(image, 3)
        levels.append(smooth.lerp(image, 0.4) - blur_box(smooth, 7))
        image = pool_blocks(smooth, 2)
    return levels


def _find_translation(base: Tensor, image: Tensor) -> Tensor:
    """Return the whole-pixel shift at the peak of the cross-correlation. Every area with detail has an equal vote."""
    shape = torch.tensor(base.shape[1:])
    spectra = []
    for detail in (base, image):
        energy = blur_box(detail.square(), 7)
        spectra.append(torch.fft.rfft2(detail / (energy + energy.median() + 1e-12).sqrt()))
    correlation = torch.fft.irfft2(spectra[0].conj() * spectra[1], base.shape[1:])[0]
    if correlation.max() <= 5.5 * correlation.std():  # the maximum of a featureless frame's noise is lower
        return torch.zeros(2)
    peak = torch.tensor(divmod(int(correlation.argmax()), correlation.shape[1]))  # `unravel_index` imports sympy
    return (peak + shape // 2) % shape - shape // 2


def _refine_flow(level: _Level, image: Tensor, coefficients: Tensor, flow: Tensor | None) -> tuple[Tensor, Tensor]:
    """Take one step with both hypotheses."""
    model = level.evaluate_model(coefficients)
    residual = level.measure_residual(image, model)
    if not (is_inside := residual[2].isfinite()).any():
        return coefficients, model
    noise = compute_quantile(residual[2, is_inside], 0.3) + 1e-9
    step = _fit_model(level.basis, *_weight_tiles(level.structure, residual, noise)[:2])
    coefficients = coefficients + step * level.scale
    pending = torch.tensordot(step, level.basis, 1)
    if flow is not None:
        local = level.measure_residual(image, flow)
        local_error, model_error = (each[2:].clamp(max=1e6 * noise) for each in (local, residual))
        is_local = blur_box(((local_error + 1e-9) / (model_error + 1e-9)).log(), 3) < math.log(MAX_LOCAL_ERROR)
        is_local &= local_error < model_error
        model, residual, pending = flow.where(is_local, model), local.where(is_local, residual), pending * ~is_local
    flow = model
    structure, target, variance = _weight_tiles(level.structure, residual, noise)
    for size in WINDOW_SIZES:
        remaining = target - _multiply(structure, pending)
        pooled = blur_box(torch.cat([structure, remaining, variance]), size) * size**2
        significance = (pooled[3:5] * _solve(pooled[5:], pooled[3:5])).sum(0)
        local_step = _solve(pooled[:3], pooled[3:5]) * (1 - MIN_SIGNIFICANCE / significance.clamp(min=MIN_SIGNIFICANCE))
        pending = pending + local_step.clamp(-1, 1)
    return coefficients, flow + pending


def _weight_tiles(structure: Tensor, residual: Tensor, noise: float) -> tuple[Tensor, Tensor, Tensor]:
    """Return each tile's normal equations, structure @ step = target, and the covariance of `target`."""
    energy = structure[0] + structure[2]
    # Noise has gradients too, which would shorten the steps and let flat tiles vote.
    signal_fraction = (1 - 0.25 * noise / (energy + 1e-12)).clamp(min=0)
    # Neighbouring pixels of a level share noise, so a tile holds fewer independent samples than pixels.
    weight = signal_fraction * (TILE_SIZE**2 / 3) / (residual[2].clamp(min=noise) + 0.02 * energy)
    weighted = structure * (weight * signal_fraction)
    return weighted, residual[:2] * weight, weighted


def _fit_model(basis: Tensor, structure: Tensor, target: Tensor) -> Tensor:
    """Return the (2, 6) step of the model's coefficients. Cauchy weights reject tiles that move differently."""
    terms, step = basis.flatten(1), torch.zeros(2, len(basis))
    prior = torch.tensor([1.0, 1, 1, 10, 10, 10]).repeat(2).diag()
    for _ in range(3):
        remaining = target - _multiply(structure, torch.tensordot(step, basis, 1))
        weighted = terms / (1 + (remaining * _solve(structure, remaining)).sum(0).flatten() / 6)
        yy, yx, xx = ((weighted * each.flatten()) @ terms.T for each in structure)
        matrix = torch.cat([torch.cat([yy, yx], 1), torch.cat([yx, xx], 1)]) + prior
        step = (
            torch.linalg.solve(matrix.double(), (target.flatten(1) @ weighted.T).flatten().double()).float().view(2, -1)
        )
    return step


def _multiply(matrices: Tensor, vectors: Tensor) -> Tensor:
    """`matrices` holds the yy, yx and xx entries of a symmetric 2x2 matrix for each tile."""
    return matrices[:2] * vectors[0] + matrices[1:] * vectors[1]


def _solve(matrices: Tensor, vectors: Tensor) -> Tensor:
    """Invert `_multiply`, with damping for tiles that are flat or hold a single edge."""
    damping = 1 + 0.01 * (matrices[0] + matrices[2])
    yy, yx, xx = matrices[0] + damping, matrices[1], matrices[2] + damping
    return _multiply(torch.stack([xx, -yx, yy]), vectors) / (yy * xx - yx * yx)
