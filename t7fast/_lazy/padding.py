"""Pads arrays of several shapes into one, with a value that their type holds."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray


def can_pad(value: Any, dtype: np.dtype[Any]) -> bool:
    """Whether the dtype holds the value. NumPy would turn 0.5 into 0, -1 into 255, and -1e9 into a half's -inf."""
    if dtype.kind in "OUS" or isinstance(value, str | bytes):
        return dtype.kind == "O" and isinstance(value, str | bytes)
    if (given := np.asarray(value)).ndim or given.dtype.kind not in ("biufc" if dtype.kind == "c" else "biuf"):
        return False
    return _holds(given.item(), dtype)


@lru_cache(maxsize=256, typed=True)
def _holds(number: Any, dtype: np.dtype[Any]) -> bool:
    if dtype.kind in "fc":
        with np.errstate(over="ignore"):
            held = np.array(number).astype(dtype).item()
        return bool(held == number if isinstance(number, int) else np.isfinite(held) == np.isfinite(number))
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return bool(low <= number <= high and number == int(number))


def filled(count: int, shapes: set[tuple[int, ...]], dtype: np.dtype[Any], value: Any) -> NDArray[Any]:
    """A batch of nothing but padding, with room for `count` items of any of these shapes."""
    if not can_pad(value, dtype):
        raise ValueError(f"the padding {value!r} is not a value of {'text' if dtype.kind == 'O' else dtype}")
    batch = np.empty((count, *map(max, zip(*shapes, strict=True))), dtype)
    batch.fill(value)
    return batch


def padded(items: Sequence[NDArray[Any]], dtype: np.dtype[Any], value: Any) -> NDArray[Any]:
    """Each axis is as long as it is in the item where it is longest."""
    shapes = {item.shape for item in items}
    if len(shapes) > 1:
        shapes.discard((0,))  # Torch7's empty tensor has no rank of its own.
    if len(set(map(len, shapes))) > 1:
        raise ValueError(f"items of shapes {min(shapes, key=len)} and {max(shapes, key=len)} cannot be padded to one")
    batch = filled(len(items), shapes, dtype, value)
    for row, item in enumerate(items):
        if item.size:
            batch[row][tuple(map(slice, item.shape))] = item
    return batch
