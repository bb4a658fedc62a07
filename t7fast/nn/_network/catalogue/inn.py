"""The layers of inn, also known as imagine-nn."""

import numpy as np

from ..fields import Layer, Weights
from .entry import Entry, Flow, in_place_if_set


def _factors_and_offsets(layer: Layer, weights: Weights) -> Weights:
    return {name: np.asarray(layer[name]).reshape(-1) for name in ("a", "b")}


def _mean_image(layer: Layer, weights: Weights) -> Weights:
    mean = np.asarray(layer["mean"])
    return {"mean": mean[0] if mean.ndim == 4 else mean}  # A forward pass leaves it expanded to the batch.


CONST_AFFINE = Entry("inn.ConstAffine", fields=("a", "b"), flow=in_place_if_set, adapt_weights=_factors_and_offsets)
MEAN_SUBTRACTION = Entry("inn.MeanSubtraction", fields=("mean",), adapt_weights=_mean_image)
POOLING = Entry("inn.SpatialMaxPooling", "inn.SpatialAveragePooling")
PYRAMID_POOLING = Entry("inn.SpatialPyramidPooling", flow=Flow.JOINED_BRANCHES)
CROSS_RESPONSE_NORMALIZATION = Entry("inn.SpatialCrossResponseNormalization")
SAME_RESPONSE_NORMALIZATION = Entry("inn.SpatialSameResponseNormalization", fields=("modules",), flow=Flow.CHAIN)
