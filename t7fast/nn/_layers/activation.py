"""Activation functions. They are made out of place; the conversion turns that back where it matters."""

import torch
from torch import Tensor, nn

from ..._objects.instances import typename
from .._network.fields import Layer, Unsupported, get, option
from .common import META, Configured, axis_of, in_batch, placeholder
from .registry import Context, converts, converts_to

converts_to(nn.Tanh, "nn.Tanh", "cudnn.Tanh")
converts_to(nn.Sigmoid, "nn.Sigmoid", "cudnn.Sigmoid")
converts_to(nn.ReLU, "cudnn.ReLU")
converts_to(nn.ReLU6, "nn.ReLU6")
converts_to(nn.LogSigmoid, "nn.LogSigmoid")
converts_to(nn.Softsign, "nn.SoftSign")
converts_to(nn.Tanhshrink, "nn.TanhShrink")


@converts("nn.ReLU", "nn.Threshold")
def threshold(layer: Layer, context: Context) -> nn.Module:
    limit, value = get(layer, "threshold", 0), get(layer, "val", 0)
    return nn.ReLU() if limit == value == 0 else nn.Threshold(limit, value)


@converts("nn.LeakyReLU")
def leaky_relu(layer: Layer, context: Context) -> nn.Module:
    return nn.LeakyReLU(layer["negval"])


@converts("nn.RReLU")
def randomized_relu(layer: Layer, context: Context) -> nn.Module:
    return nn.RReLU(layer["lower"], layer["upper"])


@converts("nn.ELU")
def elu(layer: Layer, context: Context) -> nn.Module:
    return nn.ELU(get(layer, "alpha", 1))


def _clamp(low: float, high: float) -> nn.Module:
    if not low < high:
        raise Unsupported(f"its lower limit, {low}, is not below its upper limit, {high}")
    return nn.Hardtanh(low, high)


@converts("nn.HardTanh", "nn.Clamp")
def hard_tanh(layer: Layer, context: Context) -> nn.Module:
    return _clamp(option(layer, "min_val", -1), option(layer, "max_val", 1))


@converts("cudnn.ClippedReLU")
def clipped_relu(layer: Layer, context: Context) -> nn.Module:
    return _clamp(0, layer["ceiling"])


@converts("nn.SoftPlus")
def soft_plus(layer: Layer, context: Context) -> nn.Module:
    return nn.Softplus(get(layer, "beta", 1), get(layer, "threshold", 20))


@converts("nn.SoftShrink", "nn.HardShrink")
def shrink(layer: Layer, context: Context) -> nn.Module:
    return (nn.Softshrink if typename(layer) == "nn.SoftShrink" else nn.Hardshrink)(layer["lambda"])


@converts("nn.GatedLinearUnit")
def gated_linear_unit(layer: Layer, context: Context) -> nn.Module:
    return nn.GLU(option(layer, "dim", 0) - 1)


class ChannelPReLU(nn.PReLU):
    """Also takes a single sample: a vector, or, as older versions of nn did, channels of an image."""

    def forward(self, input: Tensor) -> Tensor:
        is_image = input.dim() == 3 and input.shape[1] != self.num_parameters
        return in_batch(super().forward, input, 3 if is_image else 1)


@converts("nn.PReLU")
def prelu(layer: Layer, context: Context) -> nn.Module:
    count = len(placeholder(layer, "weight"))
    return (nn.PReLU if count == 1 else ChannelPReLU)(count, device=META)


class CReLU(Configured):
    sample_dims: int

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, -x], axis_of(x, 1, self.sample_dims)).relu()


@converts("nn.CReLU")
def concatenated_relu(layer: Layer, context: Context) -> nn.Module:
    return CReLU(sample_dims=layer["nInputDims"])


def _class_axis(x: Tensor) -> int:
    """Vectors and images are single samples; matrices and four dimensions are batches."""
    return 0 if x.dim() in (1, 3) else 1


class Softmax(nn.Softmax):
    def forward(self, input: Tensor) -> Tensor:
        return input.softmax(_class_axis(input))


class LogSoftmax(nn.LogSoftmax):
    def forward(self, input: Tensor) -> Tensor:
        return input.log_softmax(_class_axis(input))


class Softmin(nn.Softmin):
    def forward(self, input: Tensor) -> Tensor:
        return input.neg().softmax(_class_axis(input))


class SampleSoftmax(Configured):
    """cudnn's SoftMax, which normalizes over all of a sample and not over its channels."""

    log: bool

    def forward(self, x: Tensor) -> Tensor:
        flat = x.flatten(_class_axis(x))
        return (flat.log_softmax(-1) if self.log else flat.softmax(-1)).reshape_as(x)


converts_to(Softmax, "nn.SoftMax", "nn.SpatialSoftMax")
converts_to(LogSoftmax, "nn.LogSoftMax", "nn.SpatialLogSoftMax")
converts_to(Softmin, "nn.SoftMin")


@converts("cudnn.SoftMax", "cudnn.LogSoftMax", "cudnn.SpatialSoftMax", "cudnn.SpatialLogSoftMax")
def cudnn_softmax(layer: Layer, context: Context) -> nn.Module:
    """The four differ only in two fields, which a script may set itself."""
    log = "Log" in typename(layer) or get(layer, "algorithm") == "CUDNN_SOFTMAX_LOG"
    if "Spatial" in typename(layer) and get(layer, "mode") != "CUDNN_SOFTMAX_MODE_INSTANCE":
        return LogSoftmax() if log else Softmax()
    return SampleSoftmax(log=log)


@converts("cudnn.VolumetricSoftMax", "cudnn.VolumetricLogSoftMax")
def volumetric_softmax(layer: Layer, context: Context) -> nn.Module:
    return nn.LogSoftmax(-4) if "Log" in typename(layer) else nn.Softmax(-4)


class BinaryActivation(nn.Module):
    """XNOR-Net's sign. Its gradient is that of a hard tanh."""

    def forward(self, x: Tensor) -> Tensor:
        clipped = nn.functional.hardtanh(x)
        return x.sign() + (clipped - clipped.detach())


converts_to(BinaryActivation, "nn.BinActiveZ")
