"""stnbhwd's spatial transformers. Images have their planes last, and a point is (y, x), each from -1 to 1."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .._network.fields import Layer, Unsupported, array, flag
from .registry import Context, converts, converts_to
from .tables import as_table


class AffineMatrix(nn.Module):
    """Makes a 2 x 3 matrix of an angle, a scale and two shifts, or some of those. With none, it takes all 6 numbers."""

    def __init__(self, rotates: bool, scales: bool, shifts: bool) -> None:
        super().__init__()
        self.rotates, self.scales, self.shifts = rotates, scales, shifts

    def forward(self, x: Tensor) -> Tensor:
        count = self.rotates + self.scales + 2 * self.shifts or 6
        if x.shape[-1] != count:
            raise ValueError(f"this layer takes {count} numbers for each sample, not {x.shape[-1]}")
        if count == 6:
            return torch.unflatten(x, -1, (2, 3))
        zero = torch.zeros_like(x[..., 0])
        angle = x[..., 0] if self.rotates else zero
        scale = x[..., int(self.rotates)] if self.scales else 1
        down, right = (x[..., -2], x[..., -1]) if self.shifts else (zero, zero)
        cos, sin = scale * angle.cos(), scale * angle.sin()
        rows = [cos, -sin, cos * down - sin * right, sin, cos, sin * down + cos * right]
        return torch.unflatten(torch.stack(rows, -1), -1, (2, 3))


@converts("nn.AffineTransformMatrixGenerator")
def affine_matrix(layer: Layer, context: Context) -> nn.Module:
    is_full = flag(layer, "fullMode")
    return AffineMatrix(*(flag(layer, name) and not is_full for name in ("useRotation", "useScale", "useTranslation")))


class AffineGrid(nn.Module):
    """Applies each 2 x 3 matrix to the points of an even grid, and gives (height, width, 2) for each."""

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self.height, self.width = height, width

    def forward(self, matrix: Tensor) -> Tensor:
        ys = torch.linspace(-1, 1, self.height, dtype=matrix.dtype, device=matrix.device)
        xs = torch.linspace(-1, 1, self.width, dtype=matrix.dtype, device=matrix.device)
        per_y, per_x, shift = matrix[..., None, None, :, :].unbind(-1)
        return ys[:, None, None] * per_y + xs[:, None] * per_x + shift


@converts("nn.AffineGridGeneratorBHWD")
def affine_grid(layer: Layer, context: Context) -> nn.Module:
    points = array(layer, "baseGrid")
    if points is not None and points[[0, -1], [-1, 0]].tolist() != [[-1, 1, 1], [1, -1, 1]]:
        raise Unsupported("its baseGrid is not stnbhwd's, which holds (y, x, 1) from -1 to 1")
    return AffineGrid(layer["height"], layer["width"])


class BilinearSampler(nn.Module):
    """Takes [images, grids], and reads each image at its grid's points. Beyond the image it reads zeros."""

    def forward(self, pair: Sequence[Tensor]) -> Tensor:
        images, grids = as_table(pair)
        if images.dim() == 3:
            return self.forward([images.unsqueeze(0), grids.unsqueeze(0)]).squeeze(0)
        planes = nn.functional.grid_sample(images.permute(0, 3, 1, 2), grids.flip(-1), align_corners=True)
        return planes.permute(0, 2, 3, 1)


converts_to(BilinearSampler, "nn.BilinearSamplerBHWD")
