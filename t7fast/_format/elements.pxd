"""The types of element, of object and of layout item; and copies that change elements' width or byte order."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy

from .._base.compiler cimport load32, load64, saturating_multiply, swap16, swap32, swap64


cdef enum Element:
    BYTE_ELEMENT
    CHAR_ELEMENT
    SHORT_ELEMENT
    INT_ELEMENT
    LONG_ELEMENT
    HALF_ELEMENT
    FLOAT_ELEMENT
    DOUBLE_ELEMENT
    ZFLOAT_ELEMENT
    ZDOUBLE_ELEMENT

cdef enum:
    ELEMENT_COUNT = ZDOUBLE_ELEMENT + 1

# Filled from the table in elements.pyx.
cdef int[ELEMENT_COUNT] ELEMENT_WIDTHS
cdef int[ELEMENT_COUNT] TYPE_NUMBERS


cdef inline int element_width(Element element, int int_size, int long_size) noexcept nogil:
    if element == INT_ELEMENT:
        return int_size
    if element == LONG_ELEMENT:
        return long_size
    return ELEMENT_WIDTHS[<int>element]


cdef inline int parts_of(Element element) noexcept nogil:
    """How many numbers make one element: two for the complex types."""
    return 2 if element >= ZFLOAT_ELEMENT else 1


cdef inline bint is_real(Element element) noexcept nogil:
    return element >= HALF_ELEMENT


cdef struct Conversion:
    int source_width  # Of one number. The widths differ only for integers, between 4 and 8.
    int target_width
    bint swap


cdef inline bint is_plain_copy(const Conversion* conversion) noexcept nogil:
    return conversion.source_width == conversion.target_width and not conversion.swap


cdef inline int64_t load_integer(const uint8_t* at, int width, bint swap) noexcept nogil:
    if width == 4:
        return <int32_t>(swap32(load32(at)) if swap else load32(at))
    return <int64_t>(swap64(load64(at)) if swap else load64(at))


cdef inline int64_t convert(
    uint8_t* target, const uint8_t* source, int64_t count, const Conversion* conversion
) noexcept nogil:
    """Copy `count` numbers into native order. Returns how many were copied before one that does not fit."""
    cdef int64_t i, j
    cdef uint16_t bits16
    cdef uint64_t pair
    cdef int width = conversion.source_width
    if is_plain_copy(conversion):
        memcpy(target, source, count * width)
    elif width == 2:
        for i in range(count):
            memcpy(&bits16, source + 2 * i, 2)
            bits16 = swap16(bits16)
            memcpy(target + 2 * i, &bits16, 2)
    elif not conversion.swap:
        return (convert_each(target, source, count, 4, 8, False) if width == 4
                else convert_each(target, source, count, 8, 4, False))
    elif conversion.target_width == 8:
        return (convert_each(target, source, count, 4, 8, True) if width == 4
                else convert_each(target, source, count, 8, 8, True))
    elif width == 8:
        return convert_each(target, source, count, 8, 4, True)
    else:
        for i in range(0, count - 7, 8):  # Unrolled, or its speed depends on where the compiler puts the loop.
            for j in range(4):  # Two at a time: the swap of both also exchanges them, which the rotation undoes.
                pair = swap64(load64(source + 4 * i + 8 * j))
                pair = pair << 32 | pair >> 32
                memcpy(target + 4 * i + 8 * j, &pair, 8)
        convert_each(target + count // 8 * 32, source + count // 8 * 32, count % 8, 4, 4, True)
    return count


cdef inline int64_t convert_each(
    uint8_t* target, const uint8_t* source, int64_t count, int source_width, int target_width, bint swap
) noexcept nogil:
    """Called with constant widths and order, so that the loop tests none of them."""
    cdef int64_t i, wide
    cdef int32_t narrow
    for i in range(count):
        wide = load_integer(source + source_width * i, source_width, swap)
        narrow = <int32_t>wide
        if target_width == 8:
            memcpy(target + 8 * i, &wide, 8)
        elif source_width == 4 or wide == narrow:
            memcpy(target + 4 * i, &narrow, 4)
        else:
            return i
    return count


cpdef enum Kind:
    TABLE
    FUNCTION
    INSTANCE
    TENSOR
    STORAGE
    VEC
    HASH

cdef enum ItemKind:
    OBJECT_ITEM
    SCALAR_ITEM
    RUN_ITEM
    GENERATOR_ITEM

cdef struct PackedItem:
    ItemKind kind
    Element element
    int64_t factor
    int64_t first_count  # The positions of earlier items whose values multiply `factor`, or -1.
    int64_t second_count


cdef inline int64_t length_of_item(const PackedItem* item, const int64_t* values) noexcept nogil:
    """How many objects or numbers an item has, given the values of the items before it; -1 if one is negative."""
    cdef int64_t first = values[item.first_count] if item.first_count >= 0 else 1
    cdef int64_t second = values[item.second_count] if item.second_count >= 0 else 1
    if first < 0 or second < 0:
        return -1
    return saturating_multiply(item.factor, saturating_multiply(first, second))
