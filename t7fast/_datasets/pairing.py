"""Checks that the rows of a dataset's fields belong together: by Lua key, and never by position alone."""

from collections.abc import Iterator
from itertools import filterfalse, pairwise
from typing import Any, NamedTuple

import numpy as np

from .._base.errors import T7Error, pairing_advice
from .._objects.values import describe
from .sources import RowKeys, Source, TensorSource


class Named(NamedTuple):
    name: str  # For messages.
    path: str
    source: Source
    is_in_memory: bool = False


def require_same_keys(fields: list[Named], prefix: str = "") -> None:
    distinct = {(field.source.table, field.is_in_memory): field for field in fields}
    if len({table for table, _ in distinct}) < 2:
        return
    keyed = [(field, field.source.keys()) for field in distinct.values()]
    if all(keys is None or keys.are_positions for _, keys in keyed):  # Lists of lists have one order for a user too.
        keyed = [(field, keys) for field, keys in keyed if not field.is_in_memory]
    for pair in pairwise(keyed):
        if _are_equal(pair[0][1], pair[1][1]):
            continue
        # One with keys of its own comes first, since its rows make the clearer message.
        first, second = pair if pair[0][1] else pair[::-1]
        for (field, keys), (other, other_keys) in ((first, second), (second, first)):
            for row in filterfalse(set(_rows(other.source, other_keys)).__contains__, _rows(field.source, keys)):
                shown = "/".join(map(describe, row))
                raise _refusal(f"{prefix}the rows differ: {field.name} has the row {shown}", other)
        raise _refusal(f"{prefix}the rows differ: {first[0].name} has its keys in this order", second[0])


def _are_equal(first: RowKeys | None, second: RowKeys | None) -> bool:
    if first is None or second is None:
        return first is second
    return len(first.by_star) == len(second.by_star) and all(map(np.array_equal, first.by_star, second.by_star))


def _rows(source: Source, keys: RowKeys | None) -> Iterator[tuple[Any, ...]]:
    return zip(
        *([range(1, len(source) + 1)] if keys is None else (each.tolist() for each in keys.by_star)), strict=True
    )


def _refusal(start: str, other: Named) -> T7Error:
    message = f"{start} and {other.name} has not. Rows are paired by Lua key. {pairing_advice()}"
    return T7Error(message, path=other.path)


def require_same_length(fields: list[Named], prefix: str = "") -> None:
    for field in fields:
        if len(field.source) != len(fields[0].source):
            raise T7Error(
                f"{prefix}the lengths differ: {fields[0].name} has {len(fields[0].source):,} items and {field.name} "
                f"has {len(field.source):,}.{_advice_on_axis([each.source for each in fields])}",
                path=field.path,
            )


def _advice_on_axis(sources: list[Source]) -> str:
    shapes = [source.shape if isinstance(source, TensorSource) else (len(source),) for source in sources]
    length = max(set(shapes[0]).intersection(*shapes), default=0)
    if length < 2:
        return ""
    common = next((axis for axis in (0, -1) if all(shape[axis] == length for shape in shapes)), None)
    axis = tuple(shape.index(length) for shape in shapes) if common is None else common
    return f" With axis={axis}, each has {length:,}."
