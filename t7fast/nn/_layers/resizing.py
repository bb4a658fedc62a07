"""Padding, cropping and upsampling."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from ..._objects.instances import typename
from .._network.fields import Layer, get, option
from .common import Configured, in_batch
from .registry import Context, converts


def cropped(x: Tensor, padding: Sequence[int]) -> Tensor:
    """Cuts off the negative sides of a padding. It slices, since OpenCV and Core ML refuse to pad by less than 0."""
    for axis, (before, after) in enumerate(zip(padding[::2], padding[1::2], strict=True)):
        if min(before, after) < 0:
            if max(-before, 0) + max(-after, 0) > x.shape[-1 - axis]:
                raise ValueError(f"this layer crops more than the {x.shape[-1 - axis]} that it is given")
            x = x[(..., slice(max(-before, 0), after if after < 0 else None), *[slice(None)] * axis)]
    return x


class Crop(Configured):
    """Cuts `sides` off an image: left, right, top and bottom, and for a volume then front and back."""

    sides: tuple[int, ...]

    def forward(self, x: Tensor) -> Tensor:
        return cropped(x, [-side for side in self.sides]).clone()  # A later layer may overwrite it.


class SymmetricPad2d(Configured):
    """Mirrors the image with its edge, as in cba|abc."""

    padding: tuple[int, int, int, int]

    def forward(self, x: Tensor) -> Tensor:
        x = cropped(x, self.padding)  # Only stored pickles have negative sides.
        left, right, top, bottom = (max(side, 0) for side in self.padding)
        for axis, before, after in ((-2, top, bottom), (-1, left, right)):
            start, end = x.narrow(axis, 0, before), x.narrow(axis, x.shape[axis] - after, after)
            x = torch.cat([start.detach().flip(axis), x, end.detach().flip(axis)], axis)  # Constants, as in Torch7.
        return x


_PADDINGS: dict[str, Callable[..., nn.Module]] = {
    "nn.SpatialCircularPadding": nn.CircularPad2d,
    "nn.SpatialSymmetricPadding": SymmetricPad2d,
    "nn.SpatialZeroPadding": nn.ZeroPad2d,
    "nn.SpatialReflectionPadding": nn.ReflectionPad2d,
    "nn.SpatialReplicationPadding": nn.ReplicationPad2d,
}


def _pad_and_crop(kind: Callable[..., nn.Module], sides: list[int]) -> nn.Module:
    """A negative side crops."""
    pad = kind(padding=tuple(max(side, 0) for side in sides))
    crop = Crop(sides=tuple(max(-side, 0) for side in sides))
    if min(sides) >= 0 or max(sides) <= 0:
        return pad if min(sides) >= 0 else crop
    # nn's own layers mirror the whole image, and those of other projects what is left of it.
    return nn.Sequential(crop, pad) if kind in (nn.CircularPad2d, SymmetricPad2d) else nn.Sequential(pad, crop)


@converts(
    "nn.SpatialZeroPadding",
    "nn.SpatialReflectionPadding",
    "nn.SpatialReplicationPadding",
    "nn.SpatialCircularPadding",
    "nn.SpatialSymmetricPadding",
)
def spatial_padding(layer: Layer, context: Context) -> nn.Module:
    return _pad_and_crop(_PADDINGS[typename(layer)], [layer[f"pad_{side}"] for side in "lrtb"])


@converts("nn.VolumetricReplicationPadding")
def volumetric_padding(layer: Layer, context: Context) -> nn.Module:
    sides = [layer[f"p{side}"] for side in ("left", "right", "top", "bottom", "front", "back")]
    return _pad_and_crop(nn.ReplicationPad3d, sides)


@converts("nn.ShaveImage")
def shave_image(layer: Layer, context: Context) -> nn.Module:
    return _pad_and_crop(nn.ZeroPad2d, [-layer["size"]] * 4)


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


@converts("nn.Padding")
def padding(layer: Layer, context: Context) -> nn.Module:
    inset, value, sample_dims = get(layer, "index", 1) - 1, get(layer, "value", 0), option(layer, "nInputDim")
    pad = int(layer["pad"])  # Lua's -0 loads as a float.
    return Padding(dimension=layer["dim"], pad=pad, inset=inset, value=value, sample_dims=sample_dims)


class Upsample(nn.Upsample):
    """Takes three dimensions as one image, where PyTorch would see a batch of sequences."""

    def forward(self, input: Tensor) -> Tensor:
        scale = self.scale_factor
        if self.mode == "nearest" and isinstance(scale, float) and scale.is_integer() and int(scale).bit_count() > 1:
            # PyTorch multiplies by 1 / scale, which is exact only for powers of two, and can pick the wrong pixel.
            return input.repeat_interleave(int(scale), -1).repeat_interleave(int(scale), -2)
        return in_batch(super().forward, input, 3)


@converts("nn.SpatialUpSamplingNearest")
def nearest(layer: Layer, context: Context) -> nn.Module:
    return Upsample(scale_factor=layer["scale_factor"])


@converts("nn.SpatialUpSamplingBilinear")
def bilinear(layer: Layer, context: Context) -> nn.Module:
    scale = option(layer, "scale_factor")
    return Upsample(
        (layer["oheight"], layer["owidth"]) if scale is None else None, scale, "bilinear", align_corners=True
    )


class UpSampling(Configured):
    """For a batch of images or of volumes. `size` is (depth, height, width), and images do not use its first."""

    scale: int | None
    size: tuple[int, ...]
    is_linear: bool

    def forward(self, x: Tensor) -> Tensor:
        if x.dim() not in (4, 5):
            raise ValueError(f"this layer takes a batch of images or of volumes, not {x.dim()} dimensions")
        if not self.is_linear:
            for axis in range(2, x.dim()):
                x = x.repeat_interleave(self.scale or 1, axis)
            return x
        size = self.size[2 - x.dim() :] if self.scale is None else [side * self.scale for side in x.shape[2:]]
        return nn.functional.interpolate(x, size, mode="bilinear" if x.dim() == 4 else "trilinear", align_corners=True)


@converts("nn.UpSampling")
def up_sampling(layer: Layer, context: Context) -> nn.Module:
    is_linear = layer["mode"] not in ("nearest", b"nearest")
    scale = option(layer, "scale_factor") if is_linear else layer["scale_factor"]
    size = () if scale else (get(layer, "odepth"), layer["oheight"], layer["owidth"])
    return UpSampling(scale=scale, size=size, is_linear=is_linear)


@converts("nn.PixelShuffle")
def pixel_shuffle(layer: Layer, context: Context) -> nn.Module:
    return nn.PixelShuffle(layer["upscaleFactor"])
