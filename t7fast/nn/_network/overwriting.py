"""Finds the in-place layers whose overwriting shows in a network's output, and the copies that they call for.

Take `ConcatTable(ReLU(true), Identity)`. Both branches get the same tensor and the ReLU overwrites it, so in Torch7
the Identity gives rectified values too. Trained weights rely on that. Autograd, though, rejects most overwriting.
So every layer is converted out of place, except where another layer would see the difference.

`Overwriting.trace` goes through the network in the order that it runs. It has no tensors. For each it carries its
*aliases*: the buffers in which it may lie, each with the number of writes that it had then. A write shows if a tensor
from before it is read after it. Such a buffer is really overwritten, and is fenced off: it starts as a copy, and
layers that compute from it get copies. So autograd never holds it, and no layer that copies in Torch7 gives a view of
it. Where the trace cannot tell tensors apart it keeps too much overwriting, which costs only copies.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from enum import Flag, auto
from typing import Any, NamedTuple

from ..._objects.instances import TorchObject
from .catalogue import facts_of
from .catalogue.facts import Flow
from .fields import Layer
from .graph import GRAPH_INPUT, graph_nodes
from .structure import Structure

MAX_ALIASES = 32  # More are pooled in one buffer, so that each layer takes the trace a bounded time.


class Duty(Flag):
    """What a converted layer must do for the buffers that are really overwritten."""

    NONE = 0
    COPY_INPUT = auto()
    COPY_OUTPUT = auto()
    COPY_FOR_CHILDREN = auto()  # For a container that gives one input to several children.
    OVERWRITE = auto()
    KEEP_GRADIENT_APART = auto()  # With OVERWRITE, for a layer that changes only the gradient.


class Guard(NamedTuple):
    """The copies that a container makes of a value that it shares out."""

    copy_first: bool = False  # Once, before any child runs.
    # Only stored pickles set these two: the children that get a copy each, and whether autograd must save copies.
    bystanders: frozenset[int] = frozenset()
    is_rewritten: bool = False


class _Buffer:
    """The memory of one tensor in Torch7, or of the tensors of a table that the trace cannot tell apart."""

    def __init__(self, maker: Layer, duty: Duty) -> None:
        self.is_replaceable = True  # It has one holder and is contiguous, so a copy would do as well.
        self.is_repeated = False  # Some view has its elements more than once, so one layer may overwrite them again.
        self.duties = [(id(maker), duty)]  # They apply if it is really overwritten.
        self._absorbed_by: _Buffer | None = None
        self._own_writes = 0

    @property
    def pool(self) -> _Buffer:
        """The buffer that takes its writes and its duties. Until it is absorbed, that is itself."""
        return self if self._absorbed_by is None else self._absorbed_by.pool

    @property
    def writes(self) -> int:
        return self._own_writes + (0 if self._absorbed_by is None else self._absorbed_by.writes)

    def write(self) -> None:
        self.pool._own_writes += 1

    def absorb(self, other: _Buffer) -> None:
        """From now on, a write to either counts for both."""
        other._absorbed_by = self
        other._own_writes -= self._own_writes
        self.duties += other.duties
        self.is_repeated |= other.is_repeated


_Versions = frozenset[tuple[_Buffer, int]]
_CALLERS_INPUT: _Versions = frozenset()  # It is in no buffer, since it is never overwritten.


class _Table:
    """The aliases of each item of a table. A plain set in its place holds for all the items."""

    def __init__(self, items: Iterable[Aliases]) -> None:
        self.items = list(items)
        self.merged: _Versions = frozenset().union(*map(_merged, self.items))
        if len(self.merged) > MAX_ALIASES:
            self.merged = _pooled(self.merged)


Aliases = _Versions | _Table


def _merged(aliases: Aliases) -> _Versions:
    return aliases.merged if isinstance(aliases, _Table) else aliases


def _of_item(aliases: Aliases, position: int | None) -> Aliases:
    """Those of one item of a table. If it cannot be singled out, it may be any of them."""
    if isinstance(aliases, _Table) and position is not None and -len(aliases.items) <= position < len(aliases.items):
        return aliases.items[position]
    return _merged(aliases)


def _new_buffer(maker: Layer, duty: Duty) -> _Versions:
    return frozenset([(_Buffer(maker, duty), 0)])


def _pooled(versions: _Versions) -> _Versions:
    _pin(versions)
    largest, *others = sorted(_pools(versions), key=lambda pool: len(pool.duties), reverse=True)
    for other in others:
        largest.absorb(other)
    is_stale = any(writes < buffer.writes for buffer, writes in versions)
    return frozenset([(largest, largest.writes - is_stale)])


def _pools(aliases: Aliases) -> set[_Buffer]:
    return {buffer.pool for buffer, _ in _merged(aliases)}


def _pin(aliases: Aliases) -> None:
    for buffer, _ in _merged(aliases):
        buffer.is_replaceable = False


class Overwriting:
    """Trace the whole network first. Then `duty` says how to convert each layer."""

    def __init__(self, structure: Structure) -> None:
        self._structure = structure
        self._showing: set[_Buffer] = set()
        self._written_by: dict[int, set[_Buffer]] = {}  # By the layer's id, as the duties are.
        self._duties: dict[int, Duty] = {}
        self._fed_back: list[Aliases] = []
        self._shared: set[int] = set()  # The layers that are used more than once.

    def duty(self, layer: Layer) -> Duty:
        return self._duties.get(id(layer), Duty.NONE)

    def guard(self, container: Layer) -> Guard:
        return Guard(copy_first=Duty.COPY_FOR_CHILDREN in self.duty(container))

    def trace(self, network: Any) -> None:
        counts = Counter(id(use.layer) for use in self._structure.uses(network))
        self._shared = {layer_id for layer_id, count in counts.items() if count > 1}
        # A duty holds for every use of a layer, so a shared one must not be the one that copies the caller's input.
        given = _new_buffer(self._structure.unwrap(network)[0], Duty.COPY_INPUT) if self._shared else _CALLERS_INPUT
        self._read(self._trace(network, given))
        for state in self._fed_back:
            self._read(state)
        overwritten = {buffer.pool for buffer in self._showing}
        pending = list(overwritten)
        while pending:
            for layer_id, duty in pending.pop().duties:
                self._duties[layer_id] = self._duties.get(layer_id, Duty.NONE) | duty
                if Duty.OVERWRITE in duty:  # Then it overwrites whatever else it may be given, too.
                    others = {buffer.pool for buffer in self._written_by.pop(layer_id, ())} - overwritten
                    overwritten |= others
                    pending += others

    def _trace(self, layer: Any, aliases: Aliases) -> Aliases:
        """The aliases of a layer's output, given those of its input."""
        layer = self._structure.unwrap(layer)[0]
        if not isinstance(layer, TorchObject):
            return aliases
        inside, flow = list(self._structure.children(layer).values()), facts_of(layer).flow_of(layer)
        match flow:
            case Flow.CHAIN if inside:
                for child in inside:
                    aliases = self._trace(child, aliases)
                return aliases
            case Flow.ITEMWISE:
                return _Table([self._trace(child, _of_item(aliases, at)) for at, child in enumerate(inside)])
            case Flow.MAPPED:
                outputs = _Table([self._trace(child, _merged(aliases)) for child in inside])
                self._read(aliases)  # There may be more items than children, and those come after any write.
                return outputs.merged
            case Flow.BRANCHES | Flow.JOINED_BRANCHES:
                given = self._share_out(layer, aliases)
                outputs = _Table([self._trace(child, given) for child in inside])
                return outputs if flow is Flow.BRANCHES else self._join(layer, outputs)
            case Flow.GRAPH:
                return self._trace_graph(layer, inside, self._share_out(layer, aliases))
            case Flow.IN_PLACE if _merged(aliases):
                return self._trace_in_place(layer, aliases)
            case Flow.NEW | Flow.FED_BACK | Flow.IN_PLACE:
                for child in inside:
                    self._trace(child, _CALLERS_INPUT)
                self._read(aliases)
                for buffer in _pools(aliases):
                    buffer.duties.append((id(layer), Duty.COPY_INPUT))
                return self._feed_back(layer) if flow is Flow.FED_BACK else _new_buffer(layer, Duty.COPY_OUTPUT)
            case _:
                given = aliases if _merged(aliases) else _new_buffer(layer, Duty.COPY_INPUT)
                return self._trace_view(layer, flow, inside, given)

    def _trace_view(self, layer: Layer, flow: Flow, inside: list[Layer], aliases: Aliases) -> Aliases:
        match flow:
            case Flow.VIEW:
                return _merged(aliases)
            case Flow.STRIDED_VIEW | Flow.REPEATED_VIEW:
                _pin(aliases)
                for buffer in _pools(aliases):
                    buffer.is_repeated |= flow is Flow.REPEATED_VIEW
                return _merged(aliases)
            case Flow.SLICES:
                _pin(aliases)
                return self._join(layer, _Table([self._trace(child, _merged(aliases)) for child in inside]))
            case Flow.ITEM:
                index = layer["index"]
                return _of_item(aliases, index - (index > 0) if isinstance(index, int) else None)
            case Flow.SAME_VALUES:
                self._note_writer(layer, aliases, Duty.OVERWRITE | Duty.KEEP_GRADIENT_APART)
        return aliases

    def _trace_in_place(self, layer: Layer, aliases: Aliases) -> Aliases:
        target = _merged(_of_item(aliases, 0))  # Given a table, as CAddTable is, it overwrites the first item.
        self._read(aliases)
        self._note_writer(layer, target)
        for buffer in _pools(target):
            buffer.write()
            if buffer.is_repeated:
                self._showing.add(buffer)
        if facts_of(layer).accumulates:  # It reads the items from the third on after its first write.
            if isinstance(aliases, _Table) and len(aliases.items) <= MAX_ALIASES:
                aliases = _Table(aliases.items[2:])
            self._read(aliases)
        return frozenset((buffer, buffer.writes) for buffer, _ in target)

    def _trace_graph(self, graph: Layer, modules: list[Layer], aliases: Aliases) -> Aliases:
        nodes, output_position = graph_nodes(graph)
        reader_counts = Counter(source for node in nodes for source in node.sources)
        outputs: dict[int, Aliases] = {GRAPH_INPUT: aliases}
        for position, node in enumerate(nodes):
            inputs = [outputs[source] for source in node.sources]
            value = inputs[0] if len(inputs) == 1 else _Table(inputs)
            if node.pick is not None:
                value = _of_item(value, node.pick)
            elif node.module is not None:
                value = self._trace(modules[node.module], value)
            if reader_counts[position] > 1:
                _pin(value)
            outputs[position] = value
        return outputs[output_position]

    def _feed_back(self, layer: Layer) -> Aliases:
        """Such a layer copies its output itself, since it must keep the very tensor that is overwritten."""
        state = _new_buffer(layer, Duty.NONE)
        _pin(state)
        self._fed_back.append(state)
        return state

    def _share_out(self, container: Layer, aliases: Aliases) -> Aliases:
        """Where it can, a container starts a buffer of its own. Then it spares its input even when called alone."""
        if all(buffer.is_replaceable and id(container) not in self._shared for buffer, _ in _merged(aliases)):
            aliases = _new_buffer(container, Duty.COPY_FOR_CHILDREN)
        _pin(aliases)
        return aliases

    def _join(self, container: Layer, outputs: Aliases) -> Aliases:
        self._read(outputs)
        return _new_buffer(container, Duty.NONE)  # A concatenation is new memory, which autograd does not hold.

    def _read(self, aliases: Aliases) -> None:
        self._showing.update(buffer for buffer, writes in _merged(aliases) if writes < buffer.writes)

    def _note_writer(self, layer: Layer, aliases: Aliases, duty: Duty = Duty.OVERWRITE) -> None:
        for buffer in _pools(aliases):
            buffer.duties.append((id(layer), duty))
            self._written_by.setdefault(id(layer), set()).add(buffer)
