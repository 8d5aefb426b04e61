/* Products with the matrix of cell weights, for several absorbed effects.
 *
 * The cells are sorted by their level of the anchor, the effect with the most levels. Given values
 * for the levels of the other effects, the best value for an anchor level is a weighted mean over
 * its own cells. So the anchor is eliminated exactly, as its cells go by. All columns are solved
 * at once, side by side in a row of `pitch` values. */

/* How many cells ahead the rows of their levels are fetched, to hide a cache miss. */
#define CELLS_LOOKAHEAD 24

/* The cells as the loops take them. No store can change a local copy, so it stays in registers. */
typedef struct {
    const lf_cells *all;
    int n_others, far;
    ptrdiff_t pitch, low, last;
    const int32_t *levels[2]; /* of the first two other effects, */
    ptrdiff_t first[2];       /* and where their values start */
    const double *weight_hi, *weight_lo;
} sweep;

INLINE sweep sweep_of(const lf_cells *c, int n_others)
{
    sweep s = {c, n_others, c->n_levels * c->pitch * 8 > CACHED_BYTES, c->pitch,
               c->n_levels * c->pitch, c->n_cells - 1};
    for (int e = 0; e < MIN(n_others, 2); e++) {
        s.levels[e] = (const int32_t *)c->columns[e].data;
        s.first[e] = c->firsts[e] * c->pitch;
    }
    if (c->weighted) {
        s.weight_hi = (const double *)c->columns[n_others].data;
        s.weight_lo = (const double *)c->columns[n_others + 1].data;
    }
    return s;
}

/* Where the values of a cell's level of effect e are. */
INLINE ptrdiff_t values_at(const sweep *s, int e, int64_t cell)
{
    if (e < 2)
        return s->first[e] + s->levels[e][cell] * s->pitch;
    return (s->all->firsts[e] + ((const int32_t *)s->all->columns[e].data)[cell]) * s->pitch;
}

INLINE void fetch_ahead(const sweep *s, int64_t cell, const double *rows, int exact)
{
    for (int e = 0; s->far && e < s->n_others; e++) {
        const double *row = rows + values_at(s, e, MIN(cell + CELLS_LOOKAHEAD, s->last));
        __builtin_prefetch(row, 0, 3);
        if (exact)
            __builtin_prefetch(row + s->low, 0, 3);
    }
}

INLINE vec cell_value(const sweep *s, int64_t cell, const double *values)
{
    vec sum = v_load(values + values_at(s, 0, cell));
    for (int e = 1; e < s->n_others; e++)
        sum = v_add(sum, v_load(values + values_at(s, e, cell)));
    return sum;
}

INLINE void multiply_levels(const lf_cells *c, int n_others, int64_t start, int64_t stop,
                            const double *values, double *out)
{
    const sweep s = sweep_of(c, n_others);
    for (int64_t level = start; level < stop; level++) {
        const int64_t first = c->starts[level], end = c->starts[level + 1];
        const vec share = v_set(1 / c->anchor_weights.values[level * c->anchor_weights.pitch]);
        for (ptrdiff_t j = 0; j < s.pitch; j += LANES) {
            vec mean = v_set(0);
            for (int64_t i = first; i < end; i++) {
                fetch_ahead(&s, i, values + j, 0);
                const vec value = cell_value(&s, i, values + j);
                mean = s.weight_hi ? v_fma(v_set(s.weight_hi[i]), value, mean) : v_add(value, mean);
            }
            mean = v_mul(mean, share);
            for (int64_t i = first; i < end; i++) {
                fetch_ahead(&s, i, out + j, 0);
                vec gap = v_sub(cell_value(&s, i, values + j), mean);
                gap = s.weight_hi ? v_mul(v_set(s.weight_hi[i]), gap) : gap;
                for (int e = 0; e < n_others; e++)
                    v_add_to(out + j + values_at(&s, e, i), gap);
            }
        }
    }
}

/* out += S values over the anchor levels start:stop, where S is the matrix that is left once the
 * anchor is eliminated. */
FUNCTION void cells_multiply(const lf_cells *c, int64_t start, int64_t stop, const double *values,
                             double *out)
{
    if (c->n_others == 1) /* a constant count lets the compiler drop the inner loops */
        multiply_levels(c, 1, start, stop, values, out);
    else if (c->n_others == 2)
        multiply_levels(c, 2, start, stop, values, out);
    else
        multiply_levels(c, c->n_others, start, stop, values, out);
}

INLINE vdd times_weight(const sweep *s, int64_t cell, vdd value)
{
    if (!s->weight_hi)
        return value;
    return vdd_mul((vdd){v_set(s->weight_hi[cell]), v_set(s->weight_lo[cell])}, value);
}

INLINE vdd exact_value(const sweep *s, int64_t cell, const double *values)
{
    const double *row = values + values_at(s, 0, cell);
    vdd sum = vdd_load(row, row + s->low);
    for (int e = 1; e < s->n_others; e++) {
        row = values + values_at(s, e, cell);
        sum = vdd_add_lazily(sum, vdd_load(row, row + s->low));
    }
    return sum;
}

INLINE void fit_levels(const lf_cells *c, int n_others, int64_t start, int64_t stop,
                       const double *means, const double *values, double *anchor, double *out)
{
    const sweep s = sweep_of(c, n_others);
    const ptrdiff_t low = c->n_anchor * s.pitch;
    for (int64_t level = start; level < stop; level++) {
        const int64_t first = c->starts[level], end = c->starts[level + 1];
        const double *weight = c->anchor_weights.values + level * c->anchor_weights.pitch;
        for (ptrdiff_t j = 0, at = level * s.pitch; j < s.pitch && first < end; j += LANES, at += LANES) {
            vdd own = vdd_load(means + at, means + at + low), sum = vdd_of(v_set(0));
            for (int64_t i = first; values && i < end; i++) {
                fetch_ahead(&s, i, values + j, 1);
                sum = vdd_add(sum, times_weight(&s, i, exact_value(&s, i, values + j)));
            }
            if (values) {
                const vdd total = {v_set(weight[0]), v_set(weight[c->anchor_weights.low])};
                own = vdd_sub(own, vdd_mul(vdd_reciprocal(total), sum));
                vdd_store(anchor + at, anchor + at + low, own);
            }
            for (int64_t i = first; i < end; i++) {
                fetch_ahead(&s, i, out + j, 1);
                vdd fitted = values ? vdd_add_lazily(own, exact_value(&s, i, values + j)) : own;
                fitted = times_weight(&s, i, fitted);
                for (int e = 0; e < n_others; e++) {
                    double *row = out + j + values_at(&s, e, i);
                    vdd_add_to(row, row + s.low, fitted);
                }
            }
        }
    }
}

/* The same in double-double, from the anchor's `means` of the columns. The best values for the
 * anchor go to `anchor`, and what all the values give each other level is added to `out`. If
 * `values` is NULL they are zeros, and `anchor` is left alone. An array's low parts follow all its
 * high parts. */
FUNCTION void cells_fit(const lf_cells *c, int64_t start, int64_t stop, const double *means,
                        const double *values, double *anchor, double *out)
{
    if (c->n_others == 1)
        fit_levels(c, 1, start, stop, means, values, anchor, out);
    else if (c->n_others == 2)
        fit_levels(c, 2, start, stop, means, values, anchor, out);
    else
        fit_levels(c, c->n_others, start, stop, means, values, anchor, out);
}
