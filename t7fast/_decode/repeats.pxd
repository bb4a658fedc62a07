"""Caches for what a file repeats: short strings, small integers, and the keys of records.

Each starts empty, as all zeros, and takes memory only as a file gives it work. A collision costs only a miss.
"""

from cpython.dict cimport PyDict_Copy
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_GET_SIZE
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport calloc, free

from .._base.compiler cimport likely, load64, same_bytes, unlikely
from .._base.containers cimport slot_among
from .._format.tokens cimport Text
from .scalars cimport Codec, ascii_string, string_value


cdef inline void* zeros(size_t count, size_t size) except NULL:
    cdef void* items = calloc(count, size)
    if items == NULL:
        raise MemoryError
    return items


cdef inline void replace(PyObject** owner, value) noexcept:
    Py_INCREF(value)
    Py_XDECREF(owner[0])
    owner[0] = <PyObject*>value


# Strings

cdef enum:
    UNCACHED_STRINGS = 16  # The first ones skip the table, so that a small file allocates none.
    FIRST_STRING_BITS = 8
    LAST_STRING_BITS = 14
    MAX_DEBT = 4096
    SAMPLING_PERIOD = 256

cdef struct CachedString:
    Text text
    uint64_t head
    uint64_t tail
    PyObject* value  # Owned.

cdef struct Strings:
    CachedString* slots
    int bits
    int until_growth  # In misses.
    int debt  # Misses less hits. At the limit, only a sample of the strings is looked up.
    int to_skip


cdef inline object reused_string(Strings* strings, const Text* text, const Codec* codec):
    """For a string that is not empty and lies in a table. One that is reused also keeps its hash."""
    # For a short string, both words start in the tag and length that come before it.
    cdef int64_t size = text.size
    cdef uint64_t head = load64(text.data + min(size - 8, 0)), tail = load64(text.data + size - 8)
    cdef bint is_plain = codec.is_utf8 and 1 < size <= 16 and (head | tail) & 0x8080808080808080ULL == 0
    if strings.to_skip:
        strings.to_skip -= 1
        return ascii_string(text) if is_plain else string_value(text, codec)
    if unlikely(strings.until_growth == 0):
        grow_strings(strings)
    cdef CachedString* slot = &strings.slots[slot_among((head >> 1) + tail + (tail >> 32), strings.bits)]
    if likely(slot.tail == tail and slot.head == head and slot.text.size == size
              and (size <= 16 or same_bytes(slot.text.data, text.data, size))):
        strings.debt = max(strings.debt - 1, 0)
        return <object>slot.value
    string = ascii_string(text) if is_plain else string_value(text, codec)
    replace(&slot.value, string)
    slot.text, slot.head, slot.tail = text[0], head, tail
    if strings.debt < MAX_DEBT:
        strings.debt += 1
        strings.until_growth -= strings.bits < LAST_STRING_BITS
    else:
        strings.to_skip = SAMPLING_PERIOD
    return string


cdef inline int grow_strings(Strings* strings) except -1:
    cdef int bits = strings.bits + 3 if strings.bits else FIRST_STRING_BITS
    cdef CachedString* slots = <CachedString*>zeros(1 << bits, sizeof(CachedString))
    free_strings(strings)
    strings.slots, strings.bits, strings.until_growth = slots, bits, 1 << bits
    return 0


cdef inline void free_strings(Strings* strings) noexcept:
    cdef int i
    for i in range(1 << strings.bits if strings.bits else 0):
        Py_XDECREF(strings.slots[i].value)
    free(strings.slots)


# Integers

cdef enum:
    INTEGER_SLOTS = 1 << 16
    UNCACHED_INTEGERS = 1 << 16  # So many come first, to pay for the table.

cdef struct Integers:
    PyObject** values  # Owned.
    int seen


cdef inline object reused_integer(Integers* integers, int64_t value):
    if <uint64_t>value >= INTEGER_SLOTS:
        return value
    if integers.seen < UNCACHED_INTEGERS:
        integers.seen += 1
        return value
    if unlikely(integers.values == NULL):
        integers.values = <PyObject**>zeros(INTEGER_SLOTS, sizeof(PyObject*))
    if integers.values[value] == NULL:
        replace(&integers.values[value], value)
    return <object>integers.values[value]


cdef inline void free_integers(Integers* integers) noexcept:
    cdef int i
    for i in range(INTEGER_SLOTS if integers.values != NULL else 0):
        Py_XDECREF(integers.values[i])
    free(integers.values)


# Records

cdef enum:
    MAX_FIELDS = 64
    SHAPE_BITS = 8
    RECORDS_PER_TEMPLATE = 256  # So many of one shape come first, to pay for it.

cdef struct Shape:
    uint64_t hash
    int64_t sightings
    PyObject* keys  # An owned tuple, or NULL.
    PyObject* template  # An owned dict with those keys.


cdef inline object dict_for(Shape* shapes, PyObject** keys, int64_t count, template_for):
    """A dict for these keys to be set in. It has them already if the very same objects have often come together."""
    cdef uint64_t hash = 0
    cdef int64_t i
    for i in range(count):
        hash = 31 * hash + <size_t>keys[i]
    cdef Shape* shape = &shapes[slot_among(hash, SHAPE_BITS)]
    if likely(has_keys(shape, keys, count)):
        shape.sightings = 0  # No other shape takes the place of one that is in use.
        return PyDict_Copy(<object>shape.template)
    shape.sightings = shape.sightings + 1 if shape.hash == hash else 0
    shape.hash = hash
    if unlikely(shape.sightings == RECORDS_PER_TEMPLATE):
        names = tuple([<object>keys[i] for i in range(count)])
        replace(&shape.template, template_for(names))
        replace(&shape.keys, names)
    return {}


cdef inline bint has_keys(const Shape* shape, PyObject** keys, int64_t count) noexcept:
    cdef int64_t i
    if shape.keys == NULL or PyTuple_GET_SIZE(<object>shape.keys) != count:
        return False
    for i in range(count):
        if PyTuple_GET_ITEM(<object>shape.keys, i) != keys[i]:
            return False
    return True


cdef inline void free_shapes(Shape* shapes) noexcept:
    cdef int i
    for i in range(1 << SHAPE_BITS if shapes != NULL else 0):
        Py_XDECREF(shapes[i].keys)
        Py_XDECREF(shapes[i].template)
    free(shapes)
