"""The scan's inner loop for the plain dialects: scalars, references, tables and small tensors, in any arrangement.

It uses the same readers and checks as the rest of the scan, on a cursor that stays in registers, and reports nothing.
It stops before a value that is rare, damaged or not yet in memory, which the scan then reads in full.
"""

from libc.stdint cimport int64_t, uint8_t, uint64_t

from .._base.compiler cimport likely, unlikely
from .._base.containers cimport Vector
from .._format.cursor cimport Cursor, PlainCursor, look_ahead, plain_copy
from .._format.elements cimport Element
from .._format.kinds cimport STORAGE, TABLE, TENSOR, Kind
from .._format.tokens cimport (
    LONG_RUN,
    NUMBER_SIZE,
    OBJECT_TOKEN_SIZE,
    TABLE_TAG,
    TORCH_TAG,
    Run,
    Text,
    Token,
    View,
    begin_run,
    check_view,
    is_number,
    is_object,
    number_at,
    pass_run,
    read_count,
    read_storage_token,
    read_token,
    read_view,
)
from .class_cache cimport MAX_GUESSES, guess_class, is_at
from .directory cimport SHARED, WHOLE, Catalog, Record, TorchClass, body_of, class_of, is_whole, record_of
from .frames cimport Frame, classify_keys, note_key, open_frame


cdef enum:
    NUMBER_PAIR_SIZE = 2 * NUMBER_SIZE

cdef struct Expected:  # The class that the last tensor or storage had, close at hand.
    Text header
    int64_t number
    Element element

cdef struct Skim:
    Catalog* catalog
    Cursor* cursor
    Vector* frames
    Vector* scratch
    int64_t max_depth
    int max_rank
    Expected tensor
    Expected storage


cdef inline void skim(Skim* scan, const uint8_t* checkpoint) noexcept nogil:
    """Go as far as possible, but not beyond `checkpoint`."""
    cdef PlainCursor cursor = plain_copy(scan.cursor)
    cursor.end = max(cursor.at, min(cursor.end, checkpoint))
    cdef Frame* frame = <Frame*>scan.frames.items + scan.frames.size - 1
    cdef int64_t count, remaining = frame.remaining
    cdef const uint8_t* after
    cdef Token token
    token.integer = 0  # Or GCC warns that it may be unset.
    if remaining & frame.has_keys:  # The loop takes whole pairs.
        return
    cdef bint has_keys = frame.has_keys
    while True:
        if unlikely(remaining == 0):
            token.start = cursor.at
            if not close_table(scan, frame, cursor.at):
                break
            frame -= 1
            remaining = frame.remaining
            has_keys = frame.has_keys
            if unlikely(remaining & has_keys):  # The table was a key.
                break
            continue
        if likely(has_keys):
            if unlikely(not read_token(&cursor, &token) or is_object(&token)
                        or not note_key(scan.cursor, scan.scratch, frame, &token)):
                break
            remaining -= 1
        if unlikely(not read_token(&cursor, &token)):
            break
        if likely(not is_object(&token)):
            remaining -= 1
            continue
        look_ahead(&cursor)
        if unlikely(token.tag != TABLE_TAG and token.tag != TORCH_TAG):
            break
        if unlikely(not is_next(scan.catalog, token.integer)):
            if not note_reference(scan.catalog, token.integer):
                break
        elif token.tag == TORCH_TAG:
            after = skim_tensor(scan, token.start, cursor.end, cursor.long_size)
            if unlikely(after == NULL):
                break
            cursor.at = after
        else:
            if unlikely(not read_count(&cursor, False, &count, "") or scan.frames.size > scan.max_depth
                        or scan.frames.size == scan.frames.capacity):
                break
            frame.remaining = remaining - 1
            frame += 1
            scan.frames.size += 1
            open_frame(frame, scan.catalog.records.size, count, True, scan.scratch)
            append(scan.catalog, Record(token.start - scan.catalog.base, 0, OBJECT_TOKEN_SIZE, 0, TABLE, 0))
            remaining, has_keys = frame.remaining - 2 * pass_numbers(&cursor, frame), True
            continue
        remaining -= 1
    frame.remaining = remaining
    scan.cursor.at = token.start


cdef inline int64_t pass_numbers(PlainCursor* cursor, Frame* frame) noexcept nogil:
    """Pass the numbers under the keys 1, 2, 3... that a table starts with. Returns how many there were."""
    cdef int64_t passed = 0, most = min(frame.count, (cursor.end - cursor.at) // NUMBER_PAIR_SIZE)
    cdef double key = 1
    while passed < most and is_number(cursor.at) and number_at(cursor.at) == key and is_number(cursor.at + NUMBER_SIZE):
        cursor.at += NUMBER_PAIR_SIZE
        passed += 1
        key += 1
    if passed:
        frame.progress, frame.key_at = passed, cursor.at - NUMBER_PAIR_SIZE
    return passed


cdef inline uint64_t number_for(const Catalog* catalog, int64_t index) noexcept nogil:
    return <uint64_t>index - <uint64_t>catalog.first_index


cdef inline bint is_next(const Catalog* catalog, int64_t index) noexcept nogil:
    """Whether all indices so far count up to this one, and there is room for the records of a tensor."""
    return (number_for(catalog, index) == <uint64_t>catalog.consecutive
            and catalog.consecutive == catalog.records.size <= catalog.records.capacity - 2)


cdef inline void append(Catalog* catalog, Record record) noexcept nogil:
    cdef int64_t number = catalog.records.size
    record_of(catalog, number)[0] = record
    catalog.consecutive = catalog.records.size = number + 1


cdef inline bint note_reference(Catalog* catalog, int64_t index) noexcept nogil:
    if number_for(catalog, index) >= <uint64_t>catalog.consecutive:
        return False
    record_of(catalog, number_for(catalog, index)).flags |= SHARED
    return True


cdef inline bint close_table(Skim* scan, Frame* frame, const uint8_t* end) noexcept nogil:
    if unlikely(not frame.has_keys):
        return False
    cdef Record* record = record_of(scan.catalog, frame.number)
    if unlikely(not classify_keys(scan.cursor, scan.scratch, frame, record)):
        return False
    record.end = end - scan.catalog.base
    scan.scratch.size = frame.scratch_base
    scan.frames.size -= 1
    return True


cdef inline bint pass_class(const Catalog* catalog, PlainCursor* cursor, Expected* expected, Kind kind) noexcept nogil:
    """Pass the header of a known class of this kind, which `expected` then describes."""
    if unlikely(not is_at(&expected.header, cursor.at, cursor.end)):
        if not expect_another(catalog, cursor.at, cursor.end, expected, kind):
            return False
    cursor.at += expected.header.size
    return True


cdef inline bint expect_another(
    const Catalog* catalog, const uint8_t* at, const uint8_t* end, Expected* expected, Kind kind
) noexcept nogil:
    """Records that hold tensors of several types repeat them in the order in which the classes were first met."""
    cdef const TorchClass* classes = <TorchClass*>catalog.classes.items
    cdef int64_t number = expected.number, _
    for _ in range(min(catalog.classes.size, <int64_t>MAX_GUESSES)):
        number = number + 1 if number + 1 < catalog.classes.size else 0
        if classes[number].kind == kind and is_at(&classes[number].header, at, end):
            break
    else:
        number = guess_class(catalog, catalog.last_class, at, end)
        if number < 0 or classes[number].kind != kind:
            return False
    expected[0] = Expected(classes[number].header, number, classes[number].element)
    return True


cdef inline const uint8_t* skim_tensor(
    Skim* scan, const uint8_t* start, const uint8_t* limit, int long_size
) noexcept nogil:
    """Add the records of a tensor whose token has been read, and return its end; or change nothing, and return NULL."""
    cdef PlainCursor cursor = PlainCursor(start + OBJECT_TOKEN_SIZE, limit, long_size)
    cdef Catalog* catalog = scan.catalog
    cdef View view
    cdef Run run
    cdef Token token
    cdef int64_t count
    if unlikely(not (pass_class(catalog, &cursor, &scan.tensor, TENSOR)
                     and read_view(&cursor, scan.tensor.element, scan.max_rank, &view)
                     and read_storage_token(&cursor, &view, &token) and token.tag == TORCH_TAG)):
        return NULL
    cdef Record tensor = Record(start - catalog.base, 0, view.start - start, scan.tensor.number, TENSOR, 0)
    cdef uint64_t number = number_for(catalog, token.integer)
    if number != <uint64_t>catalog.records.size + 1:
        count = size_of_earlier_storage(catalog, number, scan.tensor.element, long_size)
        if unlikely(count < 0 or not check_view(&cursor, &view, count)):
            return NULL
        record_of(catalog, number).flags |= SHARED
        tensor.end = cursor.at - catalog.base
        append(catalog, tensor)
        return cursor.at
    if unlikely(not (pass_class(catalog, &cursor, &scan.storage, STORAGE) and read_count(&cursor, True, &count, ""))):
        return NULL
    begin_run(&cursor, scan.storage.element, count, &run)
    if unlikely(run.element != scan.tensor.element or not pass_run(&cursor, &run) or run.end - run.data >= LONG_RUN):
        return NULL
    if likely(is_whole(&view, count)):
        tensor.flags = WHOLE
    elif not check_view(&cursor, &view, count):
        return NULL
    tensor.end = cursor.at - catalog.base
    append(catalog, tensor)
    append(catalog, Record(token.start - catalog.base, tensor.end, OBJECT_TOKEN_SIZE + scan.storage.header.size,
                           scan.storage.number, STORAGE, 0))
    return cursor.at


cdef inline int64_t size_of_earlier_storage(
    const Catalog* catalog, uint64_t number, Element element, int long_size
) noexcept nogil:
    """Its number of elements, or -1 if the record is not that of such a storage."""
    if unlikely(number >= <uint64_t>catalog.records.size):
        return -1
    cdef const Record* record = record_of(catalog, number)
    if unlikely(record.kind != STORAGE or class_of(catalog, record).element != element):
        return -1
    cdef PlainCursor cursor = PlainCursor(body_of(catalog, record), catalog.base + record.end, long_size)
    cdef int64_t count = 0
    return count if read_count(&cursor, True, &count, "") else -1
