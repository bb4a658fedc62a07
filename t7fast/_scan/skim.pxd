"""The scan's inner loop for the plain dialects: scalars, references, tables and small tensors, in any arrangement.

It uses the same readers and checks as the rest of the scan, on a cursor that stays in registers, and reports nothing.
It stops before a value that is rare, damaged or not yet in memory, which the scan then reads in full.
"""

from libc.stdint cimport int64_t, uint8_t, uint64_t

from .._base.compiler cimport likely, unlikely
from .._base.containers cimport Vector
from .._format.cursor cimport Cursor, PlainCursor, look_ahead, plain_copy
from .._format.kinds cimport STORAGE, TABLE, TENSOR
from .._format.tokens cimport (
    LONG_RUN,
    TABLE_TAG,
    TORCH_TAG,
    Run,
    Token,
    View,
    begin_run,
    check_view,
    is_object,
    pass_run,
    read_count,
    read_storage_token,
    read_token,
    read_view,
)
from .class_cache cimport guess_class
from .directory cimport SHARED, Catalog, Record, TorchClass, body_of, record_of
from .frames cimport Frame, classify_keys, note_key, open_frame


cdef enum:
    TOKEN_SIZE = 8  # Of an object's tag and index.

cdef struct Skim:
    Catalog* catalog
    Cursor* cursor
    Vector* frames
    Vector* scratch
    int64_t max_depth
    int max_rank


cdef inline void skim(const Skim* scan, const uint8_t* checkpoint) noexcept nogil:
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
    while True:
        if remaining == 0:
            token.start = cursor.at
            if not close_table(scan, frame, cursor.at):
                break
            frame -= 1
            remaining = frame.remaining
            if unlikely(remaining & frame.has_keys):  # The table was a key.
                break
            continue
        if frame.has_keys:
            if unlikely(not read_token(&cursor, &token) or is_object(&token)
                        or not note_key(scan.cursor, scan.scratch, frame, &token)):
                break
            remaining -= 1
        if unlikely(not read_token(&cursor, &token)):
            break
        if not is_object(&token):
            remaining -= 1
            continue
        look_ahead(&cursor)
        if unlikely(token.tag != TABLE_TAG and token.tag != TORCH_TAG):
            break
        if unlikely(not is_next(scan.catalog, token.integer)):
            if not note_reference(scan.catalog, token.integer):
                break
        elif token.tag == TORCH_TAG:
            # With a constant width, the compiler makes a shorter version for the usual dialect.
            after = (skim_tensor(scan, token.start, cursor.end, 8) if likely(cursor.long_size == 8) else
                     skim_tensor(scan, token.start, cursor.end, 4))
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
            append(scan.catalog, Record(token.start - scan.catalog.base, 0, TOKEN_SIZE, 0, TABLE, 0))
            remaining = frame.remaining
            continue
        remaining -= 1
    frame.remaining = remaining
    scan.cursor.at = token.start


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


cdef inline bint close_table(const Skim* scan, Frame* frame, const uint8_t* end) noexcept nogil:
    if unlikely(not frame.has_keys):
        return False
    cdef Record* record = record_of(scan.catalog, frame.number)
    if unlikely(not classify_keys(scan.cursor, scan.scratch, frame, record)):
        return False
    record.end = end - scan.catalog.base
    scan.scratch.size = frame.scratch_base
    scan.frames.size -= 1
    return True


cdef inline const uint8_t* skim_tensor(
    const Skim* scan, const uint8_t* start, const uint8_t* limit, int long_size
) noexcept nogil:
    """Add the records of a tensor whose token has been read, and return its end; or change nothing, and return NULL."""
    cdef PlainCursor cursor = PlainCursor(start + TOKEN_SIZE, limit, long_size)
    cdef Catalog* catalog = scan.catalog
    cdef const TorchClass* classes = <TorchClass*>catalog.classes.items
    cdef View view
    cdef Run run
    cdef Token token
    cdef PlainCursor earlier
    cdef Record* storage
    cdef int64_t count, storage_class
    cdef int64_t tensor_class = guess_class(catalog, catalog.last_class, cursor.at, cursor.end)
    if unlikely(tensor_class < 0 or classes[tensor_class].kind != TENSOR):
        return NULL
    cdef const TorchClass* kind = classes + tensor_class
    cursor.at += kind.header.size
    if unlikely(not (read_view(&cursor, kind.element, scan.max_rank, &view)
                     and read_storage_token(&cursor, &view, &token) and token.tag == TORCH_TAG)):
        return NULL
    cdef uint64_t number = number_for(catalog, token.integer)
    cdef bint is_new = number == <uint64_t>catalog.records.size + 1
    if is_new:
        storage_class = guess_class(catalog, tensor_class, cursor.at, cursor.end)
        if unlikely(storage_class < 0 or classes[storage_class].kind != STORAGE):
            return NULL
        cursor.at += classes[storage_class].header.size
        if unlikely(not read_count(&cursor, True, &count, "")):
            return NULL
        begin_run(&cursor, kind.element, count, &run)
        if unlikely(not pass_run(&cursor, &run) or run.end - run.data >= LONG_RUN):
            return NULL
    else:
        if unlikely(number >= <uint64_t>catalog.records.size or record_of(catalog, number).kind != STORAGE):
            return NULL
        storage = record_of(catalog, number)
        storage_class = storage.class_number
        earlier = PlainCursor(body_of(catalog, storage), catalog.base + storage.end, cursor.long_size)
        if unlikely(not read_count(&earlier, True, &count, "")):
            return NULL
    if unlikely(classes[storage_class].element != kind.element or not check_view(&cursor, &view, count)):
        return NULL
    cdef int64_t end = cursor.at - catalog.base
    append(catalog, Record(start - catalog.base, end, TOKEN_SIZE + kind.header.size, tensor_class, TENSOR, 0))
    if is_new:
        append(catalog, Record(token.start - catalog.base, end, TOKEN_SIZE + classes[storage_class].header.size,
                               storage_class, STORAGE, 0))
    else:
        record_of(catalog, number).flags |= SHARED
    catalog.last_class = storage_class if is_new else tensor_class
    return cursor.at
