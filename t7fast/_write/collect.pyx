"""Collects the output of `dumps`. In a BytesIO, faulting in small pages takes longer than the encoding."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, _PyBytes_Resize
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.string cimport memcpy

from .._base.containers cimport MIN_HUGE_SIZE
from .._base.platform cimport T7_HUGE_PAGES, t7_advise

__all__ = ["Collector"]


@cython.final
cdef class Collector:
    cdef PyObject* data  # A bytes object that nothing else refers to, so that it can be resized.
    cdef Py_ssize_t size
    cdef Py_ssize_t capacity

    def __dealloc__(self):
        Py_XDECREF(self.data)

    def write(self, const unsigned char[::1] chunk not None):
        if self.size + len(chunk) > self.capacity:
            self.resize(max(self.size + len(chunk), 2 * self.capacity))
        if len(chunk):
            memcpy(PyBytes_AS_STRING(<object>self.data) + self.size, &chunk[0], len(chunk))
            self.size += len(chunk)

    def finish(self):
        """The bytes so far. It then starts afresh."""
        self.resize(self.size)
        result = <bytes>self.data
        Py_XDECREF(self.data)
        self.data, self.size, self.capacity = NULL, 0, 0
        return result

    cdef int resize(self, Py_ssize_t capacity) except -1:
        cdef Py_ssize_t size = self.size
        self.size = self.capacity = 0  # As it is left if there is no memory.
        if self.data == NULL:
            first = PyBytes_FromStringAndSize(NULL, capacity)
            Py_INCREF(first)
            self.data = <PyObject*>first
        else:
            _PyBytes_Resize(&self.data, capacity)
        if capacity >= MIN_HUGE_SIZE:
            t7_advise(self.data, capacity + 64, T7_HUGE_PAGES)  # All of its mapping, which then stays in one piece.
        self.size, self.capacity = size, capacity
        return 0
