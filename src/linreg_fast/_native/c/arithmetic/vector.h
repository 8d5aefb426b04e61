/* Vector operations that are built from the primitives. */

#define ALL_LANES ((1u << LANES) - 1)

#if defined(__x86_64__) && !defined(LF_SIMDE) && LANES >= 4
#define X86_ASSEMBLY 1
#else
#define X86_ASSEMBLY 0
#endif

/* Load into a register. Left alone, GCC loads again for every use, and loads become the limit. */
INLINE vec v_load_once(const double *p)
{
    vec x = v_load(p);
#if defined(__x86_64__) && !defined(LF_SIMDE)
    __asm__("" : "+v"(x));
#endif
    return x;
}

/* LANES adjacent float32. */
INLINE vec v_load_float32(const char *p)
{
    float __attribute__((vector_size(4 * LANES))) x;
    memcpy(&x, p, sizeof x);
    return __builtin_convertvector(x, vec);
}

/* Four adjacent values from each of LANES rows, as four columns. */
INLINE void v_load_rows(const char *p, ptrdiff_t stride, int float32, vec column[4])
{
    const char *at[LANES];
    UNROLL for (int i = 0; i < LANES; i++)
        at[i] = p + i * stride;
    v_transpose(at, float32, column);
}

/* sum + a b, in place. Left alone, GCC moves a full tile's accumulators about and spills one. */
INLINE vec v_accumulate(vec sum, vec a, vec b)
{
#if X86_ASSEMBLY
    __asm__("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return v_fma(a, b, sum);
#endif
}

INLINE void v_add_to(double *p, vec x) { v_store(p, v_add(v_load(p), x)); }
INLINE vec v_abs(vec x) { return v_max(x, v_sub(v_set(0), x)); }

/* One bit for each lane that is not NaN or minus infinity. */
INLINE unsigned v_present(vec x) { return v_greater(x, v_set(-INFINITY)); }

INLINE double v_total(vec x)
{
    double lane[LANES];
    v_store(lane, x);
    UNROLL for (int half = LANES / 2; half > 0; half /= 2)
        UNROLL for (int i = 0; i < half; i++)
            lane[i] += lane[i + half];
    return lane[0];
}

/* Widen [*minimum, *maximum] to the lanes of `least` and `most`, plus a shift. */
INLINE void v_widen(const double *least, const double *most, lf_dd shift, double *minimum,
                    double *maximum)
{
    for (int i = 0; i < LANES; i++) {
        *minimum = MIN(least[i] + shift.lo + shift.hi, *minimum);
        *maximum = MAX(most[i] + shift.lo + shift.hi, *maximum);
    }
}

/* The rounding error of sum = a + b (Knuth). */
INLINE vec v_sum_error(vec a, vec b, vec sum)
{
    vec b_part = v_sub(sum, a);
    return v_add(v_sub(a, v_sub(sum, b_part)), v_sub(b, b_part));
}

/* The rounding error of product = a b. */
INLINE vec v_product_error(vec a, vec b, vec product)
{
#if HAS_FMA
    return v_fms(a, b, product);
#else /* Dekker: the products of 26-bit halves are exact. */
    vec a_big = v_mul(a, v_set(SPLITTER)), b_big = v_mul(b, v_set(SPLITTER));
    vec a_hi = v_sub(a_big, v_sub(a_big, a)), a_lo = v_sub(a, a_hi);
    vec b_hi = v_sub(b_big, v_sub(b_big, b)), b_lo = v_sub(b, b_hi);
    vec error = v_fma(a_hi, b_lo, v_sub(v_mul(a_hi, b_hi), product));
    return v_fma(a_lo, b_lo, v_fma(a_lo, b_hi, error));
#endif
}
