"""The kinds of object in a file, and the kinds of item in a class's layout."""

from libc.stdint cimport int64_t

from .._base.compiler cimport saturating_multiply
from .elements cimport Element


cpdef enum Kind:
    TABLE
    FUNCTION
    INSTANCE
    TENSOR
    STORAGE
    VEC
    HASH

cpdef enum ItemKind:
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
