"""Hands the rows of a column to Arrow, which wraps the buffers that a Schema filled."""

import _thread
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from .._base.errors import import_extra
from .._base.text import printable, spell_key
from .._columns.places import Place
from .._columns.schema import Schema
from .._objects.encoded import encoding_of
from .rows import Rows, are_all_missing

pa = import_extra("pyarrow", "arrow", "Arrow")

BATCH_BYTES, NO_BUDGET = 32 << 20, 2**62
KEYED_BATCH_BYTES = 16 << 20  # The keys and their order take room too.
# A stream's schema comes first, so whatever the survey does not keep is read twice. Most consumers collect all of the
# batches anyway, and this much holds about as many records as LuaJIT's heap of at most 2 GB could.
STREAM_BATCHES_AHEAD = 16
MAX_SMALL_OFFSET = 2**31 - 1
MAX_UTF8_GROWTH = 4  # Of text that is decoded from another encoding.


def whole_array(rows: Rows) -> Any:
    return next(arrays_of(rows, NO_BUDGET))


def record_stream(rows: Rows) -> Any:
    """A RecordBatchReader. Whatever is wrong with the rows is raised here, where it is still a T7Error."""
    return stream_of(record_batches(rows, ahead=STREAM_BATCHES_AHEAD))


def stream_of(batches: Iterator[Any]) -> Any:
    """A RecordBatchReader of one batch or more, of which the first is read at once."""
    stream = _stream(batches)
    return pa.RecordBatchReader.from_batches(next(stream), stream)


class _InterruptedStream(Exception):
    """Ends a stream at Ctrl-C, which it presses again when Arrow has finished with this error and drops it.

    Arrow's C interface carries only a message, so the reader would see an error that `except Exception` swallows.
    The finalizer is no Python function, since the interrupt would be raised within that, and ignored.
    """

    __del__ = staticmethod(_thread.interrupt_main)


def _stream(batches: Iterator[Any]) -> Iterator[Any]:
    """The schema, and then the batches."""
    held = [next(batches)]
    try:
        yield held[0].schema
        yield held.pop()  # Nothing here holds it longer than its reader does.
        yield from batches
    except KeyboardInterrupt:
        raise _InterruptedStream("interrupted") from None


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


def arrays_of(rows: Rows, budget: int, ahead: int = 1) -> Iterator[Any]:
    """At least one array, all of one type. Each holds about `budget` bytes, or one row that is larger.

    The first `ahead` of them may be held at once.
    """
    with rows as reader:
        offsets, schema = rows.offsets(reader), Schema(reader.gatherer, pa.allocate_buffer)
        maker = _ArrayMaker(rows, reader.document.options.encoding, budget)
        if are_all_missing(offsets):
            raise rows.refusal("is in none of the rows. Check how its keys are spelled")
        done, ends = 0, schema.survey(offsets, budget, ahead)
        if not ends and schema.problem is None:
            ends = schema.keep(offsets, 0, budget)
    while schema.problem is None:
        parts = _parts(schema.root(with_values=True), [end - done for end in ends])
        while parts:  # Nothing here holds a part's buffers longer than its array does.
            yield maker.array(parts.pop(0))
        if (done := ends[-1]) == len(offsets):
            return
        with rows:
            ends = schema.keep(offsets, done, budget)
    raise rows.error(schema.problem)


def _parts(kept: Place, ends: list[int]) -> list[Place]:
    return [kept.part(start, stop) for start, stop in pairwise([0, *ends])]


@dataclass(frozen=True)
class _ArrayMaker:
    """Wraps the values of batches. A batch is at most `budget` bytes and one more row."""

    rows: Rows
    encoding: str | None
    budget: int

    def array(self, place: Place, most_in_row: int = 1) -> Any:
        """One row has at most `most_in_row` values at this place."""
        if place.kind == "nothing":
            return pa.nulls(place.count)
        if place.kind == "string":
            return self._strings(place, most_in_row)
        if place.kind == "boolean":
            return pa.Array.from_buffers(pa.bool_(), place.count, [_validity(place), _bits(place.values)])
        if place.dtype is not None:
            if place.dtype.kind == "c":
                raise self.rows.refusal("holds complex numbers, which Arrow has no type for")
            kind = pa.from_numpy_dtype(place.dtype)
            return pa.Array.from_buffers(kind, place.count, [_validity(place), pa.py_buffer(place.values)])
        if place.item is not None:
            is_large = self._largest_offset(place, most_in_row) > MAX_SMALL_OFFSET
            if place.item.dtype == np.uint8 and self._begins_with_picture(place.item):
                buffers = [_validity(place), _offsets(place, is_large), pa.py_buffer(place.item.values)]
                return pa.Array.from_buffers(pa.large_binary() if is_large else pa.binary(), place.count, buffers)
            item = self.array(place.item, most_in_row * place.longest)
            kind = (pa.large_list if is_large else pa.list_)(item.type)
            buffers = [_validity(place), _offsets(place, is_large)]
            return pa.Array.from_buffers(kind, place.count, buffers, children=[item])
        fields = {_field_name(key, self.encoding): self.array(field, most_in_row) for key, field in place.fields}
        if len(fields) < len(place.fields):
            raise self.rows.refusal("has tables with two keys that are spelled alike, such as 1 and '1'")
        kind = pa.struct([(name, field.type) for name, field in fields.items()])
        return pa.Array.from_buffers(kind, place.count, [_validity(place)], children=list(fields.values()))

    def _strings(self, place: Place, most_in_row: int) -> Any:
        """Bytes that are not UTF-8 stay bytes, since Arrow has no escape for them."""
        encoding = self.encoding
        if encoding not in (None, "utf-8") and self._begins_with_picture(place):  # No picture is valid UTF-8.
            encoding = None
        growth = 1 if encoding in (None, "utf-8") else MAX_UTF8_GROWTH
        is_large = growth * self._largest_offset(place, most_in_row) > MAX_SMALL_OFFSET
        binary, string = (pa.large_binary(), pa.large_string()) if is_large else (pa.binary(), pa.string())
        buffers = [_validity(place), _offsets(place, is_large), pa.py_buffer(place.values)]
        array = pa.Array.from_buffers(string if encoding == "utf-8" and place.is_utf8 else binary, place.count, buffers)
        if encoding in (None, "utf-8"):
            return array
        try:
            return pa.array([text if text is None else text.decode(encoding) for text in array.to_pylist()], string)
        except UnicodeDecodeError as error:
            shown = printable(repr(error.object), 60)
            raise self.rows.refusal(f"has a string that is not valid {encoding}: {shown}") from None

    def _begins_with_picture(self, place: Place) -> bool:
        """Whether the first string or tensor of all rows is an encoded picture. So it is the same in every batch."""
        first = self.rows.value_at(self.rows.handle, place.first_offset) if place.first_offset >= 0 else None
        return encoding_of(first, self.encoding or "utf-8") is not None

    def _largest_offset(self, place: Place, most_in_row: int) -> int:
        """A bound that is the same in every batch, since the width of the offsets is a part of their type."""
        assert place.bounds is not None
        if self.budget == NO_BUDGET:  # There is only this batch.
            return int(place.bounds[-1] - place.bounds[0])
        return self.budget + most_in_row * place.longest


def _field_name(key: bytes | float, encoding: str | None) -> str:
    name = key.decode(encoding or "utf-8", "backslashreplace") if isinstance(key, bytes) else spell_key(key)
    return name.replace("\0", r"\x00")  # Arrow's C interface would end the name there.


def _offsets(place: Place, is_large: bool) -> Any:
    assert place.bounds is not None
    offsets = np.empty(len(place.bounds), np.int64 if is_large else np.int32)
    return pa.py_buffer(np.subtract(place.bounds, place.bounds[0], out=offsets, casting="unsafe"))


def _validity(place: Place) -> Any:
    return None if place.is_missing is None else _bits(~place.is_missing)


def _bits(flags: Any) -> Any:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))
