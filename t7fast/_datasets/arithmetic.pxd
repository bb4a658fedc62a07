cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t


cdef struct Batch:  # Consecutive, aligned numbers of one of TYPES.
    const void* data
    int64_t count
    char kind  # As in a dtype.
    int width
    const void* upcoming  # As many bytes that will be needed next, or the numbers themselves.


@cython.final
cdef class Scales:
    cdef cnp.ndarray pairs
    cdef const double* numbers
    cdef int64_t channels
    cdef bint as_doubles

    cdef cnp.ndarray new_result(self, int rank, cnp.npy_intp* shape)
    cdef void normalize(self, void* target, const Batch* batch, int64_t rows) noexcept nogil
