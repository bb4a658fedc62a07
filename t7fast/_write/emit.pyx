"""Writes the primitives of each dialect, spelled as Torch7 spells them. `write_` methods make one of its calls;
`put_` methods add to the current one, which `end_line` closes."""

cimport cython
cimport numpy as cnp
from cpython.buffer cimport PyBUF_READ
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, _PyBytes_Resize
from cpython.conversion cimport PyOS_double_to_string
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.memoryview cimport PyMemoryView_Check, PyMemoryView_FromMemory, PyMemoryView_GET_BUFFER
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.math cimport fabs, floor, isnan, signbit
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset, strlen

from .._base.compiler cimport saturating_multiply, unlikely
from .._base.containers cimport MIN_HUGE_SIZE
from .._base.platform cimport T7_HUGE_PAGES, t7_advise
from .._format.tokens cimport Text, View

import numpy

from .._base.errors import Unwritable

__all__ = ["Collector", "Emitter"]

cnp.import_array()

cdef enum:
    WRITE_SIZE = 16 * 1024 * 1024
    CHUNK_ELEMENTS = 256 * 1024
    ALIGNMENT = 64
    MAX_HEAP_BLOCK = 32 * 1024 * 1024  # malloc gives a larger one a mapping, which grows without a copy.
    MIN_ALIGNED_SIZE = 1024  # Padding a smaller storage would waste a noticeable share of the file.


@cython.final
cdef class Emitter:
    def __cinit__(self, write, bint ascii, int long_size, bint align):
        """`write` takes all of a buffer, and must not keep it."""
        self.write = write
        self.ascii = ascii
        self.long_size = 8 if ascii else long_size
        self.align = align and not ascii
        self.buffer = <uint8_t*>PyMem_Malloc(BUFFER_SIZE)
        if self.buffer == NULL:
            raise MemoryError

    def __dealloc__(self):
        PyMem_Free(self.buffer)

    cpdef flush(self):
        pass_on(self, self.buffer, self.used)
        self.used = 0

    cdef uint8_t* room(self, int64_t size) except NULL:
        if unlikely(self.used + size > BUFFER_SIZE):
            self.flush()
        self.used += size
        return self.buffer + self.used - size

    cdef int put_bytes(self, const void* data, int64_t size) except -1:
        if size > BUFFER_SIZE // 2:
            self.flush()
            pass_on(self, <const uint8_t*>data, size)
        elif size:
            memcpy(self.room(size), data, size)
        self.line_is_open |= size > 0
        return 0

    cdef int end_line(self) except -1:
        if self.ascii and self.line_is_open:  # A call that wrote nothing has no line.
            self.room(1)[0] = c'\n'
        self.line_is_open = False
        return 0

    cdef int put_integer(self, int64_t value, int width) except -1:
        cdef int32_t narrow = <int32_t>value
        if unlikely(width == 4 and narrow != value):
            raise too_wide(value)
        if self.ascii:
            return put_digits(self, value)
        if width == 4:
            memcpy(self.room(4), &narrow, 4)
        else:
            memcpy(self.room(8), &value, 8)
        return 0

    cdef int put_real(self, double value, int digits) except -1:
        """As glibc's "%.*g" prints it, in any locale."""
        if fabs(value) < 1e9 and value == floor(value) and not (value == 0 and signbit(value)):
            return self.put_integer(<int64_t>value, 8)
        if isnan(value) and signbit(value):
            return put_word(self, "-nan", 4)
        cdef char* text = PyOS_double_to_string(value, c'g', digits, 0, NULL)
        try:
            return put_word(self, text, strlen(text))
        finally:
            PyMem_Free(text)

    cdef int write_int(self, int64_t value) except -1:
        self.put_integer(value, 4)
        return self.end_line()

    cdef int write_long(self, int64_t value) except -1:
        return self.write_counts(&value, 1)

    cdef int write_double(self, double value) except -1:
        if self.ascii:
            self.put_real(value, 17)
        else:
            self.put_bytes(&value, 8)
        return self.end_line()

    cdef int write_raw(self, const void* data, int64_t size) except -1:
        self.put_bytes(data, size)
        return self.end_line()

    cdef int write_text(self, Text text) except -1:
        if unlikely(text.size != <int32_t>text.size):
            raise Unwritable("is a string of 2 GiB or more, which Torch7 cannot hold")
        self.write_int(text.size)
        return self.write_raw(text.data, text.size)

    cdef int write_counts(self, const int64_t* counts, int64_t rank) except -1:
        cdef int64_t i
        for i in range(rank):
            self.put_integer(counts[i], self.long_size)
        return self.end_line()

    cdef int write_view(self, const View* view) except -1:
        self.write_int(view.rank)
        self.write_counts(view.sizes, view.rank)
        self.write_counts(view.strides, view.rank)
        return self.write_long(view.offset + 1)

    cdef int write_version(self, Text version, int64_t padding) except -1:
        """Writes it with this many spaces at its end, in the place of any that it had."""
        version = unpadded(version)
        self.write_int(version.size + padding)
        self.put_bytes(version.data, version.size)
        memset(self.room(padding), c' ', padding)
        return self.end_line()

    cdef int write_storage_header(self, Text version, Text name, int64_t count, int width) except -1:
        """Torch7 ignores spaces after a version number, so they can align the data. Other readers reject them."""
        cdef int64_t padding = 0, data_at
        if self.align and saturating_multiply(count, width) >= MIN_ALIGNED_SIZE:
            data_at = self.flushed + self.used + 8 + unpadded(version).size + name.size + self.long_size
            padding = (ALIGNMENT - data_at % ALIGNMENT) % ALIGNMENT
        self.write_version(version, padding)
        self.write_text(name)
        return self.write_long(count)

    cdef int put_array(self, cnp.ndarray array, bint is_long) except -1:
        """The elements in row-major order, from an array of any layout and byte order, a bounded piece at a time."""
        cdef bint resized = is_long and cnp.PyArray_ITEMSIZE(array) != self.long_size
        cdef bint as_bytes = not self.ascii or cnp.PyArray_ITEMSIZE(array) == 1
        resized |= self.widens_halves and cnp.PyArray_TYPE(array) == cnp.NPY_FLOAT16
        if as_bytes and not resized and cnp.PyArray_IS_C_CONTIGUOUS(array) and cnp.PyArray_ISNOTSWAPPED(array):
            return self.put_bytes(cnp.PyArray_DATA(array), cnp.PyArray_NBYTES(array))
        dtype = array.dtype.newbyteorder("=")
        if (self.ascii or self.widens_halves) and dtype == numpy.float16:
            dtype = numpy.float32
        elif is_long:
            dtype = numpy.int64
        flags = ["external_loop", "buffered", "zerosize_ok"]
        with numpy.errstate(invalid="ignore"):
            for chunk in numpy.nditer(array, flags, [["readonly", "contig", "aligned"]], [dtype], order="C",
                                      buffersize=CHUNK_ELEMENTS):
                self.put_chunk(narrowed(chunk) if is_long and self.long_size == 4 else chunk)
        return 0

    cdef int put_chunk(self, cnp.ndarray chunk) except -1:
        cdef const void* data = cnp.PyArray_DATA(chunk)
        cdef int width = cnp.PyArray_ITEMSIZE(chunk)
        if not self.ascii or width == 1:
            return self.put_bytes(data, cnp.PyArray_NBYTES(chunk))
        cdef bint is_complex = cnp.PyArray_ISCOMPLEX(chunk), is_integer = cnp.PyArray_ISINTEGER(chunk)
        cdef int64_t i
        width >>= is_complex
        for i in range(cnp.PyArray_SIZE(chunk) << is_complex):
            if is_integer:
                self.put_integer((<int16_t*>data)[i] if width == 2 else (<int32_t*>data)[i] if width == 4
                                 else (<int64_t*>data)[i], 8)
            elif width == 4:
                self.put_real((<float*>data)[i], 9)
            else:
                self.put_real((<double*>data)[i], 17)
            if is_complex:  # ztorch writes each part with a call of its own.
                self.end_line()
        return 0


cdef Text unpadded(Text version) noexcept:
    while version.size and version.data[version.size - 1] == c' ':
        version.size -= 1
    return version


cdef int put_digits(Emitter self, int64_t value) except -1:
    cdef char[24] text
    cdef int start = 24
    cdef uint64_t rest = 0 - <uint64_t>value if value < 0 else <uint64_t>value
    while rest or start == 24:
        start -= 1
        text[start] = c'0' + rest % 10
        rest //= 10
    if value < 0:
        start -= 1
        text[start] = c'-'
    return put_word(self, &text[start], 24 - start)


cdef int put_word(Emitter self, const char* text, int64_t size) except -1:
    if self.line_is_open:
        self.room(1)[0] = c' '
    return self.put_bytes(text, size)


cdef int pass_on(Emitter self, const uint8_t* data, int64_t size) except -1:
    cdef int64_t done = 0
    while done < size:
        view = PyMemoryView_FromMemory(<char*>data + done, min(size - done, <int64_t>WRITE_SIZE), PyBUF_READ)
        try:
            self.write(view)
        finally:
            view.release()  # A traceback may keep the view for longer than the memory lasts.
        done += WRITE_SIZE
        PyErr_CheckSignals()
    self.flushed += size
    return 0


cdef object narrowed(cnp.ndarray longs):
    result = longs.astype(numpy.int32)
    if (result != longs).any():
        raise too_wide(longs[result != longs][0])
    return result


cdef object too_wide(value):
    return Unwritable(f"needs the number {value}, which does not fit in 4 bytes; use 8-byte longs or ascii")


@cython.final
cdef class Collector:
    """Collects the output of `dumps`. In a BytesIO, faulting in small pages takes longer than the encoding."""

    cdef PyObject* data  # A bytes object that nothing else refers to, so that it can be resized.
    cdef Py_ssize_t size
    cdef Py_ssize_t capacity

    def __dealloc__(self):
        Py_XDECREF(self.data)

    def write(self, chunk):
        """Append a chunk from an Emitter."""
        if not PyMemoryView_Check(chunk) or not chunk.c_contiguous:
            raise TypeError("a chunk is a contiguous memoryview")
        cdef const Py_buffer* view = PyMemoryView_GET_BUFFER(chunk)
        if self.size + view.len > self.capacity:
            self.resize(max(self.size + view.len, (4 if self.capacity <= MAX_HEAP_BLOCK else 2) * self.capacity))
        if view.len:
            memcpy(PyBytes_AS_STRING(<object>self.data) + self.size, view.buf, view.len)
            self.size += view.len

    def finish(self):
        """The bytes so far. It then starts afresh."""
        self.resize(self.size)
        result = <bytes>self.data
        Py_XDECREF(self.data)
        self.data, self.size, self.capacity = NULL, 0, 0
        return result

    cdef int resize(self, Py_ssize_t capacity) except -1:
        cdef Py_ssize_t size = self.size
        cdef bytes earlier = None
        if self.data != NULL and self.capacity <= MAX_HEAP_BLOCK and capacity > max(self.capacity, MIN_HUGE_SIZE):
            earlier = <bytes>self.data  # A resize would copy it before the new block could be given huge pages.
            Py_XDECREF(self.data)
            self.data = NULL
        self.size = self.capacity = 0  # As it is left if there is no memory.
        if self.data == NULL:
            first = PyBytes_FromStringAndSize(NULL, capacity)
            Py_INCREF(first)
            self.data = <PyObject*>first
        else:
            _PyBytes_Resize(&self.data, capacity)
        if capacity >= MIN_HUGE_SIZE:
            t7_advise(self.data, capacity + 64, T7_HUGE_PAGES)  # All of its mapping, which then stays in one piece.
        if earlier is not None:
            memcpy(PyBytes_AS_STRING(<object>self.data), PyBytes_AS_STRING(earlier), size)
        self.size, self.capacity = size, capacity
        return 0
