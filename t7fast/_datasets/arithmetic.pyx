"""Converts the numbers of a whole batch in one pass, without the GIL."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t

from .._base.compiler cimport prefetch

import numpy

__all__ = ["TYPES", "BadNumber", "Scales", "as_integers", "normalized"]

cdef extern from "bytes_to_floats.h" nogil:
    int64_t t7_scale_byte_lines(float*, const uint8_t*, int64_t count, float mean, float factor, size_t upcoming)

cnp.import_array()

ctypedef fused Number:
    uint8_t
    int8_t
    int16_t
    int32_t
    int64_t
    float
    double

ctypedef fused Real:
    float
    double

TYPES = frozenset(map(numpy.dtype, ["u1", "i1", "i2", "i4", "i8", "f4", "f8"]))


class BadNumber(Exception):
    """Its argument is the number's position in the flattened batch."""


def as_integers(cnp.ndarray batch not None, int64_t shift, int64_t low, int64_t high):
    """`batch - shift` as int64. Each number must be whole, and from `low` to `high` before the shift."""
    cdef Batch source = numbers_in(batch)
    cdef cnp.ndarray result = cnp.PyArray_EMPTY(cnp.PyArray_NDIM(batch), cnp.PyArray_DIMS(batch), cnp.NPY_INT64, 0)
    cdef int64_t* target = <int64_t*>cnp.PyArray_DATA(result)
    cdef int64_t done
    with nogil:
        if source.kind == b"u":
            done = shift_each(target, <const uint8_t*>source.data, source.count, shift, low, high)
        elif source.kind == b"f" and source.width == 4:
            done = shift_each(target, <const float*>source.data, source.count, shift, low, high)
        elif source.kind == b"f":
            done = shift_each(target, <const double*>source.data, source.count, shift, low, high)
        elif source.width == 1:
            done = shift_each(target, <const int8_t*>source.data, source.count, shift, low, high)
        elif source.width == 2:
            done = shift_each(target, <const int16_t*>source.data, source.count, shift, low, high)
        elif source.width == 4:
            done = shift_each(target, <const int32_t*>source.data, source.count, shift, low, high)
        else:
            done = shift_each(target, <const int64_t*>source.data, source.count, shift, low, high)
    if done < source.count:
        raise BadNumber(done)
    return result


def normalized(cnp.ndarray batch not None, Scales scales not None):
    cdef Batch source = numbers_in(batch)
    cdef cnp.ndarray result = scales.new_result(cnp.PyArray_NDIM(batch), cnp.PyArray_DIMS(batch))
    cdef int64_t rows = len(batch)
    with nogil:
        scales.normalize(cnp.PyArray_DATA(result), &source, rows)
    return result


@cython.final
cdef class Scales:
    """`(x - mean) / std` as floats or doubles."""

    def __cinit__(self, pairs, bint as_doubles):
        """`pairs` has a (mean, std) for each entry of a sample's first axis, or one for all."""
        self.pairs, self.as_doubles = numpy.array(pairs, numpy.float64).reshape(-1, 2), as_doubles
        self.channels, self.numbers = len(self.pairs), <const double*>cnp.PyArray_DATA(self.pairs)

    def __reduce__(self):
        return Scales, (self.pairs, self.as_doubles)

    def __len__(self):
        return self.channels

    cdef cnp.ndarray new_result(self, int rank, cnp.npy_intp* shape):
        if self.channels != 1 and (rank < 2 or shape[1] != self.channels):
            raise ValueError("the scales do not fit the batch")
        return cnp.PyArray_EMPTY(rank, shape, cnp.NPY_FLOAT64 if self.as_doubles else cnp.NPY_FLOAT32, 0)

    cdef void normalize(self, void* target, const Batch* batch, int64_t rows) noexcept nogil:
        cdef int64_t runs = 1 if self.channels == 1 else rows * self.channels
        if self.as_doubles:
            normalize_runs(<double*>target, batch, runs, self.numbers, self.channels)
        else:
            normalize_runs(<float*>target, batch, runs, self.numbers, self.channels)


cdef Batch numbers_in(cnp.ndarray array) except *:
    cdef cnp.dtype dtype = array.dtype
    cdef int width = cnp.PyArray_ITEMSIZE(array)
    cdef bint is_known = width == 1 if dtype.kind == b"u" else width in (4, 8) if dtype.kind == b"f" else False
    is_known |= dtype.kind == b"i"
    if not (is_known and cnp.PyArray_ISCARRAY_RO(array)):
        raise TypeError("numbers are a contiguous, aligned array of one of TYPES")
    return Batch(cnp.PyArray_DATA(array), cnp.PyArray_SIZE(array), dtype.kind, width, cnp.PyArray_DATA(array))


cdef int64_t shift_each(
    int64_t* target, const Number* source, int64_t count, int64_t shift, int64_t low, int64_t high
) noexcept nogil:
    """Returns how many were done before one that does not fit."""
    cdef int64_t i, whole
    cdef Number least, most
    if Number is float or Number is double:
        for i in range(count):
            if not -(2.0**63) <= source[i] < 2.0**63:
                return i
            whole = <int64_t>source[i]
            if <Number>whole != source[i] or not low <= whole <= high:
                return i
            target[i] = whole - shift
        return count
    else:
        # Two loops without a branch, which the compiler turns into vector instructions.
        least = most = source[0] if count else 0
        for i in range(count):
            least, most = min(least, source[i]), max(most, source[i])
        for i in range(count if least < low or most > high else 0):
            if not low <= source[i] <= high:
                return i
        for i in range(count):
            target[i] = source[i] - shift
        return count


cdef void normalize_runs(
    Real* target, const Batch* batch, int64_t runs, const double* scales, int64_t channels
) noexcept nogil:
    cdef int64_t run, size = batch.count // max(runs, 1)
    cdef const char* source = <const char*>batch.data
    cdef size_t upcoming = <size_t>batch.upcoming
    cdef double mean, std
    for run in range(runs):
        mean, std = scales[2 * (run % channels)], scales[2 * (run % channels) + 1]
        if batch.kind == b"u":
            scale_each(target, <const uint8_t*>source, size, mean, std, upcoming)
        elif batch.kind == b"f" and batch.width == 4:
            scale_each(target, <const float*>source, size, mean, std, upcoming)
        elif batch.kind == b"f":
            scale_each(target, <const double*>source, size, mean, std, upcoming)
        elif batch.width == 1:
            scale_each(target, <const int8_t*>source, size, mean, std, upcoming)
        elif batch.width == 2:
            scale_each(target, <const int16_t*>source, size, mean, std, upcoming)
        elif batch.width == 4:
            scale_each(target, <const int32_t*>source, size, mean, std, upcoming)
        else:
            scale_each(target, <const int64_t*>source, size, mean, std, upcoming)
        target += size
        source += size * batch.width
        upcoming += size * batch.width


cdef inline void scale_each(
    Real* target, const Number* source, int64_t count, double mean, double std, size_t upcoming
) noexcept nogil:
    """Asking for one upcoming line at a time hides the wait for it. Asked for many at once, the processor stalls."""
    cdef int64_t done = 0, line = 64 // sizeof(Number)
    if Real is float and Number is uint8_t:
        done = t7_scale_byte_lines(target, source, count, <float>mean, <float>(1 / std), upcoming)
    while done + line <= count:
        prefetch(<const void*>(upcoming + done * sizeof(Number)))
        scale_some(target + done, source + done, line, mean, std)
        done += line
    scale_some(target + done, source + done, count - done, mean, std)


cdef inline void scale_some(Real* target, const Number* source, int64_t count, double mean, double std) noexcept nogil:
    """Numbers that a float would round are worked on as doubles, so that a large mean costs no digits."""
    cdef int64_t i
    cdef Real real_mean = <Real>mean, factor = <Real>(1 / std)
    if Number is int32_t or Number is int64_t or Number is double:
        for i in range(count):
            target[i] = <Real>((source[i] - mean) / std)
    else:
        for i in range(count):
            target[i] = (source[i] - real_mean) * factor
