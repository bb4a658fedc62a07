"""waifu2x's layers. Their package was nn at first, then mynn, then w2nn."""

from .convolution import unflatten_kernels
from .entry import Entry, Flow

LEAKY_RELU = Entry("w2nn.LeakyReLU", "mynn.LeakyReLU", "nn.LeakyReLU", fields=("negative_scale",))
CLIP = Entry("w2nn.InplaceClip01", flow=Flow.IN_PLACE)
DEPTH_EXPAND = Entry("w2nn.DepthExpand2x", "mynn.DepthExpand2x")
SCALE_TABLE = Entry("w2nn.ScaleTable")
AUXILIARY_LOSS_TABLE = Entry("w2nn.AuxiliaryLossTable")
SHAKE_SHAKE_TABLE = Entry("w2nn.ShakeShakeTable")
GRADIENT_WEIGHT = Entry("w2nn.GradWeight")
CONVOLUTION = Entry(
    "w2nn.EdgeFilter", "w2nn.RandomBinaryConvolution", fields=("weight",), adapt_weights=unflatten_kernels
)
