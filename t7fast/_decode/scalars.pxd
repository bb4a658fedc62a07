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
from libc.math cimport fabs
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from .._base.compiler cimport likely, load64, same_bits
from .._format.tokens cimport Text


cdef enum:
    MAX_SHORT_STRING = 256

cdef struct Codec:
    const char* name  # NULL leaves strings as bytes.
    bint is_utf8


cdef inline bint loads_as_int(double number) noexcept nogil:
    return likely(fabs(number) <= 9007199254740992.0) and same_bits(<double><int64_t>number, number)


cdef inline object number_value(double number):
    return PyLong_FromLongLong(<int64_t>number) if loads_as_int(number) else PyFloat_FromDouble(number)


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


cdef inline bint is_utf8(const uint8_t* data, int64_t size) noexcept nogil:
    """By table 3-7 of the Unicode standard. Python's decoder needs the GIL, and makes an object."""
    cdef int64_t i = 0, end
    cdef uint8_t lead, low, high
    while i < size:
        lead = data[i]
        i += 1
        if lead < 0x80:
            continue
        end = i + 1 + (lead >= 0xE0) + (lead >= 0xF0)
        low = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
        high = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
        if not 0xC2 <= lead <= 0xF4 or end > size:
            return False
        while i < end:
            if not low <= data[i] <= high:
                return False
            low, high = 0x80, 0xBF
            i += 1
    return True


cdef inline bint is_text(const uint8_t* data, int64_t size) noexcept nogil:
    return likely(is_ascii(data, size)) or is_utf8(data, size)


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
    return ascii_string(text)


cdef inline object ascii_string(const Text* text):
    string = PyUnicode_New(text.size, 127)  # The decoder's own set-up costs more than a short copy.
    memcpy(PyUnicode_1BYTE_DATA(string), text.data, text.size)
    return string
