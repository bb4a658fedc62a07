"""`Field`, which says what one part of a sample is."""

from __future__ import annotations

import operator
from collections.abc import Callable
from enum import Enum
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.text import printable
from .._lazy.array_like import is_byte_mask
from .._lazy.segments import whole_numbers

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray


class Missing(Enum):
    """Stands for no value, where None is one."""

    MISSING = "MISSING"

    def __repr__(self) -> str:
        return "MISSING"


MISSING = Missing.MISSING


class Field:
    """One part of a dataset's samples: where it comes from, and how it is converted.

    Args:
        source: A key path in the dataset's files; a lazy tensor, list or column of any file; or an array or a list.
        dtype: Converts the numbers, and refuses one that the type cannot hold. `bytes` gives strings undecoded.
        from_one: The values count from 1. Gives int64 from 0, and refuses a 0, a negative number or a fraction.
        mean: Is subtracted: one number, or one for each entry of a sample's first axis. Gives float32.
        std: Divides, after that.
        pad: Pads a ragged batch with this value, which is not shifted or scaled.
        default: Stands in where a record lacks the field. It is not shifted or scaled either.
        axis: Where this tensor's samples lie.
        rows: Sample `i` is row `rows[i]` of the source, from 0. This joins files.
        key_of: Gives Lua's own key at that `*`, of which 0 is the first, and not the value. A list's count from 1.
        transform: Called on each item after all that, and before it is stacked.

    >>> image = t7fast.Field("train/data", mean=128, std=64)
    >>> label = t7fast.Field("train/labels", from_one=True)
    >>> batch = t7fast.Dataset("fixtures/train.t7", {"image": image, "label": label})[:32]
    >>> batch["image"].dtype, batch["label"].dtype, int(batch["label"].min())
    (dtype('float32'), dtype('int64'), 0)
    """

    __module__ = "t7fast"
    __slots__ = (
        "_axis", "_default", "_dtype", "_from_one", "_gives_bytes", "_key_of", "_pad", "_rows", "_rows_may_be_mask",
        "_scales", "_source", "_transform",
    )  # fmt: skip

    def __init__(
        self,
        source: Any,
        *,
        dtype: Any = None,
        from_one: bool = False,
        mean: ArrayLike | None = None,
        std: ArrayLike | None = None,
        pad: Any = None,
        default: Any = MISSING,
        axis: int | None = None,
        rows: ArrayLike | None = None,
        key_of: int | None = None,
        transform: Callable[[Any], Any] | None = None,
    ) -> None:
        if not (transform is None or callable(transform)):
            raise TypeError(f"transform must be a function, not {type(transform).__name__}")
        pad = pad.encode() if dtype is bytes and isinstance(pad, str) else pad
        self._source, self._pad, self._default, self._transform = source, pad, default, transform
        self._axis = None if axis is None else operator.index(axis)
        self._key_of = None if key_of is None else operator.index(key_of)
        if (self._key_of or 0) < 0:
            raise ValueError(f"key_of counts the stars from 0, so it cannot be {key_of}")
        self._rows = None if rows is None else whole_numbers(rows, "rows")
        self._rows_may_be_mask = rows is not None and is_byte_mask(np.asarray(rows))
        self._from_one, self._gives_bytes = bool(from_one), dtype is bytes
        self._scales = None if mean is None and std is None else _scales(mean, std)
        self._dtype = self._number_type(dtype)

    def _number_type(self, given: Any) -> np.dtype[Any] | None:
        if self._from_one and self._scales is not None:
            raise ValueError("from_one is for numbers that count, and mean and std for those that measure; give one")
        if given is None:
            return np.dtype(np.int64) if self._from_one else None if self._scales is None else np.dtype(np.float32)
        if self._gives_bytes and not self._from_one and self._scales is None:
            return None
        dtype = np.dtype(str(given).removeprefix("torch.") if type(given).__module__ == "torch" else given)
        if dtype.kind not in ("f" if self._scales is not None else "iuf" if self._from_one else "biufc"):
            wanted = "a float type, for mean and std" if self._scales is not None else "a type of number, or bytes"
            raise ValueError(f"dtype must be {'a type of number, for from_one' if self._from_one else wanted}")
        return dtype.newbyteorder("=")

    @property
    def _is_path(self) -> bool:
        return isinstance(self._source, str | bytes | int | float | np.integer | tuple)

    @property
    def _converts(self) -> bool:
        return self._dtype is not None or self._gives_bytes or self._default is not MISSING

    def __getstate__(self) -> object:
        """Pickle's oldest protocols take slots only from a class that says so."""
        return super().__getstate__()

    def __repr__(self) -> str:
        return f"<Field of {printable(repr(self._source), 100) if self._is_path else type(self._source).__name__}>"


def as_field(given: Any) -> Field:
    return given if isinstance(given, Field) else Field(given)


def spelled(key: Any) -> str:
    steps = key if isinstance(key, tuple) else (key,)
    return "/".join("*" if step is ... else str(step) for step in steps)


def _scales(mean: ArrayLike | None, std: ArrayLike | None) -> NDArray[np.float64]:
    """A row (mean, std) for each entry of a sample's first axis, or one row for all."""
    means, stds = np.asarray(0 if mean is None else mean, float), np.asarray(1 if std is None else std, float)
    for name, given in (("mean", means), ("std", stds)):
        if not given.size or given.size != (given.shape or (1,))[0]:
            raise ValueError(
                f"{name} must be one number, or one for each entry of a sample's first axis, but has the shape "
                f"{given.shape}. Use a transform for that"
            )
    if 1 not in (means.size, stds.size) and means.size != stds.size:
        raise ValueError(f"mean has {means.size} numbers, but std has {stds.size}")
    if not (np.isfinite(means).all() and np.isfinite(stds).all() and stds.all()):
        raise ValueError("mean and std must be finite, and std must not be 0")
    return np.stack(np.broadcast_arrays(means.ravel(), stds.ravel()), axis=1)
