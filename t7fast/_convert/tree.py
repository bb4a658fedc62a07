"""A lazy graph as a tree of named values, and the account of what an export could not hold."""

import math
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, Literal, NamedTuple

import numpy as np

from .._base.printing import printable
from .._lazy.tensor import LazyTensor
from .._objects.values import SCALAR_TYPES, LuaFunction, entries
from .names import named_entries

CHUNK_BYTES = 16 << 20
MAX_PATHS_LISTED = 20
MAX_REPEATED_ENTRIES = 32

Progress = Callable[[int], object]


class Losses:
    """Paths by the reason that they are missing from the output, or are there in a lesser form."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}
        self._paths: dict[str, list[str]] = {}

    def add(self, reason: str, path: list[str]) -> None:
        self._counts[reason] = self._counts.get(reason, 0) + 1
        if self._counts[reason] <= MAX_PATHS_LISTED:
            self._paths.setdefault(reason, []).append(printable("/".join(path), 120) or "the top level")

    def notes(self) -> list[str]:
        more = {reason: count - MAX_PATHS_LISTED for reason, count in self._counts.items()}
        return [
            f"{reason}: {', '.join(paths)}" + f" and {more[reason]:,} more" * (more[reason] > 0)
            for reason, paths in self._paths.items()
        ]


class Place:
    """A path as a chain, so that remembering one costs the same at any depth."""

    __slots__ = ("name", "parent")

    def __init__(self, parent: "Place | None", name: str) -> None:
        self.parent = parent
        self.name = name

    def path(self) -> list[str]:
        names, place = [], self
        while place.parent is not None:
            names.append(place.name)
            place = place.parent
        return names[::-1]


class Event(NamedTuple):
    kind: Literal["enter", "leave", "leaf", "repeat"]
    path: list[str]  # Changes as the walk goes on.
    value: Any
    first_path: list[str] | None = None  # Where a repeated value was first met.


def events(root: Any, losses: Losses, escaped: bool = True, linked: bool = False) -> Iterator[Event]:
    """Depth first. Unless the format can hold `linked` values, a shared tensor or small flat table occurs in
    full each time. Other tables never do: they may be cyclic, or multiply without bound.
    """
    path: list[str] = []
    seen: dict[int, Place] = {}
    too_large: set[int] = set()
    pending: list[tuple[Place | None, Any, Iterator[tuple[str, Any, Any]]]] = [(None, None, iter([("", "", root)]))]
    while pending:
        parent, container, children = pending[-1]
        entry = next(children, None)
        if entry is None:
            pending.pop()
            if parent is not None:
                yield Event("leave", path, container)
            continue
        name, key, value = entry
        path[max(len(pending) - 2, 0) :] = [] if parent is None else [name]
        if not isinstance(key, SCALAR_TYPES):
            losses.add("only the values are kept of keys that are objects", path)
        if isinstance(value, LuaFunction):
            losses.add("Lua functions are left out", path)
            yield Event("leaf", path, value)
            continue
        place = Place(parent, name)
        if not isinstance(value, SCALAR_TYPES) and value.__t7_handle__.shared_values.get(value.__t7_number__) is value:
            first = seen.setdefault(value.__t7_number__, place)
            if first is not place and (linked or value.__t7_number__ in too_large or not _is_flat(value)):
                too_large.add(value.__t7_number__)
                yield Event("repeat", path, value, first.path())
                continue
        if _is_leaf(value):
            yield Event("leaf", path, value)
        else:
            yield Event("enter", path, value)
            pending.append((place, value, named_entries(value, escaped)))


def _is_leaf(value: Any) -> bool:
    return isinstance(value, (*SCALAR_TYPES, LazyTensor, LuaFunction))


def _is_flat(value: Any) -> bool:
    if _is_leaf(value):
        return True
    children = [child for _, child in islice(entries(value), MAX_REPEATED_ENTRIES + 1)]
    return len(children) <= MAX_REPEATED_ENTRIES and all(map(_is_leaf, children))


def pieces(tensor: LazyTensor, progress: Progress) -> Iterator[tuple[tuple[Any, ...], np.ndarray[Any, Any]]]:
    """The index and the contents of consecutive, bounded parts of a tensor, in row-major order."""
    shape, item_size = tensor.shape, tensor.dtype.itemsize
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) * item_size <= CHUNK_BYTES)
    step = CHUNK_BYTES // max(math.prod(shape[axis + 1 :]) * item_size, 1)
    for outer in np.ndindex(shape[:axis]) if math.prod(shape) else ():
        for start in range(0, shape[axis], step):
            index = (*outer, slice(start, start + step))
            piece = tensor[index if outer else index[0]]
            yield index, piece
            progress(piece.nbytes)
