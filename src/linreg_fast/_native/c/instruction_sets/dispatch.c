/* Which kernels this CPU can run.
 *
 * A build with LF_SIMDE defined translates every instruction set to portable C,
 * so that the tests can run all kernels on any machine. */
#include "../api.h"

extern const lf_kernel lf_kernel_avx512, lf_kernel_avx2, lf_kernel_neon, lf_kernel_generic;

#ifdef LF_SIMDE
#define SUPPORTS(feature) 1
#else
#define SUPPORTS(feature) __builtin_cpu_supports(feature)
#endif

const lf_kernel *lf_available_kernel(int index)
{
    const lf_kernel *found[4];
    int count = 0;
#ifdef LF_BUILD_X86
    int avx2 = SUPPORTS("avx2") && SUPPORTS("fma");
    if (avx2 && SUPPORTS("avx512f") && SUPPORTS("avx512dq") && SUPPORTS("avx512vl"))
        found[count++] = &lf_kernel_avx512;
    if (avx2)
        found[count++] = &lf_kernel_avx2;
#endif
#ifdef LF_BUILD_NEON
    found[count++] = &lf_kernel_neon;
#endif
    found[count++] = &lf_kernel_generic;
    return index < count ? found[index] : NULL;
}
