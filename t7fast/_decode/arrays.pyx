"""Checked tensor and storage descriptors to NumPy arrays: views where the bytes allow, copies otherwise."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t

from .._base.compiler cimport likely, unlikely
from .._base.ndarrays cimport new_array
from .._format.cursor cimport CHANGED, TOO_WIDE, Cursor, bad_number
from .._format.elements cimport (
    HALF_ELEMENT,
    INT_ELEMENT,
    LONG_ELEMENT,
    TYPE_NUMBERS,
    ZFLOAT_ELEMENT,
    Conversion,
    Element,
    convert,
    element_width,
    is_plain_copy,
    is_real,
    load_integer,
    parts_of,
)
from .._format.numerals cimport parse_integer, parse_numbers, skip_numbers
from .._format.tokens cimport LONG_RUN, MAX_RANK, Run, View, number_count
from .._scan.object_index cimport SHARED, ObjectIndex, Record, record_of

import numpy

from .._base.threads import run_in_threads
from .._format.cursor import Failure

__all__ = ["Arrays"]

cdef extern from "inlining.h":
    pass

cnp.import_array()


cdef enum:
    MAX_INLINE_BYTES = 256 * 1024  # More than this is decoded without the GIL.
    MIN_PARSED_COUNT = 256  # Caching shorter text storages would cost more than parsing them again.
    MAX_UNSHARED_BYTES = 16 * 1024 * 1024  # On a busy machine, a thread costs such a copy more than it saves.
    CHUNK_BYTES = 8 * 1024 * 1024
    CHUNK_NUMBERS = 128 * 1024

cdef type ndarray = numpy.ndarray


cdef class Arrays:
    def __init__(self, ObjectIndex object_index not None, bint zero_copy, int long_width, dict parsed=None, parse=None):
        """A `long_width` of 0 keeps the stored one. `parsed` is a cache of text storages that outlives this object.

        `parse(arrays, number, count)` may give such a storage's elements from elsewhere, or else gives None.
        """
        self.object_index = object_index
        if zero_copy and object_index.memory.region != NULL and object_index.memory.filled == NULL:
            self.window = object_index.memory
            self.window_start, self.window_end = self.window.data, self.window.data + self.window.size
        self.long_width = long_width or object_index.primitives.long_size
        self.decoded = {}
        self.parsed, self.parse = parsed, parse
        self.min_parsed_count = MIN_PARSED_COUNT
        cdef int element, long_size = object_index.primitives.long_size
        for element in range(ZFLOAT_ELEMENT if object_index.primitives.plain else 0):
            if element != LONG_ELEMENT or self.long_width == long_size:
                self.verbatim_widths[element] = element_width(<Element>element, 4, long_size)

    def storage_dtype(self, int64_t number):
        cdef Run run
        self.locate_run(number, &run)
        return cnp.PyArray_DescrFromType(self.type_number(&run))

    def text_parts(self, int64_t number, int64_t most):
        """Divides a text storage for `parsed_part`: a count of at most `most`, and its distance from the start."""
        cdef Run run
        self.locate_run(number, &run)
        cdef const uint8_t* at = run.data
        cdef int64_t count
        while run.count:
            count = min(run.count, most)
            yield count, at - run.data
            run.count -= count
            with nogil:
                skip_numbers(&at, run.end, count * parts_of(run.element))

    def parsed_part(self, int64_t number, cnp.npy_intp count, int64_t distance):
        """As a new array. It starts no threads."""
        cdef Run run
        self.locate_run(number, &run)
        if not (run.is_text and 0 <= distance <= run.end - run.data and 0 <= count <= run.count):
            raise Failure(<int>CHANGED, run.data - self.object_index.catalog.base)
        run.count, run.data = count, run.data + distance
        array = new_array(ndarray, self.type_number(&run), 1, &count, NULL, NULL, None)
        fill(self, array, &run, False)
        return array

    cdef int locate_run(self, int64_t number, Run* run) except -1:
        cdef const Record* record = self.object_index.checked_record(number)
        cdef Cursor cursor = self.object_index.cursor_at(record.start)
        return self.object_index.locate_storage(&cursor, record, run)

    cdef int type_number(self, const Run* run) noexcept nogil:
        if run.element == LONG_ELEMENT or run.element == INT_ELEMENT:
            return cnp.NPY_INT32 if conversion_for(self, run).target_width == 4 else cnp.NPY_INT64
        return TYPE_NUMBERS[<int>run.element]

    cdef object tensor(self, Cursor* cursor, const Record* record):
        if self.window is not None:
            array = mapped_whole(self, record)
            if likely(array is not None):
                return array
        return Arrays.any_tensor(self, cursor, record)

    cdef object any_tensor(self, Cursor* cursor, const Record* record):
        cdef View view
        cdef Run run
        cdef cnp.npy_intp[MAX_RANK] shape, strides
        cdef int64_t number = self.object_index.locate_tensor(cursor, record, &view, &run)
        cdef Conversion conversion = conversion_for(self, &run)
        cdef int type_number = Arrays.type_number(self, &run)
        cdef int item_size = conversion.target_width * parts_of(run.element)
        cdef int64_t axis, elements = view.rank > 0, span = 1
        cdef bint contiguous = True
        for axis in reversed(range(view.rank)):
            shape[axis] = view.sizes[axis]
            strides[axis] = view.strides[axis] * item_size
            contiguous &= view.strides[axis] == elements or view.sizes[axis] == 1
            elements *= view.sizes[axis]
        if unlikely(elements == 0):
            shape[0] = view.sizes[0] if view.rank else 0
            return new_array(ndarray, type_number, max(view.rank, 1), shape, NULL, NULL, None)
        if is_in_window(self, &run) and can_be_viewed(self, &run):
            return new_array(ndarray, type_number, view.rank, shape, strides,
                             in_window(self, &run) + view.offset * item_size, self.window)
        if contiguous and elements == run.count and not self.is_kept(number, &run):
            return self.decode(&run, ndarray, view.rank, shape, strides)
        for axis in range(view.rank):
            span += (view.sizes[axis] - 1) * view.strides[axis]
        cdef cnp.ndarray storage = self.elements_from(number, &run, &view.offset, span)
        if storage is None:
            return None
        return new_array(ndarray, type_number, view.rank, shape, strides,
                         cnp.PyArray_BYTES(storage) + view.offset * item_size, storage)

    cdef object storage(self, Cursor* cursor, int64_t number, type kind):
        cdef Run run
        cdef const Record* record = record_of(&self.object_index.catalog, number)
        self.object_index.locate_storage(cursor, record, &run)
        cdef cnp.npy_intp count = run.count
        cdef int64_t first = 0
        if is_in_window(self, &run) and can_be_viewed(self, &run):
            return new_array(kind, self.type_number(&run), 1, &count, NULL, in_window(self, &run), self.window)
        if not self.is_kept(number, &run):
            return self.decode(&run, kind, 1, &count, NULL)
        cdef cnp.ndarray elements = self.elements_from(number, &run, &first, count)
        if elements is None:
            return None
        return new_array(kind, self.type_number(&run), 1, &count, NULL, cnp.PyArray_DATA(elements), elements)

    cdef bint is_kept(self, int64_t number, const Run* run) noexcept:
        """Whether a storage's decoded copy will be wanted again."""
        if record_of(&self.object_index.catalog, number).flags & SHARED:
            return True
        return self.parsed is not None and run.is_text and run.count >= self.min_parsed_count

    cdef cnp.ndarray elements_from(self, int64_t number, const Run* run, int64_t* first, int64_t count):
        """An array with at least `count` of a storage's elements from `first` on, which becomes their place in it."""
        return self.storage_elements(number, run)

    cdef cnp.ndarray storage_elements(self, int64_t number, const Run* run):
        """The decoded copy that all views of a storage share."""
        cdef cnp.npy_intp count = run.count
        if not self.is_kept(number, run):
            return self.decode(run, ndarray, 1, &count, NULL)
        cdef dict cache = self.parsed if run.is_text and self.parsed is not None else self.decoded
        elements = cache.get(number)
        if elements is None and run.is_text and self.parse is not None:
            elements = self.parse(self, number, count)
        if elements is None:
            elements = self.decode(run, ndarray, 1, &count, NULL)
        elements = cache.setdefault(number, elements)
        if cnp.PyArray_SIZE(elements) != count:
            raise Failure(<int>CHANGED, run.data - self.object_index.catalog.base)
        return elements

    cdef cnp.ndarray decode(self, const Run* run, type kind, int rank, cnp.npy_intp* shape, cnp.npy_intp* strides):
        """A new array that holds the whole run, in native form."""
        cdef Conversion conversion = conversion_for(self, run)
        cdef cnp.ndarray array = new_array(kind, self.type_number(run), rank, shape, strides, NULL, None)
        if run.is_text or not is_plain_copy(&conversion) or run.end - run.data > MAX_UNSHARED_BYTES:
            fill(self, array, run, True)
        elif likely(run.end - run.data < LONG_RUN):
            convert(<uint8_t*>cnp.PyArray_DATA(array), run.data, number_count(run), &conversion)
        else:
            self.object_index.memory.copy_out(<uint8_t*>cnp.PyArray_DATA(array), run.data, run.end - run.data)
        return array

    cdef object too_wide(self, const uint8_t* at, int64_t value):
        return Failure(<int>TOO_WIDE, at - self.object_index.catalog.base, "", value)


cdef inline bint is_in_window(Arrays arrays, const Run* run) noexcept:
    return arrays.window is not None and arrays.window_start <= run.data and run.end <= arrays.window_end


cdef inline const uint8_t* in_window(Arrays arrays, const Run* run) noexcept:
    return arrays.window.data + (run.data - arrays.window_start)


cdef inline object mapped_whole(Arrays arrays, const Record* tensor):
    cdef cnp.npy_intp[MAX_RANK] shape
    cdef Run run
    cdef int rank = locate_whole(arrays, tensor, shape, &run)
    if unlikely(rank == 0 or not is_in_window(arrays, &run)):
        return None
    return new_array(ndarray, Arrays.type_number(arrays, &run), rank, shape, NULL, in_window(arrays, &run),
                     arrays.window)


cdef int fill(Arrays arrays, cnp.ndarray array, const Run* run, bint in_threads) except -1:
    cdef bint via_floats = run.is_text and run.element == HALF_ELEMENT
    cdef cnp.npy_intp count = run.count
    cdef Decoding decoding = Decoding.__new__(Decoding)
    decoding.arrays = arrays
    decoding.array = new_array(ndarray, cnp.NPY_FLOAT32, 1, &count, NULL, NULL, None) if via_floats else array
    decoding.run = run[0]
    decoding.conversion = Conversion(4, 4, False) if via_floats else conversion_for(arrays, run)
    if not in_threads or run.end - run.data <= (MAX_INLINE_BYTES if run.is_text else MAX_UNSHARED_BYTES):
        decoding.decode(0, number_count(run), run.data, run.end - run.data > MAX_INLINE_BYTES)
    else:
        run_in_threads(decoding.decode_chunk, decoding.chunks())
    if via_floats:
        with numpy.errstate(all="ignore"):
            array.reshape(-1)[:] = decoding.array
    return 0


@cython.final
cdef class Decoding:
    """One run on its way into an array, in chunks that threads can share."""

    cdef Arrays arrays
    cdef cnp.ndarray array
    cdef Run run
    cdef Conversion conversion

    def chunks(self):
        """Each chunk's first number, its count, and its distance in bytes from the start of the run."""
        cdef int64_t first = 0, count, total = number_count(&self.run)
        cdef int64_t most = CHUNK_NUMBERS if self.run.is_text else CHUNK_BYTES // self.conversion.source_width
        cdef const uint8_t* at = self.run.data
        while first < total:
            count = min(total - first, most)
            yield first, count, at - self.run.data
            first += count
            if self.run.is_text:
                with nogil:
                    skip_numbers(&at, self.run.end, count)
            else:
                at += count * self.conversion.source_width

    def decode_chunk(self, chunk):
        cdef int64_t first, count, distance
        first, count, distance = chunk
        self.decode(first, count, self.run.data + distance, True)

    cdef int decode(self, int64_t first, int64_t count, const uint8_t* at, bint release_gil) except -1:
        cdef ObjectIndex object_index = self.arrays.object_index
        cdef int width = self.conversion.source_width
        cdef uint8_t* target = <uint8_t*>cnp.PyArray_DATA(self.array) + first * self.conversion.target_width
        cdef const uint8_t* source = at
        cdef const uint8_t* end
        if not self.run.is_text and is_plain_copy(&self.conversion):
            return object_index.memory.copy_out(target, at, count * width)
        if not self.run.is_text and not object_index.memory.has(at, count * width):
            stored = object_index.memory.read(at - object_index.catalog.base, count * width)
            source = <bytes>stored
        end = source
        cdef int64_t done
        if release_gil:
            with nogil:
                done = self.translate(target, &end, count)
        else:
            done = self.translate(target, &end, count)
        if done == count:
            return 0
        if self.run.is_text:
            raise self.text_failure(end)
        raise self.arrays.too_wide(at + (end - source), load_integer(end, width, self.conversion.swap))

    cdef int64_t translate(self, uint8_t* target, const uint8_t** at, int64_t count) noexcept nogil:
        if self.run.is_text:
            return parse_numbers(at, self.run.end, target, count, self.conversion.target_width,
                                 is_real(self.run.element))
        cdef int64_t done = convert(target, at[0], count, &self.conversion)
        at[0] += done * self.conversion.source_width
        return done

    cdef object text_failure(self, const uint8_t* at):
        cdef int64_t value = 0
        cdef ObjectIndex object_index = self.arrays.object_index
        cdef Cursor cursor = object_index.cursor_at(at - object_index.catalog.base)
        if self.run.element == LONG_ELEMENT and parse_integer(at, self.run.end, &value) != NULL:
            return self.arrays.too_wide(at, value)
        bad_number(&cursor, "a number of the storage's type")
        return object_index.failure(&cursor)
