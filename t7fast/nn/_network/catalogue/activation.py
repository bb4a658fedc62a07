"""Activation functions."""

from .entry import CpuCounterpart, Entry, Flow

TANH = Entry("nn.Tanh", "cudnn.Tanh", cpu=CpuCounterpart())
SIGMOID = Entry("nn.Sigmoid", "cudnn.Sigmoid", cpu=CpuCounterpart())
CUDNN_RELU = Entry("cudnn.ReLU", cpu=CpuCounterpart(needed_fields={"threshold": 0, "val": 0}))
RELU6 = Entry("nn.ReLU6")
LOG_SIGMOID = Entry("nn.LogSigmoid")
SOFT_SIGN = Entry("nn.SoftSign")
TANH_SHRINK = Entry("nn.TanhShrink")
THRESHOLD = Entry("nn.ReLU", "nn.Threshold")
LEAKY_RELU = Entry("nn.LeakyReLU")
RANDOMIZED_RELU = Entry("nn.RReLU")
ELU = Entry("nn.ELU")
HARD_TANH = Entry("nn.HardTanh", "nn.Clamp")
CLIPPED_RELU = Entry(
    "cudnn.ClippedReLU",
    cpu=CpuCounterpart(name="nn.HardTanh", needed_fields={"min_val": 0}, copied_fields={"max_val": "ceiling"}),
)
SOFT_PLUS = Entry("nn.SoftPlus")
SHRINK = Entry("nn.SoftShrink", "nn.HardShrink")
GATED_LINEAR_UNIT = Entry("nn.GatedLinearUnit")
PRELU = Entry("nn.PReLU")
# In place, it overwrites only a copy that it has made.
CONCATENATED_RELU = Entry("nn.CReLU", flow=Flow.ALWAYS_NEW, child_fields=())

_BY_CHANNEL = CpuCounterpart(fixed_settings={"mode": "CUDNN_SOFTMAX_MODE_CHANNEL"})
SOFTMAX = Entry("nn.SoftMax", "nn.SpatialSoftMax", "cudnn.SpatialSoftMax", cpu=_BY_CHANNEL)
LOG_SOFTMAX = Entry("nn.LogSoftMax", "nn.SpatialLogSoftMax", "cudnn.SpatialLogSoftMax", cpu=_BY_CHANNEL)
SOFTMIN = Entry("nn.SoftMin")
SAMPLE_SOFTMAX = Entry("cudnn.SoftMax", "cudnn.LogSoftMax", cpu=CpuCounterpart())
VOLUMETRIC_SOFTMAX = Entry("cudnn.VolumetricSoftMax", "cudnn.VolumetricLogSoftMax", child_fields=())
