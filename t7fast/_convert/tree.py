"""A lazy graph as a tree of named values, in which each object lies at its shortest path."""

from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any, Literal, NamedTuple

import numpy as np

from .._lazy.base import Lazy
from .._lazy.tensor import LazyTensor
from .._objects.instances import FieldAccess
from .._objects.values import SCALAR_TYPES, LuaFunction, is_list
from .losses import Losses
from .names import named_entries

MAX_REPEATED_ENTRIES = 32
_LEAF_TYPES = (*SCALAR_TYPES, LazyTensor, np.ndarray, LuaFunction)

Entry = tuple[str, Any, Any]  # A name, a key and a value.


class Place:
    """A path as a chain, so that making or remembering one costs the same at any depth. It iterates as names."""

    __slots__ = ("class_name", "depth", "length", "name", "number", "parent")

    def __init__(self, parent: "Place | None", name: str) -> None:
        self.parent = parent
        self.name = name
        self.depth: int = 0 if parent is None else parent.depth + 1
        self.length: int = 0 if parent is None else parent.length + (parent.depth > 0) + len(name.encode())
        self.number: int | None = None  # Of the object that lies here; for an instance, of its table.
        self.class_name: str | None = None

    def __iter__(self) -> Iterator[str]:
        names, place = [], self
        while place.parent is not None:
            names.append(place.name)
            place = place.parent
        return reversed(names)

    def is_same_entry(self, other: "Place") -> bool:
        if self.parent is None or other.parent is None:
            return self.parent is other.parent
        return self.parent.number == other.parent.number and self.name == other.name


class Event(NamedTuple):
    kind: Literal["enter", "leave", "leaf", "repeat"]
    place: Place
    value: Any
    home: Place | None = None  # Where a repeated value is written, which may come later.


class Tree:
    """Unless the format can hold `linked` values, a shared tensor or small flat table occurs in full each time.
    Other tables never do: they may be cyclic, or multiply without bound.
    """

    def __init__(self, root: Any, *, escaped: bool, linked: bool) -> None:
        self.root = root
        self._escaped = escaped
        self._linked = linked
        self._homes: dict[int, Place] = {}
        self._flat_tables: dict[tuple[int | None, bool], list[Entry] | None] = {}
        self._held: dict[int, Any] = {}  # Shared values that would be read again in full at each mention.

    def survey(self) -> Iterator[Event]:
        """Breadth first, without "leave". It finds the shortest paths, and so must run before `events`."""
        first = self._event(Place(None, ""), self.root)
        yield first
        pending = deque([first] if first.kind == "enter" else [])
        while pending:
            container = pending.popleft()
            for name, _, value in self._entries(container):
                event = self._event(Place(container.place, name), value)
                yield event
                if event.kind == "enter":
                    pending.append(event)

    def events(self, losses: Losses) -> Iterator[Event]:
        """Depth first."""
        pending: list[tuple[Event | None, Iterator[Entry]]] = [(None, iter([("", "", self.root)]))]
        while pending:
            container, children = pending[-1]
            entry = next(children, None)
            if entry is None:
                pending.pop()
                if container is not None:
                    yield Event("leave", container.place, container.value)
                continue
            name, key, value = entry
            event = self._event(Place(None if container is None else container.place, name), value)
            if not isinstance(key, SCALAR_TYPES):
                losses.add("only the values are kept of keys that are objects", event.place)
            if isinstance(value, LuaFunction):
                losses.add("Lua functions are left out", event.place)
            yield event
            if event.kind == "enter":
                pending.append((event, self._entries(event)))

    def is_flat(self, place: Place, value: Any) -> bool:
        """Whether `value` is a leaf, or a small table of leaves."""
        if isinstance(value, _LEAF_TYPES):
            return True
        view = place.number, is_list(value)
        if view not in self._flat_tables:
            found = list(islice(named_entries(value, self._escaped), MAX_REPEATED_ENTRIES + 1))
            is_flat = len(found) <= MAX_REPEATED_ENTRIES and all(isinstance(each[2], _LEAF_TYPES) for each in found)
            self._flat_tables[view] = found if is_flat else None
        return self._flat_tables[view] is not None

    def _entries(self, container: Event) -> Iterator[Entry]:
        known = self._flat_tables.get((container.place.number, is_list(container.value)))
        return named_entries(container.value, self._escaped) if known is None else iter(known)

    def _event(self, place: Place, value: Any) -> Event:
        is_leaf = isinstance(value, _LEAF_TYPES)
        if isinstance(value, LuaFunction):
            self._held[id(value)] = value
        elif not is_leaf or (self._linked and isinstance(value, LazyTensor)):
            home = self._home(place, value)
            if not home.is_same_entry(place):
                can_link = self._linked and home.class_name == place.class_name
                if can_link or not self.is_flat(place, value):
                    return Event("repeat", place, value, home)
        return Event("leaf" if is_leaf else "enter", place, value)

    def _home(self, place: Place, value: Any) -> Place:
        """The first place at which the survey met the contents of `value`. Only what may recur is remembered."""
        number = value.__t7_number__
        may_recur = place.parent is None or value.__t7_is_shared__()
        if isinstance(value, FieldAccess):
            place.class_name = value.__t7_name__
            if isinstance(value.__t7_fields__, Lazy):  # Distinct instances can have one table between them.
                number, may_recur = value.__t7_fields__.__t7_number__, True
            elif may_recur:
                self._held[id(value)] = value
        place.number = number
        return self._homes.setdefault(number, place) if may_recur else place
