cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t, uint64_t

from .._base.compiler cimport saturating_multiply, trailing_zeros, unlikely
from .._format.cursor cimport Cursor
from .._format.elements cimport ELEMENT_COUNT, LONG_ELEMENT, Conversion, is_plain_copy, load_integer, parts_of
from .._format.tokens cimport Run
from .._scan.object_index cimport WHOLE, Catalog, ObjectIndex, Record, body_of, class_of
from .._sources.memory cimport Memory


cdef class Arrays:
    cdef readonly ObjectIndex object_index
    cdef Memory window  # What arrays may be views on, or None.
    cdef const uint8_t* window_start  # The bytes of the object index's memory that it stands for.
    cdef const uint8_t* window_end
    cdef int long_width
    cdef int[ELEMENT_COUNT] verbatim_widths  # Of the elements that a plain dialect stores as they load; else 0.
    cdef dict decoded
    cdef dict parsed
    cdef object parse
    cdef int64_t min_parsed_count
    cdef uint64_t warm_reads  # In a row. Threads race on it, but it only steers advice.
    cdef double wasted  # Bytes, in reads of thin rows. Threads race on it, but it only steers what is kept.

    cdef int locate_run(self, int64_t number, Run* run) except -1
    cdef int type_number(self, const Run* run) noexcept nogil
    cdef object tensor(self, Cursor* cursor, const Record* record)
    cdef object any_tensor(self, Cursor* cursor, const Record* record)
    cdef object storage(self, Cursor* cursor, int64_t number, type kind)
    cdef bint is_kept(self, int64_t number, const Run* run) noexcept
    cdef cnp.ndarray elements_from(self, int64_t number, const Run* run, int64_t* first, int64_t count)
    cdef cnp.ndarray storage_elements(self, int64_t number, const Run* run)
    cdef cnp.ndarray decode(self, const Run* run, type kind, int rank, cnp.npy_intp* shape, cnp.npy_intp* strides)
    cdef object too_wide(self, const uint8_t* at, int64_t value)


cdef inline Conversion conversion_for(Arrays arrays, const Run* run) noexcept nogil:
    cdef int width = run.width >> (parts_of(run.element) - 1)
    return Conversion(width, arrays.long_width if run.element == LONG_ELEMENT else width,
                      arrays.object_index.primitives.swap and width > 1)


cdef inline bint can_be_viewed(Arrays arrays, const Run* run) noexcept:
    """Real numbers work at any address, but torch crashes on complex ones that are not aligned."""
    cdef Conversion conversion = conversion_for(arrays, run)
    cdef bint is_misaligned = parts_of(run.element) == 2 and <size_t>run.data % run.width != 0
    return not run.is_text and is_plain_copy(&conversion) and not is_misaligned


cdef inline int locate_whole(Arrays arrays, const Record* tensor, cnp.npy_intp* shape, Run* run) noexcept nogil:
    """The rank of a tensor that is all of a storage and needs no conversion, or 0. Records tell all but its sizes."""
    cdef const Catalog* catalog = &arrays.object_index.catalog
    run.element = class_of(catalog, tensor).element
    run.width = arrays.verbatim_widths[<int>run.element]
    if unlikely(not (tensor.flags & WHOLE and run.width)):
        return 0
    cdef const Record* storage = tensor + 1
    cdef int long_size = arrays.object_index.primitives.long_size
    cdef const uint8_t* sizes = body_of(catalog, tensor) + 4
    run.data, run.end = body_of(catalog, storage) + long_size, catalog.base + storage.end
    run.count = shape[0] = (run.end - run.data) >> trailing_zeros(run.width)
    # A size and a stride for each axis, and an offset, lie before the storage.
    cdef int64_t axis, count = 1, rank = (catalog.base + storage.start - sizes) >> trailing_zeros(2 * long_size)
    if rank == 1:
        return 1
    for axis in range(rank):
        shape[axis] = load_integer(sizes + axis * long_size, long_size, False)
        count = saturating_multiply(count, shape[axis])
    return rank if count == run.count else 0  # Or the file has changed.
