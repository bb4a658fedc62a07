"""Joins what is already in memory into a batch: single items, or the parts that came from different shards.

A batch holds exactly what its samples hold. Where one array could not, it is a list or is refused.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .._lazy.padding import filled, padded
from .selection import Positions

IsMade = Callable[[Any], bool]  # Whether a dict is one that a transform has made, and no table from a file.


class MixedTypes(ValueError):
    def __init__(self, rows: Mapping[np.dtype[Any], int]) -> None:
        """`rows` has an item of each type."""
        super().__init__(f"items of the types {' and '.join(map(str, rows))} cannot be stacked. Convert them to one")
        self.rows = rows


def collate(samples: Sequence[Any], pad_of: Callable[[Any, Any], Any], is_made: IsMade | None = None) -> Any:
    """A tuple or a dict, as the samples are. `pad_of(place, item)` gives the padding at a position or a key."""
    first = samples[0]
    if isinstance(first, dict):
        if any(sample.keys() != first.keys() for sample in samples):
            raise ValueError(f"samples are stacked by key, but not all have the keys {list(first)}")
        return {key: stack([each[key] for each in samples], pad_of(key, first[key]), is_made) for key in first}
    rows = [sample if isinstance(sample, tuple | list) else (sample,) for sample in samples]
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
    if pad is not None and kinds == {list} and (arrays := _as_arrays(items, pad)) is not None:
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


def _as_arrays(items: Sequence[list[Any]], pad: Any) -> list[Any] | None:
    """Lists of numbers, of booleans, or for a padding of text lists of strings, as arrays of one type."""
    values = [value for item in items for value in item]
    if isinstance(pad, str | bytes) and set(map(type, values)) <= {type(pad)}:
        flat = np.array(values, object)
    elif all(isinstance(value, int | float | np.number | np.bool_) for value in values):
        flat = stack(values, None) if values else np.empty(0, np.int64)
    else:
        return None
    return None if isinstance(flat, list) else np.split(flat, np.cumsum(list(map(len, items)))[:-1])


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
