"""Finds the in-place layers whose overwriting shows in a network's output.

Take `ConcatTable(ReLU(true), Identity)`. Both branches get the same tensor and the ReLU overwrites it, so in Torch7
the Identity gives rectified values too. Trained weights rely on that. Autograd, though, rejects most overwriting.
So every layer is converted out of place, except where another layer would see the difference.

To find those, `Overwriting.trace` goes through the network in the order that it runs. It has no tensors. For each it
carries the tensor's *aliases*: the shared values that would change if that tensor were overwritten. A *shared value*
is one that goes to several *readers*, which are the branches of a container or the nodes of a graph.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from ..._objects.instances import TorchObject
from .catalogue import entry_of
from .catalogue.entry import Flow
from .fields import Layer, get
from .graph import GRAPH_INPUT, graph_nodes
from .structure import Structure


class Guard(NamedTuple):
    """The copies that a container must make, so that autograd accepts the overwriting of a value that it shares out."""

    # Copy the value once, before any reader runs. Autograd or the caller may still need the original.
    copy_first: bool = False
    # The positions of the readers that neither overwrite the value nor pass it on. Each gets its own copy, since
    # autograd may keep a reader's input for the backward pass.
    bystanders: frozenset[int] = frozenset()
    # The value is overwritten more than once, so autograd must keep a copy of what an earlier writer left.
    is_rewritten: bool = False


class _SharedValue:
    """What the trace has learned so far about a value with several readers."""

    def __init__(self, readers: int, aliases: Aliases) -> None:
        self.readers_left = readers
        self.is_shared_further_out = bool(_merged(aliases))
        self.is_passed_on = False  # A reader's output is a view of it, and will show what another does to it.
        self.writes = 0
        self.bystanders: set[int] = set()

    @property
    def would_show_a_write(self) -> bool:
        return bool(self.readers_left) or self.is_passed_on

    @property
    def guard(self) -> Guard:
        if not self.writes:
            return Guard()
        # A copy here would hide the write from the readers further out. Their container makes it instead.
        copy_first = not self.is_shared_further_out
        return Guard(copy_first, frozenset(self.bystanders), is_rewritten=self.writes > 1)


# A tensor's aliases are a set. A table's are a list with those of each item, or one set that holds for all its items.
Aliases = frozenset[_SharedValue] | list["Aliases"]
_NO_ALIASES: frozenset[_SharedValue] = frozenset()


def _merged(aliases: Aliases) -> frozenset[_SharedValue]:
    """One set for all the items of a table."""
    return _NO_ALIASES.union(*map(_merged, aliases)) if isinstance(aliases, list) else aliases


def _of_item(aliases: Aliases, position: int | None) -> Aliases:
    """Those of one item of a table. If it cannot be singled out, it may be any of them."""
    if isinstance(aliases, list) and isinstance(position, int) and -len(aliases) <= position < len(aliases):
        return aliases[position]
    return _merged(aliases)


def _including(aliases: Aliases, shared: _SharedValue) -> Aliases:
    return [_including(item, shared) for item in aliases] if isinstance(aliases, list) else aliases | {shared}


def _through_plain_node(aliases: Aliases, pick: int | None) -> Aliases:
    """A graph's node that has no module passes on its value, or one item of it."""
    return aliases if pick is None else _of_item(aliases, pick)


class Overwriting:
    """Trace the whole network first. Then `in_place` and `guard` say how to convert it."""

    def __init__(self, structure: Structure) -> None:
        self._structure = structure
        self._shared: dict[tuple[int, int], _SharedValue] = {}  # By the container's id and the source, as in `guard`.
        self.in_place: set[int] = set()  # The ids of the layers that must go on overwriting their input.

    def guard(self, container: Layer, source: int = GRAPH_INPUT) -> Guard:
        """For a container's input, or for the value of the graph's node at the position `source`."""
        shared = self._shared.get((id(container), source))
        return Guard() if shared is None else shared.guard

    def trace(self, layer: Any, aliases: Aliases = _NO_ALIASES) -> Aliases:
        """The aliases of a layer's output, given those of its input."""
        layer = self._structure.unwrap(layer)[0]
        if not isinstance(layer, TorchObject):
            return _NO_ALIASES
        inside, flow = list(self._structure.children(layer).values()), entry_of(layer).flow_of(layer)
        match flow:
            case Flow.SAME:
                return aliases
            case Flow.VIEW:
                return _merged(aliases)
            case Flow.ITEM:
                index = layer["index"]
                return _of_item(aliases, index - (index > 0) if isinstance(index, int) else None)
            case Flow.CHAIN:
                for child in inside:
                    aliases = self.trace(child, aliases)
                return aliases
            case Flow.BRANCHES | Flow.JOINED_BRANCHES:
                outputs = self._trace_branches(layer, inside, aliases)
                return outputs if flow is Flow.BRANCHES else _NO_ALIASES
            case Flow.ITEMWISE:
                return [self.trace(child, _of_item(aliases, position)) for position, child in enumerate(inside)]
            case Flow.GRAPH:
                return self._trace_graph(layer, inside, aliases)
            case Flow.NEW | Flow.ALWAYS_NEW | Flow.SLICES:
                for child in inside:
                    self.trace(child, _merged(aliases) if flow is Flow.SLICES else _NO_ALIASES)
                overwrites = flow is not Flow.ALWAYS_NEW and get(layer, "inplace") is True
                return self._trace_in_place(layer, aliases) if overwrites else _NO_ALIASES

    def _trace_in_place(self, layer: Layer, aliases: Aliases) -> Aliases:
        overwritten = _merged(_of_item(aliases, 0))  # Given a table, as CAddTable is, it overwrites the first item.
        if any(shared.would_show_a_write for shared in overwritten):
            self.in_place.add(id(layer))
        if id(layer) in self.in_place:  # Also if another use of the same layer put it there.
            for shared in overwritten:
                shared.writes += 1
        return overwritten

    def _trace_branches(self, container: Layer, branches: list[Layer], aliases: Aliases) -> Aliases:
        shared = self._shared[id(container), GRAPH_INPUT] = _SharedValue(len(branches), aliases)
        given = _including(aliases, shared)
        outputs: list[Aliases] = [
            _trace_reader(position, [shared], partial(self.trace, branch, given))
            for position, branch in enumerate(branches)
        ]
        # All branches have run. A later write shows only if it goes to one output and another is a view of the same.
        shared.is_passed_on = sum(shared in _merged(output) for output in outputs) > 1
        return outputs

    def _trace_graph(self, graph: Layer, modules: list[Layer], aliases: Aliases) -> Aliases:
        nodes, output_position = graph_nodes(graph)
        reader_counts = Counter(source for node in nodes for source in node.sources)
        # After `split` each reader takes a different item of the table, so that they share nothing.
        read_whole = {source for node in nodes if node.pick is None for source in node.sources}
        outputs: dict[int, Aliases] = {GRAPH_INPUT: aliases}
        for position, node in enumerate(nodes):
            inputs = [outputs[source] for source in node.sources]
            given: Aliases = inputs[0] if len(inputs) == 1 else list(inputs)
            if node.module is None:
                trace_node = partial(_through_plain_node, given, node.pick)
            else:
                trace_node = partial(self.trace, modules[node.module], given)
            keys = [(id(graph), source) for source in node.sources]
            output = _trace_reader(position, [self._shared[key] for key in keys if key in self._shared], trace_node)
            if reader_counts[position] > 1 and position in read_whole:
                shared = self._shared[id(graph), position] = _SharedValue(reader_counts[position], output)
                output = _including(output, shared)
            outputs[position] = output
        return outputs[output_position]


def _trace_reader(position: int, inputs: list[_SharedValue], trace: Callable[[], Aliases]) -> Aliases:
    """Trace the branch or node at `position`, and note what it does with each shared value that it reads."""
    writes_before = [shared.writes for shared in inputs]
    for shared in inputs:
        shared.readers_left -= 1
    output = trace()
    for shared, before in zip(inputs, writes_before, strict=True):
        if shared in _merged(output):
            shared.is_passed_on |= shared.readers_left > 0
        elif shared.writes == before:
            shared.bystanders.add(position)
    return output
