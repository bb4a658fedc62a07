"""Layers that compare their input with learned vectors."""

import numpy as np

from ..fields import Layer, Weights
from .entry import Entry


def _with_scales(layer: Layer, weights: Weights) -> Weights:
    """Also in a file whose gradients were dropped, where nothing else marks `diagCov` as a weight."""
    return weights | {"diagCov": np.asarray(layer["diagCov"])}


COSINE = Entry("nn.Cosine", fields=("weight",))
EUCLIDEAN = Entry("nn.Euclidean", fields=("weight",))
WEIGHTED_EUCLIDEAN = Entry("nn.WeightedEuclidean", fields=("weight", "diagCov"), adapt_weights=_with_scales)
KMEANS = Entry("nn.Kmeans", fields=("weight", "k"))
