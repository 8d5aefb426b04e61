/* Products with the matrix of cell weights, for several absorbed effects.
 *
 * The cells are sorted by their level of the anchor, the effect with the most levels. Given values
 * for the levels of the other effects, the best value for an anchor level is a weighted mean over
 * its own cells. So the anchor is eliminated exactly, as its cells go by. All columns are solved
 * at once, side by side in a row of `pitch` values. */

/* How many cells ahead the rows of their levels are fetched, to hide a cache miss. */
#define CELLS_LOOKAHEAD 24

/* The values of this many levels stay in cache by themselves. */
#define CACHED_LEVELS 2048

INLINE void fetch_ahead(const lf_cells *c, int n_others, int64_t cell, const double *values,
                        double *out)
{
    if (c->n_levels <= CACHED_LEVELS)
        return;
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
FUNCTION void cells_multiply(const lf_cells *cells, int64_t start, int64_t stop,
                             const double *values, double *out)
{
    const lf_cells copy = *cells, *c = &copy; /* no store can change it, so it stays in registers */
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

INLINE vdd exact_value(const int32_t *levels, int n_others, const double *values, ptrdiff_t pitch,
                       ptrdiff_t low)
{
    const double *row = values + levels[0] * pitch;
    vdd sum = vdd_load(row, row + low);
    for (int e = 1; e < n_others; e++) {
        row = values + levels[e] * pitch;
        sum = vdd_add(sum, vdd_load(row, row + low));
    }
    return sum;
}

INLINE vdd fit_level(const lf_cells *c, int n_others, int64_t level, vdd own, const double *values,
                     double *out)
{
    const int64_t first = c->starts[level], end = c->starts[level + 1];
    const ptrdiff_t pitch = c->pitch, low = c->n_levels * pitch;
    if (values) {
        vdd sum = vdd_of(v_set(0)), share = {v_set(c->share_hi[level]), v_set(c->share_lo[level])};
        for (int64_t i = first; i < end; i++) {
            fetch_ahead(c, n_others, i, values, NULL);
            fetch_ahead(c, n_others, i, values + low, NULL);
            vdd value = exact_value(c->others + i * n_others, n_others, values, pitch, low);
            sum = vdd_add(sum, times_weight(c, i, value));
        }
        own = vdd_sub(own, vdd_mul(share, sum));
    }
    for (int64_t i = first; i < end; i++) {
        const int32_t *levels = c->others + i * n_others;
        fetch_ahead(c, n_others, i, NULL, out);
        fetch_ahead(c, n_others, i, NULL, out + low);
        vdd fitted = values ? vdd_add(own, exact_value(levels, n_others, values, pitch, low)) : own;
        fitted = times_weight(c, i, fitted);
        for (int e = 0; e < n_others; e++)
            vdd_add_to(out + levels[e] * pitch, out + levels[e] * pitch + low, fitted);
    }
    return own;
}

/* The same in double-double, from the anchor's `means` of the columns. The best values for the
 * anchor go to `anchor`, and what all the values give each other level is added to `out`.
 * `values` may be NULL for zeros. The low parts of an array follow all its high parts. */
FUNCTION void cells_fit(const lf_cells *cells, int64_t start, int64_t stop, const double *means,
                        const double *values, double *anchor, double *out)
{
    const lf_cells c = *cells;
    const ptrdiff_t low = c.n_anchor * c.pitch;
    for (int64_t level = start; level < stop; level++)
        for (ptrdiff_t j = 0, at = level * c.pitch; j < c.pitch; j += LANES, at += LANES) {
            const double *given = values ? values + j : NULL;
            vdd own = vdd_load(means + at, means + at + low);
            own = c.n_others == 1   ? fit_level(&c, 1, level, own, given, out + j)
                  : c.n_others == 2 ? fit_level(&c, 2, level, own, given, out + j)
                                    : fit_level(&c, c.n_others, level, own, given, out + j);
            vdd_store(anchor + at, anchor + at + low, own);
        }
}
