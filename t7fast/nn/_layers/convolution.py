"""Convolutions."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..._objects.instances import typename
from .._network.fields import Layer, Unsupported, flag, get, spatial
from .._network.weights import own_weights
from .common import META, Configured, in_batch, placeholder
from .registry import Context, converts


def _geometry(layer: Layer) -> dict[str, Any]:
    padding = spatial(layer, "pad", 0)
    if typename(layer) in (
        "nn.SpatialConvolution",
        "nn.SpatialConvolutionMM",
        "nn.SpatialDepthWiseConvolution",
    ) and flag(layer, "padding"):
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


class BinaryConv2d(nn.Conv2d):
    """XNOR-Net's. Each filter acts as its signs times its mean size, and the gradient passes straight through that."""

    def forward(self, input: Tensor) -> Tensor:
        real = self.weight.detach()
        binary = real.sign() * real.abs().mean((1, 2, 3), keepdim=True)
        weight = binary + (self.weight - real)
        return nn.functional.conv2d(input, weight, self.bias, self.stride, self.padding, self.dilation, self.groups)


@converts(
    "nn.SpatialConvolution",
    "nn.SpatialConvolutionMM",
    "nn.VolumetricConvolution",
    "cudnn.SpatialConvolution",
    "cudnn.VolumetricConvolution",
    "nn.SpatialDilatedConvolution",
    "nn.VolumetricDilatedConvolution",
    "cudnn.SpatialDilatedConvolution",
    "cudnn.VolumetricDilatedConvolution",
)
def convolution(layer: Layer, context: Context) -> nn.Module:
    is_binary = context.evidence.binary_weights.get(id(layer), False)
    if is_binary is None:
        raise Unsupported(
            "it follows a BinActiveZ, but not as in XNOR-Net, so its weights may be meant as binary or as real. Set "
            "each filter to its signs times its mean size, or keep them by registering a converter for nn.BinActiveZ"
        )
    kind = nn.Conv3d if "Volumetric" in typename(layer) else BinaryConv2d if is_binary else nn.Conv2d
    return kind(**_geometry(layer), dilation=spatial(layer, "dilation", 1))


@converts("nn.SpatialDepthWiseConvolution")
def depthwise_convolution(layer: Layer, context: Context) -> nn.Module:
    planes = layer["nInputPlane"]
    return nn.Conv2d(**_geometry(layer) | {"out_channels": planes * layer["nOutputPlane"], "groups": planes})


def pointwise_convolution(layer: Layer, context: Context) -> nn.Module:
    outputs, inputs = own_weights(layer)["weight"].shape[:2]
    return nn.Conv2d(inputs, outputs, 1, device=META)


def sized_by_second_input(module: Any, arguments: tuple[Any, ...]) -> tuple[Any, ...] | None:
    """Torch7 also takes a table of the input and a tensor whose size the output should fit."""
    if not isinstance(arguments[0], list | tuple):
        return None
    (x, target), count = arguments[0], len(module.stride)
    axes = zip(x.shape[-count:], target.shape[-count:], module.kernel_size, module.stride, module.padding, strict=True)
    return x, [(size - 1) * step - 2 * pad + k + (wanted + 2 * pad - k) % step for size, wanted, k, step, pad in axes]


@converts(
    "nn.SpatialFullConvolution",
    "cudnn.SpatialFullConvolution",
    "cudnn.VolumetricFullConvolution",
    "nn.VolumetricFullConvolution",
)
def full_convolution(layer: Layer, context: Context) -> nn.Module:
    kind = nn.ConvTranspose3d if "Volumetric" in typename(layer) else nn.ConvTranspose2d
    module = kind(**_geometry(layer), output_padding=spatial(layer, "adj", 0))
    module.register_forward_pre_hook(sized_by_second_input)
    return module


class TemporalConvolution(nn.Conv1d):
    """Takes (time, features) or (batch, time, features)."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.transpose(-1, -2)).transpose(-1, -2)


@converts("nn.TemporalConvolution", "cudnn.TemporalConvolution")
def temporal_convolution(layer: Layer, context: Context) -> nn.Module:
    weights = own_weights(layer)
    outputs, inputs, width = weights["weight"].shape
    # cudnn's is a spatial convolution inside, with time as the height.
    stride, padding = (layer["dH"], get(layer, "padH", 0)) if "cudnn" in typename(layer) else (layer["dW"], 0)
    return TemporalConvolution(inputs, outputs, width, stride, padding, bias="bias" in weights, device=META)


@converts("nn.TemporalRowConvolution")
def row_convolution(layer: Layer, context: Context) -> nn.Module:
    kind, size = nn.Conv1d if flag(layer, "featFirst") else TemporalConvolution, layer["inputFrameSize"]
    return kind(size, size, layer["kW"], layer["dW"], groups=size, bias="bias" in own_weights(layer), device=META)


class LocalConvolution(Configured):
    """Has kernels of its own for each output pixel. The weight is (rows, columns, outputs, inputs, height, width)."""

    weight: Tensor
    bias: Tensor
    input_size: tuple[int, int]
    stride: tuple[int, int]
    padding: tuple[int, int]

    def forward(self, x: Tensor) -> Tensor:
        if tuple(x.shape[-2:]) != self.input_size:
            raise ValueError(f"this layer takes images of the size {self.input_size}, not {tuple(x.shape[-2:])}")
        return in_batch(self._convolve, x, 3)

    def _convolve(self, x: Tensor) -> Tensor:
        patches = nn.functional.unfold(x, tuple(self.weight.shape[-2:]), padding=self.padding, stride=self.stride)
        products = torch.einsum("bkp,pok->bop", patches, self.weight.flatten(3).flatten(0, 1))
        return torch.unflatten(products, -1, self.weight.shape[:2]) + self.bias


@converts("nn.SpatialConvolutionLocal")
def local_convolution(layer: Layer, context: Context) -> nn.Module:
    size, outputs = spatial(layer, "o"), layer["nOutputPlane"]
    return LocalConvolution(
        weight=nn.Parameter(torch.empty(*size, outputs, layer["nInputPlane"], *spatial(layer, "k"), device=META)),
        bias=nn.Parameter(torch.empty(outputs, *size, device=META)),
        input_size=spatial(layer, "i"),
        stride=spatial(layer, "d"),
        padding=spatial(layer, "pad", 0),
    )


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
        return self.convolve(planes, dense)

    def convolve(self, planes: Tensor, kernels: Tensor) -> Tensor:
        return nn.functional.conv2d(planes, kernels, self.bias, self.stride)


class FullConvolutionMap(ConvolutionMap):
    def convolve(self, planes: Tensor, kernels: Tensor) -> Tensor:
        return nn.functional.conv_transpose2d(planes, kernels.transpose(0, 1), self.bias, self.stride)


@converts("nn.SpatialConvolutionMap", "nn.SpatialFullConvolutionMap")
def convolution_map(layer: Layer, context: Context) -> nn.Module:
    weight, bias, planes = placeholder(layer, "weight"), placeholder(layer, "bias"), layer["nInputPlane"]
    inputs, outputs = np.asarray(layer["connTable"]).astype(np.int64).T - 1
    if len(inputs) != len(weight) or min(*inputs, *outputs) < 0 or inputs.max() >= planes or outputs.max() >= len(bias):
        raise Unsupported("its connection table does not fit its weights")
    kind = FullConvolutionMap if "Full" in typename(layer) else ConvolutionMap
    module = kind(weight=weight, bias=bias, in_channels=planes, stride=spatial(layer, "d", 1))
    module.register_buffer("pairs", torch.from_numpy(outputs * planes + inputs), persistent=False)
    return module
