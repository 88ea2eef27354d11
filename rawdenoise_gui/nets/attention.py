"""Transformer blocks, with attention across channels or positions."""

from itertools import product

import torch
from torch import Tensor, nn
from torch.nn import functional

from rawdenoise_gui.nets.blocks import ChannelNorm, Gate, build_separable
from rawdenoise_gui.nets.local_pooling import LocalPooling


class TransformerBlock(nn.Module):
    """Attention, then Restormer's gated feed-forward network."""

    def __init__(self, attention: nn.Module, width: int, expansion: float) -> None:
        super().__init__()
        hidden = int(width * expansion)
        self.attention = nn.Sequential(ChannelNorm(width), attention)
        gate = Gate(lambda: build_separable(width, hidden, bias=False), nn.GELU())
        self.feed = nn.Sequential(ChannelNorm(width), gate, nn.Conv2d(hidden, width, 1, bias=False))

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attention(x)
        return x + self.feed(x)


class ChannelAttention(nn.Module):
    """Each channel attends to the others of its head, by the cosine between their maps."""

    def __init__(self, width: int, heads: int, depth: int) -> None:
        super().__init__()
        self.heads, self.pooling = heads, LocalPooling(depth)
        self.embed = nn.ModuleList(build_separable(width, width, bias=False) for _ in range(3))
        self.temperature = nn.Parameter(torch.full((heads, 1, 1), 4.0))
        self.project = nn.Conv2d(width, width, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        query, key = (self._split_cells(embed(x)) for embed in self.embed[:2])
        # Means, not sums, which would overflow float16.
        products = self.pooling.blend((query.mT / query.shape[-2]) @ key)
        q_scale, k_scale = (self.pooling.blend(t.square().mean(-2)).float().add(1e-6).rsqrt() for t in (query, key))
        weights = (products * q_scale[..., None] * k_scale[..., None, :] * self.temperature).softmax(-1)
        value = self.embed[2](x)
        weights = weights.to(value.dtype).mT
        # Training skips the interpolation between cells, for speed.
        per_cell = self.training or self.pooling.cell_size == 1
        mixed = self._merge_cells(self._split_cells(value) @ weights) if per_cell else self._interpolate(value, weights)
        return self.project(mixed)

    def _interpolate(self, value: Tensor, weights: Tensor) -> Tensor:
        """Apply the cells' attention matrices with bilinear interpolation, so that cell borders do not show."""
        cell_size, half = self.pooling.cell_size, self.pooling.cell_size // 2
        shifted = self._split_cells(functional.pad(value, (half,) * 4))  # cells with a matrix at each corner
        weights = torch.cat([weights[:, :1], weights, weights[:, -1:]], 1)
        weights = torch.cat([weights[:, :, :1], weights, weights[:, :, -1:]], 2)
        ramp = (torch.arange(cell_size, device=value.device) + 0.5) / cell_size
        corners = [(slice(-1), 1 - ramp), (slice(1, None), ramp)]
        total = torch.zeros_like(shifted)
        for (rows, row_weight), (columns, column_weight) in product(corners, corners):
            blend_weight = row_weight.outer(column_weight).view(-1, 1).to(total.dtype)
            total = total.addcmul(shifted @ weights[:, rows, columns], blend_weight)
        return self._merge_cells(total)[..., half:-half, half:-half]

    def _split_cells(self, x: Tensor) -> Tensor:
        """Reshape (batch, channels, height, width) to (batch, rows, columns, heads, positions, channels)."""
        cells = self.pooling.split_cells(x).unflatten(-1, (self.heads, -1))
        return cells.permute(0, 1, 3, 5, 2, 4, 6).flatten(4, 5).contiguous()

    def _merge_cells(self, cells: Tensor) -> Tensor:
        unfolded = cells.unflatten(4, (self.pooling.cell_size, -1)).permute(0, 1, 4, 2, 5, 3, 6)
        return unfolded.flatten(5).flatten(3, 4).flatten(1, 2).permute(0, 3, 1, 2)


class SpatialAttention(nn.Module):
    """Half of the channels attend within a small window, and half over a strided grid that spans `reach`."""

    def __init__(self, width: int, heads: int, window: int, reach: int) -> None:
        super().__init__()
        self.heads, self.window, self.stride = heads, window, reach // window
        self.embed = nn.ModuleList(nn.Conv2d(width, width // 2, 1, bias=False) for _ in range(6))
        self.position = nn.Parameter(torch.zeros(2, heads, window**2, window**2))
        self.project = nn.Conv2d(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        embeddings = [embed(x).permute(0, 2, 3, 1) for embed in self.embed]
        local = self._attend(embeddings[:3], 1, self.position[0])
        # Training uses one grid, which is four times as fast.
        non_local = (self._attend if self.training else self._blend_grids)(
            embeddings[3:], self.stride, self.position[1]
        )
        return self.project(torch.cat([local, non_local], -1).permute(0, 3, 1, 2))

    def _blend_grids(self, embeddings: list[Tensor], stride: int, position: Tensor) -> Tensor:
        """Cross-fade four grids, offset by half a window. A single grid leaves block artefacts in deep shadows."""
        half, (_, height, width, _) = self.window * stride // 2, embeddings[0].shape
        steps = (torch.arange(max(height, width), device=position.device) + 0.5) / half
        ramps = {0: 1 - (steps % 2 - 1).abs(), half: (steps % 2 - 1).abs()}
        total = torch.zeros_like(embeddings[0])
        for top, left in product(ramps, ramps):
            padded = [
                functional.pad(each.permute(0, 3, 1, 2), (left, left, top, top), "reflect") for each in embeddings
            ]
            result = self._attend([each.permute(0, 2, 3, 1) for each in padded], stride, position)
            blend_weight = (ramps[top][:height, None] * ramps[left][:width]).to(total.dtype)[..., None]
            total = total.addcmul(result[:, top : top + height, left : left + width], blend_weight)
        return total

    def _attend(self, embeddings: list[Tensor], stride: int, position: Tensor) -> Tensor:
        grid = (-1, self.window, stride)
        split = (each.unflatten(3, (self.heads, -1)).unflatten(2, grid).unflatten(1, grid) for each in embeddings)
        # Each is (batch, the group's four indices, heads, positions, channels).
        query, key, value = (each.permute(0, 1, 3, 4, 6, 7, 2, 5, 8).flatten(6, 7).contiguous() for each in split)
        weights = ((query * query.shape[-1] ** -0.5) @ key.mT).float().add_(position).softmax(-1)
        mixed = (weights.to(value.dtype) @ value).unflatten(6, (self.window, -1))
        return mixed.permute(0, 1, 6, 2, 3, 7, 4, 5, 8).reshape(embeddings[0].shape)
