"""jcjohnson's torch-rnn. Its sequences are (batch, time, features)."""

from .entry import Entry, Flow

_SIZES = ("input_dim", "hidden_dim")

LSTM = Entry("nn.LSTM", fields=_SIZES, child_fields=())
VANILLA_RNN = Entry("nn.VanillaRNN", fields=_SIZES, child_fields=())
LANGUAGE_MODEL = Entry(
    "nn.LanguageModel", fields=("net", "rnns", "idx_to_token"), flow=Flow.CHAIN, child_fields=("net",)
)
TEMPORAL_ADAPTER = Entry(
    "nn.TemporalAdapter", fields=("net", "view_in", "view_out"), flow=Flow.CHAIN, child_fields=("net",)
)
