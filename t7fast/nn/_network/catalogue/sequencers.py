"""The containers of Element-Research's rnn and torch/rnn that go through a sequence, and the layers that order one."""

from .entry import Entry, Flow
from .steppers import member_in, step_network

SEQUENCER = Entry("nn.Sequencer", fields=("module",), flow=Flow.SLICES, members=member_in("module"))
TORCH_RNN_SEQUENCER = Entry("nn.Sequencer", fields=("_remember",), flow=Flow.SLICES)
REPEATER = Entry("nn.Repeater", flow=Flow.SLICES, members=member_in("module", "rnn"))
BI_SEQUENCER_LM = Entry("nn.BiSequencerLM", fields=("_fwd", "_bwd", "_merge"))
# Their constructors build the whole computation from other layers.
BIDIRECTIONAL = Entry(
    "nn.BiSequencer",
    "nn.SeqBRNN",
    "nn.SeqBLSTM",
    "nn.SeqBGRU",
    "nn.ReverseUnreverse",
    fields=("modules",),
    flow=Flow.CHAIN,
    members=member_in("module"),
)
# They only keep what the backward pass of each step needs.
RECURSOR = Entry("nn.Recursor", "nn.NormStabilizer", fields=("step",), flow=Flow.CHAIN, members=step_network)
REVERSE = Entry("nn.ReverseTable", "nn.ReverseSequence", flow=Flow.VIEW)
REVERSE_AXIS = Entry("nn.SeqReverseSequence", fields=("dim",))
ZIP_TABLE = Entry("nn.ZipTable", flow=Flow.VIEW)
ZIP_ONE_TO_MANY = Entry("nn.ZipTableOneToMany", flow=Flow.VIEW)
