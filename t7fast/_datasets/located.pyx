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
from .._decode.fetch cimport end_advised_read, is_worth_advice
from .._decode.navigate cimport offsets_in
from .._decode.strided cimport (
    MAX_PART_BYTES,
    PAGE_SIZE,
    Strided,
    Walk,
    copy_row,
    cut_windows,
    is_thin,
    is_verbatim,
    move_to_front,
    open_strided,
    plan_walk,
    prefetch_row,
    rows_ahead,
    span_of,
)
from .._format.elements cimport Conversion
from .._format.tokens cimport MAX_RANK
from .._sources.memory cimport Memory
from .arithmetic cimport Batch, Scales

from time import monotonic

from .._base.space import available_memory

__all__ = ["Gather", "Located"]

cnp.import_array()


cdef enum:
    MAX_BYTES_WITH_GIL = 16 * 1024  # Handing the GIL over costs more than such a copy.
    MAX_ROWS_AT_ONCE = 1024
    FEW_COLD_READS = 3
    READAHEAD_GROWTH = 64
    READAHEAD_STEP = 8 * 1024 * 1024
    SCATTER_COST = 8  # A disk reads about so many bytes in order in the time of one in a scattered page.

cdef double MAX_READAHEAD_SECONDS = 0.5  # At a time.

cdef enum:  # The flags of a read.
    BEGINS = 1  # The guard of its files.
    ENDS = 2
    IN_EPOCH = 4  # Much of the field will be read, in a random order.

cdef struct Part:  # The rows in one shard.
    const uint8_t* first  # This and the step are the strided's, in one line of the cache.
    int64_t step
    PyObject* memory  # Borrowed from `owners`. It has to be guarded; or it is None.
    Strided strided
    Walk walk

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
    cdef bint is_verbatim  # All parts are.
    # Threads race on these, but they only steer advice.
    cdef uint64_t warm_reads  # In a row.
    cdef int64_t cold_reads
    cdef int64_t next_part, next_offset  # To read ahead.

    def __cinit__(self, int64_t part_count):
        self.parts = <Part*>PyMem_Malloc(part_count * sizeof(Part))
        self.starts = <int64_t*>PyMem_Malloc((part_count + 1) * sizeof(int64_t))
        if self.parts == NULL or self.starts == NULL:
            raise MemoryError
        self.starts[0], self.owners, self.is_verbatim = 0, [], True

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
        self.is_verbatim &= is_verbatim(&part.strided, &part.walk)
        self.starts[self.part_count + 1] = self.starts[self.part_count] + count
        self.part_count += 1

    def take(self, cnp.ndarray positions not None, Scales scales=None):
        """The rows at these positions, none of which is negative, as a new array. `scales` needs a type of TYPES."""
        positions = cnp.PyArray_GETCONTIGUOUS(positions)
        return self.taken(offsets_in(positions), cnp.PyArray_SIZE(positions), scales, BEGINS | ENDS)

    cdef cnp.ndarray taken(self, const int64_t* positions, int64_t total, Scales scales, int flags):
        cdef cnp.npy_intp[MAX_RANK] shape
        cdef int rank = self.parts.strided.rank, type_number = self.parts.strided.type_number
        memcpy(shape, self.parts.strided.shape, rank * sizeof(cnp.npy_intp))
        shape[0] = total
        cdef cnp.ndarray result = (cnp.PyArray_EMPTY(rank, shape, type_number, 0) if scales is None
                                   else scales.new_result(rank, shape))
        cdef int64_t first = 0, count, size = cnp.PyArray_NBYTES(result) // max(total, 1)
        cdef bytearray scratch = None if scales is None else bytearray(self.row_size)
        while first < total:
            count = min(total - first, <int64_t>MAX_ROWS_AT_ONCE, MAX_PART_BYTES // self.row_size)
            self.take_some(<uint8_t*>cnp.PyArray_DATA(result) + first * size, size, positions + first, count, scales,
                           NULL if scratch is None else <uint8_t*>scratch, flags)
            first += count
            PyErr_CheckSignals()
        return result

    cdef int take_some(
        self, uint8_t* target, int64_t size, const int64_t* positions, int64_t count, Scales scales, uint8_t* scratch,
        int flags
    ) except -1:
        cdef Row[MAX_ROWS_AT_ONCE] rows
        cdef int64_t i
        for i in range(count):
            self.find(positions[i], rows + i)
        cdef Memory memory = <Memory>rows[0].part.memory
        cdef bint is_advised = (memory is not None and memory.mapped and rows[0].part.strided.in_file
                                and is_worth_advice(&self.warm_reads, count * self.row_size))
        cdef Batch batch = Batch(scratch, self.parts.walk.elements, self.dtype.kind, self.dtype.itemsize, NULL)
        if flags & BEGINS:
            begin_reads(rows, count)
        cdef bint is_cold = is_advised and memory.begin_scattered_read(rows[0].start, last_byte(rows + count - 1))
        if is_cold and count > 1:
            self.read_ahead(count, flags & IN_EPOCH)
        if count * size <= MAX_BYTES_WITH_GIL and not is_advised:
            copy_rows(target, size, rows, count, scales, &batch, self.is_verbatim)
        else:
            with nogil:
                for i in range(count if is_cold else 0):
                    memory.request(rows[i].start, rows[i].part.walk.span)
                copy_rows(target, size, rows, count, scales, &batch, self.is_verbatim)
                if is_advised:
                    end_advised_read(memory, &self.warm_reads)
        return self.end_reads(rows, count) if flags & ENDS else 0

    cdef inline int find(self, int64_t position, Row* row) except -1:
        cdef int64_t low = 0, half, remaining = self.part_count
        if not 0 <= position < self.starts[remaining]:
            raise IndexError(position)
        while remaining > 1:
            half = remaining // 2
            low += half if self.starts[low + half] <= position else 0
            remaining -= half
        row.part = self.parts + low
        row.start = row.part.first + (position - self.starts[low]) * row.part.step
        prefetch(row.start)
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

    cdef int64_t total_span(self) noexcept:
        cdef int64_t i, total = 0
        for i in range(self.part_count):
            total += span_of(&self.parts[i].strided)
        return total

    cdef double pages_size(self, int64_t count) noexcept:
        """How many bytes the disk reads for so many scattered rows."""
        return <double>count * max(self.row_size, <int64_t>PAGE_SIZE)

    cdef int read_ahead(self, int64_t count, bint in_epoch) except -1:
        """Before so many rows come from the disk. If all fit in memory, reading them in order beats waiting for each.

        An epoch starts with that, since Linux reads around scattered pages at half the speed. Otherwise a few batches
        cause no more than their own reads, and any number at most READAHEAD_GROWTH times those.
        """
        cdef int64_t i, total, size
        cdef double budget = READAHEAD_GROWTH * self.pages_size(count), deadline = monotonic() + MAX_READAHEAD_SECONDS
        cdef const uint8_t* start
        cdef Memory memory
        self.cold_reads += 1
        if self.next_part == self.part_count or self.cold_reads <= FEW_COLD_READS and not in_epoch:
            return 0
        if self.next_part == self.next_offset == 0 and self.total_span() > available_memory() // 2:
            self.next_part = self.part_count
        while (budget > 0 or in_epoch) and (i := self.next_part) < self.part_count and monotonic() < deadline:
            memory, total = <Memory>self.parts[i].memory, span_of(&self.parts[i].strided)
            size = min(total - self.next_offset, <int64_t>READAHEAD_STEP)
            if not in_epoch:
                size = <int64_t>min(size, budget)
            start = self.parts[i].first + self.next_offset
            budget -= size
            self.next_offset += size
            if self.next_offset >= total:
                self.next_part, self.next_offset = i + 1, 0
            if memory is not None and self.parts[i].strided.in_file:
                with nogil:
                    memory.read_in_order(start, size)
            PyErr_CheckSignals()
        return 0


@cython.final
cdef class Gather:
    """Takes the rows of several fields at once, so that a file which they share is guarded once."""

    cdef tuple fields, scales
    cdef bytes flags

    def __cinit__(self, fields, scales, int64_t epoch_size):
        """`scales` has a Scales, or None, for each Located field. `epoch_size` is how many random rows are to come."""
        self.fields = tuple([<Located?>each for each in fields])
        self.scales = tuple([None if each is None else <Scales?>each for each, _ in zip(scales, fields, strict=True)])
        cdef Located field
        files, flags = [None, *[files_of(each) for each in self.fields], None], []
        for i, field in enumerate(self.fields, 1):
            in_epoch = SCATTER_COST * field.pages_size(epoch_size) >= field.total_span()
            flags.append(BEGINS * (files[i] != files[i - 1]) | ENDS * (files[i] != files[i + 1]) | IN_EPOCH * in_epoch)
        self.flags = bytes(flags)

    def take(self, cnp.ndarray positions not None):
        positions = cnp.PyArray_GETCONTIGUOUS(positions)
        return self.taken(offsets_in(positions), cnp.PyArray_SIZE(positions))

    def take_one(self, int64_t position):
        """Each field's row, as a batch of one."""
        return self.taken(&position, 1)

    cdef list taken(self, const int64_t* positions, int64_t count):
        cdef Py_ssize_t i
        cdef list batches = []
        for i in range(len(self.fields)):
            batches.append((<Located>self.fields[i]).taken(positions, count, <Scales>self.scales[i], self.flags[i]))
        return batches


cdef list files_of(Located located):
    return [(<size_t>located.parts[i].memory, located.starts[i + 1]) for i in range(located.part_count)]


cdef Located of_strided(const Strided* strided, owner, Memory memory):
    cdef Part part
    part.strided, part.memory = strided[0], <PyObject*>memory
    plan_walk(strided, 1, &part.walk)
    part.first, part.step = strided.data, strided.strides[0]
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


cdef inline const uint8_t* last_byte(const Row* row) noexcept:
    return row.start + row.part.walk.span - 1


cdef void copy_rows(
    uint8_t* target, int64_t size, const Row* rows, int64_t count, Scales scales, const Batch* scratch,
    bint are_verbatim
) noexcept nogil:
    """`size` is that of a row of the target."""
    cdef int64_t i, lead = rows_ahead(&rows.part.walk)
    if scales is not None:
        normalize_rows(target, size, rows, count, scales, scratch, are_verbatim)
        return
    if are_verbatim and size <= 64:  # These were asked for as they were found.
        for i in range(count):
            copy_short(target + i * size, rows[i].start, size)
        return
    for i in range(-lead, count):
        if i + lead < count:
            prefetch_row(rows[i + lead].start, &rows.part.walk)
        if i < 0:
            continue
        if not are_verbatim:
            copy_row(target + i * size, rows[i].start, &rows[i].part.strided, &rows[i].part.walk)
        else:
            memcpy(target + i * size, rows[i].start, size)


cdef inline void normalize_rows(
    uint8_t* target, int64_t size, const Row* rows, int64_t count, Scales scales, const Batch* scratch,
    bint are_verbatim
) noexcept nogil:
    """A row passes through the `scratch` unless it is native and aligned where it lies."""
    cdef Batch row = scratch[0]
    cdef int64_t i
    for i in range(count):
        row.data, row.upcoming = rows[i].start, rows[min(i + 1, count - 1)].start
        if not are_verbatim or <size_t>row.data % row.width:
            row.data = scratch.data
            copy_row(<uint8_t*>scratch.data, rows[i].start, &rows[i].part.strided, &rows[i].part.walk)
        scales.normalize(target + i * size, &row, 1)


cdef inline void copy_short(uint8_t* target, const uint8_t* source, int64_t size) noexcept nogil:
    """Copies of a constant size need no call. The last may overlap the one before."""
    cdef int64_t done
    if size >= 8:
        for done in range(0, size - 8, 8):
            memcpy(target + done, source + done, 8)
        memcpy(target + size - 8, source + size - 8, 8)
    elif size >= 4:
        memcpy(target, source, 4)
        memcpy(target + size - 4, source + size - 4, 4)
    else:
        target[0], target[size // 2], target[size - 1] = source[0], source[size // 2], source[size - 1]
