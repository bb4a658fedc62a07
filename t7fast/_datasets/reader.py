"""The one way to read a field, whatever its source: choose the rows, read, convert, fill in, transform and stack.

`read` does all that may run in another thread. `items` and `batch` finish in the caller's, as a transform must.
"""

import operator
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np

from .._base.errors import T7Error
from .._base.text import printable
from .._lazy.padding import can_pad
from .collate import MixedTypes, joined, stack
from .conversion import Conversion, Unfit, as_bytes
from .field import MISSING, Field
from .pairing import Named
from .selection import Positions, Selection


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
            self.transforms.insert(0, as_bytes)
        if self._default is not MISSING:
            if (key := self._source.likely_key()) is not None:
                raise self._error(
                    f"is in no record, so every sample would be the default. The first has the key {key!r}"
                )
            self._fit_default(field._gives_bytes)
        if self._rows is not None and len(self._rows) and self._rows.max() >= len(self._source):
            sample = int(self._rows.argmax())
            raise self._error(
                f"has {len(self._source):,} rows, but rows[{sample}] is {self._rows[sample]}. "
                "They count from 0, so subtract 1 from Torch7's ids"
            )
        is_padded = self.pad is not None and self.form.is_array and None in self.form.row_shape and not self.transforms
        if is_padded and not can_pad(self.pad, self.form.dtype):
            raise self._unpaddable(self.pad)

    def _check_conversion(self, conversion: Conversion) -> None:
        form = self.form
        if form.kind in ("string", "table"):
            raise self._error(f"is {form}, but dtype, from_one, mean and std are for numbers")
        try:
            if form.is_array and form.kind != "nothing" and None not in form.row_shape[:1]:
                conversion.check_shape(form.row_shape)
        except Unfit as unfit:
            raise self._error(unfit.args[1]) from None

    def _fit_default(self, gives_bytes: bool) -> None:
        """Give the default the type of the rows, and them a shape that takes it in."""
        form, given = self.form, self._default
        if gives_bytes and isinstance(given, str | bytes | list):
            given = self._default = as_bytes(given)
        is_typed = self._conversion is not None or (form.is_array and form.kind != "nothing")
        if given is None or not is_typed or (gives_bytes and form.kind != "string"):
            self.form = form._replace(kind="mixed" if form.is_array else form.kind, as_loaded=given is not None)
            return
        value = np.array(given, object if form.kind == "string" else None)
        values = np.unique(value).tolist() if value.dtype.kind in "biufc" else list(value.flat)
        if form.kind == "number" and self._conversion is None and not all(can_pad(each, form.dtype) for each in values):
            self._conversion = Conversion(np.dtype(np.float64))  # All of Lua's numbers are doubles.
            form = form._replace(dtype=self._conversion.dtype)
        if not all(can_pad(each, form.dtype) for each in values):
            raise self._error(
                f"is {self.form}, and its type cannot hold the default {given!r}. Give another, or a dtype"
            )
        shape: Any = form.row_shape
        if not form.is_array or (form.kind == "nothing" and not shape):
            self.form, self._default = form._replace(kind="mixed", as_loaded=True), value.astype(form.dtype)[()]
            return
        if value.ndim == 0 and None not in shape:
            value = np.broadcast_to(value, shape)
        elif value.shape == (0,):
            value = value.reshape(0, *(size or 0 for size in shape[1:]))
        if value.ndim != len(shape):
            raise self._error(f"has rows of shape {shape}, but the default has the shape {value.shape}")
        row_shape = tuple(size if size == own else None for size, own in zip(shape, value.shape, strict=True))
        self.form, self._default = form._replace(row_shape=row_shape), value.astype(form.dtype)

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
        source, located = self._source, self._source.located()
        if self._conversion is None:
            return source.read(selection, pad) if located is None else located.take(selection.positions)
        try:
            if located is not None:
                return self._conversion.gathered(located, selection.positions)
            form = source.form
            if pad is None or not form.is_array or None not in form.row_shape:
                return self._conversion(source.read(selection, None))
            if not can_pad(pad, self.form.dtype):
                raise self._unpaddable(pad)
            rows = source.read(selection, 1)  # Every conversion takes a 1.
            if None in form.row_shape[1:]:
                is_padding = (rows == 1) & (source.read(selection, 0) == 0)
            else:
                is_padding = np.arange(rows.shape[1]) >= source.lengths(selection)[:, None]
            batch = self._conversion(rows)
            batch[is_padding] = pad
            return batch
        except Unfit as unfit:
            raise self._error(unfit.args[1], int(selection.positions[unfit.args[0]])) from None

    def lengths(self, selection: Selection) -> Positions:
        """Of each row's first axis, before any transform. Nothing but an index is read."""
        form = self._source.form
        if form.kind == "file" or not (form.row_shape or form.kind == "mixed"):
            raise self._error(f"is {form}, whose rows have no known lengths to bucket by")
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
            raise self._error(unfit.args[1], self._row_of(selection, place)) from None
        except Exception as error:
            row = self._source.name_of_row(self._row_of(selection, place))
            error.add_note(printable(f"This is from the transform of {self.name}, on {row}."))
            raise

    def item(self, selection: Selection) -> Any:
        rows = self.read(selection, None)
        if self.transforms or isinstance(rows, list) or rows.ndim == 1 or not rows.flags.owndata:
            return self.items(rows, selection)[0]
        rows.resize(rows.shape[1:], refcheck=False)  # Indexing would give a view.
        return rows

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
