"""One field of all the entries of a table, read straight into arrays."""

from __future__ import annotations

import operator
from dataclasses import replace
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.errors import T7Error
from .._base.text import printable, spell_key
from .._columns.places import Problem
from .._columns.schema import apply_float_places
from .._objects.values import is_tensor
from .array_like import ArrayMethods, refuse_byte_mask
from .padding import can_pad
from .rows import Rows
from .survey import Survey, survey_of

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray

MAX_FIELDS_LISTED = 30
MIN_WIDE_ROW_BYTES = 256 << 10  # Finding a part of one row takes as long as copying this much.


class Column(ArrayMethods):
    """One field of all the entries of a table, read straight into arrays. A key path with a `*` gives one.

    It takes NumPy's indexing, operators and reductions, and `pyarrow.array`. Rows come as new arrays.

    >>> boxes = t7fast.open("fixtures/datasets/annotations.t7")["records/*/box"]
    >>> boxes.shape, boxes[1].tolist()
    ((6, 4), [2.0, 2.0, 5.0, 5.0])
    >>> words = t7fast.open("fixtures/datasets/opennmt/demo-train.t7")["train/src/words/*"]
    >>> words.shape, words.padded([1, 0], value=1).shape
    ((12, None), (2, 7))
    """

    __module__ = "t7fast"

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._surveyed: Survey | None = None
        self._offsets: NDArray[np.int64] | None = None

    @property
    def shape(self) -> tuple[int | None, ...]:
        """The length of each axis, or None for one whose length differs from row to row."""
        return len(self._arrays), *self._arrays.row_shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The one type of the values in all rows."""
        return self._arrays.dtype

    @property
    def size(self) -> int:
        """The number of elements. A ragged column refuses."""
        self._require_rectangular()
        return super().size

    def __len__(self) -> int:
        return len(self._survey)

    def row_keys(self) -> list[Any]:
        """List the key of each row: a list's positions from 0, or a table's keys, numbers before strings.

        For a path with several stars, each is a tuple.
        """
        return self._rows.keys()

    def lengths(self) -> NDArray[np.int64]:
        """Give the length of each row's first axis."""
        survey = self._survey
        if survey.row_shape and survey.problem is None and not survey.is_array:  # Lists of tables.
            with self._rows as reader:
                return survey.new_reader(reader).index(survey.index)[:, 1].copy()
        if not self._arrays.row_shape and len(self):
            raise self._rows.refusal("has a single value in each row, so its rows have no lengths")
        return self._arrays.index[:, 1].copy() if len(self) else np.empty(0, np.int64)

    def padded(self, rows: ArrayLike | slice, value: Any = 0) -> NDArray[Any]:
        """Read rows into one array, in which each ragged axis is as long as in the longest of them.

        Args:
            rows: A slice, a sequence of positions or a mask.
            value: What fills the shorter ones up. The dtype must hold it.
        """
        return self._padded(rows, value, self.dtype)

    def __getitem__(self, index: Any) -> Any:
        survey = self._arrays
        if survey.values is not None:
            self._rows.handle.reader  # noqa: B018  It raises if the file is closed.
            if not isinstance(index, int | slice | list | tuple):
                refuse_byte_mask(np.asarray(index), len(self))
            return survey.values[index].copy()
        if isinstance(index, tuple) or index is Ellipsis or index is None:
            return self._through_numpy(index)
        is_one = _is_position(index)
        positions = [self._checked(operator.index(index))] if is_one else self._positions(index)
        rows = self._read(positions)
        return rows[0] if is_one else rows

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("reading a Column makes a copy")
        self._require_rectangular()
        return np.asarray(self[:], dtype)

    def __arrow_c_array__(self, requested_schema: object = None) -> Any:
        from .arrow import whole_array

        return whole_array(self._rows).__arrow_c_array__(requested_schema)

    def __reduce__(self) -> tuple[Any, ...]:
        return Column, (self._rows,)

    def __dask_tokenize__(self) -> tuple[Any, ...]:
        return "t7fast", *self._rows.handle.token(), self._rows.number, self._rows.sought

    def __repr__(self) -> str:
        if self._rows.handle.is_closed:
            return "<Column of a closed file>"
        try:
            holds = f"{self.dtype}[{', '.join(map(str, self.shape))}]" if self._is_array else f"{len(self):,} rows"
            return f"<Column {printable(self._rows.spelled(), 200)}: {holds}>"
        except (T7Error, OSError) as error:  # A debugger prints whatever it finds, and must get an answer.
            return f"<Column that cannot be read: {printable(str(error), 300)}>"

    # For datasets

    @property
    def _is_array(self) -> bool:
        return self._survey.is_array

    def _read(self, positions: ArrayLike, decodes: bool = True) -> Any:
        """One array, or a list of them if the column is ragged."""
        survey = self._arrays
        if survey.values is not None:
            return self[positions]
        with self._rows as reader:
            copier = survey.new_reader(reader, None, decodes)
            return (copier.each if None in survey.row_shape else copier.stack)(survey.index, positions)

    def _lengths(self, positions: NDArray[np.int64]) -> NDArray[np.int64]:
        survey = self._survey
        return survey.index[positions, 1] if survey.is_array and survey.row_shape else self.lengths()[positions]

    def _without_missing(self) -> tuple[Column, NDArray[np.int64]]:
        """A column of the rows that have the field, and their positions in this one."""
        with self._rows as reader:
            present = np.flatnonzero(self._rows.kept_offsets(reader) >= 0)
        return Column(replace(self._rows, skips_missing=True)), present

    def _items(self, rows: ArrayLike | slice, float_places: dict[Any, Any] | None = None) -> list[Any]:
        """Rows of any kind, built in full with arrays of their own. The numbers at one place have one type."""
        self._require_every_row()
        with self._rows as reader:
            items = reader.copy_each(self._row_offsets()[self._positions(rows)])
        apply_float_places(items, self._survey.float_places if float_places is None else float_places)
        return items

    def _require_every_row(self) -> None:
        if (row := self._survey.first_missing_row) is not None:
            raise self._rows.error(Problem(row, [], -1, "is missing"))

    def _padded(self, rows: ArrayLike | slice, value: Any, dtype: np.dtype[Any], decodes: bool = True) -> NDArray[Any]:
        """Among other shards, `dtype` may be float64 where this column's is int64, or any if its rows are empty."""
        survey, positions = self._arrays, self._positions(rows)
        if None not in survey.row_shape:
            return np.asarray(self._read(positions, decodes), dtype)
        if not can_pad(value, dtype):
            kind = "text" if dtype.kind == "O" else dtype
            raise self._rows.refusal(f"is {kind}, which cannot hold the padding {value!r}")
        with self._rows as reader:
            return survey.new_reader(reader, dtype, decodes).stack(survey.index, positions, value)

    # Its parts

    @property
    def _survey(self) -> Survey:
        if self._surveyed is None:
            rows = self._rows
            with rows as reader:
                survey = reader.index(rows.number, rows.sought, lambda: survey_of(rows, reader))
            self._surveyed = survey  # Only now is it known to come from the unchanged file.
        return self._surveyed

    @property
    def _arrays(self) -> Survey:
        survey = self._survey
        if survey.is_array:
            return survey
        if survey.problem is not None:
            raise self._rows.error(survey.problem)
        names = [printable(spell_key(key), 60) for key, _ in survey.leaf.fields[:MAX_FIELDS_LISTED]]
        if survey.row_shape:
            raise self._rows.refusal("holds lists of tables, which make no array. Arrow can take them")
        raise self._rows.refusal(f"holds tables, which make no array. Add one of their keys: {', '.join(names)}")

    def _require_rectangular(self) -> None:
        if None in self.shape:
            raise self._rows.refusal(
                f"is ragged, with shape {self.shape}, so it makes no one array. "
                "Use padded(rows), or [rows] for a list of arrays"
            )

    def _checked(self, position: int) -> int:
        if not -len(self) <= position < len(self):
            raise IndexError(f"row {position} is outside a column of {len(self):,}")
        return position

    def _positions(self, rows: Any) -> NDArray[Any]:
        if isinstance(rows, slice):
            return np.arange(*rows.indices(len(self)))
        positions = np.asarray(rows)
        refuse_byte_mask(positions, len(self))
        if positions.dtype == bool and positions.shape == (len(self),):
            return np.flatnonzero(positions)
        if positions.ndim != 1 or (positions.dtype.kind not in "iu" and positions.size):
            raise IndexError("rows are a slice, a 1-D sequence of integers, or a boolean for each row")
        if positions.dtype == np.uint64 and positions.size:
            self._checked(int(positions.max()))
        return positions if positions.size else np.empty(0, np.int64)

    def _through_numpy(self, index: Any) -> Any:
        index = index if isinstance(index, tuple) else (index,)
        if index and _is_position(index[0]) and None in self.shape:
            if (tensor := self._wide_tensor(index[0])) is not None:
                return tensor[index[1:]]
            item, rest = self[index[0]], index[1:]
            while isinstance(item, list) and rest and _is_position(rest[0]):
                item, rest = item[rest[0]], rest[1:]
            if not isinstance(item, list):
                return item[rest]
            if not rest:
                return item
        self._require_rectangular()
        rows, first, rest = _split_index(index, len(self), self.ndim)
        picked = self._parts_of_wide_rows(rows, rest) if first else None
        picked = self[rows][(*first, *rest)] if picked is None else picked[first]
        return np.ascontiguousarray(picked) if np.ndim(picked) else picked

    def _parts_of_wide_rows(self, rows: Any, index: tuple[Any, ...]) -> NDArray[Any] | None:
        """`self[rows][:, *index]`, read from each row's tensor; or None, if it is as well to read whole rows."""
        is_basic = all(item is None or item is ... or isinstance(item, slice) or _is_position(item) for item in index)
        if not is_basic or not len(self) or self.nbytes // len(self) < MIN_WIDE_ROW_BYTES:
            return None
        parts = []
        for row in self._positions(rows).tolist():
            tensor = self._wide_tensor(row)
            parts.append((self[row] if tensor is None else tensor)[index])
        return np.stack(parts) if parts else None

    def _wide_tensor(self, row: int) -> Any:
        """The row as a lazy tensor, if it is one that is large enough to be worth reading in part; or None."""
        sizes = [place.longest for place in self._survey.place.levels() if place.item is not None]
        if self._survey.leaf.kind != "element" or prod(sizes) * self.dtype.itemsize < MIN_WIDE_ROW_BYTES:
            return None
        value = self._rows.value_at(self._rows.handle, int(self._row_offsets()[self._checked(operator.index(row))]))
        return value if is_tensor(value) and value.nbytes >= MIN_WIDE_ROW_BYTES else None

    def _row_offsets(self) -> NDArray[np.int64]:
        if self._offsets is None:
            with self._rows as reader:
                offsets = self._rows.kept_offsets(reader) if self._is_array else self._survey.index
            self._offsets = offsets
        return self._offsets


def _split_index(index: tuple[Any, ...], length: int, rank: int) -> tuple[Any, tuple[Any, ...], tuple[Any, ...]]:
    """`(rows, first, rest)`, such that `array[rows][*first, *rest]` equals `array[index]`.

    `rest` is for the later axes, unless `first` is empty: then the index may need every row.
    """
    if index and index[0] is ... and len(index) <= rank and all(type(item) in (int, slice) for item in index[1:]):
        index = (slice(None), *index)
    first, rest = (index[0], index[1:]) if index else (None, ())
    if isinstance(first, slice):
        return first, (slice(None),), rest
    positions = np.asarray(first)
    if positions.dtype == bool and positions.shape == (length,):
        positions = np.flatnonzero(positions)
    if positions.dtype.kind not in "iu" and not (isinstance(first, list) and positions.size == 0):
        return slice(None), (), index
    if positions.size and not (-length <= int(positions.min()) and int(positions.max()) < length):
        raise IndexError(f"an index is out of bounds for axis 0 with size {length}")
    rows, places = np.unique(positions.astype(np.int64), return_inverse=True)
    return rows, (places.reshape(positions.shape),), rest


def _is_position(index: Any) -> bool:
    """Samplers also give arrays and tensors with no axes."""
    if isinstance(index, int):
        return not isinstance(index, bool)
    return getattr(index, "ndim", None) == 0 and np.asarray(index).dtype.kind in "iu"
