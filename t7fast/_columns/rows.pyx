"""Reads the rows of a column into arrays.

A *row* is the value that a key path leads to in one entry of a table. An axis is *ragged* if its length differs from
row to row. The *index* says in 16 bytes where each row is.
"""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy, memset

from .._base.compiler cimport likely, prefetch, saturating_add, saturating_multiply, unlikely
from .._base.containers cimport Vector
from .._base.ndarrays cimport new_array
from .._decode.fetch cimport (
    Runs,
    Span,
    advise,
    end_advised_read,
    is_worth_advice,
    lacks_any,
    needs_staging,
    plan_runs,
    run_at,
    span_of_value,
    stage,
)
from .._decode.navigate cimport (
    ROWS_PER_SIGNAL_CHECK,
    TableReader,
    index_items,
    is_list,
    next_token,
    offsets_in,
    passed_object,
)
from .._decode.scalars cimport Codec, codec_for, string_value
from .._decode.strided cimport (
    MAX_PART_BYTES,
    Strided,
    Walk,
    attach_storage,
    copy_row,
    is_verbatim,
    locate_strided,
    plan_walk,
)
from .._format.cursor cimport UNDECODABLE, look_ahead
from .._format.elements cimport HALF_ELEMENT, STORAGE, TENSOR, Conversion, convert, is_plain_copy, is_real, load_integer
from .._format.numerals cimport parse_numbers
from .._format.tokens cimport BOOLEAN_TAG, MAX_RANK, NUMBER_TAG, STRING_TAG, Run, Text, Token, is_object, number_count
from .._scan.object_index cimport SHARED, Record, record_of
from .._sources.memory cimport Memory

import numpy

from .._format.cursor import Failure

__all__ = ["ColumnReader", "RowReader", "RowTooLarge"]

cnp.import_array()


# Shared tables and strides let a few bytes describe a row of any size. It may grow to this much.
cdef enum:
    ROW_ALLOWANCE = 256 * 1024 * 1024
    MAX_GROWTH = 8

cdef enum:
    RAGGED = -1
    ROWS_AHEAD = 4  # How far ahead of a copy the processor is asked for its bytes.
    STRINGS_AHEAD = 24
    PREFETCHED_BYTES = 256
    IN_TENSORS = -1  # In place of the tag of the values.

# A row of the index. A tensor that can be copied as it lies is found without its headers.
cdef struct Row:
    int64_t at  # The offset of such a tensor's elements; for any other value, the complement of its own.
    int64_t length

cdef struct Extent:  # The least and the most entries along each axis.
    int64_t[MAX_RANK] least
    int64_t[MAX_RANK] most

cdef struct Target:  # One row of a C-contiguous result.
    cnp.npy_intp[MAX_RANK] shape
    int64_t[MAX_RANK + 1] sizes  # In bytes: of the row, of an entry along its first axis, and so on.

cdef struct Batch:
    void* reader  # A ColumnReader, borrowed.
    const Row* index
    const int64_t* rows

cdef type ndarray = numpy.ndarray
cdef object TEXTS = numpy.dtype(f"V{sizeof(Text)}")


class RowTooLarge(Exception):
    """Its arguments are the row's position and the limit in bytes."""


cdef class RowReader(TableReader):
    """What all readers of rows share: lists in order, the elements of tensors, and a limit on one row."""

    def __cinit__(self, *args):
        self.row_limit = ROW_ALLOWANCE + MAX_GROWTH * self.object_index.memory.size
        self.allocate, self.buffers = bytearray, {}

    cdef int raise_too_large(self) except -1 with gil:
        raise RowTooLarge(self.row, self.row_limit)

    cdef int reserve(self, Vector* vector, int64_t size) except -1 nogil:
        """Give a vector of bytes room for this many."""
        return move_vector(self, vector, max(size, 2 * vector.capacity, 64)) if size > vector.capacity else 0

    cdef int repeat_last_bound(self, Vector* bounds, int64_t count) except -1 nogil:
        """Until there are `count`. The first is 0."""
        self.reserve(bounds, 8 * count + 16)
        cdef int64_t* items = <int64_t*>bounds.items
        cdef int64_t i
        for i in range(bounds.size // 8, count):
            items[i] = items[i - 1] if i else 0
        bounds.size = 8 * count
        return 0

    cdef int sort_items(self, Items* items) except -1 nogil:
        items.first_offset = self.offsets.size // sizeof(int64_t)
        self.reserve(&self.offsets, self.offsets.size + items.count * sizeof(int64_t) + 1)
        self.offsets.size += items.count * sizeof(int64_t)
        cdef int64_t* offsets = <int64_t*>self.offsets.items + items.first_offset
        memset(offsets, 0xFF, items.count * sizeof(int64_t))
        if not index_items(self.catalog, &self.cursor, offsets, 0, items.count, items.count, True):
            self.raise_changed()
        return 0

    cdef int bring_elements(self, Strided* strided, const Run* run, int64_t storage) except -1 nogil:
        """Make a located tensor that has elements readable, until the next one."""
        if unlikely(run.is_text):
            strided.in_file = False
            strided.conversion.source_width = strided.conversion.target_width
            attach_storage(strided, parse_storage(self, run, storage, strided.conversion.target_width))
            return 0
        strided.in_file = True
        attach_storage(strided, run.data)
        return 0 if likely(self.object_index.memory.filled == NULL) else read_missing(self, strided)

    cdef int check_overflow(self, const uint8_t* overflow, const Strided* strided) except -1 nogil:
        if unlikely(overflow != NULL):
            with gil:
                raise self.arrays.too_wide(overflow if strided.in_file else self.cursor.at,
                                           load_integer(overflow, 8, strided.conversion.swap))
        return 0


cdef int move_vector(RowReader reader, Vector* vector, int64_t capacity) except -1 with gil:
    array = numpy.frombuffer(reader.allocate(capacity), numpy.uint8, capacity)
    if vector.size:
        memcpy(cnp.PyArray_DATA(array), vector.items, vector.size)
    reader.buffers[<size_t>vector] = array
    vector.items, vector.capacity = <char*>cnp.PyArray_DATA(array), capacity
    return 0


cdef const uint8_t* parse_storage(RowReader reader, const Run* run, int64_t storage, int width) except NULL nogil:
    """A text storage of one row's own is parsed in passing. `Arrays` keeps shared ones, and words the errors."""
    cdef const uint8_t* at = run.data
    cdef int64_t count = number_count(run)
    if not record_of(reader.catalog, storage).flags & SHARED and run.element != HALF_ELEMENT:
        reader.reserve(&reader.elements, count * width)
        if parse_numbers(&at, run.end, <uint8_t*>reader.elements.items, count, width, is_real(run.element)) == count:
            return <const uint8_t*>reader.elements.items
    return parse_with_arrays(reader, run, storage)


cdef const uint8_t* parse_with_arrays(RowReader reader, const Run* run, int64_t storage) except NULL with gil:
    reader.parsed = reader.arrays.storage_elements(storage, run)
    return <const uint8_t*>cnp.PyArray_DATA(reader.parsed)


cdef int read_missing(RowReader reader, Strided* strided) except -1 with gil:
    cdef Walk walk
    cdef Runs runs
    plan_walk(strided, 0, &walk)
    plan_runs(strided, NULL, &runs)
    if needs_staging(reader.arrays, &runs, &walk, 1, Span(strided.data, walk.span)):
        reader.reserve(&reader.elements, runs.per_row * runs.size)
        stage(reader.object_index.memory, <uint8_t*>reader.elements.items, run_at, &runs, runs.per_row)
        strided[0] = runs.staged
        strided.data, strided.in_file = <const uint8_t*>reader.elements.items, False
    return 0


@cython.final
cdef class ColumnReader(RowReader):
    """Copies rows into arrays, once a Schema has found their type and shape."""

    cdef int rank
    cdef int64_t[MAX_RANK] shape
    cdef int last_ragged  # Or -1.
    cdef int tag
    cdef int type_number
    cdef int width  # Of a value in the result. A string is first noted as a Text.
    cdef Conversion conversion  # That makes the index's elements native.
    cdef str encoding
    cdef bint is_scattered
    cdef bytearray staged

    def __cinit__(self, arrays, tuple shape not None, dtype, bint in_tensors, str encoding):
        """`shape` is that of a row, with None for each ragged axis."""
        if len(shape) >= self.object_index.max_rank:
            raise ValueError("too many axes")
        self.rank, self.last_ragged, self.encoding = len(shape), -1, encoding
        for axis, size in enumerate(shape):
            self.shape[axis] = RAGGED if size is None else size
            self.last_ragged = axis if size is None else self.last_ragged
        self.type_number = dtype.num
        self.tag = (IN_TENSORS if in_tensors else STRING_TAG if self.type_number == cnp.NPY_OBJECT
                    else BOOLEAN_TAG if self.type_number == cnp.NPY_BOOL else NUMBER_TAG)
        self.width = sizeof(Text) if self.tag == STRING_TAG else dtype.itemsize
        width = self.width // (2 if dtype.kind == "c" else 1)
        self.conversion = Conversion(width, width, self.object_index.primitives.swap and width > 1)

    def index(self, cnp.ndarray rows not None):
        """For the row at each offset, where it is and its first axis's length."""
        cdef const int64_t* offsets = offsets_in(rows)
        cdef int64_t first, row, count = len(rows)
        result = numpy.empty((count, 2), numpy.int64)
        cdef Row* index = <Row*>cnp.PyArray_DATA(result)
        for first in range(0, count, ROWS_PER_SIGNAL_CHECK):
            with nogil:
                for row in range(first, min(first + ROWS_PER_SIGNAL_CHECK, count)):
                    index[row] = Row(~offsets[row], 0)
                    if self.rank:
                        begin_row(self, row, offsets[row])
                        look_ahead(&self.cursor)
                        self.index_row(index + row)
            self.object_index.memory.report(self.cursor.at)
        return result

    def stack(self, cnp.ndarray index not None, positions, padding=None):
        """The rows as one array. Ragged axes take the length of the longest, and are filled up with `padding`."""
        cdef cnp.ndarray checked = self.checked_rows(positions, index)
        cdef const Row* entries = <Row*>cnp.PyArray_DATA(index)
        cdef const int64_t* rows = <int64_t*>cnp.PyArray_DATA(checked)
        cdef int64_t i, first = 0, count = cnp.PyArray_SIZE(checked)
        cdef Extent extent
        cdef Target target
        self.begin_extent(&extent)
        if self.last_ragged >= 0:
            with nogil:
                for i in range(count):
                    self.measure_row(entries, rows[i], &extent)
        self.plan_target(&extent, 0, &target)
        cdef cnp.ndarray result = self.new_result(count, 0, &target, padding)
        cdef uint8_t* data = <uint8_t*>cnp.PyArray_DATA(result)
        cdef int64_t part = min(MAX_PART_BYTES // max(target.sizes[0], 1) + 1, <int64_t>ROWS_PER_SIGNAL_CHECK)
        while first < count:
            part = min(part, count - first)
            self.copy_rows(data + first * target.sizes[0], &target, entries, rows + first, part,
                           self.begin_batch(entries, rows + first, part))
            self.end_batch()
            first += part
            PyErr_CheckSignals()
        return self.finished(result, padding)

    def each(self, cnp.ndarray index not None, positions):
        """An array for each row, or a list where the row's own items differ in shape."""
        cdef cnp.ndarray checked = self.checked_rows(positions, index), array
        cdef const Row* entries = <Row*>cnp.PyArray_DATA(index)
        cdef const int64_t* rows = <int64_t*>cnp.PyArray_DATA(checked)
        cdef int64_t i, count = cnp.PyArray_SIZE(checked)
        cdef Extent extent
        cdef Target target
        cdef list result = []
        cdef const uint8_t* staged = self.begin_batch(entries, rows, count)
        for i in range(count):
            if entries[rows[i]].at < 0:
                begin_row(self, rows[i], ~entries[rows[i]].at)
                result.append(self.next_array(0))
            else:
                self.begin_extent(&extent)
                self.measure_row(entries, rows[i], &extent)
                self.plan_target(&extent, 0, &target)
                array = self.new_result(-1, 0, &target, None)
                self.copy_elements(<uint8_t*>cnp.PyArray_DATA(array), self.source_of(entries + rows[i], &staged),
                                   target.sizes[0])
                result.append(array)
            PyErr_CheckSignals()
        self.end_batch()
        return result

    # The index

    cdef int index_row(self, Row* row) except -1 nogil:
        cdef const Record* record = self.next_object()
        cdef Strided strided
        cdef Walk walk
        cdef Run run
        if record.kind != TENSOR and record.kind != STORAGE:
            row.length = self.object_index.entry_count(&self.cursor, record)
            return 0
        locate_strided(self.arrays, &self.cursor, record, &strided, &run)
        row.length = strided.shape[0]
        if run.is_text or strided.rank != self.rank or self.last_ragged > 0 or strided.type_number != self.type_number:
            return 0
        cdef int axis
        for axis in range(self.rank):
            if strided.shape[axis] == 0 or strided.shape[axis] != self.shape[axis] and self.shape[axis] != RAGGED:
                return 0
            strided.strides[axis] *= run.width
        strided.conversion.swap = False  # The copy swaps, but does not change widths.
        plan_walk(&strided, 0, &walk)
        if is_verbatim(&strided, &walk):
            row.at = run.data + strided.offset * run.width - self.catalog.base
        return 0

    cdef cnp.ndarray checked_rows(self, positions, cnp.ndarray index):
        """A copy, which no other thread can change, with every position counted from the start.

        The index may come from the cache, so its rows are checked as a file's offsets are.
        """
        cdef cnp.ndarray checked = numpy.array(positions, numpy.int64, order="C")
        cdef int64_t* rows = <int64_t*>cnp.PyArray_DATA(checked)
        cdef const Row* entries = <Row*>cnp.PyArray_DATA(index)
        cdef int64_t i, length = len(index)
        for i in range(cnp.PyArray_SIZE(checked)):
            if not -length <= rows[i] < length:
                raise IndexError(f"row {rows[i]} is outside a column of {length:,}")
            rows[i] += length if rows[i] < 0 else 0
            prefetch(entries + rows[i])
        for i in range(cnp.PyArray_SIZE(checked)):
            if unlikely(not self.lies_in_file(entries + rows[i])):
                self.raise_changed()
            prefetch(self.start_of(entries + rows[i]))
        return checked

    cdef inline bint lies_in_file(self, const Row* row) noexcept:
        cdef int64_t limit = self.object_index.limit
        if row.at < 0:
            return ~row.at < limit and row.length >= 0
        if self.rank == 0 or self.last_ragged > 0 or self.tag != IN_TENSORS:
            return False
        return row.length >= 0 and self.shape[0] in (RAGGED, row.length) and self.bytes_in(row) <= limit - row.at

    cdef inline int64_t bytes_in(self, const Row* row) noexcept nogil:
        cdef int64_t size = saturating_multiply(row.length, self.width)
        cdef int axis
        for axis in range(1, self.rank):
            size = saturating_multiply(size, self.shape[axis])
        return size

    cdef const uint8_t* begin_batch(self, const Row* index, const int64_t* rows, int64_t count) except? NULL:
        """Have all the rows fetched at once. Returns their elements if those had to be staged, or NULL."""
        cdef Memory memory = self.object_index.memory
        cdef Batch batch = Batch(<void*>self, index, rows)
        cdef int64_t i, size = 0
        for i in range(count):
            size = saturating_add(size, elements_of_row(&batch, i).size)
        self.is_scattered = (memory.mapped and count > 1 and self.rank > 0  # For less, probes cost more than the read.
                             and is_worth_advice(&self.arrays.warm_reads, size))
        if self.is_scattered:
            with nogil:
                advise(memory, advised_row, &batch, count)
        if memory.filled == NULL or not lacks_any(memory, elements_of_row, &batch, count):
            return NULL
        self.staged = bytearray(size)
        stage(memory, self.staged, elements_of_row, &batch, count)
        return self.staged

    cdef void end_batch(self) noexcept:
        self.staged = None
        if self.is_scattered:
            end_advised_read(self.object_index.memory, &self.arrays.warm_reads)

    cdef inline const uint8_t* start_of(self, const Row* row) noexcept nogil:
        return self.catalog.base + (row.at if row.at >= 0 else ~row.at)

    cdef inline const uint8_t* source_of(self, const Row* row, const uint8_t** staged) noexcept nogil:
        """Rows are asked for in the order of their batch."""
        if likely(staged[0] == NULL):
            return self.catalog.base + row.at
        staged[0] += self.bytes_in(row)
        return staged[0] - self.bytes_in(row)

    # Shapes

    cdef void begin_extent(self, Extent* extent) noexcept nogil:
        cdef int axis
        for axis in range(self.rank):
            extent.most[axis] = max(self.shape[axis], 0)
            extent.least[axis] = self.shape[axis]

    cdef inline int measure_row(self, const Row* index, int64_t row, Extent* extent) except -1 nogil:
        if likely(self.last_ragged <= 0):
            return note_length(extent, 0, index[row].length)
        begin_row(self, row, ~index[row].at)
        return self.measure(0, extent)

    cdef int measure(self, int axis, Extent* extent) except -1 nogil:
        """Note the lengths in the value at the cursor, and move past it."""
        cdef const Record* record = self.next_object()
        cdef const uint8_t* resume = self.cursor.at
        cdef Items items
        cdef Strided strided
        cdef Run run
        cdef int64_t i
        if record.kind == TENSOR or record.kind == STORAGE:
            locate_strided(self.arrays, &self.cursor, record, &strided, &run)
            for i in range(min(strided.rank, self.rank - axis)):
                note_length(extent, axis + i, strided.shape[i])
        else:
            begin_items(self, record, &items)
            note_length(extent, axis, items.count)
            spend(self, 8 * items.count)
            for i in range(items.count if axis < self.last_ragged else 0):
                move_to_item(self, &items, i)
                self.measure(axis + 1, extent)
            end_items(self, &items)
        self.cursor.at = resume
        return 0

    cdef void plan_target(self, const Extent* extent, int first_axis, Target* target) noexcept nogil:
        """A size that overflows is never used, since NumPy refuses the shape."""
        cdef int axis
        target.sizes[self.rank] = self.width
        for axis in reversed(range(first_axis, self.rank)):
            target.shape[axis] = extent.most[axis]
            target.sizes[axis] = <size_t>target.sizes[axis + 1] * <size_t>extent.most[axis]

    cdef cnp.ndarray new_result(self, int64_t count, int first_axis, const Target* target, padding):
        """With a first axis of `count` rows, unless that is -1."""
        cdef cnp.npy_intp[MAX_RANK + 1] shape
        cdef int axis, rank = count >= 0
        shape[0] = count
        for axis in range(first_axis, self.rank):
            shape[rank] = target.shape[axis]
            rank += 1
        if self.tag == STRING_TAG:
            return numpy.zeros([shape[axis] for axis in range(rank)], TEXTS)
        result = new_array(ndarray, self.type_number, rank, shape, NULL, NULL, None)
        if padding is not None and self.last_ragged >= 0:
            result.fill(padding)
        return result

    cdef object finished(self, cnp.ndarray result, padding):
        if self.tag != STRING_TAG:
            return result
        cdef const Text* texts = <Text*>cnp.PyArray_DATA(result)
        cdef Codec codec = codec_for(self.encoding)
        cdef Py_ssize_t i = 0
        strings = numpy.empty(cnp.PyArray_SIZE(result), object)
        cdef PyObject** slots = <PyObject**>cnp.PyArray_DATA(strings)
        try:
            for i in range(cnp.PyArray_SIZE(result)):
                string = padding if texts[i].data == NULL else string_value(texts + i, &codec)
                Py_INCREF(string)
                Py_XDECREF(slots[i])
                slots[i] = <PyObject*>string
        except UnicodeDecodeError as error:
            raise Failure(<int>UNDECODABLE, texts[i].data - self.catalog.base, error.encoding) from None
        return strings.reshape((<object>result).shape)

    # Values

    cdef int copy_rows(
        self, uint8_t* data, const Target* target, const Row* index, const int64_t* rows, int64_t count,
        const uint8_t* staged
    ) except -1:
        cdef int64_t i, ahead
        cdef const Row* row
        cdef int64_t lead = ROWS_AHEAD if self.rank else STRINGS_AHEAD, reach = PREFETCHED_BYTES if self.rank else 128
        with nogil:
            for i in range(-lead, count):
                if i + lead + STRINGS_AHEAD < count:
                    prefetch(index + rows[i + lead + STRINGS_AHEAD])
                if i + lead < count:
                    for ahead in range(0, reach, 64):
                        prefetch(<const void*>(<size_t>self.start_of(index + rows[i + lead]) + ahead))
                if i < 0:
                    continue
                row = index + rows[i]
                if row.at < 0:
                    begin_row(self, rows[i], ~row.at)
                    self.copy(data + i * target.sizes[0], 0, target)
                    continue
                self.copy_elements(data + i * target.sizes[0], self.source_of(row, &staged),
                                   row.length * target.sizes[1])
        return 0

    cdef inline void copy_elements(self, uint8_t* data, const uint8_t* source, int64_t size) noexcept nogil:
        cdef Conversion as_bytes = Conversion(1, 1, False)
        if likely(is_plain_copy(&self.conversion)):
            convert(data, source, size, &as_bytes)
        else:
            convert(data, source, size // self.conversion.source_width, &self.conversion)

    cdef object next_array(self, int axis):
        """The value at the cursor, which moves past it."""
        cdef const uint8_t* start = self.cursor.at
        cdef Extent extent
        cdef Target target
        cdef Items items
        cdef int64_t i, spent = self.spent
        self.begin_extent(&extent)
        if axis <= self.last_ragged:
            self.measure(axis, &extent)
            self.cursor.at, self.spent = start, spent
        for i in range(axis, self.rank):
            if extent.least[i] != extent.most[i] and extent.least[i] != RAGGED:
                break
        else:
            self.plan_target(&extent, axis, &target)
            array = self.new_result(-1, axis, &target, None)
            self.copy(<uint8_t*>cnp.PyArray_DATA(array), axis, &target)
            return self.finished(array, None)
        cdef const Record* record = self.next_object()
        cdef const uint8_t* resume = self.cursor.at
        cdef list arrays = []
        if not is_list(record) or axis == self.rank - 1:
            self.raise_changed()
        begin_items(self, record, &items)
        for i in range(items.count):
            move_to_item(self, &items, i)
            spend(self, 128)
            arrays.append(self.next_array(axis + 1))
        end_items(self, &items)
        self.cursor.at = resume
        return arrays

    cdef inline int copy(self, uint8_t* data, int axis, const Target* target) except -1 nogil:
        """Copy the value at the cursor, and move past it."""
        cdef Token token
        if axis < self.rank:
            return self.copy_object(data, axis, target)
        next_token(self, &token)
        if unlikely(token.tag != self.tag):
            return self.raise_changed()
        if self.tag == STRING_TAG:
            (<Text*>data)[0] = token.text
            spend(self, token.text.size)
        elif self.tag == BOOLEAN_TAG:
            data[0] = token.integer == 1
        elif self.type_number == cnp.NPY_FLOAT64:
            (<double*>data)[0] = token.number
        elif likely(-(2.0**63) < token.number < 2.0**63):
            (<int64_t*>data)[0] = <int64_t>token.number
        else:
            self.raise_changed()
        return 0

    cdef int copy_object(self, uint8_t* data, int axis, const Target* target) except -1 nogil:
        cdef const Record* record = self.next_object()
        cdef const uint8_t* resume = self.cursor.at
        cdef Items items
        cdef int64_t i
        if record.kind == TENSOR or record.kind == STORAGE:
            self.copy_tensor(data, axis, target, record)
        else:
            begin_items(self, record, &items)
            self.check_length(items.count, axis, target)
            spend(self, 8 * items.count)
            for i in range(items.count):
                move_to_item(self, &items, i)
                self.copy(data + i * target.sizes[axis + 1], axis + 1, target)
            end_items(self, &items)
        self.cursor.at = resume
        return 0

    cdef int copy_tensor(self, uint8_t* data, int axis, const Target* target, const Record* record) except -1 nogil:
        cdef Strided strided
        cdef Run run
        cdef int64_t storage = locate_strided(self.arrays, &self.cursor, record, &strided, &run), count = 1
        cdef int inner, padded_axes = 0
        for inner in range(min(strided.rank, self.rank - axis)):
            self.check_length(strided.shape[inner], axis + inner, target)
            count *= strided.shape[inner]
            padded_axes = inner if strided.shape[inner] < target.shape[axis + inner] else padded_axes
        if count == 0:
            return 0
        if unlikely(strided.rank != self.rank - axis or strided.type_number != self.type_number
                    or self.tag != IN_TENSORS):
            self.raise_changed()
        spend(self, count * self.width)
        self.bring_elements(&strided, &run, storage)
        cdef Walk walk
        plan_walk(&strided, padded_axes, &walk)
        return self.copy_parts(data, strided.data, &strided, &walk, 0, padded_axes, &target.sizes[axis + 1])

    cdef int copy_parts(
        self, uint8_t* data, const uint8_t* source, const Strided* strided, const Walk* walk, int axis, int walked_axis,
        const int64_t* steps
    ) except -1 nogil:
        """The axes before `walked_axis` have padding after each of their entries."""
        cdef int64_t i
        if axis == walked_axis:
            return self.check_overflow(copy_row(data, source, strided, walk), strided)
        for i in range(strided.shape[axis]):
            self.copy_parts(data + i * steps[axis], source + i * strided.strides[axis], strided, walk, axis + 1,
                            walked_axis, steps)
        return 0

    cdef inline int check_length(self, int64_t length, int axis, const Target* target) except -1 nogil:
        if likely(length == target.shape[axis] or length < target.shape[axis] and self.shape[axis] == RAGGED):
            return 0
        return self.raise_changed()

    cdef inline const Record* next_object(self) except NULL nogil:
        """A tensor, a storage or a list."""
        cdef Token token
        next_token(self, &token)
        if unlikely(not is_object(&token)):
            self.raise_changed()
        cdef const Record* record = passed_object(self, &token)
        if unlikely(record.kind != TENSOR and record.kind != STORAGE and not is_list(record)):
            self.raise_changed()
        return record


cdef Span elements_of_row(void* context, int64_t i) noexcept nogil:
    """Empty for a row that is found through its headers."""
    cdef const Batch* batch = <Batch*>context
    cdef const Row* row = batch.index + batch.rows[i]
    cdef int64_t size = (<ColumnReader>batch.reader).bytes_in(row) if row.at >= 0 else 0
    return Span((<ColumnReader>batch.reader).start_of(row), size)


cdef Span advised_row(void* context, int64_t i) noexcept nogil:
    cdef const Batch* batch = <Batch*>context
    cdef int64_t at = batch.index[batch.rows[i]].at
    return elements_of_row(context, i) if at >= 0 else span_of_value((<ColumnReader>batch.reader).catalog, ~at)


cdef inline int note_length(Extent* extent, int axis, int64_t length) noexcept nogil:
    extent.most[axis] = max(extent.most[axis], length)
    extent.least[axis] = length if extent.least[axis] == RAGGED else min(extent.least[axis], length)
    return 0
