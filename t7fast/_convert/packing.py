"""Makes one array of a list, for the formats that would otherwise give each of its items a name and a header."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.text import valid_unicode
from .._lazy.values import LazyList

MAX_AXES = 8
MAX_MEAN_PADDING = 256  # NumPy pads each string to the longest, in characters.


class Strings(list[str]):
    """The rows or the keys of a column, if all are strings."""


def packed(value: Any) -> NDArray[Any] | None:
    """The array that holds exactly a list of numbers, a list of such lists of one shape, or `Strings`; or None."""
    if isinstance(value, Strings):
        return _strings(value)
    return _numbers(value, MAX_AXES) if isinstance(value, LazyList) else None


def _strings(strings: Strings) -> NDArray[Any] | None:
    text = "".join(strings)
    padding = len(strings) * max(map(len, strings), default=0) - len(text)
    if "\0" in text or valid_unicode(text) != text or padding > MAX_MEAN_PADDING * len(strings):
        return None
    return np.array(strings, str)


def _numbers(items: LazyList, most_axes: int) -> NDArray[Any] | None:
    first = items[0] if len(items) else None
    if type(first) in (int, float):
        rows = items._column()._rows
        with rows as reader:
            numbers = reader.navigator.values_at(rows.offsets(reader), lambda *_: None)
        kinds = set(map(type, numbers))
        return np.array(numbers, np.int64 if kinds == {int} else np.float64) if kinds <= {int, float} else None
    if not isinstance(first, LazyList) or most_axes == 1:
        return None
    arrays: list[NDArray[Any]] = []
    for item in items:
        # Shared lists would let a few bytes describe an array of any size.
        array = _numbers(item, most_axes - 1) if isinstance(item, LazyList) and not item.__t7_is_shared__() else None
        if array is None or (arrays and array.shape != arrays[0].shape):
            return None
        arrays.append(array)
    return np.stack(arrays)
