"""Copies a scanned file's tokens into another dialect. No values are built, so nothing changes unasked."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp

from .._base.compiler cimport saturating_multiply
from .._base.containers cimport Vector, push
from .._base.ndarrays cimport new_array
from .._format.cursor cimport Cursor, bad_number
from .._format.elements cimport (
    FUNCTION,
    HALF_ELEMENT,
    HASH,
    INSTANCE,
    INT_ELEMENT,
    LONG_ELEMENT,
    STORAGE,
    TABLE,
    TENSOR,
    Element,
    element_width,
    is_real,
    parts_of,
)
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
from .._scan.object_index cimport (
    CUSTOM,
    SHARED,
    Catalog,
    ObjectIndex,
    Record,
    changed,
    class_of,
    find_index,
    pass_object,
    record_of,
)
from .._write.emit cimport Emitter, text_of

import numpy

from .._base.errors import Unwritable
from .._base.pieces import pieces
from .._decode.gather import Gatherer
from .._decode.build import layout_of, locate_items
from .._format.elements import DTYPES
from .edits import EmptyTensor, NewInstance

__all__ = ["Transcoder", "least_size", "storage_of"]

cnp.import_array()

cdef enum:
    TEXT_CHUNK = 256 * 1024

cdef enum Work:
    VALUES
    PAIRS
    EDITED_PAIRS
    ELEMENTS

cdef struct Task:  # What remains to be copied of one object.
    Work work
    int64_t offset
    int64_t count
    Element element
    bint names_types  # Any string among its values may be the name of a tensor class.
    int64_t table  # The record whose EDITED_PAIRS these are.


def storage_of(ObjectIndex object_index not None, int64_t number):
    """The record that holds the elements of a tensor or a storage, or -1 if there is none."""
    cdef const Record* record = object_index.checked_record(number)
    cdef Cursor cursor = object_index.cursor_at(record.start)
    cdef View view
    cdef Run run
    return object_index.locate_tensor(&cursor, record, &view, &run) if record.kind == TENSOR else number


cdef int64_t make_contiguous(View* view) noexcept:
    """Returns the number of elements, or 0 for a view that Torch7 and NumPy call contiguous, which is kept."""
    cdef int64_t axis, count = 1
    cdef bint was_contiguous = True
    for axis in reversed(range(view.rank)):
        if view.sizes[axis] == 0:
            return 0
    for axis in reversed(range(view.rank)):
        was_contiguous &= view.sizes[axis] == 1 or view.strides[axis] == count
        count = saturating_multiply(count, view.sizes[axis])
    if was_contiguous:
        return 0
    view.offset, count = 0, 1
    for axis in reversed(range(view.rank)):
        view.strides[axis] = count
        count = saturating_multiply(count, view.sizes[axis])
    return count


cdef tuple identity_of(const View* view, int64_t storage):
    """It is equal for tensors that have the same elements in the same places."""
    cdef int64_t size = view.rank * sizeof(int64_t)
    return storage, view.offset, (<const char*>view.sizes)[:size], (<const char*>view.strides)[:size]


cdef int least_width(const Run* run, bint ascii, int long_size) noexcept:
    """In text, bytes are written as they are, and a number takes a digit and a space."""
    return min(run.width, 2) if ascii else element_width(run.element, 4, long_size)


cdef object least_growth(ObjectIndex object_index, bint ascii, int long_size):
    """The bytes that contiguous copies add, less those of the storages that they may replace."""
    cdef Cursor cursor = object_index.cursor_at(0)
    cdef const Record* record
    cdef View view, dense
    cdef Run run
    cdef int64_t number, storage
    cdef dict copies = {}, replaced = {}
    for number in range(object_index.catalog.records.size):
        record = record_of(&object_index.catalog, number)
        if record.kind == TENSOR:
            storage = object_index.locate_tensor(&cursor, record, &view, &run)
            dense = view
            if count := make_contiguous(&dense):
                copies[identity_of(&view, storage)] = <object>count * least_width(&run, ascii, long_size)
                replaced[storage] = run.count * least_width(&run, ascii, long_size)
    return sum(copies.values()) - sum(replaced.values())


def least_size(ObjectIndex object_index not None, bint ascii, int long_size, bint contiguous):
    """A lower bound on the bytes that a copy of every object takes."""
    cdef Cursor cursor = object_index.cursor_at(0)
    cdef const Record* record
    cdef Run run
    cdef int64_t number, elements = 0
    cdef int64_t structure = object_index.end - object_index.root(0) if object_index.root_count else 0
    for number in range(object_index.catalog.records.size):
        record = record_of(&object_index.catalog, number)
        if record.kind == STORAGE:
            object_index.locate_storage(&cursor, record, &run)
            structure -= record.end - record.start
            elements += run.count * least_width(&run, ascii, long_size)
    size = elements + (least_growth(object_index, ascii, long_size) if contiguous else 0)
    if ascii or object_index.primitives.ascii:
        return size
    return size + structure // 2  # Narrower numbers and shorter class names save less than half.


cdef inline bytes bytes_of(Text text):
    return (<const char*>text.data)[:text.size]


cdef object key_of(const Token* token):
    """A key as an Edit spells it."""
    return bytes_of(token.text) if token.tag == STRING_TAG else token.number if token.tag == NUMBER_TAG else None


@cython.final
cdef class Transcoder:
    """`editors` has a function for some class names. Given an instance's number and class, it returns an Edit or None.

    `unedited` counts the instances of those classes that were copied as they were.
    With `contiguous`, a tensor that is not gets a new storage. `detached` counts those whose old one was shared.
    """

    cdef ObjectIndex object_index
    cdef const Catalog* catalog
    cdef Emitter emitter
    cdef Cursor cursor
    cdef Vector tasks
    cdef uint8_t* copied  # For each record. A definition inside a stripped function moves to its next use.
    cdef bint strip_functions
    cdef object gatherer  # None unless tensors are to be made contiguous.
    cdef dict new_storages  # The index of each, by the identity of the view that it was copied from.
    cdef dict renames
    cdef dict editors
    cdef dict changes  # For each edited table, by its record number.
    cdef int64_t last_new_index
    cdef readonly dict unedited
    cdef readonly int64_t stripped
    cdef readonly int64_t detached
    cdef readonly int64_t position  # Of the value that is being copied.

    def __cinit__(self, ObjectIndex object_index not None, Emitter emitter not None, bint strip_functions,
                  bint contiguous, dict renames not None, dict editors not None):
        self.object_index = object_index
        self.catalog = &object_index.catalog
        self.emitter = emitter
        self.strip_functions = strip_functions
        if contiguous:
            self.gatherer = Gatherer(object_index, zero_copy=False, long_width=0, parsed={})
            self.gatherer.parse_only_shared()
        self.new_storages = {}
        self.renames = renames
        self.editors = editors
        self.changes = {}
        self.last_new_index = 3 * self.catalog.records.size  # A complex tensor uses two indices that have no record.
        self.unedited = {}
        self.copied = <uint8_t*>calloc(self.catalog.records.size + 1, 1)
        if self.copied == NULL:
            raise MemoryError

    def __dealloc__(self):
        free(self.tasks.items)
        free(self.copied)

    def copy(self, int64_t offset):
        """Copy the value at `offset`."""
        cdef Task task
        self.cursor = self.object_index.cursor_at(offset)
        self.tasks.size = 0
        self.schedule(VALUES, offset, 1, False)
        while self.tasks.size:
            self.tasks.size -= 1
            task = (<Task*>self.tasks.items)[self.tasks.size]
            self.cursor.at = self.catalog.base + task.offset
            if task.work == ELEMENTS:
                self.copy_bare_elements(task.element, task.count)
            elif task.work == PAIRS or task.work == EDITED_PAIRS:
                self.copy_pair(&task)
            else:
                self.copy_value(&task)

    cdef Task* schedule(self, Work work, int64_t offset, int64_t count, bint names_types) except NULL:
        cdef Task* task = <Task*>push(&self.tasks, sizeof(Task))
        if task == NULL:
            raise MemoryError
        task[0] = Task(work, offset, count, INT_ELEMENT, names_types, -1)
        self.tasks.size -= count == 0
        return task

    cdef inline int64_t here(self) noexcept:
        return self.cursor.at - self.catalog.base

    cdef inline int require(self, bint intact) except -1:
        if not intact:
            changed(&self.cursor)
            self.object_index.raise_fault(&self.cursor)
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
        self.schedule(task.work, self.here(), task.count - 1, task.names_types).table = task.table
        if task.work == EDITED_PAIRS and (name := key_of(&key)) in self.changes[task.table]:
            new_value = self.changes[task.table][name]
            if new_value is None:
                return 0
            self.copy_token(&key, key_number, False)
            self.position = value.start - self.catalog.base
            is_free = value.tag == TORCH_TAG and not record_of(self.catalog, value_number).flags & SHARED
            return self.write_new(new_value, value.integer if is_free else 0)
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
        new_name = self.renames.get(bytes_of(name)) if self.renames else None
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
        return (self.copy_view(number, record) if record.kind == TENSOR
                else self.copy_container(number, record, False))

    cdef int write_header(self, const ClassHeader* header) except -1:
        if header.has_version:
            self.emitter.write_version(header.version_text, 0)
        return self.emitter.write_text(self.renamed(header.name))

    cdef int copy_container(self, int64_t number, const Record* record, bint names_types) except -1:
        cdef Token token
        cdef bint has_keys = record.kind == TABLE or record.kind == HASH
        cdef int64_t count = self.object_index.entry_count(&self.cursor, record), kept = count
        if self.changes and number in self.changes:
            return self.copy_edited_table(number, count, names_types)
        self.schedule(PAIRS if has_keys else VALUES, self.here(), count, names_types)
        while has_keys and self.strip_functions and count:
            count -= 1
            kept -= self.is_stripped(self.next_value(&token)) | self.is_stripped(self.next_value(&token))
        return self.emitter.write_int(kept) if record.kind == TABLE else self.emitter.write_long(kept)

    cdef int copy_edited_table(self, int64_t number, int64_t count, bint names_types) except -1:
        """New keys come first. The others stay in their places."""
        cdef Token key, value
        cdef int64_t kept = 0, key_number, value_number
        cdef dict changes = self.changes[number]
        cdef dict added = {name: new_value for name, new_value in changes.items() if new_value is not None}
        self.schedule(EDITED_PAIRS, self.here(), count, names_types).table = number
        for _ in range(count):
            key_number = self.next_value(&key)
            value_number = self.next_value(&value)
            if (name := key_of(&key)) in changes:
                kept += changes[name] is not None
                added.pop(name, None)
            else:
                kept += not (self.is_stripped(key_number) or self.is_stripped(value_number))
        self.emitter.write_int(kept + len(added))
        for name, new_value in added.items():
            self.write_new(name, 0)
            self.write_new(new_value, 0)
        return 0

    cdef int write_new(self, value, int64_t index) except -1:
        """Write a value from an Edit. An object takes `index`, or one that the file does not use if that is 0."""
        cdef Emitter emitter = self.emitter
        if type(value) is bool:
            emitter.write_int(BOOLEAN_TAG)
            return emitter.write_int(value)
        if isinstance(value, (int, float)):
            emitter.write_int(NUMBER_TAG)
            return emitter.write_double(value)
        if isinstance(value, bytes):
            emitter.write_int(STRING_TAG)
            return emitter.write_text(text_of(value))
        emitter.write_int(TABLE_TAG if isinstance(value, dict) else TORCH_TAG)
        emitter.write_int(index or self.new_index())
        if isinstance(value, dict):
            emitter.write_int(len(value))
            for key, item in value.items():
                self.write_new(key, 0)
                self.write_new(item, 0)
            return 0
        if isinstance(value, (EmptyTensor, NewInstance)):
            emitter.write_text(text_of(b"V 1"))
            emitter.write_text(text_of(value.class_name))
            if isinstance(value, NewInstance):
                return self.write_new(value.fields, 0)
            emitter.write_int(0)  # The rank.
            emitter.write_long(1)  # The offset.
            return emitter.write_int(NIL_TAG)
        emitter.write_storage_header(text_of(b"V 1"), text_of(b"torch.LongStorage"), len(value.values),
                                     emitter.long_size)
        emitter.put_array(value.values, True)
        return emitter.end_line()

    cdef int64_t new_index(self) noexcept:
        self.last_new_index += 1
        while find_index(self.catalog, self.last_new_index) >= 0:
            self.last_new_index += 1
        return self.last_new_index

    cdef object accepted_edit(self, int64_t number, str name):
        """An instance's Edit, with its changes queued. None if there is none, or if a table is already written."""
        edit = self.editors[name](number, name)
        if edit is not None:
            for table in edit.tables:
                if self.copied[<int64_t>table]:
                    edit = None
                    break
        if edit is None:
            self.unedited[name] = self.unedited.get(name, 0) + 1
        else:
            self.changes.update(edit.tables)
        return edit

    cdef int copy_instance(self, int64_t number, const Record* record, ClassHeader* header) except -1:
        cdef int64_t start = self.here()
        cdef str name = self.object_index.classes[record.class_number].name
        edit = self.accepted_edit(number, name) if name in self.editors else None
        if edit is not None and edit.class_name is not None:
            header.name = text_of(edit.class_name)
            if edit.version is not None:
                version = f"V {edit.version}".encode()
                header.version_text = text_of(version)
            for item, place in zip(layout_of(self.object_index, number).items, locate_items(self.object_index, number)):
                if item.type == "fields":
                    start = place[0]
        if not record.flags & CUSTOM or edit is not None and edit.class_name is not None:
            self.schedule(VALUES, start, 1, False)
            return self.write_header(header)
        items = zip(layout_of(self.object_index, number).items, locate_items(self.object_index, number))
        for item, place in reversed(list(items)):
            if not item.holds_objects:
                self.schedule(ELEMENTS, place[0], place[1], False).element = <Element><int>item.element
            elif place:
                self.schedule(VALUES, place[0], len(place), item.name == "_header")  # nn.GPU's starts with a type.
        return self.write_header(header)

    cdef int copy_view(self, int64_t number, const Record* record) except -1:
        cdef View view
        cdef int64_t count
        cdef const uint8_t* start = self.cursor.at
        cdef Element element = class_of(self.catalog, record).element
        self.require(read_view(&self.cursor, element, self.object_index.max_rank, &view))
        count = 0 if self.gatherer is None else make_contiguous(&view)
        self.schedule(VALUES, self.here(), count == 0, False)
        if parts_of(element) == 1:
            self.emitter.write_view(&view)
        else:
            self.cursor.at = start
            self.copy_boxed_counts(view.sizes, view.rank)
            self.copy_boxed_counts(view.strides, view.rank)
            self.emitter.write_long(view.offset + 1)
        return self.write_own_storage(number, record, count) if count else 0

    cdef int write_own_storage(self, int64_t number, const Record* record, int64_t count) except -1:
        """A tensor's elements in row-major order. Equal views go on sharing them, as tied weights must."""
        cdef View view
        cdef Run run
        cdef Token token
        cdef ClassHeader header
        cdef int64_t storage = self.object_index.locate_tensor(&self.cursor, record, &view, &run)
        self.require(storage >= 0)
        cdef const Record* old = record_of(self.catalog, storage)
        self.cursor.at = self.catalog.base + old.start
        self.require(read_token(&self.cursor, &token) and read_class_header(&self.cursor, &header))
        self.emitter.write_int(TORCH_TAG)
        if old.flags & SHARED:
            self.detached += 1
            identity = identity_of(&view, storage)
            if identity in self.new_storages:
                return self.emitter.write_int(self.new_storages[identity])
            self.new_storages[identity] = token.integer = self.new_index()
        self.emitter.write_int(token.integer)
        self.begin_storage(&header, run.element, count)
        self.put_elements(self.gatherer.stored_view(number), run.element)
        return self.emitter.end_line()

    cdef int copy_boxed_counts(self, const int64_t* counts, int64_t rank) except -1:
        """Writes `counts` in the place of the storage's own."""
        cdef Run run
        cdef Token token
        cdef ClassHeader header
        cdef int64_t count = 0
        self.require(read_token(&self.cursor, &token))
        self.emitter.write_int(token.tag)
        if token.tag == TORCH_TAG:
            self.require(read_class_header(&self.cursor, &header) and read_count(&self.cursor, True, &count, ""))
            self.emitter.write_int(token.integer)
            self.write_header(&header)
            begin_run(&self.cursor, LONG_ELEMENT, count, &run)
            self.require(pass_run(&self.cursor, &run))
            self.emitter.write_long(rank)
            self.emitter.write_counts(counts, rank)
        return 0

    cdef int copy_storage(self, const Record* record, const ClassHeader* header) except -1:
        cdef Run run
        self.object_index.locate_storage(&self.cursor, record, &run)
        self.begin_storage(header, run.element, run.count)
        return self.copy_run(&run)

    cdef int begin_storage(self, const ClassHeader* header, Element element, int64_t count) except -1:
        cdef int width = element_width(element, 4, self.emitter.long_size)
        cdef Text name = self.renamed(header.name)
        self.emitter.widens_halves = element == HALF_ELEMENT and bytes_of(name) == b"torch.FloatStorage"
        return self.emitter.write_storage_header(header.version_text, name, count, width << self.emitter.widens_halves)

    cdef int put_elements(self, cnp.ndarray array, Element element) except -1:
        if element != INT_ELEMENT or array.itemsize == 4:
            return self.emitter.put_array(array, element == LONG_ELEMENT)
        for _, piece in pieces(array, lambda size: None):  # The input has 8-byte ints, and no output does.
            narrow = piece.astype(numpy.int32)
            if (narrow != piece).any():
                raise Unwritable(f"holds {piece[narrow != piece][0]}, which does not fit in a 4-byte int")
            self.emitter.put_array(narrow, False)
        return 0

    cdef int copy_bare_elements(self, Element element, int64_t count) except -1:
        cdef Run run
        self.position = self.here()
        begin_run(&self.cursor, element, count, &run)
        self.require(pass_run(&self.cursor, &run))
        return self.copy_run(&run)

    cdef int copy_run(self, const Run* run) except -1:
        cdef cnp.npy_intp size = run.count * run.width
        dtype = numpy.dtype(f"i{run.width}" if run.element in (INT_ELEMENT, LONG_ELEMENT) else DTYPES[<int>run.element])
        if run.is_text:
            self.copy_text(run, dtype)
        elif size:
            self.object_index.memory.require(run.data, size)
            stored = new_array(numpy.ndarray, cnp.NPY_UINT8, 1, &size, NULL, run.data, self.object_index.memory)
            self.put_elements(stored.view(dtype.newbyteorder() if self.object_index.primitives.swap else dtype),
                              run.element)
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
                self.object_index.raise_fault(&self.cursor)
            with numpy.errstate(all="ignore"):
                self.put_elements(chunk.astype(dtype, copy=False), run.element)
        return 0
