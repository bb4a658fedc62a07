"""Copies elements of any shape, spacing and stored form into consecutive, native ones."""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

from .._format.elements cimport Conversion, convert, is_plain_copy
from .._format.tokens cimport MAX_RANK


cdef enum:
    PAGE_SIZE = 4096

cdef struct Block:  # Elements anywhere in memory. Strides are in bytes.
    const uint8_t* data
    int64_t offset  # Of the first element in its storage.
    int rank
    cnp.npy_intp[MAX_RANK] shape
    cnp.npy_intp[MAX_RANK] strides
    int parts
    int type_number  # Of the result.
    Conversion conversion
    bint in_file

cdef struct Walk:  # How to go through one row: its axes, merged where they are evenly spaced.
    int rank
    int64_t[MAX_RANK] shape
    int64_t[MAX_RANK] strides
    int64_t elements
    int64_t span  # From its first byte to its last.


cdef inline void plan_walk(const Block* block, int first_axis, Walk* walk) noexcept nogil:
    cdef int axis, item_size = block.conversion.source_width * block.parts
    walk.rank, walk.elements, walk.span = 0, 1, item_size
    for axis in range(first_axis, block.rank):
        if block.shape[axis] == 1:
            continue
        walk.elements *= block.shape[axis]
        walk.span += (block.shape[axis] - 1) * block.strides[axis]
        if walk.rank and walk.strides[walk.rank - 1] == block.shape[axis] * block.strides[axis]:
            walk.shape[walk.rank - 1] *= block.shape[axis]
        else:
            walk.shape[walk.rank] = block.shape[axis]
            walk.rank += 1
        walk.strides[walk.rank - 1] = block.strides[axis]
    if walk.rank == 0:
        walk.rank, walk.shape[0], walk.strides[0] = 1, 1, item_size


cdef inline bint is_thin(const Block* block, const Walk* walk) noexcept nogil:
    """Whether most of a row's span belongs to other rows, as in a transposed tensor."""
    return (walk.span - PAGE_SIZE) // (4 * block.conversion.source_width * block.parts) > walk.elements


cdef inline bint is_verbatim(const Block* block, const Walk* walk) noexcept nogil:
    """Whether a row's span is already what a copy would be."""
    return (walk.rank == 1 and walk.strides[0] == block.conversion.source_width * block.parts
            and is_plain_copy(&block.conversion))


cdef inline const uint8_t* copy_row(
    uint8_t* target, const uint8_t* source, const Block* block, const Walk* walk
) noexcept nogil:
    cdef int64_t[MAX_RANK] position
    cdef int axis, inner = walk.rank - 1
    cdef const uint8_t* overflow
    for axis in range(inner):
        position[axis] = 0
    while True:
        overflow = copy_line(target, source, walk.shape[inner], walk.strides[inner], block)
        axis = inner - 1
        while axis >= 0 and position[axis] == walk.shape[axis] - 1:
            source -= position[axis] * walk.strides[axis]
            position[axis] = 0
            axis -= 1
        if axis < 0 or overflow != NULL:
            return overflow
        position[axis] += 1
        source += walk.strides[axis]
        target += walk.shape[inner] * block.parts * block.conversion.target_width


cdef inline const uint8_t* copy_line(
    uint8_t* target, const uint8_t* source, int64_t count, int64_t stride, const Block* block
) noexcept nogil:
    cdef const Conversion* conversion = &block.conversion
    cdef int size = conversion.source_width * block.parts
    cdef int64_t i
    if stride == size:
        i = convert(target, source, count * block.parts, conversion)
        return source + i * conversion.source_width if i < count * block.parts else NULL
    if not is_plain_copy(conversion) or size not in (1, 4, 8):
        for i in range(count):
            if not convert(target + i * block.parts * conversion.target_width, source + i * stride, block.parts,
                           conversion):
                return source + i * stride
    elif size == 1:
        copy_spaced(target, source, count, stride, 1)
    elif size == 4:
        copy_spaced(target, source, count, stride, 4)
    else:
        copy_spaced(target, source, count, stride, 8)
    return NULL


cdef inline void copy_spaced(
    uint8_t* target, const uint8_t* source, int64_t count, int64_t stride, int size
) noexcept nogil:
    """Called with a constant size, so that each element becomes one load and one store."""
    cdef int64_t i
    for i in range(count):
        memcpy(target + i * size, source + i * stride, size)
