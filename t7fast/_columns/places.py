"""What the rows of a column hold, as a tree with one node for each place in them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

# An "element" is a number in a tensor, whose axes count as lists. "nothing" is a place that no row fills.
PlaceKind = Literal["nothing", "boolean", "number", "string", "element", "list", "table", "mixed"]

# A tree of float places is a dict from a table's keys, or from ITEMS for all of a list's, to further trees. It has HERE
# if the numbers at its own place are floats.
FloatPlaces = dict[Any, "FloatPlaces"]
HERE, ITEMS = None, ...


@dataclass
class Place:
    kind: PlaceKind
    dtype: np.dtype[Any] | None = None  # Of booleans, numbers and elements.
    has_float: bool = False  # One of its numbers loads as a float.
    is_utf8: bool = True
    size: int | None = None  # Of its lists, if all have the same.
    longest: int = 0  # Of its lists, or in bytes of its strings.
    item: Place | None = None
    fields: list[tuple[bytes | float, Place]] = field(default_factory=list)  # With their keys in the file.
    by_position: bool = False  # Its tables are lists such as {input, target}, whose items differ in kind.
    first_offset: int = field(default=-1, compare=False)  # Of the first value or tensor here. Not kept in JSON.

    # The values of some rows, laid out as Arrow does, if they were asked for.
    count: int = 0
    is_missing: NDArray[np.bool_] | None = None
    bounds: NDArray[np.int64] | None = None  # Where each list or string starts in `item` or `values`, plus bounds[0].
    values: NDArray[Any] | None = None

    def levels(self) -> Iterator[Place]:
        """This place, its lists' items, their items and so on."""
        place: Place | None = self
        while place is not None:
            yield place
            place = place.item

    def as_json(self) -> list[Any]:
        """Without any values."""
        fields = [[key_as_json(key), place.as_json()] for key, place in self.fields]
        found = self.has_float, self.is_utf8, self.size, self.longest
        item = self.item and self.item.as_json()
        return [self.kind, None if self.dtype is None else self.dtype.str, *found, item, fields, self.by_position]

    @classmethod
    def from_json(cls, stored: list[Any]) -> Place:
        place = cls(*stored)
        dtype, (item, fields) = stored[1], stored[6:8]
        place.dtype, place.item = dtype and np.dtype(dtype), item and cls.from_json(item)
        place.fields = [(key_from_json(key), cls.from_json(below)) for key, below in fields]
        return place

    def part(self, start: int, stop: int) -> Place:
        """With views on only these of its values."""
        part = replace(self, count=stop - start, fields=[(key, each.part(start, stop)) for key, each in self.fields])
        if self.is_missing is not None:
            part.is_missing = self.is_missing[start:stop]
        if self.bounds is not None:
            part.bounds = self.bounds[start : stop + 1]
            start, stop = int(self.bounds[start]), int(self.bounds[stop])
        if self.item is not None:
            part.item = self.item.part(start, stop)
        if self.values is not None:
            part.values = self.values[start:stop]
        return part


@dataclass
class Outline:
    """What a listing says of a place. Unlike a Place, it tells tensors from lists, and instances from tables."""

    forms: list[str]  # Such as "number", "tensor" and "list". There are none for the axes of a tensor.
    is_optional: bool = False
    is_mixed: bool = False
    is_shared: bool = False  # The file names one of its tables more than once, so it has no `item` or `fields`.
    lengths: tuple[int, int] | None = None  # The least and the greatest.
    dtype: str | None = None
    pictures: list[str] = field(default_factory=list)  # Their formats, if all its strings and tensors are pictures.
    instance: int | None = None  # The offset of one, if all are of one class.
    item: Outline | None = None
    fields: list[tuple[bytes | float, Outline]] = field(default_factory=list)


@dataclass
class Problem:
    """The first value that keeps the rows from being arrays."""

    row: int
    keys: list[bytes | float | None]  # From the row to the value. None stands for an item of a list.
    offset: int
    reason: str  # Worded to follow the value's key path, with {} for its description.


def key_as_json(key: bytes | float | None) -> str | float | None:
    return key.decode("latin-1") if isinstance(key, bytes) else key


def key_from_json(key: str | float | None) -> Any:
    return key.encode("latin-1") if isinstance(key, str) else key


def float_places_in(place: Place, encoding: str | None) -> FloatPlaces:
    """Where the built rows must have floats, so that the numbers at one place have one type."""
    tree: FloatPlaces = {HERE: {}} if place.has_float else {}
    if place.item is not None:
        tree[ITEMS] = float_places_in(place.item, encoding)
    key: Any
    for key, child in place.fields:
        if isinstance(key, float):
            built_key = key + place.by_position
        else:
            built_key = key if encoding is None else key.decode(encoding, "surrogateescape")
        tree[built_key] = float_places_in(child, encoding)
    return {key: below for key, below in tree.items() if below or key is HERE}


def merged_float_places(trees: Iterable[FloatPlaces]) -> FloatPlaces:
    branches: dict[Any, list[FloatPlaces]] = {}
    for tree in trees:
        for key, below in tree.items():
            branches.setdefault(key, []).append(below)
    return {key: merged_float_places(each) for key, each in branches.items()}
