"""What each key of a dataset leads to in one file.

A *field* gives one key's item of each sample: from a tensor, a column or a list. Its *form* is the type and the shape
of those items, on which all shards must agree.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from itertools import filterfalse, pairwise, zip_longest
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._base.errors import T7Error
from .._cache import Work, only_array
from .._columns.places import PlaceKind, merged_float_places
from .._format.cursor import Failure
from .._lazy.column import Column
from .._lazy.file import File, KeyPath
from .._lazy.handles import Handle
from .._lazy.tensor import LazyTensor
from .._lazy.values import LazyList, LazyTable, value_at
from .._objects.values import describe, is_storage
from .collate import stack
from .samples import Positions, find, spelled

# Samples *interleave* if they lie closer together than this many bytes, and each is spread over the whole tensor.
MAX_INTERLEAVED_STRIDE, CACHE_LINE = 256, 64
MIN_COPIED_SIZE, COPIED_PART_SIZE = 1 << 20, 8 << 20

Axis = int | tuple[int, ...]  # For all tensors, or for each key.


class Field(Protocol):
    """`Samples`, for one key in one file."""

    # What shards must agree on. `form.joined(other)` is the form of both together, or None if there is none.
    # A field's form is replaced by that of all the shards, and it then gives its items in that form.
    form: Any

    def __len__(self) -> int: ...

    def item(self, position: int) -> Any: ...

    def items(self, positions: Positions) -> Sequence[Any]: ...

    def batch(self, positions: Positions, pad_value: Any) -> Any: ...


def checked_axis(axis: Any, key_count: int) -> Axis:
    if not np.ndim(axis):
        return operator.index(axis)
    if len(axis) != key_count:
        raise ValueError(f"axis must be one number, or one for each of the {key_count} keys, not {axis!r}")
    return tuple(map(operator.index, axis))


def fields_of(handle: Handle, keys: tuple[KeyPath, ...], axis: Axis) -> list[Field]:
    root, name = File(handle).root, handle.reader.document.source.name
    values = [find(root, key, name) for key in keys]
    axes = axis if isinstance(axis, tuple) else [axis if isinstance(value, LazyTensor) else 0 for value in values]
    _require_same_rows(values, keys, name)
    fields = [_field(*each, name) for each in zip(values, keys, axes, strict=True)]
    if tuple(sorted(set(map(len, fields)))) in handle.reader.document.shortened:
        return fields  # They differ only by what a cut has taken from one of them.
    for key, field in zip(keys, fields, strict=True):
        if len(field) != len(fields[0]):
            raise T7Error(
                f"in {name}, the lengths differ: {keys[0]!r} has {len(fields[0]):,} items and {key!r} has "
                f"{len(field):,}.{_advice_on_axis(values)}",
                path=spelled(key),
            )
    return fields


def _field(value: Any, key: KeyPath, axis: int, file_name: str) -> Field:
    if isinstance(value, LazyTensor):
        if value.shape == (0,):  # Torch7's empty tensor has no rank of its own.
            return TensorField(value, 0)
        if not -value.ndim <= axis < value.ndim:
            problem = f"is {describe(value)}, which has no axis {axis}"
        elif axis % value.ndim and value.__t7_number__ == value.__t7_handle__.reader.document.cut_tensor:
            problem = f"is cut along its first axis, so none of its samples along axis {axis} is whole"
        else:
            return TensorField(value, axis % value.ndim)
    elif isinstance(value, LazyList | Column) and axis not in (0, -1):
        problem = f"is no tensor, so its axis must be 0, not {axis}"
    elif isinstance(value, LazyList):
        return ListField(value)
    elif isinstance(value, Column):
        require_usable(value)
        return ColumnField(value)
    elif isinstance(value, list | np.ndarray):
        problem = "comes from its class's layout, and Dataset cannot read such a field lazily"
    else:
        problem = f"must be a tensor or a list, but it is {describe(value)}"
        if isinstance(value, LazyTable):
            problem += f". {f'{spelled(key)}/*'.lstrip('/')!r} takes its entries"
    raise T7Error(f"in {file_name}, {key!r} {problem}.", path=spelled(key))


def _require_same_rows(values: list[Any], keys: tuple[KeyPath, ...], file_name: str) -> None:
    """Rows of tables are in the order of their keys, so with other keys they would be paired up wrongly."""
    by_table = {
        value._rows.number: (key, value)
        for key, value in zip(keys, values, strict=True)
        if isinstance(value, Column) and not value._rows.is_list
    }
    if len(by_table) < 2:
        return
    row_keys = [(key, column.row_keys()) for key, column in by_table.values()]
    for first, second in pairwise(row_keys):
        if first[1] == second[1]:
            continue
        for (key, names), (other_key, other_names) in ((first, second), (second, first)):
            for name in filterfalse(set(other_names).__contains__, names):
                raise T7Error(
                    f"in {file_name}, the rows differ: {key!r} has the row {describe(name)} and {other_key!r} has not.",
                    path=spelled(other_key),
                )


def _advice_on_axis(values: list[Any]) -> str:
    shapes = [value.shape if isinstance(value, LazyTensor) else (len(value),) for value in values]
    length = max(set(shapes[0]).intersection(*shapes), default=0)
    if length < 2:
        return ""
    common = next((axis for axis in (0, -1) if all(shape[axis] == length for shape in shapes)), None)
    axis = tuple(shape.index(length) for shape in shapes) if common is None else common
    return f" With axis={axis}, each has {length:,}."


# Tensors


class TensorForm(NamedTuple):
    dtype: np.dtype[Any]
    sample_shape: tuple[int, ...]

    def joined(self, other: object) -> TensorForm | None:
        return self if isinstance(other, TensorForm) and other == self else None

    def __str__(self) -> str:
        return (
            f"{'an' if self.dtype.kind == 'i' else 'a'} {self.dtype} tensor with samples of shape {self.sample_shape}"
        )


class TensorField:
    """Samples that interleave are read from a row-major copy in the cache, once that has become worth making."""

    def __init__(self, tensor: LazyTensor, axis: int) -> None:
        self.form = TensorForm(tensor.dtype, tensor.shape[:axis] + tensor.shape[axis + 1 :])
        self._reader, self._number, self._axis = tensor.__t7_handle__.reader, tensor.__t7_number__, axis
        self._length, self._size = tensor.shape[axis], tensor.nbytes
        self._copy: Any = None
        self._rows_read = 0
        self._rows_before_copy = self._rows_that_cost_one_pass(tensor)

    def _rows_that_cost_one_pass(self, tensor: LazyTensor) -> int | None:
        """None if a copy would gain nothing. A tensor that is far larger than its file only repeats its elements."""
        if tensor.ndim < 2 or not MIN_COPIED_SIZE <= self._size <= 8 * self._reader.document.source.memory.size:
            return None
        with self._reader:
            strides = self._reader.gatherer.strides(self._number)
        between = strides[self._axis]
        within = max(stride for stride, length in zip(strides, tensor.shape, strict=True) if length > 1)
        if not 0 < between <= MAX_INTERLEAVED_STRIDE or within < self._length * between:
            return None
        return max(self._length * min(between, CACHE_LINE) // (4 * CACHE_LINE), 1)

    def __len__(self) -> int:
        return self._length

    def _gather(self, method: Callable[[int, Any, int], Any], positions: Any) -> Any:
        try:
            return method(self._number, positions, self._axis)
        except Failure as failure:
            raise self._reader.document.error(failure) from None

    def _row_major(self, count: int) -> Any:
        """The copy to read `count` rows from, or None. The first read only looks for one."""
        if self._rows_before_copy is not None:
            is_due = self._rows_read >= self._rows_before_copy
            if is_due or not self._rows_read:
                build = self._make_copy if is_due else lambda work: None
                self._copy = self._reader.derived.cached("samples first", (self._number, self._axis), only_array, build)
            if is_due or self._copy is not None:
                self._rows_before_copy = None
            self._rows_read += count
        if self._copy is not None:
            self._reader.derived.require_unchanged()
        return self._copy

    def _make_copy(self, work: Work) -> Any:
        step = max(COPIED_PART_SIZE * self._length // self._size, CACHE_LINE)
        spans = (np.arange(first, min(first + step, self._length)) for first in range(0, self._length, step))
        parts = (self._gather(self._reader.gatherer.rows, rows) for rows in spans)
        return work.keep_array(self.form.dtype, (self._length, *self.form.sample_shape), parts)

    def item(self, position: int) -> Any:
        if (copy := self._row_major(1)) is not None:
            return copy[position].copy()
        row = self._gather(self._reader.gatherer.row, position)
        return row if row.ndim else row[()]

    def items(self, positions: Positions) -> Sequence[Any]:
        return self.batch(positions, None)  # type: ignore[no-any-return]

    def batch(self, positions: Positions, pad_value: Any) -> Any:
        if (copy := self._row_major(len(positions))) is not None:
            return copy.take(positions, 0)
        return self._gather(self._reader.gatherer.rows, positions)


# Columns and lists


class ColumnForm(NamedTuple):
    kind: PlaceKind  # Of the values inside any lists and tensors.
    dtype: np.dtype[Any]
    row_shape: tuple[int | None, ...]
    float_places: dict[Any, Any]

    @classmethod
    def of(cls, column: Column) -> ColumnForm:
        survey = column._survey
        kind = survey.leaf.kind if survey.is_array or survey.leaf.kind == "table" else "mixed"
        if kind == "element" and survey.row_shape[-1] == 0:  # Torch7's empty tensor has no rank of its own.
            kind = "nothing"
        return cls(kind, survey.dtype, survey.row_shape, survey.float_places)

    @property
    def is_array(self) -> bool:
        return self.kind not in ("table", "mixed")

    def joined(self, other: object) -> ColumnForm | None:
        """What one column with the rows of both would be."""
        if not isinstance(other, ColumnForm):
            return None
        float_places = merged_float_places([self.float_places, other.float_places])
        if "mixed" in (self.kind, other.kind):
            return self._replace(kind="mixed", float_places=float_places)
        # Rows that are all empty take the type, and any further axes, of the others.
        lesser, fuller = sorted((self, other), key=lambda form: (form.kind != "nothing", len(form.row_shape)))
        if lesser.kind == "nothing":
            fits = len(lesser.row_shape) <= len(fuller.row_shape) or not fuller.is_array
        else:
            fits = lesser.kind == fuller.kind and len(lesser.row_shape) == len(fuller.row_shape)
            fits &= lesser.kind != "element" or lesser.dtype == fuller.dtype
        if not fits:
            return None
        dtype = np.result_type(lesser.dtype, fuller.dtype) if lesser.kind == "number" else fuller.dtype
        sizes = zip_longest(lesser.row_shape, fuller.row_shape, fillvalue=-1)
        return ColumnForm(fuller.kind, dtype, tuple(b if a in (b, -1) else None for a, b in sizes), float_places)

    def __str__(self) -> str:
        names = {"element": f"{self.dtype} tensors", "nothing": "empty values", "mixed": "mixed values"}
        shape = f" in rows of shape {self.row_shape}" if self.row_shape else ""
        return f"a list of {names.get(self.kind, f'{self.kind}s')}{shape}"


class ColumnField:
    """A key with a `*`. Its rows are what the column gives, or tables as `load` builds them."""

    def __init__(self, column: Column) -> None:
        self._column = column
        self._own_form = self.form = ColumnForm.of(column)

    def __len__(self) -> int:
        return len(self._column)

    def item(self, position: int) -> Any:
        return self.items(np.array([position]))[0]

    def items(self, positions: Positions) -> Sequence[Any]:
        return self._rows(positions) if self.form.is_array else self._built(positions)

    def batch(self, positions: Positions, pad_value: Any) -> Any:
        if pad_value is None or not self.form.is_array:
            return self.items(positions)
        return self._padded(positions, pad_value)

    def _built(self, positions: Positions) -> list[Any]:
        return self._column._items(positions, self.form.float_places)

    def _rows(self, positions: Positions) -> Any:
        rows = self._in_form(self._column[positions])
        return list(rows) if None in self.form.row_shape else rows

    def _padded(self, positions: Positions, pad_value: Any) -> Any:
        return self._in_form(self._column._padded(positions, pad_value, self.form.dtype))

    def _in_form(self, rows: Any) -> Any:
        """With the type and the rank that the rows have among those of the other shards."""
        further_axes = self.form.row_shape[len(self._own_form.row_shape) :]
        if self.form.dtype == self._own_form.dtype and not further_axes:
            return rows
        if isinstance(rows, list):
            return list(map(self._in_form, rows))
        return np.asarray(rows, self.form.dtype).reshape((*rows.shape, *(size or 0 for size in further_axes)))


class ListField(ColumnField):
    """A key that names a list. Its items are what `load` builds, which for some kinds a column reads faster."""

    def __init__(self, items: LazyList) -> None:
        super().__init__(items._column())
        form = self.form
        if form.kind == "element":
            # An empty item may be a table, or a tensor without the rank of the others.
            survey = self._column._survey
            first = value_at(items.__t7_handle__, survey.first_offset)
            self._is_like_column = isinstance(first, LazyTensor) and not is_storage(first) and not survey.has_empty_row
        else:
            self._is_like_column = form.is_array and not form.row_shape
        if form.kind == "number" and form.float_places:  # Whole numbers above 2**53 load as floats.
            self.form = form._replace(dtype=np.dtype(np.float64))

    def items(self, positions: Positions) -> Sequence[Any]:
        if not (self._is_like_column and self.form.is_array):
            return self._built(positions)
        rows = self._in_form(self._column[positions])
        if isinstance(rows, list):
            return rows
        return [row.copy() for row in rows] if rows.ndim > 1 else list(rows.tolist())

    def batch(self, positions: Positions, pad_value: Any) -> Any:
        if self.form.is_array and self.form.kind != "string":
            if pad_value is not None:
                return self._padded(positions, pad_value)
            if self._is_like_column and None not in self._own_form.row_shape:
                return self._in_form(self._column[positions])
        return stack(self.items(positions), pad_value)


def require_usable(column: Column) -> None:
    """Raise the error that names the row, if one lacks the field or is of another kind than the rest."""
    column._require_every_row()
    if ColumnForm.of(column).kind == "mixed":
        column.dtype  # noqa: B018
