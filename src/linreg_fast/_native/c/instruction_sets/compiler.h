/* Function attributes. The including file defines TARGET first.
 *
 * Every function carries its instruction set as an attribute, so one set of
 * compiler flags builds all kernels and the wheel runs on any CPU. */
#include <math.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline, unused)) TARGET
#define FUNCTION static __attribute__((noinline)) TARGET

/* A tile stays in registers only if the loops over it are fully unrolled. */
#ifdef __clang__
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 64")
#endif

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define ROUND_UP(n, step) (((n) + (step) - 1) / (step) * (step))
