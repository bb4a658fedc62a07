"""jcjohnson's torch-rnn. Its sequences are (batch, time, features)."""

import numpy as np

from ..fields import Layer, Weights
from .entry import Entry, Flow


def _fused_weights(layer: Layer, weights: Weights, gate_order: list[int]) -> Weights:
    """One matrix holds the rows for the input and then those for the state, and has the gates side by side."""
    inputs, size = layer["input_dim"], layer["hidden_dim"]
    shapes = {"weight": (inputs + size, len(gate_order) * size), "bias": (len(gate_order) * size,)}
    if (stored := {name: weight.shape for name, weight in weights.items()}) != shapes:
        raise ValueError(f"torch-rnn's would hold {shapes}, not {stored}")
    columns = np.arange(len(gate_order) * size).reshape(-1, size)[gate_order].ravel()
    matrix, bias = weights["weight"].T[columns], weights["bias"][columns]
    return {
        "weight_ih_l0": matrix[:, :inputs],
        "weight_hh_l0": matrix[:, inputs:],
        "bias_ih_l0": bias,
        "bias_hh_l0": np.zeros_like(bias),
    }


def _lstm_weights(layer: Layer, weights: Weights) -> Weights:
    return _fused_weights(layer, weights, [0, 1, 3, 2])  # PyTorch has the output gate after the candidate.


def _rnn_weights(layer: Layer, weights: Weights) -> Weights:
    return _fused_weights(layer, weights, [0])


_SIZES = ("input_dim", "hidden_dim")

LSTM = Entry("nn.LSTM", fields=_SIZES, child_fields=(), adapt_weights=_lstm_weights)
VANILLA_RNN = Entry("nn.VanillaRNN", fields=_SIZES, child_fields=(), adapt_weights=_rnn_weights)
LANGUAGE_MODEL = Entry(
    "nn.LanguageModel", fields=("net", "rnns", "idx_to_token"), flow=Flow.CHAIN, child_fields=("net",)
)
TEMPORAL_ADAPTER = Entry(
    "nn.TemporalAdapter", fields=("net", "view_in", "view_out"), flow=Flow.CHAIN, child_fields=("net",)
)
