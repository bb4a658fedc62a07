"""The layers of inn, also known as imagine-nn."""

from typing import Any

import torch
from torch import Tensor, nn

from ..._objects.instances import typename
from .._network.fields import Layer, Unsupported, flag, spatial
from .._network.overwriting import Duty
from .containers import ConcatTable, guarded, sequential
from .normalization import cross_map_lrn
from .registry import Context, converts, converts_to


class ConstAffine(nn.Module):
    """Scales and shifts each plane by buffers, as a frozen batch normalization does."""

    a: Tensor
    b: Tensor

    def forward(self, x: Tensor) -> Tensor:
        if x.dim() not in (2, 4):
            raise ValueError(f"this layer takes a batch of vectors or of images, not {x.dim()} dimensions")
        shape = [x.shape[1], *[1] * (x.dim() - 2)]
        return x * self.a.reshape(shape) + self.b.reshape(shape)


@converts("inn.ConstAffine")
def const_affine(layer: Layer, context: Context) -> nn.Module:
    if Duty.OVERWRITE in context.overwriting.duty(layer):
        raise Unsupported("it works in place on a value that another layer also reads")
    return ConstAffine()


class MeanSubtraction(nn.Module):
    mean: Tensor

    def forward(self, x: Tensor) -> Tensor:
        return x - self.mean.reshape(x.shape[-3:])


@converts("inn.SpatialMaxPooling", "inn.SpatialAveragePooling")
def pooling(layer: Layer, context: Context) -> nn.Module:
    """They round the output's size up, whatever `ceil_mode` says."""
    window = spatial(layer, "k"), spatial(layer, "d"), spatial(layer, "pad", 0)
    if "Max" in typename(layer):
        return nn.MaxPool2d(*window, ceil_mode=True)
    if not flag(layer, "divide", default=True):
        raise Unsupported("its divide is false")
    counts_padding = flag(layer, "count_include_pad", default=True, read_in_c=True)
    return nn.AvgPool2d(*window, ceil_mode=True, count_include_pad=counts_padding)


class PyramidPooling(ConcatTable):
    def forward(self, x: Any) -> Tensor:
        return torch.cat(super().forward(x), -1)


@converts("inn.SpatialPyramidPooling")
def pyramid_pooling(layer: Layer, context: Context) -> nn.Module:
    return guarded(PyramidPooling(context.convert_children(layer).values()), layer, context)


converts_to(MeanSubtraction, "inn.MeanSubtraction")
converts("inn.SpatialCrossResponseNormalization")(cross_map_lrn)
converts("inn.SpatialSameResponseNormalization")(sequential)
