"""Writes entries of tables that hold only *simple* values: booleans, ASCII strings, floats and ints up to 2**53.

Nothing here flushes or runs Python, so the values may be borrowed. The writers return False, and have written nothing,
for any other entry, in text, and when the buffer is full.
"""

from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint8_t

from .._base.compiler cimport likely, unlikely
from .._format.tokens cimport BOOLEAN_TAG, NUMBER_SIZE, Text
from .emit cimport BUFFER_SIZE, Emitter, store32, store_number, store_string


cdef extern from "Python.h":  # Declared with `object`, these would count a reference for each call.
    PyObject* Py_True
    bint PyBool_Check(PyObject* value)
    bint PyFloat_CheckExact(PyObject* value)
    bint PyLong_CheckExact(PyObject* value)
    bint PyUnicode_CheckExact(PyObject* value)
    bint PyUnicode_IS_COMPACT_ASCII(PyObject* text)
    double PyFloat_AS_DOUBLE(PyObject* number)
    long long PyLong_AsLongLongAndOverflow(PyObject* number, int* overflow)
    uint8_t* PyUnicode_1BYTE_DATA(PyObject* text)
    Py_ssize_t PyUnicode_GET_LENGTH(PyObject* text)


cdef inline bint is_ascii(PyObject* value) noexcept:
    return PyUnicode_CheckExact(value) and PyUnicode_IS_COMPACT_ASCII(value)


cdef inline Text ascii_text(PyObject* text) noexcept:
    return Text(PyUnicode_1BYTE_DATA(text), PyUnicode_GET_LENGTH(text))


cdef inline bint read_number(PyObject* value, double* number) noexcept:
    """Returns whether it is a simple one."""
    cdef int overflow
    if PyFloat_CheckExact(value):
        number[0] = PyFloat_AS_DOUBLE(value)
        return True
    if not PyLong_CheckExact(value):
        return False
    cdef long long whole = PyLong_AsLongLongAndOverflow(value, &overflow)
    number[0] = <double>whole
    return likely(not overflow and -(1LL << 53) <= whole <= 1LL << 53)


cdef inline int64_t store_simple(uint8_t* buffer, int64_t used, PyObject* value) noexcept:
    """Returns how much of the buffer is used after the value, or 0 if it has not been stored."""
    cdef double number
    cdef Text text
    if is_ascii(value):
        text = ascii_text(value)
        if unlikely(text.size > BUFFER_SIZE - 8 - used):
            return 0
        store_string(buffer + used, text)
        return used + 8 + text.size
    if unlikely(used > BUFFER_SIZE - NUMBER_SIZE):
        return 0
    if read_number(value, &number):
        store_number(buffer + used, number)
        return used + NUMBER_SIZE
    if not PyBool_Check(value):
        return 0
    store32(buffer + used, BOOLEAN_TAG)
    store32(buffer + used + 4, value == Py_True)
    return used + 8


cdef inline bint write_simple_item(Emitter emitter, double position, PyObject* value) noexcept:
    cdef uint8_t* buffer = emitter.buffer
    cdef int64_t start = emitter.used, end
    if unlikely(emitter.ascii) or (end := store_simple(buffer, start + NUMBER_SIZE, value)) == 0:
        return False
    store_number(buffer + start, position)
    emitter.used = end
    return True


cdef inline bint write_simple_entry(Emitter emitter, PyObject* key, PyObject* value) noexcept:
    """It takes only strings and ints as keys, since no two of those are one key in Torch7."""
    cdef uint8_t* buffer = emitter.buffer
    cdef int64_t end
    if unlikely(emitter.ascii or not (PyUnicode_CheckExact(key) or PyLong_CheckExact(key))):
        return False
    if unlikely((end := store_simple(buffer, emitter.used, key)) == 0):
        return False
    if (end := store_simple(buffer, end, value)) == 0:
        return False
    emitter.used = end
    return True
