from libc.stdint cimport uint8_t

from .._base.compiler cimport assume, likely, same_bytes
from .._format.cursor cimport PlainCursor
from .._scan.directory cimport Catalog
from .scalars cimport loads_as_int
from .tallies cimport NUMBERS, Tally


cdef enum:
    MAX_FIELDS_SKIPPED = 3

cdef struct PlainFile:
    const Catalog* catalog
    const uint8_t* end  # In a dialect that is not plain it is the start, so that nothing can be read.
    int long_size


cdef const uint8_t* end_if_familiar(const PlainFile* file, const Tally* tally, const uint8_t* at) noexcept nogil


cdef inline bint is_familiar_number(const Tally* tally, double number) noexcept nogil:
    return tally.found.has_fraction or tally.found.kinds & NUMBERS and loads_as_int(number)


cdef inline Tally* pass_expected_key(PlainCursor* cursor, Tally* field) noexcept nogil:
    """The field whose key is at the cursor, if it is this one or soon follows it, as after an optional one. Or NULL."""
    cdef int skipped = 0
    while likely(field != NULL):
        assume(field.spelling.size >= 8)  # A tag, and a length or a number.
        if likely(field.spelling.size <= cursor.end - cursor.at
                  and same_bytes(cursor.at, field.spelling.data, field.spelling.size)):
            cursor.at += field.spelling.size
            return field
        field = field.next_field if skipped < MAX_FIELDS_SKIPPED else NULL
        skipped += 1
    return NULL
