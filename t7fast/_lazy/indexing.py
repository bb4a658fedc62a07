"""Finds the rows that one of NumPy's indices needs, so that no others are read."""

from typing import Any

import numpy as np


def split_index(index: Any, length: int) -> tuple[Any, tuple[Any, ...]] | None:
    """`(rows, rest)`, such that `array[rows][rest]` equals `array[index]`; or None, if it may need every row.

    `rows` is a slice of step 1 or a 1-D array of integers.
    """
    first, *rest = (index if isinstance(index, tuple) else (index,)) or (None,)
    if isinstance(first, slice):
        span = range(*first.indices(length))
        return first if span.step == 1 else np.arange(span.start, span.stop, span.step), (slice(None), *rest)
    positions = np.asarray(first)
    if positions.dtype == bool and positions.shape == (length,):
        positions = np.flatnonzero(positions)
    if positions.dtype.kind not in "iu" and not (isinstance(first, list) and positions.size == 0):
        return None
    if positions.size and not (-length <= int(positions.min()) and int(positions.max()) < length):
        raise IndexError(f"an index is out of bounds for axis 0 with size {length}")
    rows, places = np.unique(positions.astype(np.int64), return_inverse=True)
    return rows, (places.reshape(positions.shape), *rest)
