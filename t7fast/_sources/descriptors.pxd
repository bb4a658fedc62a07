cimport cython
from libc.stdint cimport int64_t, intptr_t, uint8_t

from .._base.platform cimport T7Stamp


@cython.final
cdef class WatchedFile:
    cdef int descriptor  # -1 if it has been given up, and the path stands in.
    cdef object label
    cdef object path
    cdef bint is_private
    cdef bint is_borrowed
    cdef readonly bint is_entry  # Of the cache: it may be removed at any time, but only damage writes to it.
    cdef T7Stamp seen  # At the last look that found it unchanged.
    cdef int64_t change_time  # When it was opened.
    cdef bint was_moved
    cdef str change

    cdef int require_unchanged(self) except -1
    cdef int mark_as_changed(self) except -1
    cdef str find_change(self)
    cdef int open_again(self) except -1
    cdef int read(self, uint8_t* target, int64_t size, int64_t offset) except -1


cdef intptr_t native_handle(int descriptor) except? -1
