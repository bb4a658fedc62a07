"""Elementwise arithmetic, with constants and with learned values."""

from functools import partial

import torch
from torch import Tensor, nn

from ..._objects.instances import typename
from .._network.fields import Layer, array, flag, get, option
from .common import Configured, OutputType, is_captured, output_dtype, placeholder
from .registry import Context, converts, converts_to

_CPU_TYPES = ("torch.FloatTensor", "torch.DoubleTensor", b"torch.FloatTensor", b"torch.DoubleTensor")

converts_to(nn.Identity, "nn.Identity", "nn.CopyGrad", "nn.PrintSize")


class Pointwise(Configured):
    function: str

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = getattr(x, self.function)()
        return result


@converts("nn.Abs", "nn.Exp", "nn.Log", "nn.Square")
def pointwise(layer: Layer, context: Context) -> nn.Module:
    return Pointwise(function=typename(layer).removeprefix("nn.").lower())


class Sqrt(nn.Module):
    eps = 0.0

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.eps if self.eps else x
        zero = x == 0  # As in Torch7, the gradient there is zero. Infinity would spoil any L2 pooling after a ReLU.
        return x.masked_fill(zero, 1).sqrt().masked_fill(zero, 0)


@converts("nn.Sqrt")
def sqrt(layer: Layer, context: Context) -> nn.Module:
    """cunn adds `eps`. On a CPU, nn stopped doing so in September 2015, before layers had the field `_type`."""
    module = Sqrt()
    if get(layer, "_type") not in _CPU_TYPES and option(layer, "eps") and not context.evidence.ignored_eps(layer):
        module.eps = float(layer["eps"])
    return module


class Power(Configured):
    exponent: float

    def forward(self, x: Tensor) -> Tensor:
        return x.pow(self.exponent)


@converts("nn.Power")
def power(layer: Layer, context: Context) -> nn.Module:
    return Power(exponent=layer["pow"])


class AddConstant(Configured):
    constant: float | Tensor
    inplace = False  # Only stored pickles set it. Not exported.

    def forward(self, x: Tensor) -> Tensor:
        return x.add_(self.constant) if self.inplace else x + self.constant


@converts("nn.AddConstant")
def add_constant(layer: Layer, context: Context) -> nn.Module:
    vector = array(layer, "constant_scalar")
    if vector is None:
        return AddConstant(constant=layer["constant_scalar"])
    module = AddConstant()
    module.register_buffer("constant", torch.from_numpy(vector.copy()), persistent=False)
    return module


@converts("nn.SAdd")
def signed_add(layer: Layer, context: Context) -> nn.Module:
    add = AddConstant(constant=layer["addend"])
    return nn.Sequential(add, MulConstant(constant=-1)) if flag(layer, "negate") else add


class MulConstant(Configured):
    constant: float
    inplace = False  # Only stored pickles set it. Not exported.

    def forward(self, x: Tensor) -> Tensor:
        return x.mul_(self.constant) if self.inplace else x * self.constant


@converts("nn.MulConstant")
def mul_constant(layer: Layer, context: Context) -> nn.Module:
    return MulConstant(constant=layer["constant_scalar"])


def _spread(values: Tensor, x: Tensor) -> Tensor:
    """`values` in a shape that broadcasts over `x` in the way that Torch7 applies them."""
    if values.numel() == 1:
        return values.reshape([1] * x.dim())
    if values.numel() == x.numel():
        return values.reshape_as(x)
    return values.expand_as(x) if values.dim() == x.dim() else values.reshape(1, *x.shape[1:])


class Scale(Configured):
    weight: Tensor

    def forward(self, x: Tensor) -> Tensor:
        return x * _spread(self.weight, x)


@converts("nn.CMul", "nn.Mul")
def scale(layer: Layer, context: Context) -> nn.Module:
    return Scale(weight=placeholder(layer, "weight"))


class Shift(Configured):
    bias: Tensor

    def forward(self, x: Tensor) -> Tensor:
        return x + _spread(self.bias, x)


@converts("nn.CAdd")
def shift(layer: Layer, context: Context) -> nn.Module:
    return Shift(bias=placeholder(layer, "bias"))


class Add(Shift):
    """Its bias fits the whole input or one sample, in any shape. It never broadcasts along an axis."""

    def forward(self, x: Tensor) -> Tensor:
        if self.bias.numel() in (1, x.numel()):
            return super().forward(x)
        return x + self.bias.reshape(x.shape[1:])


@converts("nn.Add")
def add(layer: Layer, context: Context) -> nn.Module:
    return Add(bias=placeholder(layer, "bias"))


class GradientReversal(Configured):
    factor: float

    def forward(self, x: Tensor) -> Tensor:
        # A trace is checked without autograd, and must come out the same.
        if x.requires_grad or (is_captured() and x.is_floating_point()):
            return x.detach() - self.factor * (x - x.detach())
        return x


@converts("nn.GradientReversal")
def gradient_reversal(layer: Layer, context: Context) -> nn.Module:
    return GradientReversal(factor=get(layer, "lambda", 1))


converts_to(lambda: GradientReversal(factor=0), "nn.ZeroGrad")


class Penalty(Configured):
    """Leaves its input as it is, and adds the gradient of a loss of its own in the backward pass."""

    strength: float

    def forward(self, x: Tensor) -> Tensor:
        if not x.requires_grad or is_captured():
            return x
        output = x.view_as(x)
        output.register_hook(partial(self.input_gradient, x.detach()))  # type: ignore[no-untyped-call]
        return output

    def input_gradient(self, x: Tensor, gradient: Tensor) -> Tensor:
        raise NotImplementedError


class L1Penalty(Penalty):
    averages: bool
    passes_gradient: bool

    def input_gradient(self, x: Tensor, gradient: Tensor) -> Tensor:
        penalty = x.sign() * (self.strength / x.numel() if self.averages else self.strength)
        return penalty + gradient if self.passes_gradient else penalty


@converts("nn.L1Penalty")
def l1_penalty(layer: Layer, context: Context) -> nn.Module:
    averages, passes = flag(layer, "sizeAverage"), flag(layer, "provideOutput", default=True)
    return L1Penalty(strength=get(layer, "l1weight", 0), averages=averages, passes_gradient=passes)


class TotalVariation(Penalty):
    """Its loss is half the squared differences to the pixels on the right and below, where a pixel has both."""

    def input_gradient(self, x: Tensor, gradient: Tensor) -> Tensor:
        right, below = x[..., :-1, :-1] - x[..., :-1, 1:], x[..., :-1, :-1] - x[..., 1:, :-1]
        pad = nn.functional.pad
        penalty = pad(right + below, (0, 1, 0, 1)) - pad(right, (1, 0, 0, 1)) - pad(below, (0, 1, 1, 0))
        return gradient + self.strength * penalty


@converts("nn.TotalVariation", "nn.TVLoss")
def total_variation(layer: Layer, context: Context) -> nn.Module:
    strength = get(layer, "strength", 0)
    return TotalVariation(strength=strength) if strength else nn.Identity()


class Constant(Configured):
    value: Tensor
    sample_dims: int | None

    def forward(self, x: Tensor) -> Tensor:
        is_batch = self.sample_dims is not None and x.dim() > self.sample_dims
        return (self.value.expand(x.shape[0], *self.value.shape) if is_batch else self.value).clone()


@converts("nn.Constant")
def constant(layer: Layer, context: Context) -> nn.Module:
    return Constant(sample_dims=option(layer, "nInputDim"))


class Cast(OutputType):
    def forward(self, x: Tensor) -> Tensor:
        return x.to(self.like.dtype)


@converts("nn.Copy")
def copy(layer: Layer, context: Context) -> nn.Module:
    return Cast(output_dtype(layer))
