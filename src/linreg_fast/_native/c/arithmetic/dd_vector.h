/* dd.h on vectors. */

typedef struct {
    vec hi, lo;
} vdd;

INLINE vdd vdd_of(vec x) { return (vdd){x, v_set(0)}; }
INLINE vdd vdd_load(const double *hi, const double *lo) { return (vdd){v_load(hi), v_load(lo)}; }
INLINE vdd vdd_neg(vdd a) { return (vdd){v_sub(v_set(0), a.hi), v_sub(v_set(0), a.lo)}; }

INLINE void vdd_store(double *hi, double *lo, vdd a)
{
    v_store(hi, a.hi);
    v_store(lo, a.lo);
}

INLINE vdd vdd_where_positive(vec flag, vdd a, vdd otherwise)
{
    return (vdd){v_where_positive(flag, a.hi, otherwise.hi),
                 v_where_positive(flag, a.lo, otherwise.lo)};
}

INLINE vdd vdd_normal(vec hi, vec lo)
{
    vec sum = v_add(hi, lo);
    return (vdd){sum, v_sub(lo, v_sub(sum, hi))};
}

/* The low part may be large if the high ones cancel, which does no harm in a further sum. */
INLINE vdd vdd_add_lazily(vdd a, vdd b)
{
    vec sum = v_add(a.hi, b.hi);
    return (vdd){sum, v_add(v_sum_error(a.hi, b.hi, sum), v_add(a.lo, b.lo))};
}

/* The same for a float64. Its rounding errors are multiples of its last digit, so in a long sum of
 * such values they mostly add up exactly. */
INLINE vdd vdd_add_float(vdd a, vec b)
{
    vec sum = v_add(a.hi, b);
    return (vdd){sum, v_add(v_sum_error(a.hi, b, sum), a.lo)};
}

INLINE vdd vdd_add(vdd a, vdd b)
{
    vdd sum = vdd_add_lazily(a, b);
    return vdd_normal(sum.hi, sum.lo);
}

INLINE vdd vdd_sub(vdd a, vdd b)
{
    vec difference = v_sub(a.hi, b.hi), b_part = v_sub(a.hi, difference);
    vec error = v_add(v_sub(a.hi, v_add(difference, b_part)), v_sub(b_part, b.hi));
    return vdd_normal(difference, v_add(error, v_sub(a.lo, b.lo)));
}

/* The low part may exceed half a unit of the high one, which does no harm in a sum or product. */
INLINE vdd vdd_mul(vdd a, vdd b)
{
    vec product = v_mul(a.hi, b.hi), error = v_product_error(a.hi, b.hi, product);
    return (vdd){product, v_fma(a.lo, b.hi, v_fma(a.hi, b.lo, error))};
}

/* a b + c */
INLINE vdd vdd_fma(vdd a, vdd b, vdd c) { return vdd_add(c, vdd_mul(a, b)); }

INLINE vdd vdd_reciprocal(vdd a)
{
    vec first = v_div(v_set(1), a.hi), product = v_mul(first, a.hi);
    vec excess = v_add(v_sub(product, v_set(1)), v_product_error(first, a.hi, product));
    return (vdd){first, v_mul(v_sub(v_set(0), first), v_fma(first, a.lo, excess))};
}

/* (*hi, *lo) += x, in memory. */
INLINE void vdd_add_to(double *hi, double *lo, vdd x)
{
    vdd_store(hi, lo, vdd_add(vdd_load(hi, lo), x));
}

/* (*hi, *lo) += a b, keeping the rounding error. *hi starts at a bias so large that no step
 * changes it by a factor of two. So the new *hi less the old is exact (Sterbenz), and one more
 * FMA gives the part of the product that *hi did not take. */
INLINE void exact_step(vec a, vec b, vec *hi, vec *lo)
{
#if X86_ASSEMBLY && LANES == 8 /* with AVX2, the register for `rest` would be one too many */
    vec rest; /* left alone, GCC copies every accumulator twice, and spills some */
    __asm__("vmovapd %0, %2; vfmadd231pd %4, %3, %0; vsubpd %0, %2, %2;"
            "vfmadd231pd %4, %3, %2; vaddpd %2, %1, %1"
            : "+&v"(*hi), "+v"(*lo), "=&v"(rest)
            : "v"(a), "v"(b));
#elif HAS_FMA
    vec sum = v_accumulate(*hi, a, b);
    *lo = v_add(*lo, v_accumulate(v_sub(*hi, sum), a, b));
    *hi = sum;
#else
    vec product = v_mul(a, b), sum = v_add(*hi, product);
    *lo = v_add(*lo, v_add(v_sub(product, v_sub(sum, *hi)), v_product_error(a, b, product)));
    *hi = sum;
#endif
}
