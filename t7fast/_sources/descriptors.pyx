"""Positioned reads from an open file, without the GIL. Python has none on Windows."""

from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int64_t, intptr_t, uint8_t

from .._base.platform cimport t7_read_at, t7_reopen, t7_set_os_error

import io
import os
import sys

if sys.platform == "win32":
    import msvcrt

__all__ = ["read_spans", "with_own_position"]


cdef enum:
    MAX_READ_SIZE = 1 << 30


def with_own_position(int descriptor):
    """The same file, for positioned reads that do not move `descriptor`. None if its opener will not share it."""
    cdef intptr_t reopened, file = native_handle(descriptor)
    if t7_reopen(file, &reopened):
        return None
    if reopened == file:
        return io.FileIO(descriptor, closefd=False)
    return io.FileIO(msvcrt.open_osfhandle(reopened, os.O_RDONLY | os.O_NOINHERIT))


def read_spans(int descriptor, int64_t start, spans, target):
    """Put (offset, size) spans, counted from `start`, end to end in `target`. Returns how many bytes there were."""
    cdef intptr_t file = native_handle(descriptor)
    cdef int64_t offset, size, done = 0
    cdef Py_buffer buffer
    PyObject_GetBuffer(target, &buffer, PyBUF_WRITABLE)
    try:
        for offset, size in spans:
            done += read_fully(file, <uint8_t*>buffer.buf + done, min(size, buffer.len - done), start + offset)
    finally:
        PyBuffer_Release(&buffer)
    return done


cdef intptr_t native_handle(int descriptor) except? -1:
    if sys.platform == "win32":
        # Python's own C runtime owns the descriptor, and it need not be the one linked here.
        return msvcrt.get_osfhandle(descriptor)
    return descriptor


cdef int64_t read_fully(intptr_t file, uint8_t* target, int64_t size, int64_t offset) except -1:
    """Returns how many bytes there were: fewer if the file has shrunk."""
    cdef int64_t done = 0, step = 1
    cdef int code = 0
    with nogil:
        while done < size and step > 0 and code == 0:
            code = t7_read_at(file, target + done, min(size - done, <int64_t>MAX_READ_SIZE), offset + done, &step)
            done += step
    if code:
        t7_set_os_error(code)
    return done
