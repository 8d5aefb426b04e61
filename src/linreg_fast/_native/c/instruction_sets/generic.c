/* The portable kernel, and the definition of the primitives that every
 * instruction set provides before it includes body.h. */
#include "../api.h"
#include "../portable.h"

#define KERNEL lf_kernel_generic
#define KERNEL_NAME "generic"
#define LANES 2

/* A tile multiplies HELD columns, which stay in the first-level cache, by STREAMED columns. A
 * larger tile loads less per product, but must fit the registers: one per product, two in the
 * exact kernel. */
#define FAST_HELD 4
#define FAST_STREAMED 2
#define EXACT_HELD 2
#define EXACT_STREAMED 1

typedef double vec __attribute__((vector_size(16)));

INLINE vec v_set(double x) { return (vec){x, x}; }

/* Loads and stores need no alignment. */
INLINE vec v_load(const void *p)
{
    vec x;
    memcpy(&x, p, sizeof x);
    return x;
}
INLINE void v_store(double *p, vec x) { memcpy(p, &x, sizeof x); }

INLINE vec v_add(vec a, vec b) { return a + b; }
INLINE vec v_sub(vec a, vec b) { return a - b; }
INLINE vec v_mul(vec a, vec b) { return a * b; }
INLINE vec v_div(vec a, vec b) { return a / b; }
INLINE vec v_sqrt(vec a) { return (vec){sqrt(a[0]), sqrt(a[1])}; }

/* a b + c and a b - c, rounded once if HAS_FMA. */
#if HAS_FMA
INLINE vec v_fma(vec a, vec b, vec c)
{
    return (vec){fma(a[0], b[0], c[0]), fma(a[1], b[1], c[1])};
}
INLINE vec v_fms(vec a, vec b, vec c) { return v_fma(a, b, -c); }
#else
INLINE vec v_fma(vec a, vec b, vec c) { return a * b + c; }
#endif

/* A NaN in x leaves the bound as it is. */
INLINE vec v_min(vec x, vec bound) { return (vec){MIN(x[0], bound[0]), MIN(x[1], bound[1])}; }
INLINE vec v_max(vec x, vec bound) { return (vec){MAX(x[0], bound[0]), MAX(x[1], bound[1])}; }

/* One bit for each lane in which a > b. */
INLINE unsigned v_greater(vec a, vec b) { return (a[0] > b[0]) + 2u * (a[1] > b[1]); }

INLINE vec v_where_positive(vec flag, vec x, vec otherwise)
{
    return (vec){flag[0] > 0 ? x[0] : otherwise[0], flag[1] > 0 ? x[1] : otherwise[1]};
}

/* Lane i of the result is the sum of the lanes of x[i]. */
INLINE vec v_sum_each(const vec x[LANES]) { return (vec){x[0][0] + x[0][1], x[1][0] + x[1][1]}; }

/* Four adjacent float64 or float32 values from each of LANES places, as four columns. */
INLINE void v_transpose(const char *const at[LANES], int float32, vec column[4])
{
    UNROLL for (int i = 0; i < 4; i++) {
        float narrow[2];
        double wide[2];
        UNROLL for (int lane = 0; lane < 2; lane++) {
            if (float32)
                memcpy(&narrow[lane], at[lane] + 4 * i, 4);
            else
                memcpy(&wide[lane], at[lane] + 8 * i, 8);
        }
        column[i] = float32 ? (vec){narrow[0], narrow[1]} : (vec){wide[0], wide[1]};
    }
}

#include "../body.h"
