"""Hands the rows of a column to Arrow, which wraps the buffers that a Schema filled."""

from collections.abc import Iterator
from itertools import chain, pairwise
from typing import Any

import numpy as np

from .._base.errors import warn_caller
from .._base.extras import import_extra
from .._base.key_paths import spell_key
from .._base.printing import printable, valid_unicode
from .._decode.places import Place
from .._decode.schema import Schema
from .._objects.keys import plain_key
from .rows import Rows, are_all_missing

pa = import_extra("pyarrow", "arrow", "Arrow")

BATCH_BYTES, NO_BUDGET = 32 << 20, 2**62
KEYED_BATCH_BYTES = 16 << 20  # The keys and their order take room too.
# A stream's schema comes first, so whatever the survey does not keep is read twice. Most consumers collect all of the
# batches anyway, and this much holds about as many records as LuaJIT's heap of at most 2 GB could.
STREAM_BATCHES_AHEAD = 16
MAX_SMALL_OFFSET = 2**31 - 1


def whole_array(rows: Rows) -> Any:
    return next(arrays_of(rows, NO_BUDGET))


def record_stream(rows: Rows) -> Any:
    """A RecordBatchReader. Whatever is wrong with the rows is raised here, where it is still a T7Error."""
    batches = record_batches(rows, ahead=STREAM_BATCHES_AHEAD)
    first = next(batches)
    return pa.RecordBatchReader.from_batches(first.schema, chain(iter([first]), batches))  # `iter` lets go of it.


def record_batches(rows: Rows, name: str | None = None, ahead: int = 1) -> Iterator[Any]:
    """Rows that are not records make one field with this `name`, or without one an error."""
    for array in arrays_of(rows, BATCH_BYTES if rows.is_list else KEYED_BATCH_BYTES, ahead):
        if pa.types.is_struct(array.type):
            yield pa.RecordBatch.from_arrays(array.flatten(), [field.name for field in array.type])
        elif name is not None:
            yield pa.record_batch([array], [name])
        elif len(array) == 0:
            yield pa.record_batch([])
        else:
            raise rows.refusal(f"holds {array.type} and not records. pyarrow.array takes that column")


def with_keys(batches: Iterator[Any], rows: Rows) -> Iterator[Any]:
    """A table's keys name its rows, so they become the first field: numbers if all are, and otherwise text."""
    with rows as reader:
        offsets, schema = rows.key_offsets(reader), Schema(reader.gatherer, pa.allocate_buffer)
        schema.survey(offsets)
        place, encoding = schema.root(), reader.document.options.encoding
        is_text = place.kind == "string" and place.is_utf8 and encoding in (None, "utf-8")
        for batch in batches:
            its_offsets, offsets = offsets[: len(batch)], offsets[len(batch) :]
            if is_text or place.kind == "number":
                schema.keep(its_offsets, 0, NO_BUDGET)
                keys = _array(schema.root(with_values=True), rows, "utf-8")
            else:
                keys = pa.array(map(_key_as_text, rows.values_at(its_offsets)), pa.string())
            name = "key"
            while name in batch.schema.names:
                name = f"_{name}"
            yield pa.record_batch([keys, *batch.columns], [name, *batch.schema.names])


def _key_as_text(key: Any) -> str:
    return valid_unicode(spell_key(plain_key(key)))


def arrays_of(rows: Rows, budget: int, ahead: int = 1) -> Iterator[Any]:
    """At least one array, all of one type. Each holds about `budget` bytes, or one row that is larger.

    The first `ahead` of them may be held at once.
    """
    with rows as reader:
        offsets, schema = rows.offsets(reader), Schema(reader.gatherer, pa.allocate_buffer)
        encoding = reader.document.options.encoding
        if are_all_missing(offsets):
            warn_caller(str(rows.refusal("is in none of the rows, so all of its values are null")))
        done, ends = 0, schema.survey(offsets, budget, ahead)
        if not ends and schema.problem is None:
            ends = schema.keep(offsets, 0, budget)
        while schema.problem is None:
            parts = _parts(schema.root(with_values=True), [end - done for end in ends])
            while parts:  # Nothing here holds a part's buffers longer than its array does.
                yield _array(parts.pop(0), rows, encoding)
            if (done := ends[-1]) == len(offsets):
                return
            ends = schema.keep(offsets, done, budget)
        raise rows.error(schema.problem)


def _parts(kept: Place, ends: list[int]) -> list[Place]:
    return [kept.part(start, stop) for start, stop in pairwise([0, *ends])]


def _array(place: Place, rows: Rows, encoding: str | None) -> Any:
    if place.kind == "nothing":
        return pa.nulls(place.count)
    if place.kind == "string":
        return _strings(place, rows, encoding)
    if place.kind == "boolean":
        return pa.Array.from_buffers(pa.bool_(), place.count, [_validity(place), _bits(place.values)])
    if place.dtype is not None:
        if place.dtype.kind == "c":
            raise rows.refusal("holds complex numbers, which Arrow has no type for")
        kind = pa.from_numpy_dtype(place.dtype)
        return pa.Array.from_buffers(kind, place.count, [_validity(place), pa.py_buffer(place.values)])
    if place.item is not None:
        item, (is_large, bounds) = _array(place.item, rows, encoding), _bounds(place)
        kind = (pa.large_list if is_large else pa.list_)(item.type)
        return pa.Array.from_buffers(kind, place.count, [_validity(place), bounds], children=[item])
    fields = {_field_name(key, encoding): _array(field, rows, encoding) for key, field in place.fields}
    if len(fields) < len(place.fields):
        raise rows.refusal("has tables with two keys that are spelled alike, such as 1 and '1'")
    kind = pa.struct([(name, field.type) for name, field in fields.items()])
    return pa.Array.from_buffers(kind, place.count, [_validity(place)], children=list(fields.values()))


def _strings(place: Place, rows: Rows, encoding: str | None) -> Any:
    """Bytes that are not UTF-8 stay bytes, since Arrow has no escape for them."""
    is_large, bounds = _bounds(place)
    binary, string = (pa.large_binary(), pa.large_string()) if is_large else (pa.binary(), pa.string())
    buffers = [_validity(place), bounds, pa.py_buffer(place.values)]
    array = pa.Array.from_buffers(string if encoding == "utf-8" and place.is_utf8 else binary, place.count, buffers)
    if encoding in (None, "utf-8"):
        return array
    try:
        return pa.array([text if text is None else text.decode(encoding) for text in array.to_pylist()], string)
    except UnicodeDecodeError as error:
        raise rows.refusal(f"has a string that is not valid {encoding}: {printable(repr(error.object), 60)}") from None


def _field_name(key: bytes | float, encoding: str | None) -> str:
    name = key.decode(encoding or "utf-8", "backslashreplace") if isinstance(key, bytes) else spell_key(key)
    return name.replace("\0", r"\x00")  # Arrow's C interface would end the name there.


def _bounds(place: Place) -> tuple[bool, Any]:
    assert place.bounds is not None
    first = place.bounds[0]
    is_large = bool(place.bounds[-1] - first > MAX_SMALL_OFFSET)
    bounds = np.empty(len(place.bounds), np.int64 if is_large else np.int32)
    return is_large, pa.py_buffer(np.subtract(place.bounds, first, out=bounds, casting="unsafe"))


def _validity(place: Place) -> Any:
    return None if place.is_missing is None else _bits(~place.is_missing)


def _bits(flags: Any) -> Any:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))
