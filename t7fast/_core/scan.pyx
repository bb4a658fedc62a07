"""The validating pass from tokens to a directory. It needs no GIL and no recursion, and builds no values."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport isnan
from libc.stdint cimport UINT32_MAX, int64_t, uint8_t, uint64_t
from libc.stdlib cimport calloc, free

from .compiler cimport likely, load64, same_bytes, saturating_multiply, unlikely
from .containers cimport Vector, map_add, map_get, mix, push, push_integer
from .cursor cimport (
    NO_MEMORY,
    OVER_LIMIT,
    RAISED,
    TOO_OLD,
    UNEXPECTED_TEXT,
    Cursor,
    bad_number,
    fail,
    look_ahead,
    read_integer,
    take,
    unexpected,
)
from .directory cimport (
    CUSTOM,
    FALSE_BESIDE_ZERO,
    FUNCTION,
    GENERATOR_STEP,
    HASH,
    IN_ORDER,
    INSTANCE,
    LIST,
    OBJECT_STEP,
    RAW_HALVES,
    SCALAR_STEP,
    SHARED,
    STORAGE,
    TABLE,
    TENSOR,
    TRUE_BESIDE_ONE,
    VEC,
    WHOLE_VECTOR,
    Catalog,
    Directory,
    Kind,
    Record,
    Step,
    TorchClass,
    body_of,
    class_of,
    find_index,
    record_of,
    step_count,
)
from .elements cimport Element, element_width, is_real, parts_of
from .memory cimport HOPPING, STREAMING
from .numerals cimport parse_numbers
from .repeats cimport Repeats, scan_repeats
from .tokens cimport (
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
    check_view,
    generator_size,
    is_object,
    number_count,
    parsed_width,
    pass_run,
    read_class_header,
    read_count,
    read_storage_token,
    read_text,
    read_token,
    read_view,
)

__all__ = ["Scan", "reaches_end"]


cdef enum:
    MAX_CLASSES = 10000
    MAX_COUNT_LENGTH = 256  # Of a storage's size in text, which is read again for each of its views.
    MIN_SIZE_WITHOUT_GIL = 256 * 1024  # A shorter scan is over before another thread could make use of it.
    SIGNAL_INTERVAL = 32 * 1024 * 1024
    # Readahead is turned off by a hop of this length, and on again by this many bytes without one.
    LONG_HOP = 32 * 1024
    DENSE_STRETCH = 256 * 1024

cdef enum Order:
    ASCENDING  # The keys so far are 1, 2, 3...
    SHUFFLED  # They are all in 1..count, and those after the ascending ones are on the scratch stack.
    ARBITRARY

cdef enum:
    SAW_TRUE = 1
    SAW_FALSE = 2
    SAW_ONE = 4
    SAW_ZERO = 8

cdef struct Frame:  # An object whose body is being read.
    int64_t number  # Of its record; -1 for the top level.
    int64_t remaining  # Values still to come; keys count too.
    int64_t count
    int64_t progress  # A table's ascending keys, or a layout's finished steps.
    int64_t scratch_base
    const uint8_t* key_at
    uint8_t has_keys
    uint8_t order
    uint8_t seen


@cython.final
cdef class Scan:
    """Adds top-level values to a directory. After a failure it must not be used again."""

    cdef Directory directory
    cdef Catalog* catalog
    cdef Cursor cursor
    cdef Vector frames
    cdef Vector scratch
    cdef int64_t max_depth
    cdef int64_t last_class
    cdef bint parse_text
    cdef bint hopping
    cdef const uint8_t* checkpoint
    cdef const uint8_t* next_signal_check
    cdef object raised

    def __cinit__(self, Directory directory not None, int64_t max_depth, bint parse_text=False):
        """Numbers in text storages are only counted, unless `parse_text` asks for them to be checked too."""
        self.directory = directory
        self.catalog = &directory.catalog
        self.max_depth = max_depth
        self.parse_text = parse_text

    def __dealloc__(self):
        free(self.frames.items)
        free(self.scratch.items)

    def one(self, int64_t offset):
        """Scan the value at `offset`. Returns a Failure, or None."""
        return self.run(offset, False, False)

    def rest(self, int64_t offset, bint until_restart):
        """Scan values up to the end, or up to one that uses index 1 again. Returns a Failure, or None."""
        return self.run(offset, True, until_restart)

    cdef object run(self, int64_t offset, bint several, bint until_restart):
        cdef bint succeeded
        self.cursor = self.directory.cursor_at(offset)
        self.next_signal_check = self.ahead(SIGNAL_INTERVAL)
        self.checkpoint = self.ahead(DENSE_STRETCH)
        if self.cursor.end - self.cursor.at < MIN_SIZE_WITHOUT_GIL:
            succeeded = self.scan_roots(several, until_restart)
        else:
            with nogil:
                self.set_hopping(not self.cursor.dialect.ascii)
                succeeded = self.scan_roots(several, until_restart)
                self.set_hopping(False)
        if succeeded:
            return None
        if self.cursor.fault.kind == RAISED:
            error, self.raised = self.raised, None
            raise error
        failure = self.directory.failure(&self.cursor)
        failure.steps = self.key_path()
        return failure

    cdef bint scan_roots(self, bint several, bint until_restart) noexcept nogil:
        cdef int64_t start
        while True:
            start = self.cursor.at - self.catalog.base
            if not self.scan_root():
                return False
            if not push_integer(&self.directory.roots, start):
                return self.out_of_memory()
            self.directory.end = self.cursor.at - self.catalog.base
            if not several or is_padding(self.cursor.at, self.cursor.end) or until_restart and self.at_restart():
                return True

    cdef bint at_restart(self) noexcept nogil:
        cdef Cursor ahead = self.cursor
        cdef Token token
        return (read_token(&ahead, &token) and is_object(&token) and token.tag != UNINDEXED_FUNCTION_TAG
                and token.integer == 1 and find_index(self.catalog, 1) >= 0)

    cdef bint scan_root(self) noexcept nogil:
        cdef Token token
        cdef Frame* frame
        self.frames.size = 0
        if not self.push_frame(-1, 1, False):
            return False
        while True:
            frame = self.top()
            if frame.remaining == 0:
                if frame.number < 0:
                    return True
                if unlikely(not self.advance(frame)):
                    return False
                continue
            while frame.remaining:
                if unlikely(self.cursor.at > self.checkpoint) and not self.pause():
                    return False
                frame.remaining -= 1
                if unlikely(not read_token(&self.cursor, &token)):
                    return False
                if frame.remaining & frame.has_keys and unlikely(not self.note_key(frame, &token)):
                    return False
                if is_object(&token):
                    if unlikely(not self.scan_object(&token)):
                        return False
                    break  # The top frame may be another one now.

    # Frames

    cdef inline Frame* top(self) noexcept nogil:
        return <Frame*>self.frames.items + self.frames.size - 1

    cdef inline bint push_frame(self, int64_t number, int64_t count, bint has_keys) noexcept nogil:
        if unlikely(self.frames.size > self.max_depth):
            return fail(&self.cursor, OVER_LIMIT, self.cursor.at, "depth", self.frames.size, self.max_depth)
        cdef Frame* frame = <Frame*>push(&self.frames, sizeof(Frame))
        if unlikely(frame == NULL):
            return self.out_of_memory()
        frame.number = number
        frame.count = count
        frame.remaining = saturating_multiply(count, 2) & ~<int64_t>1 if has_keys else count
        frame.progress = 0
        frame.scratch_base = self.scratch.size
        frame.has_keys = has_keys
        frame.order = ASCENDING
        frame.seen = 0
        return True

    cdef inline bint note_key(self, Frame* frame, const Token* key) noexcept nogil:
        frame.key_at = key.start
        if key.tag == NUMBER_TAG:
            if likely(frame.order == ASCENDING and key.number == frame.progress + 1):
                frame.progress += 1
                return True
            return self.note_number_key(frame, key)
        frame.order = ARBITRARY
        if unlikely(key.tag == BOOLEAN_TAG):
            frame.seen |= SAW_TRUE if key.integer == 1 else SAW_FALSE
        elif unlikely(key.tag == NIL_TAG):
            return fail(&self.cursor, UNEXPECTED_TEXT, key.start, "a table key other than nil", 0, 0)
        return True

    cdef bint note_number_key(self, Frame* frame, const Token* key) noexcept nogil:
        cdef double number = key.number
        if isnan(number):
            return fail(&self.cursor, UNEXPECTED_TEXT, key.start, "a table key other than NaN", 0, 0)
        frame.seen |= SAW_ONE if number == 1 else SAW_ZERO if number == 0 else 0
        if frame.order != ARBITRARY and frame.progress < number <= min(frame.count, <int64_t>UINT32_MAX):
            if number == <int64_t>number:
                frame.order = SHUFFLED
                return push_integer(&self.scratch, <int64_t>number) or self.out_of_memory()
        frame.order = ARBITRARY
        return True

    cdef inline bint advance(self, Frame* frame) noexcept nogil:
        """The frame has read all that it was waiting for: go on through its layout, or close it."""
        cdef Record* record = record_of(self.catalog, frame.number)
        if unlikely(record.flags & CUSTOM):
            if not self.follow_layout(frame, class_of(self.catalog, record)):
                return False
            if frame.remaining:
                return True
        if frame.has_keys and unlikely(not self.classify_keys(frame, record)):
            return False
        record.end = self.cursor.at - self.catalog.base
        if record.kind == INSTANCE:
            class_of(self.catalog, record).last_seen = record.end
        self.scratch.size = frame.scratch_base
        self.frames.size -= 1
        return True

    cdef inline bint classify_keys(self, Frame* frame, Record* record) noexcept nogil:
        if unlikely(frame.order == SHUFFLED) and not self.rule_out_repeats(frame):
            return False
        if frame.order != ARBITRARY and record.kind == TABLE:
            record.flags |= LIST | IN_ORDER if frame.order == ASCENDING else LIST
        if unlikely(frame.seen & SAW_TRUE) and (frame.seen & SAW_ONE or frame.progress):
            record.flags |= TRUE_BESIDE_ONE
        if unlikely(frame.seen & SAW_FALSE) and frame.seen & SAW_ZERO:
            record.flags |= FALSE_BESIDE_ZERO
        return True

    cdef bint rule_out_repeats(self, Frame* frame) noexcept nogil:
        cdef uint8_t* present = <uint8_t*>calloc(frame.count + 1, 1)  # That many pairs have been read by now.
        cdef const int64_t* keys = <int64_t*>self.scratch.items
        cdef int64_t i
        if present == NULL:
            return self.out_of_memory()
        for i in range(frame.scratch_base, self.scratch.size):
            if present[keys[i]]:
                frame.order = ARBITRARY
            present[keys[i]] = True
        free(present)
        return True

    cdef bint follow_layout(self, Frame* frame, const TorchClass* torch_class) noexcept nogil:
        """Pass bare numbers and bytes until the layout ends or calls for objects."""
        cdef const Step* step
        cdef Element element
        cdef Run run
        cdef int64_t count, value
        while frame.progress < torch_class.step_count and frame.remaining == 0:
            step = torch_class.steps + frame.progress
            element = <Element>step.element
            frame.progress += 1
            value = 0
            count = step_count(step, <int64_t*>self.scratch.items + frame.scratch_base if frame.progress > 1 else NULL)
            if count < 0:
                return fail(&self.cursor, UNEXPECTED_TEXT, self.cursor.at, "items whose count is not negative", 0, 0)
            if step.kind == OBJECT_STEP:
                frame.count = frame.remaining = count
            elif step.kind == SCALAR_STEP and not is_real(element):
                if not read_integer(&self.cursor, self.width_of(element), &value, "an integer"):
                    return False
            else:
                begin_run(&self.cursor, element, generator_size(&self.cursor) if step.kind == GENERATOR_STEP else count,
                          &run)
                if not self.scan_run(&run):
                    return False
            if not push_integer(&self.scratch, value):
                return self.out_of_memory()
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
            self.out_of_memory()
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
            self.out_of_memory()
            return NULL
        return record

    cdef inline Record* add_torch_record(self, const Token* token) noexcept nogil:
        cdef int64_t class_number = self.predict_class()
        if unlikely(class_number < 0):
            class_number = self.read_class(token)
            if class_number < 0:
                return NULL
        self.last_class = class_number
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
        if unlikely(not (read_view(&self.cursor, element, self.directory.max_rank, &view)
                         and read_storage_token(&self.cursor, &view, &token))):
            return False
        if token.tag != NIL_TAG:
            count = self.scan_storage_of_tensor(&token, element)
        if unlikely(count < 0 or not check_view(&self.cursor, &view, count)):
            return False
        cdef Record* record = record_of(self.catalog, number)
        record.end = self.cursor.at - self.catalog.base
        if (view.rank == 1 and view.sizes[0] == count > 0 and view.strides[0] == 1 and parts_of(element) == 1
                and self.catalog.records.size == number + 2):
            record.flags |= WHOLE_VECTOR
            self.pass_repeats(self.top())
        return True

    cdef void pass_repeats(self, Frame* frame) noexcept nogil:
        cdef int64_t found
        if not frame.has_keys:
            frame.remaining -= scan_repeats(self.catalog, &self.cursor,
                                            Repeats(frame.remaining, 0, LONG_HOP, self.checkpoint))
        elif frame.order == ASCENDING:
            found = scan_repeats(self.catalog, &self.cursor,
                                 Repeats(frame.remaining // 2, frame.progress + 1, LONG_HOP, self.checkpoint))
            frame.remaining -= 2 * found
            frame.progress += found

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
        elif unlikely(run.end - run.data >= LONG_HOP):
            self.set_hopping(True)
            self.checkpoint = min(self.ahead(DENSE_STRETCH), self.next_signal_check)
        return True

    # Classes

    cdef inline int64_t predict_class(self) noexcept nogil:
        """Pass a class header if it is the one that followed the last class before, as it nearly always is."""
        cdef const TorchClass* classes = <TorchClass*>self.catalog.classes.items
        if unlikely(classes == NULL):
            return -1
        cdef int64_t number = classes[self.last_class].successor
        cdef const Text* header = &classes[number].header
        cdef const uint8_t* at = take(&self.cursor, header.size, "")
        if likely(at != NULL and same_bytes(at, header.data, header.size)):
            return number
        if at != NULL:
            self.cursor.at = at
        return -1

    cdef int64_t read_class(self, const Token* token) noexcept nogil:
        cdef ClassHeader header
        cdef const uint8_t* start = self.cursor.at
        cdef int64_t number = self.find_class(header.name) if read_class_header(&self.cursor, &header) else -1
        if number < 0:
            return -1
        cdef TorchClass* classes = <TorchClass*>self.catalog.classes.items
        cdef TorchClass* found = classes + number
        if found.is_ancient or not header.has_version and (found.kind == TENSOR or found.kind == STORAGE):
            fail(&self.cursor, TOO_OLD, token.start, "the class torch.Tensor" if found.is_ancient else
                 "a tensor or storage with no version", 0, 0)
            return -1
        found.header = Text(start, self.cursor.at - start)
        found.is_custom = found.steps != NULL and not header.version < found.custom_since
        classes[self.last_class].successor = number
        return number

    cdef inline int64_t find_class(self, Text name) noexcept nogil:
        """The class's number in this file, or -1. Python is asked about each name once."""
        cdef uint64_t key = hash_text(name, self.directory.class_numbers.seed)
        cdef int64_t number
        cdef const Text* known
        while True:
            number = map_get(&self.directory.class_numbers, <int64_t>key)
            if unlikely(number < 0):
                return self.add_class(name, <int64_t>key)
            known = &(<TorchClass*>self.catalog.classes.items)[number].name
            if likely(known.size == name.size and same_bytes(known.data, name.data, name.size)):
                return number
            key += 1

    cdef int64_t add_class(self, Text name, int64_t key) noexcept with gil:
        cdef int64_t number = self.catalog.classes.size
        if number == MAX_CLASSES:
            fail(&self.cursor, OVER_LIMIT, name.data, "classes", number + 1, MAX_CLASSES)
            return -1
        try:
            self.directory.add_class(name)
            if not map_add(&self.directory.class_numbers, key, number):
                raise MemoryError
        except BaseException as error:
            self.postpone(error)
            return -1
        return number

    # Paging, signals and errors

    cdef inline const uint8_t* ahead(self, int64_t distance) noexcept nogil:
        return self.cursor.at + min(distance, <int64_t>(self.cursor.end - self.cursor.at))

    cdef void set_hopping(self, bint hopping) noexcept nogil:
        if hopping != self.hopping:
            self.hopping = hopping
            self.directory.memory.expect(HOPPING if hopping else STREAMING)

    cdef bint pause(self) noexcept nogil:
        if self.cursor.at > self.next_signal_check:
            if not self.check_signals():
                return False
            self.next_signal_check = self.ahead(SIGNAL_INTERVAL)
            self.checkpoint = self.ahead(DENSE_STRETCH)
        else:
            self.set_hopping(False)
            self.checkpoint = self.next_signal_check
        return True

    cdef bint check_signals(self) noexcept with gil:
        try:
            PyErr_CheckSignals()
        except BaseException as error:
            self.postpone(error)
            return False
        return True

    cdef void postpone(self, error) noexcept:
        self.raised = error
        self.cursor.fault.kind = RAISED

    cdef bint out_of_memory(self) noexcept nogil:
        return fail(&self.cursor, NO_MEMORY, self.cursor.at, "", 0, 0)

    cdef list key_path(self):
        """The keys that lead to where the scan stopped."""
        cdef list steps = []
        cdef const Frame* frame
        cdef const Record* record
        cdef int64_t depth, position
        for depth in range(1, self.frames.size):
            frame = <Frame*>self.frames.items + depth
            record = record_of(self.catalog, frame.number)
            position = frame.count - frame.remaining - 1
            if frame.has_keys:
                if frame.remaining % 2 == 0:
                    steps.append(self.current_key(frame, record))
                elif depth + 1 < self.frames.size:
                    steps.append("<key>")
            elif record.kind == VEC:
                steps.append(position)
            elif record.kind == FUNCTION:
                steps.append("upvalues")
            elif record.flags & CUSTOM and frame.progress:
                steps += self.directory.classes[record.class_number].layout.items[frame.progress - 1].path(position)
        return steps

    cdef object current_key(self, const Frame* frame, const Record* record):
        cdef Cursor cursor = self.cursor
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


cdef bint is_padding(const uint8_t* at, const uint8_t* end) noexcept nogil:
    """Whether only white space and at most one NUL remain, as editors and torch.serialize leave them."""
    cdef int nuls = 0
    while at < end and nuls < 2 and at[0] in b"\0 \t\r\n":
        nuls += at[0] == 0
        at += 1
    return at == end and nuls < 2


def reaches_end(Directory directory not None):
    """Whether the values scanned so far account for the whole file."""
    return is_padding(directory.catalog.base + directory.end, directory.catalog.base + directory.limit)
