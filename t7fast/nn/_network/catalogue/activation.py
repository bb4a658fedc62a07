"""Activation functions."""

from .entry import CpuCounterpart, Entry, in_place_if_set, in_place_if_set_in_c

TANH = Entry("nn.Tanh")
CUDNN_TANH = Entry("cudnn.Tanh", flow=in_place_if_set, cpu=CpuCounterpart())
SIGMOID = Entry("nn.Sigmoid")
CUDNN_SIGMOID = Entry("cudnn.Sigmoid", flow=in_place_if_set, cpu=CpuCounterpart())
CUDNN_RELU = Entry("cudnn.ReLU", flow=in_place_if_set, cpu=CpuCounterpart(needed_fields={"threshold": 0, "val": 0}))
RELU6 = Entry("nn.ReLU6", flow=in_place_if_set_in_c)
LOG_SIGMOID = Entry("nn.LogSigmoid")
SOFT_SIGN = Entry("nn.SoftSign")
TANH_SHRINK = Entry("nn.TanhShrink")
THRESHOLD = Entry("nn.ReLU", "nn.Threshold", flow=in_place_if_set_in_c)
LEAKY_RELU = Entry("nn.LeakyReLU", flow=in_place_if_set_in_c)
RANDOMIZED_RELU = Entry("nn.RReLU", flow=in_place_if_set_in_c)
ELU = Entry("nn.ELU", flow=in_place_if_set_in_c)
HARD_TANH = Entry("nn.HardTanh", "nn.Clamp", flow=in_place_if_set_in_c)
CLIPPED_RELU = Entry(
    "cudnn.ClippedReLU",
    flow=in_place_if_set,
    cpu=CpuCounterpart(name="nn.HardTanh", needed_fields={"min_val": 0}, copied_fields={"max_val": "ceiling"}),
)
SOFT_PLUS = Entry("nn.SoftPlus")
SHRINK = Entry("nn.SoftShrink", "nn.HardShrink")
GATED_LINEAR_UNIT = Entry("nn.GatedLinearUnit")
PRELU = Entry("nn.PReLU")
# In place, it overwrites only a copy that it has made.
CONCATENATED_RELU = Entry("nn.CReLU", child_fields=())

_BY_CHANNEL = CpuCounterpart(fixed_settings={"mode": "CUDNN_SOFTMAX_MODE_CHANNEL"})
SOFTMAX = Entry("nn.SoftMax", "nn.SpatialSoftMax", "cudnn.SpatialSoftMax", cpu=_BY_CHANNEL)
LOG_SOFTMAX = Entry("nn.LogSoftMax", "nn.SpatialLogSoftMax", "cudnn.SpatialLogSoftMax", cpu=_BY_CHANNEL)
SOFTMIN = Entry("nn.SoftMin")
SAMPLE_SOFTMAX = Entry("cudnn.SoftMax", "cudnn.LogSoftMax", cpu=CpuCounterpart())
VOLUMETRIC_SOFTMAX = Entry("cudnn.VolumetricSoftMax", "cudnn.VolumetricLogSoftMax", child_fields=())
BINARY_ACTIVATION = Entry("nn.BinActiveZ")
