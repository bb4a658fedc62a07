"""The loops of a Schema over rows, fields and items.

A value is *familiar* if it changes nothing that is known of its place. In the plain dialects these loops keep such
values themselves, and hand all others to the general path in `schema.pyx`.
"""

cimport numpy as cnp
from libc.stdint cimport INT64_MAX, int64_t, uint8_t

from .._base.compiler cimport assume, likely, load32, unlikely
from .._decode.arrays cimport locate_whole
from .._decode.navigate cimport ROWS_PER_SIGNAL_CHECK
from .._decode.scalars cimport loads_as_int
from .._decode.strided cimport MAX_PART_BYTES
from .._format.cursor cimport PlainCursor, look_ahead, take
from .._format.elements cimport TENSOR
from .._format.tokens cimport (
    BOOLEAN_TAG,
    MAX_RANK,
    NIL_TAG,
    NUMBER_SIZE,
    NUMBER_TAG,
    STRING_TAG,
    Run,
    Text,
    Token,
    View,
    is_number,
    number_at,
    read_object_token,
    read_scalar,
)
from .._scan.object_index cimport Record, contiguous_count, pass_object, record_of
from .builders cimport (
    BOOLEANS,
    ELEMENTS,
    NUMBERS,
    STRINGS,
    TABLES,
    FieldBuilder,
    append,
    append_copy,
    fill_up,
    keep_lists,
    keep_string,
    note_size,
    note_string,
    skip_to,
    store_number,
)
from .rows cimport RowReader, begin_row, spend

__all__ = ["FastPath"]

cdef extern from "inlining.h":
    pass


cdef class FastPath(RowReader):
    def __cinit__(self, *args):
        self.plain.catalog, self.plain.long_size = self.catalog, self.cursor.dialect.long_size
        self.plain.end = self.cursor.end if self.cursor.dialect.plain else self.catalog.base

    cdef int64_t add_rows(
        self, const int64_t* offsets, int64_t first, int64_t row, int64_t last, int64_t budget
    ) except -1:
        """Those from `row` to `last`, or until `budget` is spent. Slots count from `first`. Returns the next row."""
        cdef int64_t stop, pause, offset, most_spent = budget or INT64_MAX
        cdef FieldBuilder* root = self.builders[0]
        cdef PlainCursor cursor = PlainCursor(NULL, self.plain.end, 8)
        while row < last and self.spent < most_spent:
            stop = min(row + ROWS_PER_SIGNAL_CHECK, last)
            pause = min(self.spent + MAX_PART_BYTES, most_spent)
            with nogil:
                while row < stop and self.spent < pause:
                    offset = offsets[row]
                    if unlikely(offset < 0):
                        begin_row(self, row, 0)
                        self.add_missing(root, NULL)
                    else:
                        begin_row(self, row, offset)
                        cursor.at = self.cursor.at
                        if likely(self.keeping):
                            add_item(self, &cursor, root, row - first)
                        else:
                            self.add(root, no_slot())
                    row += 1
            self.object_index.memory.report(self.cursor.at)
        return row

    cdef int add_entries(
        self, FieldBuilder* place, int64_t slot, const uint8_t* at, int64_t count, const uint8_t* start
    ) except -1 nogil:
        return add_fields(self, place, slot, at, count, start)

    cdef int add_items(
        self, FieldBuilder* item, int64_t slot, const uint8_t* at, int64_t count, int key_size
    ) except -1 nogil:
        """Those of a list that is in order, in a plain dialect."""
        return add_each(self, item, slot, at, count, key_size)

    cdef int add(self, FieldBuilder* place, int64_t slot) except -1 nogil:
        with gil:
            raise NotImplementedError

    cdef int add_missing(self, FieldBuilder* place, const uint8_t* start) except -1 nogil:
        with gil:
            raise NotImplementedError

    cdef FieldBuilder* add_entry(
        self, FieldBuilder* place, int64_t slot, FieldBuilder* field, int64_t vec_key, const uint8_t* start
    ) except? NULL nogil:
        with gil:
            raise NotImplementedError


# A call costs as much as a scalar. So scalars, and rows and items that are tables, are added inline.

cdef inline int add_each(
    FastPath schema, FieldBuilder* item, int64_t slot, const uint8_t* at, int64_t count, int key_size
) except -1 nogil:
    cdef PlainCursor cursor = PlainCursor(at, schema.plain.end, 8)
    for slot in range(slot, slot + count):
        if unlikely(take(&cursor, key_size, "") == NULL):
            return schema.raise_changed()
        add_item(schema, &cursor, item, slot)
    return 0


cdef inline int add_item(FastPath schema, PlainCursor* cursor, FieldBuilder* place, int64_t slot) except -1 nogil:
    """Add the row or item at the cursor, and move past it."""
    if not place.found.kinds & TABLES:
        return add_value(schema, cursor, place, slot)
    cdef const uint8_t* start = cursor.at
    cdef const Record* record = pass_record(schema, cursor)
    cdef Entries entries
    if unlikely(slot != place.count or record == NULL
                or open_table(&schema.plain, place, record, &entries) != AS_FIELDS):
        cursor.at = add_by_call(schema, start, place, slot)
        return 0
    schema.ancestors[place.depth] = entries.table
    place.count = slot + 1
    return add_fields(schema, place, slot, entries.at, entries.count, start)


cdef inline int add_fields(
    FastPath schema, FieldBuilder* place, int64_t slot, const uint8_t* at, int64_t count, const uint8_t* start
) except -1 nogil:
    cdef FieldBuilder** expected = &place.first_field
    cdef FieldBuilder* field
    cdef PlainCursor cursor = PlainCursor(at, schema.plain.end, 8)
    begin_table(schema, place)
    while count:
        count -= 1
        field = expected[0]
        if unlikely(field == NULL or not is_at_key(field, &cursor)):
            field = field_by_spelling(&schema.plain, place, &cursor)
            if unlikely(field == NULL):
                schema.cursor.at = cursor.at
                field = schema.add_entry(place, slot, expected[0], 0, start)
                cursor.at = schema.cursor.at
                if field != NULL:
                    expected[0], expected = field, &field.next_field
                continue
            expected[0] = field
        expected = &field.next_field
        cursor.at += field.spelling.size
        add_value(schema, &cursor, field, slot)
    return 0


cdef inline int add_value(FastPath schema, PlainCursor* cursor, FieldBuilder* place, int64_t slot) except -1 nogil:
    """Add the value at the cursor, and move past it."""
    cdef const uint8_t* start = cursor.at
    if likely(slot == place.count and keep_scalar(schema, cursor, place, slot)):
        return 0
    if schema.keeping:
        cursor.at = add_by_call(schema, start, place, slot)
    elif not pass_scalar(cursor, place):
        cursor.at = add_slowly(schema, start, place, slot)
    return 0


cdef const uint8_t* add_by_call(
    FastPath schema, const uint8_t* at, FieldBuilder* place, int64_t slot
) except NULL nogil:
    """Returns the value's end."""
    cdef PlainCursor cursor = PlainCursor(at, schema.plain.end, 8)
    cdef const Record* record
    if likely(slot == place.count) or slot > place.count and leave_out(schema, place, slot, at):
        if likely((record := pass_record(schema, &cursor)) != NULL):
            if likely(keep_object(schema, place, slot, record, at)):
                place.count = slot + 1
                return cursor.at
        else:
            cursor.at = at
            if keep_scalar(schema, &cursor, place, slot):
                return cursor.at
    return add_slowly(schema, at, place, slot)


cdef const uint8_t* add_slowly(FastPath schema, const uint8_t* at, FieldBuilder* place, int64_t slot) except NULL nogil:
    """Returns the value's end."""
    schema.cursor.at = at
    schema.add(place, slot)
    return schema.cursor.at


cdef int leave_out(FastPath schema, FieldBuilder* place, int64_t slot, const uint8_t* at) except -1 nogil:
    """Give a place blanks up to this slot, unless its value at `at` is missing too. Returns whether it has."""
    if not schema.keeping or schema.plain.end - at < 4 or load32(at) == NIL_TAG:
        return False
    skip_to(schema, place, slot)
    if place.found.kinds == NUMBERS or place.found.kinds == BOOLEANS:
        fill_up(schema, &place.values, slot * (8 if place.found.kinds == NUMBERS else 1), 0)
    return True


cdef inline const Record* pass_record(FastPath schema, PlainCursor* cursor) noexcept nogil:
    """That of the table or Torch object at the cursor, or NULL."""
    cdef Token token
    cdef int64_t number
    if unlikely(not read_object_token(cursor, &token) or (number := pass_object(schema.catalog, cursor, &token)) < 0):
        return NULL
    look_ahead(cursor)
    cdef const Record* record = record_of(schema.catalog, number)
    assume(record != NULL)
    return record


cdef inline int keep_scalar(FastPath schema, PlainCursor* cursor, FieldBuilder* place, int64_t slot) except -1 nogil:
    """Returns whether it has kept the value at the cursor. The place must be filled up to `slot`."""
    cdef Token token
    cdef bint has_fraction
    token.number, token.integer, token.text = 0, 0, Text(NULL, 0)  # Or GCC warns that they may be unset.
    if unlikely(not read_scalar(cursor, &token)):
        return False
    if token.tag == NUMBER_TAG:
        if unlikely(not is_familiar_number(place, token.number)):
            return False
        has_fraction = place.found.has_fraction
        store_number(append(schema, &place.values, 8), token.number, has_fraction)
    elif token.tag == STRING_TAG and likely(place.found.kinds & STRINGS):
        keep_string(schema, place, slot, token.text)
    elif token.tag == BOOLEAN_TAG and likely(place.found.kinds & BOOLEANS):
        append(schema, &place.values, 1)[0] = token.integer == 1
    else:
        return False
    place.count = slot + 1
    return True


cdef inline bint pass_scalar(PlainCursor* cursor, FieldBuilder* place) noexcept nogil:
    """`keep_scalar` for a survey, which keeps nothing."""
    cdef Token token
    token.number, token.integer, token.text = 0, 0, Text(NULL, 0)
    if unlikely(not read_scalar(cursor, &token)):
        return False
    if token.tag == NUMBER_TAG:
        return is_familiar_number(place, token.number)
    if token.tag == STRING_TAG and likely(place.found.kinds & STRINGS):
        note_string(place, token.text)
        return True
    return token.tag == BOOLEAN_TAG and place.found.kinds & BOOLEANS != 0


cdef inline int keep_object(
    FastPath schema, FieldBuilder* place, int64_t slot, const Record* record, const uint8_t* start
) except -1 nogil:
    if record.kind == TENSOR:
        return keep_tensor(schema, place, slot, record)
    cdef Entries entries
    cdef TableRole role = open_table(&schema.plain, place, record, &entries)
    if unlikely(role == UNFAMILIAR):
        return False
    schema.ancestors[place.depth] = entries.table
    if role == AS_FIELDS:
        FastPath.add_entries(schema, place, slot, entries.at, entries.count, start)
        return True
    slot = begin_list(schema, place, slot, entries.count)
    if unlikely(place.item == NULL):
        return True
    if not (place.item.found.kinds == NUMBERS and keep_numbers(schema, place.item, slot, &entries)):
        add_each(schema, place.item, slot, entries.at, entries.count, entries.key_size)
    return True


cdef inline int keep_numbers(FastPath schema, FieldBuilder* item, int64_t slot, const Entries* entries) except -1 nogil:
    """`add_each` for a list of familiar numbers. For any other it keeps nothing, and returns False."""
    cdef int64_t i, count = entries.count, step = entries.key_size + NUMBER_SIZE
    if unlikely(slot != item.count or count * step > schema.plain.end - entries.at):
        return False
    cdef int64_t* kept = <int64_t*>append(schema, &item.values, 8 * count)
    cdef bint has_fraction = item.found.has_fraction
    cdef const uint8_t* at = entries.at + entries.key_size
    cdef double number
    for i in range(count):
        number = number_at(at)
        if unlikely(not (is_number(at) and (has_fraction or loads_as_int(number)))):
            item.values.size -= 8 * count
            return False
        store_number(kept + i, number, has_fraction)
        at += step
    item.count = slot + count
    return True


cdef int keep_tensor(FastPath schema, FieldBuilder* place, int64_t slot, const Record* record) except -1 nogil:
    """Keep a tensor whose elements need neither converting nor reordering. Returns False for any other."""
    cdef cnp.npy_intp[MAX_RANK] shape
    cdef Run run
    cdef int rank = locate_whole(schema.arrays, record, shape, &run)
    if unlikely(rank == 0):
        return run.width and keep_view(schema, place, slot, record)
    if likely(rank == 1):  # A constant lets the compiler drop the loops over axes.
        return keep_elements(schema, place, slot, 1, shape, &run)
    return keep_elements(schema, place, slot, rank, shape, &run)


cdef int keep_view(FastPath schema, FieldBuilder* place, int64_t slot, const Record* record) except -1 nogil:
    cdef cnp.npy_intp[MAX_RANK] shape
    cdef View view
    cdef Run run
    cdef int axis
    schema.object_index.locate_tensor(&schema.cursor, record, &view, &run)
    run.count = contiguous_count(&view)
    if run.count == 0:
        return False
    run.data += view.offset * run.width
    for axis in range(view.rank):
        shape[axis] = view.sizes[axis]
    return keep_elements(schema, place, slot, view.rank, shape, &run)


cdef inline int keep_elements(
    FastPath schema, FieldBuilder* place, int64_t slot, int rank, const cnp.npy_intp* shape, const Run* run
) except -1 nogil:
    cdef FieldBuilder* leaf = place
    cdef int64_t _, axis, count = 1, size = run.count * run.width
    for _ in range(rank):
        leaf = leaf.item
        if unlikely(leaf == NULL):
            return False
    if unlikely(leaf.found.kinds != ELEMENTS or leaf.found.element != run.element
                or schema.object_index.memory.filled != NULL and not schema.object_index.memory.has(run.data, size)):
        return False
    for axis in range(rank):
        note_size(place, shape[axis])
        slot = keep_lists(schema, place, slot, count, shape[axis])
        place, count = place.item, count * shape[axis]
    spend(schema, size)
    fill_up(schema, &leaf.values, slot * run.width, 0)
    append_copy(schema, &leaf.values, run.data, size)
    return True
