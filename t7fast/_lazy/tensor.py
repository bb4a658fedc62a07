"""A tensor that stays in its file, and which of its elements one of NumPy's indices selects."""

from __future__ import annotations

import operator
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from .._format.cursor import Failure
from .._objects.values import describe
from .array_like import ArrayMethods, refuse_byte_mask
from .base import Lazy
from .column import Column
from .handles import Handle
from .reader import Reader
from .segments import Segments

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray


class LazyTensor(Lazy, ArrayMethods):
    """A tensor that stays in its file. Indexing it as in NumPy reads only those elements, into a new, aligned array.

    It also takes NumPy's operators, ufuncs and reductions. `load()` gives the whole array, as `t7fast.load` would.

    >>> images = t7fast.open("fixtures/train.t7")["train/data"]
    >>> images.shape, images.dtype
    ((384, 1, 8, 8), dtype('uint8'))
    >>> images[[5, 301], 0, :4].shape
    (2, 4, 8)
    """

    __module__ = "t7fast"
    __slots__ = ("_is_storage", "_shape_and_dtype", "_windows")

    def __init__(
        self,
        handle: Handle,
        number: int,
        is_storage: bool,
        shape_and_dtype: tuple[tuple[int, ...], np.dtype[Any]],
        windows: tuple[tuple[int, int], ...] = (),
    ) -> None:
        super().__init__(handle, number)
        self._is_storage = is_storage
        self._shape_and_dtype = shape_and_dtype
        self._windows = windows  # The size and the step of each cut that leads here from the file's tensor.

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return self._shape_and_dtype[0]

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements as they are delivered."""
        return self._shape_and_dtype[1]

    @property
    def strides(self) -> tuple[int, ...]:
        """The strides in bytes of the array that `load` gives."""
        with self.__t7_handle__.reader as reader:
            if not reader.gatherer.loads_compact(self.__t7_number__):
                return reader.gatherer.strides(self.__t7_number__, self._windows)
            shape = reader.gatherer.shape_and_dtype(self.__t7_number__)[0]
        strides = tuple(self.dtype.itemsize * prod(shape[axis + 1 :]) for axis in range(len(shape)))
        for _, step in self._windows:
            strides = strides[0] * step, *strides
        return strides

    def windows(self, size: int, step: int = 1) -> LazyTensor:
        """Cut the first axis into windows, without reading anything. Rows after the last whole window are in none.

        Args:
            size: The rows in each window.
            step: The distance from one window's start to the next.

        >>> t7fast.save("text.t7", np.arange(10))
        >>> t7fast.open("text.t7").root.windows(4, step=3)[:].tolist()
        [[0, 1, 2, 3], [3, 4, 5, 6], [6, 7, 8, 9]]
        """
        size, step = operator.index(size), operator.index(step)
        if not 0 < size <= len(self):
            raise ValueError(f"size must be from 1 to the tensor's {len(self):,} rows, not {size}")
        if step < 1:
            raise ValueError(f"step must be positive, not {step}")
        shape = (len(self) - size) // step + 1, size, *self.shape[1:]
        windows = *self._windows, (size, min(step, len(self)))
        return LazyTensor(self.__t7_handle__, self.__t7_number__, False, (shape, self.dtype), windows)

    def segments(self, starts: ArrayLike, lengths: ArrayLike) -> Column:
        """Cut the first axis into runs of rows, without reading anything.

        Args:
            starts: Where each run begins, counted from 0.
            lengths: The rows in each run.

        Returns:
            A ragged `Column` with a row for each run.

        >>> t7fast.save("words.t7", np.arange(10))
        >>> [row.tolist() for row in t7fast.open("words.t7").root.segments([0, 7], [2, 3])]
        [[0, 1], [7, 8, 9]]
        """
        return Segments(self, starts, lengths)

    def load(self) -> Any:
        """Give the whole array, as `t7fast.load` would. Edits to it show in no other read. Windows are read-only."""
        return self._in_windows(super().load())

    def __t7_load_among__(self, cache: dict[Any, Any]) -> Any:
        return self._in_windows(super().__t7_load_among__(cache))

    def _in_windows(self, array: Any) -> Any:
        for size, step in self._windows:
            array = np.moveaxis(np.lib.stride_tricks.sliding_window_view(array, size, 0)[::step], -1, 1)
        return array

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        reader = self.__t7_handle__.reader
        try:
            rows = self._whole_rows(reader, index)
            return self._select(reader, index) if rows is None else rows
        except Failure as failure:
            raise reader.document.error(failure) from None

    def _whole_rows(self, reader: Reader, index: Any) -> Any:
        """The indices that training uses, in compiled code. None leaves an index, and any error, to `_select`."""
        number, length, windows = self.__t7_number__, self._shape_and_dtype[0][0], self._windows
        if type(index) is LazyTensor:
            index = index[:]
        if type(index) is list and index and (type(index[0]) is int or isinstance(index[0], np.integer)):
            index = np.asarray(index)
        if type(index) is np.ndarray:
            refuse_byte_mask(index, length)
            is_rows = index.ndim == 1 and index.dtype.kind in "iu"
            return reader.gatherer.rows(number, index, 0, windows) if is_rows else None
        if (type(index) is int or isinstance(index, np.integer)) and -length <= int(index) < length:
            row = reader.gatherer.row(number, int(index) % length, windows)
            return row if row.ndim else row[()]
        if type(index) is slice:
            span = range(*index.indices(length))
            if span.step == 1:
                return reader.gatherer.row_range(number, span.start, len(span), windows)
        return None

    def _select(self, reader: Reader, index: Any) -> Any:
        like_result = np.broadcast_to(np.False_, self.shape)[index]  # NumPy checks the index, and words the errors.
        if not like_result.size:
            return np.empty(like_result.shape, self.dtype)
        with reader:
            strides = reader.gatherer.strides(self.__t7_number__, self._windows)
        starts, axes, place = _plan_index(index, self.shape, [stride // self.dtype.itemsize for stride in strides])
        backwards = [axis for axis, (_, stride) in enumerate(axes, starts.ndim) if stride < 0]
        if backwards:
            starts += sum((length - 1) * min(stride, 0) for length, stride in axes)
        long_axes = [(length, abs(stride)) for length, stride in axes if length > 1]
        picked = reader.gatherer.select(self.__t7_number__, starts.ravel(), long_axes)
        picked.resize((*starts.shape, *(length for length, _ in axes)), refcheck=False)  # `reshape` would give a view.
        if backwards or (place and starts.ndim):
            picked = np.flip(picked, tuple(backwards))
            picked = np.moveaxis(picked, range(starts.ndim), range(place, place + starts.ndim)).copy()
        return picked[()] if isinstance(like_result, np.generic) else picked

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("reading a LazyTensor makes a copy; its load() maps a large one")
        return np.asarray(self[:], dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return LazyTensor, (
            self.__t7_handle__,
            self.__t7_number__,
            self._is_storage,
            self._shape_and_dtype,
            self._windows,
        )

    def __dask_tokenize__(self) -> tuple[Any, ...]:
        return *super().__dask_tokenize__(), self._windows

    def __repr__(self) -> str:
        return f"<LazyTensor {describe(self)}>"


def _plan_index(index: Any, shape: tuple[int, ...], strides: list[int]) -> tuple[Any, list[tuple[int, int]], int]:
    """Turn a valid index that selects something into offsets and strides, by NumPy's rules.

    Returns an array of the offsets that its integers and arrays select together; the length and the stride of each
    other axis of the result; and how many of those come before the array's axes.
    """
    items = [_as_item(item) for item in (index if isinstance(index, tuple) else (index,))]
    if not any(item is ... for item in items):
        items.append(...)
    named = sum(len(item) if isinstance(item, tuple) else isinstance(item, slice) for item in items)
    remaining = zip(shape, strides, strict=True)
    starts: Any = 0
    axes: list[tuple[int, int]] = []
    places = {}  # By each array's position in the index.
    for position, item in enumerate(items):
        if item is None:
            axes.append((1, 0))
        elif item is ...:
            axes += [next(remaining) for _ in range(len(shape) - named)]
        elif isinstance(item, slice):
            length, stride = next(remaining)
            span = range(length)[item]
            starts = starts + span.start * stride
            axes.append((len(span), span.step * stride if len(span) > 1 else 0))
        else:
            places[position] = len(axes)
            starts = starts if item else np.atleast_1d(starts)  # A bare True uses no axis, and adds one.
            for positions in item:
                length, stride = next(remaining)
                starts = starts + positions % length * stride
    are_adjacent = places and max(places) - min(places) < len(places)
    return np.asarray(starts, np.int64), axes, min(places.values()) if are_adjacent else 0


def _as_item(item: Any) -> Any:
    """An integer, an array or a mask becomes a tuple with an array of positions for each axis that it uses."""
    if item is None or item is ... or isinstance(item, slice):
        return item
    if type(item) is int:
        return (item,)
    array = np.asarray(item)
    if array.dtype == bool:
        return array.nonzero() if array.ndim else ()
    return (np.asarray(array if array.ndim else operator.index(item)).astype(np.int64),)
