"""Convolutions."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..._objects.instances import typename
from .._network.catalogue import convolution as entries
from .._network.fields import Layer, flag, get, spatial
from .._network.problems import Unsupported
from .._network.weights import own_weights
from .common import META, Configured, placeholder
from .registry import Context, converts


def _geometry(layer: Layer) -> dict[str, Any]:
    padding = spatial(layer, "pad", 0)
    if typename(layer) in ("nn.SpatialConvolution", "nn.SpatialConvolutionMM") and flag(layer, "padding"):
        padding = (layer["padding"],) * 2
    elif "pW" in layer and "padW" not in layer:
        padding = spatial(layer, "p")
    return {
        "in_channels": layer["nInputPlane"],
        "out_channels": layer["nOutputPlane"],
        "kernel_size": spatial(layer, "k"),
        "stride": spatial(layer, "d", 1),
        "padding": padding,
        "groups": get(layer, "groups", 1),
        "bias": "bias" in own_weights(layer),
        "device": META,
    }


@converts(entries.CONVOLUTION, entries.DILATED_CONVOLUTION)
def convolution(layer: Layer, context: Context) -> nn.Module:
    kind = nn.Conv3d if "Volumetric" in typename(layer) else nn.Conv2d
    return kind(**_geometry(layer), dilation=spatial(layer, "dilation", 1))


def sized_by_second_input(module: Any, arguments: tuple[Any, ...]) -> tuple[Any, ...] | None:
    """Torch7 also takes a table of the input and a tensor whose size the output should fit."""
    if not isinstance(arguments[0], list | tuple):
        return None
    (x, target), count = arguments[0], len(module.stride)
    axes = zip(x.shape[-count:], target.shape[-count:], module.kernel_size, module.stride, module.padding, strict=True)
    return x, [(size - 1) * step - 2 * pad + k + (wanted + 2 * pad - k) % step for size, wanted, k, step, pad in axes]


@converts(entries.FULL_CONVOLUTION, entries.VOLUMETRIC_FULL_CONVOLUTION)
def full_convolution(layer: Layer, context: Context) -> nn.Module:
    kind = nn.ConvTranspose3d if "Volumetric" in typename(layer) else nn.ConvTranspose2d
    module = kind(**_geometry(layer), output_padding=spatial(layer, "adj", 0))
    module.register_forward_pre_hook(sized_by_second_input)
    return module


class TemporalConvolution(nn.Conv1d):
    """Takes (time, features) or (batch, time, features)."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.transpose(-1, -2)).transpose(-1, -2)


@converts(entries.TEMPORAL_CONVOLUTION)
def temporal_convolution(layer: Layer, context: Context) -> nn.Module:
    weights = own_weights(layer)
    outputs, inputs, width = weights["weight"].shape
    # cudnn's is a spatial convolution inside, with time as the height.
    stride, padding = (layer["dH"], get(layer, "padH", 0)) if "cudnn" in typename(layer) else (layer["dW"], 0)
    return TemporalConvolution(inputs, outputs, width, stride, padding, bias="bias" in weights, device=META)


class ConvolutionMap(Configured):
    """Has a kernel only for each listed pair of an input and an output plane."""

    weight: Tensor
    bias: Tensor
    pairs: Tensor
    in_channels: int
    stride: tuple[int, int]

    def forward(self, x: Tensor) -> Tensor:
        planes = x.narrow(-3, 0, self.in_channels)  # Torch7 counts them from the table, which may omit the last ones.
        dense = self.weight.new_zeros(len(self.bias) * self.in_channels, *self.weight.shape[1:])
        dense = torch.unflatten(dense.index_add(0, self.pairs, self.weight), 0, (-1, self.in_channels))
        return nn.functional.conv2d(planes, dense, self.bias, self.stride)


@converts(entries.CONVOLUTION_MAP)
def convolution_map(layer: Layer, context: Context) -> nn.Module:
    weight, bias, planes = placeholder(layer, "weight"), placeholder(layer, "bias"), layer["nInputPlane"]
    inputs, outputs = np.asarray(layer["connTable"]).astype(np.int64).T - 1
    if len(inputs) != len(weight) or min(*inputs, *outputs) < 0 or inputs.max() >= planes or outputs.max() >= len(bias):
        raise Unsupported("its connection table does not fit its weights")
    module = ConvolutionMap(weight=weight, bias=bias, in_channels=planes, stride=spatial(layer, "d", 1))
    module.register_buffer("pairs", torch.from_numpy(outputs * planes + inputs), persistent=False)
    return module
