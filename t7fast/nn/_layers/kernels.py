"""torch's fused recurrent kernels, which its LSTM, GRU and RNN call.

The layers keep their weights in Torch7's layout, so that ties between them hold, and hand the kernel its own.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

State = Sequence[Tensor]  # The last output, and for an LSTM the cell.


def run_kernel(
    name: str, sequence: Tensor, state: State, weights: Sequence[Tensor], dropout: float = 0.0, directions: int = 1
) -> tuple[Tensor, State]:
    """The output of every step, and the last state. `name` is lstm, gru, rnn_tanh or rnn_relu.

    `sequence` is (steps, batch, features), and each part of `state` is (layers * directions, batch, size). Each layer
    and direction has four `weights`: the matrices for the input and for the last output, and a bias for each.
    """
    # The kernel checks no shape, and writes past the end of its memory if one is wrong.
    inputs, outputs, stack = weights[0].shape[1], weights[1].shape[1], len(weights) // 4
    if sequence.dim() != 3 or sequence.shape[2] != inputs:
        raise ValueError(f"this layer takes steps of the shape (batch, {inputs}), not {tuple(sequence.shape[1:])}")
    if any(part.shape != (stack, sequence.shape[1], outputs) for part in state):
        raise ValueError(
            f"with this batch, the layer takes states of the shape ({sequence.shape[1]}, {outputs}), "
            f"not {[tuple(part.shape[1:]) for part in state]}"
        )
    kernel: Callable[..., Any] = getattr(torch, name)
    # Without it, cuDNN keeps nothing for the backward pass. A trace holds one value for calls with and without one.
    is_training = dropout > 0 or torch.is_grad_enabled() or torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
    start = list(state) if name == "lstm" else state[0]
    output, *last = kernel(
        sequence, start, list(weights), True, stack // directions, dropout, is_training, directions == 2, False
    )
    return output, last


def run_one_layer(name: str, sequence: Tensor, state: State, weights: Sequence[Tensor]) -> tuple[Tensor, State]:
    """As `run_kernel`, with only one bias, and states of the shape (batch, size)."""
    start = [part.unsqueeze(0) for part in state]
    output, last = run_kernel(name, sequence, start, [*weights, torch.zeros_like(weights[-1])])
    return output, [part.squeeze(0) for part in last]


def fused_lstm(sequence: Tensor, state: State, weights: Sequence[Tensor], gates: str) -> tuple[Tensor, State]:
    """`weights` are for the input, for the last output and the bias, each in the order of `gates`."""
    ordered = [torch.cat([weight.chunk(4)[gates.index(gate)] for gate in "ifgo"]) for weight in weights]
    return run_one_layer("lstm", sequence, state, ordered)
