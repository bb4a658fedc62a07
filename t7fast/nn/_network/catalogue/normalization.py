"""Normalization layers."""

import numpy as np

from ..fields import Layer, Weights
from .entry import CpuCounterpart, Entry


def _add_batch_count(layer: Layer, weights: Weights) -> Weights:
    return weights | {"num_batches_tracked": np.zeros((), np.int64)} if "running_mean" in weights else weights


def _without_statistics(layer: Layer, weights: Weights) -> Weights:
    """Some versions of the layer have running statistics, which they never use."""
    return {name: weight for name, weight in weights.items() if not name.startswith("running_")}


BATCH_NORM = Entry(
    "nn.BatchNormalization",
    "nn.SpatialBatchNormalization",
    "nn.VolumetricBatchNormalization",
    "cudnn.BatchNormalization",
    "cudnn.SpatialBatchNormalization",
    "cudnn.VolumetricBatchNormalization",
    adapt_weights=_add_batch_count,
    cpu=CpuCounterpart(),
)
INSTANCE_NORM = Entry("nn.InstanceNormalization", child_fields=(), adapt_weights=_without_statistics)
CROSS_MAP_LRN = Entry("nn.SpatialCrossMapLRN", "cudnn.SpatialCrossMapLRN", cpu=CpuCounterpart(copied_fields={"k": "K"}))
NORMALIZE = Entry("nn.Normalize")
SUBTRACTIVE = Entry("nn.SpatialSubtractiveNormalization", child_fields=("meanestimator",))
DIVISIVE = Entry("nn.SpatialDivisiveNormalization", child_fields=("meanestimator", "stdestimator", "thresholder"))
CONTRASTIVE = Entry("nn.SpatialContrastiveNormalization", child_fields=("normalizer",))
