"""nnx's layers for images."""

from .convolution import as_pointwise_kernels
from .entry import Entry

NORMALIZATION = Entry(
    "nn.SpatialNormalization", fields=("convo", "convostd", "sqrtMod"), child_fields=("convo", "convostd", "sqrtMod")
)
PADDING = Entry("nn.SpatialPadding", fields=("pad_l", "pad_r", "pad_t", "pad_b"))
CLASSIFIER = Entry("nn.SpatialClassifier", fields=("classifier",), members=lambda layer: [layer["classifier"]])
LINEAR = Entry("nn.SpatialLinear", fields=("fanin", "fanout"), adapt_weights=as_pointwise_kernels)
UP_SAMPLING = Entry("nn.SpatialUpSampling", fields=("dW", "dH"))
DOWN_SAMPLING = Entry("nn.SpatialDownSampling", fields=("rW", "rH"))
RESAMPLING = Entry("nn.SpatialReSampling")
