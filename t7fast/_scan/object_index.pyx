"""What the scan learned about a file: a small record for each object, and checked ways back into the bytes."""

from cpython.buffer cimport PyBUF_READ
from cpython.bytes cimport PyBytes_AS_STRING
from cpython.memoryview cimport PyMemoryView_FromMemory
from libc.stdint cimport INT64_MAX, int64_t, uint64_t
from libc.stdlib cimport free

from .._base.compiler cimport BIG_ENDIAN_HOST, likely, unlikely
from .._base.containers cimport Vector, push, push_integer
from .._format.cursor cimport CHANGED, NO_MEMORY, RAISED, AnyCursor, Cursor, PlainCursor, fail
from .._format.elements cimport FUNCTION, INSTANCE, STORAGE, TABLE, VEC, Element, Kind, PackedItem
from .._format.tokens cimport (
    BOOLEAN_TAG,
    LONG_RUN,
    MAX_RANK,
    NIL_TAG,
    STRING_TAG,
    Run,
    Text,
    Token,
    View,
    begin_run,
    check_view,
    is_object,
    is_padding,
    number_count,
    pass_run,
    read_count,
    read_storage_token,
    read_token,
    read_view,
)
from .._sources.memory cimport Memory

import os

import numpy

from .._format.classes import class_spec
from .._format.cursor import Failure

__all__ = ["ObjectIndex", "Position"]


cdef enum:
    NOT_FOUND = -2

cdef uint64_t HASH_SEED = int.from_bytes(os.urandom(8), "little")
cdef int NUMPY_MAX_RANK = 32 if numpy.__version__.startswith("1.") else MAX_RANK


cdef class ObjectIndex:
    """Only the scan writes to it; after that, any number of threads may read it."""

    def __cinit__(self, Memory memory not None, dialect, limit=None):
        """`limit` hides the bytes from that offset on."""
        if dialect.int_size not in (4, 8) or dialect.long_size not in (4, 8):
            raise ValueError("integers are 4 or 8 bytes wide")
        self.memory = memory
        self.dialect = dialect
        self.classes = []
        self.limit = memory.size if limit is None else max(0, min(limit, memory.size))
        self.max_rank = NUMPY_MAX_RANK
        self.primitives.ascii = dialect.ascii
        self.primitives.swap = not self.primitives.ascii and (dialect.byteorder == "big") != <bint>BIG_ENDIAN_HOST
        self.primitives.int_size = dialect.int_size
        self.primitives.long_size = dialect.long_size
        self.primitives.generator_size = dialect.generator_size
        self.primitives.plain = not self.primitives.ascii and not self.primitives.swap and self.primitives.int_size == 4
        self.catalog.base = memory.data
        self.catalog.other_indices.seed = self.class_numbers.seed = HASH_SEED

    def __dealloc__(self):
        if not self.is_restored:
            free(self.catalog.records.items)
        free(self.catalog.classes.items)
        free(self.catalog.other_indices.slots)
        free(self.class_numbers.slots)
        free(self.roots.items)

    @property
    def object_count(self):
        return self.catalog.records.size

    @property
    def root_count(self):
        return self.roots.size

    @property
    def reaches_end(self):
        """Whether the values scanned so far account for the whole file."""
        self.memory.begin_read()
        cdef bint is_done = is_padding(self.scanning_cursor_at(self.end))
        self.memory.end_read()
        self.raise_postponed()
        return is_done

    def root(self, int64_t position):
        """The offset of a top-level value."""
        if not 0 <= position < self.roots.size:
            raise IndexError(position)
        return (<int64_t*>self.roots.items)[position]

    def record(self, int64_t number):
        """The fields of an object's record, as a dict."""
        return self.checked_record(number)[0]

    def records(self):
        """The bytes of the records, valid while this object lives; or None, if the file's indices skip any."""
        if self.catalog.consecutive != self.catalog.records.size:
            return None
        cdef Vector* records = &self.catalog.records
        return PyMemoryView_FromMemory(records.items, records.size * sizeof(Record), PyBUF_READ)

    @property
    def first_index(self):
        return self.catalog.first_index

    def restore(self, records, int64_t first_index, class_names, roots, int64_t end):
        """Take over what a scan of the same bytes has found, in place of scanning."""
        if self.catalog.records.items != NULL or self.classes:
            raise ValueError("the index is not empty")
        cdef Memory stored = Memory.borrow(records)
        cdef bint fits = stored.size % sizeof(Record) == 0 == <size_t>stored.data % 8
        if not (fits and 0 <= min(roots) <= max(roots) < end <= self.limit):
            raise ValueError("these are not the records of this file")
        cdef bytes name
        for name in class_names:
            self.add_class(Text(name, len(name)))
            (<TorchClass*>self.catalog.classes.items)[self.catalog.classes.size - 1].name = Text(NULL, 0)  # A scan's.
        for root in roots:
            if not push_integer(&self.roots, root):
                raise MemoryError
        self.stored_records, self.is_restored, self.end = stored, True, end
        self.catalog.records = Vector(<char*>stored.data, stored.size // sizeof(Record), 0)
        self.catalog.first_index, self.catalog.consecutive = first_index, self.catalog.records.size

    def long_storages(self):
        """Where the elements of each storage that the scan hops over begin and end."""
        cdef const Record* record
        cdef int64_t number, start
        cdef list spans = []
        for number in range(0 if self.primitives.ascii else self.catalog.records.size):
            record = record_of(&self.catalog, number)
            start = record.start + record.header_size + self.primitives.long_size
            if record.kind == STORAGE and record.end - start >= LONG_RUN:
                spans.append((start, record.end))
        return spans

    def scan_cost(self, int64_t hop_cost):
        """The bytes that were scanned, where the elements of a binary storage count for at most `hop_cost`."""
        cdef const Record* record
        cdef int64_t number, cost = self.end
        for number in range(0 if self.primitives.ascii else self.catalog.records.size):
            record = record_of(&self.catalog, number)
            if record.kind == STORAGE:
                cost -= max(record.end - record.start - record.header_size - self.primitives.long_size - hop_cost, 0)
        return cost

    def final_storage(self):
        """The offset of the storage that the scanned bytes end with, or None."""
        if self.catalog.records.size == 0:
            return None
        cdef const Record* record = record_of(&self.catalog, self.catalog.records.size - 1)
        return record.start if record.kind == STORAGE and record.end == self.end else None

    def unknown_classes(self):
        """The names of the classes whose payload was assumed to be one table, the latest first."""
        cdef const TorchClass* classes = <TorchClass*>self.catalog.classes.items
        cdef Py_ssize_t i
        seen = [(classes[i].last_seen, spec.name) for i, spec in enumerate(self.classes) if not spec.known]
        return [name for _, name in sorted(seen, reverse=True)]

    def last_instances(self):
        """The name, and the payload's start and end, of each class's last whole instance that has no layout."""
        cdef const Record* record
        cdef int64_t number
        cdef dict last = {}
        for number in range(self.catalog.records.size):
            record = record_of(&self.catalog, number)
            if record.kind == INSTANCE and record.end and not record.flags & CUSTOM:
                last[record.class_number] = record.start + record.header_size, record.end
        return [(self.classes[class_number].name, *span) for class_number, span in last.items()]

    cdef Cursor cursor_at(self, int64_t offset) except *:
        if not 0 <= offset <= self.limit:
            raise IndexError(offset)
        cdef Cursor cursor
        cursor.at = self.catalog.base + offset
        cursor.end = cursor.limit = self.catalog.base + self.limit
        cursor.read_ahead, cursor.owner = read_ahead, <void*>self
        cursor.dialect = self.primitives
        cursor.fault.kind = CHANGED
        cursor.fault.at = cursor.at
        cursor.fault.what = ""
        cursor.fault.found = cursor.fault.bound = 0
        return cursor

    cdef Cursor scanning_cursor_at(self, int64_t offset) except *:
        """For bytes that no scan has passed, and so may not have been read."""
        cdef Cursor cursor = self.cursor_at(offset)
        if self.primitives.ascii:  # Text has no lengths to hop by.
            self.memory.require(self.catalog.base, self.limit)
        elif self.memory.origin is not None:
            cursor.end = cursor.at
        return cursor

    cdef Record* checked_record(self, int64_t number) except NULL:
        if not 0 <= number < self.catalog.records.size:
            raise IndexError(number)
        return record_of(&self.catalog, number)

    cdef int add_class(self, Text name) except -1:
        spec = class_spec((<const char*>name.data)[:name.size])
        cdef TorchClass added
        cdef bytes code
        cdef int kind, element
        kind, element, added.is_ancient, added.may_be_raw, code, added.custom_since = <tuple>spec.traits
        added.name, added.kind, added.element = name, <Kind>kind, <Element>element
        added.items, added.item_count = NULL, 0
        if code is not None:  # `self.classes` keeps it alive.
            added.items, added.item_count = <const PackedItem*>PyBytes_AS_STRING(code), len(code) // sizeof(PackedItem)
        added.last_seen = added.successor = added.is_custom = 0
        added.header = Text(NULL, INT64_MAX)
        cdef TorchClass* slot = <TorchClass*>push(&self.catalog.classes, sizeof(TorchClass))
        if slot == NULL:
            raise MemoryError
        slot[0] = added
        self.classes.append(spec)
        return 0

    cdef bint postpone(self, Cursor* cursor, error) noexcept:
        """Carry an exception through code that has no GIL, to `raise_postponed`."""
        self.raised = error
        return fail(cursor, RAISED, cursor.at, "", 0, 0)

    cdef int raise_postponed(self) except -1:
        try:
            if self.raised is not None:
                raise self.raised
        finally:
            self.raised = None  # Its traceback may lead back here.
        return 0

    cdef object failure(self, const Cursor* cursor):
        if cursor.fault.kind == NO_MEMORY:
            raise MemoryError
        return Failure(<int>cursor.fault.kind, cursor.fault.at - self.catalog.base,
                       cursor.fault.what.decode(), cursor.fault.found, cursor.fault.bound)

    cdef int raise_fault(self, const Cursor* cursor) except -1 with gil:
        raise self.failure(cursor)

    cdef int64_t entry_count(self, Cursor* cursor, const Record* record) except -1 nogil:
        """Move to the first entry of a table, Vec or Hash, and return how many it has."""
        cdef int64_t count = 0
        cursor.at = body_of(&self.catalog, record)
        if unlikely(not read_count(cursor, record.kind != TABLE, &count, "") or count > record.end - record.start):
            changed(cursor)
            self.raise_fault(cursor)
        return count

    cdef int locate_storage(self, Cursor* cursor, const Record* record, Run* run) except -1 nogil:
        if unlikely(not find_run(&self.catalog, cursor, record, run)):
            changed(cursor)
            self.raise_fault(cursor)
        return 0

    cdef int64_t locate_tensor(self, Cursor* cursor, const Record* record, View* view, Run* run) except -2 nogil:
        """Read a tensor's view and its storage's run. Returns the storage's record number, or -1 if it has none."""
        cdef PlainCursor plain = PlainCursor(cursor.at, cursor.end, 8)  # A constant width makes for shorter code.
        cdef int64_t number
        if likely(cursor.dialect.plain and cursor.dialect.long_size == 8):
            number = find_tensor(self, &plain, record, view, run)
            if likely(number != NOT_FOUND):
                cursor.at = plain.at
                return number
        number = find_tensor(self, cursor, record, view, run)
        if likely(number != NOT_FOUND):
            return number
        changed(cursor)
        return self.raise_fault(cursor)


cdef class Position:
    """Where in the file's values a scan is: the part of it that is examined after it has failed."""

    def __dealloc__(self):
        free(self.frames.items)


cdef list key_path(ObjectIndex object_index, const Cursor* cursor, const Vector* frames):
    """The keys that lead to where the scan stopped."""
    cdef list steps = []
    cdef const Frame* frame
    cdef const Record* record
    cdef int64_t depth, position
    for depth in range(1, frames.size):
        frame = <Frame*>frames.items + depth
        record = record_of(&object_index.catalog, frame.number)
        position = frame.count - frame.remaining - 1
        if frame.has_keys:
            if frame.remaining % 2 == 0:
                steps.append(current_key(cursor[0], frame, record))
            elif depth + 1 < frames.size:
                steps.append("<key>")
        elif record.kind == VEC:
            steps.append(position)
        elif record.kind == FUNCTION:
            steps.append("upvalues")
        elif record.flags & CUSTOM and frame.progress:
            steps += object_index.classes[record.class_number].layout.items[frame.progress - 1].path(position)
    return steps


cdef object current_key(Cursor cursor, const Frame* frame, const Record* record):
    cdef Token key
    cursor.at = frame.key_at
    if not read_token(&cursor, &key) or is_object(&key) or key.tag == NIL_TAG:
        return "<object>"
    if key.tag == STRING_TAG:
        return (<const char*>key.text.data)[:key.text.size]
    if key.tag == BOOLEAN_TAG:
        return key.integer == 1
    # The table is unfinished, so it counts as a list unless a key has said otherwise.
    return key.number - 1 if frame.order != ARBITRARY and record.kind == TABLE else key.number


cdef bint read_ahead(Cursor* cursor, int64_t count) noexcept with gil:
    cdef ObjectIndex object_index = <ObjectIndex>cursor.owner
    cdef const uint8_t* end
    try:
        object_index.raise_postponed()  # A look ahead may have failed, and its caller gone on.
        end = object_index.memory.read_ahead(cursor.at, count)
    except BaseException as error:
        return object_index.postpone(cursor, error)
    cursor.end = min(end, cursor.limit)
    return True


cdef inline int64_t find_tensor(
    ObjectIndex object_index, AnyCursor* cursor, const Record* record, View* view, Run* run
) noexcept nogil:
    cdef const Catalog* catalog = &object_index.catalog
    cdef Element element = class_of(catalog, record).element
    cdef Token token
    token.integer = 0  # Or GCC warns that it may be unset.
    cursor.at = body_of(catalog, record)
    if unlikely(not (read_view(cursor, element, object_index.max_rank, view)
                     and read_storage_token(cursor, view, &token))):
        return NOT_FOUND
    if unlikely(token.tag == NIL_TAG):
        begin_run(cursor, element, 0, run)
        run.end = run.data
        return -1
    cdef int64_t number = pass_object(catalog, cursor, &token)
    if likely(number >= 0 and find_run(catalog, cursor, record_of(catalog, number), run) and run.element == element
              and check_view(cursor, view, run.count)):
        return number
    return NOT_FOUND


cdef inline bint find_run(const Catalog* catalog, AnyCursor* cursor, const Record* record, Run* run) noexcept nogil:
    cdef int64_t count
    cursor.at = body_of(catalog, record)
    if unlikely(record.kind != STORAGE or not read_count(cursor, True, &count, "")):
        return False
    begin_run(cursor, class_of(catalog, record).element, count, run)
    if unlikely(record.flags & RAW_HALVES):
        run.is_text = False
    if run.is_text:  # The record says where the numbers end, so they need not be counted again.
        run.end = catalog.base + record.end
        return number_count(run) <= run.end - run.data
    return pass_run(cursor, run) and run.end == catalog.base + record.end
