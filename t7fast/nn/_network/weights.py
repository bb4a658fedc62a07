"""A layer's own weights, under PyTorch's names and in its shapes. Where they can, they stay views, to keep ties."""

import copy
import re
from typing import Any

import numpy as np

from ..._base.text import spell_key
from ..._objects.instances import fields
from .catalogue import facts_of, key_of
from .catalogue.adapters import NORMALIZED, Normalized
from .fields import Array, Layer, Weights, array, get, is_array, is_known

STANDARD_NAMES = ("weight", "bias", "running_mean", "running_var")
# The tensors that some classes compute their weights from.
SOURCE_NAMES = ("running_std", "v", "g", "kernel", "connTable", "a", "b", "mean", "value", "diagCov", "partition")


def stored_weights(layer: Layer) -> list[Array]:
    """The tensors that converting a layer reads in full, as they are in the file."""
    names = [*STANDARD_NAMES, *_other_weight_names(layer), *SOURCE_NAMES]
    return [value for name in names if (value := array(layer, name)) is not None]


def own_weights(layer: Layer) -> Weights:
    names = [*STANDARD_NAMES, *sorted(_other_weight_names(layer))]
    weights = {name: value for name in names if (value := array(layer, name)) is not None}
    if "running_var" not in weights and (inverse_std := array(layer, "running_std")) is not None:
        # Despite its name, the old field holds 1 / sqrt(variance + eps).
        with np.errstate(divide="ignore"):
            variance = inverse_std.astype(np.float64) ** -2 - get(layer, "eps", 1e-5)
        weights["running_var"] = variance.astype(inverse_std.dtype)
    adapt = facts_of(layer).adapt_weights
    return weights if adapt is None else adapt(layer, weights)


def trained_weights(layer: Layer) -> Weights:
    """As `own_weights`, but inside a WeightNorm a known layer has a direction and a length in place of its weight."""
    normalized = get(layer, NORMALIZED)
    if not isinstance(normalized, Normalized) or key_of(layer) is None:
        return own_weights(layer)
    plain = copy.copy(layer)
    plain["weight"] = normalized.direction
    weights = own_weights(plain)
    direction = weights.pop("weight")
    if set(weights) - {"bias"} or direction.shape[normalized.axis] != len(normalized.length):
        raise ValueError("WeightNorm is around a layer, or along an axis, that t7fast does not support")
    shape = [-1 if axis == normalized.axis else 1 for axis in range(direction.ndim)]
    return {"weight_v": direction, "weight_g": normalized.length.reshape(shape), **weights}


def has_gradient(layer: Layer) -> bool:
    """Whether a tensor field has its gradient beside it, as `gain` has `gradGain`."""
    names = (spell_key(key) for key, value in fields(layer).items() if is_array(value))
    return any(gradient_name(name) in layer for name in names)


def gradient_name(name: str) -> str:
    return f"grad{name[:1].upper()}{name[1:]}"


def _other_weight_names(layer: Layer) -> set[str]:
    """Fields that have a gradient of their own, and in an unknown class any that are named like weights."""
    names = {spell_key(key) for key in fields(layer) if isinstance(key, str | bytes)}
    plausible = {name for name in names if re.match(r"(?i)(?!grad|_|input|output|finput)\w+\Z", name)}
    return {
        name
        for name in plausible - set(STANDARD_NAMES)
        if gradient_name(name) in names or (not is_known(layer) and re.search(r"(?i)weight|bias", name))
    }


def memory_key(weight: Array) -> tuple[Any, ...]:
    """Equal for weights that are the same elements, in any order of axes."""
    axes = sorted((stride, size) for stride, size in zip(weight.strides, weight.shape, strict=True) if size > 1)
    return weight.__array_interface__["data"][0], weight.dtype, tuple(axes)


def view_key(weight: Array) -> tuple[Any, ...]:
    """Equal for weights that are the very same tensor."""
    strides = tuple(stride for stride, size in zip(weight.strides, weight.shape, strict=True) if size > 1)
    return *memory_key(weight), weight.shape, strides
