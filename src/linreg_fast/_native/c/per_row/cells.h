/* Products with the matrix of cell weights, for several absorbed effects.
 *
 * The cells are sorted by their level of the anchor, the effect with the most levels. Given values
 * for the levels of the other effects, the best value for an anchor level is a weighted mean over
 * its own cells. So the anchor is eliminated exactly, as its cells go by. All columns are solved
 * at once, side by side in a row of `pitch` values.
 *
 * A slope is one more effect, with a multiplier for each cell. Within a level, the multipliers are
 * orthogonal to each other and to 1, so the anchor's slopes are eliminated one by one as well. */

/* How many cells ahead the rows of their levels are fetched, to hide a cache miss. */
#define CELLS_LOOKAHEAD 24

/* The cells as the loops take them. No store can change a local copy, so it stays in registers. */
typedef struct {
    const lf_cells *all;
    int n_others, exact; /* if not exact, the low parts are neither read nor written */
    ptrdiff_t pitch, low;
    const int32_t *levels[2]; /* of the first two other effects, */
    ptrdiff_t second;         /* and where the second's values start */
    const double *weight_hi, *weight_lo;
    const lf_column *multipliers; /* NULL if there are no slopes */
    int n_own;                    /* 1, and 1 for each of the anchor's slopes */
} sweep;

/* Where the values of a cell's level of effect e are. */
INLINE ptrdiff_t values_at(const sweep *s, int e, int64_t cell)
{
    if (e < 2)
        return e * s->second + s->levels[e][cell] * s->pitch;
    return (s->all->firsts[e] + ((const int32_t *)s->all->columns[e].data)[cell]) * s->pitch;
}

INLINE vdd load_row(const sweep *s, const double *row)
{
    return s->exact ? vdd_load(row, row + s->low) : vdd_of(v_load(row));
}

INLINE void store_row(const sweep *s, double *row, vdd value)
{
    if (s->exact)
        vdd_store(row, row + s->low, vdd_normal(value.hi, value.lo));
    else
        v_store(row, value.hi);
}

INLINE vdd plus(const sweep *s, vdd a, vdd b)
{
    return s->exact ? vdd_add_lazily(a, b) : vdd_of(v_add(a.hi, b.hi));
}

INLINE vdd times(const sweep *s, const double *hi, const double *lo, int64_t cell, vdd value)
{
    const vdd factor = {v_set(hi[cell]), v_set(lo[cell])};
    return s->exact ? vdd_mul(factor, value) : vdd_of(v_mul(factor.hi, value.hi));
}

INLINE vdd weighted(const sweep *s, int64_t cell, vdd value)
{
    return s->weight_hi ? times(s, s->weight_hi, s->weight_lo, cell, value) : value;
}

/* Times the cell's multiplier of effect e. The anchor's effects come after the others. */
INLINE vdd sloped(const sweep *s, int e, int64_t cell, vdd value)
{
    const lf_column *by = s->multipliers;
    if (!by || !by[2 * e].stride)
        return value;
    return times(s, (const void *)by[2 * e].data, (const void *)by[2 * e + 1].data, cell, value);
}

/* The first effect is never a slope. */
INLINE vdd cell_value(const sweep *s, int64_t cell, const double *values)
{
    vdd sum = load_row(s, values + values_at(s, 0, cell));
    for (int e = 1; e < s->n_others; e++)
        sum = plus(s, sum, sloped(s, e, cell, load_row(s, values + values_at(s, e, cell))));
    return sum;
}

FUNCTION void fetch_cells(const sweep *s, int64_t first, int64_t end, const double *rows)
{
    for (int64_t i = first + CELLS_LOOKAHEAD; i < MIN(end + CELLS_LOOKAHEAD, s->all->n_cells); i++)
        for (int e = 0; e < s->n_others; e++)
            for (ptrdiff_t j = 0; j < s->pitch; j += LINE_ROWS) {
                __builtin_prefetch(rows + values_at(s, e, i) + j);
                __builtin_prefetch(rows + values_at(s, e, i) + j + s->exact * s->low);
            }
}

/* How many anchor levels from this one on have the same cells, as all do in a balanced panel. */
INLINE int64_t count_alike(const sweep *s, int64_t level, int64_t stop)
{
    const lf_cells *c = s->all;
    const int64_t first = c->starts[level], size = c->starts[level + 1] - first;
    const int n_pairs = c->weighted + (s->multipliers ? s->n_others + s->n_own : 0);
    for (int64_t count = 1, at = first + size;; count++, at += size) {
        int alike = level + count < stop && size && c->starts[level + count + 1] - at == size &&
                    values_at(s, s->n_others - 1, first) == values_at(s, s->n_others - 1, at);
        for (int k = 0; alike && k < s->n_others + 2 * n_pairs; k++) {
            const lf_column *own = c->columns + k;
            alike = !memcmp(own->data + first * own->stride, own->data + at * own->stride,
                            (size_t)(size * own->stride));
        }
        if (!alike)
            return count;
    }
}

/* Add `own` plus the cell's `values`, `count` times, to its level of each other effect.
 * A worker's cells mostly have one firm. So the sum for the last effect waits in a register until
 * another level comes, rather than for the store of the cell before. */
INLINE void add_cells(const sweep *s, int64_t first, int64_t end, const vdd *own,
                      const double *values, int64_t count, double *out)
{
    const int last = s->n_others - 1;
    double *held = out + values_at(s, last, first);
    vdd sum = load_row(s, held);
    for (int64_t i = first; i < end; i++) {
        vdd fitted = values ? plus(s, own[0], cell_value(s, i, values)) : own[0];
        for (int t = 1; t < s->n_own; t++)
            fitted = plus(s, fitted, sloped(s, s->n_others + t, i, own[t]));
        fitted = weighted(s, i, fitted);
        if (count > 1)
            fitted = vdd_mul(vdd_of(v_set((double)count)), vdd_normal(fitted.hi, fitted.lo));
        for (int e = 0; e < last; e++) {
            double *row = out + values_at(s, e, i);
            store_row(s, row, plus(s, load_row(s, row), sloped(s, e, i, fitted)));
        }
        if (held != out + values_at(s, last, i)) {
            store_row(s, held, sum);
            sum = load_row(s, held = out + values_at(s, last, i));
        }
        sum = plus(s, sum, sloped(s, last, i, fitted));
    }
    store_row(s, held, sum);
}

/* The best value of the anchor's t-th effect, on average over `count` levels that are alike. */
INLINE vdd best_value(const sweep *s, int t, int64_t level, int64_t count, ptrdiff_t j,
                      lf_rows means, const double *values, lf_rows anchor)
{
    const lf_cells *c = s->all;
    const int64_t first = c->starts[level], end = c->starts[level + 1];
    const int64_t row = t * c->n_anchor + level;
    const double *weight = c->anchor_weights.values + row * c->anchor_weights.pitch;
    vdd sum = vdd_of(v_set(0)), own = sum;
    for (int64_t i = first; values && i < end; i++) {
        const vdd value = weighted(s, i, cell_value(s, i, values + j));
        sum = plus(s, sum, t ? sloped(s, s->n_others + t, i, value) : value);
    }
    if (!s->exact)
        return vdd_of(v_mul(sum.hi, v_set(-1 / weight[0])));
    if (values) {
        const vdd total = {v_set(weight[0]), v_set(weight[c->anchor_weights.low])};
        sum = vdd_mul(vdd_reciprocal(total), vdd_normal(sum.hi, sum.lo));
    }
    for (ptrdiff_t k = 0, at = row * s->pitch + j; k < count; k++, at += s->pitch) {
        vdd best = vdd_load(means.values + at, means.values + at + means.low);
        if (values) {
            best = vdd_sub(best, sum);
            vdd_store(anchor.values + at, anchor.values + at + anchor.low, best);
        }
        own = k ? vdd_add(own, best) : best;
    }
    return count > 1 ? vdd_mul(vdd_reciprocal(vdd_of(v_set((double)count))), own) : own;
}

INLINE void sweep_levels(const lf_cells *c, int exact, int n_others, ptrdiff_t pitch,
                         int has_slopes, int64_t start, int64_t stop, lf_rows means,
                         const double *values, lf_rows anchor, double *out)
{
    const lf_column *columns = c->columns, *weights = columns + n_others;
    const sweep s = {c, n_others, exact, pitch, c->n_levels * pitch,
                     {(const void *)columns[0].data, (const void *)columns[n_others > 1].data},
                     c->firsts[1] * pitch, c->weighted ? (const void *)weights[0].data : NULL,
                     c->weighted ? (const void *)weights[1].data : NULL,
                     has_slopes ? weights + 2 * c->weighted : NULL, has_slopes ? c->n_own : 1};
    const sweep fetching = s;
    for (int64_t level = start, count; level < stop; level += count) {
        count = count_alike(&s, level, stop);
        const int64_t first = c->starts[level], end = c->starts[level + 1];
        for (int k = !values; k < 2 && 8 * s.low > LF_CACHED_BYTES; k++)
            fetch_cells(&fetching, first, end, k ? out : values);
        for (ptrdiff_t j = 0; j < pitch && first < end; j += LANES) {
            vdd own[1 + LF_MAX_SLOPES];
            own[0] = best_value(&s, 0, level, count, j, means, values, anchor);
            for (int t = 1; t < s.n_own; t++)
                own[t] = best_value(&s, t, level, count, j, means, values, anchor);
            if (count > 1)
                add_cells(&s, first, end, own, values ? values + j : NULL, count, out + j);
            else if (values)
                add_cells(&s, first, end, own, values + j, 1, out + j);
            else
                add_cells(&s, first, end, own, NULL, 1, out + j);
        }
    }
}

/* Constants let the compiler drop the inner loops and the multiplications of places. */
INLINE void sweep_by_width(const lf_cells *c, int exact, int n, int few, int64_t start,
                           int64_t stop, lf_rows means, const double *values, lf_rows anchor,
                           double *out)
{
    if (c->has_slopes)
        sweep_levels(c, exact, n, c->pitch, 1, start, stop, means, values, anchor, out);
    else if (few && c->pitch == 8)
        sweep_levels(c, exact, n, 8, 0, start, stop, means, values, anchor, out);
    else
        sweep_levels(c, exact, n, c->pitch, 0, start, stop, means, values, anchor, out);
}

INLINE void sweep_by_count(const lf_cells *c, int exact, int64_t start, int64_t stop, lf_rows means,
                           const double *values, lf_rows anchor, double *out)
{
    if (c->n_others == 1)
        sweep_by_width(c, exact, 1, 1, start, stop, means, values, anchor, out);
    else if (c->n_others == 2)
        sweep_by_width(c, exact, 2, 1, start, stop, means, values, anchor, out);
    else if (c->n_others > 2)
        sweep_by_width(c, exact, c->n_others, 0, start, stop, means, values, anchor, out);
}

/* For the anchor levels start:stop, find the best values given the others' `values`, and add to
 * `out` what all the values then give each other level.
 *
 * With the anchor's `means` of the columns this is in double-double. The best values then go to
 * `anchor`, and `values` may be NULL for zeros. With no means it is S times `values` in float64,
 * where S is the matrix that is left once the anchor is eliminated. */
FUNCTION void sweep_cells(const lf_cells *c, int64_t start, int64_t stop, lf_rows means,
                          const double *values, lf_rows anchor, double *out)
{
    if (means.values)
        sweep_by_count(c, 1, start, stop, means, values, anchor, out);
    else
        sweep_by_count(c, 0, start, stop, means, values, anchor, out);
}
