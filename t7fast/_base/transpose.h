/* Transposes elements of 1, 2 or 4 bytes in *tiles*: squares whose lines are each one little-endian 64-bit word. */
#ifndef T7_TRANSPOSE_H
#define T7_TRANSPOSE_H

#include <stdint.h>
#include <string.h>

#include "compiler.h"

/* Exchanges the odd groups of `bits` in one word with the even groups in the other. */
static inline void t7_exchange(uint64_t *first, uint64_t *second, int bits) {
    uint64_t even = UINT64_MAX / ((UINT64_C(1) << bits) + 1), difference = ((*first >> bits) ^ *second) & even;
    *first ^= difference << bits;
    *second ^= difference;
}

static inline void t7_transpose_tiles(uint8_t *target, int64_t row_size, const uint8_t *source, int64_t stride,
                                      int64_t count, const int size) {
    const int side = 8 / size;
    /* There are too many lines for the processor to foresee. The calls for neighbouring rows take turns at them. */
    const int64_t ahead = (int64_t)((uintptr_t)source / 8 % side) * stride + 128;
    for (; count >= side; count -= side, source += side * stride, target += 8) {
        uint64_t words[8];
        t7_prefetch(source + ahead);
        for (int i = 0; i < side; i++) memcpy(&words[i], source + i * stride, 8);
        for (int i = 0; i < side / 2; i++) t7_exchange(&words[2 * i], &words[2 * i + 1], 8 * size);
        for (int i = 0; i < side / 4 * 2; i++) t7_exchange(&words[i + (i & 2)], &words[i + (i & 2) + 2], 16 * size);
        for (int i = 0; i < side / 8 * 4; i++) t7_exchange(&words[i], &words[i + 4], 32);
        for (int i = 0; i < side; i++) memcpy(target + i * row_size, &words[i], 8);
    }
    for (; count > 0; count--, source += stride, target += size)
        for (int i = 0; i < side; i++) memcpy(target + i * row_size, source + i * size, size);
}

/* Copies `count` elements, `stride` bytes apart, of each of the 8 / `size` rows that begin in the word at `source`. */
static inline void t7_transpose(uint8_t *target, int64_t row_size, const uint8_t *source, int64_t stride,
                                int64_t count, int size) {
    switch (size) { /* With a constant size, a tile stays in registers. */
    case 1: t7_transpose_tiles(target, row_size, source, stride, count, 1); break;
    case 2: t7_transpose_tiles(target, row_size, source, stride, count, 2); break;
    default: t7_transpose_tiles(target, row_size, source, stride, count, 4);
    }
}

#endif
