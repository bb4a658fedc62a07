"""jcjohnson's torch-rnn."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from ..._objects.instances import typename
from .._network.catalogue import torch_rnn as entries
from .._network.fields import Layer, get, listed_modules, numbered
from .._network.problems import Unsupported
from .common import META
from .recurrence import LSTM, RNN, detached, recall, remember
from .registry import Context, converts


class SequenceLSTM(LSTM):
    """Takes x, [h0, x] or [c0, h0, x]."""

    def forward(self, input: Any) -> Any:  # type: ignore[override]
        if isinstance(input, Tensor):
            return super().forward(input)
        *cell, hidden, sequence = input
        if len(cell) > 1:
            raise ValueError(f"this LSTM takes x, [h0, x] or [c0, h0, x], not a list of {len(input)}")
        hidden = hidden.unsqueeze(0)
        if cell:
            return self.run(sequence, (hidden, cell[0].unsqueeze(0)))
        carried = recall(self)
        return self.run(sequence, (hidden, torch.zeros_like(hidden) if carried is None else carried[1]))

    def run(self, sequence: Tensor, state: Any) -> Any:
        if state is None or sequence.dim() != 3 or sequence.shape[1] != 1:
            return super().run(sequence, state)
        # The CPU kernel for sequences rearranges the weights at each call, which would triple the time of one step.
        self.check_forward_args(sequence, state, None)
        hidden, cell = torch.lstm_cell(sequence[:, 0], [part[0] for part in state], *self.all_weights[0])
        remember(self, detached((hidden.unsqueeze(0).clone(), cell.unsqueeze(0))))
        return hidden.unsqueeze(1)


class VanillaRNN(RNN):
    """Takes x or [h0, x]."""

    def forward(self, input: Any) -> Any:  # type: ignore[override]
        if isinstance(input, Tensor):
            return super().forward(input)
        hidden, sequence = input
        return self.run(sequence, hidden.unsqueeze(0))


@converts(entries.LSTM, entries.VANILLA_RNN)
def recurrent(layer: Layer, context: Context) -> nn.Module:
    kind = SequenceLSTM if typename(layer) == "nn.LSTM" else VanillaRNN
    return kind(layer["input_dim"], layer["hidden_dim"], batch_first=True, device=META)


class UnfoldSteps(nn.Module):
    def forward(self, rows: Tensor, batch: int, steps: int) -> Tensor:
        return rows.reshape(batch, steps, -1)


class OverSteps(nn.Module):
    """Runs the layers of `net` in turn. Some of them see the steps folded into the batch."""

    def __init__(self, layers: Iterable[nn.Module]) -> None:
        super().__init__()
        self.net = nn.ModuleList(layers)

    def forward(self, x: Tensor) -> Tensor:
        if x.dim() < 2:
            raise ValueError(f"this model takes a batch of sequences, (batch, time, ...), not {tuple(x.shape)}")
        batch, steps = x.shape[:2]
        for layer in self.net:
            x = layer(x, batch, steps) if isinstance(layer, UnfoldSteps) else layer(x)
        return x


def _over_steps(net: Layer, context: Context, folding: list[Any], unfolding: list[Any]) -> nn.Module:
    """Torch7 resizes these Views before each call, so the sizes in a file are only those of the last batch."""
    converted = context.convert_part(net)
    if not isinstance(converted, nn.Sequential):
        raise Unsupported("its net is not a Sequential")
    views: dict[int, nn.Module] = {id(view): nn.Flatten(0, 1) for view in folding}
    views |= {id(view): UnfoldSteps() for view in unfolding}
    members = listed_modules(net)
    if any(typename(member) == "nn.View" and id(member) not in views for member in members):
        raise Unsupported("it has a View that torch-rnn's does not, whose sizes may be stale")
    return OverSteps(views.get(id(member), module) for member, module in zip(members, converted, strict=True))


@converts(entries.LANGUAGE_MODEL)
def language_model(layer: Layer, context: Context) -> nn.Module:
    folding = [get(layer, "view1"), *numbered(get(layer, "bn_view_in", []))]
    unfolding = [get(layer, "view2"), *numbered(get(layer, "bn_view_out", []))]
    return _over_steps(layer["net"], context, folding, unfolding)


@converts(entries.TEMPORAL_ADAPTER)
def temporal_adapter(layer: Layer, context: Context) -> nn.Module:
    return _over_steps(layer["net"], context, [layer["view_in"]], [layer["view_out"]])
