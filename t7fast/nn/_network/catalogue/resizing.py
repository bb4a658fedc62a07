"""Padding, cropping and upsampling."""

from .entry import Entry

SPATIAL_PADDING = Entry("nn.SpatialZeroPadding", "nn.SpatialReflectionPadding", "nn.SpatialReplicationPadding")
SHAVE_IMAGE = Entry("nn.ShaveImage")
PADDING = Entry("nn.Padding")
NEAREST = Entry("nn.SpatialUpSamplingNearest")
BILINEAR = Entry("nn.SpatialUpSamplingBilinear")
PIXEL_SHUFFLE = Entry("nn.PixelShuffle")
