cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t

from .._format.cursor cimport Cursor
from .._format.elements cimport Conversion
from .._format.tokens cimport Run
from .._scan.directory cimport Directory, Record


cdef class Arrays:
    cdef readonly Directory directory
    cdef bint zero_copy
    cdef int long_width
    cdef dict decoded
    cdef dict parsed
    cdef int64_t min_parsed_count

    cdef Conversion conversion_for(self, const Run* run) noexcept nogil
    cdef int type_number(self, const Run* run) noexcept nogil
    cdef object tensor(self, Cursor* cursor, const Record* record)
    cdef object any_tensor(self, Cursor* cursor, const Record* record)
    cdef object storage(self, Cursor* cursor, int64_t number, type kind)
    cdef bint is_kept(self, int64_t number, const Run* run) noexcept
    cdef cnp.ndarray storage_elements(self, int64_t number, const Run* run)
    cdef cnp.ndarray decode(self, const Run* run, type kind, int rank, cnp.npy_intp* shape, cnp.npy_intp* strides)
    cdef object too_wide(self, const uint8_t* at, int64_t value)
