from libc.stdint cimport int64_t, intptr_t, uint8_t


cdef intptr_t native_handle(int descriptor) except? -1
cdef int64_t read_fully(intptr_t file, uint8_t* target, int64_t size, int64_t offset) except -1
