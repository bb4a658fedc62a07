"""Containers that go through a sequence, which is a list of steps or a tensor whose first axis counts them."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .._network.carried import carry_state, open_states
from .._network.fields import Layer, get
from .common import Configured
from .containers import Container, only_module
from .gated import Remembering
from .masking import each_tensor
from .overwriting import InPlace, copied
from .pooling import MaxUnpooling
from .recurrence import one_sequence
from .registry import Context, converts, converts_to
from .steppers import LSTMRecurrence
from .tables import as_table, slices


class Sequencer(Remembering, Container):
    fuses = True  # In exported source, the kernel would pass over a reader's edits to the step. Not exported.

    def forward(self, sequence: Any) -> Any:
        if not isinstance(sequence, Tensor):
            return copied(self._outputs(sequence))
        if any(hasattr(part, "overwrites") for part in self.modules()):  # Autograd forbids that for unbound steps.
            return torch.stack(self._outputs(slices(sequence, 0)))
        return torch.stack(self._outputs(sequence.unbind()))

    def _outputs(self, steps: Sequence[Any]) -> list[Any]:
        with one_sequence():
            if self.fuses and len(steps):
                for stage in _stages(self[0]):
                    steps = stage.all_steps(steps) if isinstance(stage, LSTMRecurrence) else _one_by_one(stage, steps)
                return list(steps)
            return _one_by_one(self[0], steps)


def _stages(network: nn.Module) -> list[nn.Module]:
    """A chain's links, so that each LSTM gets all steps at once, unless anything but outputs passes between them."""
    links = _links(network)
    if not any(isinstance(link, LSTMRecurrence) for link in links):
        return [network]
    parts = [part for link in links for part in link.modules()]
    is_entangled = len(set(parts)) < len(parts) or any(isinstance(part, InPlace | MaxUnpooling) for part in parts)
    return [network] if is_entangled else links


def _links(network: nn.Module) -> list[nn.Module]:
    return [link for part in network for link in _links(part)] if type(network) is nn.Sequential else [network]


def _one_by_one(network: nn.Module, steps: Sequence[Any]) -> list[Any]:
    states = open_states()
    assert states is not None
    lasting = set(_lasting(network))
    forgetful = [part for part in network.modules() if part not in lasting]
    outputs = []
    for step in steps:
        outputs.append(network(step))
        for part in forgetful:
            states.pop(part, None)
    return outputs


def _lasting(module: nn.Module) -> Iterator[nn.Module]:
    """The layers whose state lasts from step to step. One that takes a whole sequence at each step starts anew."""
    remembers = getattr(module, "remembers", None)
    if remembers:
        yield module
    if remembers is not False:
        for child in module.children():
            yield from _lasting(child)


class Repeater(Sequencer):
    steps: int

    def forward(self, x: Any) -> Any:
        return super().forward([x] * self.steps)


@converts("nn.Sequencer", "nn.Sequencer of torch/rnn")
def sequencer(layer: Layer, context: Context) -> nn.Module:
    return Sequencer([only_module(layer, context)], remember_in=get(layer, "_remember", "neither"))


@converts("nn.Repeater")
def repeater(layer: Layer, context: Context) -> nn.Module:
    steps = get(layer, "seqlen") or get(layer, "nStep") or layer["rho"]  # Each version has its own name for it.
    return Repeater([only_module(layer, context)], remember_in="neither", steps=steps)


@converts("nn.Recursor", "nn.BiSequencer", "nn.SeqBRNN", "nn.SeqBLSTM", "nn.SeqBGRU")
def holder(layer: Layer, context: Context) -> nn.Module:
    return nn.Sequential(only_module(layer, context))


class BackwardHalf(Container):
    """It reads a sequence from the end, and so never goes on from an earlier call."""

    def forward(self, sequence: Any) -> Any:
        with carry_state():
            return self[0](sequence)


@converts("nn.ReverseUnreverse")
def backward_half(layer: Layer, context: Context) -> nn.Module:
    return BackwardHalf([only_module(layer, context)])


class BiSequencerLM(Container):
    """Each step's output comes from the steps before it and those after it, but not from itself."""

    def forward(self, steps: Sequence[Any]) -> Any:
        if len(as_table(steps)) < 2:
            raise ValueError(f"this layer takes at least 2 steps, not {len(steps)}")
        forwards, backwards, merge = self
        before, after = forwards(steps[:-1]), backwards(steps[1:])
        nothing_before, nothing_after = each_tensor(torch.zeros_like, [before[0], after[0]])
        return merge([[nothing_before, *before], [*after, nothing_after]])


@converts("nn.BiSequencerLM")
def bi_sequencer_lm(layer: Layer, context: Context) -> nn.Module:
    children = context.convert_children(layer)
    return BiSequencerLM(children[name] for name in "012")


class Reverse(Configured):
    axis: int

    def forward(self, sequence: Any) -> Any:
        return sequence.flip(self.axis) if isinstance(sequence, Tensor) else list(reversed(sequence))


converts_to(lambda: Reverse(axis=0), "nn.ReverseTable", "nn.ReverseSequence")


@converts("nn.SeqReverseSequence")
def reverse_axis(layer: Layer, context: Context) -> nn.Module:
    return Reverse(axis=layer["dim"] - 1)


class ZipTable(nn.Module):
    def forward(self, tables: Sequence[Any]) -> list[Any]:
        return [list(items) for items in zip(*map(as_table, as_table(tables)), strict=True)]


class ZipOneToMany(nn.Module):
    def forward(self, pair: Sequence[Any]) -> list[Any]:
        one, many = as_table(pair)
        return [[one, item] for item in as_table(many)]


converts_to(ZipTable, "nn.ZipTable")
converts_to(ZipOneToMany, "nn.ZipTableOneToMany")
