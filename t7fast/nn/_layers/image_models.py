"""The layers of DQN, Stochastic Depth and DeepMask."""

from collections.abc import Sequence

from torch import Tensor, nn

from .._network.fields import Layer, Unsupported, flag, get, numbered, spatial
from .._network.weights import own_weights
from .common import Configured, placeholder
from .containers import Container
from .inn import const_affine
from .registry import Context, converts, converts_to
from .shape import View

converts_to(nn.ReLU, "nn.Rectifier")
converts("nn.SpatialConstDiagonal")(const_affine)


class BatchLastConv2d(Configured):
    """cuda-convnet's convolution. Images are (planes, height, width, batch), and weights have the outputs last."""

    weight: Tensor
    bias: Tensor | None
    stride: tuple[int, int]
    padding: int  # Of both sides together.

    def forward(self, x: Tensor) -> Tensor:
        before = self.padding // 2
        images = nn.functional.pad(x.permute(3, 0, 1, 2), [before, self.padding - before] * 2)
        return nn.functional.conv2d(images, self.weight.permute(3, 0, 1, 2), self.bias, self.stride).permute(1, 2, 3, 0)


@converts("nn.SpatialConvolutionCUDA")
def batch_last_convolution(layer: Layer, context: Context) -> nn.Module:
    module = BatchLastConv2d(stride=spatial(layer, "d"), padding=get(layer, "padding", 0))
    module.weight = placeholder(layer, "weight")
    module.bias = placeholder(layer, "bias") if "bias" in own_weights(layer) else None
    return module


class ResidualDrop(Container):
    """A residual branch and its shortcut. To drop the branch from a batch, the training loop clears `gate`."""

    death_rate: float
    gate: bool

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = self[1](x)
        if self.gate or not self.training:
            output = output + self[0](x) * (1 if self.training else 1 - self.death_rate)
        return output


@converts("nn.ResidualDrop")
def residual_drop(layer: Layer, context: Context) -> nn.Module:
    parts = context.convert_children(layer)
    return ResidualDrop([parts["0"], parts["1"]], death_rate=layer["deathRate"], gate=flag(layer, "gate"))


class DeepMask(nn.Module):
    """Gives [masks, scores] for a batch of patches."""

    def __init__(self, trunk: nn.Module, maskBranch: nn.Module, scoreBranch: nn.Module) -> None:
        super().__init__()
        self.trunk, self.maskBranch, self.scoreBranch = trunk, maskBranch, scoreBranch

    def forward(self, x: Tensor) -> list[Tensor]:
        features = self.trunk(x)
        return [self.maskBranch(features), self.scoreBranch(features)]


class SharpMask(nn.Module):
    """Gives the masks. Each refinement after the first also reads one of the trunk's layers, which `taps` lists."""

    def __init__(
        self,
        trunk: nn.Sequential,
        maskBranchDM: nn.Module,
        scoreBranch: nn.Module,
        refs: nn.ModuleList,
        taps: Sequence[int],
    ) -> None:
        super().__init__()
        self.trunk, self.maskBranchDM, self.scoreBranch, self.refs = trunk, maskBranchDM, scoreBranch, refs
        self.taps = taps

    def forward(self, x: Tensor) -> Tensor:
        tapped = {}
        for position, layer in enumerate(self.trunk):
            x = layer(x)
            if position in self.taps:
                tapped[position] = x
        masks: Tensor = self.refs[0](x)
        for step, position in enumerate(self.taps, 1):
            masks = self.refs[step]([tapped[position], masks])
        return masks


def _for_any_batch(network: nn.Module) -> nn.Module:
    """DeepMask writes the size of its training batch into each View."""
    for part in network.modules():
        if isinstance(part, View) and part.sample_dims is None and len(part.size) > 1 and -1 not in part.size:
            part.size = (-1, *part.size[1:])
    return network


@converts("nn.DeepMask")
def deep_mask(layer: Layer, context: Context) -> nn.Module:
    parts = context.convert_children(layer)
    return _for_any_batch(DeepMask(parts["trunk"], parts["maskBranch"], parts["scoreBranch"]))


@converts("nn.SharpMask")
def sharp_mask(layer: Layer, context: Context) -> nn.Module:
    """Only the refinements train."""
    parts, taps = context.convert_children(layer), tuple(position - 1 for position in numbered(layer["skpos"]))
    trunk, masks, scores = (parts[name].requires_grad_(False) for name in ("trunk", "maskBranchDM", "scoreBranch"))
    refinements = nn.ModuleList(parts[f"refs.{step}"] for step in range(len(taps) + 1))
    if not isinstance(trunk, nn.Sequential) or f"refs.{len(refinements)}" in parts:
        raise Unsupported("its trunk is not a Sequential, or its skpos does not fit its refs")
    return _for_any_batch(SharpMask(trunk, masks, scores, refinements, taps))


class Resample(nn.Module):
    """Resizes two neighbouring axes by bilinear interpolation. `axis` is that of the rows."""

    def __init__(self, size: tuple[int, int], axis: int) -> None:
        super().__init__()
        self.size, self.axis = size, axis

    def forward(self, x: Tensor) -> Tensor:
        x = x.movedim((self.axis, self.axis + 1), (-2, -1))
        planes = x.reshape(-1, 1, *x.shape[-2:])
        resized: Tensor = nn.functional.interpolate(planes, self.size, mode="bilinear", align_corners=True)
        return resized.reshape(*x.shape[:-2], *self.size).movedim((-2, -1), (self.axis, self.axis + 1))


@converts("nn.SpatialReSamplingEx")
def resample(layer: Layer, context: Context) -> nn.Module:
    if layer["mode"] != "bilinear" or not (flag(layer, "oheight") and flag(layer, "owidth")):
        raise Unsupported("only its bilinear mode with oheight and owidth is built in; others need t7fast.nn.register")
    return Resample((layer["oheight"], layer["owidth"]), get(layer, "yDim", 2) - 1)
