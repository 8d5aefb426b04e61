/* AVX2 with FMA: four lanes, 16 registers. generic.c says what each primitive does. */
#include "../api.h"
#ifdef LF_BUILD_X86

#ifdef LF_SIMDE
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx2.h>
#include <simde/x86/fma.h>
#define TARGET
#else
#include <immintrin.h>
#define TARGET __attribute__((target("avx2,fma")))
#endif
#include "compiler.h"

#define KERNEL lf_kernel_avx2
#define KERNEL_NAME "avx2"
#define LANES 4
#define HAS_FMA 1
#define FAST_HELD 4
#define FAST_STREAMED 3
#define EXACT_HELD 3
#define EXACT_STREAMED 2

typedef __m256d vec;

INLINE vec v_set(double x) { return _mm256_set1_pd(x); }
INLINE vec v_load(const void *p) { return _mm256_loadu_pd(p); }
INLINE void v_store(double *p, vec x) { _mm256_storeu_pd(p, x); }
INLINE vec v_add(vec a, vec b) { return _mm256_add_pd(a, b); }
INLINE vec v_sub(vec a, vec b) { return _mm256_sub_pd(a, b); }
INLINE vec v_mul(vec a, vec b) { return _mm256_mul_pd(a, b); }
INLINE vec v_div(vec a, vec b) { return _mm256_div_pd(a, b); }
INLINE vec v_sqrt(vec a) { return _mm256_sqrt_pd(a); }
INLINE vec v_fma(vec a, vec b, vec c) { return _mm256_fmadd_pd(a, b, c); }
INLINE vec v_fms(vec a, vec b, vec c) { return _mm256_fmsub_pd(a, b, c); }
INLINE vec v_min(vec x, vec bound) { return _mm256_min_pd(x, bound); }
INLINE vec v_max(vec x, vec bound) { return _mm256_max_pd(x, bound); }

INLINE unsigned v_greater(vec a, vec b)
{
    return (unsigned)_mm256_movemask_pd(_mm256_cmp_pd(a, b, _CMP_GT_OQ));
}

INLINE vec v_where_positive(vec flag, vec x, vec otherwise)
{
    return _mm256_blendv_pd(otherwise, x, _mm256_cmp_pd(flag, v_set(0), _CMP_GT_OQ));
}

INLINE vec v_sum_each(const vec x[LANES])
{
    vec front = v_add(_mm256_unpacklo_pd(x[0], x[1]), _mm256_unpackhi_pd(x[0], x[1]));
    vec back = v_add(_mm256_unpacklo_pd(x[2], x[3]), _mm256_unpackhi_pd(x[2], x[3]));
    return v_add(_mm256_permute2f128_pd(front, back, 0x21), _mm256_blend_pd(front, back, 0xC));
}

INLINE vec load_halves(const char *low, const char *high)
{
    return _mm256_insertf128_pd(_mm256_castpd128_pd256(_mm_loadu_pd((const double *)low)),
                                _mm_loadu_pd((const double *)high), 1);
}

INLINE void v_transpose(const char *const at[LANES], int float32, vec column[4])
{
    if (float32) {
        __m128 row[4];
        UNROLL for (int i = 0; i < 4; i++)
            row[i] = _mm_loadu_ps((const float *)at[i]);
        _MM_TRANSPOSE4_PS(row[0], row[1], row[2], row[3]);
        UNROLL for (int i = 0; i < 4; i++)
            column[i] = _mm256_cvtps_pd(row[i]);
        return;
    }
    UNROLL for (int i = 0; i < 4; i += 2) {
        vec even = load_halves(at[0] + 8 * i, at[2] + 8 * i);
        vec odd = load_halves(at[1] + 8 * i, at[3] + 8 * i);
        column[i] = _mm256_unpacklo_pd(even, odd);
        column[i + 1] = _mm256_unpackhi_pd(even, odd);
    }
}

#include "../body.h"
#endif
