"""Keeps a growing result out of the garbage collector's sight until it is complete.

Collections would walk it again and again, and find nothing to free. Turning the collector off would do too, but that
switch belongs to the whole process: other threads set it, and a fork inherits it.
"""

from cpython.object cimport PyObject
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdint cimport int64_t
from libc.stdlib cimport free

from .._base.compiler cimport prefetch
from .._base.containers cimport Vector, push


cdef extern from "Python.h":
    bint PyGC_IsEnabled()
    bint PyObject_GC_IsTracked(PyObject* container)
    void PyObject_GC_Track(void* container)
    void PyObject_GC_UnTrack(void* container)

cdef struct Hidden:
    Vector containers  # Owned references.
    bint is_needed


cdef inline void begin_hiding(Hidden* hidden) noexcept:
    hidden.is_needed = PyGC_IsEnabled()


cdef inline int hide(Hidden* hidden, container) except -1:
    if not hidden.is_needed or not PyObject_GC_IsTracked(<PyObject*>container):
        return 0
    cdef PyObject** slot = <PyObject**>push(&hidden.containers, sizeof(PyObject*))
    if slot == NULL:
        raise MemoryError
    Py_INCREF(container)
    slot[0] = <PyObject*>container
    PyObject_GC_UnTrack(slot[0])
    return 0


cdef inline void end_hiding(Hidden* hidden) noexcept:
    cdef PyObject** containers = <PyObject**>hidden.containers.items
    cdef int64_t i
    # Holders first. A collection would take all that precedes its holder for garbage, and then have to move it back.
    for i in reversed(range(hidden.containers.size)):
        upcoming = <const char*>containers[max(i - 16, 0)]
        prefetch(upcoming)
        prefetch(upcoming - 16)  # The collector's links lie before it.
        if not PyObject_GC_IsTracked(containers[i]):  # A dict tracks itself again when it is given a container.
            PyObject_GC_Track(containers[i])
        Py_DECREF(<object>containers[i])
    free(containers)
    hidden[0] = Hidden(Vector(NULL, 0, 0), False)
