"""Puts the parts of a batch that came from different shards in the order that was asked for."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .collate import stack
from .rows import Positions


def in_order(parts: Sequence[Sequence[Any]], places: list[Positions]) -> list[Any]:
    items = [item for part in parts for item in part]
    return [items[index] for index in np.concatenate(places).argsort().tolist()]


def joined_batch(parts: Sequence[Any], places: list[Positions], pad_value: Any) -> Any:
    first = parts[0]
    if not all(isinstance(part, np.ndarray) and part.shape[1:] == first.shape[1:] for part in parts):
        return stack(in_order(parts, places), pad_value)
    batch = np.empty((sum(map(len, parts)), *first.shape[1:]), np.result_type(*{part.dtype for part in parts}))
    for part, its_places in zip(parts, places, strict=True):
        batch[its_places] = part
    return batch
