"""Padding, cropping and upsampling."""

from .entry import Entry

SPATIAL_PADDING = Entry("nn.SpatialZeroPadding", "nn.SpatialReflectionPadding", "nn.SpatialReplicationPadding")
SHAVE_IMAGE = Entry("nn.ShaveImage")
PADDING = Entry("nn.Padding")
NEAREST = Entry("nn.SpatialUpSamplingNearest")
BILINEAR = Entry("nn.SpatialUpSamplingBilinear")
PIXEL_SHUFFLE = Entry("nn.PixelShuffle")
_SIDES = ("pad_l", "pad_r", "pad_t", "pad_b")
CIRCULAR_PADDING = Entry("nn.SpatialCircularPadding", fields=_SIDES)
SYMMETRIC_PADDING = Entry("nn.SpatialSymmetricPadding", fields=_SIDES)
VOLUMETRIC_PADDING = Entry("nn.VolumetricReplicationPadding")
UP_SAMPLING = Entry("nn.UpSampling", fields=("mode",))
