"""Joins what is already in memory into a batch: single items, or the parts that came from different shards.

A batch holds exactly what its samples hold. Where one array could not, it is a list or is refused.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from math import inf
from typing import Any

import numpy as np

from .._lazy.padding import filled, padded
from .._objects.values import SCALAR_TYPES, table_of
from .selection import Positions

MAX_DEPTH, MAX_REPEATED_VALUES, ARRAY_BYTES_PER_VALUE = 60, 1 << 20, 256
INFLATED = f"holds itself, is nested over {MAX_DEPTH} deep, or is too large once its shared tables are written out"

IsMade = Callable[[Any], bool]  # Whether a dict is one that a transform has made, and no table from a file.


class MixedTypes(ValueError):
    def __init__(self, rows: Mapping[np.dtype[Any], int]) -> None:
        """`rows` has an item of each type."""
        super().__init__(f"items of the types {' and '.join(map(str, rows))} cannot be stacked. Convert them to one")
        self.rows = rows


def collate(samples: Sequence[Any], pad_of: Callable[[Any, Any], Any], is_made: IsMade | None = None) -> Any:
    """A tuple or a dict, as the samples are. `pad_of(place, item)` gives the padding at a position or a key."""
    first = samples[0]
    if len({isinstance(sample, dict) for sample in samples}) > 1:
        raise ValueError("samples cannot be stacked, since some are dicts and some are not")
    if isinstance(first, dict):
        if any(sample.keys() != first.keys() for sample in samples):
            raise ValueError(f"samples are stacked by key, but not all have the keys {list(first)}")
        return {key: stack([each[key] for each in samples], pad_of(key, first[key]), is_made) for key in first}
    rows = [sample if isinstance(sample, tuple | list) else (sample,) for sample in samples]
    if len(sizes := set(map(len, rows))) > 1:
        raise ValueError(f"samples are stacked by position, but have from {min(sizes)} to {max(sizes)} items")
    columns = enumerate(zip(*rows, strict=True))
    parts = [stack(items, pad_of(place, items[0]), is_made) for place, items in columns]
    return type(first)(*parts) if hasattr(first, "_fields") and isinstance(first, tuple) else tuple(parts)


def stack(items: Sequence[Any], pad: Any, is_made: IsMade | None = None, widens: bool = True) -> Any:
    """One array for numbers, and for arrays that have one shape or can be padded to one. Otherwise a list.

    With `widens`, integers or floats of several widths take the widest.
    """
    kinds = set(map(type, items))
    if not kinds:
        return []
    if all(issubclass(kind, int | float | np.number | np.bool_) for kind in kinds):
        return _of_numbers(items, kinds)
    has_lists = list in kinds and kinds <= {list, np.ndarray}
    if pad is not None and has_lists and (arrays := _as_arrays(items, pad)) is not None:
        return padded(arrays, arrays[0].dtype, pad)
    if all(issubclass(kind, np.ndarray | np.number | np.bool_) for kind in kinds):
        return _of_arrays(items, pad, widens)
    if (torch := sys.modules.get("torch")) and all(issubclass(kind, torch.Tensor) for kind in kinds):
        return _of_tensors(torch, items, pad)
    if is_made and _are_alike(items, kinds, is_made):
        return collate(items, lambda place, item: pad, is_made)
    return list(items)


def _are_alike(items: Sequence[Any], kinds: set[type], is_made: IsMade) -> bool:
    if all(issubclass(kind, tuple) for kind in kinds):
        return len(set(map(len, items))) == 1
    return all(isinstance(item, dict) and item.keys() == items[0].keys() and is_made(item) for item in items)


def _of_numbers(items: Sequence[Any], kinds: set[type]) -> Any:
    if len({issubclass(kind, bool | np.bool_) for kind in kinds}) > 1:
        return list(items)
    array = np.array(items)
    are_whole = {issubclass(kind, int | np.integer) for kind in kinds}
    if array.dtype.kind in "iub" or are_whole == {False}:
        return array
    if are_whole == {True} or array.dtype == object:
        return list(items)
    pairs = zip(items, array.tolist(), strict=True)
    is_exact = all(int(item) == held for item, held in pairs if isinstance(item, int | np.integer))
    return array if is_exact else list(items)


def _as_arrays(items: Sequence[Any], pad: Any) -> list[Any] | None:
    """Lists as arrays of one type, in which the lists and arrays that they hold are padded. None if they make none."""
    if not all(getattr(item, "ndim", 1) for item in items):
        return None
    values = [value for item in items for value in item]
    kinds = set(map(type, values))
    flat: Any = None
    if isinstance(pad, str | bytes) and kinds <= {type(pad)}:
        flat = np.array(values, object)
    elif all(issubclass(kind, int | float | np.number | np.bool_) for kind in kinds):
        flat = stack(values, None) if values else np.empty(0, np.int64)
    elif kinds <= {list, np.ndarray} and not any(map(is_inflated, items)):
        with suppress(ValueError):  # They differ in type or rank, so each list is a record such as {input, target}.
            flat = stack(values, pad)
    return np.split(flat, np.cumsum(list(map(len, items)))[:-1]) if isinstance(flat, np.ndarray) else None


def is_inflated(item: Any) -> bool:
    """Whether it cannot be written out as a tree: a few shared tables describe any number of values."""
    counts: dict[int, float] = {}  # Of the values in each table and array that has been met.
    repeated: float = 0

    def count(value: Any, depth: int) -> float:
        nonlocal repeated
        if id(value) in counts:
            repeated += counts[id(value)]
        elif isinstance(value, np.ndarray):
            counts[id(value)] = 1 + value.nbytes // ARRAY_BYTES_PER_VALUE
        elif not isinstance(table := value if type(value) in (list, dict) else table_of(value), list | tuple | Mapping):
            return 1
        elif depth > MAX_DEPTH:
            repeated = counts[id(value)] = inf
        else:
            counts[id(value)] = inf  # For a cycle.
            inner = table.values() if isinstance(table, Mapping) else table
            counts[id(value)] = 1 + sum(1 if type(each) in SCALAR_TYPES else count(each, depth + 1) for each in inner)
        return counts[id(value)]

    count(item, 0)
    return repeated > MAX_REPEATED_VALUES


def _of_arrays(items: Sequence[Any], pad: Any, widens: bool) -> Any:
    is_regular = len({item.shape for item in items}) == 1
    if not is_regular and pad is None:
        return list(items)
    rows = {item.dtype: row for row, item in enumerate(items) if item.size} or {items[0].dtype: 0}  # `{}` has no type.
    kinds = {dtype.kind.replace("u", "i") for dtype in rows}
    if len(rows) > 1 and not (widens and kinds == {np.result_type(*rows).kind.replace("u", "i")}):
        raise MixedTypes(rows)
    return np.array(items) if is_regular else padded(items, np.result_type(*rows), pad)


def _of_tensors(torch: Any, items: Sequence[Any], pad: Any) -> Any:
    if len({(item.shape, item.dtype) for item in items}) == 1:
        return torch.stack(list(items))
    batch = _of_arrays([item.numpy(force=True) for item in items], pad, True)
    return list(items) if isinstance(batch, list) else torch.from_numpy(batch).to(items[0].device)


def unstacked(batch: Any) -> Any:
    """The items of what `stack` has made, which for tuples and dicts lie part by part."""
    if isinstance(batch, dict):
        return [dict(zip(batch, parts, strict=True)) for parts in zip(*map(unstacked, batch.values()), strict=True)]
    if isinstance(batch, tuple):
        return list(map(getattr(batch, "_make", tuple), zip(*map(unstacked, batch), strict=True)))
    return batch


def widen_numbers(items: list[Any]) -> None:
    """Make ints floats wherever another item has a float at that place, since DataLoader rounds a mix of the two."""
    pending: list[tuple[Sequence[Any], Sequence[Any]]] = [([items] * len(items), range(len(items)))]
    seen: set[int] = set()
    while pending:
        owners, keys = pending.pop()
        values = [owner[key] for owner, key in zip(owners, keys, strict=True)]
        kinds = set(map(type, values))
        if kinds == {int, float}:
            for owner, key, value in zip(owners, keys, values, strict=True):
                owner[key] = float(value)
        elif kinds in ({dict}, {list}) and id(values[0]) not in seen:
            seen.add(id(values[0]))
            places = set(values[0]).intersection(*values) if dict in kinds else range(min(map(len, values)))
            pending += [(values, [place] * len(values)) for place in places]


def joined(parts: Sequence[Any], places: Sequence[Positions], pad: Any) -> Any:
    """The rows of each part, at its places in one batch."""
    shapes = {part.shape[1:] for part in parts if not isinstance(part, list)}
    if list in map(type, parts) or (len(shapes) > 1 and pad is None):
        items = [item for part in parts for item in part]
        return [items[index] for index in np.concatenate(places).argsort().tolist()]
    count, dtype = sum(map(len, parts)), np.result_type(*{part.dtype for part in parts})
    batch: Any = np.empty((count, *shapes.pop()), dtype) if len(shapes) == 1 else filled(count, shapes, dtype, pad)
    for part, its_places in zip(parts, places, strict=True):
        batch[its_places, *map(slice, part.shape[1:])] = part
    return batch
