"""nnx's layers for images. Those that took only one image in Torch7 take a batch here too."""

import torch
from torch import Tensor, nn

from .._network.catalogue.classes import CLASSES
from .._network.fields import Layer, Unsupported, flag, get, option, spatial
from .common import Configured, axis_of
from .containers import Container
from .convolution import pointwise_convolution
from .registry import Context, converts
from .resizing import Upsample, cropped
from .shape import Reduce, Replicate


class SpatialPadding(Configured):
    """Pads or crops any two dimensions, which count from 1."""

    sides: dict[int, tuple[int, int]]
    value: float
    sample_dims: int | None

    def forward(self, x: Tensor) -> Tensor:
        pads = [(0, 0)] * x.dim()
        for dimension, sides in self.sides.items():
            pads[axis_of(x, dimension, self.sample_dims)] = sides
        padding = [side for sides in reversed(pads) for side in sides]
        return cropped(nn.functional.pad(x, [max(side, 0) for side in padding], value=self.value), padding)


@converts("nn.SpatialPadding")
def spatial_padding(layer: Layer, context: Context) -> nn.Module:
    rows, columns = get(layer, "y_dim", 2), get(layer, "x_dim", 3)
    if rows == columns or min(rows, columns) < 1:
        raise Unsupported("its y_dim and x_dim are not two different dimensions")
    sides = {rows: (layer["pad_t"], layer["pad_b"]), columns: (layer["pad_l"], layer["pad_r"])}
    return SpatialPadding(sides=sides, value=get(layer, "val", 0), sample_dims=None)


class SpatialNormalization(Configured):
    """Subtracts a local mean and divides by a local deviation, which is at least `floor`, or else its own mean."""

    convo: nn.Module
    convostd: nn.Module
    floor: float | None

    def forward(self, x: Tensor) -> Tensor:
        x = x.unsqueeze(0) if x.dim() == 2 else x
        coverage = self.convo(torch.ones_like(x))
        centred: Tensor = x - self.convo(x) / coverage
        deviation: Tensor = self.get_submodule("sqrtMod")(self.convostd(centred.square())) / coverage
        if self.floor is not None:
            return centred / deviation.clamp_min(self.floor)
        return centred / torch.maximum(deviation, deviation.mean((-3, -2, -1), keepdim=True).clamp_min(1e-3))


@converts("nn.SpatialNormalization")
def spatial_normalization(layer: Layer, context: Context) -> nn.Module:
    module, parts = SpatialNormalization(floor=option(layer, "fixedThres")), context.convert_children(layer)
    for name in CLASSES["nn.SpatialNormalization"].fields:
        module.add_module(name, parts[name])
    for part in module.modules():
        if isinstance(part, SpatialPadding | Reduce | Replicate):
            part.sample_dims = 2 if isinstance(part, Replicate) else 3
    return module


class SpatialClassifier(Container):
    """Gives its module one row for each pixel."""

    spatial_output: bool

    def forward(self, x: Tensor) -> Tensor:
        rows: Tensor = self[0](x.movedim(-3, -1).reshape(-1, x.shape[-3]))
        if self.spatial_output:
            return rows.reshape(*x.shape[:-3], *x.shape[-2:], rows.shape[1]).movedim(-1, -3)
        return rows.reshape(*x.shape[:-3], x.shape[-2] * x.shape[-1], *rows.shape[1:])


@converts("nn.SpatialClassifier")
def spatial_classifier(layer: Layer, context: Context) -> nn.Module:
    is_spatial = flag(layer, "spatialOutput", default=True)  # Before that field, the output was always an image.
    return SpatialClassifier([context.convert_children(layer)["0"]], spatial_output=is_spatial)


class SpatialUpSampling(Configured):
    """Repeats along two dimensions, which count from 1."""

    repeats: dict[int, int]
    sample_dims: int | None

    def forward(self, x: Tensor) -> Tensor:
        for dimension, count in self.repeats.items():
            x = x.repeat_interleave(count, axis_of(x, dimension, self.sample_dims))
        return x


@converts("nn.SpatialUpSampling")
def up_sampling(layer: Layer, context: Context) -> nn.Module:
    """Given four dimensions, nnx's later versions take the fourth for planes. Before `yDim`, it was an error."""
    repeats = {get(layer, "yDim", 2): layer["dH"], get(layer, "xDim", 3): layer["dW"]}
    return SpatialUpSampling(repeats=repeats, sample_dims=None if "yDim" in layer else 3)


@converts("nn.SpatialDownSampling")
def down_sampling(layer: Layer, context: Context) -> nn.Module:
    return nn.AvgPool2d(spatial(layer, "r"))


@converts("nn.SpatialReSampling")
def resampling(layer: Layer, context: Context) -> nn.Module:
    """The first forward pass turns a ratio into a size, and Torch7 keeps to that size afterwards."""
    if "oheight" in layer or "owidth" in layer:
        return Upsample((layer["oheight"], layer["owidth"]), mode="bilinear", align_corners=True)
    return Upsample(scale_factor=(layer["rheight"], layer["rwidth"]), mode="bilinear", align_corners=True)


converts("nn.SpatialLinear")(pointwise_convolution)
