"""What the scan does now and then on its way: it steers the kernel's readahead, and looks for Ctrl-C."""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t, uint8_t

from .._format.cursor cimport Cursor
from .._sources.memory cimport HOPPING, STREAMING
from .directory cimport Directory


cdef enum:
    SIGNAL_INTERVAL = 32 * 1024 * 1024
    # Readahead is turned off by a hop over a long run, and on again by this many bytes without one.
    DENSE_STRETCH = 256 * 1024

cdef struct Pace:
    const uint8_t* checkpoint  # The scan calls `pass_checkpoint` once it is beyond this.
    const uint8_t* next_signal_check
    bint hopping


cdef inline const uint8_t* ahead_by(const Cursor* cursor, int64_t distance) noexcept nogil:
    return cursor.at + min(distance, <int64_t>(cursor.limit - cursor.at))


cdef inline void set_checkpoints(Pace* pace, const Cursor* cursor) noexcept nogil:
    pace.next_signal_check = ahead_by(cursor, SIGNAL_INTERVAL)
    pace.checkpoint = ahead_by(cursor, DENSE_STRETCH)


cdef inline void set_hopping(Pace* pace, Directory directory, bint hopping) noexcept nogil:
    if hopping != pace.hopping:
        pace.hopping = hopping
        directory.memory.expect(HOPPING if hopping else STREAMING)


cdef inline void note_long_hop(Pace* pace, Directory directory, const Cursor* cursor) noexcept nogil:
    set_hopping(pace, directory, True)
    pace.checkpoint = min(ahead_by(cursor, DENSE_STRETCH), pace.next_signal_check)


cdef inline bint pass_checkpoint(Pace* pace, Directory directory, Cursor* cursor) noexcept nogil:
    if cursor.at > pace.next_signal_check:
        set_checkpoints(pace, cursor)
        return check_signals(directory, cursor)
    set_hopping(pace, directory, False)
    pace.checkpoint = pace.next_signal_check
    return True


cdef inline bint check_signals(Directory directory, Cursor* cursor) noexcept with gil:
    try:
        PyErr_CheckSignals()
    except BaseException as error:
        return directory.postpone(cursor, error)
    return True
