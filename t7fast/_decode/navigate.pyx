"""Finds values in a scanned file without building the objects around them: one by one, or in all rows of a table."""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport NAN
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.stdlib cimport calloc, free, qsort
from libc.string cimport memcmp, memset

from .._base.compiler cimport same_bytes, unlikely
from .._base.containers cimport IntegerMap, map_add, map_get, mix
from .._format.cursor cimport UNDECODABLE, Cursor, look_ahead
from .._format.elements cimport HASH, INSTANCE, TABLE, VEC
from .._format.tokens cimport (
    BOOLEAN_TAG,
    NIL_TAG,
    NUMBER_TAG,
    STRING_TAG,
    Text,
    Token,
    is_object,
    read_text,
    read_token,
)
from .._scan.object_index cimport (
    LIST,
    SHARED,
    Catalog,
    ObjectIndex,
    Record,
    changed,
    gap_between_items,
    is_confusable,
    pass_object,
    pass_value,
    record_of,
)
from .arrays cimport Arrays
from .fetch cimport Span, advise, span_of_value
from .scalars cimport Codec, codec_for, number_value, string_value

import numpy

from .._format import elements
from .._format.cursor import Failure
from .._objects.values import Key
from .build import layout_of, locate_items

__all__ = ["BareField", "Navigator", "RowFinder", "TableReader"]

cnp.import_array()


cdef enum:
    ENTRIES_PER_SIGNAL_CHECK = 1 << 20
    MAX_RECORDS_PER_ITEM = 16
    MAX_ENTRIES_SEARCHED_AGAIN = 16
    MAX_SORTED_AT_ONCE = 1 << 18
    MISSING = -1

cdef struct KeyedRow:
    int rank  # Of the key's type: numbers, strings, booleans, then objects.
    double number
    Text text
    int64_t key_offset
    int64_t value_offset

cdef struct StepKeys:  # The keys that one step of a path may stand for, in order of preference.
    Text text  # Its size is -1 for none.
    int boolean  # Or -1.
    double number  # Or NaN.
    bint is_position

cdef struct Values:
    const Catalog* catalog
    const int64_t* offsets

cdef dict KINDS = {int(kind): kind for kind in elements.Kind.__members__.values()}


@cython.final
cdef class Navigator:
    """Its methods take `wrap(kind, number, is_shared)`, which makes the stand-in for an object.

    A table that loads as a list has the kind VEC there.
    """

    cdef ObjectIndex object_index
    cdef const Catalog* catalog
    cdef str encoding
    cdef Codec codec

    def __cinit__(self, ObjectIndex object_index not None, str encoding):
        self.object_index = object_index
        self.catalog = &object_index.catalog
        self.encoding = encoding
        self.codec = codec_for(encoding)

    def value_at(self, int64_t offset, wrap):
        cdef Cursor cursor = self.object_index.cursor_at(offset)
        cdef Token token
        return self.next_value(&cursor, &token, wrap)

    def values_at(self, cnp.ndarray offsets not None, wrap):
        return [self.value_at(offset, wrap) for offset in offsets.tolist()]

    def start(self, int64_t number):
        return self.object_index.checked_record(number).start

    def class_name(self, int64_t number):
        return self.object_index.classes[self.object_index.checked_record(number).class_number].name

    def size(self, int64_t number):
        """How many pairs or items a container was written with."""
        cdef Cursor cursor
        return self.enter(number, &cursor)

    def function(self, int64_t number):
        """A function's bytecode, its tag, and the offset of its upvalues."""
        cdef Cursor cursor = self.object_index.cursor_at(self.object_index.checked_record(number).start)
        cdef Token token
        cdef Text bytecode
        self.require(read_token(&cursor, &token) and read_text(&cursor, &bytecode), &cursor)
        return (<const char*>bytecode.data)[:bytecode.size], token.tag, cursor.at - self.catalog.base

    def item_offsets(self, int64_t number):
        """Where each item of a list is."""
        cdef Cursor cursor
        cdef int64_t first, count = self.enter(number, &cursor)
        cdef bint has_keys = record_of(self.catalog, number).kind != VEC, intact
        cdef bytes packed = PyBytes_FromStringAndSize(NULL, count * sizeof(int64_t))
        cdef int64_t* offsets = <int64_t*>PyBytes_AS_STRING(packed)
        cdef int64_t known = index_from_records(self.catalog, &cursor, number, offsets, count)
        memset(offsets + known, 0xFF, (count - known) * sizeof(int64_t))
        for first in range(known, count, ENTRIES_PER_SIGNAL_CHECK):
            with nogil:
                intact = index_items(self.catalog, &cursor, offsets, first,
                                     min(first + ENTRIES_PER_SIGNAL_CHECK, count), count, has_keys)
            self.require(intact, &cursor)
            self.object_index.memory.report(cursor.at)
        return memoryview(packed).cast("q")

    def value_offsets(self, int64_t number, wrap, int64_t limit=-1):
        """A table's keys, and where the value of each is. A `limit` that is not negative keeps to the first few."""
        cdef Cursor cursor
        cdef Token token
        cdef int64_t count = self.enter(number, &cursor)
        cdef int flags = record_of(self.catalog, number).flags
        cdef dict offsets = {}
        if 0 <= limit < count:
            count = limit
        while count:
            count -= 1
            key = self.next_value(&cursor, &token, wrap)
            if token.tag == BOOLEAN_TAG and is_confusable(flags, key) or type(key).__hash__ is None:
                key = Key(key)
            offsets[key] = cursor.at - self.catalog.base
            self.require(pass_value(self.catalog, &cursor, &token), &cursor)
            if count % ROWS_PER_SIGNAL_CHECK == 0:
                PyErr_CheckSignals()
        return offsets

    def read_each(self, cnp.ndarray offsets not None, read):
        """`read(offset)` for each offset. On a cold file, the disk is asked for all of the objects first."""
        if not len(offsets):
            return []
        cdef Values batch = Values(self.catalog, offsets_in(offsets))
        advise(self.object_index.memory, advised_value, &batch, len(offsets))
        values = [read(offset) for offset in offsets.tolist()]
        self.object_index.memory.end_scattered_read()
        return values

    cdef inline int require(self, bint intact, Cursor* cursor) except -1:
        if unlikely(not intact):
            changed(cursor)
            self.object_index.raise_fault(cursor)
        return 0

    cdef int64_t enter(self, int64_t number, Cursor* cursor) except -1:
        cdef const Record* record = self.object_index.checked_record(number)
        if record.kind not in (TABLE, VEC, HASH):
            raise TypeError("not a container")
        cursor[0] = self.object_index.cursor_at(record.start)
        return self.object_index.entry_count(cursor, record)

    cdef object next_value(self, Cursor* cursor, Token* token, wrap):
        self.require(read_token(cursor, token), cursor)
        if token.tag == NUMBER_TAG:
            return number_value(token.number)
        if token.tag == STRING_TAG:
            try:
                return string_value(&token.text, &self.codec)
            except UnicodeDecodeError as error:
                raise Failure(<int>UNDECODABLE, token.text.data - self.catalog.base, error.encoding) from None
        if not is_object(token):
            return token.integer == 1 if token.tag == BOOLEAN_TAG else None
        cdef int64_t number = pass_object(self.catalog, cursor, token)
        self.require(number >= 0, cursor)
        cdef const Record* record = record_of(self.catalog, number)
        return wrap(KINDS[<int>VEC if record.flags & LIST else record.kind], number, record.flags & SHARED != 0)


cdef Span advised_value(void* batch, int64_t i) noexcept nogil:
    return span_of_value((<Values*>batch).catalog, (<Values*>batch).offsets[i])


cdef int64_t index_from_records(
    const Catalog* catalog, Cursor* cursor, int64_t number, int64_t* offsets, int64_t count
) noexcept nogil:
    """While the items are objects with few parts, such as tensors, their records locate them without the file.

    Returns how many were located, and leaves the cursor after them.
    """
    cdef const Record* record = record_of(catalog, number)
    cdef const Record* last = record_of(catalog, catalog.records.size - 1)
    cdef int64_t key_size = gap_between_items(cursor, record)
    if key_size < 0:
        return 0
    cdef int64_t found = 0, position = cursor.at - catalog.base, passed
    while found < count:
        passed = 0
        while record < last and record.start < position + key_size and passed < MAX_RECORDS_PER_ITEM:
            record += 1
            passed += 1
        if record.start != position + key_size or record.end <= record.start:
            break
        offsets[found] = record.start
        position = record.end
        found += 1
    cursor.at = catalog.base + position
    return found


# All rows at once

class BareField(Exception):
    """A layout reads the field as bare values or with a count, so it is no one value. Its argument is the row."""


cdef class TableReader:
    """A cursor for use without the GIL. For one thread, and not to be used again after an error."""

    def __cinit__(self, Arrays arrays not None, *args, **keywords):
        self.arrays = arrays
        self.object_index = arrays.object_index
        self.catalog = &self.object_index.catalog
        self.cursor = self.object_index.cursor_at(0)

    cdef int raise_changed(self) except -1 with gil:
        changed(&self.cursor)
        return self.object_index.raise_fault(&self.cursor)


@cython.final
cdef class RowFinder(TableReader):
    """Finds the entries of a table in order, and what a key path leads to in each."""

    cdef IntegerMap found  # For a large table that rows share, where the current step leads, plus 1.

    def __dealloc__(self):
        free(self.found.slots)

    def entries_by_key(self, int64_t number):
        """The offsets of a table's keys and of its values, in the order of the keys."""
        cdef int64_t count = self.object_index.entry_count(&self.cursor, self.object_index.checked_record(number))
        result = numpy.empty((2, count), numpy.int64)
        cdef int64_t* offsets = <int64_t*>cnp.PyArray_DATA(result)
        cdef int64_t kept = self.read_by_key(count, offsets, offsets + count)
        return result[0, :kept].copy(), result[1, :kept].copy()  # Callers keep only one.

    def count_entries(self, cnp.ndarray rows not None):
        """How many entries the value at each offset was written with, or -1 if it is missing or no table."""
        result = numpy.full(len(rows), -1, numpy.int64)
        cdef int64_t* counts = <int64_t*>cnp.PyArray_DATA(result)
        cdef const int64_t* offsets = offsets_in(rows)
        cdef const Record* table
        cdef bint by_position
        cdef int64_t row
        for row in range(len(rows)):
            if offsets[row] != MISSING and (table := self.table_at(offsets[row], &by_position)) != NULL:
                counts[row] = enter(self, table)
            if row % ROWS_PER_SIGNAL_CHECK == 0:
                self.object_index.memory.report(self.cursor.at)
        return result

    def entries_of_each(self, cnp.ndarray rows not None, int64_t total):
        """The entries of the tables at these offsets, end to end, of which there are at most `total`.

        Returns how many each table has, their keys, and the offsets of their values. A key is the offset of its token,
        or in a list minus its number.
        """
        counts, keys, values = [numpy.full(size, -1, numpy.int64) for size in (len(rows), total, total)]
        cdef const int64_t* offsets = offsets_in(rows)
        cdef int64_t* next_key = offsets_in(keys)
        cdef int64_t* next_value = offsets_in(values)
        cdef const Record* table
        cdef bint by_position
        cdef int64_t row, i, count, done = 0
        for row in range(len(rows)):
            table = self.table_at(offsets[row], &by_position)
            if table == NULL or (count := enter(self, table)) > total - done:
                self.raise_changed()
            if not by_position:
                count = self.read_by_key(count, next_key + done, next_value + done)
            elif index_items(self.catalog, &self.cursor, next_value + done, 0, count, count, table.kind != VEC):
                for i in range(count):
                    next_key[done + i] = -(i + 1)
            else:
                self.raise_changed()
            offsets_in(counts)[row] = count
            done += count
            if (done - count) // ROWS_PER_SIGNAL_CHECK != done // ROWS_PER_SIGNAL_CHECK:
                self.object_index.memory.report(self.cursor.at)
        return counts, keys[:done], values[:done]

    def follow(self, cnp.ndarray rows not None, bytes text, boolean, number):
        """Replace each row's offset with that of one of the value's entries, or with -1 if it has no such entry.

        The key is `text`, or else `boolean`, or else `number`; any may be None. In a list, an int is a position.
        """
        cdef StepKeys step
        cdef int64_t first, row, count = len(rows)
        cdef int64_t* offsets = offsets_in(rows)
        step.text = Text(NULL, -1) if text is None else Text(<const uint8_t*>text, len(text))
        step.boolean = -1 if boolean is None else boolean
        step.number = NAN if number is None else number
        step.is_position = isinstance(number, int)
        free(self.found.slots)
        self.found = IntegerMap(NULL, 0, 0, self.catalog.other_indices.seed)
        for first in range(0, count, ROWS_PER_SIGNAL_CHECK):
            with nogil:
                for row in range(first, min(first + ROWS_PER_SIGNAL_CHECK, count)):
                    if offsets[row] != MISSING:
                        self.row, self.cursor.at = row, self.catalog.base + offsets[row]
                        look_ahead(&self.cursor)
                        offsets[row] = self.take_step(&step)
            self.object_index.memory.report(self.cursor.at)

    cdef const Record* table_at(self, int64_t offset, bint* by_position) except? NULL:
        cdef Token token
        self.read_at(offset, &token)
        if not is_object(&token):
            return NULL
        cdef const Record* record = passed_object(self, &token)
        cdef const Record* table = table_in(self.catalog, &self.cursor, record)
        by_position[0] = table != NULL and (table.kind == VEC or record.kind != INSTANCE and is_list(table))
        return table

    cdef int64_t read_by_key(self, int64_t count, int64_t* keys, int64_t* values) except -1:
        """Note the `count` entries at the cursor in the order of their keys. Returns how many differ in key."""
        cdef int64_t i, first, kept = 0
        cdef KeyedRow* entries = <KeyedRow*>calloc(count + 1, sizeof(KeyedRow))
        if entries == NULL:
            raise MemoryError
        try:
            for first in range(0, count, ENTRIES_PER_SIGNAL_CHECK):
                with nogil:
                    for i in range(first, min(first + ENTRIES_PER_SIGNAL_CHECK, count)):
                        self.read_entry(entries + i)
                self.object_index.memory.report(self.cursor.at)
            sort_entries(entries, count, self.catalog.other_indices.seed)
            with nogil:
                for i in range(count):
                    if i + 1 == count or compare_keys(entries + i, entries + i + 1):  # The last of equal keys counts.
                        keys[kept], values[kept] = entries[i].key_offset, entries[i].value_offset
                        kept += 1
        finally:
            free(entries)
        return kept

    cdef int read_entry(self, KeyedRow* entry) except -1 nogil:
        cdef Token token
        entry.key_offset = self.cursor.at - self.catalog.base
        pass_over(self, &token)
        if token.tag == NUMBER_TAG:
            entry.rank, entry.number = 0, token.number
        elif token.tag == STRING_TAG:
            entry.rank, entry.text = 1, token.text
        elif token.tag == BOOLEAN_TAG:
            entry.rank, entry.number = 2, token.integer == 1
        else:
            entry.rank, entry.number = 3, entry.key_offset
        entry.value_offset = self.cursor.at - self.catalog.base
        return pass_over(self, &token)

    cdef inline int64_t take_step(self, const StepKeys* step) except -2 nogil:
        cdef Token token
        next_token(self, &token)
        if not is_object(&token):
            return MISSING
        cdef const Record* record = passed_object(self, &token)
        cdef const Record* table = table_in(self.catalog, &self.cursor, record)
        cdef int64_t number = record - record_of(self.catalog, 0)
        if table == NULL:
            return self.step_by_layout(number, step) if record.kind == INSTANCE else MISSING
        cdef int64_t offset, count = enter(self, table)
        if count <= MAX_ENTRIES_SEARCHED_AGAIN:
            return self.search(table, count, step, record.kind != INSTANCE and is_list(table))
        # A table within a shared one is met again too, although the file names it once.
        offset = map_get(&self.found, number) - 1
        if offset < MISSING:
            offset = self.search(table, count, step, record.kind != INSTANCE and is_list(table))
            map_add(&self.found, number, offset + 1)  # Without memory for it, the search is only repeated.
        return offset

    cdef int64_t step_by_layout(self, int64_t number, const StepKeys* step) except -2 with gil:
        cdef int64_t offset = map_get(&self.found, number) - 1
        if offset < MISSING:
            offset = self.search_layout(number, step)
            map_add(&self.found, number, offset + 1)
        return offset

    cdef int64_t search_layout(self, int64_t number, const StepKeys* step) except -2:
        """As in `Layout.to_fields`, an item comes before an entry of the table with the same key."""
        cdef const Record* table = NULL
        cdef const Record* record
        cdef Token token
        cdef int64_t found = MISSING
        text = (<const char*>step.text.data)[:step.text.size] if step.text.size >= 0 else None
        for item, located in zip(layout_of(self.object_index, number).items, locate_items(self.object_index, number)):
            if item.type == "fields":
                self.read_at(located[0], &token)
                if is_object(&token) and (record := passed_object(self, &token)).kind == TABLE:
                    table = record
                elif text == b"value":
                    found = located[0]
            elif item.name is None:
                if 1 <= step.number <= len(located) and step.number == <int64_t>step.number:
                    found = located[<int64_t>step.number - 1]
            elif item.name.encode() == text and not item.is_hidden:
                if item.is_run or not item.holds_objects:
                    raise BareField(self.row)
                found = located[0]
        if found == MISSING:
            return MISSING if table == NULL else self.search(table, enter(self, table), step, False)
        self.read_at(found, &token)
        return MISSING if token.tag == NIL_TAG else found

    cdef int read_at(self, int64_t offset, Token* token) except -1:
        self.cursor.at = self.catalog.base + offset
        return next_token(self, token)

    cdef inline int64_t search(
        self, const Record* table, int64_t count, const StepKeys* step, bint by_position
    ) except -2 nogil:
        cdef Token key, value
        cdef int64_t i, found = MISSING
        cdef double number = step.number
        cdef bint is_best
        if by_position:
            if not step.is_position:
                return MISSING
            number += 1 if number >= 0 else count + 1
        for i in range(count):
            if table.kind == VEC:
                key.tag, key.number = NUMBER_TAG, i + 1
            else:
                pass_over(self, &key)
            pass_over(self, &value)
            if key.tag == STRING_TAG:
                is_best = key.text.size == step.text.size and same_bytes(key.text.data, step.text.data, key.text.size)
                if not is_best:
                    continue
            elif key.tag == NUMBER_TAG and key.number == number or (
                    key.tag == BOOLEAN_TAG and (key.integer == 1) == step.boolean):
                is_best = by_position or step.text.size < 0
            else:
                continue
            found = MISSING if value.tag == NIL_TAG else value.start - self.catalog.base
            if is_best:
                break
        return found


cdef inline int compare_keys(const KeyedRow* a, const KeyedRow* b) noexcept nogil:
    if a.rank != b.rank:
        return a.rank - b.rank
    if a.rank != 1:
        return (a.number > b.number) - (a.number < b.number)
    cdef int order = memcmp(a.text.data, b.text.data, min(a.text.size, b.text.size))
    return order if order else (a.text.size > b.text.size) - (a.text.size < b.text.size)


cdef int compare_entries(const void* a, const void* b) noexcept nogil:
    cdef int order = compare_keys(<const KeyedRow*>a, <const KeyedRow*>b)
    return order if order else 1 if (<const KeyedRow*>a).key_offset > (<const KeyedRow*>b).key_offset else -1


cdef int sort_entries(KeyedRow* entries, int64_t count, uint64_t seed) except -1:
    """Ctrl-C cannot end `qsort`, so many entries are first partitioned, at pivots that no file can foresee."""
    cdef int64_t i, lesser
    while count > MAX_SORTED_AT_ONCE:
        with nogil:
            seed, lesser = mix(seed + 1), 0
            i = seed % <uint64_t>count
            entries[0], entries[i] = entries[i], entries[0]
            for i in range(1, count):
                if compare_entries(entries + i, entries) < 0:
                    lesser += 1
                    entries[lesser], entries[i] = entries[i], entries[lesser]
            entries[0], entries[lesser] = entries[lesser], entries[0]
        sort_entries(entries, lesser, seed)
        entries, count = entries + lesser + 1, count - lesser - 1
    with nogil:
        qsort(entries, count, sizeof(KeyedRow), compare_entries)
    return PyErr_CheckSignals()
