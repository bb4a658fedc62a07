"""Pooling and unpooling."""

from ..fields import Layer, Weights
from .entry import CpuCounterpart, Entry

_MEAN_WITH_PADDING = {"count_include_pad": True, "divide": True}


def _one_weight_per_plane(layer: Layer, weights: Weights) -> Weights:
    """Files of 2012 may hold a whole window for each plane. Torch7 reads the first elements, whatever the shape."""
    return weights | {"weight": weights["weight"].reshape(-1)[: len(weights["weight"])]}


MAX_POOLING = Entry("nn.SpatialMaxPooling", "cudnn.SpatialMaxPooling", cpu=CpuCounterpart())
VOLUMETRIC_MAX_POOLING = Entry(
    "nn.VolumetricMaxPooling",
    "cudnn.VolumetricMaxPooling",
    cpu=CpuCounterpart(version=2),  # nn clears `ceil_mode` in version 1.
)
DILATED_MAX_POOLING = Entry("nn.SpatialDilatedMaxPooling", "nn.VolumetricDilatedMaxPooling")
AVERAGE_POOLING = Entry("nn.SpatialAveragePooling")
CUDNN_AVERAGE_POOLING = Entry(
    "cudnn.SpatialAveragePooling",
    cpu=CpuCounterpart(fixed_settings=_MEAN_WITH_PADDING, needed_fields=_MEAN_WITH_PADDING),
)
VOLUMETRIC_AVERAGE_POOLING = Entry(
    "nn.VolumetricAveragePooling",
    "cudnn.VolumetricAveragePooling",
    cpu=CpuCounterpart(fixed_settings={"padT": 0, "padW": 0, "padH": 0, "ceil_mode": False}),
)
TEMPORAL_MAX_POOLING = Entry("nn.TemporalMaxPooling")
SUB_SAMPLING = Entry("nn.SpatialSubSampling", adapt_weights=_one_weight_per_plane)
ADAPTIVE_POOLING = Entry("nn.SpatialAdaptiveMaxPooling", "nn.SpatialAdaptiveAveragePooling")
MAX_UNPOOLING = Entry("nn.SpatialMaxUnpooling", "nn.VolumetricMaxUnpooling", child_fields=())
TEMPORAL_SUB_SAMPLING = Entry("nn.TemporalSubSampling")
K_MAX_POOLING = Entry("nn.TemporalDynamicKMaxPooling", fields=("minK",))
FEATURE_POOLING = Entry("nn.FeatureLPPooling")
