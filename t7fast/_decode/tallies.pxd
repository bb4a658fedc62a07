"""What is known so far about one place in the rows of a column, and the values that have been kept there."""

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memset

from .._base.compiler cimport unlikely
from .._base.containers cimport Vector
from .._format.tokens cimport Text
from .row_reader cimport RowReader


cdef enum:
    BOOLEANS = 1
    NUMBERS = 2
    STRINGS = 4
    ELEMENTS = 8
    LISTS = 16
    TABLES = 32
    OTHERS = 64
    SCALARS = BOOLEANS | NUMBERS | STRINGS | ELEMENTS

cdef enum:
    NO_SIZE_YET = -1
    SIZES_DIFFER = -2

cdef struct Findings:
    int kinds
    bint has_empty  # An empty table or tensor, which goes with any list or table.
    bint has_lua_list
    bint is_mixed
    bint has_float
    bint has_fraction  # A number that is no int64.
    bint beyond_utf8
    int type_number  # Of the elements, or until there are any, of an empty tensor. Plus 1.
    int64_t size

cdef struct Tally:
    Findings found
    bint by_position
    int64_t number
    int64_t descendants
    Tally* parent
    Tally* item
    Tally* first_field  # As they came in the last table, which the next is likely to repeat.
    Tally* next_field
    Text key  # Of a field. Its size is -1 for a number, and -2 for the items of a list.
    double key_number
    Text spelling  # The key's whole token, as it was last written.
    # The kept values, in vectors of bytes. Blanks are added only when a later value or the end calls for them.
    int64_t count
    Vector is_missing
    Vector bounds
    Vector values


cdef inline int fill_up(RowReader reader, Vector* vector, int64_t size, uint8_t blank) except -1 nogil:
    if size > vector.size:
        reader.reserve(vector, size)
        memset(vector.items + vector.size, blank, size - vector.size)
        vector.size = size
    return 0


cdef inline uint8_t* append(RowReader reader, Vector* vector, int64_t size) except NULL nogil:
    if unlikely(vector.size + size >= vector.capacity):
        reader.reserve(vector, vector.size + size + 1)
    vector.size += size
    return <uint8_t*>vector.items + vector.size - size


cdef inline int skip_to(RowReader reader, Tally* tally, int64_t slot) except -1 nogil:
    """The slots that were left out before this one are missing values."""
    if slot > tally.count:
        fill_up(reader, &tally.is_missing, tally.count, False)
        fill_up(reader, &tally.is_missing, slot, True)
        tally.count = slot
    return 0


cdef inline uint8_t* new_value(RowReader reader, Tally* tally, int64_t slot, int width) except NULL nogil:
    if unlikely(tally.values.size != slot * width):
        fill_up(reader, &tally.values, slot * width, 0)
    return append(reader, &tally.values, width)


cdef inline int64_t extend_bounds(RowReader reader, Tally* tally, int64_t slot) except -1 nogil:
    """Leave the slots before this one empty unless they have ends. Returns where this one starts."""
    if unlikely(tally.bounds.size == 0):
        (<int64_t*>append(reader, &tally.bounds, 8))[0] = 0
    cdef int64_t start = (<int64_t*>(tally.bounds.items + tally.bounds.size - 8))[0]
    while unlikely(tally.bounds.size <= slot * 8):
        (<int64_t*>append(reader, &tally.bounds, 8))[0] = start
    return start


cdef inline int64_t new_bounds(RowReader reader, Tally* tally, int64_t slot, int64_t size) except -1 nogil:
    cdef int64_t start = extend_bounds(reader, tally, slot)
    (<int64_t*>append(reader, &tally.bounds, 8))[0] = start + size
    return start


cdef inline void note_size(Tally* tally, int64_t size) noexcept nogil:
    if unlikely(tally.found.size != size):
        tally.found.size = size if tally.found.size == NO_SIZE_YET else SIZES_DIFFER
