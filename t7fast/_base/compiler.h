/* The few operations that GCC, Clang and MSVC spell differently. */
#ifndef T7_COMPILER_H
#define T7_COMPILER_H

#include <stdint.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
#define T7_BIG_ENDIAN 1
#else
#define T7_BIG_ENDIAN 0
#endif

#if defined(__GNUC__) || defined(__clang__)

#define t7_likely(condition) __builtin_expect(!!(condition), 1)
#define t7_unlikely(condition) __builtin_expect(!!(condition), 0)
#define t7_assume(condition) ((condition) ? (void)0 : __builtin_unreachable())
#define t7_prefetch(address) __builtin_prefetch(address)
#define t7_swap16 __builtin_bswap16
#define t7_swap32 __builtin_bswap32
#define t7_swap64 __builtin_bswap64
#define t7_leading_zeros __builtin_clzll
#define t7_trailing_zeros __builtin_ctzll

#else

#include <intrin.h>
#include <stdlib.h>

#define t7_likely(condition) (condition)
#define t7_unlikely(condition) (condition)
#define t7_assume(condition) __assume(condition)
#define t7_prefetch(address) ((void)(address))
#define t7_swap16 _byteswap_ushort
#define t7_swap32 _byteswap_ulong
#define t7_swap64 _byteswap_uint64

static inline int t7_leading_zeros(uint64_t bits) {
    unsigned long position;
    _BitScanReverse64(&position, bits);
    return 63 - (int)position;
}

static inline int t7_trailing_zeros(uint64_t bits) {
    unsigned long position;
    _BitScanForward64(&position, bits);
    return (int)position;
}

#endif

/* The upper half of the 128-bit product. */
static inline uint64_t t7_multiply_high(uint64_t a, uint64_t b) {
#if defined(__SIZEOF_INT128__)
    return (uint64_t)(((unsigned __int128)a * b) >> 64);
#else
    uint64_t a_low = (uint32_t)a, a_high = a >> 32, b_low = (uint32_t)b, b_high = b >> 32;
    uint64_t middle = a_high * b_low + (a_low * b_low >> 32);
    return a_high * b_high + (middle >> 32) + ((a_low * b_high + (uint32_t)middle) >> 32);
#endif
}

#endif
