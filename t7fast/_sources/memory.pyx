"""The bytes of a file, mapped, copied or borrowed, and the advice that tells the kernel how they will be read."""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_FillInfo, PyBuffer_Release, PyObject_GetBuffer
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.stdint cimport int64_t, intptr_t, uint8_t
from libc.string cimport memcpy

from .._base.platform cimport (
    T7_NORMAL,
    T7_RANDOM,
    T7_WILL_NEED,
    t7_advise,
    t7_disk_reads,
    t7_is_resident,
    t7_map,
    t7_read_at,
    t7_set_os_error,
    t7_unmap,
)

import errno
import io
import os
import sys

__all__ = ["Memory"]


cdef enum:
    # Linux cuts each request to the device's readahead size, which is this much by default.
    REQUEST_SIZE = 128 * 1024
    # How many scattered reads keep asking for their pages after one of them needed the disk.
    COLD_SPELL = 4
    MAX_READ_SIZE = 1 << 30
    MIN_SPARE_SIZE = 128 * 1024
    MAX_SPARE_SIZE = 16 * 1024 * 1024

# One buffer is kept for the next file, under the GIL. Freed together with arrays of the same size, it makes malloc
# return both to the system, and faulting them in again takes ten times as long as the read.
cdef uint8_t* spare = NULL
cdef int64_t spare_size = 0


cdef intptr_t native_handle(int descriptor) except? -1:
    if sys.platform == "win32":
        import msvcrt  # Python's own C runtime owns the descriptor, and it need not be the one linked here.
        return msvcrt.get_osfhandle(descriptor)
    return descriptor


@cython.final
@cython.no_gc
cdef class Memory:
    """Bytes that stay valid for as long as this object lives; an array on them has it as its base."""

    @staticmethod
    def borrow(buffer):
        cdef Memory memory = Memory.__new__(Memory)
        PyObject_GetBuffer(buffer, &memory.borrowed, PyBUF_SIMPLE)
        memory.data = <const uint8_t*>memory.borrowed.buf
        memory.size = memory.borrowed.len
        return memory

    @staticmethod
    def copy_of(bytearray data not None):
        cdef Memory memory = allocate(len(data))
        memcpy(memory.region, <const char*>data, memory.size)
        return memory

    @staticmethod
    def read_file(int descriptor, int64_t start, int64_t end):
        """A copy of part of a file; a shorter one if the file has shrunk."""
        cdef Memory memory = allocate(end - start)
        memory.size = read_fully(native_handle(descriptor), memory.region, memory.size, start)
        return memory

    @staticmethod
    def map(int descriptor, int64_t start, int64_t end, *, bint keep_open=False):
        """A private, copy-on-write view of part of a file. `keep_open` lets `copy_out` bypass the mapping."""
        if not 0 <= start < end <= PY_SSIZE_T_MAX:
            raise OSError(errno.EINVAL, "the file's size cannot be mapped")
        cdef Memory memory = Memory.__new__(Memory)
        cdef int code = t7_map(native_handle(descriptor), end, <void**>&memory.region)
        if code:
            t7_set_os_error(code)
        memory.mapped = True
        memory.data = memory.region + start
        memory.size = end - start
        if keep_open:
            memory.file = io.FileIO(os.dup(descriptor))
            memory.handle = native_handle(memory.file.fileno())
        return memory

    def __dealloc__(self):
        if self.mapped:
            t7_unmap(self.region, self.data + self.size - self.region)
        else:
            release(self.region, self.capacity)
            PyBuffer_Release(&self.borrowed)
        if self.file is not None:
            self.file.close()

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, <void*>self.data, self.size, self.region == NULL, flags)

    def read(self, int64_t offset, int64_t size):
        """Up to `size` bytes from `offset` on."""
        offset = min(max(offset, 0), self.size)
        return (<const char*>self.data)[offset:offset + min(max(size, 0), self.size - offset)]

    def peek(self, int64_t offset, int64_t size):
        """Like `read`, without the megabytes of readahead that touching a cold mapping sets off."""
        if 0 <= offset < self.size:
            self.request(self.data + offset, min(size, self.size - offset))
        return self.read(offset, size)

    cdef void expect(self, Access access) noexcept nogil:
        if self.mapped:
            t7_advise(self.data, self.size, T7_RANDOM if access == HOPPING else T7_NORMAL)

    cdef bint begin_scattered_read(self, const uint8_t* first, const uint8_t* last) noexcept nogil:
        """Whether the pages of a read that includes these two addresses are worth a `request` each.

        Two probes miss a partly cached file, and Linux calls every page of another user's file resident,
        so recent disk activity counts as well. Threads race on these counters, which only steer advice.
        """
        if not self.mapped:
            return False
        self.disk_reads_before = t7_disk_reads()
        return self.cold_reads_left > 0 or not t7_is_resident(first) or not t7_is_resident(last)

    cdef void end_scattered_read(self) noexcept nogil:
        if not self.mapped:
            return
        if t7_disk_reads() != self.disk_reads_before:
            self.cold_reads_left = COLD_SPELL
        elif self.cold_reads_left > 0:
            self.cold_reads_left -= 1

    cdef void request(self, const uint8_t* start, int64_t size) noexcept nogil:
        """Start reading these bytes from the disk, and do not wait for them."""
        cdef int64_t done = 0
        while self.mapped and done < size:
            t7_advise(start + done, min(size - done, <int64_t>REQUEST_SIZE), T7_WILL_NEED)
            done += REQUEST_SIZE

    cdef int64_t copy_out(self, uint8_t* target, const uint8_t* start, int64_t size) except -1:
        """Copy without the GIL, and return how many bytes there were: fewer if the file has shrunk."""
        if self.file is not None:  # A read saves the cost of mapping each page, and keeps it out of the resident set.
            return read_fully(self.handle, target, size, start - self.region)
        with nogil:
            memcpy(target, start, size)
        return size


cdef Memory allocate(int64_t size):
    global spare, spare_size
    cdef Memory memory = Memory.__new__(Memory)
    if spare_size // 2 < size <= spare_size:  # A file that stays open must not hold far more than it needs.
        memory.region, memory.capacity = spare, spare_size
        spare, spare_size = NULL, 0
    elif 0 <= size <= PY_SSIZE_T_MAX:
        memory.region = <uint8_t*>PyMem_RawMalloc(size)
        memory.capacity = size if memory.region != NULL else 0
    if memory.region == NULL:
        raise MemoryError
    memory.data = memory.region
    memory.size = size
    return memory


cdef void release(uint8_t* region, int64_t capacity) noexcept:
    global spare, spare_size
    if MIN_SPARE_SIZE <= capacity <= MAX_SPARE_SIZE:
        spare, region = region, spare
        spare_size = capacity
    PyMem_RawFree(region)


cdef int64_t read_fully(intptr_t file, uint8_t* target, int64_t size, int64_t offset) except -1:
    cdef int64_t done = 0, step = 1
    cdef int code = 0
    with nogil:
        while done < size and step > 0 and code == 0:
            code = t7_read_at(file, target + done, min(size - done, <int64_t>MAX_READ_SIZE), offset + done, &step)
            done += step
    if code:
        t7_set_os_error(code)
    return done
