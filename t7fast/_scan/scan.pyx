"""The validating pass from tokens to an object index. It needs no GIL and no recursion, and builds no values."""

cimport cython
from libc.stdint cimport UINT32_MAX, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free

from .._base.compiler cimport likely, saturating_multiply, unlikely
from .._base.containers cimport Vector, map_add, push, push_integer
from .._format.cursor cimport (
    OVER_LIMIT,
    UNEXPECTED_TEXT,
    Cursor,
    bad_number,
    fail,
    look_ahead,
    out_of_memory,
    read_integer,
    unexpected,
)
from .._format.elements cimport (
    FUNCTION,
    GENERATOR_ITEM,
    HASH,
    INSTANCE,
    OBJECT_ITEM,
    SCALAR_ITEM,
    STORAGE,
    TABLE,
    TENSOR,
    Element,
    Kind,
    PackedItem,
    element_width,
    is_real,
    length_of_item,
)
from .._format.numerals cimport parse_numbers
from .._format.tokens cimport (
    LONG_RUN,
    NIL_TAG,
    TABLE_TAG,
    TORCH_TAG,
    UNINDEXED_FUNCTION_TAG,
    Run,
    Text,
    Token,
    View,
    begin_run,
    check_view,
    generator_size,
    is_object,
    is_padding,
    number_count,
    parsed_width,
    pass_run,
    read_count,
    read_storage_token,
    read_text,
    read_token,
    read_view,
)
from .array_classes cimport ArrayClasses
from .class_cache cimport next_class
from .object_index cimport (
    CUSTOM,
    RAW_HALVES,
    SHARED,
    WHOLE,
    Catalog,
    ObjectIndex,
    Frame,
    Position,
    Record,
    TorchClass,
    body_of,
    class_of,
    find_index,
    is_whole,
    key_path,
    record_of,
)
from .frames cimport classify_keys, note_key, open_frame
from .readahead cimport Readahead, note_long_hop, pass_checkpoint, set_checkpoints, set_hopping
from .skim cimport Skim, skim

__all__ = ["Scan"]

cdef extern from "inlining.h":
    pass


cdef enum:
    MAX_COUNT_LENGTH = 256  # Of a storage's size in text, which is read again for each of its views.
    MIN_SIZE_WITHOUT_GIL = 256 * 1024  # A shorter scan is over before another thread could make use of it.


@cython.final
cdef class Scan(Position):
    """Adds top-level values to an object index. After a failure it must not scan again."""

    cdef Catalog* catalog
    cdef Vector scratch
    cdef int64_t max_depth
    cdef bint parse_text
    cdef bint skims
    cdef Readahead readahead
    cdef ArrayClasses array_classes

    def __cinit__(self, ObjectIndex object_index not None, int64_t max_depth, bint parse_text=False, bint skims=True):
        """Numbers in text storages are only counted, unless `parse_text` asks for them to be checked too.

        Without `skims` the outcome is the same, only slower.
        """
        if object_index.is_restored:
            raise ValueError("a restored index cannot grow")
        self.object_index = object_index
        self.catalog = &object_index.catalog
        self.max_depth = max_depth
        self.parse_text = parse_text
        self.skims = skims and object_index.primitives.plain

    def __dealloc__(self):
        free(self.scratch.items)

    def one(self, int64_t offset):
        """Scan the value at `offset`. Returns a Failure, or None."""
        return self.run(offset, False, False)

    def rest(self, int64_t offset, bint until_restart):
        """Scan values up to the end, or up to one that uses index 1 again. Returns a Failure, or None."""
        return self.run(offset, True, until_restart)

    cdef object run(self, int64_t offset, bint several, bint until_restart):
        self.object_index.memory.begin_read()
        try:
            return self.scan(offset, several, until_restart)
        finally:
            self.object_index.memory.end_read()

    cdef object scan(self, int64_t offset, bint several, bint until_restart):
        cdef bint succeeded
        self.cursor = self.object_index.scanning_cursor_at(offset)
        set_checkpoints(&self.readahead, &self.cursor)
        if self.cursor.limit - self.cursor.at < MIN_SIZE_WITHOUT_GIL:
            succeeded = self.scan_roots(several, until_restart)
        else:
            with nogil:
                set_hopping(&self.readahead, self.object_index, not self.cursor.dialect.ascii)
                succeeded = self.scan_roots(several, until_restart)
                set_hopping(&self.readahead, self.object_index, False)
        self.object_index.raise_postponed()
        if succeeded:
            return None
        failure = self.object_index.failure(&self.cursor)
        failure.steps = key_path(self.object_index, &self.cursor, &self.frames)
        return failure

    cdef bint scan_roots(self, bint several, bint until_restart) noexcept nogil:
        cdef int64_t start
        while True:
            start = self.cursor.at - self.catalog.base
            if not self.scan_root():
                return False
            if not push_integer(&self.object_index.roots, start):
                return out_of_memory(&self.cursor)
            self.object_index.end = self.cursor.at - self.catalog.base
            if not several or is_padding(self.cursor) or until_restart and self.at_restart():
                return True

    cdef bint at_restart(self) noexcept nogil:
        cdef Cursor ahead = self.cursor
        cdef Token token
        return (read_token(&ahead, &token) and is_object(&token) and token.tag != UNINDEXED_FUNCTION_TAG
                and token.integer == 1 and find_index(self.catalog, 1) >= 0)

    cdef bint scan_root(self) noexcept nogil:
        cdef Token token
        cdef Frame* frame
        cdef Skim state = Skim(self.catalog, &self.cursor, &self.frames, &self.scratch, self.max_depth,
                               self.object_index.max_rank, &self.array_classes)
        self.frames.size = 0
        if not self.push_frame(-1, 1, False):
            return False
        while True:
            if self.skims:
                skim(&state, self.readahead.checkpoint)
            frame = self.top()
            if frame.remaining == 0:
                if frame.number < 0:
                    return True
                if unlikely(not self.advance(frame)):
                    return False
                continue
            if unlikely(self.cursor.at > self.readahead.checkpoint):
                if not pass_checkpoint(&self.readahead, self.object_index, &self.cursor):
                    return False
            frame.remaining -= 1
            if unlikely(not read_token(&self.cursor, &token)):
                return False
            if frame.remaining & frame.has_keys and unlikely(not note_key(&self.cursor, &self.scratch, frame, &token)):
                return False
            if is_object(&token) and unlikely(not self.scan_object(&token)):
                return False

    # Frames

    cdef inline Frame* top(self) noexcept nogil:
        return <Frame*>self.frames.items + self.frames.size - 1

    cdef inline bint push_frame(self, int64_t number, int64_t count, bint has_keys) noexcept nogil:
        if unlikely(self.frames.size > self.max_depth):
            return fail(&self.cursor, OVER_LIMIT, self.cursor.at, "depth", self.frames.size, self.max_depth)
        cdef Frame* frame = <Frame*>push(&self.frames, sizeof(Frame))
        if unlikely(frame == NULL):
            return out_of_memory(&self.cursor)
        open_frame(frame, number, count, has_keys, &self.scratch)
        return True

    cdef inline bint advance(self, Frame* frame) noexcept nogil:
        """The frame has read all that it was waiting for: go on through its layout, or close it."""
        cdef Record* record = record_of(self.catalog, frame.number)
        if unlikely(record.flags & CUSTOM):
            if not self.follow_layout(frame, class_of(self.catalog, record)):
                return False
            if frame.remaining:
                return True
        if frame.has_keys and unlikely(not classify_keys(&self.cursor, &self.scratch, frame, record)):
            return False
        record.end = self.cursor.at - self.catalog.base
        if record.kind == INSTANCE:
            class_of(self.catalog, record).last_seen = record.end
        self.scratch.size = frame.scratch_base
        self.frames.size -= 1
        return True

    cdef bint follow_layout(self, Frame* frame, const TorchClass* torch_class) noexcept nogil:
        """Pass bare numbers and bytes until the layout ends or calls for objects."""
        cdef const PackedItem* item
        cdef Element element
        cdef Run run
        cdef int64_t count, value
        cdef const int64_t* earlier
        while frame.progress < torch_class.item_count and frame.remaining == 0:
            item = torch_class.items + frame.progress
            element = item.element
            frame.progress += 1
            value = 0
            earlier = <int64_t*>self.scratch.items + frame.scratch_base if frame.progress > 1 else NULL
            count = length_of_item(item, earlier)
            if count < 0:
                return fail(&self.cursor, UNEXPECTED_TEXT, self.cursor.at, "items whose count is not negative", 0, 0)
            if item.kind == OBJECT_ITEM:
                frame.count = frame.remaining = count
            elif item.kind == SCALAR_ITEM and not is_real(element):
                if not read_integer(&self.cursor, self.width_of(element), &value, "an integer"):
                    return False
            else:
                begin_run(&self.cursor, element, generator_size(&self.cursor) if item.kind == GENERATOR_ITEM else count,
                          &run)
                if not self.scan_run(&run):
                    return False
            if not push_integer(&self.scratch, value):
                return out_of_memory(&self.cursor)
        return True

    cdef inline int width_of(self, Element element) noexcept nogil:
        return element_width(element, self.cursor.dialect.int_size, self.cursor.dialect.long_size)

    # Objects

    cdef inline bint scan_object(self, const Token* token) noexcept nogil:
        """Note a reference, or scan a definition as far as the first value inside it."""
        cdef int64_t count, number = -1
        cdef Text bytecode
        if token.tag != UNINDEXED_FUNCTION_TAG:
            number = find_index(self.catalog, token.integer)
        if number >= 0:
            record_of(self.catalog, number).flags |= SHARED
            return True
        number = self.catalog.records.size
        if token.tag == TORCH_TAG:
            return self.scan_torch_object(token)
        if token.tag == TABLE_TAG:
            return (self.add_record(token, TABLE, 0) != NULL
                    and read_count(&self.cursor, False, &count, "a table's number of entries")
                    and self.push_frame(number, count, True))
        return (self.add_record(token, FUNCTION, 0) != NULL and read_text(&self.cursor, &bytecode)
                and self.push_frame(number, 1, False) and self.check_upvalues())

    cdef bint check_upvalues(self) noexcept nogil:
        """Torch7 writes a table here, and its reader takes nothing else. Scalars are harmless, so they pass."""
        cdef Cursor ahead = self.cursor
        cdef Token token
        if not read_token(&ahead, &token) or not is_object(&token):
            return True
        cdef int64_t number = find_index(self.catalog, token.integer) if token.tag == TABLE_TAG else -1
        if token.tag == TABLE_TAG and (number < 0 or record_of(self.catalog, number).kind == TABLE):
            return True
        return unexpected(&self.cursor, token.start, "the tag of a table of upvalues (3)", token.tag)

    cdef inline Record* add_record(self, const Token* token, Kind kind, int64_t class_number) noexcept nogil:
        cdef Catalog* catalog = self.catalog
        cdef int64_t number = catalog.records.size
        if unlikely(self.cursor.at - token.start > <int64_t>UINT32_MAX):
            fail(&self.cursor, UNEXPECTED_TEXT, token.start, "an object's header", 0, 0)
            return NULL
        cdef Record* record = <Record*>push(&catalog.records, sizeof(Record))
        if unlikely(record == NULL):
            out_of_memory(&self.cursor)
            return NULL
        record.start = token.start - catalog.base
        record.end = 0
        record.header_size = self.cursor.at - token.start
        record.class_number = class_number
        record.kind = kind
        record.flags = 0
        if unlikely(token.tag == UNINDEXED_FUNCTION_TAG):
            return record
        if unlikely(number == 0):
            catalog.first_index = token.integer
        if likely(catalog.consecutive == number and <uint64_t>token.integer - <uint64_t>catalog.first_index
                  == <uint64_t>number):
            catalog.consecutive += 1
        elif not map_add(&catalog.other_indices, token.integer, number):
            out_of_memory(&self.cursor)
            return NULL
        return record

    cdef inline Record* add_torch_record(self, const Token* token) noexcept nogil:
        cdef int64_t class_number = next_class(self.object_index, &self.cursor, token)
        if unlikely(class_number < 0):
            return NULL
        cdef TorchClass* torch_class = <TorchClass*>self.catalog.classes.items + class_number
        cdef Record* record = self.add_record(token, torch_class.kind, class_number)
        if torch_class.kind == INSTANCE and record != NULL:
            torch_class.last_seen = record.start
            record.flags = CUSTOM if torch_class.is_custom else 0
        return record

    cdef bint scan_torch_object(self, const Token* token) noexcept nogil:
        cdef int64_t count, number = self.catalog.records.size
        cdef Record* record = self.add_torch_record(token)
        if unlikely(record == NULL):
            return False
        if record.kind == TENSOR:
            return self.scan_tensor(number)
        if record.kind == STORAGE:
            return self.scan_storage(record) >= 0
        if record.kind == INSTANCE:
            return self.push_frame(number, 0 if record.flags & CUSTOM else 1, False)
        return (read_count(&self.cursor, True, &count, "a container's number of entries")
                and self.push_frame(number, count, record.kind == HASH))

    cdef inline bint scan_tensor(self, int64_t number) noexcept nogil:
        cdef View view
        cdef Token token
        cdef int64_t count = 0
        cdef Element element = class_of(self.catalog, record_of(self.catalog, number)).element
        if unlikely(not (read_view(&self.cursor, element, self.object_index.max_rank, &view)
                         and read_storage_token(&self.cursor, &view, &token))):
            return False
        if token.tag != NIL_TAG:
            count = self.scan_storage_of_tensor(&token, element)
        if unlikely(count < 0 or not check_view(&self.cursor, &view, count)):
            return False
        cdef Record* record = record_of(self.catalog, number)
        record.end = self.cursor.at - self.catalog.base
        if self.catalog.records.size == number + 2 and is_whole(&view, count):
            record.flags |= WHOLE
        return True

    cdef inline int64_t scan_storage_of_tensor(self, const Token* token, Element element) noexcept nogil:
        """The storage's number of elements, or -1."""
        cdef int64_t count = -1, number = find_index(self.catalog, token.integer)
        cdef Record* record = record_of(self.catalog, number) if number >= 0 else self.add_torch_record(token)
        cdef const uint8_t* resume = self.cursor.at
        if unlikely(record == NULL):
            return -1
        if unlikely(record.kind != STORAGE or class_of(self.catalog, record).element != element):
            fail(&self.cursor, UNEXPECTED_TEXT, token.start, "a storage of the tensor's own type", 0, 0)
            return -1
        if number < 0:
            return self.scan_storage(record)
        record.flags |= SHARED
        self.cursor.at = body_of(self.catalog, record)
        if not read_count(&self.cursor, True, &count, "a storage's number of elements"):
            return -1
        self.cursor.at = resume
        return count

    cdef inline int64_t scan_storage(self, Record* record) noexcept nogil:
        """The number of elements, or -1."""
        cdef int64_t count
        cdef Run run
        cdef const TorchClass* torch_class = class_of(self.catalog, record)
        if unlikely(not read_count(&self.cursor, True, &count, "a storage's number of elements")):
            return -1
        if unlikely(self.cursor.at - body_of(self.catalog, record) > MAX_COUNT_LENGTH):
            fail(&self.cursor, UNEXPECTED_TEXT, body_of(self.catalog, record), "a storage's number of elements", 0, 0)
            return -1
        begin_run(&self.cursor, torch_class.element, count, &run)
        if unlikely(run.is_text and torch_class.may_be_raw) and self.holds_raw_halves(&run):
            record.flags |= RAW_HALVES
            run.is_text = False
        if unlikely(not self.scan_run(&run)):
            return -1
        record.end = self.cursor.at - self.catalog.base
        look_ahead(&self.cursor)
        return count

    cdef bint holds_raw_halves(self, const Run* run) noexcept nogil:
        """For most of 2016, cutorch wrote halves to ascii files as bytes, under the same class version."""
        cdef const uint8_t* at = run.data
        cdef int64_t size = saturating_multiply(run.count, 2)
        return (size < self.cursor.end - run.data and run.data[size] == c'\n'
                and parse_numbers(&at, self.cursor.end, NULL, run.count, 4, True) < run.count)

    cdef inline bint scan_run(self, Run* run) noexcept nogil:
        cdef const uint8_t* at = run.data
        if unlikely(not pass_run(&self.cursor, run)):
            return False
        if unlikely(run.is_text):
            if self.parse_text and parse_numbers(&at, run.end, NULL, number_count(run), parsed_width(run),
                                                 is_real(run.element)) < number_count(run):
                self.cursor.at = at
                return bad_number(&self.cursor, "a number of the storage's type")
        elif unlikely(run.end - run.data >= LONG_RUN):
            note_long_hop(&self.readahead, self.object_index, &self.cursor, run.end - run.data)
        return True
