"""An open file: positioned reads without the GIL, and whether it has been written to since it was opened."""

cimport cython
from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t, intptr_t, uint8_t, uint64_t

from .._base.platform cimport (
    T7Stamp,
    t7_change_time,
    t7_clock_tick,
    t7_read_at,
    t7_reopen,
    t7_set_aside,
    t7_set_os_error,
    t7_stamp,
    t7_wait_for_writes,
)

import os
import sys
import time

from .._base.errors import T7Error
from .._base.files import PATH_TYPES, name_of

if sys.platform == "win32":
    import msvcrt

__all__ = ["READ_FLAGS", "WatchedFile", "size_and_stamp_at", "watch_file_object"]

READ_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0)

cdef extern from "Python.h":
    # A time after 2262, or an inode of ReFS, has more than 64.
    uint64_t low_bits "PyLong_AsUnsignedLongLongMask"(object number) except? -1

cdef enum:
    MAX_READ_SIZE = 1 << 25  # So that Ctrl-C is prompt on a slow disk.
    SECOND = 1_000_000_000
    KIND_BITS = 0o170000  # Of a file's mode. Python gives Windows the same ones.
    REGULAR = 0o100000
    FOLDER = 0o040000

cdef bint is_windows = sys.platform == "win32"
cdef object stat = os.stat, close = os.close  # At exit, `os` may be gone already.


@cython.final
@cython.no_gc
cdef class WatchedFile:
    """A regular file in one state. Reads come first and the check after them, so no write can slip in between."""

    def __cinit__(self, int descriptor, label, path, bint is_private=False, bint is_borrowed=False,
                  bint is_entry=False):
        """It takes the descriptor over, unless that is borrowed. Nobody else can write to a private file."""
        self.descriptor, self.label, self.path = descriptor, label, path
        self.is_private, self.is_borrowed, self.is_entry = is_private, is_borrowed, is_entry
        if not t7_stamp(descriptor, NULL, &self.seen):
            self.seen = stamp_from(stat(descriptor))
        self.change_time = t7_change_time(native_handle(descriptor), self.seen.changed)
        if self.seen.size and not is_private:
            with nogil:
                t7_wait_for_writes(descriptor, self.seen.size)

    def __dealloc__(self):
        if self.descriptor >= 0 and not self.is_borrowed:
            close(self.descriptor)

    @property
    def name(self):
        return name_of(self.label)

    @property
    def size(self):
        """0 for anything but a regular file, and for those virtual ones that report no size."""
        return size_of(&self.seen)

    @property
    def is_folder(self):
        return self.seen.mode & KIND_BITS == FOLDER

    @property
    def stamp(self):
        return as_tuple(&self.seen)

    @property
    def has_path(self):
        return isinstance(self.path, PATH_TYPES)

    def fileno(self):
        return self.descriptor

    def state(self):
        """Numbers that differ for any other file, and for this one once it has been written to."""
        return self.seen.size, self.seen.modified, self.change_time, self.seen.inode

    def settle(self):
        """Wait until any further write would show in the file's times."""
        if not (self.is_private or self.is_entry):
            wait_for_next_tick(self.seen.modified if is_windows else self.seen.changed)

    def duplicate(self):
        """A watch on the same state of the file, which can be kept apart from this one."""
        descriptor = self.descriptor if self.is_borrowed else self.open_again()
        duplicate = WatchedFile(descriptor, self.label, self.path, self.is_private, self.is_borrowed, self.is_entry)
        self.require_unchanged()
        return duplicate

    def keep(self, bint needs_descriptor):
        """Prepare to stay open. When the process has few descriptors to spare, the file is watched by its path."""
        self.path = os.fsencode(os.path.abspath(self.path)) if isinstance(self.path, PATH_TYPES) else None
        if self.is_borrowed:
            self.descriptor, self.is_borrowed = os.dup(self.descriptor), False
        self.settle()
        if needs_descriptor:
            return
        cdef int aside = t7_set_aside(self.descriptor, 2)  # The other half is for leases.
        if aside >= 0:
            self.descriptor = aside
        elif self.is_private or self.is_entry or is_at_path(self):
            close(self.descriptor)
            self.descriptor, self.is_private = -1, self.is_private or self.is_entry

    def read_into(self, int64_t start, spans, target):
        """Put (offset, size) spans, counted from `start`, end to end in `target`."""
        cdef int64_t offset, size, done = 0
        cdef Py_buffer buffer
        if self.descriptor < 0:
            return self.duplicate().read_into(start, spans, target)
        PyObject_GetBuffer(target, &buffer, PyBUF_WRITABLE)
        try:
            for offset, size in spans:
                size = min(size, buffer.len - done)
                self.read(<uint8_t*>buffer.buf + done, size, start + offset)
                done += size
        finally:
            PyBuffer_Release(&buffer)
        self.require_unchanged()

    cdef int read(self, uint8_t* target, int64_t size, int64_t offset) except -1:
        cdef intptr_t file = native_handle(self.descriptor)
        cdef int64_t done = 0, step = 1
        cdef int code = 0
        while done < size and step > 0:
            with nogil:
                code = t7_read_at(file, target + done, min(size - done, <int64_t>MAX_READ_SIZE), offset + done, &step)
            if code:
                t7_set_os_error(code)
            PyErr_CheckSignals()
            done += step
        return 0 if done == size else self.mark_as_changed()

    cdef int require_unchanged(self) except -1:
        """Once it has raised it always does, since what was read may have been cached."""
        cdef T7Stamp now
        cdef const char* path = <const char*><bytes>self.path if self.descriptor < 0 and self.path is not None else NULL
        if self.change is None and not self.is_private:
            if not t7_stamp(self.descriptor, path, &now) or not is_same(&now, &self.seen):
                self.change = self.find_change() or self.change
        if self.change is not None:
            raise T7Error(f"{self.name} has changed since it was opened: {self.change}. Open it again.")
        return 0

    cdef int mark_as_changed(self) except -1:
        """For a read that found less of the file than there was."""
        self.require_unchanged()
        self.change = "it was truncated, or its disk failed"
        return self.require_unchanged()

    cdef str find_change(self):
        if self.descriptor < 0 and not is_at_path(self):
            return "it was removed or replaced, and too few descriptors were free to hold it open (ulimit -n)"
        cdef T7Stamp now = stamp_from(stat(self.path if self.descriptor < 0 else self.descriptor))
        if now.size != self.seen.size or now.modified != self.seen.modified:
            return "it was truncated, overwritten, appended to or touched"
        if now.changed != self.seen.changed:
            is_moved = not is_at_path(self)
            if is_moved == self.was_moved and links_and_access(&now) == links_and_access(&self.seen):
                return "its change time has moved, as when it is overwritten and its modification time is set back"
            self.seen, self.was_moved = now, is_moved
        return None

    cdef int open_again(self) except -1:
        """A descriptor for the caller to close."""
        if self.descriptor >= 0:
            return os.dup(self.descriptor)
        self.require_unchanged()
        return os.open(b"" if self.path is None else self.path, READ_FLAGS)


cdef inline bint is_same(const T7Stamp* a, const T7Stamp* b) noexcept:
    return a.size == b.size and a.modified == b.modified and a.changed == b.changed and a.inode == b.inode


cdef bint is_at_path(WatchedFile file) except -1:
    if not isinstance(file.path, PATH_TYPES):
        return False
    try:
        there = stamp_from(stat(file.path))
    except OSError:
        return False
    return there.inode == file.seen.inode and there.device == file.seen.device


cdef T7Stamp stamp_from(status) except *:
    return T7Stamp(status.st_size, low_bits(status.st_mtime_ns), low_bits(status.st_ctime_ns), low_bits(status.st_ino),
                   low_bits(status.st_dev), status.st_nlink, status.st_mode, low_bits(status.st_uid),
                   low_bits(status.st_gid))


cdef inline int64_t size_of(const T7Stamp* stamp) noexcept:
    return stamp.size if stamp.mode & KIND_BITS == REGULAR else 0


cdef tuple as_tuple(const T7Stamp* stamp):
    return stamp.modified, stamp.changed, stamp.device, stamp.inode, links_and_access(stamp)


cdef tuple links_and_access(const T7Stamp* stamp):
    """What moves a file's change time for harmless reasons. That time counts, since `cp -p` sets the other back."""
    return stamp.links, stamp.mode, stamp.user, stamp.group


def size_and_stamp_at(path):
    """Those that a WatchedFile would have, without opening the file."""
    cdef T7Stamp stamp = stamp_from(stat(path))
    return size_of(&stamp), as_tuple(&stamp)


cdef int wait_for_next_tick(int64_t changed) except -1:
    """A file's times move in ticks, so a write in the same tick as the last one would not show."""
    cdef int64_t tick = t7_clock_tick() + (SECOND if changed % SECOND == 0 else 0), age = time.time_ns() - changed
    if 0 <= age < tick:
        time.sleep((tick - age) / <double>SECOND)
    return 0


def watch_file_object(int descriptor, label):
    """The same file, for positioned reads that do not move `descriptor`. None if its opener will not share it."""
    cdef intptr_t reopened, file = native_handle(descriptor)
    if t7_reopen(file, &reopened):
        return None
    if reopened == file:
        return WatchedFile(descriptor, label, label, is_private=False, is_borrowed=True)
    return WatchedFile(msvcrt.open_osfhandle(reopened, os.O_RDONLY | os.O_NOINHERIT), label, label)


cdef intptr_t native_handle(int descriptor) except? -1:
    if is_windows:
        # Python's own C runtime owns the descriptor, and it need not be the one linked here.
        return msvcrt.get_osfhandle(descriptor)
    return descriptor
