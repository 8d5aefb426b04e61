/* Which kernels this CPU can run.
 *
 * The CPU is asked directly, since __builtin_cpu_supports needs a runtime library that not every
 * toolchain sets up. */
#include "../api.h"

extern const lf_kernel lf_kernel_avx512, lf_kernel_avx2, lf_kernel_neon, lf_kernel_generic;

int lf_cpu_is_intel;

#ifdef LF_BUILD_X86
#include <cpuid.h>

/* The bits of XCR0 that say which registers the system saves when it switches threads. */
#define SAVES_AVX 0x06
#ifdef __APPLE__
#define SAVES_AVX512 SAVES_AVX /* macOS sets the others when a thread first uses AVX-512 */
#else
#define SAVES_AVX512 0xe6
#endif

static int has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

/* Whether the CPU has AVX, FMA and these features of leaf 7, and the system saves the registers. */
static int runs(unsigned features, unsigned registers)
{
    unsigned a, b = 0, c, d, saved;
    lf_cpu_is_intel = __get_cpuid(0, &a, &b, &c, &d) && b == signature_INTEL_ebx;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA))
        return 0;
    /* Volatile, so that it stays behind that test: without OSXSAVE it is an illegal instruction. */
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    return has_all(saved, registers) && __get_cpuid_count(7, 0, &a, &b, &c, &d) &&
           has_all(b, features);
}

static int runs_avx2(void) { return runs(bit_AVX2, SAVES_AVX); }
static int runs_avx512(void)
{
    return runs(bit_AVX2 | bit_AVX512F | bit_AVX512DQ | bit_AVX512VL, SAVES_AVX512);
}
#endif

const lf_kernel *lf_available_kernel(int index)
{
    const lf_kernel *found[4];
    int count = 0;
#ifdef LF_BUILD_X86
    if (runs_avx512())
        found[count++] = &lf_kernel_avx512;
    if (runs_avx2())
        found[count++] = &lf_kernel_avx2;
#endif
#ifdef LF_BUILD_NEON
    found[count++] = &lf_kernel_neon;
#endif
    found[count++] = &lf_kernel_generic;
    return index < count ? found[index] : NULL;
}
