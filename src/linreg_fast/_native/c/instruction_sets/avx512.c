/* AVX-512: eight lanes, 32 registers. generic.c says what each primitive does. */
#include "../api.h"
#ifdef LF_BUILD_X86

#ifdef LF_SIMDE
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#define TARGET
#else
#include <immintrin.h>
#define TARGET __attribute__((target("avx512f,avx512dq,avx512vl,avx2,fma")))
#endif
#include "compiler.h"

#define KERNEL lf_kernel_avx512
#define KERNEL_NAME "avx512"
#define LANES 8
#define HAS_FMA 1
#define FAST_HELD 4
#define FAST_STREAMED 4
#define EXACT_HELD 4
#define EXACT_STREAMED 2

typedef __m512d vec;

INLINE vec v_set(double x) { return _mm512_set1_pd(x); }
INLINE vec v_load(const void *p) { return _mm512_loadu_pd(p); }
INLINE void v_store(double *p, vec x) { _mm512_storeu_pd(p, x); }
INLINE vec v_add(vec a, vec b) { return _mm512_add_pd(a, b); }
INLINE vec v_sub(vec a, vec b) { return _mm512_sub_pd(a, b); }
INLINE vec v_mul(vec a, vec b) { return _mm512_mul_pd(a, b); }
INLINE vec v_div(vec a, vec b) { return _mm512_div_pd(a, b); }
INLINE vec v_sqrt(vec a) { return _mm512_sqrt_pd(a); }
INLINE vec v_fma(vec a, vec b, vec c) { return _mm512_fmadd_pd(a, b, c); }
INLINE vec v_fms(vec a, vec b, vec c) { return _mm512_fmsub_pd(a, b, c); }
INLINE vec v_min(vec x, vec bound) { return _mm512_min_pd(x, bound); }
INLINE vec v_max(vec x, vec bound) { return _mm512_max_pd(x, bound); }
INLINE unsigned v_greater(vec a, vec b) { return _mm512_cmp_pd_mask(a, b, _CMP_GT_OQ); }

INLINE vec v_where_positive(vec flag, vec x, vec otherwise)
{
    return _mm512_mask_blend_pd(_mm512_cmp_pd_mask(flag, v_set(0), _CMP_GT_OQ), otherwise, x);
}

/* The sums of the even and odd 128-bit quarters of a, then of b. */
INLINE vec add_quarters(vec a, vec b)
{
    const __m512i even = _mm512_set_epi64(13, 12, 9, 8, 5, 4, 1, 0);
    const __m512i odd = _mm512_set_epi64(15, 14, 11, 10, 7, 6, 3, 2);
    return v_add(_mm512_permutex2var_pd(a, even, b), _mm512_permutex2var_pd(a, odd, b));
}

INLINE vec v_sum_each(const vec x[LANES])
{
    vec pair[4];
    UNROLL for (int i = 0; i < 4; i++)
        pair[i] = v_add(_mm512_unpacklo_pd(x[2 * i], x[2 * i + 1]),
                        _mm512_unpackhi_pd(x[2 * i], x[2 * i + 1]));
    return add_quarters(add_quarters(pair[0], pair[1]), add_quarters(pair[2], pair[3]));
}

INLINE void v_transpose(const char *const at[LANES], int float32, vec column[4])
{
    vec row[4]; /* rows i and i + 4 */
    UNROLL for (int i = 0; i < 4; i++) {
        const char *first = at[i], *second = at[i + 4];
        if (float32) {
            __m256 both = _mm256_insertf128_ps(
                _mm256_castps128_ps256(_mm_loadu_ps((const float *)first)),
                _mm_loadu_ps((const float *)second), 1);
#ifdef LF_SIMDE /* SIMDe 0.7 lacks the conversion */
            float narrow[8];
            double wide[8];
            _mm256_storeu_ps(narrow, both);
            for (int lane = 0; lane < 8; lane++)
                wide[lane] = narrow[lane];
            row[i] = v_load(wide);
#else
            row[i] = _mm512_cvtps_pd(both);
#endif
        } else {
            row[i] = _mm512_insertf64x4(
                _mm512_castpd256_pd512(_mm256_loadu_pd((const double *)first)),
                _mm256_loadu_pd((const double *)second), 1);
        }
    }
    const __m512i front = _mm512_set_epi64(13, 12, 5, 4, 9, 8, 1, 0);
    const __m512i back = _mm512_set_epi64(15, 14, 7, 6, 11, 10, 3, 2);
    vec even01 = _mm512_unpacklo_pd(row[0], row[1]), odd01 = _mm512_unpackhi_pd(row[0], row[1]);
    vec even23 = _mm512_unpacklo_pd(row[2], row[3]), odd23 = _mm512_unpackhi_pd(row[2], row[3]);
    column[0] = _mm512_permutex2var_pd(even01, front, even23);
    column[1] = _mm512_permutex2var_pd(odd01, front, odd23);
    column[2] = _mm512_permutex2var_pd(even01, back, even23);
    column[3] = _mm512_permutex2var_pd(odd01, back, odd23);
}

#include "../body.h"
#endif
