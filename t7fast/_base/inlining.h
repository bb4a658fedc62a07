/* For a module whose loops must inline every helper. Left to itself, GCC makes a call for each value, which takes the
   cursors out of the registers. */
#if defined(__GNUC__) && defined(__OPTIMIZE__)
#undef CYTHON_INLINE
#define CYTHON_INLINE __inline__ __attribute__((always_inline))
#endif
