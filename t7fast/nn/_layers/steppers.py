"""Layers that take one step of a sequence at each call.

They run the network that the file holds for a step, so every version and variant computes what it did in Torch7.
Each gives a copy of its output and keeps that as its state, so an in-place layer after it changes the state, as it did.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._network.fields import Layer, get, numbered
from .common import Configured
from .containers import Container, only_module
from .gated import GatedStep
from .kernels import fused_lstm
from .masking import batch_shape, first_tensor
from .overwriting import copied
from .plain_lstm import plain_lstm_layers
from .recurrence import recall, refuse_start_state, remember
from .registry import Context, converts


class Stepper(Container):
    remembers = True
    needs_carrying = False  # Those in stored pickles start from zero outside `carry_state`.

    def __init__(self, modules: Iterable[nn.Module] = (), **settings: Any) -> None:
        super().__init__(modules, **settings)
        self.needs_carrying = True


class Recurrence(Stepper):
    """Its network takes the input and its own last output."""

    state_shape: Any  # A sample's, as a tuple, or a list of those.
    sample_dims: int

    def forward(self, x: Any) -> Any:
        output = copied(self[0]([x, self.last_state(x)]))
        remember(self, output)
        return output

    def last_state(self, x: Any) -> Any:
        state, first = recall(self, self.needs_carrying), first_tensor(x)
        if state is not None:
            return state
        return _zeros(next(self.parameters(), first), batch_shape(first, self.sample_dims), self.state_shape)


def _zeros(like: Tensor, batch: tuple[int, ...], shape: Any) -> Any:
    return [_zeros(like, batch, each) for each in shape] if isinstance(shape, list) else like.new_zeros(*batch, *shape)


class LSTMRecurrence(Recurrence):
    """Its network takes the input, the last output and the cell, and gives the next two."""

    def forward(self, x: Tensor) -> Any:
        output, cell = self[0]([x, *self.last_state(x)])
        output = copied(output)
        remember(self, [output, cell])
        return output

    def all_steps(self, steps: Sequence[Tensor]) -> Sequence[Tensor]:  # Not exported.
        """What a call for each step would give, from torch's kernel if the network is a plain LSTM."""
        if isinstance(self[0], GatedStep):
            weights, gates = self[0].kernel_weights(), "ifog"
        else:
            weights, gates = _plain_weights(self[0]), "igfo"
        if weights is None or first_tensor(steps).dim() != 2:
            return [self(x) for x in steps]
        output, state = fused_lstm(torch.stack(list(steps)), self.last_state(steps[0]), weights, gates)
        remember(self, state)
        return output.unbind()


def _plain_weights(network: nn.Module) -> list[Tensor] | None:
    if (layers := plain_lstm_layers(network)) is None:
        return None
    biases = (layer.bias for layer in layers if layer.bias is not None)
    return [layers[0].weight, layers[1].weight, sum(biases, layers[0].weight.new_zeros(layers[0].out_features))]


class Recurrent(Stepper):
    """It has one network for the first step, and one that also takes the last output for the others."""

    def forward(self, x: Any) -> Any:
        last = recall(self, self.needs_carrying)
        output = copied(self[0](x) if last is None else self[1]([x, last]))
        remember(self, output)
        return output


def _stepper(kind: type[Recurrence], layer: Layer, context: Context, shape: Any, sample_dims: int = 1) -> nn.Module:
    refuse_start_state(layer, "userPrevOutput", "userPrevCell", "startState")
    return kind([only_module(layer, context)], state_shape=shape, sample_dims=sample_dims)


def _state_shape(size: Any) -> Any:
    """Torch7 has a storage or a table of numbers for a tensor, and a table of those for a table."""
    items = numbered(size)
    if isinstance(items[0], int | float | np.number):
        return tuple(map(int, items))
    return [_state_shape(item) for item in items]


@converts("nn.LSTM", "nn.FastLSTM")
def lstm(layer: Layer, context: Context) -> nn.Module:
    return _stepper(LSTMRecurrence, layer, context, [(layer["outputSize"],)] * 2)


@converts("nn.RecLSTM")
def rec_lstm(layer: Layer, context: Context) -> nn.Module:
    return _stepper(LSTMRecurrence, layer, context, [(layer["outputsize"],), (layer["hiddensize"],)])


@converts("nn.GRU", "nn.MuFuRu")
def gru(layer: Layer, context: Context) -> nn.Module:
    return _stepper(Recurrence, layer, context, (layer["outputSize"],))


@converts("nn.RecGRU")
def rec_gru(layer: Layer, context: Context) -> nn.Module:
    return _stepper(Recurrence, layer, context, (layer["outputsize"],))


@converts("nn.Recurrence", "nn.LookupRNN", "nn.LinearRNN")
def recurrence(layer: Layer, context: Context) -> nn.Module:
    return _stepper(Recurrence, layer, context, _state_shape(layer["outputSize"]), layer["nInputDim"])


@converts("nn.Recurrent")
def recurrent(layer: Layer, context: Context) -> nn.Module:
    return Recurrent(context.convert_children(layer).values())


class _AddsToLoss(torch.autograd.Function):
    """Passes a step and its norms on. Any loss that is computed from them gets the penalty added."""

    @staticmethod
    def forward(context: Any, penalty: Tensor, x: Tensor, norms: Tensor) -> tuple[Tensor, Tensor]:
        return x.clone(), norms.clone()

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, ...]:
        return gradients[0].new_ones(()), *gradients


class NormStabilizer(Configured):
    """While training, its gradient penalizes each change in a sample's norm from one step to the next."""

    remembers = True
    beta: float

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and x.requires_grad):
            return x
        norms, last = x.norm(dim=1), recall(self, is_step=True)
        penalty = x.new_zeros(()) if last is None else self.beta * (norms - last).square().mean()
        x, norms = _AddsToLoss.apply(penalty, x, norms)  # type: ignore[no-untyped-call]
        remember(self, norms)
        return x


@converts("nn.NormStabilizer")
def norm_stabilizer(layer: Layer, context: Context) -> nn.Module:
    return NormStabilizer(beta=get(layer, "beta", 1))
