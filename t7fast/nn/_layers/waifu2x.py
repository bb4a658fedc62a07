"""waifu2x's layers."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .._network.fields import Layer, Unsupported
from .arithmetic import GradientReversal
from .common import Configured
from .convolution import convolution
from .registry import Context, converts, converts_to
from .tables import as_table


@converts("w2nn.LeakyReLU", "mynn.LeakyReLU", "nn.LeakyReLU of waifu2x")
def leaky_relu(layer: Layer, context: Context) -> nn.Module:
    return nn.LeakyReLU(layer["negative_scale"])


@converts("w2nn.GradWeight")
def gradient_weight(layer: Layer, context: Context) -> nn.Module:
    return GradientReversal(factor=-layer["constant_scalar"])


class DepthExpand(nn.PixelShuffle):
    """The planes are ordered by their place in the 2x2 block first, where PyTorch has that last."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(torch.unflatten(input, -3, (4, -1)).transpose(-4, -3).flatten(-4, -3))


class Clip01(nn.Module):
    """Clips to the range from 0 to 1, and passes the gradient through unchanged."""

    def forward(self, x: Tensor) -> Tensor:
        return x.detach().clamp(0, 1) + (x - x.detach())


class ScaleTable(nn.Module):
    def forward(self, pair: Sequence[Tensor]) -> Tensor:
        x, scale = as_table(pair)
        scaled: Tensor = x * scale.expand_as(x)
        return scaled


class AuxiliaryLossTable(Configured):
    """Gives all its inputs for the loss while training, and otherwise one."""

    index: int

    def forward(self, inputs: Sequence[Tensor]) -> Tensor | list[Tensor]:
        items = list(as_table(inputs))
        return items if self.training else items[self.index].reshape_as(items[0])


@converts("w2nn.AuxiliaryLossTable")
def auxiliary_loss_table(layer: Layer, context: Context) -> nn.Module:
    if layer["i"] < 1:
        raise Unsupported("its i does not count from 1")
    return AuxiliaryLossTable(index=layer["i"] - 1)


class ShakeShakeTable(nn.Module):
    """Adds two branches. While training it weights them at random for each sample, and anew for the gradient."""

    def forward(self, pair: Sequence[Tensor]) -> Tensor:
        first: Tensor = as_table(pair)[0]
        second = pair[1].reshape_as(first)
        if not self.training:
            return first + second
        shares = torch.rand(2, first.shape[0], *[1] * (first.dim() - 1), dtype=first.dtype, device=first.device)
        backward = torch.lerp(first, second, shares[1])
        return 2 * torch.lerp(first, second, shares[0]).detach() + (backward - backward.detach())


converts_to(Clip01, "w2nn.InplaceClip01")
converts_to(lambda: DepthExpand(2), "w2nn.DepthExpand2x", "mynn.DepthExpand2x")
converts_to(ScaleTable, "w2nn.ScaleTable")
converts_to(ShakeShakeTable, "w2nn.ShakeShakeTable")
converts("w2nn.EdgeFilter", "w2nn.RandomBinaryConvolution")(convolution)
