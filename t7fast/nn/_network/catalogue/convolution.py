"""Convolutions."""

from ..fields import Layer, Weights, spatial
from .entry import CpuCounterpart, Entry

_WITHOUT_GROUPS = CpuCounterpart(fixed_settings={"groups": 1})


def unflatten_kernels(layer: Layer, weights: Weights) -> Weights:
    return weights | {"weight": weights["weight"].reshape(layer["nOutputPlane"], -1, *spatial(layer, "k"))}


def _put_time_last(layer: Layer, weights: Weights) -> Weights:
    frames = weights["weight"].reshape(layer["outputFrameSize"], -1, layer["inputFrameSize"])
    return weights | {"weight": frames.transpose(0, 2, 1)}


def _put_input_planes_first(layer: Layer, weights: Weights) -> Weights:
    is_old = "adjW" not in layer  # Before that field, the output planes came first.
    return weights | {"weight": weights["weight"].swapaxes(0, 1)} if is_old else weights


def as_pointwise_kernels(layer: Layer, weights: Weights) -> Weights:
    """For a linear layer that is applied to each pixel."""
    return {"weight": weights["weight"][:, :, None, None], "bias": weights["bias"].reshape(-1)}


def _group_by_input_plane(layer: Layer, weights: Weights) -> Weights:
    kernels = weights["weight"].reshape(layer["nOutputPlane"], layer["nInputPlane"], -1).swapaxes(0, 1)
    bias = {"bias": weights["bias"].reshape(layer["nOutputPlane"], -1).T.reshape(-1)} if "bias" in weights else {}
    return {"weight": kernels.reshape(-1, 1, *spatial(layer, "k")), **bias}


CONVOLUTION = Entry(
    "nn.SpatialConvolution",
    "nn.SpatialConvolutionMM",
    "nn.VolumetricConvolution",
    "cudnn.SpatialConvolution",
    "cudnn.VolumetricConvolution",
    adapt_weights=unflatten_kernels,
    cpu=_WITHOUT_GROUPS,
)
DILATED_CONVOLUTION = Entry(
    "nn.SpatialDilatedConvolution",
    "nn.VolumetricDilatedConvolution",
    "cudnn.SpatialDilatedConvolution",
    "cudnn.VolumetricDilatedConvolution",
    adapt_weights=unflatten_kernels,
    cpu=_WITHOUT_GROUPS,
)
FULL_CONVOLUTION = Entry(
    "nn.SpatialFullConvolution", "cudnn.SpatialFullConvolution", "cudnn.VolumetricFullConvolution", cpu=_WITHOUT_GROUPS
)
VOLUMETRIC_FULL_CONVOLUTION = Entry("nn.VolumetricFullConvolution", adapt_weights=_put_input_planes_first)
TEMPORAL_CONVOLUTION = Entry(
    "nn.TemporalConvolution",
    "cudnn.TemporalConvolution",
    adapt_weights=_put_time_last,
    # cudnn's is a spatial convolution inside, with time as the height.
    cpu=CpuCounterpart(fixed_settings={"padH": 0}, copied_fields={"kW": "kH", "dW": "dH"}),
)
CONVOLUTION_MAP = Entry("nn.SpatialConvolutionMap", "nn.SpatialFullConvolutionMap")
DEPTHWISE_CONVOLUTION = Entry("nn.SpatialDepthWiseConvolution", fields=("weight",), adapt_weights=_group_by_input_plane)
LOCAL_CONVOLUTION = Entry("nn.SpatialConvolutionLocal")
ROW_CONVOLUTION = Entry("nn.TemporalRowConvolution")
