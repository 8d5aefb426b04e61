/* Merging centred sums, in double-double (Chan, Golub and LeVeque's update). */

/* y += a x. The compiler vectorises this loop. */
FUNCTION void dd_axpy(int n, lf_dd a, const double *restrict x_hi, const double *restrict x_lo,
                      double *restrict y_hi, double *restrict y_lo)
{
    for (int j = 0; j < n; j++) {
        lf_dd y = dd_fma(a, (lf_dd){x_hi[j], x_lo[j]}, (lf_dd){y_hi[j], y_lo[j]});
        y_hi[j] = y.hi;
        y_lo[j] = y.lo;
    }
}

/* `y_lo` may be NULL. */
FUNCTION lf_dd dd_dot(int n, const double *x_hi, const double *x_lo, const double *y_hi,
                      const double *y_lo)
{
    double hi[LANES] = {0}, lo[LANES] = {0};
    int j = 0;
    for (; j + LANES <= n; j += LANES) {
        const vdd y = y_lo ? vdd_load(y_hi + j, y_lo + j) : vdd_of(v_load(y_hi + j));
        vdd_add_to(hi, lo, vdd_mul(vdd_load(x_hi + j, x_lo + j), y));
    }
    lf_dd total = dd_of(0);
    for (int lane = 0; j && lane < LANES; lane++)
        total = dd_add(total, (lf_dd){hi[lane], lo[lane]});
    for (; j < n; j++)
        total = dd_fma((lf_dd){x_hi[j], x_lo[j]}, (lf_dd){y_hi[j], y_lo ? y_lo[j] : 0}, total);
    return total;
}

INLINE void dd_add_to(double *hi, double *lo, lf_dd x)
{
    lf_dd sum = dd_add((lf_dd){*hi, *lo}, x);
    *hi = sum.hi;
    *lo = sum.lo;
}

/* Where the product of columns i <= j is kept. Two targets have one only if i = j. */
INLINE ptrdiff_t product_index(const lf_sums *s, int i, int j)
{
    return (ptrdiff_t)MIN(i, s->n_features) * s->n_columns + j;
}

/* The columns in a strip that threads share out: a multiple of every kernel's own. */
#define SHARED_COLUMNS 24

/* Whether the share has this column, counted from the constant on. */
INLINE int has_column(lf_share share, int column)
{
    return !share.count || column / SHARED_COLUMNS % share.count == share.number;
}

/* Add factor * v v' to the products. */
FUNCTION void add_outer(lf_sums *s, lf_dd factor, const double *v_hi, const double *v_lo)
{
    for (int i = 0; i < s->n_columns; i++) {
        ptrdiff_t at = product_index(s, i, i);
        if (has_column(s->share, i + 1))
            dd_axpy(i < s->n_features ? s->n_columns - i : 1,
                    dd_mul(factor, (lf_dd){v_hi[i], v_lo[i]}), v_hi + i, v_lo + i, s->hi + at,
                    s->lo + at);
    }
}

/* Merge in the weight and means of rows whose centred products were already added. This adds the
 * term for the gap between the two means. */
FUNCTION void merge_means(lf_sums *s, lf_dd weight, const double *origin, const double *offset_hi,
                          const double *offset_lo, double *scratch)
{
    double *gap_hi = scratch, *gap_lo = scratch + s->n_columns;
    lf_dd total = dd_add(s->weight, weight);
    /* Step from the heavier side, so that a faraway row of little weight costs no digits. */
    int from_other = weight.hi > s->weight.hi;
    lf_dd share = dd_div(from_other ? s->weight : weight, total);
    for (int j = 0; j < s->n_columns; j++) {
        lf_dd own = {s->offset_hi[j], s->offset_lo[j]}, other = {offset_hi[j], offset_lo[j]};
        lf_dd gap = dd_add(dd_sum(origin[j], -s->origin[j]), dd_sub(other, own));
        lf_dd offset = from_other ? dd_fma(dd_neg(share), gap, other) : dd_fma(share, gap, own);
        s->origin[j] = from_other ? origin[j] : s->origin[j];
        s->offset_hi[j] = offset.hi;
        s->offset_lo[j] = offset.lo;
        gap_hi[j] = gap.hi;
        gap_lo[j] = gap.lo;
    }
    if (s->weight.hi > 0)
        add_outer(s, dd_mul(share, from_other ? weight : s->weight), gap_hi, gap_lo);
    s->weight = total;
}

INLINE void add_counts(lf_counts *into, const lf_counts *other)
{
    into->n_obs += other->n_obs;
    into->n_dropped += other->n_dropped;
    into->n_lost += other->n_lost;
    into->log_weight += other->log_weight;
}

FUNCTION void merge(lf_sums *into, const lf_sums *other, double *scratch)
{
    add_counts(&into->counts, &other->counts);
    if (other->weight.hi == 0)
        return;
    int n = into->n_columns;
    for (int i = 0; i <= into->n_features; i++) {
        ptrdiff_t at = product_index(into, i, i);
        dd_axpy(n - i, dd_of(1), other->hi + at, other->lo + at, into->hi + at, into->lo + at);
    }
    for (int j = 0; j < n; j++) {
        into->minimum[j] = MIN(other->minimum[j], into->minimum[j]);
        into->maximum[j] = MAX(other->maximum[j], into->maximum[j]);
        into->rounded[j] += other->rounded[j];
    }
    merge_means(into, other->weight, other->origin, other->offset_hi, other->offset_lo, scratch);
}
