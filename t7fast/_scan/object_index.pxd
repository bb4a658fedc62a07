from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from .._base.compiler cimport likely, saturating_multiply, unlikely
from .._base.containers cimport IntegerMap, Vector, map_get
from .._format.cursor cimport CHANGED, AnyCursor, Cursor, Dialect, fail
from .._format.elements cimport VEC, Element, Kind, PackedItem
from .._format.tokens cimport UNINDEXED_FUNCTION_TAG, Run, Text, Token, View, is_object, read_token
from .._sources.memory cimport Memory


cdef enum:
    SHARED = 1  # Referred to again after its definition.
    LIST = 2  # A table whose keys are exactly 1..n.
    TRUE_BESIDE_ONE = 4
    FALSE_BESIDE_ZERO = 8
    RAW_HALVES = 16  # An ascii CudaHalfStorage in its older, binary encoding.
    CUSTOM = 32  # An instance whose payload follows its class's layout.
    IN_ORDER = 64  # A list whose keys also come as 1, 2, 3...
    WHOLE = 128  # A tensor that is all of the next record's storage, in row-major order, as most are.

cdef struct Record:
    int64_t start
    int64_t end
    uint32_t header_size  # The tag, the index and any class header.
    uint16_t class_number
    uint8_t kind
    uint8_t flags

cdef struct TorchClass:
    Text name
    Kind kind
    Element element
    bint is_ancient
    bint may_be_raw
    double custom_since  # The first version that follows `items`.
    const PackedItem* items
    int64_t item_count
    int64_t last_seen
    Text header  # The version and the name, as they were last spelled.
    bint is_custom  # For that version.
    int64_t successor  # The class that came next, the last time.

cdef struct Catalog:
    const uint8_t* base
    Vector records  # In file order.
    Vector classes
    int64_t last_class  # Of the object that was scanned last.
    int64_t first_index
    int64_t consecutive  # This many records have the indices first_index, first_index + 1 and so on.
    IntegerMap other_indices


cdef class ObjectIndex:
    cdef readonly Memory memory
    cdef readonly object dialect
    cdef readonly list classes
    cdef readonly int64_t end
    cdef int64_t limit
    cdef readonly int max_rank
    cdef Dialect primitives
    cdef Catalog catalog
    cdef IntegerMap class_numbers
    cdef Vector roots
    cdef object raised
    cdef bint is_restored
    cdef Memory stored_records  # Holds the records, if an earlier scan has made them.

    cdef Cursor cursor_at(self, int64_t offset) except *
    cdef Cursor scanning_cursor_at(self, int64_t offset) except *
    cdef Record* checked_record(self, int64_t number) except NULL
    cdef int add_class(self, Text name) except -1
    cdef bint postpone(self, Cursor* cursor, error) noexcept
    cdef int raise_postponed(self) except -1
    cdef object failure(self, const Cursor* cursor)
    cdef int raise_fault(self, const Cursor* cursor) except -1 with gil
    cdef int64_t entry_count(self, Cursor* cursor, const Record* record) except -1 nogil
    cdef int locate_storage(self, Cursor* cursor, const Record* record, Run* run) except -1 nogil
    cdef int64_t locate_tensor(self, Cursor* cursor, const Record* record, View* view, Run* run) except -2 nogil


cdef enum Order:
    ASCENDING  # The keys so far are 1, 2, 3...
    SHUFFLED  # They are all in 1..count, and those after the ascending ones are on the scratch stack.
    ARBITRARY

cdef struct Frame:  # An object whose body is being read.
    int64_t number  # Of its record; -1 for the top level.
    int64_t remaining  # Values still to come; keys count too.
    int64_t count
    int64_t progress  # A table's ascending keys, or a layout's finished items.
    int64_t scratch_base
    const uint8_t* key_at
    uint8_t has_keys
    uint8_t order
    uint8_t seen


cdef class Position:
    cdef ObjectIndex object_index
    cdef Cursor cursor
    cdef Vector frames  # One for each object that is open.


cdef list key_path(ObjectIndex object_index, const Cursor* cursor, const Vector* frames)


cdef inline Record* record_of(const Catalog* catalog, int64_t number) noexcept nogil:
    return <Record*>catalog.records.items + number


cdef inline TorchClass* class_of(const Catalog* catalog, const Record* record) noexcept nogil:
    return <TorchClass*>catalog.classes.items + record.class_number


cdef inline const uint8_t* body_of(const Catalog* catalog, const Record* record) noexcept nogil:
    return catalog.base + record.start + record.header_size


cdef inline int64_t find_index(const Catalog* catalog, int64_t index) noexcept nogil:
    """The number of the record that has this index in the file, or -1."""
    cdef uint64_t distance = <uint64_t>index - <uint64_t>catalog.first_index
    if likely(distance < <uint64_t>catalog.consecutive):
        return distance
    return map_get(&catalog.other_indices, index)


cdef inline int64_t find_start(const Catalog* catalog, int64_t start) noexcept nogil:
    """The number of the record that starts at this offset, or -1."""
    cdef int64_t low = 0, high = catalog.records.size, middle
    while low < high:
        middle = (low + high) // 2
        if record_of(catalog, middle).start < start:
            low = middle + 1
        else:
            high = middle
    return low if low < catalog.records.size and record_of(catalog, low).start == start else -1


cdef inline int64_t gap_between_items(const Cursor* cursor, const Record* record) noexcept nogil:
    """The bytes of each key in a list whose items come in order, or -1 if only reading its keys can place them."""
    if cursor.dialect.ascii or not (record.kind == VEC or record.flags & IN_ORDER):
        return -1
    return 0 if record.kind == VEC else cursor.dialect.int_size + sizeof(double)


cdef inline int64_t contiguous_count(const View* view) noexcept nogil:
    """How many elements a view has if they follow each other in row-major order, or else 0."""
    cdef int64_t axis, elements = view.rank > 0
    for axis in reversed(range(view.rank)):
        if view.strides[axis] != elements:
            return 0
        elements = saturating_multiply(elements, view.sizes[axis])
    return elements


cdef inline bint is_whole(const View* view, int64_t storage_count) noexcept nogil:
    return view.offset == 0 and contiguous_count(view) == storage_count > 0


cdef inline bint is_confusable(int table_flags, bint key) noexcept nogil:
    """Whether a table with this boolean key also has the number that Python takes to be equal to it."""
    return table_flags & (TRUE_BESIDE_ONE if key else FALSE_BESIDE_ZERO) != 0


cdef inline bint changed(AnyCursor* cursor) noexcept nogil:
    """For what the scan has ruled out: another process can still write to a mapped file."""
    return fail(cursor, CHANGED, cursor.at, "", 0, 0)


cdef inline int64_t pass_object(const Catalog* catalog, AnyCursor* cursor, const Token* token) noexcept nogil:
    """The record number of a scanned object token, or -1. The cursor moves past the body, if one follows."""
    cdef int64_t number, start = token.start - catalog.base
    if unlikely(token.tag == UNINDEXED_FUNCTION_TAG):
        number = find_start(catalog, start)
    else:
        number = find_index(catalog, token.integer)
    cdef const Record* record
    if likely(number >= 0):
        record = record_of(catalog, number)
        if likely(record.start == start and record.end > start):
            cursor.at = catalog.base + record.end
            return number
        if record.flags & SHARED and record.end > record.start:
            return number
    changed(cursor)
    return -1


cdef inline bint pass_value(const Catalog* catalog, AnyCursor* cursor, Token* token) noexcept nogil:
    """Read a scanned value's token, and move past the whole value in constant time."""
    return read_token(cursor, token) and (not is_object(token) or pass_object(catalog, cursor, token) >= 0)
