"""Normalization layers."""

import math
from collections import OrderedDict

import torch
from torch import Tensor, nn

from ..._base.errors import option
from ..._objects.instances import typename
from .._network.fields import Layer, Unsupported, get
from .._network.weights import own_weights
from .arithmetic import MulConstant
from .common import META, Configured, in_batch, placeholder
from .registry import Context, converts
from .shape import Replicate

_BATCH_DIMS = {nn.BatchNorm1d: 2, nn.BatchNorm2d: 4, nn.BatchNorm3d: 5}


def batch_of_one(module: nn.Module, arguments: tuple[Tensor]) -> tuple[Tensor] | None:
    """Torch7 turns a single sample into a batch, and leaves it one."""
    is_sample = any(isinstance(module, kind) and arguments[0].dim() == dims - 1 for kind, dims in _BATCH_DIMS.items())
    return (arguments[0].unsqueeze(0),) if is_sample else None


class TrainingBatchNorm2d(nn.BatchNorm2d):
    """Also trains on one value for each channel, which leaves only the bias. The first pix2pix generators do that."""

    def forward(self, input: Tensor) -> Tensor:
        if self.training and input.shape[0] * input.shape[2] * input.shape[3] == 1:
            return input * 0 if self.bias is None else input * 0 + self.bias.reshape(-1, 1, 1)
        return super().forward(input)


@converts(
    "nn.BatchNormalization",
    "nn.SpatialBatchNormalization",
    "nn.VolumetricBatchNormalization",
    "cudnn.BatchNormalization",
    "cudnn.SpatialBatchNormalization",
    "cudnn.VolumetricBatchNormalization",
)
def batch_norm(layer: Layer, context: Context) -> nn.Module:
    name, weights = typename(layer), own_weights(layer)
    for_images = TrainingBatchNorm2d if context.mode == "train" else nn.BatchNorm2d
    kind = nn.BatchNorm3d if "Volumetric" in name else for_images if "Spatial" in name else nn.BatchNorm1d
    settings = get(layer, "eps", 1e-5), get(layer, "momentum", 0.1), "weight" in weights
    module = kind(len(weights["running_mean"]), *settings, device=META)
    if "bias" not in weights:
        module.register_parameter("bias", None)
    module.register_forward_pre_hook(batch_of_one)
    return module


class UnnormalizedInstanceNorm(Configured):
    weight: Tensor
    bias: Tensor
    eps: float

    def forward(self, x: Tensor) -> Tensor:
        return x * (self.weight / math.sqrt(1 + self.eps)).reshape(-1, 1, 1) + self.bias.reshape(-1, 1, 1)


@converts("nn.InstanceNormalization")
def instance_norm(layer: Layer, context: Context) -> nn.Module:
    eps, is_affine = get(layer, "eps", 1e-5), "weight" in own_weights(layer)
    if (context.instance_norm or _evident_instance_norm(context)) == "normalize":
        return nn.InstanceNorm2d(layer["nOutput"], eps, affine=is_affine, device=META)
    if not is_affine:
        return MulConstant(constant=1 / math.sqrt(1 + eps))
    return UnnormalizedInstanceNorm(weight=placeholder(layer, "weight"), bias=placeholder(layer, "bias"), eps=eps)


def _evident_instance_norm(context: Context) -> str:
    kinds = context.evidence.instance_norms
    if len(kinds) == 1:
        return min(kinds)
    context.instance_norm = "normalize"  # One refusal serves for all of the network's layers.
    raise Unsupported(
        f"the file {'has signs of both kinds' if kinds else 'does not show its kind'}. Convert it with "
        f"{option('instance_norm', 'normalize')} if it was trained under an nn from before August 2017, and otherwise "
        f"with {option('instance_norm', 'scale')}: from then on it only scaled and shifted"
    )


class CrossMapLRN(nn.LocalResponseNorm):
    def forward(self, input: Tensor) -> Tensor:
        if self.size % 2:
            return in_batch(super().forward, input, 3)
        # An even window has its extra channel after the centre in Torch7, and before it in PyTorch.
        return in_batch(super().forward, input.flip(-3), 3).flip(-3)


@converts("nn.SpatialCrossMapLRN", "cudnn.SpatialCrossMapLRN")
def cross_map_lrn(layer: Layer, context: Context) -> nn.Module:
    return CrossMapLRN(layer["size"], layer["alpha"], layer["beta"], get(layer, "K", get(layer, "k", 1)))


class Normalize(Configured):
    """Unlike `torch.nn.functional.normalize`, it adds `eps` under the root."""

    p: float
    eps: float

    def forward(self, x: Tensor) -> Tensor:
        if math.isinf(self.p):
            return x / (x.abs().amax(-1, keepdim=True) + self.eps)
        return x / (x.abs().pow(self.p).sum(-1, keepdim=True) + self.eps).pow(1 / self.p)


@converts("nn.Normalize")
def normalize(layer: Layer, context: Context) -> nn.Module:
    return Normalize(p=layer["p"], eps=get(layer, "eps", 1e-10))


class LocalNormalization(Configured):
    """The base of layers that filter with a fixed kernel, which Torch7 does not train."""

    _setting_names = ()  # Stored pickles lack it. Not exported.

    def estimate(self, estimator: str, x: Tensor) -> Tensor:
        """A local statistic, corrected for the part of the kernel that lies outside the image."""
        coverage = self.get_submodule("meanestimator")(torch.ones_like(x))
        statistic: Tensor = self.get_submodule(estimator)(x) / coverage
        return statistic.reshape_as(x)


class SubtractiveNormalization(LocalNormalization):
    def forward(self, x: Tensor) -> Tensor:
        return x - self.estimate("meanestimator", x)


class DivisiveNormalization(LocalNormalization):
    def forward(self, x: Tensor) -> Tensor:
        divisor: Tensor = self.get_submodule("thresholder")(self.estimate("stdestimator", x))
        return x / divisor


@converts("nn.SpatialSubtractiveNormalization", "nn.SpatialDivisiveNormalization")
def local_normalization(layer: Layer, context: Context) -> nn.Module:
    kind = SubtractiveNormalization if "Subtractive" in typename(layer) else DivisiveNormalization
    module = kind()
    for name, part in context.convert_children(layer).items():
        module.add_module(name, part)
    for part in module.modules():
        if isinstance(part, Replicate):
            part.sample_dims = 3  # Older files lack it, and would mix up the images of a batch.
    return module


@converts("nn.SpatialContrastiveNormalization")
def contrastive_normalization(layer: Layer, context: Context) -> nn.Module:
    return nn.Sequential(OrderedDict(normalizer=context.convert_children(layer)["normalizer"]))
