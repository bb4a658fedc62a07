"""The system calls of platform.h."""

from libc.stdint cimport int64_t, intptr_t, uint32_t, uint64_t


cdef extern from "platform.h":
    void t7_set_os_error(int code) except *

cdef extern from "platform.h" nogil:
    enum: T7_NORMAL, T7_RANDOM, T7_WILL_NEED, T7_HUGE_PAGES, T7_POPULATE
    ctypedef struct T7Stamp:
        int64_t size
        int64_t modified
        int64_t changed
        uint64_t inode
        uint64_t device
        uint64_t links
        uint32_t mode
        uint32_t user
        uint32_t group
    int t7_map(intptr_t file, int64_t offset, size_t size, void** region)
    int t7_make_writable(const void* start, size_t size)
    void t7_unmap(void* region, size_t size)
    int t7_back_with(intptr_t file, int64_t offset, size_t size, void* start)
    int t7_reserve(size_t size, void** region)
    void t7_unreserve(void* region, size_t size)
    int t7_reopen(intptr_t file, intptr_t* reopened)
    int t7_read_at(intptr_t file, void* target, size_t size, int64_t offset, int64_t* done)
    bint t7_stamp(intptr_t file, const char* path, T7Stamp* stamp)
    int64_t t7_change_time(intptr_t file, int64_t from_stat)
    void t7_wait_for_writes(int file, int64_t size)
    int64_t t7_clock_tick()
    int t7_set_aside(int file, int share)
    int t7_advise(const void* start, size_t size, int advice)
    bint t7_is_resident(const void* address)
    int64_t t7_disk_reads()
