"""Copies a scanned file's tokens into another dialect. No values are built, so nothing changes unasked."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp

from .._base.containers cimport Vector, push
from .._base.ndarrays cimport new_array
from .._format.cursor cimport Cursor, bad_number
from .._format.elements cimport HALF_ELEMENT, INT_ELEMENT, LONG_ELEMENT, Element, is_real, parts_of
from .._format.kinds cimport FUNCTION, HASH, INSTANCE, STORAGE, TABLE, TENSOR
from .._format.numerals cimport parse_numbers
from .._format.tokens cimport (
    BOOLEAN_TAG,
    NIL_TAG,
    NUMBER_TAG,
    STRING_TAG,
    TABLE_TAG,
    TORCH_TAG,
    UNINDEXED_FUNCTION_TAG,
    ClassHeader,
    Run,
    Text,
    Token,
    View,
    begin_run,
    is_object,
    pass_run,
    read_class_header,
    read_count,
    read_text,
    read_token,
    read_view,
)
from .._scan.directory cimport CUSTOM, Catalog, Directory, Record, changed, class_of, pass_object, record_of
from .._write.emit cimport Emitter, text_of

import numpy

from .._decode.payload import layout_of, locate_items
from .._format.elements import DTYPES

__all__ = ["Transcoder"]

cnp.import_array()

cdef enum:
    TEXT_CHUNK = 256 * 1024

cdef enum Work:
    VALUES
    PAIRS
    ELEMENTS

cdef struct Task:  # What remains to be copied of one object.
    Work work
    int64_t offset
    int64_t count
    Element element
    bint names_types  # Any string among its values may be the name of a tensor class.


@cython.final
cdef class Transcoder:
    """`edit(number, class name)`, if given, returns None or an instance's new name, new version and added fields."""

    cdef Directory directory
    cdef const Catalog* catalog
    cdef Emitter emitter
    cdef Cursor cursor
    cdef Vector tasks
    cdef uint8_t* copied  # For each record. A definition inside a stripped function moves to its next use.
    cdef bint strip_functions
    cdef dict renames
    cdef object edit
    cdef dict added_fields
    cdef readonly int64_t stripped
    cdef readonly int64_t position  # Of the value that is being copied.

    def __cinit__(self, Directory directory not None, Emitter emitter not None, bint strip_functions,
                  dict renames not None, edit):
        self.directory = directory
        self.catalog = &directory.catalog
        self.emitter = emitter
        self.strip_functions = strip_functions
        self.renames = renames
        self.edit = edit
        self.added_fields = {}
        self.copied = <uint8_t*>calloc(self.catalog.records.size + 1, 1)
        if self.copied == NULL:
            raise MemoryError

    def __dealloc__(self):
        free(self.tasks.items)
        free(self.copied)

    def copy(self, int64_t offset):
        """Copy the value at `offset`."""
        cdef Task task
        self.cursor = self.directory.cursor_at(offset)
        self.tasks.size = 0
        self.schedule(VALUES, offset, 1, False)
        while self.tasks.size:
            self.tasks.size -= 1
            task = (<Task*>self.tasks.items)[self.tasks.size]
            self.cursor.at = self.catalog.base + task.offset
            if task.work == ELEMENTS:
                self.copy_bare_elements(task.element, task.count)
            elif task.work == PAIRS:
                self.copy_pair(&task)
            else:
                self.copy_value(&task)

    cdef Task* schedule(self, Work work, int64_t offset, int64_t count, bint names_types) except NULL:
        cdef Task* task = <Task*>push(&self.tasks, sizeof(Task))
        if task == NULL:
            raise MemoryError
        task[0] = Task(work, offset, count, INT_ELEMENT, names_types)
        self.tasks.size -= count == 0
        return task

    cdef inline int64_t here(self) noexcept:
        return self.cursor.at - self.catalog.base

    cdef inline int require(self, bint intact) except -1:
        if not intact:
            changed(&self.cursor)
            self.directory.raise_fault(&self.cursor)
        return 0

    cdef int64_t next_value(self, Token* token) except -2:
        """Move past a value. Returns its record's number, or -1 for a scalar."""
        self.require(read_token(&self.cursor, token))
        if not is_object(token):
            return -1
        cdef int64_t number = pass_object(self.catalog, &self.cursor, token)
        self.require(number >= 0)
        return number

    cdef inline bint is_stripped(self, int64_t number) noexcept:
        return self.strip_functions and number >= 0 and record_of(self.catalog, number).kind == FUNCTION

    cdef int copy_pair(self, const Task* task) except -1:
        cdef Token key, value
        cdef int64_t key_number = self.next_value(&key), value_number = self.next_value(&value)
        self.schedule(PAIRS, self.here(), task.count - 1, task.names_types)
        if self.is_stripped(key_number) or self.is_stripped(value_number):
            self.stripped += 1
            return 0
        cdef bint is_type = key.tag == STRING_TAG and key.text.size == 5 and memcmp(key.text.data, b"_type", 5) == 0
        self.schedule(VALUES, value.start - self.catalog.base, 1, task.names_types or is_type)
        return self.copy_token(&key, key_number, False)

    cdef int copy_value(self, const Task* task) except -1:
        cdef Token token
        cdef int64_t number = self.next_value(&token)
        self.schedule(VALUES, self.here(), task.count - 1, task.names_types)
        if self.is_stripped(number):
            self.stripped += 1
            return self.emitter.write_int(NIL_TAG)
        return self.copy_token(&token, number, task.names_types)

    cdef int copy_token(self, const Token* token, int64_t number, bint names_types) except -1:
        cdef Emitter emitter = self.emitter
        cdef Token definition
        cdef const Record* record
        if number < 0:
            emitter.write_int(token.tag)
            if token.tag == NUMBER_TAG:
                return emitter.write_double(token.number)
            if token.tag == STRING_TAG:
                return emitter.write_text(self.renamed(token.text) if names_types else token.text)
            return emitter.write_int(token.integer) if token.tag == BOOLEAN_TAG else 0
        record = record_of(self.catalog, number)
        self.cursor.at = self.catalog.base + record.start
        self.require(read_token(&self.cursor, &definition) and is_object(&definition))
        emitter.write_int(definition.tag)
        if definition.tag != UNINDEXED_FUNCTION_TAG:
            emitter.write_int(definition.integer)
            if self.copied[number]:
                return 0
        self.copied[number] = True
        self.position = record.start
        return self.copy_body(number, record, names_types)

    cdef Text renamed(self, Text name) except *:
        new_name = self.renames.get((<const char*>name.data)[:name.size]) if self.renames else None
        return name if new_name is None else text_of(new_name)  # `self.renames` keeps it alive.

    cdef int copy_body(self, int64_t number, const Record* record, bint names_types) except -1:
        cdef ClassHeader header
        cdef Text bytecode
        if record.kind == FUNCTION:
            self.require(read_text(&self.cursor, &bytecode))
            self.schedule(VALUES, self.here(), 1, False)
            return self.emitter.write_text(bytecode)
        if record.kind == TABLE:
            return self.copy_container(number, record, names_types)
        self.require(read_class_header(&self.cursor, &header))
        if record.kind == STORAGE:
            return self.copy_storage(record, &header)
        if record.kind == INSTANCE:
            return self.copy_instance(number, record, &header)
        self.write_header(&header)
        return self.copy_view(record) if record.kind == TENSOR else self.copy_container(number, record, False)

    cdef int write_header(self, const ClassHeader* header) except -1:
        if header.has_version:
            self.emitter.write_text(header.version_text)
        return self.emitter.write_text(self.renamed(header.name))

    cdef int copy_container(self, int64_t number, const Record* record, bint names_types) except -1:
        cdef Token token
        cdef bint has_keys = record.kind == TABLE or record.kind == HASH
        cdef int64_t count = self.directory.entry_count(&self.cursor, record), kept = count
        cdef dict added = self.added_fields.pop(number, {}) if self.added_fields else None
        self.schedule(PAIRS if has_keys else VALUES, self.here(), count, names_types)
        while has_keys and self.strip_functions and count:
            count -= 1
            kept -= self.is_stripped(self.next_value(&token)) | self.is_stripped(self.next_value(&token))
        if record.kind != TABLE:
            return self.emitter.write_long(kept)
        self.emitter.write_int(kept + len(added or ()))
        for key, value in added.items() if added else ():
            self.emitter.write_int(STRING_TAG)
            self.emitter.write_text(text_of(key))
            self.emitter.write_int(BOOLEAN_TAG if type(value) is bool else NUMBER_TAG)
            self.emitter.write_int(value) if type(value) is bool else self.emitter.write_double(value)
        return 0

    cdef int copy_instance(self, int64_t number, const Record* record, ClassHeader* header) except -1:
        cdef Token token
        cdef int64_t payload, start = self.here()
        name = self.directory.classes[record.class_number].name
        if not record.flags & CUSTOM:
            self.schedule(VALUES, start, 1, False)
            payload = self.next_value(&token)
            can_edit = self.edit is not None and token.tag == TABLE_TAG and not self.copied[payload]
            if can_edit and (edited := self.edit(number, name)) is not None:
                new_name, new_version, self.added_fields[payload] = edited
                header.name = text_of(new_name)
                header.version_text = header.version_text if new_version is None else text_of(new_version)
            return self.write_header(header)
        items = zip(layout_of(self.directory, number).items, locate_items(self.directory, number))
        for item, place in reversed(list(items)):
            if not item.holds_objects:
                self.schedule(ELEMENTS, place[0], place[1], False).element = <Element><int>item.element
            elif place:
                self.schedule(VALUES, place[0], len(place), item.name == "_header")  # nn.GPU's starts with a type.
        return self.write_header(header)

    cdef int copy_view(self, const Record* record) except -1:
        cdef View view
        cdef const uint8_t* start = self.cursor.at
        cdef Element element = class_of(self.catalog, record).element
        self.require(read_view(&self.cursor, element, self.directory.max_rank, &view))
        self.schedule(VALUES, self.here(), 1, False)
        if parts_of(element) == 1:
            return self.emitter.write_view(&view)
        self.cursor.at = start
        self.copy_boxed_counts()
        self.copy_boxed_counts()
        return self.emitter.write_long(view.offset + 1)

    cdef int copy_boxed_counts(self) except -1:
        cdef Token token
        cdef ClassHeader header
        cdef int64_t count = 0
        self.require(read_token(&self.cursor, &token))
        self.emitter.write_int(token.tag)
        if token.tag == TORCH_TAG:
            self.require(read_class_header(&self.cursor, &header) and read_count(&self.cursor, True, &count, ""))
            self.emitter.write_int(token.integer)
            self.write_header(&header)
            self.emitter.write_long(count)
            self.copy_bare_elements(LONG_ELEMENT, count)
        return 0

    cdef int copy_storage(self, const Record* record, const ClassHeader* header) except -1:
        cdef Run run
        self.directory.locate_storage(&self.cursor, record, &run)
        cdef int width = self.emitter.long_size if run.element == LONG_ELEMENT else run.width
        self.emitter.write_storage_header(header.version_text, self.renamed(header.name), run.count, width)
        return self.copy_run(&run)

    cdef int copy_bare_elements(self, Element element, int64_t count) except -1:
        cdef Run run
        self.position = self.here()
        begin_run(&self.cursor, element, count, &run)
        self.require(pass_run(&self.cursor, &run))
        return self.copy_run(&run)

    cdef int copy_run(self, const Run* run) except -1:
        cdef cnp.npy_intp size = run.count * run.width
        if self.directory.primitives.int_size != 4:
            raise ValueError("only files with 4-byte ints can be transcoded")
        dtype = numpy.dtype(f"i{run.width}" if run.element == LONG_ELEMENT else DTYPES[<int>run.element])
        if run.is_text:
            self.copy_text(run, dtype)
        elif size:
            self.directory.memory.require(run.data, size)
            stored = new_array(numpy.ndarray, cnp.NPY_UINT8, 1, &size, NULL, run.data, self.directory.memory)
            self.emitter.put_array(stored.view(dtype.newbyteorder() if self.directory.primitives.swap else dtype),
                                   run.element == LONG_ELEMENT)
        return self.emitter.end_line()

    cdef int copy_text(self, const Run* run, dtype) except -1:
        cdef const uint8_t* at = run.data
        cdef int64_t first, count
        cdef int parts = parts_of(run.element)
        cdef cnp.ndarray chunk
        for first in range(0, run.count, TEXT_CHUNK):
            count = min(run.count - first, <int64_t>TEXT_CHUNK)
            chunk = numpy.empty(count, "f4" if run.element == HALF_ELEMENT else dtype)
            if parse_numbers(&at, run.end, <uint8_t*>cnp.PyArray_DATA(chunk), count * parts, chunk.itemsize // parts,
                             is_real(run.element)) < count * parts:
                self.cursor.at = at
                bad_number(&self.cursor, "a number of the storage's type")
                self.directory.raise_fault(&self.cursor)
            with numpy.errstate(all="ignore"):
                self.emitter.put_array(chunk.astype(dtype, copy=False), run.element == LONG_ELEMENT)
        return 0
