"""mc-cnn's stereo networks."""

from .convolution import as_pointwise_kernels
from .entry import Entry

NORMALIZE = Entry("nn.Normalize2", fields=("norm",))
COST_VOLUME = Entry("nn.StereoJoin", fields=("disp_max", "output_L"))
PAIR_SIMILARITY = Entry("nn.StereoJoin1", fields=("tmp",))
POINTWISE_CONVOLUTION = Entry("nn.SpatialConvolution1_fw", fields=("weight",), adapt_weights=as_pointwise_kernels)
