"""A network that describes a frame's noise, from a grid of small blocks of that frame."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from rawdenoise_gui.nets.conditioning import LAGS
from rawdenoise_gui.nets.layouts import Layout
from rawdenoise_gui.nets.packing import tile_colour_masks

BLOCK_SIZE = 24  # pixels; a multiple of every layout's period
_BAND_COUNT = 48
_HEAD_COUNT = 8
_MAP_WIDTH = 32


class NoiseEstimate(NamedTuple):
    """variance = gain * signal + (gain * read_noise)**2, where log(gain) = log_gain + radial_lift + local_lift."""

    log_gain: Tensor  # (batch, colours), in the input's units for each electron
    log_read_noise: Tensor  # (batch,), in electrons
    radial_lift: Tensor  # (batch, rows, columns): lens shading correction; 0 at the frame's centre
    local_lift: Tensor  # (batch, rows, columns): any other change over the frame, such as an HDR merge's steps
    correlation: Tensor  # (batch, 2, len(LAGS)), as `encode_correlation` gives it


class NoiseEstimator(nn.Module):
    """Measures each block's energy in learned frequency bands, and pools the blocks by attention.

    Scaling the input changes `log_gain` alone, and the grid may have any size.
    """

    multiple = BLOCK_SIZE
    masks: Tensor
    projection: Tensor

    def __init__(self, layout: Layout, width: int = 96, rounds: int = 3) -> None:
        super().__init__()
        self.layout, self.sizes, self.architecture = layout, {"width": width, "rounds": rounds}, "noise-estimator"
        self.stride = max(layout.period, 4)
        window_masks = tile_colour_masks(layout, (2 * self.stride, 2 * self.stride), torch.device("cpu")).flatten(1)
        axes = (torch.arange(float(size), device="cpu") for size in (layout.channel_count, *[2 * self.stride] * 2))
        coordinates = torch.cartesian_prod(*axes)[:, 1:]
        ramps = torch.cat([window_masks, *(window_masks * axis for axis in coordinates.T)])
        # Removes each colour's mean and slope from a filter.
        projection = torch.eye(len(coordinates), device="cpu") - torch.linalg.pinv(ramps) @ ramps
        masks = tile_colour_masks(layout, (BLOCK_SIZE, BLOCK_SIZE), torch.device("cpu")).flatten(1)
        self.register_buffer("projection", projection, persistent=False)
        self.register_buffer("masks", masks, persistent=False)
        # Fewer X-Trans windows fit in a block, so each band has more filters.
        self.filters = nn.Parameter(torch.randn(2, _BAND_COUNT * (self.stride - 2), len(coordinates)))
        self._window_masks, self._coordinates = window_masks, coordinates

        feature_count = 3 * _BAND_COUNT + 3 * layout.colour_count + 3
        self.linear, self.stem = nn.Linear(feature_count, width), _build_mlp(feature_count, 2 * width, width)
        self.scorers = nn.ModuleList(_build_mlp(width, width // 2, _HEAD_COUNT) for _ in range(rounds))
        self.mixers = nn.ModuleList(_build_mlp(2 * width, 2 * width, width) for _ in range(rounds))
        self.updates = nn.ModuleList(_build_mlp(2 * width, width, width) for _ in range(rounds))
        self.map_head = nn.Linear(width, _MAP_WIDTH)
        self.map_layers = nn.ModuleList(
            nn.Conv2d(_MAP_WIDTH, _MAP_WIDTH, 3, padding=dilation, dilation=dilation, padding_mode="replicate")
            for dilation in (1, 2, 3, 1)
        )
        self.tail = nn.ModuleList([nn.Linear(width, layout.colour_count + 3 + 2 * len(LAGS)), nn.Linear(_MAP_WIDTH, 1)])
        for parameter in self.tail.parameters():
            nn.init.zeros_(parameter)

    @torch.no_grad()
    def initialise_filters(self) -> None:
        """Shape the random filters into high-pass filters. In the first bank, most of them see only one colour."""
        offsets = self._coordinates[:, None] - self._coordinates
        for bank_index, bank in enumerate(self.filters):
            for band_index, band in enumerate(bank.chunk(_BAND_COUNT)):
                support = self._window_masks[band_index % len(self._window_masks)]
                if bank_index or band_index >= 0.75 * _BAND_COUNT:
                    support = torch.ones_like(support)
                smoothness = (-0.5 * (offsets / torch.empty(2).uniform_(0.5, 2.5)).square().sum(2)).exp()
                weight = 10 ** torch.empty(()).uniform_(-1, 2)
                covariance = torch.eye(len(support)) + weight * smoothness * support.outer(support)
                band.copy_(functional.normalize(torch.linalg.solve(covariance, (band * support).T).T, dim=1))

    def forward(self, blocks: Tensor, radius_squared: Tensor, valid: Tensor, clipped: Tensor) -> NoiseEstimate:
        """`blocks` is (batch, rows, columns, channels, 24, 24) above black, each starting where the pattern does.

        `radius_squared` (0 at the frame's centre, 1 at its corners) and `valid` (neither saturated nor constant) are
        (batch, rows, columns). `clipped` (at black) is (batch,).
        """
        grid_shape, valid = valid.shape[1:], valid.flatten(1)[..., None]
        weight = (valid + 1e-9) / (valid + 1e-9).sum(1, keepdim=True)
        measurements, log_scale = self._measure_blocks(blocks.flatten(1, 2), weight)
        radius = radius_squared.flatten(1)[..., None]
        hints = [3 * radius - 1, 3 * radius**2 - 0.5, clipped.float()[:, None, None].expand_as(radius)]
        features = torch.cat([*measurements, *hints], 2) * valid
        tokens = self.linear(features) + self.stem(features)
        context = (tokens * weight).sum(1)
        for scorer, mixer, update in zip(self.scorers, self.mixers, self.updates, strict=True):
            attention = (2 * scorer(tokens) - 100.0 * ~valid).softmax(1)
            pooled = (tokens.unflatten(2, (_HEAD_COUNT, -1)) * attention[..., None]).sum(1).flatten(1)
            context = pooled + mixer(torch.cat([pooled, context], 1))
            tokens = tokens + update(torch.cat([tokens, context[:, None].expand_as(tokens)], 2))

        grid = (self.map_head(tokens) * valid).mT.unflatten(2, grid_shape)
        for layer in self.map_layers:
            grid = grid + layer(functional.gelu(grid))
        local_lift = self.tail[1](grid.movedim(1, 3))[..., 0]
        gain, read_noise, shading, correlation = self.tail[0](context).split(
            [self.layout.colour_count, 1, 2, 2 * len(LAGS)], 1
        )
        # Green, and red and blue relative to it.
        gain = gain[:, :1] + functional.pad(0.3 * gain[:, 1:], (1, 0)).roll(1, 1)
        radial_lift = shading[:, :1, None] * radius_squared + shading[:, 1:, None] * radius_squared**2
        return NoiseEstimate(
            gain + log_scale[:, 0] - 2.5,
            read_noise[:, 0] + 1.1,
            radial_lift,
            local_lift,
            0.5 * correlation.unflatten(1, (2, -1)),
        )

    def _measure_blocks(self, blocks: Tensor, weight: Tensor) -> tuple[list[Tensor], Tensor]:
        """Return (batch, blocks, count) features that do not depend on the input's scale, and that scale's log."""
        pixels, averaging = blocks.flatten(2), self.masks / self.masks.sum(1, keepdim=True)
        level = (pixels[:, :, None] * averaging).sum(3)  # not a matrix product, which a GPU rounds to 10 bits
        detail = pixels - (level[..., None] * self.masks).sum(2)
        rms = (detail.square() @ averaging.T).sqrt()
        block_rms = rms.square().mean(2, keepdim=True).sqrt().clamp(min=1e-12)
        rms = torch.maximum(rms, 1e-3 * block_rms)
        log_scale = (block_rms.log() * weight).sum(1, keepdim=True)
        offset = (block_rms.log() - log_scale).clamp(-8, 8)
        detail = detail / block_rms
        # With the colours at equal levels, luminance texture cancels in their differences, and noise does not.
        magnitude = level.abs() + rms
        balanced = detail * ((magnitude.mean(2, keepdim=True) / magnitude).clamp(max=8) @ self.masks)
        plain, balanced = (self._filter(x.view(blocks.shape), bank) for bank, x in enumerate((detail, balanced)))
        plain_energy, balanced_energy = (0.5 * (_average_bands(x.square()) + 1e-8).log() for x in (plain, balanced))
        # 0 for Gaussian responses, and negative for the heavy tails of edges and hot pixels.
        gaussianity = (_average_bands(plain.abs()) + 1e-4).log() - plain_energy + 0.226
        return [
            0.4 * (plain_energy + offset),
            0.4 * (balanced_energy + offset),
            4 * gaussianity.clamp(-1, 1),
            0.4 * (level / log_scale.exp()).asinh() - 0.8,
            0.8 * (level / rms).asinh() - 1.5,
            0.5 * ((rms / block_rms).log() + offset),
        ], log_scale

    def _filter(self, blocks: Tensor, bank: int) -> Tensor:
        """Return the (batch, blocks, windows, bands, filters) responses."""
        filters = functional.normalize(self.filters[bank] @ self.projection, dim=1)
        windows = blocks.unfold(3, 2 * self.stride, self.stride).unfold(4, 2 * self.stride, self.stride)
        return (windows.movedim(2, 4).flatten(4).flatten(2, 3) @ filters.T).unflatten(3, (_BAND_COUNT, -1))


def compute_radius_squared(size: Sequence[int], device: torch.device) -> Tensor:
    """Return (height, width), 0 at the centre and 1 at the corners."""
    return compute_grid_radius_squared(*(torch.linspace(-1, 1, length, device=device) for length in size))


def compute_grid_radius_squared(rows: Tensor, columns: Tensor) -> Tensor:
    """Return (rows, columns) for coordinates that run from -1 to 1 across the frame."""
    return (rows[:, None] ** 2 + columns**2) / 2


def _average_bands(responses: Tensor) -> Tensor:
    """Average `_filter`'s result over windows and filters. One reduction over both axes is ten times slower."""
    return responses.flatten(3).mean(2).unflatten(2, (_BAND_COUNT, -1)).mean(3)


def _build_mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))
