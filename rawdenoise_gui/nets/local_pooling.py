"""Local pooling, in place of the papers' global pooling.

Global statistics depend on the tiling, which causes seams. These are computed in the cells of a fixed grid and blended
with those of neighbouring cells, in both training and inference.
"""

import torch
from torch import Tensor, nn

CELL = 16  # a cell's size in positions, at depth 0
RADIUS = 2  # cells
HALO = (RADIUS + 1) * CELL
WIDE, NARROW = 1.1, 0.55  # the blend's sigma, in cells. NARROW simulates an input of half the resolution


class LocalPooling(nn.Module):
    sigma: Tensor

    def __init__(self, depth: int) -> None:
        super().__init__()
        self.cell_size = CELL >> depth
        if not self.cell_size:
            raise ValueError(f"depth must be at most {CELL.bit_length() - 1}, got {depth}")
        self.register_buffer("sigma", torch.tensor(WIDE), persistent=False)

    def split_cells(self, x: Tensor) -> Tensor:
        """View (batch, channels, height, width) as (batch, rows, cell_size, columns, cell_size, channels)."""
        return x.permute(0, 2, 3, 1).unflatten(2, (-1, self.cell_size)).unflatten(1, (-1, self.cell_size))

    def pool_mean(self, x: Tensor) -> Tensor:
        """Reduce (batch, channels, height, width) to (batch, channels, rows, columns)."""
        return self.blend(self.split_cells(x).mean(2).mean(3)).permute(0, 3, 1, 2)

    def pool_max(self, x: Tensor) -> Tensor:
        return self.blend(self.split_cells(x).amax(2).amax(3)).permute(0, 3, 1, 2)

    def blend(self, values: Tensor) -> Tensor:
        """Gaussian-blur (batch, rows, columns, ...) over rows and columns."""
        rows, columns = (self._compute_blend_matrix(length).to(values.dtype) for length in values.shape[1:3])
        return (columns @ (rows @ values.flatten(2)).view(*values.shape[:3], -1)).view(values.shape)

    def upsample(self, cells: Tensor) -> Tensor:
        """Interpolate (batch, channels, rows, columns) bilinearly to (batch, channels, height, width)."""
        rows, columns = (self._compute_upsample_matrix(length).to(cells.dtype) for length in cells.shape[2:])
        widened = columns @ cells.permute(0, 2, 3, 1)
        return (rows @ widened.flatten(2)).unflatten(2, widened.shape[2:]).permute(0, 3, 1, 2)

    def _compute_blend_matrix(self, length: int) -> Tensor:
        positions = torch.arange(length, device=self.sigma.device)
        distances = (positions - positions[:, None]).abs()
        return (-0.5 * (distances / self.sigma) ** 2).masked_fill(distances > RADIUS, -torch.inf).softmax(1)

    def _compute_upsample_matrix(self, length: int) -> Tensor:
        positions = (torch.arange(length * self.cell_size, device=self.sigma.device) + 0.5) / self.cell_size - 0.5
        return (1 - (positions.clamp(0, length - 1)[:, None] - torch.arange(length).to(positions)).abs()).relu()


def has_local_pooling(network: nn.Module) -> bool:
    return any(isinstance(module, LocalPooling) for module in network.modules())


def set_pooling_sigma(network: nn.Module, sigma: float) -> None:
    for module in network.modules():
        if isinstance(module, LocalPooling):
            module.sigma.fill_(sigma)
