cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from .._base.compiler cimport likely, unlikely
from .._format.tokens cimport NUMBER_TAG, STRING_TAG, Text, View


cdef enum:
    BUFFER_SIZE = 256 * 1024


@cython.final
cdef class Emitter:
    cdef object write
    cdef readonly bint ascii
    cdef readonly int long_size
    cdef bint align
    cdef uint8_t* buffer
    cdef int64_t used
    cdef int64_t flushed
    cdef bint line_is_open
    cdef bint widens_halves  # While set, `put_array` writes halves as floats.

    cpdef flush(self)
    cdef uint8_t* room(self, int64_t size) except NULL
    cdef int put_bytes(self, const void* data, int64_t size) except -1
    cdef int end_line(self) except -1
    cdef int put_integer(self, int64_t value, int width) except -1
    cdef int put_real(self, double value, int digits) except -1
    cdef int write_int(self, int64_t value) except -1
    cdef int write_long(self, int64_t value) except -1
    cdef int write_double(self, double value) except -1
    cdef int write_raw(self, const void* data, int64_t size) except -1
    cdef int write_text(self, Text text) except -1
    cdef int write_counts(self, const int64_t* counts, int64_t rank) except -1
    cdef int write_view(self, const View* view) except -1
    cdef int write_version(self, Text version, int64_t padding) except -1
    cdef int write_storage_header(self, Text version, Text name, int64_t count, int width) except -1
    cdef int put_array(self, cnp.ndarray array, bint is_long) except -1
    cdef int put_chunk(self, cnp.ndarray chunk) except -1


cdef inline Text text_of(bytes data) noexcept:
    """Borrows from `data`."""
    return Text(<const uint8_t*><const char*>data, len(data))


# Whole tokens, which in binary need one check for room and no call.

cdef inline uint8_t* binary_room(Emitter emitter, int64_t size) noexcept:
    """NULL if the token has to be written call by call."""
    if unlikely(emitter.ascii or size > BUFFER_SIZE - emitter.used):
        return NULL
    emitter.used += size
    return emitter.buffer + emitter.used - size


cdef inline void store32(uint8_t* at, int32_t value) noexcept:
    memcpy(at, &value, 4)


cdef inline void store_number(uint8_t* at, double value) noexcept:
    store32(at, NUMBER_TAG)
    memcpy(at + 4, &value, 8)


cdef inline void store_string(uint8_t* at, Text text) noexcept:
    cdef int64_t size = text.size
    store32(at, STRING_TAG)
    store32(at + 4, <int32_t>size)
    at += 8
    if size > 16:
        memcpy(at, text.data, size)
    elif size >= 8:  # Constant sizes need no call, and the two parts may overlap.
        memcpy(at, text.data, 8)
        memcpy(at + size - 8, text.data + size - 8, 8)
    elif size >= 4:
        memcpy(at, text.data, 4)
        memcpy(at + size - 4, text.data + size - 4, 4)
    elif size:
        at[0], at[size >> 1], at[size - 1] = text.data[0], text.data[size >> 1], text.data[size - 1]


cdef inline int write_size(Emitter emitter, int64_t size) except -1:
    cdef uint8_t* at = binary_room(emitter, 4) if likely(size == <int32_t>size) else NULL
    if unlikely(at == NULL):
        return emitter.write_int(size)
    store32(at, <int32_t>size)
    return 0


cdef inline int write_pair(Emitter emitter, int tag, int64_t value) except -1:
    cdef uint8_t* at = binary_room(emitter, 8) if likely(value == <int32_t>value) else NULL
    if unlikely(at == NULL):
        emitter.write_int(tag)
        return emitter.write_int(value)
    store32(at, tag)
    store32(at + 4, <int32_t>value)
    return 0


cdef inline int write_number(Emitter emitter, double value) except -1:
    cdef uint8_t* at = binary_room(emitter, 12)
    if unlikely(at == NULL):
        emitter.write_int(NUMBER_TAG)
        return emitter.write_double(value)
    store_number(at, value)
    return 0


cdef inline int write_string(Emitter emitter, Text text) except -1:
    cdef uint8_t* at = binary_room(emitter, 8 + text.size)
    if unlikely(at == NULL):
        emitter.write_int(STRING_TAG)
        return emitter.write_text(text)
    store_string(at, text)
    return 0
