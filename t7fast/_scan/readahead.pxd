"""What the scan does now and then: it steers the kernel's readahead, looks for Ctrl-C and tells of progress."""

from libc.stdint cimport int64_t, uint8_t

from .._format.cursor cimport Cursor
from .._sources.memory cimport HOPPING, STREAMING
from .object_index cimport ObjectIndex


cdef enum:
    SIGNAL_INTERVAL = 32 * 1024 * 1024
    # Readahead is turned off by a hop over a long run, and on again by this many bytes without one.
    DENSE_STRETCH = 256 * 1024
    # A disk delivers about this much in the time that it takes to answer one read, so shorter hops are read through.
    MAX_SHORT_HOP = 256 * 1024
    MAX_READ_AHEAD = 8 * 1024 * 1024  # The scan waits for it, and so does Ctrl-C.

cdef struct Readahead:
    const uint8_t* checkpoint  # The scan calls `pass_checkpoint` once it is beyond this.
    const uint8_t* next_signal_check
    bint hopping
    int64_t short_hops  # The bytes of those in a row.
    const uint8_t* requested  # How far the disk has been asked to read.


cdef inline const uint8_t* ahead_by(const Cursor* cursor, int64_t distance) noexcept nogil:
    return cursor.at + min(distance, <int64_t>(cursor.limit - cursor.at))


cdef inline void set_checkpoints(Readahead* readahead, const Cursor* cursor) noexcept nogil:
    readahead.next_signal_check = ahead_by(cursor, SIGNAL_INTERVAL)
    readahead.checkpoint = ahead_by(cursor, DENSE_STRETCH)


cdef inline void set_hopping(Readahead* readahead, ObjectIndex object_index, bint hopping) noexcept nogil:
    if hopping != readahead.hopping:
        readahead.hopping = hopping
        object_index.memory.expect(HOPPING if hopping else STREAMING)


cdef inline void read_through(Readahead* readahead, ObjectIndex object_index, const Cursor* cursor) noexcept nogil:
    """On a cold file, read ahead of the scan, by as much as the short hops have covered so far."""
    cdef int64_t distance = min(readahead.short_hops, <int64_t>MAX_READ_AHEAD)
    cdef const uint8_t* start = cursor.at if readahead.requested == NULL else max(readahead.requested, cursor.at)
    cdef const uint8_t* end = ahead_by(cursor, distance)
    if start - cursor.at > distance // 2 or start >= end:
        return
    if object_index.memory.begin_scattered_read(start, end - 1):
        object_index.memory.expect(STREAMING)
        object_index.memory.read_in_order(start, end - start)
        object_index.memory.expect(HOPPING)
    object_index.memory.end_scattered_read()
    readahead.requested = end


cdef inline void note_long_hop(
    Readahead* readahead, ObjectIndex object_index, const Cursor* cursor, int64_t size
) noexcept nogil:
    set_hopping(readahead, object_index, True)
    readahead.short_hops = readahead.short_hops + size if size <= MAX_SHORT_HOP else 0
    if readahead.short_hops > 4 * MAX_SHORT_HOP:
        read_through(readahead, object_index, cursor)
    readahead.checkpoint = min(ahead_by(cursor, DENSE_STRETCH), readahead.next_signal_check)


cdef inline bint pass_checkpoint(Readahead* readahead, ObjectIndex object_index, Cursor* cursor) noexcept nogil:
    if cursor.at > readahead.next_signal_check:
        set_checkpoints(readahead, cursor)
        return check_signals(object_index, cursor)
    set_hopping(readahead, object_index, False)
    readahead.checkpoint = readahead.next_signal_check
    return object_index.memory.watcher is None or check_signals(object_index, cursor)


cdef inline bint check_signals(ObjectIndex object_index, Cursor* cursor) noexcept with gil:
    try:
        object_index.memory.report(cursor.at)
    except BaseException as error:
        return object_index.postpone(cursor, error)
    return True
