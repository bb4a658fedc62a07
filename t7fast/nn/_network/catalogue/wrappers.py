"""Layers that compute what their first member does. They need no converter, and add nothing to a weight's name."""

import copy

import numpy as np

from ..fields import Layer, get, listed_or_single_module
from .entry import Entry


def unchanged(wrapper: Layer, inner: Layer) -> Layer:
    return inner


def _with_normalized_weight(wrapper: Layer, inner: Layer) -> Layer:
    """Newer files store only the direction `v` and the length `g` of each row."""
    direction, length = np.asarray(wrapper["v"]), np.asarray(wrapper["g"]).reshape(-1, 1)
    rows = direction.reshape(len(length), -1).astype(np.float64)
    rows *= length / np.sqrt((rows**2).sum(1, keepdims=True) + 1e-4)
    weight = np.moveaxis(rows.reshape(np.asarray(wrapper["viewOut"]).tolist()), 0, get(wrapper, "outputDim", 1) - 1)
    result = copy.copy(inner)
    result["weight"] = weight.astype(direction.dtype)
    return result


PLAIN_WRAPPER = Entry(
    "nn.DataParallelTable",  # Its other members are replicas.
    "nn.GPU",
    "nn.Serial",
    "nn.Decorator",
    "nn.NaN",
    "nn.Profile",
    members=listed_or_single_module,
    unwrap=unchanged,
)
WEIGHT_NORM = Entry("nn.WeightNorm", members=listed_or_single_module, unwrap=_with_normalized_weight)
