"""From a class header to the class's number in the directory, nearly always without parsing the header."""

from libc.stdint cimport int64_t, uint8_t, uint64_t

from .._base.compiler cimport likely, load64, same_bytes, unlikely
from .._base.containers cimport map_add, map_get, mix
from .._format.cursor cimport OVER_LIMIT, TOO_OLD, Cursor, fail, take
from .._format.kinds cimport STORAGE, TENSOR
from .._format.tokens cimport ClassHeader, Text, Token, read_class_header
from .directory cimport Catalog, Directory, TorchClass


cdef enum:
    MAX_CLASSES = 10000


cdef inline int64_t next_class(Directory directory, Cursor* cursor, const Token* token) noexcept nogil:
    """Pass the header that follows `token`, and return its class's number, or -1."""
    cdef int64_t number = predict_class(&directory.catalog, cursor)
    if unlikely(number < 0):
        number = read_class(directory, cursor, token)
    if likely(number >= 0):
        directory.catalog.last_class = number
    return number


cdef inline int64_t predict_class(const Catalog* catalog, Cursor* cursor) noexcept nogil:
    """Pass a class header if it is the one that followed the last class before, as it nearly always is."""
    cdef const TorchClass* classes = <TorchClass*>catalog.classes.items
    if unlikely(classes == NULL):
        return -1
    cdef int64_t number = classes[catalog.last_class].successor
    cdef const Text* header = &classes[number].header
    cdef const uint8_t* at = take(cursor, header.size, "")
    if likely(at != NULL and same_bytes(at, header.data, header.size)):
        return number
    if at != NULL:
        cursor.at = at
    return -1


cdef inline int64_t read_class(Directory directory, Cursor* cursor, const Token* token) noexcept nogil:
    cdef ClassHeader header
    cdef const uint8_t* start = cursor.at
    cdef int64_t number = find_class(directory, cursor, header.name) if read_class_header(cursor, &header) else -1
    if number < 0:
        return -1
    cdef TorchClass* classes = <TorchClass*>directory.catalog.classes.items
    cdef TorchClass* found = classes + number
    if found.is_ancient or not header.has_version and (found.kind == TENSOR or found.kind == STORAGE):
        fail(cursor, TOO_OLD, token.start, "the class torch.Tensor" if found.is_ancient else
             "a tensor or storage with no version", 0, 0)
        return -1
    found.header = Text(start, cursor.at - start)
    found.is_custom = found.items != NULL and not header.version < found.custom_since
    classes[directory.catalog.last_class].successor = number
    return number


cdef inline int64_t find_class(Directory directory, Cursor* cursor, Text name) noexcept nogil:
    """The class's number in this file, or -1. Python is asked about each name once."""
    cdef uint64_t key = hash_text(name, directory.class_numbers.seed)
    cdef int64_t number
    cdef const Text* known
    while True:
        number = map_get(&directory.class_numbers, <int64_t>key)
        if unlikely(number < 0):
            return add_class(directory, cursor, name, <int64_t>key)
        known = &(<TorchClass*>directory.catalog.classes.items)[number].name
        if likely(known.size == name.size and same_bytes(known.data, name.data, name.size)):
            return number
        key += 1


cdef inline int64_t add_class(Directory directory, Cursor* cursor, Text name, int64_t key) noexcept with gil:
    cdef int64_t number = directory.catalog.classes.size
    if number == MAX_CLASSES:
        fail(cursor, OVER_LIMIT, name.data, "classes", number + 1, MAX_CLASSES)
        return -1
    try:
        directory.add_class(name)
        if not map_add(&directory.class_numbers, key, number):
            raise MemoryError
    except BaseException as error:
        directory.postpone(cursor, error)
        return -1
    return number


cdef inline uint64_t hash_text(Text text, uint64_t seed) noexcept nogil:
    cdef uint64_t state = seed + text.size
    cdef int64_t i = 0
    if text.size < 8:
        for i in range(text.size):
            state = mix(state ^ text.data[i])
        return state
    while i < text.size - 8:
        state = mix(state ^ load64(text.data + i))
        i += 8
    return state ^ load64(text.data + text.size - 8)
