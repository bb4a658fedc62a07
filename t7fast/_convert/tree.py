"""A lazy graph as a tree of named values, in which each object lies at its shortest path. Every export walks it.

A *child* is what a table, an instance or a function holds, under a name. The names of a table's children are distinct
whatever its keys are, and harmless as parts of a file name. A *node* is one position in the tree. An object that has
several is written at one of them, its *home*. A *loss* is something that an export leaves out, which holds no data, or
puts in a form of its own.
"""

import re
from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import Any, Literal, NamedTuple

import numpy as np

from .._base.errors import T7Error
from .._base.text import escape, name_of_value, printable, spell_key
from .._decode.build import layout_of, read_items
from .._lazy.base import Lazy
from .._lazy.column import Column
from .._lazy.tensor import LazyTensor
from .._lazy.values import LazyList, LazyObject, value_at
from .._objects.instances import FieldAccess, TorchObject
from .._objects.values import SCALAR_TYPES, LuaFunction, entries, is_list, plain_key, table_of
from .packing import Strings, packed

# JSON takes any other name as it is.
_UNSAFE_IN_JSON = re.compile(r"[\udc80-\udcff]|\A\$(class|ref|string)\Z")

MAX_PATHS_LISTED = 20

MAX_REPEATED_CHILDREN = 32
_LEAF_TYPES = (*SCALAR_TYPES, LazyTensor, Column, np.ndarray)


class Child(NamedTuple):
    name: str
    value: Any
    is_aside: bool = False  # It is a key, a function's upvalues or a hidden item, and no field of a table.


def named_children(container: Any, escaped: bool) -> Iterator[Child]:
    """All that a table, an instance or a function holds. A key that is not a string yields its name to one that is."""
    if is_list(container):
        yield from (Child(str(position), value) for position, value in enumerate(container))
        return
    if isinstance(container, LuaFunction):
        yield Child("upvalues", container.upvalues, is_aside=True)
        return
    keys: Mapping[Any, Any] = table_of(container)
    for position, (stored, value) in enumerate(entries(container)):
        key = plain_key(stored)
        if isinstance(key, str) and escaped:
            yield Child(escape(key), value)
        elif isinstance(key, str):
            yield Child(_unused(escape(key).replace("$", "%24"), keys) if _UNSAFE_IN_JSON.search(key) else key, value)
        elif isinstance(key, SCALAR_TYPES):
            yield Child(_unused(spell_key(key), keys), value)
        else:
            yield Child(_unused(f"%key{position}", keys), value)
            yield Child(_unused(f"%keyof{position}", keys), key, is_aside=True)
    for name, value in hidden_items(container).items():
        yield Child(_unused(f"%{name}", keys), value, is_aside=True)


def hidden_items(value: Any) -> dict[str, Any]:
    """What an instance's class writes beside its fields."""
    if isinstance(value, TorchObject):
        return {name: item for name, item in (value.__t7_extras__ or {}).items() if name.startswith("_")}
    if not isinstance(value, LazyObject):
        return {}
    handle, number = value.__t7_handle__, value.__t7_number__
    with handle.reader as reader:
        items = layout_of(reader.document.object_index, number).items
        if not any(item.is_hidden for item in items):
            return {}
        values, _ = read_items(reader.arrays(), number, partial(value_at, handle))
    return {item.name: each for item, each in zip(items, values, strict=True) if item.name and item.is_hidden}


def _unused(name: str, keys: Mapping[Any, Any]) -> str:
    """`escape` puts only a digit or a capital after a percent sign, so these cannot meet its names either."""
    while name in keys:
        name = f"%n{name}"
    return name


class Losses:
    """Paths by the reason that they are missing from the output, or are there in another form."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}
        self._paths: dict[str, list[str]] = {}

    def add(self, reason: str, path: Iterable[str]) -> None:
        self._counts[reason] = self._counts.get(reason, 0) + 1
        if self._counts[reason] <= MAX_PATHS_LISTED:
            self._paths.setdefault(reason, []).append(printable("/".join(path), 120) or "the top level")

    def notes(self) -> list[str]:
        notes = []
        for reason, paths in self._paths.items():
            note, more = f"{reason}: {', '.join(paths)}", self._counts[reason] - len(paths)
            notes.append(f"{note} and {more:,} more" if more else note)
        return notes


class Node:
    """A path as a chain, so that making or remembering one costs the same at any depth. It iterates as names."""

    __slots__ = ("class_name", "depth", "identity", "length", "name", "parent")

    def __init__(self, parent: "Node | None", name: str) -> None:
        self.parent = parent
        self.name = name
        self.depth: int = 0 if parent is None else parent.depth + 1
        self.length: int = 0 if parent is None else parent.length + (parent.depth > 0) + len(name.encode())
        self.identity: Hashable = None  # Of the object that lies here; for an instance, of its table.
        self.class_name: str | None = None

    def __iter__(self) -> Iterator[str]:
        names, node = [], self
        while node.parent is not None:
            names.append(node.name)
            node = node.parent
        return reversed(names)

    @property
    def is_outside_file(self) -> bool:
        return isinstance(self.identity, tuple) and self.identity[0] == "loaded"

    def is_same_child(self, other: "Node") -> bool:
        if self.parent is None or other.parent is None:
            return self.parent is other.parent
        return self.parent.identity == other.parent.identity and self.name == other.name


class Event(NamedTuple):
    kind: Literal["enter", "leave", "leaf", "repeat"]
    node: Node
    value: Any
    home: Node | None = None  # Where a repeated value is written, which may come later.


class Tree:
    """Unless the format can hold `linked` values, a shared tensor or small flat table occurs in full each time.
    Other tables never do: they may be cyclic, or multiply without bound. If it `packs`, a list of numbers is an array.
    """

    def __init__(self, root: Any, *, escaped: bool, linked: bool, packs: bool) -> None:
        self.root = root
        self._escaped = escaped
        self._linked = linked
        self._packs = packs
        self._arrays: dict[Hashable, Any] = {}  # What each list packs into, or None.
        self._homes: dict[Hashable, Node] = {}
        self._flat_tables: dict[tuple[Hashable, bool], list[Child] | None] = {}
        self._held: dict[int, Any] = {}  # Values that are known by their ids, or that are costly to read again.

    def survey(self) -> Iterator[Event]:
        """Breadth first, without "leave". It finds the shortest paths, and so must run before `events`.

        Asides come last, so that an object lies in one only if no path of ordinary keys leads to it.
        """
        first = self._event(Node(None, ""), self.root)
        yield first
        pending = deque([first] if first.kind == "enter" else [])
        asides: deque[tuple[Node, Any]] = deque()
        while pending or asides:
            for node, value in self._fields(pending.popleft(), asides) if pending else [asides.popleft()]:
                event = self._event(node, value)
                yield event
                if event.kind == "enter":
                    pending.append(event)

    def events(self, losses: Losses) -> Iterator[Event]:
        """Depth first."""
        pending: list[tuple[Event | None, Iterator[Child]]] = [(None, iter([Child("", self.root)]))]
        while pending:
            container, children = pending[-1]
            child = next(children, None)
            if child is None:
                pending.pop()
                if container is not None:
                    yield Event("leave", container.node, container.value)
                continue
            event = self._event(Node(None if container is None else container.node, child.name), child.value)
            if isinstance(child.value, LuaFunction):
                losses.add("the code of Lua functions is left out", event.node)
            yield event
            if event.kind == "enter":
                pending.append((event, self._children(event)))

    def is_flat(self, node: Node, value: Any) -> bool:
        """Whether `value` is a leaf, or a small table of leaves."""
        if _is_leaf(value):
            return True
        view = node.identity, is_list(value)
        if view not in self._flat_tables:
            found = list(islice(named_children(value, self._escaped), MAX_REPEATED_CHILDREN + 1))
            is_flat = len(found) <= MAX_REPEATED_CHILDREN and all(_is_leaf(child.value) for child in found)
            self._flat_tables[view] = found if is_flat else None
        return self._flat_tables[view] is not None

    def _children(self, container: Event) -> Iterator[Child]:
        known = self._flat_tables.get((container.node.identity, is_list(container.value)))
        return named_children(container.value, self._escaped) if known is None else iter(known)

    def _fields(self, container: Event, asides: deque[tuple[Node, Any]]) -> Iterator[tuple[Node, Any]]:
        """Yields the ordinary children, and adds the others to `asides`."""
        for name, value, is_aside in self._children(container):
            if is_aside:
                asides.append((Node(container.node, name), value))
            else:
                yield Node(container.node, name), value

    def _event(self, node: Node, value: Any) -> Event:
        stored, value = value, self._packed(value)
        is_leaf = _is_leaf(value)
        if isinstance(value, LuaFunction):
            self._held[id(value)] = value
        if not is_leaf or (self._linked and isinstance(stored, Lazy)):
            home = self._home(node, stored)
            if not home.is_same_child(node):
                can_link = self._linked and home.class_name == node.class_name
                if can_link or not self.is_flat(node, value):
                    return Event("repeat", node, value, home)
        return Event("leaf" if is_leaf else "enter", node, value)

    def _packed(self, value: Any) -> Any:
        if not self._packs or not isinstance(value, LazyList | Strings):
            return value
        identity = value.__t7_number__ if isinstance(value, LazyList) else ("loaded", id(value))
        if identity not in self._arrays:
            self._arrays[identity] = packed(value)
        return value if self._arrays[identity] is None else self._arrays[identity]

    def _home(self, node: Node, value: Any) -> Node:
        """The first node at which the survey met the contents of `value`. Only what may recur is remembered."""
        if isinstance(value, FieldAccess):
            node.class_name = value.__t7_name__
        table, may_recur = table_of(value), True
        if isinstance(value, LuaFunction) and isinstance(value.upvalues, Lazy):
            node.identity = "function", value.upvalues.__t7_number__
        elif not isinstance(value, Lazy):  # It holds the parts that were asked for.
            node.identity, self._held[id(table)] = ("loaded", id(table)), table
        elif table is not value and isinstance(table, Lazy):  # Distinct instances can have one table between them.
            node.identity = table.__t7_number__
            if hidden_items(value) and table.__t7_is_shared__():
                raise _shared_fields_error(node)
        else:
            # A part that was asked for may also lie within itself or another, by the one reference that the file has.
            is_asked_for = node.parent is None or node.parent.is_outside_file
            node.identity, may_recur = value.__t7_number__, is_asked_for or value.__t7_is_shared__()
            if may_recur and table is not value:
                self._held[id(value)] = value
        return self._homes.setdefault(node.identity, node) if may_recur else self._homes.get(node.identity, node)


def _is_leaf(value: Any) -> bool:
    """A function is one unless it has upvalues, which can be any data."""
    if isinstance(value, LuaFunction):
        upvalues = value.upvalues
        return upvalues is None or (is_list(upvalues) and not len(upvalues))
    return isinstance(value, _LEAF_TYPES)


def _shared_fields_error(node: Node) -> T7Error:
    path = "/".join(node)
    return T7Error(
        f"cannot export {name_of_value(path)}: it shares its table of fields, but has items of its own beside that. "
        "Use --key to export a part of the file.",
        path=path,
    )
