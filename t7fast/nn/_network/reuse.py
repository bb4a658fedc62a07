"""Finds the layer objects that are used in several places, and whose earlier output is read after a later call.

A Torch7 layer has one `output`, which each call fills anew, or points at its new input. So two branches that end in one
Tanh object both give the second branch's values. That is hardly ever what was meant, so it is refused.

The trace goes through the network in the order that it runs. Each call spoils what the layer's last call gave.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from ..._objects.instances import TorchObject, typename
from .catalogue import facts_of
from .catalogue.facts import ELEMENTWISE, Flow
from .fields import Layer
from .graph import GRAPH_INPUT, graph_nodes
from .structure import Structure

WHY_REUSE_IS_REFUSED = (
    "this one object is used in several places, and in Torch7 a later call overwrote an output that was still needed. "
    "For each place to have its own output, give it a copy.deepcopy of the layer, or of the shared container around it"
)


class _Part:
    """Something that a later call may change. It is spoiled as soon as any of its own parts is."""

    def __init__(self, parts: Iterable[_Part] = ()) -> None:
        self.spoiled_by: int | None = None  # A layer's id.
        self._wholes: list[_Part] = []
        for part in parts:
            part._wholes.append(self)
            self.spoiled_by = self.spoiled_by or part.spoiled_by

    def spoil(self, layer_id: int) -> None:
        pending = [self]
        for part in pending:
            if part.spoiled_by is None:
                part.spoiled_by = layer_id
                pending += part._wholes


class _Value(NamedTuple):
    holder: _Part  # The Lua object: a tensor or a table.
    contents: _Part  # A tensor's memory, which its views share; or all that is in a table.
    items: list[_Value] | None = None  # A table's, where the trace can tell them apart.


def _new_tensor() -> _Value:
    whole = _Part()
    return _Value(whole, whole)


def _piece(value: _Value) -> _Value:
    """Some other view or item of a value."""
    return _Value(_Part(), _Part([value.contents]))


def _table(items: list[_Value]) -> _Value:
    return _Value(_Part(), _Part(part for item in items for part in (item.holder, item.contents)), items)


def harmful_reuse(structure: Structure, network: Layer) -> set[int]:
    """The ids of the layers that overwrite an output of their own while it is still needed."""
    trace = _Trace(structure)
    trace.read(trace.call(network, _new_tensor()))
    return trace.harmful


class _Trace:
    def __init__(self, structure: Structure) -> None:
        self.harmful: set[int] = set()
        self._structure = structure
        self._writes = 0  # Calls of in-place layers so far.
        self._last_calls: dict[int, tuple[_Value, _Value, int]] = {}  # By the layer's id: input, output and writes.
        self._repeated: list[tuple[int, _Part]] = []  # Outputs that stand for two calls with one input.

    def read(self, value: _Value) -> None:
        self._use(value.holder, value.contents)

    def _use(self, *parts: _Part) -> None:
        self.harmful.update(part.spoiled_by for part in parts if part.spoiled_by is not None)

    def call(self, layer: Any, given: _Value) -> _Value:
        """The output of a layer."""
        layer = self._structure.unwrap(layer)[0]
        if not isinstance(layer, TorchObject):
            return given
        inside, flow = list(self._structure.children(layer).values()), facts_of(layer).flow_of(layer)
        match flow:
            case Flow.SAME | Flow.CHAIN:
                for child in inside:
                    given = self.call(child, given)
                return given
            case Flow.ITEM:
                index = layer["index"]
                return self._item(given, index - (index > 0) if isinstance(index, int) else None)
            case Flow.GRAPH:
                return self._call_graph(layer, inside, given)
            case Flow.BRANCHES:
                return self._keep(layer, given, _table([self.call(child, given) for child in inside]))
            case Flow.ITEMWISE | Flow.MAPPED:
                outputs = _table([self.call(child, self._item(given, at)) for at, child in enumerate(inside)])
                if flow is Flow.ITEMWISE:
                    return self._keep(layer, given, outputs)
                self.read(given)  # There may be more items than children.
                return outputs._replace(items=None)
            case Flow.JOINED_BRANCHES | Flow.SLICES:
                self.read(given)
                outputs = _table(
                    [self.call(child, _piece(given) if flow is Flow.SLICES else given) for child in inside]
                )
                joined = self._keep(layer, given, _new_tensor())
                self.read(outputs)
                return joined
            case Flow.NEW | Flow.FED_BACK:
                return self._compute(layer, inside, given, is_repeatable=flow is Flow.NEW)
            case Flow.IN_PLACE:
                self._writes += 1
                while self._repeated:  # Had each call its own output, this layer would change only one of them.
                    layer_id, part = self._repeated.pop()
                    part.spoil(layer_id)
                self.read(given)
                target = self._item(given, 0) if facts_of(layer).accumulates else given
                return self._keep(layer, given, _Value(_Part(), target.contents))
            case Flow.STRIDED_VIEW:  # A new table at each call.
                self._use(given.holder)
                return _piece(given)
            case _:
                self._use(given.holder)
                view = _piece(given) if flow is Flow.REPEATED_VIEW else _Value(_Part(), given.contents)
                return self._keep(layer, given, view)

    def _compute(self, layer: Layer, inside: list[Layer], given: _Value, is_repeatable: bool) -> _Value:
        self.read(given)
        for child in inside:
            self.read(self.call(child, _new_tensor()))
        output = self._keep(layer, given if is_repeatable else _new_tensor(), _new_tensor())
        if typename(layer) not in ELEMENTWISE:  # It goes on reading its input while it writes.
            self.read(given)
        return output

    def _call_graph(self, graph: Layer, modules: list[Layer], given: _Value) -> _Value:
        nodes, output_position = graph_nodes(graph)
        values = {GRAPH_INPUT: given}
        for position, node in enumerate(nodes):
            inputs = [values[source] for source in node.sources]
            value = inputs[0] if len(inputs) == 1 else _table(inputs)
            if node.pick is not None:
                value = self._item(value, node.pick)
            elif node.module is not None:
                value = self.call(modules[node.module], value)
            values[position] = value
        output = values[output_position]
        return output if output.items is None else self._keep(graph, given, _table(output.items))

    def _item(self, table: _Value, position: int | None) -> _Value:
        self._use(table.holder)
        if table.items is not None and position is not None and -len(table.items) <= position < len(table.items):
            return table.items[position]
        return _piece(table)

    def _keep(self, layer: Layer, given: _Value, output: _Value) -> _Value:
        """Make it the layer's one output, in the place of the last."""
        if id(layer) in self._last_calls:
            last_given, last_output, writes = self._last_calls[id(layer)]
            if last_output.contents is output.contents:  # It points where it did.
                return last_output
            if last_given is given and writes == self._writes:
                self._repeated.append((id(layer), last_output.holder))
                return last_output
            last_output.holder.spoil(id(layer))
        self._last_calls[id(layer)] = given, output, self._writes
        return output
