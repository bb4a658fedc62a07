"""A layer's own weights, under PyTorch's names and in its shapes. Where they can, they stay views, to keep ties."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from .._objects import fields, typename
from .._paths import spell_key
from ._fields import Array, Layer, array, get, is_known, spatial

Weights = dict[str, Array]

STANDARD_NAMES = ("weight", "bias", "running_mean", "running_var")
BATCH_NORMS = tuple(
    f"{package}.{kind}BatchNormalization" for package in ("nn", "cudnn") for kind in ("", "Spatial", "Volumetric")
)
CONVOLUTIONS = (
    "nn.SpatialConvolution", "nn.SpatialConvolutionMM", "nn.SpatialDilatedConvolution", "nn.VolumetricConvolution",
    "nn.VolumetricDilatedConvolution", "cudnn.SpatialConvolution", "cudnn.SpatialDilatedConvolution",
    "cudnn.VolumetricConvolution",
)  # fmt: skip


def own_weights(layer: Layer) -> Weights:
    names = [*STANDARD_NAMES, *sorted(_other_weight_names(layer))]
    weights = {name: value for name in names if (value := array(layer, name)) is not None}
    if "running_var" not in weights and (inverse_std := array(layer, "running_std")) is not None:
        # Despite its name, the old field holds 1 / sqrt(variance + eps).
        with np.errstate(divide="ignore"):
            variance = inverse_std.astype(np.float64) ** -2 - get(layer, "eps", 1e-5)
        weights["running_var"] = variance.astype(inverse_std.dtype)
    adapt = _ADAPTERS.get(typename(layer))
    return weights if adapt is None else adapt(layer, weights)


def _other_weight_names(layer: Layer) -> set[str]:
    """Fields that have a gradient of their own, and in an unknown class any that are named like weights."""
    names = {spell_key(key) for key in fields(layer) if isinstance(key, str | bytes)}
    plausible = {name for name in names if re.match(r"(?i)(?!grad|_|input|output|finput)\w+\Z", name)}
    return {
        name
        for name in plausible - set(STANDARD_NAMES)
        if f"grad{name[0].upper()}{name[1:]}" in names or (not is_known(layer) and re.search(r"(?i)weight|bias", name))
    }


def _convolution(layer: Layer, weights: Weights) -> Weights:
    return weights | {"weight": weights["weight"].reshape(layer["nOutputPlane"], -1, *spatial(layer, "k"))}


def _temporal_convolution(layer: Layer, weights: Weights) -> Weights:
    frames = weights["weight"].reshape(layer["outputFrameSize"], -1, layer["inputFrameSize"])
    return weights | {"weight": frames.transpose(0, 2, 1)}


def _volumetric_full_convolution(layer: Layer, weights: Weights) -> Weights:
    is_old = "adjW" not in layer  # Before that field, the output planes came first.
    return weights | {"weight": weights["weight"].swapaxes(0, 1)} if is_old else weights


def _batch_norm(layer: Layer, weights: Weights) -> Weights:
    return weights | {"num_batches_tracked": np.zeros((), np.int64)} if "running_mean" in weights else weights


def _linear_weight_norm(layer: Layer, weights: Weights) -> Weights:
    direction, length = np.asarray(layer["v"]), np.asarray(layer["g"])
    norms = np.maximum(np.linalg.norm(direction.astype(np.float64), axis=1, keepdims=True), get(layer, "eps", 1e-16))
    bias = {"bias": weights["bias"]} if "bias" in weights else {}
    return {"weight": (direction * (length / norms)).astype(direction.dtype), **bias}


_ADAPTERS: dict[str, Callable[[Layer, Weights], Weights]] = {
    **dict.fromkeys(CONVOLUTIONS, _convolution),
    **dict.fromkeys(BATCH_NORMS, _batch_norm),
    "nn.TemporalConvolution": _temporal_convolution,
    "cudnn.TemporalConvolution": _temporal_convolution,
    "nn.VolumetricFullConvolution": _volumetric_full_convolution,
    "nn.LinearWeightNorm": _linear_weight_norm,
}


def memory_of(weight: Array) -> tuple[Any, ...]:
    """Equal for weights that are the same elements, in any order of axes."""
    axes = sorted((stride, size) for stride, size in zip(weight.strides, weight.shape, strict=True) if size > 1)
    return weight.__array_interface__["data"][0], weight.dtype, tuple(axes)


def layout_of(weight: Array) -> tuple[Any, ...]:
    """Equal for weights that are the very same tensor."""
    strides = tuple(stride for stride, size in zip(weight.strides, weight.shape, strict=True) if size > 1)
    return *memory_of(weight), weight.shape, strides
