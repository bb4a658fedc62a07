"""A position in the file: the only bounds check, and the only reader of each dialect's primitives.

A reader returns whether it succeeded. One that fails leaves the reason in `cursor.fault`; `what` is the phrase
that the error message will use for the thing being read.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from .compiler cimport likely, load32, load64, swap64, unlikely
from .elements cimport load_integer
from .numerals cimport is_separator, parse_double, parse_integer


cdef enum FaultKind:  # In the order of FAULT_KINDS in directory.pyx.
    RAISED  # A Python exception is pending.
    NO_MEMORY
    TRUNCATED  # `found` items of `bound` bytes each are needed.
    UNEXPECTED_VALUE  # The integer `found` is not `what`.
    UNEXPECTED_TEXT  # The bytes at the offset are not `what`.
    OUTSIDE_STORAGE  # A tensor reaches element `found` of a storage of `bound`.
    OVER_LIMIT  # `what` exceeds `bound`.
    TOO_OLD
    CHANGED

cdef struct Fault:
    FaultKind kind
    const uint8_t* at
    const char* what
    int64_t found
    int64_t bound

cdef struct Dialect:
    bint plain  # Binary, in native order, with 4-byte ints: the path that is kept shortest.
    bint ascii
    bint swap
    bint needs_last_line_end
    int int_size
    int long_size
    int generator_size

cdef struct Cursor:
    const uint8_t* at
    const uint8_t* end
    Dialect dialect
    Fault fault


cdef inline bint fail(
    Cursor* cursor, FaultKind kind, const uint8_t* at, const char* what, int64_t found, int64_t bound
) noexcept nogil:
    cursor.fault = Fault(kind, at, what, found, bound)
    return False


cdef inline bint unexpected(Cursor* cursor, const uint8_t* at, const char* what, int64_t found) noexcept nogil:
    return fail(cursor, UNEXPECTED_VALUE, at, what, found, 0)


cdef inline const uint8_t* take(Cursor* cursor, int64_t count, const char* what) noexcept nogil:
    """The next `count` bytes, or NULL. As unsigned, a negative count fails the same test."""
    cdef const uint8_t* start = cursor.at
    if unlikely(<uint64_t>count > <uint64_t>(cursor.end - start)):
        fail(cursor, TRUNCATED, start, what, count, 1)
        return NULL
    cursor.at = start + count
    return start


cdef inline void skip_separators(Cursor* cursor) noexcept nogil:
    while cursor.at < cursor.end and is_separator(cursor.at[0]):
        cursor.at += 1


cdef inline bint bad_number(Cursor* cursor, const char* what) noexcept nogil:
    """A word that runs into the end of the file was cut off, even if it reads as a number."""
    cdef const uint8_t* at = cursor.at
    while at < cursor.end and at[0] > 32:
        at += 1
    if at == cursor.end:
        return fail(cursor, TRUNCATED, cursor.at, what, max(at - cursor.at + 1, 2), 1)
    return fail(cursor, UNEXPECTED_TEXT, cursor.at, what, 0, 0)


cdef inline bint end_number(Cursor* cursor, const uint8_t* after, const char* what) noexcept nogil:
    """Move past a parsed number and at most one line end, since raw bytes may begin with another."""
    if after == NULL or after >= cursor.end or not is_separator(after[0]):
        return bad_number(cursor, what)
    while after < cursor.end and (after[0] == c' ' or after[0] == c'\t'):
        after += 1
    cursor.at = after + (after < cursor.end and after[0] == c'\n')
    return True


cdef inline bint read_integer(Cursor* cursor, int width, int64_t* value, const char* what) noexcept nogil:
    cdef const uint8_t* at
    if cursor.dialect.ascii:
        skip_separators(cursor)
        at = parse_integer(cursor.at, cursor.end, value)
        if at != NULL and width == 4 and value[0] != <int32_t>value[0]:
            at = NULL
        return end_number(cursor, at, what)
    at = take(cursor, width, what)
    if at != NULL:
        value[0] = load_integer(at, width, cursor.dialect.swap)
    return at != NULL


cdef inline bint read_int(Cursor* cursor, int64_t* value, const char* what) noexcept nogil:
    if unlikely(not cursor.dialect.plain):
        return read_integer(cursor, cursor.dialect.int_size, value, what)
    cdef const uint8_t* at = take(cursor, 4, what)
    if likely(at != NULL):
        value[0] = <int32_t>load32(at)
    return at != NULL


cdef inline bint read_long(Cursor* cursor, int64_t* value, const char* what) noexcept nogil:
    if unlikely(not cursor.dialect.plain):
        return read_integer(cursor, cursor.dialect.long_size, value, what)
    cdef const uint8_t* at = take(cursor, cursor.dialect.long_size, what)
    if likely(at != NULL):
        value[0] = load_integer(at, cursor.dialect.long_size, False)
    return at != NULL


cdef inline bint read_double(Cursor* cursor, double* value, const char* what) noexcept nogil:
    if unlikely(cursor.dialect.ascii):
        skip_separators(cursor)
        return end_number(cursor, parse_double(cursor.at, cursor.end, value), what)
    cdef const uint8_t* at = take(cursor, 8, what)
    if unlikely(at == NULL):
        return False
    cdef uint64_t bits = swap64(load64(at)) if unlikely(cursor.dialect.swap) else load64(at)
    memcpy(value, &bits, 8)
    return True


cdef inline bint end_raw(Cursor* cursor) noexcept nogil:
    """Torch7 does not insist on this line end, but it is what catches raw bytes that an editor has altered."""
    if cursor.at == cursor.end and not cursor.dialect.needs_last_line_end:
        return True
    cdef const uint8_t* at = take(cursor, 1, "a line end")
    if at == NULL:
        return False
    return at[0] == c'\n' or fail(cursor, UNEXPECTED_TEXT, at, "a line end after raw bytes", 0, 0)


cdef inline const uint8_t* read_raw(Cursor* cursor, int64_t count, const char* what) noexcept nogil:
    """Bytes that every dialect stores as they are, or NULL."""
    cdef const uint8_t* start = take(cursor, count, what)
    if unlikely(cursor.dialect.ascii) and start != NULL and count > 0 and not end_raw(cursor):
        return NULL
    return start
