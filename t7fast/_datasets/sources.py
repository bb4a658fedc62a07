"""Where a field's rows lie: in a tensor, in a column or list, or in memory. Each of those is a *source*."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence, Sized
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.errors import T7Error
from .._cache import Work, only_array
from .._format.cursor import Failure
from .._lazy.base import Lazy
from .._lazy.column import Column
from .._lazy.rows import Rows
from .._lazy.tensor import LazyTensor
from .._lazy.values import LazyList, LazyTable, value_at
from .._objects.values import describe, is_storage
from .field import MISSING, Field, spelled
from .forms import Form
from .located import Located
from .selection import Positions, Selection

# Samples *interleave* if they lie closer together than this many bytes, and each is spread over the whole tensor.
MAX_INTERLEAVED_STRIDE, CACHE_LINE = 256, 64
MIN_COPIED_SIZE, COPIED_PART_SIZE = 1 << 20, 2 << 20


class Unusable(Exception):
    """Why a value is no source, or a field does not fit it, worded to follow the field's name."""


class RowKeys(NamedTuple):
    by_star: list[NDArray[Any]]
    are_positions: bool  # Every star takes a list.


class Source:
    form: Form  # A shard's is replaced by that of all the shards, and it then gives its rows in that form.
    entries: Rows | None = None  # That its stars take, unless they are simply those of one list.
    encoding: str | None = None  # With which its strings have been decoded.
    _located: Located | None = None

    def __len__(self) -> int:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_located"}

    def located(self) -> Located | None:
        """Where the rows lie, if all are in memory with one shape. Taking them from there is faster than `read`."""
        return None

    def read(self, selection: Selection, pad: Any) -> Any:
        """One array if the rows have one shape or can be padded to one. Otherwise a list."""
        raise NotImplementedError

    @property
    def has_lengths(self) -> bool:
        return bool(self.form.row_shape)

    def lengths(self, selection: Selection) -> Positions:
        """Of the rows' first axis."""
        return np.full(len(selection.positions), self.form.row_shape[0] or 0, np.int64)

    def has(self, selection: Selection) -> NDArray[np.bool_]:
        """For a field with a default: which rows can be read."""
        return np.ones(len(selection.positions), bool)

    def likely_key(self) -> str | None:
        """If no row has the field, a key like its own that the first has. A default would hide such a misspelling."""
        return None

    def name_of_row(self, row: int) -> str:
        return f"row {row}"

    @property
    def table(self) -> Hashable:
        """Sources with the same one have the same keys. None is for the keys 1, 2, 3 and so on."""
        return self.entries and (id(self.entries.handle), self.entries.number, self.entries.sought)

    def keys(self) -> RowKeys | None:
        """Lua's keys of the rows, or None for 1, 2, 3 and so on."""
        if (rows := self.entries) is None:
            return None
        by_star = list(map(rows.lua_keys, range(rows.star_count)))
        if len(by_star) == 1 and by_star[0].dtype != object and (by_star[0] == np.arange(1, len(self) + 1)).all():
            return None
        with rows as reader:
            return RowKeys(by_star, all((rows.key_offsets(reader, star) < 0).all() for star in range(len(by_star))))


def source_of(value: Any, field: Field, axis: int | None) -> Source:
    """`axis` is for a tensor that has none of its own."""
    if field._key_of is not None:
        return _keys_source(value, field)
    if isinstance(value, LazyTensor):
        return TensorSource(value, (axis or 0) if field._axis is None else field._axis)
    if isinstance(value, LazyList | Column):
        if field._axis not in (None, 0, -1):
            raise Unusable(f"is no tensor, so its axis must be 0, not {field._axis}")
        return ColumnSource(value, field)
    if field._is_path and isinstance(value, list | np.ndarray):
        raise Unusable("comes from its class's layout, and Dataset cannot read such a field lazily")
    if not field._is_path and not isinstance(value, Lazy):
        return _source_in_memory(value, field._axis or 0)
    problem = f"must be a tensor or a list, but it is {describe(value)}"
    if isinstance(value, LazyTable):
        path = f"{spelled(field._source)}/*".lstrip("/") if field._is_path else "*"
        problem += f". {path!r} takes its entries"
    raise Unusable(problem)


def _checked_axis(tensor: Any, axis: int) -> int:
    if not -tensor.ndim <= axis < tensor.ndim:
        raise Unusable(f"is {describe(tensor)}, which has no axis {axis}")
    return int(axis % tensor.ndim)


# In memory


def _source_in_memory(value: Any, axis: int) -> Source:
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        array = np.moveaxis(array, _checked_axis(array, axis), 0)
        if array.dtype.kind in "biufc":
            return ArraySource(array)
        return ItemSource(array.tolist() if array.dtype.kind in "OUST" else list(array))  # Times stay times.
    if not isinstance(value, Sequence):
        raise Unusable(f"must be a key path, a lazy value, an array or a list, but it is a {type(value).__name__}")
    if axis not in (0, -1):
        raise Unusable(f"is no tensor, so its axis must be 0, not {axis}")
    return ItemSource(list(value))


class ArraySource(Source):
    def __init__(self, array: NDArray[Any], form: Form | None = None) -> None:
        self._array = array
        self.form = form or Form("tensor", array.dtype.newbyteorder("="), array.shape[1:])

    def __len__(self) -> int:
        return len(self._array)

    def located(self) -> Located | None:
        if self._located is None and self._array.dtype == self.form.dtype:
            self._located = Located.of_array(self._array)
        return self._located

    def read(self, selection: Selection, pad: Any) -> Any:
        return np.ascontiguousarray(self._array[selection.positions], self.form.dtype)


class ItemSource(Source):
    """A list of the user's. Each item is copied, so that a transform can edit it in place."""

    form = Form("mixed", as_loaded=True)

    def __init__(self, items: list[Any]) -> None:
        self._items = items
        if set(map(type, items)) == {int, float}:  # The numbers at one place have one type, where that rounds none.
            self._items = floats if (floats := list(map(float, items))) == items else items

    def __len__(self) -> int:
        return len(self._items)

    def read(self, selection: Selection, pad: Any) -> Any:
        return [deepcopy(self._items[position]) for position in selection.positions.tolist()]

    @property
    def has_lengths(self) -> bool:
        return all(isinstance(item, Sized) and getattr(item, "ndim", 1) for item in self._items)

    def lengths(self, selection: Selection) -> Positions:
        return np.array([len(self._items[position]) for position in selection.positions.tolist()], np.int64)


def keys_at_star(value: Any, star: int) -> NDArray[Any]:
    if not isinstance(value, Column) or not 0 <= star < value._rows.star_count or type(value) is not Column:
        count = value._rows.star_count if type(value) is Column else 0
        raise Unusable(f"has {count or 'no'} * in its key path, but key_of={star} needs {star + 1}: 0 is the first")
    return value._rows.lua_keys(star)


def _keys_source(value: Any, field: Field) -> Source:
    assert field._key_of is not None
    keys = keys_at_star(value, field._key_of)
    source = ArraySource(keys, Form("mixed" if keys.dtype == object else "number", keys.dtype))
    source.entries, source.encoding = _entries_of(value), value._rows.handle.options.encoding
    return source


def _entries_of(column: Column) -> Rows | None:
    rows = column._rows
    return None if rows.is_list and rows.star_count == 1 else rows.entries()


# Tensors


class TensorSource(Source):
    """Samples that interleave are read from a row-major copy in the cache, once that has become worth making."""

    def __init__(self, tensor: LazyTensor, axis: int) -> None:
        # Torch7's empty tensor has no rank of its own.
        given, axis = axis, 0 if tensor.shape == (0,) else _checked_axis(tensor, axis)
        self._handle, self._number, self._windows = tensor.__t7_handle__, tensor.__t7_number__, tensor._windows
        if axis and self._number == self._handle.reader.document.cut_tensor:
            raise Unusable(f"is cut along its first axis, so none of its samples along axis {given} is whole")
        self.form = Form("tensor", tensor.dtype, tensor.shape[:axis] + tensor.shape[axis + 1 :])
        self.shape, self._axis, self._size = tensor.shape, axis, tensor.nbytes
        self._copy: Any = None
        self._rows_read, self._is_tried = 0, False
        self._rows_before_copy = self._rows_that_cost_one_pass()
        if (reader := self._handle.reader).document.object_index.dialect.ascii:
            with reader:
                reader.gatherer.parse_ahead(self._number)  # Or every worker would wait for the first to do it.

    def _rows_that_cost_one_pass(self) -> int | None:
        """None if a copy would gain nothing. A tensor that is far larger than its file only repeats its elements."""
        if len(self.shape) < 2 or self._windows or not MIN_COPIED_SIZE <= self._size <= 8 * self._handle.size:
            return None
        with self._handle.reader as reader:
            strides = reader.gatherer.strides(self._number)
        between = strides[self._axis]
        within = max(stride for stride, length in zip(strides, self.shape, strict=True) if length > 1)
        if not 0 < between <= MAX_INTERLEAVED_STRIDE or within < len(self) * between:
            return None
        return max(len(self) * min(between, CACHE_LINE) // (4 * CACHE_LINE), 1)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_copy": None, "_rows_read": 0, "_is_tried": False}

    def __len__(self) -> int:
        return self.shape[self._axis]

    def located(self) -> Located | None:
        reader = self._handle.reader  # It raises if the file is closed.
        if self._located is None and self._copy is not None:
            self._located = Located.of_array(self._copy, reader.document.source.memory)
        elif not self._is_tried and self._rows_before_copy is None:
            with reader:
                located = Located.of_tensor(reader.gatherer, self._number, self._axis, self._windows)
            self._located, self._is_tried = located, True
        return self._located

    def read(self, selection: Selection, pad: Any) -> Any:
        if self._rows_before_copy is not None and (copy := self._row_major(len(selection.positions))) is not None:
            return copy.take(selection.positions, 0)
        return self._gather(selection.positions)

    def _gather(self, positions: Positions) -> Any:
        reader = self._handle.reader
        try:
            return reader.gatherer.rows(self._number, positions, self._axis, self._windows)
        except Failure as failure:
            raise reader.document.error(failure) from None

    def _row_major(self, count: int) -> Any:
        """The copy to read `count` rows from, or None. Until it is due, only the first read looks for one."""
        derived = self._handle.reader.derived
        # A batch is a sign of more to come, but a read of most of the rows is not.
        is_due = self._rows_read + (count if 2 * count < len(self) else 0) >= (self._rows_before_copy or 0)
        if self._copy is None and (is_due or not self._rows_read):
            build = self._make_copy if is_due else lambda work: None
            self._copy = derived.cached("samples first", (self._number, self._axis), only_array, build)
            if self._copy is None and is_due:
                self._rows_before_copy = None
        self._rows_read += count
        if self._copy is not None:
            derived.require_unchanged()
        return self._copy

    def _make_copy(self, work: Work) -> Any:
        step = max(COPIED_PART_SIZE * len(self) // self._size, CACHE_LINE)
        shape = len(self), *self.shape[: self._axis], *self.shape[self._axis + 1 :]

        def make(append: Callable[[NDArray[Any]], None]) -> None:
            for first in range(0, len(self), step):
                append(self._gather(np.arange(first, min(first + step, len(self)))))

        return work.keep_array(self.form.dtype, shape, make)


# Columns and lists


class ColumnSource(Source):
    """A key with a `*`, or one that names a list. A list's items are what `load` builds, unless they are converted."""

    def __init__(self, value: Column | LazyList, field: Field) -> None:
        column = value._column() if isinstance(value, LazyList) else value
        self.entries, self._length = _entries_of(column), len(column)
        self._present: Positions | None = None
        if field._default is not MISSING and column._survey.first_missing_row is not None:
            column, self._present = column._without_missing()
        self._column, self._decodes = column, not field._gives_bytes
        self.encoding = column._rows.handle.options.encoding
        form = Form.of(column)
        self._is_like_column = form.is_array
        if isinstance(value, LazyList) and not field._converts:
            form, self._is_like_column = self._as_loaded(form), self._loads_as_column(form)
        elif isinstance(value, Column) or field._dtype is None:
            require_usable(column)
        self._own_form = self.form = form._replace(is_text=form.is_text and self._decodes)

    def _as_loaded(self, form: Form) -> Form:
        has_floats = form.kind == "number" and form.float_places  # Whole numbers above 2**53 load as floats.
        return form._replace(as_loaded=True, dtype=np.dtype(np.float64) if has_floats else form.dtype)

    def _loads_as_column(self, form: Form) -> bool:
        """Whether `load` gives what the column does, which is faster."""
        if form.kind != "element":
            return form.is_array and not form.row_shape
        # An empty item may be a table, or a tensor without the rank of the others.
        survey = self._column._survey
        first = value_at(self._column._rows.handle, survey.first_offset)
        return isinstance(first, LazyTensor) and not is_storage(first) and not survey.has_empty_row

    def __len__(self) -> int:
        return self._length

    @property
    def is_all_missing(self) -> bool:
        return self._present is not None and not len(self._present)

    def likely_key(self) -> str | None:
        if not self.is_all_missing:
            return None
        from difflib import get_close_matches

        step, holder = self._column._rows.where_missing(0)
        keys = [key for key in holder if isinstance(key, str)] if isinstance(holder, Mapping) else []
        return next(iter(get_close_matches(step, keys, 1, 0.75)), None)

    def has(self, selection: Selection) -> NDArray[np.bool_]:
        if self._present is None:
            return super().has(selection)
        return self._present.searchsorted(selection.positions, "right") > self._present.searchsorted(
            selection.positions
        )

    def _positions(self, selection: Selection) -> Positions:
        return selection.positions if self._present is None else self._present.searchsorted(selection.positions)

    def read(self, selection: Selection, pad: Any) -> Any:
        form, positions = self.form, self._positions(selection)
        # A list of strings stays a list beside padded numbers.
        if (
            pad is not None
            and form.is_array
            and not (form.as_loaded and form.kind == "string" and not isinstance(pad, str | bytes))
        ):
            return self._in_form(self._column._padded(positions, pad, form.dtype, self._decodes))
        if not (self._is_like_column and form.is_array):
            return self._column._items(positions, form.float_places or {})
        rows = self._in_form(self._column._read(positions, self._decodes))
        return list(rows) if None in form.row_shape else rows

    def lengths(self, selection: Selection) -> Positions:
        return self._column._lengths(self._positions(selection))

    def _in_form(self, rows: Any) -> Any:
        """With the type and the rank that the rows have among those of the other shards."""
        further_axes = self.form.row_shape[len(self._own_form.row_shape) :]
        if isinstance(rows, list):
            is_same = self.form.dtype == self._column.dtype and not further_axes
            return rows if is_same else list(map(self._in_form, rows))
        rows = np.asarray(rows, self.form.dtype)
        return rows.reshape((*rows.shape, *(size or 0 for size in further_axes))) if further_axes else rows


def require_usable(column: Column) -> None:
    """Raise the error that names the row, if one lacks the field or is of another kind than the rest."""
    try:
        column._require_every_row()
    except T7Error as error:
        raise T7Error(f"{error} A Dataset can fill it in: Field(..., default=...).", error.offset, error.path) from None
    if Form.of(column).kind == "mixed":
        column.dtype  # noqa: B018
