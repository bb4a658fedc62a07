"""Linear layers, and the layers that take ids."""

import numpy as np

from ..fields import Layer, Weights, get
from .entry import Entry


def _from_direction_and_length(layer: Layer, weights: Weights) -> Weights:
    direction, length = np.asarray(layer["v"]), np.asarray(layer["g"])
    norms = np.maximum(np.linalg.norm(direction.astype(np.float64), axis=1, keepdims=True), get(layer, "eps", 1e-16))
    bias = {"bias": weights["bias"]} if "bias" in weights else {}
    return {"weight": (direction * (length / norms)).astype(direction.dtype), **bias}


LINEAR = Entry("nn.Linear", "nn.LinearNoBias")
LINEAR_WEIGHT_NORM = Entry("nn.LinearWeightNorm", adapt_weights=_from_direction_and_length)
LOOKUP_TABLE = Entry("nn.LookupTable")
LOOKUP_TABLE_MASK_ZERO = Entry("nn.LookupTableMaskZero")
ONE_HOT = Entry("nn.OneHot")
BILINEAR = Entry("nn.Bilinear", fields=("weight",))
PARTIAL_LINEAR = Entry("nn.PartialLinear", fields=("network", "partition"), child_fields=("network",))
