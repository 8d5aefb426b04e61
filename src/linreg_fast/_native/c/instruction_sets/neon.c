/* NEON on AArch64: two lanes, 32 registers. generic.c says what each primitive does. */
#include "../api.h"
#ifdef LF_BUILD_NEON

#ifdef LF_SIMDE
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/arm/neon.h>
#ifndef vsqrtq_f64 /* SIMDe 0.7 lacks it */
#define vsqrtq_f64(a) \
    vld1q_f64(((double[]){sqrt(vgetq_lane_f64(a, 0)), sqrt(vgetq_lane_f64(a, 1))}))
#endif
#else
#include <arm_neon.h>
#endif
#define TARGET
#include "compiler.h"

#define KERNEL lf_kernel_neon
#define KERNEL_NAME "neon"
#define LANES 2
#define HAS_FMA 1
#define FAST_HELD 4
#define FAST_STREAMED 4
#define EXACT_HELD 4
#define EXACT_STREAMED 2

typedef float64x2_t vec;

INLINE vec v_set(double x) { return vdupq_n_f64(x); }
INLINE vec v_load(const void *p) { return vreinterpretq_f64_u8(vld1q_u8(p)); }
INLINE void v_store(double *p, vec x) { vst1q_f64(p, x); }
INLINE vec v_add(vec a, vec b) { return vaddq_f64(a, b); }
INLINE vec v_sub(vec a, vec b) { return vsubq_f64(a, b); }
INLINE vec v_mul(vec a, vec b) { return vmulq_f64(a, b); }
INLINE vec v_div(vec a, vec b) { return a / b; }
INLINE vec v_sqrt(vec a) { return vsqrtq_f64(a); }
INLINE vec v_fma(vec a, vec b, vec c) { return vfmaq_f64(c, a, b); }
INLINE vec v_fms(vec a, vec b, vec c) { return vfmaq_f64(vnegq_f64(c), a, b); }
INLINE vec v_min(vec x, vec bound) { return vminnmq_f64(x, bound); }
INLINE vec v_max(vec x, vec bound) { return vmaxnmq_f64(x, bound); }

INLINE unsigned v_greater(vec a, vec b)
{
    uint64x2_t greater = vcgtq_f64(a, b);
    return (unsigned)((vgetq_lane_u64(greater, 0) & 1) | (vgetq_lane_u64(greater, 1) & 2));
}

INLINE vec v_where_positive(vec flag, vec x, vec otherwise)
{
    return vbslq_f64(vcgtq_f64(flag, v_set(0)), x, otherwise);
}

INLINE vec v_sum_each(const vec x[LANES]) { return vpaddq_f64(x[0], x[1]); }

INLINE vec load_pair(const char *p, int float32)
{
    return float32 ? vcvt_f64_f32(vreinterpret_f32_u8(vld1_u8((const uint8_t *)p))) : v_load(p);
}

INLINE void v_transpose(const char *const at[LANES], int float32, vec column[4])
{
    UNROLL for (int i = 0; i < 4; i += 2) {
        const int skip = i * (float32 ? 4 : 8);
        vec first = load_pair(at[0] + skip, float32), second = load_pair(at[1] + skip, float32);
        column[i] = vzip1q_f64(first, second);
        column[i + 1] = vzip2q_f64(first, second);
    }
}

#include "../body.h"
#endif
