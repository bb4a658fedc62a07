"""Compiler intrinsics, and the arithmetic and unaligned loads built on them."""

from libc.stdint cimport INT64_MAX, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy


cdef extern from "compiler.h" nogil:
    const bint BIG_ENDIAN_HOST "T7_BIG_ENDIAN"
    bint likely "t7_likely"(bint condition)
    bint unlikely "t7_unlikely"(bint condition)
    void assume "t7_assume"(bint condition)
    void prefetch "t7_prefetch"(const void* address)
    uint16_t swap16 "t7_swap16"(uint16_t bits)
    uint32_t swap32 "t7_swap32"(uint32_t bits)
    uint64_t swap64 "t7_swap64"(uint64_t bits)
    int leading_zeros "t7_leading_zeros"(uint64_t bits)
    int trailing_zeros "t7_trailing_zeros"(uint64_t bits)
    uint64_t multiply_high "t7_multiply_high"(uint64_t a, uint64_t b)


cdef inline uint32_t load32(const uint8_t* at) noexcept nogil:
    cdef uint32_t bits
    memcpy(&bits, at, 4)
    return bits


cdef inline uint64_t load64(const uint8_t* at) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, at, 8)
    return bits


cdef inline bint same_bits(double a, double b) noexcept nogil:
    """Unlike `==`, it tells 0 from -0, and needs no second branch for NaN."""
    return load64(<const uint8_t*>&a) == load64(<const uint8_t*>&b)


cdef inline int64_t saturating_multiply(int64_t a, int64_t b) noexcept nogil:
    """The product of two counts. One that overflows is INT64_MAX, which fails every later size check."""
    cdef uint64_t product = <uint64_t>a * <uint64_t>b
    if unlikely(<uint64_t>(a | b) >> 31 != 0) and (multiply_high(a, b) != 0 or product > <uint64_t>INT64_MAX):
        return INT64_MAX
    return product


cdef inline int64_t saturating_add(int64_t a, int64_t b) noexcept nogil:
    return INT64_MAX if a > INT64_MAX - b else a + b


cdef inline bint same_bytes(const uint8_t* a, const uint8_t* b, int64_t size) noexcept nogil:
    """Like memcmp, without the cost of a call, for names and keys."""
    cdef int64_t i = 8
    if size < 4:
        return size == 0 or a[0] == b[0] and a[size >> 1] == b[size >> 1] and a[size - 1] == b[size - 1]
    if size < 8:
        return load32(a) == load32(b) and load32(a + size - 4) == load32(b + size - 4)
    if load64(a) != load64(b) or load64(a + size - 8) != load64(b + size - 8):
        return False
    while i < size - 8:
        if load64(a + i) != load64(b + i):
            return False
        i += 8
    return True
