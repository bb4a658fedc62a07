"""Pooling and unpooling."""

import math
import threading
from array import array
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from ..._objects.instances import typename
from .._network.fields import Layer, Unsupported, flag, get, spatial
from .arithmetic import MulConstant
from .common import Configured, placeholder
from .registry import Context, converts


def _window(layer: Layer) -> dict[str, Any]:
    return {
        "kernel_size": spatial(layer, "k"),
        "stride": spatial(layer, "d"),
        "padding": spatial(layer, "pad", 0),
        "ceil_mode": flag(layer, "ceil_mode", read_in_c="cudnn" not in typename(layer)),
    }


@converts(
    "nn.SpatialMaxPooling",
    "cudnn.SpatialMaxPooling",
    "nn.VolumetricMaxPooling",
    "cudnn.VolumetricMaxPooling",
    "nn.SpatialDilatedMaxPooling",
    "nn.VolumetricDilatedMaxPooling",
)
def max_pooling(layer: Layer, context: Context) -> nn.Module:
    kind = nn.MaxPool3d if "Volumetric" in typename(layer) else nn.MaxPool2d
    return kind(**_window(layer), dilation=spatial(layer, "dilation", 1))


@converts("nn.SpatialAveragePooling")
def average_pooling(layer: Layer, context: Context) -> nn.Module:
    counts_padding = flag(layer, "count_include_pad", default=True, read_in_c=True)
    pool = nn.AvgPool2d(**_window(layer), count_include_pad=counts_padding)
    if flag(layer, "divide"):
        return pool
    return nn.Sequential(pool, MulConstant(constant=layer["kW"] * layer["kH"]))  # Until March 2015 it summed.


@converts("cudnn.SpatialAveragePooling", "nn.VolumetricAveragePooling", "cudnn.VolumetricAveragePooling")
def plain_average_pooling(layer: Layer, context: Context) -> nn.Module:
    kind = nn.AvgPool3d if "Volumetric" in typename(layer) else nn.AvgPool2d
    skips_padding = get(layer, "mode") == "CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING"
    return kind(**_window(layer), count_include_pad=not (skips_padding and typename(layer).startswith("cudnn.")))


class TemporalMaxPooling(nn.MaxPool1d):
    """Takes (time, features) or (batch, time, features)."""

    def forward(self, input: Tensor) -> Tensor:
        pooled: Tensor = super().forward(input.transpose(-1, -2))
        return pooled.transpose(-1, -2)


@converts("nn.TemporalMaxPooling")
def temporal_max_pooling(layer: Layer, context: Context) -> nn.Module:
    return TemporalMaxPooling(layer["kW"], layer["dW"])


class SubSampling(Configured):
    weight: Tensor
    bias: Tensor
    kernel_size: tuple[int, int]
    stride: tuple[int, int]

    def forward(self, x: Tensor) -> Tensor:
        # Not `divisor_override`, which the ONNX exporter ignores.
        sums = nn.functional.avg_pool2d(x, self.kernel_size, self.stride) * math.prod(self.kernel_size)
        return sums * self.weight.reshape(-1, 1, 1) + self.bias.reshape(-1, 1, 1)


@converts("nn.SpatialSubSampling")
def sub_sampling(layer: Layer, context: Context) -> nn.Module:
    weight, bias = placeholder(layer, "weight"), placeholder(layer, "bias")
    return SubSampling(weight=weight, bias=bias, kernel_size=spatial(layer, "k"), stride=spatial(layer, "d"))


class TemporalSubSampling(Configured):
    weight: Tensor
    bias: Tensor
    kernel_size: int
    stride: int

    def forward(self, x: Tensor) -> Tensor:
        return x.unfold(-2, self.kernel_size, self.stride).sum(-1) * self.weight + self.bias


@converts("nn.TemporalSubSampling")
def temporal_sub_sampling(layer: Layer, context: Context) -> nn.Module:
    weight, bias = placeholder(layer, "weight"), placeholder(layer, "bias")
    return TemporalSubSampling(weight=weight, bias=bias, kernel_size=layer["kW"], stride=layer["dW"])


class KMaxPooling(Configured):
    """Keeps the largest values of each feature, in their order in time: a share of them, but at least `least`."""

    least: int
    share: float

    def forward(self, x: Tensor) -> Tensor:
        count = max(self.least, math.ceil(self.share * x.shape[-2]))
        return x.gather(-2, x.topk(count, -2).indices.sort(-2).values)


@converts("nn.TemporalDynamicKMaxPooling")
def k_max_pooling(layer: Layer, context: Context) -> nn.Module:
    return KMaxPooling(least=layer["minK"], share=get(layer, "factor", 0))


class FeaturePooling(Configured):
    axis: int
    width: int
    stride: int
    power: float

    def forward(self, x: Tensor) -> Tensor:
        sums = x.pow(self.power).unfold(self.axis, self.width, self.stride).sum(-1)
        zero = sums == 0  # The root's gradient is infinite there.
        return sums.masked_fill(zero, 1).pow(1 / self.power).masked_fill(zero, 0)


@converts("nn.FeatureLPPooling")
def feature_pooling(layer: Layer, context: Context) -> nn.Module:
    axis = int(flag(layer, "batch_mode", read_in_c=True))
    return FeaturePooling(axis=axis, width=layer["width"], stride=layer["stride"], power=layer["power"])


def _windows(size: int, count: int) -> list[tuple[int, int]]:
    shares = array("f", (at / count for at in range(count + 1)))
    edges = array("f", (share * size for share in shares))
    return [(math.floor(start), math.ceil(end)) for start, end in pairwise(edges)]


class AdaptiveMaxPooling(nn.AdaptiveMaxPool2d):
    """Torch7 finds the windows in single precision, which for some sizes makes one of them a pixel wider."""

    output_size: tuple[int, int]

    def forward(self, input: Tensor) -> Tensor:
        by_window = torch.compiler.is_exporting()  # ONNX has no adaptive max pooling.
        for axis, count in zip((-2, -1), self.output_size, strict=True):
            size = int(input.shape[axis])
            windows = _windows(size, count)
            if by_window or windows != [(i * size // count, -(-(i + 1) * size // count)) for i in range(count)]:
                input = torch.stack([input.narrow(axis, start, end - start).amax(axis) for start, end in windows], axis)
        pooled: Tensor = input if by_window else super().forward(input)
        return pooled


@converts("nn.SpatialAdaptiveMaxPooling", "nn.SpatialAdaptiveAveragePooling")
def adaptive_pooling(layer: Layer, context: Context) -> nn.Module:
    return (AdaptiveMaxPooling if "Max" in typename(layer) else nn.AdaptiveAvgPool2d)(spatial(layer, ""))


class PoolingRecord(threading.local):
    """A hook on a pooling layer that notes where its maxima were. Each thread has its own notes."""

    indices: Tensor | None = None
    size: tuple[int, ...] = ()

    def __call__(self, pool: nn.MaxPool2d | nn.MaxPool3d, arguments: tuple[Tensor]) -> None:
        x = arguments[0].detach()
        window = pool.kernel_size, pool.stride, pool.padding, pool.dilation, pool.ceil_mode
        find, axes = (nn.functional.max_pool3d, 3) if isinstance(pool, nn.MaxPool3d) else (nn.functional.max_pool2d, 2)
        self.indices, self.size = find(x, *window, return_indices=True)[1], x.shape[-axes:]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()  # The latest batch is no part of the model.


class MaxUnpooling(nn.Module):
    def __init__(self, record: PoolingRecord) -> None:
        super().__init__()
        self.record = record

    def forward(self, x: Tensor) -> Tensor:
        if self.record.indices is None:
            raise RuntimeError("an unpooling layer needs its pooling layer to have run first, in the same thread")
        size, first = self.record.size, -len(self.record.size)
        flat = x.new_zeros(*x.shape[:first], math.prod(size))
        return torch.unflatten(flat.scatter(-1, self.record.indices.flatten(first), x.flatten(first)), -1, size)


@converts("nn.SpatialMaxUnpooling", "nn.VolumetricMaxUnpooling")
def max_unpooling(layer: Layer, context: Context) -> nn.Module:
    pool, record = context.convert_part(layer["pooling"]), PoolingRecord()
    if not isinstance(pool, nn.MaxPool2d | nn.MaxPool3d):
        raise Unsupported("its pooling layer is not a max pooling")
    pool.register_forward_pre_hook(record)
    return MaxUnpooling(record)
