/* Double-double arithmetic on scalars. A sum is accurate to about 1e-32 of its
 * larger operand, which is all that sums of products need. */
#pragma once

/* Dekker's constant, which splits a float64 into two halves whose products are exact. */
#define SPLITTER (0x1p27 + 1)

INLINE lf_dd dd_of(double x) { return (lf_dd){x, 0}; }
INLINE lf_dd dd_neg(lf_dd a) { return (lf_dd){-a.hi, -a.lo}; }

INLINE lf_dd dd_sum(double a, double b)
{
    double sum = a + b, b_part = sum - a;
    return (lf_dd){sum, (a - (sum - b_part)) + (b - b_part)};
}

INLINE lf_dd dd_product(double a, double b)
{
    double product = a * b;
#if HAS_FMA
    return (lf_dd){product, __builtin_fma(a, b, -product)};
#else
    double a_big = a * SPLITTER, a_hi = a_big - (a_big - a), a_lo = a - a_hi;
    double b_big = b * SPLITTER, b_hi = b_big - (b_big - b), b_lo = b - b_hi;
    return (lf_dd){product, a_hi * b_hi - product + a_hi * b_lo + a_lo * b_hi + a_lo * b_lo};
#endif
}

/* Like dd_sum, but cheaper, and exact only if |hi| >= |lo|. */
INLINE lf_dd dd_normal(double hi, double lo)
{
    double sum = hi + lo;
    return (lf_dd){sum, lo - (sum - hi)};
}

INLINE lf_dd dd_add(lf_dd a, lf_dd b)
{
    lf_dd sum = dd_sum(a.hi, b.hi);
    return dd_normal(sum.hi, sum.lo + (a.lo + b.lo));
}

INLINE lf_dd dd_sub(lf_dd a, lf_dd b) { return dd_add(a, dd_neg(b)); }

/* a b + c */
INLINE lf_dd dd_fma(lf_dd a, lf_dd b, lf_dd c)
{
    lf_dd product = dd_product(a.hi, b.hi);
    return dd_add(c, (lf_dd){product.hi, product.lo + (a.hi * b.lo + a.lo * b.hi)});
}

INLINE lf_dd dd_mul(lf_dd a, lf_dd b)
{
    lf_dd product = dd_product(a.hi, b.hi);
    return dd_normal(product.hi, product.lo + (a.hi * b.lo + a.lo * b.hi));
}

INLINE lf_dd dd_div(lf_dd a, lf_dd b)
{
    double first = a.hi / b.hi;
    return dd_normal(first, dd_fma(dd_of(-first), b, a).hi / b.hi);
}
