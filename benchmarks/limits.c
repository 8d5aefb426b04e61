/* The machine's limits: how fast one thread can read memory, and multiply and add.
 * Compiled on the spot for the widest vectors that the CPU has. */
#include <stddef.h>

typedef double vec __attribute__((vector_size(VECTOR_BYTES), aligned(8)));
#define LANES (VECTOR_BYTES / 8)
#define CHAINS 12

/* Sum `count` values as `streams` interleaved sequences, prefetching `ahead` values early. */
double read_memory(const double *values, size_t count, size_t streams, size_t ahead)
{
    vec sum[4] = {{0}};
    size_t length = count / streams;
    for (size_t i = 0; i + 32 <= length; i += 32)
        for (size_t s = 0; s < streams; s++) {
            const double *p = values + s * length + i;
            for (int k = 0; k < 32; k += 8)
                __builtin_prefetch(p + k + ahead, 0, 2);
            for (int k = 0; k < 32 / LANES; k++)
                sum[k % 4] += *(const vec *)(p + k * LANES);
        }
    vec total = sum[0] + sum[1] + sum[2] + sum[3];
    double result = 0;
    for (int lane = 0; lane < LANES; lane++)
        result += total[lane];
    return result;
}

/* Do `flops` operations as independent chains of multiply-adds. Every chain tends to 2. */
double multiply_add(size_t flops, double half)
{
    vec chain[CHAINS];
    for (int k = 0; k < CHAINS; k++)
        chain[k] = (vec){0} + half * k;
    for (size_t i = 0; i < flops / (2 * LANES * CHAINS); i++)
        for (int k = 0; k < CHAINS; k++)
            chain[k] = chain[k] * half + 1;
    double result = 0;
    for (int k = 0; k < CHAINS; k++)
        for (int lane = 0; lane < LANES; lane++)
            result += chain[k][lane];
    return result / (CHAINS * LANES);
}
