cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t


@cython.final
cdef class Placement:
    cdef cnp.ndarray array
    cdef cnp.ndarray storage
    cdef int64_t offset
    cdef tuple strides
    cdef size_t start
    cdef size_t end


cdef dict place_arrays(list arrays)


cdef inline bint is_compact(cnp.ndarray array) noexcept:
    """Whether it is an ordinary array that is all of its span, with strides that Torch7 can hold."""
    cdef int axis
    if not cnp.PyArray_CheckExact(array) or not cnp.PyArray_IS_C_CONTIGUOUS(array):
        return False
    for axis in range(cnp.PyArray_NDIM(array)):
        if cnp.PyArray_DIM(array, axis) == 1 and (cnp.PyArray_STRIDE(array, axis) <= 0
                                                  or cnp.PyArray_STRIDE(array, axis) % cnp.PyArray_ITEMSIZE(array)):
            return False
    return True
