"""What the rows of a column hold, as a tree with one node for each place in them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

# An "element" is a number in a tensor, whose axes count as lists. "nothing" is a place that no row fills.
PlaceKind = Literal["nothing", "boolean", "number", "string", "element", "list", "table", "mixed"]


@dataclass
class Place:
    kind: PlaceKind
    dtype: np.dtype[Any] | None = None  # Of booleans, numbers and elements.
    has_float: bool = False  # One of its numbers loads as a float.
    is_utf8: bool = True
    size: int | None = None  # Of its lists, if all have the same.
    item: Place | None = None
    fields: list[tuple[bytes | float, Place]] = field(default_factory=list)  # With their keys in the file.
    by_position: bool = False  # Its tables are lists such as {input, target}, whose items differ in kind.

    # The values of some rows, laid out as Arrow does, if they were asked for.
    count: int = 0
    is_missing: NDArray[np.bool_] | None = None
    bounds: NDArray[np.int64] | None = None  # Where each list starts in `item`, or each string in `values`.
    values: NDArray[Any] | None = None

    def levels(self) -> Iterator[Place]:
        """This place, its lists' items, their items and so on."""
        place: Place | None = self
        while place is not None:
            yield place
            place = place.item


@dataclass
class Problem:
    """The first value that keeps the rows from being arrays."""

    row: int
    keys: list[bytes | float | None]  # From the row to the value. None stands for an item of a list.
    offset: int
    reason: str  # Worded to follow the value's key path, with {} for its description.
