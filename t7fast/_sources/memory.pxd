cimport cython
from libc.stdint cimport int64_t, uint8_t

from .descriptors cimport WatchedFile


cdef enum Access:
    STREAMING
    HOPPING


@cython.final
cdef class Memory:
    cdef const uint8_t* data
    cdef readonly int64_t size
    cdef int64_t dropped  # Bytes beyond `size` that are still to be released.
    cdef readonly bint mapped
    cdef uint8_t* region  # The whole mapping or allocation, which is private. NULL if borrowed.
    cdef uint8_t* allocation  # What malloc gave, if the region lies in that.
    cdef int64_t capacity  # Of such a region.
    cdef Py_buffer borrowed
    cdef bint reserved
    cdef public object watcher  # None, or called now and then with the offset that a pass has reached.
    cdef int cold_reads_left
    cdef int64_t disk_reads_before
    # For a mapping:
    cdef WatchedFile file  # None once a lease has made watching it needless.
    cdef WatchedFile leased_file  # In that case, if it is to be mapped again.
    cdef int64_t start  # In the file.
    cdef void* protection
    cdef tuple lent_with  # The strings that the protection points to. None until it is lent.
    # For a memory that is filled on demand:
    cdef readonly object origin
    cdef readonly object spill  # Lends the region or its large gaps, unless it is None.
    cdef WatchedFile open_file  # The origin's, from `start` on, if it can be read without Python.
    cdef uint8_t* filled  # For each block, whether it has been read. NULL for any other memory.
    cdef readonly int64_t filled_size
    cdef int64_t reads_done, reads_checked  # Reads of `open_file`, and those that a check has covered. Under the GIL.
    cdef int64_t first_window, cheap_gap  # The origin's.
    cdef int64_t window_size
    cdef int64_t window_end

    cdef bint hand_out(self, bint insist, int64_t spare_memory) except -1
    cdef int fill_in(self, int64_t first, int64_t count) except -1
    cdef void begin_read(self) noexcept
    cdef int end_read(self) except -1
    cdef int report(self, const uint8_t* reached) except -1
    cdef void expect(self, Access access) noexcept nogil
    cdef bint begin_scattered_read(self, const uint8_t* first, const uint8_t* last) noexcept nogil
    cdef void end_scattered_read(self) noexcept nogil
    cdef void request(self, const uint8_t* start, int64_t size) noexcept nogil
    cdef void read_in_order(self, const uint8_t* start, int64_t size) noexcept nogil
    cdef bint has(self, const uint8_t* start, int64_t size) noexcept nogil
    cdef int require(self, const uint8_t* start, int64_t size) except -1
    cdef const uint8_t* read_ahead(self, const uint8_t* start, int64_t size) except NULL
    cdef int copy_out(self, uint8_t* target, const uint8_t* start, int64_t size) except -1
    cdef bytearray staged(self, list spans)
    cdef int read_span(self, uint8_t* target, int64_t offset, int64_t size) except -1
    cdef int read_spans(self, uint8_t* target, list spans, int64_t size) except -1
