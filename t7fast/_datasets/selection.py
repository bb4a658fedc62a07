"""Which rows are asked for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._decode.gather import positions_within
from .._lazy.array_like import is_byte_mask

Positions = np.ndarray[Any, np.dtype[np.int64]]
INT64 = np.dtype(np.int64)


class Selection:
    """The rows of one read, which are in range and not negative. In `shared`, fields leave work for each other."""

    __slots__ = ("positions", "shared")

    def __init__(self, positions: Positions, shared: dict[Any, Any] | None = None) -> None:
        self.positions = positions
        self.shared = {} if shared is None else shared

    def where(self, mask: Any) -> Selection:
        return Selection(self.positions[mask], self.shared)


def selects_rows(index: Any) -> bool:
    """Whether it stands for a batch, as any array with an axis does, even one of a single element."""
    return getattr(index, "ndim", 0) > 0 or isinstance(index, slice | Sequence)


def checked_positions(rows: Any, length: int) -> Positions:
    """A new array of the positions that a slice, a sequence of integers or a mask selects."""
    is_plain = type(rows) is np.ndarray and rows.dtype == INT64 and rows.ndim == 1
    if is_plain and (positions := positions_within(rows, length)) is not None:
        return positions
    if isinstance(rows, slice):
        return np.arange(*rows.indices(length), dtype=np.int64)
    given = np.asarray(rows if hasattr(rows, "__getitem__") else list(rows))
    if given.dtype.char in "?B" and (given.dtype == bool or is_byte_mask(given)):
        if given.shape == (length,):
            return np.flatnonzero(given)
        if given.size > 2:
            raise TypeError(f"a mask needs an entry for each of the {length:,} rows, but has the shape {given.shape}")
    if given.ndim != 1 or (given.dtype.kind not in "iu" and given.size):
        raise TypeError(
            f"rows must be a slice, a flat sequence of integers or a mask of {length:,} booleans, "
            f"not {given.dtype} of shape {given.shape}"
        )
    if (positions := positions_within(given, length)) is None:
        raise outside(int(given.max() if given.max() >= length else given.min()), length)
    return positions


def outside(position: int, length: int) -> IndexError:
    return IndexError(f"index {position} is outside a dataset of {length:,}")
