cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t

from .._base.compiler cimport saturating_multiply, unlikely
from .._format.cursor cimport Cursor, PlainCursor, plain_copy
from .._format.elements cimport LONG_ELEMENT, Conversion, is_plain_copy, parts_of
from .._format.tokens cimport Run, begin_run, read_count, read_rank
from .._scan.directory cimport WHOLE, Catalog, Directory, Record, body_of, class_of


cdef class Arrays:
    cdef readonly Directory directory
    cdef bint zero_copy
    cdef int long_width
    cdef dict decoded
    cdef dict parsed
    cdef int64_t min_parsed_count

    cdef int type_number(self, const Run* run) noexcept nogil
    cdef object tensor(self, Cursor* cursor, const Record* record)
    cdef object any_tensor(self, Cursor* cursor, const Record* record)
    cdef object storage(self, Cursor* cursor, int64_t number, type kind)
    cdef bint is_kept(self, int64_t number, const Run* run) noexcept
    cdef cnp.ndarray storage_elements(self, int64_t number, const Run* run)
    cdef cnp.ndarray decode(self, const Run* run, type kind, int rank, cnp.npy_intp* shape, cnp.npy_intp* strides)
    cdef object too_wide(self, const uint8_t* at, int64_t value)


cdef inline Conversion conversion_for(Arrays arrays, const Run* run) noexcept nogil:
    cdef int width = run.width >> (parts_of(run.element) - 1)
    return Conversion(width, arrays.long_width if run.element == LONG_ELEMENT else width,
                      arrays.directory.primitives.swap and width > 1)


cdef inline int locate_whole(
    Arrays arrays, const Cursor* cursor, const Record* tensor, cnp.npy_intp* shape, Run* run
) noexcept nogil:
    """The rank of a tensor that is all of a storage and needs no conversion, or 0. Records tell all but its sizes."""
    if not (tensor.flags & WHOLE and cursor.dialect.plain):
        return 0
    cdef const Catalog* catalog = &arrays.directory.catalog
    cdef const Record* storage = tensor + 1
    cdef PlainCursor header = plain_copy(cursor)
    cdef int64_t axis, rank, size
    header.at = body_of(catalog, tensor)
    begin_run(&header, class_of(catalog, tensor).element, 1, run)
    cdef Conversion conversion = conversion_for(arrays, run)
    if unlikely(parts_of(run.element) == 2 or not is_plain_copy(&conversion)
                or not read_rank(&header, False, arrays.directory.max_rank, &rank)):
        return 0
    for axis in range(rank):
        if unlikely(not read_count(&header, True, &size, "")):
            return 0
        shape[axis] = size
        run.count = saturating_multiply(run.count, size)
    run.data, run.end = body_of(catalog, storage) + header.long_size, catalog.base + storage.end
    return rank if saturating_multiply(run.count, run.width) == run.end - run.data else 0  # Or the file has changed.
