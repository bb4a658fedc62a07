"""The layers of Element-Research's rnn and torch/rnn that give zeros for padding."""

from ..fields import listed_or_single_module
from .entry import Entry, Flow

MASK_ZERO = Entry("nn.MaskZero", fields=("nInputDim",), flow=Flow.SLICES, members=listed_or_single_module)
MASK_ZERO_OF_BATCH = Entry(
    "nn.MaskZero", fields=("maskoutput",), flow=Flow.SLICES, members=listed_or_single_module
)  # torch/rnn's.
TRIM_ZERO = Entry("nn.TrimZero", fields=("nInputDim",), members=listed_or_single_module)
