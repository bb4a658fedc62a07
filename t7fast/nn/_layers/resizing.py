"""Padding, cropping and upsampling."""

import torch
from torch import Tensor, nn

from ..._objects.instances import typename
from .._network.catalogue import resizing as entries
from .._network.fields import Layer, get, option
from .common import Configured, in_batch
from .registry import Context, converts

_PADDINGS = {
    "nn.SpatialZeroPadding": nn.ZeroPad2d,
    "nn.SpatialReflectionPadding": nn.ReflectionPad2d,
    "nn.SpatialReplicationPadding": nn.ReplicationPad2d,
}


@converts(entries.SPATIAL_PADDING)
def spatial_padding(layer: Layer, context: Context) -> nn.Module:
    return _PADDINGS[typename(layer)]((layer["pad_l"], layer["pad_r"], layer["pad_t"], layer["pad_b"]))


@converts(entries.SHAVE_IMAGE)
def shave_image(layer: Layer, context: Context) -> nn.Module:
    return nn.ZeroPad2d(-layer["size"])


class Padding(Configured):
    """Inserts `abs(pad)` slices, `inset` slices from the start if `pad` is negative, and otherwise from the end."""

    dimension: int
    pad: int
    inset: int
    value: float
    sample_dims: int | None

    def forward(self, x: Tensor) -> Tensor:
        axis = self.dimension - 1 + (self.sample_dims is not None and x.dim() != self.sample_dims)
        filler = x.new_full([*x.shape[:axis], abs(self.pad), *x.shape[axis + 1 :]], self.value)
        cut = x.shape[axis] - self.inset if self.pad > 0 else self.inset
        return torch.cat([x.narrow(axis, 0, cut), filler, x.narrow(axis, cut, x.shape[axis] - cut)], axis)


@converts(entries.PADDING)
def padding(layer: Layer, context: Context) -> nn.Module:
    inset, value, sample_dims = get(layer, "index", 1) - 1, get(layer, "value", 0), option(layer, "nInputDim")
    return Padding(dimension=layer["dim"], pad=layer["pad"], inset=inset, value=value, sample_dims=sample_dims)


class Upsample(nn.Upsample):
    """Takes three dimensions as one image, where PyTorch would see a batch of sequences."""

    def forward(self, input: Tensor) -> Tensor:
        scale = self.scale_factor
        if self.mode == "nearest" and isinstance(scale, float) and scale.is_integer() and int(scale).bit_count() > 1:
            # PyTorch multiplies by 1 / scale, which is exact only for powers of two, and can pick the wrong pixel.
            return input.repeat_interleave(int(scale), -1).repeat_interleave(int(scale), -2)
        return in_batch(super().forward, input, 3)


@converts(entries.NEAREST)
def nearest(layer: Layer, context: Context) -> nn.Module:
    return Upsample(scale_factor=layer["scale_factor"])


@converts(entries.BILINEAR)
def bilinear(layer: Layer, context: Context) -> nn.Module:
    scale = option(layer, "scale_factor")
    return Upsample(
        (layer["oheight"], layer["owidth"]) if scale is None else None, scale, "bilinear", align_corners=True
    )


@converts(entries.PIXEL_SHUFFLE)
def pixel_shuffle(layer: Layer, context: Context) -> nn.Module:
    return nn.PixelShuffle(layer["upscaleFactor"])
