"""The one way to read a field, whatever its source: choose the rows, read, convert, fill in, transform and stack.

`read` does all that may run in another thread. `items` and `batch` finish in the caller's, as a transform must.
"""

import operator
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.errors import T7Error
from .._base.text import printable
from .._lazy.padding import can_pad
from .arithmetic import Scales
from .collate import MixedTypes, joined, stack
from .conversion import Conversion, Unfit, as_bytes
from .field import MISSING, Field
from .located import Located
from .pairing import Named
from .selection import Positions, Selection


def only_row(batch: Any) -> Any:
    """Of a new array with one. Indexing would give a view."""
    if batch.ndim == 1:
        return batch[0]
    batch.resize(batch.shape[1:], refcheck=False)
    return batch


class FieldReader:
    def __init__(self, field: Field, named: Named) -> None:
        self.name, self.path, self._source = named.name, named.path, named.source
        self.pad, self._rows, self._default = field._pad, field._rows, field._default
        self.gives_keys = field._key_of is not None
        self.form = form = self._source.form  # Of what `read` gives.
        self._conversion: Conversion | None = None
        if field._dtype is not None:
            self._conversion = Conversion(field._dtype, field._from_one, field._scales)
            self._check_conversion(self._conversion)
            self.form = form._replace(dtype=field._dtype)
        self.transforms: list[Callable[[Any], Any]] = [] if field._transform is None else [field._transform]
        if field._gives_bytes and form.kind != "string":
            self.transforms.insert(0, partial(as_bytes, encoding=self._source.encoding or "utf-8"))
        if self._default is not MISSING:
            self._take_default(field._gives_bytes)
        if self._rows is not None:
            self._check_rows(self._rows, field._rows_may_be_mask)
        is_padded = self.pad is not None and self.form.is_array and None in self.form.row_shape and not self.transforms
        if is_padded and not can_pad(self.pad, self.form.dtype):
            raise self._unpaddable(self.pad)

    def _check_conversion(self, conversion: Conversion) -> None:
        form = self.form
        if form.kind in ("string", "table"):
            raise self._error(f"is {form}, but dtype, from_one, mean and std are for numbers")
        try:
            if form.is_array and form.kind != "nothing":
                conversion.check_shape(form.row_shape)
        except Unfit as unfit:
            raise self._error(unfit.reason) from None

    def _check_rows(self, rows: Positions, may_be_mask: bool) -> None:
        count = len(self._source)
        if may_be_mask and len(rows) == count > 2:
            raise self._error(
                "has a byte of 0 or 1 for each row as its rows, which Torch7 takes as a mask. "
                "Give a mask to the dataset's select, or say that they are positions with astype(int)"
            )
        if len(rows) and rows[sample := int(rows.argmax())] >= count:
            raise self._error(
                f"has {count:,} rows, but rows[{sample}] is {rows[sample]}. "
                "They count from 0, so subtract 1 from Torch7's ids"
            )

    # The default

    def _take_default(self, gives_bytes: bool) -> None:
        form = self.form
        if (key := self._source.likely_key()) is not None:
            raise self._error(f"is in no record, so every sample would be the default. The first has the key {key!r}")
        if gives_bytes and isinstance(self._default, str | bytes | list):
            try:
                self._default = as_bytes(self._default, "utf-8")
            except Unfit as unfit:
                raise self._error(f"has a default that {unfit.reason}") from None
        is_typed = self._conversion is not None or (form.is_array and form.kind != "nothing")
        if self._default is None or not is_typed or (gives_bytes and form.kind != "string"):
            kind = "mixed" if form.is_array else form.kind
            self.form = form._replace(kind=kind, as_loaded=self._default is not None)
        else:
            self._default = self._shaped_default(self._typed_default())

    def _typed_default(self) -> NDArray[Any]:
        """The default in the type of the rows. Lua's whole numbers become floats if it is one."""
        default = np.array(self._default, object if self.form.kind == "string" else None)
        values = np.unique(default).tolist() if default.dtype.kind in "biufc" else list(default.flat)
        if all(can_pad(value, self.form.dtype) for value in values):
            return default.astype(self.form.dtype)
        double = np.dtype(np.float64)
        if self.form.kind != "number" or self._conversion or not all(can_pad(value, double) for value in values):
            raise self._error(
                f"is {self.form}, and its type cannot hold the default {self._default!r}. Give another, or a dtype"
            )
        self._conversion, self.form = Conversion(double), self.form._replace(dtype=double)
        return default.astype(double)

    def _shaped_default(self, default: NDArray[Any]) -> Any:
        """The default with the rank of the rows. An axis on which they differ from it becomes ragged."""
        shape: Any = self.form.row_shape
        if not self.form.is_array or (self.form.kind == "nothing" and not shape):
            self.form = self.form._replace(kind="mixed", as_loaded=True)
            return default[()]
        if default.ndim == 0 and None not in shape:
            default = np.full(shape, default, default.dtype)
        elif default.shape == (0,):
            default = default.reshape(0, *(size or 0 for size in shape[1:]))
        if default.ndim != len(shape):
            raise self._error(f"has rows of shape {shape}, but the default has the shape {default.shape}")
        sizes = zip(shape, default.shape, strict=True)
        self.form = self.form._replace(row_shape=tuple(size if size == own else None for size, own in sizes))
        return default

    def __len__(self) -> int:
        return len(self._source if self._rows is None else self._rows)

    def __str__(self) -> str:
        name = self.path or self.name.replace(repr(""), "the top level")
        what = f"the keys of {name}" if self.gives_keys else f"{name}: {self._source.form}"
        return what if self._conversion is None else f"{what}, converted to {self._conversion.dtype}"

    # Reading

    def read(self, selection: Selection, pad: Any) -> Any:
        """An array, or a list of items. It is not padded if a transform is still to come."""
        if self._rows is not None:
            selection = Selection(self._rows[selection.positions], selection.shared)
        if self.transforms:
            pad = None
        if self._default is MISSING:
            return self._converted(selection, pad)
        form, has = self.form, self._source.has(selection)
        count = len(has) - int(has.sum())
        if form.is_array and (pad is not None or None not in form.row_shape):
            defaults = self._default[None].repeat(count, 0)
        else:
            pad, defaults = None, [deepcopy(self._default) for _ in range(count)]
        if count == len(has):
            return defaults
        rows = self._converted(selection.where(has), pad)
        if not count:
            return list(rows) if isinstance(defaults, list) else rows
        if pad is not None and None in form.row_shape and not can_pad(pad, form.dtype):
            raise self._unpaddable(pad)
        return joined([rows, defaults], [np.flatnonzero(has), np.flatnonzero(~has)], pad)

    def _converted(self, selection: Selection, pad: Any) -> Any:
        source, located, conversion = self._source, self._source.located(), self._conversion
        if conversion is None:
            return source.read(selection, pad) if located is None else located.take(selection.positions)
        try:
            if located is not None:
                batch = located.take(selection.positions, conversion.scales_for(located))
                return conversion.after_gather(batch, located)
            if pad is None or not source.form.is_array or None not in source.form.row_shape:
                return conversion(source.read(selection, None))
            return self._converted_and_padded(conversion, selection, pad)
        except Unfit as unfit:
            raise self._error(unfit.reason, int(selection.positions[unfit.row])) from None

    def located(self) -> tuple[Located, Scales | None] | None:
        """What a Gather needs to read the field, if `after_gather` is then all that is left to do."""
        if self.transforms or self._rows is not None or self._default is not MISSING:
            return None
        located = self._source.located()
        if located is None:
            return None
        return located, None if self._conversion is None else self._conversion.scales_for(located)

    def after_gather(self, batch: Any, positions: Sequence[int] | Positions) -> Any:
        if self._conversion is None or (located := self._source.located()) is None:
            return batch
        try:
            return self._conversion.after_gather(batch, located)
        except Unfit as unfit:
            raise self._error(unfit.reason, int(positions[unfit.row])) from None

    def _converted_and_padded(self, conversion: Conversion, selection: Selection, pad: Any) -> Any:
        """The padding goes in last, so that it is not shifted or scaled."""
        if not can_pad(pad, self.form.dtype):
            raise self._unpaddable(pad)
        source = self._source
        rows = source.read(selection, 1)  # Every conversion takes a 1.
        if None in source.form.row_shape[1:]:
            is_padding = (rows == 1) & (source.read(selection, 0) == 0)
        else:
            is_padding = np.arange(rows.shape[1]) >= source.lengths(selection)[:, None]
        batch = conversion(rows)
        batch[is_padding] = pad
        return batch

    def lengths(self, selection: Selection) -> Positions:
        """Of each row's first axis, before any transform. Nothing but an index is read."""
        if not self._source.has_lengths:
            raise self._error(f"is {self._source.form}, whose rows have no known lengths to bucket by")
        if self._rows is not None:
            selection = Selection(self._rows[selection.positions])
        if self._default is MISSING:
            return self._source.lengths(selection)
        has = self._source.has(selection)
        lengths = np.full(len(has), operator.length_hint(self._default))
        lengths[has] = self._source.lengths(selection.where(has))
        return lengths

    # Finishing

    def items(self, rows: Any, selection: Selection) -> Any:
        """A sequence with the item of each sample."""
        if self.form.as_loaded and not isinstance(rows, list):
            rows = rows.tolist() if rows.ndim == 1 else [row.copy() for row in rows]
        for transform in self.transforms:
            rows = [self._transformed(transform, item, selection, place) for place, item in enumerate(rows)]
        return rows

    def _transformed(self, transform: Callable[[Any], Any], item: Any, selection: Selection, place: int) -> Any:
        try:
            return transform(item)
        except Unfit as unfit:
            raise self._error(unfit.reason, self._row_of(selection, place)) from None
        except Exception as error:
            row = self._source.name_of_row(self._row_of(selection, place))
            error.add_note(printable(f"This is from the transform of {self.name}, on {row}."))
            raise

    def item(self, selection: Selection) -> Any:
        rows = self.read(selection, None)
        if self.transforms or isinstance(rows, list) or rows.ndim == 1 or not rows.flags.owndata:
            return self.items(rows, selection)[0]
        return only_row(rows)

    def batch(self, rows: Any, selection: Selection, pad: Any) -> Any:
        if not self.transforms:
            if not isinstance(rows, list):
                return rows.tolist() if self.form.as_loaded and rows.dtype == object and rows.ndim == 1 else rows
            if not self.form.as_loaded and self.form.kind != "mixed":
                return rows
        tables = set(map(id, rows)) if isinstance(rows, list) else ()
        items = self.items(rows, selection)
        try:
            return stack(
                items, pad, lambda item: id(item) not in tables, self.form.kind != "file" or bool(self.transforms)
            )
        except MixedTypes as mixed:
            (first, first_place), (second, second_place), *_ = mixed.rows.items()
            one, other = (self._source.name_of_row(self._row_of(selection, at)) for at in (first_place, second_place))
            raise self._error(f"is {second} in {other}, but {first} in {one}. Give its Field a dtype") from None
        except ValueError as error:
            raise self._error(f"cannot be stacked: {error}") from None

    # Errors

    def _row_of(self, selection: Selection, place: int) -> int:
        position = selection.positions[place]
        return int(position if self._rows is None else self._rows[position])

    def _error(self, reason: str, row: int | None = None) -> T7Error:
        subject = self.name if row is None else f"in {self._source.name_of_row(row)}, {self.name}"
        return T7Error(printable(f"{subject} {reason}."), path=self.path)

    def _unpaddable(self, pad: Any) -> T7Error:
        kind = "text" if self.form.dtype == object else self.form.dtype
        return self._error(f"is {kind}, which cannot hold the padding {pad!r}. Give its Field another pad, or a dtype")
