"""The bytes of a file at consecutive addresses: mapped, copied, borrowed, or filled in on demand."""

cimport cython
from cpython.buffer cimport (
    PyBUF_SIMPLE,
    PyBUF_WRITABLE,
    PyBUF_WRITE,
    PyBuffer_FillInfo,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from cpython.memoryview cimport PyMemoryView_FromMemory
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.stdint cimport int64_t, intptr_t, uint8_t, uintptr_t
from libc.stdlib cimport calloc, free
from libc.string cimport memchr, memcpy, memset

from .._base.platform cimport (
    T7_HUGE_PAGES,
    T7_NORMAL,
    T7_POPULATE,
    T7_RANDOM,
    T7_WILL_NEED,
    t7_advise,
    t7_back_with,
    t7_disk_reads,
    t7_is_resident,
    t7_make_writable,
    t7_map,
    t7_reserve,
    t7_set_os_error,
    t7_unmap,
    t7_unreserve,
)
from .descriptors cimport WatchedFile, native_handle

import errno
import os

__all__ = ["FILL_BLOCK_SIZE", "Memory"]


cdef extern from "protection.h":
    void* t7_guard(void* start, size_t size)
    void t7_begin_read()
    bint t7_was_cut(void* mapping)
    bint t7_lease(void* mapping, intptr_t file, const char* last_words, const char* folder, int64_t memory)
    void t7_lend(void* mapping, const char* last_words)
    void t7_forget(void* mapping)


cdef enum:
    # Linux cuts each request to the device's readahead size, which is this much by default.
    REQUEST_SIZE = 128 * 1024
    # How many scattered reads keep asking for their pages after one of them needed the disk.
    COLD_SPELL = 4
    BLOCK_SIZE = 4096
    MIN_HUGE_READ = 4 * 1024 * 1024  # From here on, a fault for each small page costs more than the read.
    MAP_ALIGNMENT = 64 * 1024  # What Windows demands of a mapping's offset, and the largest page elsewhere.
    MIN_SPILLED_GAP = 1024 * 1024
    MAX_SPILLED_GAPS = 64  # Each takes two of the mappings that a process may have.
    MAX_WINDOW_SIZE = 16 * 1024 * 1024
    MIN_SPARE_SIZE = 128 * 1024
    MAX_SPARE_SIZE = 16 * 1024 * 1024
    # malloc puts a large buffer 16 bytes into a page, and a read to there is ten times as slow on AMD's Zen 3.
    BUFFER_ALIGNMENT = 64

FILL_BLOCK_SIZE = BLOCK_SIZE

# One buffer is kept for the next file, under the GIL. Freed together with arrays of the same size, it makes malloc
# return both to the system, and faulting them in again takes ten times as long as the read.
cdef uint8_t* spare = NULL
cdef int64_t spare_size = 0


@cython.final
@cython.no_gc
cdef class Memory:
    """Bytes that stay valid for as long as this object lives; an array on them has it as its base.

    One that is filled on demand has gaps. The scan fills in all that it passes except long runs of data, so later
    readers find every header in place, and ask only for data: with `has`, `require`, `copy_out` or `staged`.

    A file that is mapped or read on demand can be rewritten at any time. Read it only inside `with memory:`, or between
    `begin_read` and `end_read`, which raise if it was; and let an array on it leave t7fast only after `lend`.
    """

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
    def read_file(WatchedFile file not None, int64_t start, int64_t end):
        """A copy of part of a file."""
        cdef Memory memory = allocate(end - start)
        file.read(memory.region, memory.size, start)
        file.require_unchanged()
        return memory

    @staticmethod
    def map(WatchedFile file not None, int64_t start, int64_t end):
        """A private, guarded view of part of a file."""
        if not 0 <= start < end <= PY_SSIZE_T_MAX:
            raise OSError(errno.EINVAL, "the file's size cannot be mapped")
        cdef Memory memory = Memory.__new__(Memory)
        cdef int64_t first = start - start % MAP_ALIGNMENT
        cdef int code, descriptor = file.descriptor if file.descriptor >= 0 else file.open_again()
        code = t7_map(native_handle(descriptor), first, end - first, <void**>&memory.region)
        if descriptor != file.descriptor:
            os.close(descriptor)
        if code:
            t7_set_os_error(code)
        memory.mapped, memory.file, memory.start = True, file, start
        memory.data = memory.region + (start - first)
        memory.size = end - start
        memory.protection = t7_guard(memory.region, end - first)
        if memory.protection == NULL:
            raise MemoryError
        return memory

    @staticmethod
    def on_demand(origin, spill=None):
        """Room for all the bytes of an `Origin`, none of which have been read: in RAM, or in a `Spill` of that size."""
        cdef Memory memory
        cdef int code
        if spill is not None:
            memory = Memory.__new__(Memory)
            PyObject_GetBuffer(spill.buffer, &memory.borrowed, PyBUF_WRITABLE)
            memory.data = memory.region = <uint8_t*>memory.borrowed.buf
            memory.spill, memory.size = spill, memory.borrowed.len
        elif origin.size <= MAX_SPARE_SIZE:
            memory = allocate(origin.size)
        else:
            memory = Memory.__new__(Memory)
            code = t7_reserve(origin.size, <void**>&memory.region)
            if code:
                t7_set_os_error(code)
            memory.reserved, memory.data, memory.size = True, memory.region, origin.size
        return with_gaps(memory, origin)

    def laid_over(self, Memory known not None, list spans):
        """Another memory for this origin, which starts with the (offset, size) `spans` of whole blocks filled in.

        It takes over the beginning of `known`, which is lent and has them at their own offsets. So only the pages that
        are touched are read, and processes share them.
        """
        if self.filled == NULL or known.region == NULL or known.region != known.data or known.size < self.size:
            raise ValueError("the known bytes do not cover the memory")
        cdef Memory memory = Memory.__new__(Memory)
        PyObject_GetBuffer(known, &memory.borrowed, PyBUF_SIMPLE)
        memory.data = memory.region = known.region
        memory.size = self.size
        with_gaps(memory, self.origin)
        cdef int64_t start, size, end = 0, known_size = 0
        cdef list gaps = []
        for start, size in [*spans, (self.size, 0)]:
            if not (end <= start and 0 <= size <= self.size - start):
                raise ValueError("the spans lie outside the memory, or out of order")
            if start - end >= MIN_SPILLED_GAP:
                gaps.append((start - end, end))
            memset(memory.filled + start // BLOCK_SIZE, True, (size + BLOCK_SIZE - 1) // BLOCK_SIZE)
            end, known_size = start + size, known_size + size
        if known_size < min(len(spans) * REQUEST_SIZE, self.size // 2):  # Readahead would bring in mostly gaps.
            known.expect(HOPPING)
        if gaps and known.mapped and self.spill is not None:  # What is filled in there must not take RAM.
            memory.spill = self.spill
            for size, start in sorted(gaps)[-MAX_SPILLED_GAPS:]:
                end = (start + size) // MAP_ALIGNMENT * MAP_ALIGNMENT
                start = (start + MAP_ALIGNMENT - 1) // MAP_ALIGNMENT * MAP_ALIGNMENT
                if code := t7_back_with(native_handle(self.spill.fileno()), start, end - start, memory.region + start):
                    t7_set_os_error(code)
        return memory

    def __dealloc__(self):
        self.size += self.dropped
        if self.protection != NULL:
            t7_forget(self.protection)
        if self.mapped:
            t7_unmap(self.region, self.data + self.size - self.region)
        elif self.reserved:
            t7_unreserve(self.region, self.size)
        elif self.borrowed.buf == NULL:
            release(self.allocation, self.capacity)
        PyBuffer_Release(&self.borrowed)
        free(self.filled)

    def map_again(self, int64_t start, int64_t end):
        """Another mapping of part of this one, which shares no edits with it."""
        cdef WatchedFile file = self.leased_file if self.file is None else self.file
        if file is None or not 0 <= start < end <= self.size + self.dropped:
            raise IndexError(start)
        return Memory.map(file, self.start + start, self.start + end)

    def __getbuffer__(self, Py_buffer* buffer, int flags):
        """Read-only, and only for bytes that need no guard."""
        if self.filled != NULL or self.file is not None and self.lent_with is None:
            raise BufferError("the memory has not been lent")
        PyBuffer_FillInfo(buffer, self, <void*>self.data, self.size, True, flags)

    def lease(self, int64_t spare_memory):
        """Where the system allows, keep a mapping's bytes as they are even if its file is rewritten."""
        file = self.file
        if self.hand_out(False, spare_memory):
            self.leased_file = file

    def lend(self, bint insist, int64_t spare_memory):
        """Make a mapping fit for arrays that leave t7fast. False if they could not be protected, unless `insist`.

        Should a writer come, the pages move to TMPDIR, or else to at most `spare_memory` bytes of RAM.
        """
        return self.hand_out(insist or self.file is not None and self.file.is_entry, spare_memory)

    cdef bint hand_out(self, bint insist, int64_t spare_memory) except -1:
        if self.file is None or self.lent_with is not None:
            return self.mapped
        # Writable, because an in-place torch operation on read-only pages is a segfault.
        cdef int code = t7_make_writable(self.data, self.size + self.dropped)
        if code:
            t7_set_os_error(code)
        cdef bytes last_words = (
            f"t7fast: {self.file.name} was rewritten, and an array on it could not be saved in time or for lack of "
            "room. Replace such a file by renaming, or load it with mmap=False.\n"
        ).encode("utf-8", "backslashreplace")
        cdef bytes folder = os.fsencode(os.environ.get("TMPDIR") or "/tmp")
        cdef bint is_safe = self.file.is_private
        cdef int descriptor
        if not is_safe:
            descriptor = self.file.open_again()
            is_safe = t7_lease(self.protection, native_handle(descriptor), last_words, folder, spare_memory)
            os.close(descriptor)
        if not (is_safe or insist):
            return False
        self.lent_with = last_words, folder
        t7_lend(self.protection, last_words)
        self.end_read()
        if is_safe:
            self.file = None
        return True

    @property
    def is_private(self):
        """Whether it can be overwritten without anyone else seeing that."""
        return self.region != NULL

    def overwrite(self, int64_t offset, bytes data not None):
        """Only before the memory is shared, and only where no array lies."""
        if self.region == NULL or not 0 <= offset <= self.size - len(data):
            raise IndexError(offset)
        self.require(self.data + offset, len(data))
        cdef int code = t7_make_writable(self.data + offset, len(data)) if self.mapped and data else 0
        if code:
            t7_set_os_error(code)
        self.begin_read()
        memcpy(<uint8_t*>self.data + offset, <const char*>data, len(data))

    def drop_tail(self, int64_t size):
        """Hide the last bytes, before the memory is shared."""
        if not 0 <= size <= self.size:
            raise IndexError(size)
        self.size -= size
        self.dropped += size

    def read(self, int64_t offset, int64_t size):
        """Up to `size` bytes from `offset` on."""
        offset = min(max(offset, 0), self.size)
        size = min(max(size, 0), self.size - offset)
        if not self.has(self.data + offset, size):
            if size > BLOCK_SIZE:  # Whoever reads a file in chunks has no further use for them.
                return bytes(self.staged([(offset, size)]))
            self.read_ahead(self.data + offset, size)
        self.begin_read()
        data = (<const char*>self.data)[offset:offset + size]
        self.end_read()
        return data

    def peek(self, int64_t offset, int64_t size):
        """Like `read`, without the megabytes of readahead that touching a cold mapping sets off."""
        if 0 <= offset < self.size:
            self.request(self.data + offset, min(size, self.size - offset))
        return self.read(offset, size)

    def __enter__(self):
        self.begin_read()

    def __exit__(self, kind, error, traceback):
        if error is None or isinstance(error, Exception):  # A change takes the blame for any other error.
            self.end_read()

    cdef void begin_read(self) noexcept:
        if self.file is not None:
            t7_begin_read()

    cdef int end_read(self) except -1:
        cdef int64_t reads_done = self.reads_done
        if reads_done != self.reads_checked:
            self.open_file.require_unchanged()
            self.reads_checked = reads_done
        if self.file is None:
            return 0
        return self.file.mark_as_changed() if t7_was_cut(self.protection) else self.file.require_unchanged()

    cdef int report(self, const uint8_t* reached) except -1:
        """For a long pass to call now and then. It lets Ctrl-C in, and tells the watcher."""
        PyErr_CheckSignals()
        if self.watcher is not None:
            self.watcher(reached - self.data)
        return 0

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

    cdef void read_in_order(self, const uint8_t* start, int64_t size) noexcept nogil:
        """Read these bytes from the disk. Unlike a request, this uses large pages, which is twice as fast."""
        if self.mapped and t7_advise(start, size, T7_POPULATE):
            self.request(start, size)

    cdef bint has(self, const uint8_t* start, int64_t size) noexcept nogil:
        """Whether these bytes can be read where they are."""
        if self.filled == NULL or size == 0:
            return True
        cdef int64_t first = (start - self.data) // BLOCK_SIZE, last = (start - self.data + size - 1) // BLOCK_SIZE
        return memchr(self.filled + first, False, last - first + 1) == NULL

    cdef int require(self, const uint8_t* start, int64_t size) except -1:
        """Fill these bytes in, for good. Threads that race to do so write the same bytes."""
        if self.has(start, size):
            return 0
        cdef int64_t first = (start - self.data) // BLOCK_SIZE, last = (start - self.data + size - 1) // BLOCK_SIZE
        cdef int64_t count
        while first <= last:
            count = 0
            while first + count <= last and not self.filled[first + count]:
                count += 1
            if count:
                self.fill_in(first, count)
            first += count + 1
        return 0

    cdef int fill_in(self, int64_t first, int64_t count) except -1:
        cdef int64_t offset = first * BLOCK_SIZE, size = min(count * BLOCK_SIZE, self.size - offset)
        if self.spill is not None:
            self.spill.make_room(offset, size)
        if self.reserved and size >= MIN_HUGE_READ:
            t7_advise(self.region + offset, size, T7_HUGE_PAGES)
        self.read_span(self.region + offset, offset, size)
        memset(self.filled + first, True, count)
        self.filled_size += size
        return 0

    cdef const uint8_t* read_ahead(self, const uint8_t* start, int64_t size) except NULL:
        """Fill in at least these bytes, and more while each call follows on from the last. Returns where they end."""
        cdef int64_t offset = start - self.data
        if self.has(start, size):  # Reading what follows can wait until it is needed.
            return self.data + min(((offset + size - 1) // BLOCK_SIZE + 1) * BLOCK_SIZE, self.size)
        if self.watcher is not None:
            self.watcher(offset)
        cdef bint follows_on = self.window_end - self.window_size <= offset <= self.window_end + self.cheap_gap
        self.window_size = min(4 * self.window_size, <int64_t>MAX_WINDOW_SIZE) if follows_on else 0
        self.window_size = max(self.window_size, self.first_window)
        cdef int64_t end = min(max(offset + size, (offset + self.window_size) // BLOCK_SIZE * BLOCK_SIZE), self.size)
        self.require(start, end - offset)
        self.window_end = min(((end - 1) // BLOCK_SIZE + 1) * BLOCK_SIZE, self.size)
        return self.data + end

    cdef int copy_out(self, uint8_t* target, const uint8_t* start, int64_t size) except -1:
        """Copy without the GIL, and without filling anything in."""
        if not self.has(start, size):
            return self.read_span(target, start - self.data, size)
        with nogil:
            memcpy(target, start, size)
        return 0

    cdef bytearray staged(self, list spans):
        """(offset, size) spans from `origin`, end to end."""
        cdef bytearray result = bytearray(sum([size for _, size in spans]))
        if spans:
            self.read_spans(result, spans, len(result))
        return result

    cdef int read_span(self, uint8_t* target, int64_t offset, int64_t size) except -1:
        if self.open_file is None or self.open_file.descriptor < 0:
            return self.read_spans(target, [(offset, size)], size)
        self.open_file.read(target, size, self.start + offset)
        self.reads_done += 1
        return 0

    cdef int read_spans(self, uint8_t* target, list spans, int64_t size) except -1:
        """Read (offset, size) spans from `origin`, end to end, into the `size` bytes at `target`."""
        with PyMemoryView_FromMemory(<char*>target, size, PyBUF_WRITE) as view:  # A traceback must not keep it usable.
            self.origin.read_into(spans, view)
        return 0


cdef Memory with_gaps(Memory memory, origin):
    memory.filled = <uint8_t*>calloc(memory.size // BLOCK_SIZE + 1, 1)
    if memory.filled == NULL:
        raise MemoryError
    memory.origin, memory.first_window, memory.cheap_gap = origin, origin.first_window, origin.cheap_gap
    if origin.held is not None:
        memory.open_file, memory.start = origin.held
    return memory


cdef Memory allocate(int64_t size):
    global spare, spare_size
    cdef Memory memory = Memory.__new__(Memory)
    if spare_size // 2 < size <= spare_size:  # A file that stays open must not hold far more than it needs.
        memory.allocation, memory.capacity = spare, spare_size
        spare, spare_size = NULL, 0
    elif 0 <= size <= PY_SSIZE_T_MAX - BUFFER_ALIGNMENT:
        memory.allocation = <uint8_t*>PyMem_RawMalloc(size + (BUFFER_ALIGNMENT if size >= MIN_SPARE_SIZE else 0))
        memory.capacity = size if memory.allocation != NULL else 0
    if memory.allocation == NULL:
        raise MemoryError
    memory.region = memory.allocation
    if memory.capacity >= MIN_SPARE_SIZE:
        memory.region += -<uintptr_t>memory.allocation % BUFFER_ALIGNMENT
    memory.data = memory.region
    memory.size = size
    return memory


cdef void release(uint8_t* allocation, int64_t capacity) noexcept:
    global spare, spare_size
    if MIN_SPARE_SIZE <= capacity <= MAX_SPARE_SIZE:
        spare, allocation = allocation, spare
        spare_size = capacity
    PyMem_RawFree(allocation)
