"""Layers that draw noise, from torch's generator."""

import torch
from torch import Tensor, nn

from .._network.fields import Layer, get
from .common import Configured
from .registry import Context, converts


class WhiteNoise(Configured):
    mean: float
    std: float

    def forward(self, x: Tensor) -> Tensor:
        return x + self.mean + self.std * torch.randn_like(x) if self.training else x + self.mean


@converts("nn.WhiteNoise")
def white_noise(layer: Layer, context: Context) -> nn.Module:
    return WhiteNoise(mean=layer["mean"], std=layer["std"])


class NoiseFill(Configured):
    """Replaces the last planes, or all if `planes` is None, with uniform noise from 0 to `scale`."""

    planes: int | None
    scale: float

    def forward(self, x: Tensor) -> Tensor:
        planes = x.shape[1] if self.planes is None else self.planes
        kept, replaced = torch.split(x, [x.shape[1] - planes, planes], 1)
        # Torch7 hands the gradient on to the replaced planes too.
        noise = torch.rand_like(replaced) * self.scale + (replaced - replaced.detach())
        return torch.cat([kept, noise], 1)


@converts("nn.NoiseFill")
def noise_fill(layer: Layer, context: Context) -> nn.Module:
    """The first version had no settings, and filled every plane."""
    return NoiseFill(planes=get(layer, "num_noise_channels"), scale=get(layer, "mult", 1))


@converts("nn.GenNoise of early texture_nets")
def early_noise_fill(layer: Layer, context: Context) -> nn.Module:
    """The texture models fill all of their three planes, and the style models the last three of six."""
    return NoiseFill(planes=3, scale=1)


class MaskNoise(Configured):
    """Appends to its input some copies of it times uniform noise, and then planes of uniform noise alone."""

    copies: int
    copy_scale: float
    planes: int
    scale: float

    def forward(self, x: Tensor) -> Tensor:
        copies, planes = x.repeat(1, self.copies, 1, 1), x[:, :1].expand(-1, self.planes, -1, -1)
        noise = [torch.rand_like(copies) * copies * self.copy_scale, torch.rand_like(planes) * self.scale]
        return torch.cat([x, *noise], 1)


@converts("nn.NoiseFill of online-neural-doodle")
def mask_noise(layer: Layer, context: Context) -> nn.Module:
    return MaskNoise(
        copies=layer["num_mask_noise_times"],
        copy_scale=get(layer, "mult_noise_mask", 1),
        planes=layer["num_noise_channels"],
        scale=get(layer, "mult_noise", 1),
    )


class NoisePlanes(Configured):
    """Normal noise of the input's batch and image size."""

    planes: int
    scale: float

    def forward(self, x: Tensor) -> Tensor:
        return torch.randn_like(x[:, :1].expand(-1, self.planes, *x.shape[2:])) * self.scale


@converts("nn.GenNoise")
def noise_planes(layer: Layer, context: Context) -> nn.Module:
    return NoisePlanes(planes=layer["num_planes"], scale=get(layer, "mult", 1))
