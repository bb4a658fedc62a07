"""The samples that are the rows of a column, or the items of a list."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._lazy.column import Column
from .._lazy.tensor import LazyTensor
from .._lazy.values import LazyList
from .._objects.values import is_storage
from .collate import stack
from .column_form import ColumnForm
from .rows import Positions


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
            self._is_like_column = bool(
                isinstance(items[0], LazyTensor) and not is_storage(items[0]) and self._column.lengths().all()
            )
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
