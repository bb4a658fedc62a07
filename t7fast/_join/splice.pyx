"""Makes a file's top-level values the items of one list, by a key before each and a new index for each object.

A *splice* puts one token in the place of some bytes, or of none. It is a row of four: start, end, tag and value.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.stdlib cimport free

from .._base.containers cimport Vector, push
from .._format.cursor cimport Cursor
from .._format.elements cimport FUNCTION, INSTANCE, STORAGE, TENSOR, VEC, Element, parts_of
from .._format.tokens cimport (
    NUMBER_TAG,
    TABLE_TAG,
    UNINDEXED_FUNCTION_TAG,
    Text,
    Token,
    View,
    is_object,
    read_boxed_counts,
    read_text,
    read_token,
    read_view,
)
from .._scan.object_index cimport CUSTOM, ObjectIndex, Record, body_of, changed, class_of, pass_object, record_of

from struct import Struct

import numpy

from .._decode.build import layout_of, locate_items

__all__ = ["find_splices", "list_header", "spliced"]

cnp.import_array()

cdef enum:
    LIST_INDEX = 1

cdef struct Splice:
    int64_t start
    int64_t end
    int64_t tag
    int64_t value


def find_splices(list parts not None):
    """The splices, in file order, for object indexes that follow each other."""
    cdef SpliceFinder finder = SpliceFinder()
    cdef ObjectIndex part
    finder.last_index = LIST_INDEX + sum([part.object_count for part in parts])
    for part in parts:
        finder.add_part(part)
    found = numpy.frombuffer(finder.splices.items[:finder.splices.size * sizeof(Splice)], numpy.int64).reshape(-1, 4)
    return found[found[:, 0].argsort(kind="stable")]  # A key stays before the token that starts where it does.


@cython.final
cdef class SpliceFinder:
    cdef Vector splices
    cdef ObjectIndex part
    cdef Cursor cursor
    cdef int64_t earlier_values
    cdef int64_t earlier_objects
    cdef int64_t last_index  # Those that have no record come after all others.

    def __dealloc__(self):
        free(self.splices.items)

    cdef int add_part(self, ObjectIndex part) except -1:
        cdef int64_t position, offset, number
        self.part, self.cursor = part, part.cursor_at(0)
        for position in range(part.roots.size):
            offset = (<int64_t*>part.roots.items)[position]
            self.cursor.at = part.catalog.base + offset
            self.add(offset, NUMBER_TAG, self.earlier_values + position + 1)
            self.renumber(1)
        for number in range(part.catalog.records.size):
            self.renumber_contents(number)
        self.earlier_values += part.roots.size
        self.earlier_objects += part.catalog.records.size
        return 0

    cdef int add(self, int64_t start, int64_t tag, int64_t value) except -1:
        """It ends at the cursor."""
        cdef Splice* splice = <Splice*>push(&self.splices, sizeof(Splice))
        if splice == NULL:
            raise MemoryError
        splice[0] = Splice(start, self.cursor.at - self.part.catalog.base, tag, value)
        return 0

    cdef inline int require(self, bint intact) except -1:
        if not intact:
            changed(&self.cursor)
            self.part.raise_fault(&self.cursor)
        return 0

    cdef int renumber(self, int64_t count) except -1:
        """Pass this many values, without entering them."""
        cdef Token token
        cdef Cursor beyond
        cdef int64_t number
        for _ in range(count):
            self.require(read_token(&self.cursor, &token))
            if is_object(&token):
                beyond = self.cursor
                number = pass_object(&self.part.catalog, &beyond, &token)
                self.require(number >= 0)
                if token.tag != UNINDEXED_FUNCTION_TAG:
                    number += LIST_INDEX + 1 + self.earlier_objects
                    self.add(token.start - self.part.catalog.base, token.tag, number)
                self.cursor.at = beyond.at
        return 0

    cdef int renumber_contents(self, int64_t number) except -1:
        cdef const Record* record = record_of(&self.part.catalog, number)
        cdef Text bytecode
        self.cursor.at = body_of(&self.part.catalog, record)
        if record.kind == STORAGE:
            return 0
        if record.kind == TENSOR:
            return self.renumber_tensor(class_of(&self.part.catalog, record).element)
        if record.kind == FUNCTION:
            self.require(read_text(&self.cursor, &bytecode))
            return self.renumber(1)
        if record.kind != INSTANCE:
            return self.renumber(self.part.entry_count(&self.cursor, record) * (1 if record.kind == VEC else 2))
        if not record.flags & CUSTOM:
            return self.renumber(1)
        for item, offsets in zip(layout_of(self.part, number).items, locate_items(self.part, number)):
            if item.holds_objects and offsets:
                self.cursor.at = self.part.catalog.base + <int64_t>offsets[0]
                self.renumber(len(offsets))
        return 0

    cdef int renumber_tensor(self, Element element) except -1:
        cdef View view
        cdef Token token
        cdef Cursor ahead = self.cursor, beyond = self.cursor
        self.require(read_view(&beyond, element, self.part.max_rank, &view))
        for _ in range(2 if parts_of(element) == 2 else 0):  # A complex tensor's sizes and strides are storages.
            self.cursor.at = ahead.at
            self.require(read_token(&self.cursor, &token)
                         and read_boxed_counts(&ahead, self.part.max_rank, view.sizes, &view.rank))
            if is_object(&token):
                self.last_index += 1
                self.add(token.start - self.part.catalog.base, token.tag, self.last_index)
        self.cursor.at = beyond.at
        return self.renumber(1)


cdef object speller(dialect, str fields):
    """A function from numbers to their bytes. `fields` has an "i" for each int and a "d" for each double."""
    if dialect.ascii:
        pattern = b" " + b"%d\n" * len(fields)  # The space parts it from a number that has no line end.
        return lambda *numbers: pattern % numbers
    order = "<" if dialect.byteorder == "little" else ">"
    return Struct(order + (fields if dialect.int_size == 4 else fields.replace("i", "q"))).pack


def list_header(int64_t count, dialect):
    return speller(dialect, "iii")(TABLE_TAG, LIST_INDEX, count)


def spliced(bytes data not None, int64_t offset, cnp.ndarray splices not None, dialect):
    """`data`, which lies at `offset` in the file, with these splices made."""
    spell_key, spell_object = speller(dialect, "id"), speller(dialect, "ii")
    cdef cnp.ndarray rows = numpy.ascontiguousarray(splices, numpy.int64)
    cdef const Splice* splice
    cdef int64_t row, done = 0
    cdef list pieces = []
    for row in range(cnp.PyArray_SIZE(rows) // 4):
        splice = <const Splice*>cnp.PyArray_DATA(rows) + row
        pieces.append(data[done:splice.start - offset])
        pieces.append((spell_key if splice.tag == NUMBER_TAG else spell_object)(splice.tag, splice.value))
        done = splice.end - offset
    pieces.append(data[done:])
    return b"".join(pieces)
