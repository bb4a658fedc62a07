"""A dataset as Arrow's record batches, with a row for each sample."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, count
from math import prod
from typing import Any

import numpy as np

from .._base.errors import T7Error
from .._base.text import printable, spell_key, valid_unicode
from .._lazy.arrow import BATCH_BYTES, MAX_SMALL_OFFSET, pa
from .._objects.encoded import encoding_of
from .._objects.values import describe, plain_key, table_of
from .collate import INFLATED, is_inflated, stack
from .forms import Form
from .reader import FieldReader
from .selection import Positions, Selection

FIRST_BATCH_ROWS, MAX_GROWTH, ROWS_READ_AT_ONCE = 16, 16, 1024
MAX_FIELDS = 16_384  # At all levels of one field's tables.


class _Unfit(Exception):
    """Why Arrow cannot hold a field, worded to follow its name."""


def batches_of_fields(readers: Sequence[FieldReader], names: Sequence[str], positions: Positions) -> Iterator[Any]:
    """At least one. The schema comes first, so a field whose type only its items can show is read in full for it."""
    unknown: dict[FieldReader, list[Any]] = {each: [] for each in readers if each.transforms or not each.form.is_array}
    for first in range(0, len(positions), ROWS_READ_AT_ONCE):
        selection = Selection(positions[first : first + ROWS_READ_AT_ONCE])
        for reader, items in unknown.items():
            items.extend(reader.items(reader.read(selection, None), selection))
    whole = {reader: array_of(unknown.pop(reader), reader.name) for reader in list(unknown)}
    pictures = {reader for reader in readers if reader not in whole and _holds_pictures(reader)}
    done, size = 0, FIRST_BATCH_ROWS
    while True:
        selection = Selection(positions[done : done + size])
        arrays = [
            whole[reader].slice(done, size)
            if reader in whole
            else _in_form(reader.read(selection, None), reader.form, reader in pictures, reader.name)
            for reader in readers
        ]
        batch = pa.record_batch(arrays, list(names))
        yield batch
        if (done := done + size) >= len(positions):
            return
        size = max(min(size * BATCH_BYTES // max(batch.nbytes, 1), MAX_GROWTH * size), 1)


def batch_of_samples(samples: list[Any], names: Sequence[str]) -> Any:
    """For what a transform or a subclass has made. Tuples as long as `names` take those."""
    if samples and isinstance(samples[0], dict):
        return pa.RecordBatch.from_struct_array(array_of(samples, "a sample"))
    rows = [sample if isinstance(sample, tuple | list) else (sample,) for sample in samples]
    columns = list(zip(*rows, strict=True)) if rows else [()] * len(names)
    if len(columns) != len(names) or hasattr(rows[:1] and rows[0], "_fields"):
        names = getattr(rows[0], "_fields", None) or list(map(str, range(len(columns))))
    return pa.record_batch(
        [array_of(items, repr(name)) for items, name in zip(columns, names, strict=True)], list(names)
    )


def _in_form(rows: Any, form: Form, are_pictures: bool, name: str) -> Any:
    try:
        if are_pictures:
            return pa.array([np.asarray(row, np.uint8).tobytes() for row in rows], pa.binary())
        return _nested(rows, form.row_shape, form.dtype, pa.string() if form.is_text else pa.binary())
    except _Unfit as unfit:
        raise T7Error(f"{name} {unfit}.") from None


def _holds_pictures(reader: FieldReader) -> bool:
    """The first row that is not empty decides, as for a column, and so alike for every selection of the rows."""
    form = reader.form
    if form.kind != "element" or form.dtype != np.uint8 or len(form.row_shape) != 1:
        return False
    first = np.flatnonzero(reader.lengths(Selection(np.arange(len(reader)))))[:1]
    return len(first) > 0 and encoding_of(reader.read(Selection(first), None)[0]) is not None


def _nested(rows: Any, row_shape: tuple[int | None, ...], dtype: np.dtype[Any], text_type: Any = None) -> Any:
    """Rows of a known shape, in which None is a ragged axis."""
    if not row_shape:
        if dtype.kind == "c":
            raise _Unfit("holds complex numbers, which Arrow has no type for")
        return _strings(rows, text_type) if dtype.kind in "OUS" else pa.array(np.asarray(rows, dtype))
    inner: Any = row_shape[1:]
    values: Any
    if isinstance(rows, np.ndarray):
        values = rows.reshape(prod(rows.shape[:2]), *rows.shape[2:])
    elif None in inner or not rows:
        values = list(chain.from_iterable(rows))
    else:
        values = np.concatenate([np.asarray(row, dtype).reshape(len(row), *inner) for row in rows])
    array = _nested(values, inner, dtype, text_type)
    return pa.FixedSizeListArray.from_arrays(array, row_shape[0]) if row_shape[0] else _lists(rows, array)


def _lists(rows: Sequence[Any], values: Any) -> Any:
    bounds = np.cumsum([0, *map(len, rows)])
    return (pa.LargeListArray if bounds[-1] > MAX_SMALL_OFFSET else pa.ListArray).from_arrays(bounds, values)


def _strings(items: Sequence[Any], text_type: Any) -> Any:
    """Without a type they are text if all can be. Bytes that are not UTF-8 stay bytes, since Arrow has no escape."""
    if text_type is None:
        is_text = all(isinstance(item, str) and valid_unicode(item) == item for item in items)
        is_large = 4 * sum(map(len, items)) > MAX_SMALL_OFFSET
        text_type = pa.type_for_alias(f"{'large_' if is_large else ''}{'string' if is_text else 'binary'}")
    if text_type in (pa.binary(), pa.large_binary()):
        items = [item.encode("utf-8", "surrogateescape") if isinstance(item, str) else item for item in items]
    return pa.array(items, text_type)


def array_of(items: Sequence[Any], name: str) -> Any:
    try:
        if any(map(is_inflated, items)):
            raise _Unfit(INFLATED)
        return _inferred(items, count(1))
    except RecursionError:  # Shared tables can chain deeper than any of them is nested where it is first met.
        raise T7Error(printable(f"{name} {INFLATED}.")) from None
    except _Unfit as unfit:
        raise T7Error(printable(f"{name} {unfit}.")) from None


def _inferred(items: Sequence[Any], fields: Iterator[int]) -> Any:
    """Items of any type that they show themselves. None is null. `fields` counts those of all the structs."""
    present = [item for item in items if item is not None]
    if not present:
        return pa.nulls(len(items))
    if len(present) < len(items):
        is_null = np.array([item is None for item in items])
        return _inferred(present, fields).take(pa.array(np.cumsum(~is_null) - 1, mask=is_null))
    if all(isinstance(item, str | bytes) for item in items):
        return _strings(items, None)
    if all(isinstance(item, int | float | np.number | np.bool_) for item in items):
        if isinstance(numbers := stack(items, None), list):
            raise _no_common_type(dict.fromkeys(np.asarray(item).dtype for item in items))
        return _nested(numbers, (), numbers.dtype)
    filled = [item for item in items if not isinstance(item, list) or item]  # Lua's `{}` may be any empty container.
    if filled and all(hasattr(item, "__array__") or hasattr(item, "__array_interface__") for item in filled):
        return _of_arrays(list(map(np.asarray, items)), fields)
    if all(isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.ndim) for item in items):
        return _lists(items, _inferred(list(chain.from_iterable(items)), fields))
    if all(isinstance(table_of(item), Mapping) for item in filled):
        return _structs([table_of(item) or {} for item in items], fields)
    other = next((item for item in items if type(item) is not type(filled[0])), None)
    mixed = "" if other is None else f" beside {describe(other)}"
    raise _Unfit(f"holds {describe(filled[0])}{mixed}, which Arrow has no type for")


def _of_arrays(arrays: list[Any], fields: Iterator[int]) -> Any:
    filled = [array for array in arrays if array.shape != (0,)] or arrays
    dtypes = {array.dtype for array in filled if array.size} or {filled[0].dtype}
    if any(dtype.kind in "OUS" for dtype in dtypes):
        return _inferred([array.tolist() for array in arrays], fields)
    if len({array.ndim for array in filled}) > 1:
        raise _Unfit("holds arrays of several ranks, which Arrow has no type for")
    dtype = np.result_type(*dtypes)
    is_rounded = dtype.kind == "f" and any(
        each.dtype.kind in "iu" and np.abs(each).max(initial=0) > 2**53 for each in filled
    )
    if is_rounded or len({each.kind == "b" for each in dtypes}) > 1:
        raise _no_common_type(dtypes)
    if dtypes == {np.dtype(np.uint8)} and encoding_of(next((array for array in arrays if array.size), None)):
        return _strings([array.tobytes() for array in arrays], None)
    sizes = [set(each) for each in zip(*(array.shape for array in filled), strict=True)]
    shape = [each.pop() if len(each) == 1 else None for each in sizes]
    return _nested(arrays, tuple(shape if len(filled) == len(arrays) else [None, *shape[1:]]), dtype)


def _no_common_type(types: Iterable[Any]) -> _Unfit:
    return _Unfit(f"holds {' and '.join(map(str, types))}, and no one type holds all of its values")


def _structs(tables: list[Any], fields: Iterator[int]) -> Any:
    keys = dict.fromkeys(chain.from_iterable(tables))
    if any(next(fields) > MAX_FIELDS for _ in keys):
        raise _Unfit(f"has tables with over {MAX_FIELDS:,} keys in all, too many for Arrow's fields")
    arrays = {
        valid_unicode(spell_key(plain_key(key))): _inferred([table.get(key) for table in tables], fields)
        for key in keys
    }
    if len(arrays) < len(keys):
        raise _Unfit("has tables with two keys that are spelled alike, such as 1 and '1'")
    return pa.StructArray.from_arrays(list(arrays.values()), list(arrays))
