"""What a field's `dtype`, `from_one`, `mean` and `std` do to the rows that have been read."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._objects.encoded import stored_bytes
from .._objects.values import describe
from .arithmetic import TYPES, BadNumber, Scales, as_integers, normalized
from .collate import INFLATED, is_inflated
from .located import Located

INT64_MAX = 2**63 - 1


class Unfit(Exception):
    """A value cannot be converted."""

    def __init__(self, row: int, reason: str) -> None:
        """`row` is in the batch, and `reason` is worded to follow that row's name."""
        self.row, self.reason = row, reason


class Conversion:
    def __init__(self, dtype: np.dtype[Any], from_one: bool = False, scales: NDArray[np.float64] | None = None) -> None:
        self.dtype, self._from_one = dtype, from_one
        self._scales = None if scales is None else Scales(scales, dtype.itemsize > 4)
        self._is_whole = from_one or dtype.kind in "biu"
        low, high = -INT64_MAX - 1, INT64_MAX
        if dtype.kind in "biu":
            low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        elif from_one:
            high = 2 ** (np.finfo(dtype).nmant + 1)
        self._limits = 1 if from_one else int(low), min(int(high) + from_one, INT64_MAX)

    def check_shape(self, row_shape: tuple[int | None, ...]) -> None:
        if self._scales is not None and len(self._scales) > 1 and row_shape[:1] != (len(self._scales),):
            raise Unfit(
                0,
                f"has the shape {row_shape}, but mean and std have {len(self._scales)} numbers, which are for the "
                "entries of its first axis. Give one number, or use a transform",
            )

    def scales_for(self, located: Located) -> Scales | None:
        """A gather normalizes each row as it reads it, while the next is on its way from the memory."""
        return self._scales if located.dtype in TYPES else None

    def after_gather(self, batch: NDArray[Any], located: Located) -> NDArray[Any]:
        return self._of_batch(batch) if self.scales_for(located) is None else self._in_dtype(batch)

    def __call__(self, rows: Any) -> Any:
        if isinstance(rows, np.ndarray) and rows.dtype != object:
            return self._of_batch(rows)
        converted = []
        for row, item in enumerate(rows):
            try:
                if isinstance(item, list | tuple) and is_inflated(item):
                    raise Unfit(row, INFLATED)
                converted.append(self._of_item(item))
            except Unfit as unfit:
                raise Unfit(row, unfit.reason) from None
        return converted

    def _of_item(self, item: Any) -> Any:
        if isinstance(item, list | tuple) and not set(map(type, item)) <= {int, float, bool}:
            parts = list(map(self._of_item, item))
            is_regular = len({getattr(part, "shape", None) for part in parts} - {None}) == 1
            return np.array(parts) if is_regular and list not in map(type, parts) else parts
        is_array_like = isinstance(item, list | tuple | int | float) or hasattr(item, "__array__")
        if not is_array_like or (array := np.asarray(item)).dtype.kind not in "biufc":
            raise Unfit(0, f"is {describe(item)}, but dtype, from_one, mean and std are for numbers")
        return self._of_batch(array[None])[0]

    def _of_batch(self, batch: NDArray[Any]) -> NDArray[Any]:
        if batch.dtype == self.dtype and not self._from_one and self._scales is None:
            return batch
        if not batch.size:
            return np.empty(batch.shape, self.dtype)
        if batch.dtype.kind == "c" and self.dtype.kind != "c":
            raise Unfit(0, f"holds complex numbers, which {self.dtype} cannot")
        if self._is_whole:
            try:
                batch = as_integers(_compiled_type(batch), self._from_one, *self._limits)
            except BadNumber as bad:
                raise self._unfit(batch, bad.args[0]) from None
        elif self._scales is not None:
            self.check_shape(batch.shape[1:])
            batch = normalized(_compiled_type(batch), self._scales)
        return self._in_dtype(batch)

    def _in_dtype(self, batch: NDArray[Any]) -> NDArray[Any]:
        if self._is_whole or batch.dtype == self.dtype:
            return batch.astype(self.dtype, copy=False)
        with np.errstate(over="raise"):
            try:
                return batch.astype(self.dtype)
            except FloatingPointError:
                raise self._unfit(batch, int(np.where(np.isfinite(batch), np.abs(batch), 0).argmax())) from None

    def _unfit(self, batch: NDArray[Any], position: int) -> Unfit:
        number = batch.flat[position].item()
        if not self._from_one or number > self._limits[1]:
            reason = f"which {self.dtype} cannot hold. Give another dtype"
        elif number == 0:
            reason = "but from_one=True says that the values count from 1. Leave it out if they count from 0"
        else:
            reason = "but from_one=True needs whole numbers from 1. Leave it out, or leave the row out with select"
        return Unfit(position * len(batch) // batch.size, f"has the value {number}, {reason}")


def _compiled_type(batch: NDArray[Any]) -> NDArray[Any]:
    """The same numbers, as the compiled code takes them."""
    if batch.dtype in TYPES and batch.flags.carray:
        return batch
    if batch.dtype.kind == "u" and (largest := batch.max()) > INT64_MAX:
        raise Unfit(int(batch.argmax()) * len(batch) // batch.size, f"has the value {largest}, which is beyond int64")
    return np.array(batch, np.float64 if batch.dtype.kind == "f" else np.int64, order="C")


def as_bytes(item: Any, encoding: str) -> Any:
    """For `dtype=bytes`, where the source has decoded its strings with this `encoding`, or has none."""
    if isinstance(item, list) and is_inflated(item):
        raise Unfit(0, INFLATED)
    return _as_bytes(item, encoding)


def _as_bytes(item: Any, encoding: str) -> Any:
    if item is None:
        return item
    if isinstance(item, str | bytes):
        return stored_bytes(item, encoding)
    if isinstance(item, np.ndarray) and item.ndim == 1 and (item.dtype in (np.uint8, np.int8) or not item.size):
        return item.tobytes()
    if isinstance(item, list) or (isinstance(item, np.ndarray) and item.ndim > (item.dtype != object)):
        return [_as_bytes(part, encoding) for part in item]
    raise Unfit(0, f"is {describe(item)}, but dtype=bytes is for strings and for vectors of bytes")
