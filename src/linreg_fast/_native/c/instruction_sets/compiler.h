/* Function attributes. The including file defines TARGET first.
 *
 * Every function carries its instruction set as an attribute, so one set of
 * compiler flags builds all kernels and the wheel runs on any CPU. */
#include <math.h>
#include <string.h>

/* setup.py undoes what it can of such flags. Any that are left would give wrong sums silently. */
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) || \
    __FINITE_MATH_ONLY__ || __FLT_EVAL_METHOD__ == 2 || __FLT_EVAL_METHOD__ < 0
#error "linreg_fast needs IEEE doubles: build without -ffast-math or its parts, and on x86 with -mfpmath=sse"
#endif
_Static_assert(sizeof 0.1 == sizeof(double), "build without -fsingle-precision-constant");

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
