cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t

from .._format.tokens cimport Text, View


@cython.final
cdef class Emitter:
    cdef object write
    cdef readonly bint ascii
    cdef readonly int long_size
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
    cdef int write_storage_header(self, Text version, Text name, int64_t count, int width) except -1
    cdef int put_array(self, cnp.ndarray array, bint is_long) except -1
    cdef int put_chunk(self, cnp.ndarray chunk) except -1


cdef inline Text text_of(bytes data) noexcept:
    """Borrows from `data`."""
    return Text(<const uint8_t*><const char*>data, len(data))
