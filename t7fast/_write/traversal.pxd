cimport cython
from cpython.dict cimport PyDict_Next
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_GET_ITEM, PySequence_Fast_GET_SIZE

from .._base.compiler cimport unlikely


cdef enum Contents:
    ITEMS  # Of a list or a tuple.
    ENTRIES  # Of a dict.
    PARTS  # A list of (step, is_object, value), as `payload_parts` gives.


@cython.final
cdef class Frame:
    cdef object container
    cdef Contents contents
    cdef Py_ssize_t count
    cdef Py_ssize_t done
    cdef Py_ssize_t position  # For PyDict_Next.
    cdef object key
    cdef object value  # While its key is being visited.
    cdef bint at_key
    cdef bint keys_are_checked


@cython.final
cdef class Stack:
    cdef list frames  # Those beyond `depth` wait to be used again.
    cdef Py_ssize_t depth

    cdef list path(self)


cdef extern from "Python.h":
    Py_ssize_t references_to "Py_REFCNT"(PyObject* value)


cdef inline int push(Stack stack, container, Contents contents, Py_ssize_t count) except -1:
    if unlikely(stack.depth == len(stack.frames)):
        stack.frames.append(Frame.__new__(Frame))
    cdef Frame frame = <Frame>stack.frames[stack.depth]
    frame.container, frame.contents, frame.count = container, contents, count
    frame.done = frame.position = frame.at_key = frame.keys_are_checked = 0
    stack.depth += 1
    return 0


cdef inline PyObject* next_item(Frame frame) noexcept:
    """Borrowed; NULL if the list has shrunk."""
    frame.done += 1
    if unlikely(frame.done > PySequence_Fast_GET_SIZE(frame.container)):
        return NULL
    return PySequence_Fast_GET_ITEM(frame.container, frame.done - 1)


cdef inline PyObject* next_entry(Frame frame) noexcept:
    """The borrowed value, with its key in the frame; NULL if the dict has shrunk."""
    cdef PyObject* key
    cdef PyObject* value
    frame.done += 1
    if unlikely(not PyDict_Next(frame.container, &frame.position, &key, &value)):
        return NULL
    frame.key = <object>key
    return value
