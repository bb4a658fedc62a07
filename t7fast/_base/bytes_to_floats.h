/* Normalizes bytes, which most pictures are, with the widest vectors that the processor has. */
#ifndef T7_BYTES_TO_FLOATS_H
#define T7_BYTES_TO_FLOATS_H

#include <stddef.h>
#include <stdint.h>

#include "compiler.h"

/* MinGW does not align the stack for AVX. */
#if defined(__GNUC__) && defined(__x86_64__) && !defined(_WIN32)

__attribute__((target("avx2"))) static void t7_scale_lines_with_avx2(
    float *restrict target, const uint8_t *restrict source, int64_t count, float mean, float factor, size_t upcoming) {
    for (int64_t line = 0; line < count; line += 64) {
        t7_prefetch((const void *)(upcoming + line));
        for (int i = 0; i < 64; i++) target[line + i] = (source[line + i] - mean) * factor;
    }
}

/* Does the whole lines of the cache, if it can. Returns how many bytes that was. */
static inline int64_t t7_scale_byte_lines(
    float *target, const uint8_t *source, int64_t count, float mean, float factor, size_t upcoming) {
    if (!__builtin_cpu_supports("avx2")) return 0;
    t7_scale_lines_with_avx2(target, source, count - count % 64, mean, factor, upcoming);
    return count - count % 64;
}

#else

#define t7_scale_byte_lines(target, source, count, mean, factor, upcoming) 0

#endif
#endif
