"""Finds the in-place layers whose overwriting shows in a network's output.

In Torch7, `nn.ReLU(true)` on one branch also changes what the other branches see, and trained weights rely on
that. Autograd, though, rejects most overwriting. So a layer stays in place only where another can observe it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from .._objects import TorchObject, typename
from ._fields import Layer, get
from ._graph import GRAPH_INPUT, graph_steps
from ._structure import children

_CHAINS = ("nn.Sequential", "nn.Inception", "nn.Bottle")
_FORKS = ("nn.ConcatTable", "nn.Concat", "nn.DepthConcat")
_ITEMWISE = ("nn.ParallelTable", "nn.MapTable")
_VIEWS = (
    "nn.View", "nn.Reshape", "nn.Contiguous", "nn.Squeeze", "nn.Unsqueeze", "nn.Replicate", "nn.SplitTable",
    "nn.GradientReversal", "nn.NarrowTable", "nn.FlattenTable", "nn.TotalVariation", "nn.L1Penalty",
)  # fmt: skip


class Guard(NamedTuple):
    """How to hand out a value that one of its readers overwrites."""

    copy_first: bool = False  # Spares whatever made the value, and the caller's own input.
    bystanders: frozenset[Any] = frozenset()  # Readers that get a copy, which autograd can keep.
    is_rewritten: bool = False  # A second writer would spoil what autograd kept from the first.


class _Fork:
    """A value with several readers."""

    def __init__(self, readers: int, outer: Observers) -> None:
        self.readers_left = readers
        self.outer = outer
        self.is_aliased = False
        self.writes = 0
        self.bystanders: set[Any] = set()

    @property
    def guard(self) -> Guard:
        return Guard(not _merged(self.outer), frozenset(self.bystanders), self.writes > 1) if self.writes else Guard()


# The forks that would see a change to a tensor; for a table, possibly item by item.
Observers = frozenset[_Fork] | list["Observers"]
_NOBODY: frozenset[_Fork] = frozenset()


def _merged(observers: Observers) -> frozenset[_Fork]:
    return _NOBODY.union(*map(_merged, observers)) if isinstance(observers, list) else observers


def _item(observers: Observers, position: Any) -> Observers:
    if isinstance(observers, list) and isinstance(position, int) and -len(observers) <= position < len(observers):
        return observers[position]
    return _merged(observers)


def _joined(observers: Observers, fork: _Fork) -> Observers:
    return [_joined(each, fork) for each in observers] if isinstance(observers, list) else observers | {fork}


def _picked(observers: Observers, position: int | None) -> Observers:
    return observers if position is None else _item(observers, position)


class Overwriting:
    def __init__(self, unwrap: Callable[[Any], tuple[Any, int]]) -> None:
        self._unwrap = unwrap
        self._forks: dict[tuple[int, int], _Fork] = {}
        self.in_place: set[int] = set()  # The ids of layers.

    def guard(self, container: Layer, value: int = GRAPH_INPUT) -> Guard:
        fork = self._forks.get((id(container), value))
        return Guard() if fork is None else fork.guard

    def trace(self, layer: Any, observers: Observers = _NOBODY) -> Observers:
        """Who would see a change to the layer's output, given who would see one to its input."""
        layer = self._unwrap(layer)[0]
        name = typename(layer) if isinstance(layer, TorchObject) else ""
        inside = list(children(layer).values()) if name else []
        if name in _CHAINS:
            for child in inside:
                observers = self.trace(child, observers)
            return observers
        if name in _FORKS:
            outputs = self._trace_fork(layer, inside, observers)
            return outputs if name == "nn.ConcatTable" else _NOBODY
        if name in _ITEMWISE:
            return [self.trace(child, _item(observers, position)) for position, child in enumerate(inside)]
        if name == "nn.gModule":
            return self._trace_graph(layer, inside, observers)
        if name == "nn.SelectTable":
            index = layer["index"]
            return _item(observers, index - (index > 0) if isinstance(index, int) else None)
        if name == "nn.Identity" or (name == "nn.Copy" and "updateOutput" in layer):  # A Copy that has nothing to do.
            return observers
        if name in _VIEWS:
            return _merged(observers)
        for child in inside:
            self.trace(child, _merged(observers) if name == "nn.Parallel" else _NOBODY)
        overwrites = name not in ("", "nn.CReLU") and get(layer, "inplace") is True  # CReLU overwrites its own copy.
        return self._trace_in_place(layer, observers) if overwrites else _NOBODY

    def _trace_in_place(self, layer: Layer, observers: Observers) -> Observers:
        target = _merged(_item(observers, 0))  # CAddTable overwrites the first of its inputs.
        is_idle = typename(layer) == "nn.Dropout" and get(layer, "v2", False)
        if not is_idle and any(fork.readers_left or fork.is_aliased for fork in target):
            self.in_place.add(id(layer))
        for fork in target if id(layer) in self.in_place else ():
            fork.writes += 1
        return target

    def _read(self, forks: list[tuple[_Fork, Any]], run: Callable[[], Observers]) -> Observers:
        """Trace one reader of these forks, each given with the name that its Guard has for the reader."""
        writes = [fork.writes for fork, _ in forks]
        for fork, _ in forks:
            fork.readers_left -= 1
        output = run()
        for (fork, reader), before in zip(forks, writes, strict=True):
            if fork in _merged(output):
                fork.is_aliased |= fork.readers_left > 0
            elif fork.writes == before:
                fork.bystanders.add(reader)
        return output

    def _trace_fork(self, layer: Layer, branches: list[Layer], observers: Observers) -> Observers:
        fork = self._forks[id(layer), GRAPH_INPUT] = _Fork(len(branches), observers)
        lent = _joined(observers, fork)
        outputs: list[Observers] = [
            self._read([(fork, position)], partial(self.trace, branch, lent))
            for position, branch in enumerate(branches)
        ]
        # From here on, the value can be seen only through those outputs that are views of it.
        fork.is_aliased = sum(fork in _merged(output) for output in outputs) > 1
        return outputs

    def _trace_graph(self, graph: Layer, modules: list[Layer], observers: Observers) -> Observers:
        steps, output = graph_steps(graph)
        readers = Counter(source for step in steps for source in step.sources)
        # The readers of a split each take a different item, so they do not share one.
        read_whole = {source for step in steps if step.pick is None for source in step.sources}
        values: dict[int, Observers] = {GRAPH_INPUT: observers}
        for position, step in enumerate(steps):
            inputs = [values[source] for source in step.sources]
            given: Observers = inputs[0] if len(inputs) == 1 else list(inputs)
            if step.module is None:
                run = partial(_picked, given, step.pick)
            else:
                run = partial(self.trace, modules[step.module], given)
            keys = [(id(graph), source) for source in step.sources]
            value = self._read([(self._forks[key], position) for key in keys if key in self._forks], run)
            if readers[position] > 1 and position in read_whole:
                fork = self._forks[id(graph), position] = _Fork(readers[position], value)
                value = _joined(value, fork)
            values[position] = value
        return values[output]
