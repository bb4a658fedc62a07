cimport cython
from libc.stdint cimport int64_t, intptr_t, uint8_t


cdef enum Access:
    STREAMING
    HOPPING


@cython.final
cdef class Memory:
    cdef const uint8_t* data
    cdef readonly int64_t size
    cdef readonly bint mapped
    cdef uint8_t* region  # The whole mapping or allocation, which is private and writable. NULL if borrowed.
    cdef int64_t capacity  # Of a region that was allocated.
    cdef Py_buffer borrowed
    cdef object file  # Open only while arrays are to be copied out of the mapping.
    cdef intptr_t handle
    cdef int cold_reads_left
    cdef int64_t disk_reads_before

    cdef void expect(self, Access access) noexcept nogil
    cdef bint begin_scattered_read(self, const uint8_t* first, const uint8_t* last) noexcept nogil
    cdef void end_scattered_read(self) noexcept nogil
    cdef void request(self, const uint8_t* start, int64_t size) noexcept nogil
    cdef int64_t copy_out(self, uint8_t* target, const uint8_t* start, int64_t size) except -1
