"""From the weights that a layer stores to those of its PyTorch module, for the classes where they differ."""

import copy
from typing import NamedTuple

import numpy as np

from ..fields import Array, Layer, Weights, array, get, spatial


def from_direction_and_length(layer: Layer, weights: Weights) -> Weights:
    bias = {"bias": weights["bias"]} if "bias" in weights else {}
    return {"weight_v": np.asarray(layer["v"]), "weight_g": np.asarray(layer["g"]).reshape(-1, 1), **bias}


def unflatten_kernels(layer: Layer, weights: Weights) -> Weights:
    return weights | {"weight": weights["weight"].reshape(layer["nOutputPlane"], -1, *spatial(layer, "k"))}


def put_time_last(layer: Layer, weights: Weights) -> Weights:
    frames = weights["weight"].reshape(layer["outputFrameSize"], -1, layer["inputFrameSize"])
    return weights | {"weight": frames.transpose(0, 2, 1)}


def put_input_planes_first(layer: Layer, weights: Weights) -> Weights:
    is_old = "adjW" not in layer  # Before that field, the output planes came first.
    return weights | {"weight": weights["weight"].swapaxes(0, 1)} if is_old else weights


def as_pointwise_kernels(layer: Layer, weights: Weights) -> Weights:
    """For a linear layer that is applied to each pixel."""
    return {"weight": weights["weight"][:, :, None, None], "bias": weights["bias"].reshape(-1)}


def group_by_input_plane(layer: Layer, weights: Weights) -> Weights:
    kernels = weights["weight"].reshape(layer["nOutputPlane"], layer["nInputPlane"], -1).swapaxes(0, 1)
    bias = {"bias": weights["bias"].reshape(layer["nOutputPlane"], -1).T.reshape(-1)} if "bias" in weights else {}
    return {"weight": kernels.reshape(-1, 1, *spatial(layer, "k")), **bias}


def one_weight_per_plane(layer: Layer, weights: Weights) -> Weights:
    """Files of 2012 may hold a whole window for each plane. Torch7 reads the first elements, whatever the shape."""
    return weights | {"weight": weights["weight"].reshape(-1)[: len(weights["weight"])]}


def add_batch_count(layer: Layer, weights: Weights) -> Weights:
    return weights | {"num_batches_tracked": np.zeros((), np.int64)} if "running_mean" in weights else weights


def without_statistics(layer: Layer, weights: Weights) -> Weights:
    """Some versions of the layer have running statistics, which they never use."""
    return {name: weight for name, weight in weights.items() if not name.startswith("running_")}


def constant_value(layer: Layer, weights: Weights) -> Weights:
    return {"value": np.asarray(layer["value"])}


def with_scales(layer: Layer, weights: Weights) -> Weights:
    """Also in a file whose gradients were dropped, where nothing else marks `diagCov` as a weight."""
    return weights | {"diagCov": np.asarray(layer["diagCov"])}


def inner_layer(wrapper: Layer, inner: Layer) -> Layer:
    return inner


NORMALIZED = "_normalized"  # The field that a WeightNorm adds to its layer.


class Normalized(NamedTuple):
    direction: Array  # In the weight's shape.
    length: Array
    axis: int  # Along which the lengths lie.


def with_normalized_weight(wrapper: Layer, inner: Layer) -> Layer:
    """Newer files store only the direction `v` and the length `g` of each row."""
    direction, length = np.asarray(wrapper["v"]), np.asarray(wrapper["g"]).reshape(-1, 1)
    rows = direction.reshape(len(length), -1).astype(np.float64)
    rows *= length / np.sqrt((rows**2).sum(1, keepdims=True) + 1e-4)
    shape, axis = np.asarray(wrapper["viewOut"]).tolist(), get(wrapper, "outputDim", 1) - 1
    result = copy.copy(inner)
    result["weight"] = np.moveaxis(rows.reshape(shape), 0, axis).astype(direction.dtype)
    result[NORMALIZED] = Normalized(np.moveaxis(direction.reshape(shape), 0, axis), length, axis)
    return result


def with_projection(layer: Layer, weights: Weights) -> Weights:
    """Only its gradient would show it to be a weight, and people strip those from files."""
    projection = array(layer, "weightO")
    return weights if projection is None else weights | {"weightO": projection}


def factors_and_offsets(layer: Layer, weights: Weights) -> Weights:
    return {name: np.asarray(layer[name]).reshape(-1) for name in ("a", "b")}


def mean_image(layer: Layer, weights: Weights) -> Weights:
    mean = np.asarray(layer["mean"])
    return {"mean": mean[0] if mean.ndim == 4 else mean}
