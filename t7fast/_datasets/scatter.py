"""Puts the parts of a batch that came from different shards in the order that was asked for."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .collate import filled, stack
from .rows import Positions


def in_order(parts: Sequence[Sequence[Any]], places: list[Positions]) -> list[Any]:
    items = [item for part in parts for item in part]
    return [items[index] for index in np.concatenate(places).argsort().tolist()]


def joined_batch(parts: Sequence[Any], places: list[Positions], pad_value: Any) -> Any:
    if list in map(type, parts):
        return in_order(parts, places)
    shapes, count = {part.shape[1:] for part in parts}, sum(map(len, parts))
    dtype = np.result_type(*{part.dtype for part in parts})
    if len(shapes) == 1:
        batch = np.empty((count, *shapes.pop()), dtype)
        for part, its_places in zip(parts, places, strict=True):
            batch[its_places] = part
        return batch
    if pad_value is None or len(set(map(len, shapes))) > 1:
        return stack(in_order(parts, places), pad_value)
    batch = filled((count, *map(max, zip(*shapes, strict=True))), dtype, pad_value)
    for part, its_places in zip(parts, places, strict=True):
        batch[its_places, *map(slice, part.shape[1:])] = part
    return batch
