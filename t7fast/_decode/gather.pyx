"""Copies parts of a file into new arrays, touching and converting nothing else: rows of a tensor, or one value.

Where a method takes `windows`, it reads the tensor as cut into windows, once for each (size, step) of those.
"""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport INT64_MAX, int64_t, uint8_t

from .._base.compiler cimport likely, prefetch, unlikely
from .._base.ndarrays cimport new_array
from .._format.cursor cimport CHANGED, Cursor
from .._format.elements cimport TENSOR, load_integer
from .._format.tokens cimport LONG_RUN, MAX_RANK, Run
from .._scan.object_index cimport SHARED, Record, record_of
from .._sources.memory cimport Memory
from .arrays cimport Arrays, can_be_viewed
from .fetch cimport (
    Runs,
    Span,
    advise,
    end_advised_read,
    is_worth_advice,
    needs_staging,
    plan_runs,
    row_start,
    run_at,
    stage,
)
from .strided cimport (
    MAX_PART_BYTES,
    Strided,
    Walk,
    are_consecutive,
    attach_storage,
    copy_row,
    cut_windows,
    is_thin,
    is_verbatim,
    locate_numbered,
    move_to_front,
    open_strided,
    plan_walk,
    prefetch_row,
    rows_ahead,
    span_of,
    t7_transpose,
    tile_side,
)

import numpy

from .._format.cursor import Failure

__all__ = ["Excerpt", "Gatherer", "positions_within"]

cnp.import_array()

cdef enum:
    MAX_BYTES_WITH_GIL = 16 * 1024  # Handing the GIL over costs more than such a copy.
    ROWS_LOOKED_UP = 256  # At once, so that the processor translates their addresses side by side.
    BAND_ELEMENTS = 32  # Of each row, so that the pages of one band stay in the processor's caches.
    MIN_ROW_COST = 64  # In bytes: a short row still costs a line of the cache.

cdef struct Request:  # Rows of a tensor on their way into a new array.
    const Strided* strided
    const int64_t* rows  # Positions on the first axis; or NULL, for all of `strided` as one row.
    int64_t count
    Span whole  # The tensor that they are a part of.
    bint is_advised
    int64_t advised_size  # Of each row.

cdef type ndarray = numpy.ndarray


@cython.final
cdef class Gatherer(Arrays):
    """As the arrays of a Builder, it gives each tensor a compact copy of its own."""

    def shape_and_dtype(self, int64_t number):
        """The shape and the dtype of a tensor or a storage."""
        cdef Strided strided
        cdef Run run
        locate_numbered(self, number, &strided, &run)
        shape = tuple([strided.shape[axis] for axis in range(strided.rank)])
        return shape, cnp.PyArray_DescrFromType(strided.type_number)

    def strides(self, int64_t number, tuple windows=()):
        """In bytes of the dtype that is delivered. No element is read."""
        cdef Strided strided
        cdef Run run
        locate_numbered(self, number, &strided, &run)
        cut_windows(&strided, windows)
        cdef int item_size = strided.conversion.target_width * strided.parts
        return tuple([strided.strides[axis] * item_size for axis in range(strided.rank)])

    def stored_view(self, int64_t number):
        """A view on the elements as they are stored, perhaps unaligned, byte-swapped or of another width."""
        cdef Strided strided
        owner = open_strided(self, number, &strided)
        cdef int type_number = strided.type_number
        if strided.in_file and strided.data != NULL:
            self.object_index.memory.require(strided.data, span_of(&strided))
        if strided.conversion.source_width != strided.conversion.target_width:
            type_number = cnp.NPY_INT32 if strided.conversion.source_width == 4 else cnp.NPY_INT64
        cdef cnp.npy_intp* strides = &strided.strides[0] if strided.data != NULL else NULL
        view = new_array(ndarray, type_number, strided.rank, strided.shape, strides, strided.data, owner)
        return view.view(view.dtype.newbyteorder()) if strided.conversion.swap else view

    def offset_of_elements(self, int64_t number):
        """Where in the file a tensor's elements lie end to end at their own width, or None if they do not."""
        cdef Strided strided
        cdef Walk walk
        if self.object_index.primitives.ascii:
            return None
        open_strided(self, number, &strided)
        if strided.data == NULL:
            return None
        strided.conversion.swap = False
        plan_walk(&strided, 0, &walk)
        return strided.data - self.object_index.catalog.base if is_verbatim(&strided, &walk) else None

    # These four guard their own reads, which is quicker than a `with` block.

    def rows(self, int64_t number, cnp.ndarray positions not None, int axis=0, tuple windows=()):
        """`moveaxis(tensor, axis, 0)[positions]` for a 1-D array of integers, or None if one is out of range."""
        cdef Strided strided
        cdef cnp.ndarray checked
        self.object_index.memory.begin_read()
        try:
            owner = open_strided(self, number, &strided)
            cut_windows(&strided, windows)
            move_to_front(&strided, axis)
            if (checked := positions_within(positions, strided.shape[0])) is None:
                return None
            request = self.request(&strided, <int64_t*>cnp.PyArray_DATA(checked), cnp.PyArray_SIZE(checked))
            return self.copy(request, True, owner)
        finally:
            self.object_index.memory.end_read()

    def row(self, int64_t number, int64_t position, tuple windows=()):
        """`tensor[position]` as an array, even of no dimensions."""
        cdef Strided strided
        self.object_index.memory.begin_read()
        try:
            owner = open_strided(self, number, &strided)
            cut_windows(&strided, windows)
            if not 0 <= position < strided.shape[0]:
                raise IndexError(position)
            return self.copy(self.request(&strided, &position, 1), False, owner)
        finally:
            self.object_index.memory.end_read()

    def row_range(self, int64_t number, int64_t start, int64_t count, tuple windows=()):
        cdef Strided strided
        self.object_index.memory.begin_read()
        try:
            owner = open_strided(self, number, &strided)
            cut_windows(&strided, windows)
            if not (0 <= start <= strided.shape[0] and 0 <= count <= strided.shape[0] - start):
                raise IndexError(start)
            request = self.request(&strided, NULL, 1)
            if count and strided.data != NULL:
                strided.data += start * strided.strides[0]
            strided.shape[0] = count
            return self.copy(request, False, owner)
        finally:
            self.object_index.memory.end_read()

    def select(self, int64_t number, cnp.ndarray starts not None, axes):
        """A row for each of the `starts`, all with these (length, stride) `axes`. None may be empty.

        Starts and strides are in elements, counted from the tensor's first, and are not negative.
        """
        cdef Strided strided
        cdef cnp.ndarray checked = numpy.array(starts, numpy.int64, order="C")
        cdef int64_t* rows = <int64_t*>cnp.PyArray_DATA(checked)
        cdef int64_t i, furthest = 0, count = cnp.PyArray_SIZE(checked)
        # The true stride of the rows tells whether they interleave.
        cdef int64_t unit = max(numpy.gcd.reduce(checked), 1) if count > 1 else 1
        cdef int axis
        for i in range(count):
            furthest = max(furthest, rows[i])
            rows[i] //= unit
        self.object_index.memory.begin_read()
        try:
            owner = open_strided(self, number, &strided)
            item_size = strided.conversion.source_width * strided.parts
            last = furthest + sum([(length - 1) * stride for length, stride in axes])
            if strided.data == NULL or len(axes) >= MAX_RANK or last * item_size >= span_of(&strided):
                raise Failure(<int>CHANGED, self.object_index.checked_record(number).start)
            request = self.request(&strided, rows, count)
            strided.rank, strided.strides[0] = len(axes) + 1, unit * item_size
            for axis, (length, stride) in enumerate(axes, 1):
                strided.shape[axis], strided.strides[axis] = length, stride * item_size
            return self.copy(request, True, owner)
        finally:
            self.object_index.memory.end_read()

    cpdef bint loads_compact(self, int64_t number) except -1:
        """Whether a tensor is thin and read on demand, so that keeping its strides would cost many times its bytes."""
        cdef Strided strided
        cdef Walk walk
        if self.object_index.memory.filled == NULL or self.object_index.primitives.ascii:
            return False
        open_strided(self, number, &strided)
        if strided.data == NULL:
            return False
        plan_walk(&strided, 0, &walk)
        return is_thin(&strided, &walk)

    def parse_ahead(self, int64_t number):
        """If a tensor's storage is text that `parse` can give, have it do so now."""
        cdef Strided strided
        cdef Run run
        cdef int64_t storage = locate_numbered(self, number, &strided, &run)
        if storage >= 0 and run.is_text and storage not in self.parsed:
            if (elements := self.parse(self, storage, run.count)) is not None:
                self.parsed.setdefault(storage, elements)

    def parse_only_shared(self):
        """For a reader of whole tensors, which gains nothing from keeping a text storage that only one uses."""
        self.min_parsed_count = INT64_MAX

    cdef object tensor(self, Cursor* cursor, const Record* record):
        cdef Strided strided
        owner = open_strided(self, record - record_of(&self.object_index.catalog, 0), &strided)
        request = self.request(&strided, NULL, 1)
        request.is_advised = False  # The builder's caller knows more of what will be read.
        return self.copy(request, False, owner)

    cdef object storage(self, Cursor* cursor, int64_t number, type kind):
        return self.tensor(cursor, record_of(&self.object_index.catalog, number)).view(kind)

    cdef inline Request request(self, const Strided* strided, const int64_t* rows, int64_t count) noexcept:
        cdef bint has_gaps = self.object_index.memory.filled != NULL and strided.in_file and strided.data != NULL
        cdef Span whole = Span(strided.data, span_of(strided)) if has_gaps else Span(NULL, 0)
        return Request(strided, rows, count, whole, strided.in_file, 0)

    cdef object copy(self, Request request, bint stacked, owner):
        """A new array, with an axis for the rows if they are `stacked`. Passing `owner` keeps the source alive."""
        cdef const Strided* strided = request.strided
        cdef cnp.npy_intp[MAX_RANK] shape
        cdef int axis, skipped = request.rows != NULL and not stacked
        for axis in range(strided.rank):
            shape[axis] = request.count if stacked and axis == 0 else strided.shape[axis]
        result = new_array(ndarray, strided.type_number, strided.rank - skipped, &shape[skipped], NULL, NULL, None)
        if cnp.PyArray_SIZE(result):
            self.copy_in_parts(<uint8_t*>cnp.PyArray_DATA(result), request, cnp.PyArray_NBYTES(result) // request.count)
        return result

    cdef int copy_in_parts(self, uint8_t* target, Request request, int64_t row_size) except -1:
        """Divides a large request by rows, and a large row along its first axis that has several entries."""
        cdef int64_t row_cost = max(row_size, <int64_t>MIN_ROW_COST)
        if likely(request.count * row_cost <= MAX_PART_BYTES):
            return self.copy_part(target, &request, row_size)
        cdef Request part = request
        cdef Strided entries = request.strided[0]
        cdef int axis = request.rows != NULL
        cdef int64_t first = 0, length = request.count, size = row_size, count
        if request.count == 1:
            while entries.shape[axis] == 1:
                axis += 1
            part.strided, length = &entries, entries.shape[axis]
            size = row_cost = row_size // length
        while first < length:
            count = min(max(MAX_PART_BYTES // row_cost, 1), length - first)
            if request.count == 1:
                entries.data, entries.shape[axis] = request.strided.data + first * entries.strides[axis], count
            else:
                part.rows, part.count = request.rows + first, count
            self.copy_in_parts(target + first * size, part, count * size // part.count)
            first += count
            PyErr_CheckSignals()
        return 0

    cdef int copy_part(self, uint8_t* target, Request* request, int64_t row_size) except -1:
        cdef const Strided* strided = request.strided
        cdef Memory memory = self.object_index.memory
        cdef int64_t size = request.count * row_size
        cdef bint is_advised = request.is_advised and memory.mapped
        cdef const uint8_t* overflow
        cdef Walk walk
        plan_walk(strided, request.rows != NULL, &walk)
        if unlikely(request.whole.start != NULL) and self.copy_staged(target, request, &walk, row_size):
            return 0
        is_advised = is_advised and is_worth_advice(&self.warm_reads, size)
        if is_advised:
            request.advised_size = 0 if is_thin(strided, &walk) else walk.span  # Ordinary readahead suits thin rows.
            with nogil:
                advise(memory, advised_row, request, request.count)
                overflow = copy_rows(target, strided, &walk, request.rows, request.count)
                end_advised_read(memory, &self.warm_reads)
        elif size <= MAX_BYTES_WITH_GIL:
            overflow = copy_rows(target, strided, &walk, request.rows, request.count)
        else:
            with nogil:
                overflow = copy_rows(target, strided, &walk, request.rows, request.count)
        if overflow != NULL:
            raise self.too_wide(overflow, load_integer(overflow, 8, strided.conversion.swap))
        return 0

    cdef bint copy_staged(self, uint8_t* target, const Request* request, const Walk* walk, int64_t row_size) except -1:
        """For a memory with gaps. Returns False, having copied nothing, if the rows can be read where they are."""
        cdef Runs runs
        cdef Walk staged_walk
        plan_runs(request.strided, request.rows, &runs)
        if not needs_staging(self, &runs, walk, request.count, request.whole):
            return False
        plan_walk(&runs.staged, request.rows != NULL, &staged_walk)
        cdef bytearray staged = None
        if not is_verbatim(&runs.staged, &staged_walk):
            staged = bytearray(request.count * runs.per_row * runs.size)
        cdef uint8_t* source = target if staged is None else <uint8_t*>staged
        stage(self.object_index.memory, source, run_at, &runs, request.count * runs.per_row)
        cdef const uint8_t* overflow
        cdef int64_t i
        for i in range(0 if staged is None else request.count):
            overflow = copy_row(target + i * row_size, source, &runs.staged, &staged_walk)
            if overflow != NULL:
                run = run_at(&runs, i * runs.per_row + (overflow - source) // runs.size)
                raise self.too_wide(run.start + (overflow - source) % runs.size,
                                    load_integer(overflow, 8, runs.staged.conversion.swap))
            source += runs.per_row * runs.size
        return True


cdef Span advised_row(void* batch, int64_t i) noexcept nogil:
    cdef const Request* request = <Request*>batch
    return Span(row_start(request.strided, request.rows, i), request.advised_size)


cdef const uint8_t* copy_rows(
    uint8_t* target, const Strided* strided, const Walk* walk, const int64_t* rows, int64_t count
) noexcept nogil:
    """Returns the address of a number that does not fit, or NULL."""
    cdef int64_t i, later, lead = rows_ahead(walk)
    cdef int64_t row_size = walk.elements * strided.parts * strided.conversion.target_width
    cdef const uint8_t* overflow
    if count > 1 and strided.strides[0] < walk.strides[0] and walk.elements > BAND_ELEMENTS:
        return copy_interleaved_rows(target, strided, walk, rows, count)
    for i in range(count):
        if i % ROWS_LOOKED_UP == 0:
            for later in range(i, min(i + ROWS_LOOKED_UP, count)):
                prefetch(row_start(strided, rows, later))
        if i + lead < count:
            prefetch_row(row_start(strided, rows, i + lead), walk)
        overflow = copy_row(target + i * row_size, row_start(strided, rows, i), strided, walk)
        if overflow != NULL:
            return overflow
    return NULL


cdef const uint8_t* copy_interleaved_rows(
    uint8_t* target, const Strided* strided, const Walk* walk, const int64_t* rows, int64_t count
) noexcept nogil:
    """Each row runs through the whole tensor, so take a band of every row before moving on, and pass over it once."""
    cdef int64_t i, first = 0, row_size = walk.elements * strided.parts * strided.conversion.target_width
    cdef int side = tile_side(strided, walk)
    cdef int64_t band_length = max(BAND_ELEMENTS * walk.shape[0] // walk.elements, 1)
    cdef const uint8_t* source
    cdef const uint8_t* overflow
    cdef Walk band = walk[0]
    while first < walk.shape[0]:
        band.shape[0] = min(band_length, walk.shape[0] - first)
        i = 0
        while i < count:
            source = row_start(strided, rows, i) + first * walk.strides[0]
            if 1 < side <= count - i and are_consecutive(rows + i, side):
                t7_transpose(target + i * row_size, row_size, source, walk.strides[0], band.shape[0], 8 // side)
                i += side
                continue
            overflow = copy_row(target + i * row_size, source, strided, &band)
            if overflow != NULL:
                return overflow
            i += 1
        first += band.shape[0]
        target += band.shape[0] * (row_size // walk.shape[0])
    return NULL


cpdef cnp.ndarray positions_within(cnp.ndarray integers, int64_t length):
    """Positions counted from the start, in a new array that no other thread can change. None if one is out of range."""
    cdef int flags = cnp.NPY_ARRAY_CARRAY | cnp.NPY_ARRAY_ENSURECOPY | cnp.NPY_ARRAY_FORCECAST
    cdef cnp.ndarray checked = cnp.PyArray_FROMANY(integers, cnp.NPY_INT64, 0, 0, flags | cnp.NPY_ARRAY_ENSUREARRAY)
    cdef int64_t* rows = <int64_t*>cnp.PyArray_DATA(checked)
    cdef int64_t i, lowest = 0 if cnp.PyArray_ISUNSIGNED(integers) else -length
    for i in range(cnp.PyArray_SIZE(checked)):
        if not lowest <= rows[i] < length:
            return None
        rows[i] += length if rows[i] < 0 else 0
    return checked


@cython.final
cdef class Excerpt(Arrays):
    """The arrays of one value inside a file. They share no memory with the file's reader, nor with another excerpt.

    Of a storage that lies outside the value, only the stretch that its tensors use is taken. If a later tensor needs
    more than was taken, the build has to be repeated, and then knows how much. Where bytes are read on demand, a thin
    tensor that shares its storage with no other in the value becomes a compact copy.
    """

    cdef object map_part
    cdef int64_t min_mapped_size
    cdef int64_t start, end
    cdef Gatherer gatherer
    cdef dict stretches  # By storage: the first element that is needed, and the end.
    cdef dict taken
    cdef dict only_users  # By storage: the start of the thin tensor that alone has used it, or None.
    cdef bint took_too_little

    def __init__(self, Gatherer gatherer not None, int64_t number, map_part, int64_t min_mapped_size):
        """`map_part(start, end)` gives a Memory of those bytes of the file, or None."""
        Arrays.__init__(self, gatherer.object_index, False, gatherer.long_width)
        self.gatherer, self.map_part, self.min_mapped_size = gatherer, map_part, min_mapped_size
        self.stretches, self.taken, self.only_users = {}, {}, {}
        cdef const Record* record = self.object_index.checked_record(number)
        if record.kind != TENSOR:  # A tensor on its own needs no more of its storage than it covers.
            self.start, self.end = record.start, record.end
        if self.end - self.start >= max(min_mapped_size, 1):
            self.window = map_part(self.start, self.end)
        if self.window is not None:
            self.window_start = self.object_index.catalog.base + self.start
            self.window_end = self.window_start + self.window.size

    def needs_another_build(self):
        """Whether the value just built lacks tensors. If so, this is now ready to give them all."""
        cdef bint took_too_little = self.took_too_little
        self.took_too_little, self.taken = False, {}
        return took_too_little

    cdef object tensor(self, Cursor* cursor, const Record* record):
        cdef Strided strided
        cdef Run run
        cdef int64_t storage, item_size, number = record - record_of(&self.object_index.catalog, 0)
        if self.object_index.memory.filled != NULL and self.gatherer.loads_compact(number):
            storage = locate_numbered(self.gatherer, number, &strided, &run)
            if self.is_taken_in_part(storage) and self.only_users.setdefault(storage, record.start) == record.start:
                attach_storage(&strided, run.data)
                item_size = strided.conversion.source_width * strided.parts
                self.widen_stretch(storage, strided.offset, span_of(&strided) // item_size)
                return self.gatherer.tensor(cursor, record)
        return Arrays.tensor(self, cursor, record)

    cdef inline bint is_taken_in_part(self, int64_t number) noexcept:
        cdef const Record* storage = record_of(&self.object_index.catalog, number)
        if (self.object_index.memory.filled != NULL
                and not (storage.flags & SHARED or self.object_index.primitives.ascii)):
            return True
        return not self.start <= storage.start < self.end

    cdef tuple widen_stretch(self, int64_t number, int64_t first, int64_t count):
        known = self.stretches.get(number, (first, first + count))
        stretch = self.stretches[number] = min(known[0], first), max(known[1], first + count)
        self.took_too_little |= stretch != known and number in self.taken
        return stretch

    cdef bint is_kept(self, int64_t number, const Run* run) noexcept:
        return Arrays.is_kept(self, number, run) or (self.is_taken_in_part(number) and self.is_worth_mapping(run))

    cdef inline bint is_worth_mapping(self, const Run* run) noexcept:
        return run.end - run.data >= max(self.min_mapped_size, 1) and can_be_viewed(self, run)

    cdef cnp.ndarray elements_from(self, int64_t number, const Run* run, int64_t* first, int64_t count):
        if not self.is_taken_in_part(number):
            return self.storage_elements(number, run)
        stretch = self.widen_stretch(number, first[0], count)
        self.took_too_little |= self.only_users.get(number) is not None
        self.only_users[number] = None
        if self.took_too_little:
            return None
        if number not in self.taken:
            self.taken[number] = self.take(number, run[0], stretch[0], stretch[1] - stretch[0])
        first[0] -= stretch[0]
        return self.taken[number]

    cdef cnp.ndarray take(self, int64_t number, Run run, int64_t first, cnp.npy_intp count):
        if count > run.count - first:
            raise Failure(<int>CHANGED, run.data - self.object_index.catalog.base)
        if run.is_text:
            return self.gatherer.storage_elements(number, &run)[first:first + count].copy()
        run.count = count
        run.data += first * run.width
        run.end = run.data + count * run.width
        cdef Memory part = None
        if self.is_worth_mapping(&run):
            part = self.map_part(run.data - self.object_index.catalog.base, run.end - self.object_index.catalog.base)
        if part is not None:
            return new_array(ndarray, self.type_number(&run), 1, &count, NULL, part.data, part)
        if run.end - run.data < LONG_RUN:  # The scan has read all the runs that are short, but not parts of others.
            self.object_index.memory.require(run.data, run.end - run.data)
        return self.decode(&run, ndarray, 1, &count, NULL)
