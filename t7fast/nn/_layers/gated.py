"""LSTMs and GRUs with all their gates in one matrix: the rows for the input, then those for the last output.

The weights keep Torch7's layout, so that ties between them hold.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..._objects.instances import typename
from .._network.fields import Layer, Unsupported, flag
from .._network.weights import own_weights
from .common import Configured, placeholder
from .kernels import State, fused_lstm
from .masking import finds_padding, is_padding, zeroed
from .recurrence import detached, recall, refuse_start_state, remember
from .registry import Context, converts
from .tables import as_table


class Remembering:
    """A layer that takes whole sequences. As part of a step, it starts each one anew unless Torch7's did not."""

    training: bool
    remember_in: str

    @property
    def remembers(self) -> bool:
        return self.remember_in in ("both", "train" if self.training else "eval")


class Gated(Configured):
    weight: Tensor
    bias: Tensor
    weightO: Tensor | None  # Projects an LSTM's output.
    input_size: int
    state_sizes: tuple[int, ...]
    masks: bool

    def step(self, x: Tensor, state: State) -> State:
        gates = torch.addmm(self.bias, x, self.weight[: self.input_size])
        advance = self._gru_step if len(self.state_sizes) == 1 else self._lstm_step
        state = advance(gates, self.weight[self.input_size :], *state)
        return zeroed(state, is_padding(x)) if self.masks else state

    def _lstm_step(self, gates: Tensor, feedback: Tensor, *state: Tensor) -> State:
        admit, keep, emit, candidate = torch.addmm(gates, state[0], feedback).chunk(4, 1)
        cell = keep.sigmoid() * state[1] + admit.sigmoid() * candidate.tanh()
        output = emit.sigmoid() * cell.tanh()
        return [output if self.weightO is None else output @ self.weightO, cell]

    def _gru_step(self, gates: Tensor, feedback: Tensor, *state: Tensor) -> State:
        """The reset gate comes before the matrix. In torch's GRU it comes after, so that kernel is of no use."""
        last, split = state[0], 2 * self.state_sizes[0]
        reset, update = torch.addmm(gates[:, :split], last, feedback[:, :split]).sigmoid().chunk(2, 1)
        candidate = torch.addmm(gates[:, split:], reset * last, feedback[:, split:]).tanh()
        return [candidate + update * (last - candidate)]

    def kernel_weights(self) -> list[Tensor] | None:
        """For `fused_lstm`, if that computes the same. It has no masks, and ONNX has no projections."""
        if len(self.state_sizes) == 1 or self.masks or self.weightO is not None:
            return None
        return [self.weight[: self.input_size].T, self.weight[self.input_size :].T, self.bias]


class GatedStep(Gated):
    """From a list of the input and the state to the next state."""

    def forward(self, inputs: Sequence[Tensor]) -> Any:
        x, *state = as_table(inputs)
        after = self.step(x, state)
        return after if len(after) > 1 else after[0]


class GatedSequence(Remembering, Gated):
    """Takes a batch of sequences, or a list that has the first state before it: [h, x], or [c, h, x] for an LSTM."""

    batch_first: bool

    def forward(self, inputs: Any) -> Tensor:
        *given, x = [inputs] if isinstance(inputs, Tensor) else inputs
        if x.dim() != 3 or x.shape[2] != self.input_size or len(given) > len(self.state_sizes):
            axes = "batch, steps" if self.batch_first else "steps, batch"
            raise ValueError(
                f"this layer takes the shape ({axes}, {self.input_size}) after at most {len(self.state_sizes)} states, "
                f"not {tuple(x.shape)} after {len(given)}"
            )
        x = x.transpose(0, 1) if self.batch_first else x
        state = recall(self) or [x.new_zeros(x.shape[1], size) for size in self.state_sizes]
        state = [*reversed(given), *state[len(given) :]]
        if (shapes := [tuple(part.shape) for part in state]) != [(x.shape[1], size) for size in self.state_sizes]:
            raise ValueError(f"states of the shapes {shapes} do not fit this layer and a batch of {x.shape[1]}")
        output, state = self._run(x, state)
        remember(self, detached(state))
        return output.transpose(0, 1) if self.batch_first else output

    def _run(self, sequence: Tensor, state: State) -> tuple[Tensor, State]:
        # The kernel rearranges the weights at each call, which takes longer than one step does.
        if sequence.shape[0] != 1 and (weights := self.kernel_weights()):
            return fused_lstm(sequence, state, weights, "ifog")
        outputs = []
        for x in sequence.unbind():
            state = self.step(x, state)
            outputs.append(state[0])
        return torch.stack(outputs), state


def _gated(kind: type[Gated], layer: Layer, **settings: Any) -> Gated:
    shapes = {name: weight.shape for name, weight in own_weights(layer).items()}
    rows, columns = shapes["weight"]
    gate_count = 4 if "LSTM" in typename(layer) else 3
    output_size, hidden_size = layer["outputsize" if "outputsize" in layer else "outputSize"], columns // gate_count
    expected = {"weight": (rows, gate_count * hidden_size), "bias": (columns,)}
    if gate_count == 4 and ("weightO" in shapes or hidden_size != output_size):
        expected["weightO"] = hidden_size, output_size
    if shapes != expected or rows <= output_size or (gate_count == 3 and hidden_size != output_size):
        raise Unsupported(f"its weights have the shapes {shapes}, which do not fit {output_size} outputs")
    module = kind(
        input_size=rows - output_size,
        state_sizes=(output_size, hidden_size) if gate_count == 4 else (output_size,),
        masks=flag(layer, "maskzero") and finds_padding(layer),
        **settings,
    )
    for name in ("weight", "bias", "weightO"):
        module.register_parameter(name, placeholder(layer, name) if name in shapes else None)
    return module


@converts("nn.SeqLSTM", "nn.SeqLSTMP", "nn.SeqGRU")
def gated_sequence(layer: Layer, context: Context) -> nn.Module:
    refuse_start_state(layer, "userPrevOutput", "userPrevCell")
    return _gated(GatedSequence, layer, batch_first=flag(layer, "batchfirst"), remember_in=layer["_remember"])


@converts("nn.StepLSTM", "nn.StepGRU")
def gated_step(layer: Layer, context: Context) -> nn.Module:
    return _gated(GatedStep, layer)
