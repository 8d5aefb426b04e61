/* Products with the matrix of cell weights, for several absorbed effects.
 *
 * The cells are sorted by their level of the anchor, the effect with the most levels. Given values
 * for the levels of the other effects, the best value for an anchor level is a weighted mean over
 * its own cells. So the anchor is eliminated exactly, as its cells go by. All columns are solved
 * at once, side by side in a row of `pitch` values. */

/* How many cells ahead the rows of their levels are fetched, to hide a cache miss. */
#define CELLS_LOOKAHEAD 24

INLINE void fetch_ahead(const lf_cells *c, int n_others, int64_t cell, const double *values,
                        double *out)
{
    const int32_t *levels = c->others + MIN(cell + CELLS_LOOKAHEAD, c->n_cells - 1) * n_others;
    for (int e = 0; e < n_others; e++) {
        if (values)
            __builtin_prefetch(values + levels[e] * c->pitch, 0, 3);
        if (out)
            __builtin_prefetch(out + levels[e] * c->pitch, 1, 3);
    }
}

INLINE vec cell_value(const int32_t *levels, int n_others, const double *values, ptrdiff_t pitch)
{
    vec sum = v_load(values + levels[0] * pitch);
    for (int e = 1; e < n_others; e++)
        sum = v_add(sum, v_load(values + levels[e] * pitch));
    return sum;
}

INLINE void multiply_level(const lf_cells *c, int n_others, int64_t level, const double *values,
                           double *out)
{
    const int64_t first = c->starts[level], end = c->starts[level + 1];
    const ptrdiff_t pitch = c->pitch;
    const int32_t *others = c->others;
    const double *weights = c->weight_hi;
    vec mean = v_set(0);
    for (int64_t i = first; i < end; i++) {
        fetch_ahead(c, n_others, i, values, NULL);
        vec value = cell_value(others + i * n_others, n_others, values, pitch);
        mean = v_fma(v_set(weights ? weights[i] : 1), value, mean);
    }
    mean = v_mul(mean, v_set(c->share_hi[level]));
    for (int64_t i = first; i < end; i++) {
        const int32_t *levels = others + i * n_others;
        fetch_ahead(c, n_others, i, NULL, out);
        vec gap = v_sub(cell_value(levels, n_others, values, pitch), mean);
        gap = v_mul(v_set(weights ? weights[i] : 1), gap);
        for (int e = 0; e < n_others; e++)
            v_store(out + levels[e] * pitch, v_add(v_load(out + levels[e] * pitch), gap));
    }
}

/* out += S values over the anchor levels start:stop, where S is the matrix that is left once the
 * anchor is eliminated. */
FUNCTION void cells_multiply(const lf_cells *c, int64_t start, int64_t stop, const double *values,
                             double *out)
{
    for (int64_t level = start; level < stop; level++)
        for (ptrdiff_t j = 0; j < c->pitch; j += LANES) {
            if (c->n_others == 1) /* a constant count lets the compiler drop the inner loops */
                multiply_level(c, 1, level, values + j, out + j);
            else if (c->n_others == 2)
                multiply_level(c, 2, level, values + j, out + j);
            else
                multiply_level(c, c->n_others, level, values + j, out + j);
        }
}

INLINE vdd times_weight(const lf_cells *c, int64_t cell, vdd value)
{
    if (!c->weight_hi)
        return value;
    return vdd_mul((vdd){v_set(c->weight_hi[cell]), v_set(c->weight_lo[cell])}, value);
}

INLINE vdd exact_value(const lf_cells *c, int64_t cell, const double *values, ptrdiff_t low)
{
    const int32_t *levels = c->others + cell * c->n_others;
    const double *row = values + levels[0] * c->pitch;
    vdd sum = vdd_load(row, row + low);
    for (int e = 1; e < c->n_others; e++) {
        row = values + levels[e] * c->pitch;
        sum = vdd_add(sum, vdd_load(row, row + low));
    }
    return sum;
}

/* The same in double-double, from the anchor's `means` of the columns. The best values for the
 * anchor go to `anchor`, and what all the values give each other level is added to `out`.
 * `values` may be NULL for zeros. The low parts of an array follow all its high parts. */
FUNCTION void cells_fit(const lf_cells *c, int64_t start, int64_t stop, const double *means,
                        const double *values, double *anchor, double *out)
{
    const ptrdiff_t anchor_low = c->n_anchor * c->pitch, low = c->n_levels * c->pitch;
    for (int64_t level = start; level < stop; level++)
        for (ptrdiff_t j = 0; j < c->pitch; j += LANES) {
            const int64_t first = c->starts[level], end = c->starts[level + 1];
            const ptrdiff_t at = level * c->pitch + j;
            vdd own = vdd_load(means + at, means + at + anchor_low), sum = vdd_of(v_set(0));
            if (values) {
                for (int64_t i = first; i < end; i++) {
                    fetch_ahead(c, c->n_others, i, values + j, NULL);
                    fetch_ahead(c, c->n_others, i, values + j + low, NULL);
                    sum = vdd_add(sum, times_weight(c, i, exact_value(c, i, values + j, low)));
                }
                vdd share = {v_set(c->share_hi[level]), v_set(c->share_lo[level])};
                own = vdd_sub(own, vdd_mul(share, sum));
            }
            vdd_store(anchor + at, anchor + at + anchor_low, own);
            for (int64_t i = first; i < end; i++) {
                fetch_ahead(c, c->n_others, i, NULL, out + j);
                fetch_ahead(c, c->n_others, i, NULL, out + j + low);
                vdd fitted = values ? vdd_add(own, exact_value(c, i, values + j, low)) : own;
                fitted = times_weight(c, i, fitted);
                for (int e = 0; e < c->n_others; e++) {
                    double *total = out + c->others[i * c->n_others + e] * c->pitch + j;
                    vdd_add_to(total, total + low, fitted);
                }
            }
        }
}
