"""A FieldBuilder has what is known so far about one place in the rows of a column, and the values kept there."""

from libc.stdint cimport INT64_MAX, int64_t, uint64_t, uint8_t
from libc.string cimport memcpy, memset

from .._base.compiler cimport assume, likely, load64, same_bytes, saturating_multiply, unlikely
from .._base.containers cimport Vector
from .._decode.scalars cimport is_text
from .._format.elements cimport Element
from .._format.tokens cimport NUMBER_TAG, STRING_TAG, Text, Token
from .rows cimport RowReader, spend


cdef enum:
    BOOLEANS = 1
    NUMBERS = 2
    STRINGS = 4
    ELEMENTS = 8
    LISTS = 16
    TABLES = 32
    OTHERS = 64
    PICTURES = 128  # Strings, to an outline. They stay unfamiliar to the fast path, which so need not look at any.
    SCALARS = BOOLEANS | NUMBERS | STRINGS | ELEMENTS | PICTURES

cdef enum:
    NO_SIZE_YET = -1
    SIZES_DIFFER = -2

cdef enum:
    MAX_DEPTH = 64
    MAX_PLACES = 1 << 14
    NUMBER_KEY = -1
    ITEM_KEY = -2
    SHORT_COPY = 64

cdef struct Findings:
    int kinds
    bint has_empty  # An empty table or tensor, which goes with any list or table.
    bint has_lua_list
    bint is_mixed
    bint has_float
    bint has_fraction  # A number that is no int64.
    bint beyond_utf8
    int type_number  # Of the elements, or until there are any, of an empty tensor. Plus 1.
    Element element  # What the file calls the last of them.
    int64_t size
    int64_t longest  # Of its lists or strings.
    # Only for an outline:
    int64_t shortest  # Of its lists.
    int64_t tables  # How many were entered here,
    int64_t entries  # and how many of those in the parent had this field.
    int forms
    int64_t instance  # The number of the first, plus 1.

cdef struct FieldBuilder:
    Findings found
    int positions  # The length of its lists if they are read as records, or 0.
    int depth
    int64_t number
    int64_t descendants
    FieldBuilder* parent
    FieldBuilder* item
    FieldBuilder* first_field  # As they came in the last table, which the next is likely to repeat.
    FieldBuilder* next_field
    Text key  # Of a field. Its size is NUMBER_KEY for a number, and ITEM_KEY for the items of a list.
    double key_number
    Text spelling  # The key's whole token, as it was last written.
    uint64_t[3] spelling_words  # Its first, second and last 8 bytes.
    # The kept values, in vectors of bytes. Blanks are added only when a later value or the end calls for them.
    int64_t count
    Vector is_missing
    Vector bounds
    Vector values


cdef inline int raise_no_memory() except -1 with gil:
    raise MemoryError


cdef inline Text no_spelling() noexcept nogil:
    return Text(NULL, INT64_MAX)


cdef inline bint has_key(const FieldBuilder* field, const Token* key) noexcept nogil:
    if likely(key.tag == STRING_TAG):
        return key.text.size == field.key.size and same_bytes(key.text.data, field.key.data, key.text.size)
    return key.tag == NUMBER_TAG and field.key.size == NUMBER_KEY and key.number == field.key_number


cdef inline int fill_up(RowReader reader, Vector* vector, int64_t size, uint8_t blank) except -1 nogil:
    if size > vector.size:
        if unlikely(size > vector.capacity):
            reader.reserve(vector, size)
        memset(vector.items + vector.size, blank, size - vector.size)
        vector.size = size
    return 0


cdef inline uint8_t* append(RowReader reader, Vector* vector, int64_t size) except NULL nogil:
    if unlikely(vector.size + size >= vector.capacity):
        reader.reserve(vector, vector.size + size + 1)
    vector.size += size
    cdef uint8_t* room = <uint8_t*>vector.items + vector.size - size
    assume(room != NULL)  # Which spares every caller a test.
    return room


cdef inline int skip_to(RowReader reader, FieldBuilder* place, int64_t slot) except -1 nogil:
    """The slots that were left out before this one are missing values."""
    if slot > place.count:
        fill_up(reader, &place.is_missing, place.count, False)
        fill_up(reader, &place.is_missing, slot, True)
        place.count = slot
    return 0


cdef inline uint8_t* new_value(RowReader reader, FieldBuilder* place, int64_t slot, int width) except NULL nogil:
    if unlikely(place.values.size != slot * width):
        fill_up(reader, &place.values, slot * width, 0)
    return append(reader, &place.values, width)


cdef inline void store_number(void* target, double number, bint has_fraction) noexcept nogil:
    """A place keeps its numbers as int64 until it has a fraction."""
    cdef int64_t bits = load64(<const uint8_t*>&number) if has_fraction else <uint64_t><int64_t>number
    memcpy(target, &bits, 8)


cdef inline void note_fraction(FieldBuilder* place) noexcept nogil:
    cdef int64_t* kept = <int64_t*>place.values.items
    cdef int64_t i
    place.found.has_fraction = True
    for i in range(place.values.size // 8):
        store_number(kept + i, kept[i], True)


cdef inline int64_t extend_bounds(RowReader reader, FieldBuilder* place, int64_t slot) except -1 nogil:
    """Leave the slots before this one empty unless they have ends. Returns where this one starts."""
    if unlikely(place.bounds.size <= slot * 8):
        reader.repeat_last_bound(&place.bounds, slot + 1)
    cdef int64_t start = (<int64_t*>(place.bounds.items + place.bounds.size - 8))[0]
    assume(start >= 0)
    return start


cdef inline int64_t new_bounds(RowReader reader, FieldBuilder* place, int64_t slot, int64_t size) except -1 nogil:
    cdef int64_t start = extend_bounds(reader, place, slot)
    (<int64_t*>append(reader, &place.bounds, 8))[0] = start + size
    return start


cdef inline void note_length(FieldBuilder* place, int64_t length) noexcept nogil:
    if unlikely(length > place.found.longest):
        place.found.longest = length


cdef inline void note_string(FieldBuilder* place, Text text) noexcept nogil:
    note_length(place, text.size)
    place.found.beyond_utf8 = place.found.beyond_utf8 or not is_text(text.data, text.size)


cdef inline void note_size(FieldBuilder* place, int64_t size) noexcept nogil:
    if unlikely(place.found.size != size):
        place.found.size = size if place.found.size == NO_SIZE_YET else SIZES_DIFFER
        place.found.shortest = min(place.found.shortest, size)
        note_length(place, size)


cdef inline int append_copy(RowReader reader, Vector* vector, const uint8_t* data, int64_t size) except -1 nogil:
    """`data` lies in the file."""
    if unlikely(vector.size + size + SHORT_COPY > vector.capacity):
        reader.reserve(vector, vector.size + size + SHORT_COPY)
    cdef char* target = <char*>vector.items + vector.size
    vector.size += size
    if likely(size <= SHORT_COPY <= reader.cursor.end - data):
        memcpy(target, data, SHORT_COPY)  # A constant size needs no call, and no branch on the length.
    else:
        memcpy(target, data, size)
    return 0


cdef inline int keep_string(RowReader reader, FieldBuilder* place, int64_t slot, Text text) except -1 nogil:
    reader.spent += text.size  # To repeat it takes a table, whose `spend` enforces the limit.
    note_length(place, text.size)
    new_bounds(reader, place, slot, text.size)
    return append_copy(reader, &place.values, text.data, text.size)


cdef inline int64_t keep_lists(
    RowReader reader, FieldBuilder* place, int64_t slot, int64_t count, int64_t size
) except -1 nogil:
    """`count` lists of one `size`, from `slot` on, as on one axis of a tensor. Returns the slot of their first item."""
    spend(reader, saturating_multiply(count, 8))
    cdef int64_t i, first = extend_bounds(reader, place, slot)
    cdef int64_t* ends = <int64_t*>append(reader, &place.bounds, 8 * count)
    for i in range(count):
        ends[i] = first + (i + 1) * size
    skip_to(reader, place.item, first)
    place.item.count = first + count * size
    return first
