"""Copies elements of any shape, spacing and stored form into consecutive, native ones."""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

from .._base.compiler cimport BIG_ENDIAN_HOST, prefetch
from .._format.cursor cimport Cursor
from .._format.elements cimport STORAGE, TENSOR, Conversion, convert, is_plain_copy, parts_of
from .._format.tokens cimport MAX_RANK, Run, View
from .._scan.object_index cimport Record, record_of
from .arrays cimport Arrays, conversion_for


cdef extern from "transpose.h" nogil:
    void t7_transpose(uint8_t* target, int64_t row_size, const uint8_t* source, int64_t stride, int64_t count, int size)

cdef enum:
    PAGE_SIZE = 4096
    MAX_PART_BYTES = 64 * 1024 * 1024  # A larger copy is made in parts, between which Ctrl-C can end it.
    BYTES_AHEAD = 4096  # So much is on its way from the memory during a copy of scattered rows.
    MAX_ROWS_AHEAD = 32

cdef struct Strided:  # Elements anywhere in memory. Strides are in bytes.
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


cdef inline int64_t locate_strided(
    Arrays arrays, Cursor* cursor, const Record* record, Strided* strided, Run* run
) except -2 nogil:
    """Describe a tensor or a storage, up to `attach_storage`. Returns the storage's number, or -1 if there is none."""
    cdef int64_t number = record - record_of(&arrays.object_index.catalog, 0)
    cdef View view
    cdef int axis
    if record.kind == TENSOR:
        number = arrays.object_index.locate_tensor(cursor, record, &view, run)
    else:
        arrays.object_index.locate_storage(cursor, record, run)
        view.rank, view.offset, view.sizes[0], view.strides[0] = 1, 0, run.count, 1
    if view.rank == 0:
        view.rank, view.offset, view.sizes[0], view.strides[0] = 1, 0, 0, 1
    strided.rank = view.rank
    strided.parts = parts_of(run.element)
    strided.type_number = arrays.type_number(run)
    strided.conversion = conversion_for(arrays, run)
    strided.offset = view.offset
    for axis in range(strided.rank):
        strided.shape[axis], strided.strides[axis] = view.sizes[axis], view.strides[axis]
    return number


cdef inline int64_t locate_numbered(Arrays arrays, int64_t number, Strided* strided, Run* run) except -2:
    cdef const Record* record = arrays.object_index.checked_record(number)
    cdef Cursor cursor = arrays.object_index.cursor_at(record.start)
    if record.kind not in (TENSOR, STORAGE):
        raise TypeError("not a tensor")
    return locate_strided(arrays, &cursor, record, strided, run)


cdef inline object open_strided(Arrays arrays, int64_t number, Strided* strided):
    """Returns what keeps the elements' memory alive. `strided.data` is NULL if there are none."""
    cdef Run run
    cdef int64_t storage = locate_numbered(arrays, number, strided, &run)
    cdef int axis
    cdef object owner = arrays.object_index.memory
    cdef const uint8_t* elements = run.data
    strided.data = NULL
    strided.in_file = not run.is_text
    for axis in range(strided.rank):
        if strided.shape[axis] == 0:
            return owner
    if run.is_text:
        owner = arrays.storage_elements(storage, &run)
        elements = <const uint8_t*>cnp.PyArray_DATA(owner)
        strided.conversion.source_width = strided.conversion.target_width
    attach_storage(strided, elements)
    return owner


cdef inline int cut_windows(Strided* strided, tuple windows) except -1:
    cdef int64_t size, step, count
    cdef int axis
    for size, step in windows:
        if not (0 < size <= strided.shape[0] and step > 0 and strided.rank < MAX_RANK):
            raise IndexError(size)
        for axis in reversed(range(strided.rank)):
            strided.shape[axis + 1], strided.strides[axis + 1] = strided.shape[axis], strided.strides[axis]
        count = (strided.shape[0] - size) // step + 1
        strided.rank += 1
        strided.shape[0], strided.shape[1] = count, size
        strided.strides[0] *= step if count > 1 else 1
    return 0


cdef inline int move_to_front(Strided* strided, int axis) except -1:
    if not 0 <= axis < strided.rank:
        raise IndexError(axis)
    while axis:
        strided.shape[axis - 1], strided.shape[axis] = strided.shape[axis], strided.shape[axis - 1]
        strided.strides[axis - 1], strided.strides[axis] = strided.strides[axis], strided.strides[axis - 1]
        axis -= 1
    return 0


cdef inline void attach_storage(Strided* strided, const uint8_t* storage) noexcept nogil:
    """Say where the storage's elements are, which turns the offset and the strides into bytes."""
    cdef int axis, item_size = strided.conversion.source_width * strided.parts
    strided.data = storage + strided.offset * item_size
    for axis in range(strided.rank):
        strided.strides[axis] *= item_size


cdef inline int64_t span_of(const Strided* strided) noexcept nogil:
    cdef Walk walk
    plan_walk(strided, 0, &walk)
    return walk.span


cdef inline void plan_walk(const Strided* strided, int first_axis, Walk* walk) noexcept nogil:
    cdef int axis, item_size = strided.conversion.source_width * strided.parts
    walk.rank, walk.elements, walk.span = 0, 1, item_size
    for axis in range(first_axis, strided.rank):
        if strided.shape[axis] == 1:
            continue
        walk.elements *= strided.shape[axis]
        walk.span += (strided.shape[axis] - 1) * strided.strides[axis]
        if walk.rank and walk.strides[walk.rank - 1] == strided.shape[axis] * strided.strides[axis]:
            walk.shape[walk.rank - 1] *= strided.shape[axis]
        else:
            walk.shape[walk.rank] = strided.shape[axis]
            walk.rank += 1
        walk.strides[walk.rank - 1] = strided.strides[axis]
    if walk.rank == 0:
        walk.rank, walk.shape[0], walk.strides[0] = 1, 1, item_size


cdef inline bint is_thin(const Strided* strided, const Walk* walk) noexcept nogil:
    """Whether a row is *thin*: most of its span belongs to other rows, as in a transposed tensor."""
    return (walk.span - PAGE_SIZE) // (4 * strided.conversion.source_width * strided.parts) > walk.elements


cdef inline bint is_verbatim(const Strided* strided, const Walk* walk) noexcept nogil:
    """Whether a row's span is already what a copy would be."""
    return (walk.rank == 1 and walk.strides[0] == strided.conversion.source_width * strided.parts
            and is_plain_copy(&strided.conversion))


cdef inline int tile_side(const Strided* strided, const Walk* walk) noexcept nogil:
    """How many consecutive rows `t7_transpose` copies at once, or 1 if it is of no use for these."""
    cdef int size = strided.conversion.source_width * strided.parts
    if BIG_ENDIAN_HOST or size > 4 or strided.strides[0] != size or walk.rank > 1:
        return 1
    return 8 // size if is_plain_copy(&strided.conversion) else 1


cdef inline bint are_consecutive(const int64_t* rows, int count) noexcept nogil:
    cdef int i
    for i in range(1, count):
        if rows[i] != rows[0] + i:
            return False
    return True


cdef inline int64_t rows_ahead(const Walk* walk) noexcept nogil:
    """How far `prefetch_row` should lead the copy. A row that is copied spans at least one element."""
    return min(max(BYTES_AHEAD // walk.span, 1), <int64_t>MAX_ROWS_AHEAD)


cdef inline void prefetch_row(const uint8_t* start, const Walk* walk) noexcept nogil:
    cdef int64_t offset, span = min(walk.span, <int64_t>BYTES_AHEAD)
    if walk.elements < span // 64:  # Most of its lines are not wanted.
        span = 1
    for offset in range(0, span, 64):
        prefetch(<const void*>(<size_t>start + offset))
    prefetch(<const void*>(<size_t>start + span - 1))


cdef inline const uint8_t* copy_row(
    uint8_t* target, const uint8_t* source, const Strided* strided, const Walk* walk
) noexcept nogil:
    cdef int64_t[MAX_RANK] position
    cdef int axis, inner = walk.rank - 1
    cdef const uint8_t* overflow
    for axis in range(inner):
        position[axis] = 0
    while True:
        overflow = copy_line(target, source, walk.shape[inner], walk.strides[inner], strided)
        axis = inner - 1
        while axis >= 0 and position[axis] == walk.shape[axis] - 1:
            source -= position[axis] * walk.strides[axis]
            position[axis] = 0
            axis -= 1
        if axis < 0 or overflow != NULL:
            return overflow
        position[axis] += 1
        source += walk.strides[axis]
        target += walk.shape[inner] * strided.parts * strided.conversion.target_width


cdef inline const uint8_t* copy_line(
    uint8_t* target, const uint8_t* source, int64_t count, int64_t stride, const Strided* strided
) noexcept nogil:
    cdef const Conversion* conversion = &strided.conversion
    cdef int size = conversion.source_width * strided.parts
    cdef int64_t i
    if stride == size:
        i = convert(target, source, count * strided.parts, conversion)
        return source + i * conversion.source_width if i < count * strided.parts else NULL
    if not is_plain_copy(conversion) or size not in (1, 4, 8):
        for i in range(count):
            if not convert(target + i * strided.parts * conversion.target_width, source + i * stride, strided.parts,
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
