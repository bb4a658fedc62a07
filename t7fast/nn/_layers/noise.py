"""Layers that draw noise, from torch's generator."""

import torch
from torch import Tensor, nn

from ..._objects.instances import fields
from .._network.catalogue import noise as entries
from .._network.fields import Layer, get
from .._network.problems import Unsupported
from .common import Configured
from .registry import Context, converts

_FIELDS_OF_ANY_MODULE = {"output", "gradInput", "train", "_type"}


class WhiteNoise(Configured):
    mean: float
    std: float

    def forward(self, x: Tensor) -> Tensor:
        return x + self.mean + self.std * torch.randn_like(x) if self.training else x + self.mean


@converts(entries.WHITE_NOISE)
def white_noise(layer: Layer, context: Context) -> nn.Module:
    return WhiteNoise(mean=layer["mean"], std=layer["std"])


class NoiseFill(Configured):
    """Replaces the last planes, or all if `planes` is None, with uniform noise from 0 to `scale`."""

    planes: int | None
    scale: float

    def forward(self, x: Tensor) -> Tensor:
        planes = x.shape[1] if self.planes is None else self.planes
        kept, replaced = torch.split(x, [x.shape[1] - planes, planes], 1)
        return torch.cat([kept, torch.rand_like(replaced) * self.scale], 1)


def _refuse_settings(layer: Layer) -> None:
    """A class that has no field of its own can be told from a namesake only by that."""
    names = {key.decode(errors="replace") if isinstance(key, bytes) else str(key) for key in fields(layer)}
    if others := sorted(names - _FIELDS_OF_ANY_MODULE):
        raise Unsupported(f"it has the field {others[0]}, and is not the layer of texture_nets that t7fast knows")


@converts(entries.NOISE_FILL)
def noise_fill(layer: Layer, context: Context) -> nn.Module:
    if "num_noise_channels" not in layer:  # The first version filled every plane.
        _refuse_settings(layer)
    return NoiseFill(planes=get(layer, "num_noise_channels"), scale=get(layer, "mult", 1))


@converts(entries.EARLY_NOISE_FILL)
def early_noise_fill(layer: Layer, context: Context) -> nn.Module:
    """The texture models fill all of their three planes, and the style models the last three of six."""
    _refuse_settings(layer)
    return NoiseFill(planes=3, scale=1)


class NoisePlanes(Configured):
    """Normal noise of the input's batch and image size."""

    planes: int
    scale: float

    def forward(self, x: Tensor) -> Tensor:
        return torch.randn_like(x[:, :1].expand(-1, self.planes, *x.shape[2:])) * self.scale


@converts(entries.NOISE_PLANES)
def noise_planes(layer: Layer, context: Context) -> nn.Module:
    return NoisePlanes(planes=layer["num_planes"], scale=get(layer, "mult", 1))
