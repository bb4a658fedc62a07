"""Reshaping, slicing and reducing."""

from .entry import Entry, Flow

VIEW = Entry("nn.View", flow=Flow.VIEW)
RESHAPE = Entry("nn.Reshape", flow=Flow.VIEW)
CONTIGUOUS = Entry("nn.Contiguous", flow=Flow.VIEW)
TRANSPOSE = Entry("nn.Transpose")
NARROW = Entry("nn.Narrow")
SELECT = Entry("nn.Select")
REPLICATE = Entry("nn.Replicate", flow=Flow.STRIDED_VIEW)
SQUEEZE = Entry("nn.Squeeze", flow=Flow.VIEW)
UNSQUEEZE = Entry("nn.Unsqueeze", flow=Flow.VIEW)
REDUCE = Entry("nn.Sum", "nn.Mean", "nn.Max", "nn.Min")
