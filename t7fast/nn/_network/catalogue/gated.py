"""The LSTMs and GRUs of Element-Research's rnn and torch/rnn that keep all their gates in one matrix."""

from ..fields import Layer, Weights, array
from .entry import Entry


def _with_projection(layer: Layer, weights: Weights) -> Weights:
    """Only its gradient would show it to be a weight, and people strip those from files."""
    projection = array(layer, "weightO")
    return weights if projection is None else weights | {"weightO": projection}


SEQ_LSTM = Entry(
    "nn.SeqLSTM", "nn.SeqLSTMP", fields=("inputsize", "outputsize", "_remember"), adapt_weights=_with_projection
)
SEQ_GRU = Entry("nn.SeqGRU", fields=("gates", "_remember"))
STEP_LSTM = Entry("nn.StepLSTM", fields=("inputsize", "hiddensize", "outputsize"), adapt_weights=_with_projection)
STEP_GRU = Entry("nn.StepGRU", fields=("inputsize", "outputsize"))
