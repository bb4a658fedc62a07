"""Scalar tokens to Python values."""

from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.float cimport PyFloat_FromDouble
from cpython.long cimport PyLong_FromLongLong
from cpython.unicode cimport (
    PyUnicode_1BYTE_DATA,
    PyUnicode_AsUTF8,
    PyUnicode_Decode,
    PyUnicode_DecodeUTF8,
    PyUnicode_New,
)
from libc.math cimport fabs, signbit
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from .._base.compiler cimport likely, load64
from .._format.tokens cimport Text


cdef enum:
    MAX_SHORT_STRING = 256

cdef struct Codec:
    const char* name  # NULL leaves strings as bytes.
    bint is_utf8


cdef inline object number_value(double number):
    cdef int64_t whole
    if likely(fabs(number) <= 9007199254740992.0):
        whole = <int64_t>number
        if whole == number and (whole != 0 or not signbit(number)):
            return PyLong_FromLongLong(whole)
    return PyFloat_FromDouble(number)


cdef inline bint is_ascii(const uint8_t* data, int64_t size) noexcept nogil:
    cdef uint64_t bits = 0
    cdef int64_t i
    if size < 8:
        for i in range(size):
            bits |= data[i]
    else:
        for i in range(0, size - 8, 8):
            bits |= load64(data + i)
        bits |= load64(data + size - 8)
    return bits & 0x8080808080808080ULL == 0


cdef inline Codec codec_for(str encoding) except *:
    """Borrows from `encoding`."""
    if encoding is None:
        return Codec(NULL, False)
    return Codec(PyUnicode_AsUTF8(encoding), encoding == "utf-8")


cdef inline object string_value(const Text* text, const Codec* codec):
    cdef const char* data = <const char*>text.data
    if codec.name == NULL:
        return PyBytes_FromStringAndSize(data, text.size)
    if not codec.is_utf8:
        return PyUnicode_Decode(data, text.size, codec.name, "surrogateescape")
    if not (1 < text.size <= MAX_SHORT_STRING and is_ascii(text.data, text.size)):
        return PyUnicode_DecodeUTF8(data, text.size, "surrogateescape")
    string = PyUnicode_New(text.size, 127)  # The decoder's own set-up costs more than a short copy.
    memcpy(PyUnicode_1BYTE_DATA(string), data, text.size)
    return string
