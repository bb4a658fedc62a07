"""Takes a batch from rows whose addresses are known, in one call however many shards they lie in."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from .._base.compiler cimport prefetch
from .._decode.arrays cimport Arrays
from .._decode.fetch cimport Span, advise, is_worth_advice
from .._decode.navigate cimport offsets_in
from .._decode.strided cimport (
    MAX_PART_BYTES,
    Strided,
    Walk,
    copy_row,
    cut_windows,
    is_thin,
    is_verbatim,
    move_to_front,
    open_strided,
    plan_walk,
)
from .._format.elements cimport Conversion
from .._format.tokens cimport MAX_RANK
from .._sources.memory cimport Memory
from .arithmetic cimport Batch, Scales

__all__ = ["Located"]

cnp.import_array()


cdef enum:
    MAX_BYTES_WITH_GIL = 16 * 1024  # Handing the GIL over costs more than such a copy.
    BYTES_AHEAD = 4096  # So much is on its way from the memory during a copy.
    MAX_ROWS_AHEAD = 32
    MAX_ROWS_AT_ONCE = 1024

cdef struct Part:  # The rows in one shard.
    Strided strided
    Walk walk
    bint is_verbatim
    PyObject* memory  # Borrowed from `owners`. It has to be guarded; or it is None.

cdef struct Row:
    const uint8_t* start
    const Part* part


@cython.final
cdef class Located:
    """Rows of one type and shape. Safe to share between threads."""

    cdef Part* parts
    cdef int64_t* starts  # Of each part, and the end.
    cdef int64_t part_count
    cdef list owners
    cdef readonly cnp.dtype dtype
    cdef int64_t row_size
    cdef uint64_t warm_reads  # In a row. Threads race on it, but it only steers advice.

    def __cinit__(self, int64_t part_count):
        self.parts = <Part*>PyMem_Malloc(part_count * sizeof(Part))
        self.starts = <int64_t*>PyMem_Malloc((part_count + 1) * sizeof(int64_t))
        if self.parts == NULL or self.starts == NULL:
            raise MemoryError
        self.starts[0], self.owners = 0, []

    def __dealloc__(self):
        PyMem_Free(self.parts)
        PyMem_Free(self.starts)

    @staticmethod
    def of_tensor(Arrays arrays not None, int64_t number, int axis, tuple windows not None):
        """None for a tensor that has to be fetched, that may not fit its type, or whose rows are spread out."""
        cdef Strided strided
        cdef Memory memory = arrays.object_index.memory
        owner = open_strided(arrays, number, &strided)
        cut_windows(&strided, windows)
        move_to_front(&strided, axis)
        if (strided.data == NULL or strided.in_file and memory.filled != NULL
                or strided.conversion.source_width > strided.conversion.target_width):
            return None
        return of_strided(&strided, owner, memory)

    @staticmethod
    def of_array(cnp.ndarray array not None, Memory memory=None):
        """None unless it holds numbers in row-major order. They come from `memory`, which must stay unchanged."""
        cdef Strided strided
        cdef int axis
        if not (cnp.PyArray_ISCARRAY_RO(array) and cnp.PyArray_ISNUMBER(array) and cnp.PyArray_SIZE(array)):
            return None
        array = array.view()  # Whose shape its owner cannot change, and which keeps that from resizing it.
        strided.data, strided.rank = <const uint8_t*>cnp.PyArray_DATA(array), cnp.PyArray_NDIM(array)
        strided.parts, strided.type_number, strided.in_file = 1, cnp.PyArray_TYPE(array), False
        strided.conversion = Conversion(cnp.PyArray_ITEMSIZE(array), cnp.PyArray_ITEMSIZE(array), False)
        for axis in range(strided.rank):
            strided.shape[axis], strided.strides[axis] = cnp.PyArray_DIM(array, axis), cnp.PyArray_STRIDE(array, axis)
        return of_strided(&strided, array, memory)

    @staticmethod
    def end_to_end(list shards not None, list counts not None):
        """The first rows of each of these, which have one part each."""
        cdef Located shard, whole = Located(len(shards)), first = shards[0]
        cdef int64_t count
        whole.dtype, whole.row_size = first.dtype, first.row_size
        for shard, count in zip(shards, counts, strict=True):
            if (shard.part_count != 1 or not 0 < count <= shard.starts[1] or shard.dtype != first.dtype
                    or shard.row_size != first.row_size):
                raise ValueError("the shards disagree")
            whole.add(shard.parts, count, shard)
        return whole

    cdef void add(self, const Part* part, int64_t count, owner):
        self.owners.append(owner)
        self.parts[self.part_count] = part[0]
        self.starts[self.part_count + 1] = self.starts[self.part_count] + count
        self.part_count += 1

    def take(self, cnp.ndarray positions not None, Scales scales=None):
        """The rows at these positions, none of which is negative, as a new array. `scales` needs a type of TYPES."""
        positions = cnp.PyArray_GETCONTIGUOUS(positions)
        cdef const int64_t* wanted = offsets_in(positions)
        cdef cnp.npy_intp[MAX_RANK] shape = self.parts.strided.shape
        cdef int rank = self.parts.strided.rank
        shape[0] = cnp.PyArray_SIZE(positions)
        cdef cnp.ndarray result = (cnp.PyArray_EMPTY(rank, shape, self.parts.strided.type_number, 0) if scales is None
                                   else scales.new_result(rank, shape))
        cdef int64_t first = 0, count, size = cnp.PyArray_NBYTES(result) // max(shape[0], 1)
        cdef bytearray scratch = None if scales is None else bytearray(self.row_size)
        while first < shape[0]:
            count = min(shape[0] - first, <int64_t>MAX_ROWS_AT_ONCE, MAX_PART_BYTES // self.row_size)
            self.take_some(<uint8_t*>cnp.PyArray_DATA(result) + first * size, size, wanted + first, count, scales,
                           NULL if scratch is None else <uint8_t*>scratch)
            first += count
            PyErr_CheckSignals()
        return result

    cdef int take_some(
        self, uint8_t* target, int64_t size, const int64_t* positions, int64_t count, Scales scales, uint8_t* scratch
    ) except -1:
        cdef Row[MAX_ROWS_AT_ONCE] rows
        cdef int64_t i
        for i in range(count):
            self.find(positions[i], rows + i)
        cdef Memory memory = <Memory>rows[0].part.memory
        cdef bint is_advised = (memory is not None and memory.mapped and rows[0].part.strided.in_file
                                and is_worth_advice(&self.warm_reads, count * self.row_size))
        cdef Batch batch = Batch(scratch, self.parts.walk.elements, self.dtype.kind, self.dtype.itemsize)
        begin_reads(rows, count)
        if count * size <= MAX_BYTES_WITH_GIL and not is_advised:
            copy_rows(target, size, rows, count, scales, &batch)
        else:
            with nogil:
                if is_advised:
                    advise(memory, span_of_row, rows, count)
                copy_rows(target, size, rows, count, scales, &batch)
                if is_advised:
                    memory.end_scattered_read()
                    self.warm_reads = 0 if memory.cold_reads_left else self.warm_reads + 1
        return self.end_reads(rows, count)

    cdef inline int find(self, int64_t position, Row* row) except -1:
        cdef int64_t low = 0, half, remaining = self.part_count
        if not 0 <= position < self.starts[remaining]:
            raise IndexError(position)
        while remaining > 1:
            half = remaining // 2
            low += half if self.starts[low + half] <= position else 0
            remaining -= half
        row.part = self.parts + low
        row.start = row.part.strided.data + (position - self.starts[low]) * row.part.strided.strides[0]
        return 0

    cdef int end_reads(self, const Row* rows, int64_t count) except -1:
        """Raise if any of their files has changed."""
        cdef bytearray seen = bytearray(self.part_count) if self.part_count > 1 else None
        cdef uint8_t only = False
        cdef uint8_t* is_checked = &only if seen is None else <uint8_t*>seen
        cdef int64_t i
        for i in range(1 if seen is None else count):
            if not is_checked[rows[i].part - self.parts] and rows[i].part.memory != <PyObject*>None:
                is_checked[rows[i].part - self.parts] = True
                (<Memory>rows[i].part.memory).end_read()
        return 0


cdef Located of_strided(const Strided* strided, owner, Memory memory):
    cdef Part part
    part.strided, part.memory = strided[0], <PyObject*>memory
    plan_walk(strided, 1, &part.walk)
    part.is_verbatim = is_verbatim(strided, &part.walk)
    cdef int64_t width = strided.parts * strided.conversion.target_width
    if is_thin(strided, &part.walk) or part.walk.elements > MAX_PART_BYTES // width:
        return None
    cdef Located located = Located(1)
    located.dtype, located.row_size = cnp.PyArray_DescrFromType(strided.type_number), part.walk.elements * width
    located.add(&part, strided.shape[0], (owner, memory))
    return located


cdef inline void begin_reads(const Row* rows, int64_t count) noexcept:
    """The guard is the process's, so the first file that needs it sets it for all."""
    cdef int64_t i
    for i in range(count):
        if rows[i].part.memory != <PyObject*>None and (<Memory>rows[i].part.memory).file is not None:
            (<Memory>rows[i].part.memory).begin_read()
            return


cdef Span span_of_row(void* rows, int64_t i) noexcept nogil:
    return Span((<Row*>rows)[i].start, (<Row*>rows)[i].part.walk.span)


cdef void copy_rows(
    uint8_t* target, int64_t size, const Row* rows, int64_t count, Scales scales, const Batch* scratch
) noexcept nogil:
    """`size` is that of a row of the target. With `scales`, each row passes through the `scratch`."""
    cdef int64_t i, offset, span = min(rows.part.walk.span, <int64_t>BYTES_AHEAD)
    cdef int64_t lead = min(BYTES_AHEAD // span, <int64_t>MAX_ROWS_AHEAD)
    for i in range(-lead, count):
        if i + lead < count:
            for offset in range(0, span, 64):
                prefetch(<const void*>(<size_t>rows[i + lead].start + offset))
            prefetch(<const void*>(<size_t>rows[i + lead].start + span - 1))
        if i < 0:
            continue
        if scales is not None:
            copy_row(<uint8_t*>scratch.data, rows[i].start, &rows[i].part.strided, &rows[i].part.walk)
            scales.normalize(target + i * size, scratch, 1)
        elif not rows[i].part.is_verbatim:
            copy_row(target + i * size, rows[i].start, &rows[i].part.strided, &rows[i].part.walk)
        else:
            memcpy(target + i * size, rows[i].start, size)
