/* What slopes achieve on sums, in double-double, and their refinement against those sums.
 *
 * Each lane has a vector of slopes of its own. So one sweep of X'X serves as many targets. */

/* The squared share of the fitted values that refinement may leave: 28 digits. */
#define LEFT_UNREFINED 1e-56

/* Entry j of the vectors from `first` on. The lanes past the last vector repeat it. */
INLINE vdd gather(const double *hi, const double *lo, ptrdiff_t pitch, int first, int count)
{
    if (pitch == 1 && first + 3 * LANES <= count) {
        __builtin_prefetch(hi + first + 2 * LANES, 0, 3);
        __builtin_prefetch(lo + first + 2 * LANES, 0, 3);
        return vdd_load(hi + first, lo + first);
    }
    double high[LANES], low[LANES];
    UNROLL for (int lane = 0; lane < LANES; lane++) {
        high[lane] = hi[MIN(first + lane, count - 1) * pitch];
        low[lane] = lo[MIN(first + lane, count - 1) * pitch];
    }
    return vdd_load(high, low);
}

INLINE void scatter(double *out, ptrdiff_t pitch, int first, int count, vec x)
{
    double lanes[LANES];
    v_store(lanes, x);
    for (int lane = 0; lane < MIN(count - first, LANES); lane++)
        out[(first + lane) * pitch] = lanes[lane];
}

INLINE vdd vdd_set(double hi, double lo) { return (vdd){v_set(hi), v_set(lo)}; }

/* The products of column i with each vector's y. */
INLINE vdd with_y(const lf_sums *s, const lf_slopes *of, int first, int i)
{
    const ptrdiff_t at = (ptrdiff_t)i * s->n_columns + of->first_column;
    if (of->first_column < 0)
        return vdd_set(0, 0);
    return gather(s->hi + at, s->lo + at, 1, first, of->count);
}

/* out = X'y - X'X coef, on centred columns. The slopes from `n_used` on are zero. */
FUNCTION void centred_gradient(const lf_sums *s, const lf_slopes *of, int first, int n_used,
                               const vdd *coef, vdd *out)
{
    const int p = s->n_features;
    for (int i = 0; i < p; i++)
        out[i] = with_y(s, of, first, i);
    for (int i = 0; i < n_used; i++) {
        const double *hi = s->hi + (ptrdiff_t)i * s->n_columns, *lo = s->lo + (hi - s->hi);
        const vdd minus_slope = vdd_neg(coef[i]);
        vdd own[2] = {vdd_mul(vdd_set(hi[i], lo[i]), coef[i]), vdd_set(0, 0)};
        for (int j = i + 1; j < p; j++) {
            const vdd product = vdd_set(hi[j], lo[j]), other = own[1];
            out[j] = vdd_fma(product, minus_slope, out[j]);
            if (j < n_used) { /* two sums take turns, so that neither waits for its last step */
                own[1] = vdd_fma(product, coef[j], own[0]);
                own[0] = other;
            }
        }
        out[i] = vdd_sub(out[i], vdd_add(own[0], own[1]));
    }
}

INLINE vdd mean_of(const lf_sums *s, const lf_slopes *of, int j)
{
    return vdd_set(of->means[j], of->means[s->n_columns + j]);
}

/* coef += M'M gradient, in float64. Returns the squares that this adds to the fitted values. */
INLINE vec step_slopes(int p, const double *matrix, const vdd *gradient, vec *change, vdd *coef)
{
    vec squares = v_set(0);
    for (int i = 0; i < p; i++, matrix += p) {
        vec even = v_set(0), odd = v_set(0);
        change[i] = v_set(0);
        for (int j = 0; j <= i; j += 2) {
            even = v_fma(v_set(matrix[j]), gradient[j].hi, even);
            odd = j < i ? v_fma(v_set(matrix[j + 1]), gradient[j + 1].hi, odd) : odd;
        }
        const vec along = v_add(even, odd);
        squares = v_fma(along, along, squares);
        for (int j = 0; j <= i; j++)
            change[j] = v_fma(v_set(matrix[j]), along, change[j]);
    }
    for (int i = 0; i < p; i++)
        coef[i] = vdd_add(coef[i], vdd_of(change[i]));
    return squares;
}

INLINE void try_lanes(vdd *coef, const lf_sums *s, const lf_slopes *of, int first)
{
    const int p = s->n_features, count = of->count, y = of->first_column;
    const ptrdiff_t low = (ptrdiff_t)count * p;
    const vdd zero = vdd_set(0, 0), weight = vdd_set(s->weight.hi, s->weight.lo);
    const vdd y_mean =
        y < 0 ? zero : gather(of->means + y, of->means + s->n_columns + y, 1, first, count);
    vdd *gradient = coef + p, gap = zero, explained = zero;
    vec whole = v_set(0), rate = v_set(1);
    int n_used = 0;
    for (int j = 0; j < p; j++) {
        coef[j] = of->n_steps ? zero : gather(of->coef + j, of->coef + low + j, p, first, count);
        n_used = v_greater(v_set(0x1p-1074), v_abs(coef[j].hi)) == ALL_LANES ? n_used : j + 1;
    }
    for (int step = 0; step == 0 || step < of->n_steps; step++, n_used = p) {
        centred_gradient(s, of, first, n_used, coef, gradient);
        gap = y_mean;
        for (int j = 0; j < n_used && (of->squares || !of->fit_intercept); j++)
            gap = vdd_sub(gap, vdd_mul(mean_of(s, of, j), coef[j]));
        /* On centred columns, the slopes lower y's squares by 2 coef'X'y - coef'X'X coef. */
        for (int j = 0; j < n_used && of->squares; j++)
            explained = vdd_fma(coef[j], vdd_add(gradient[j], with_y(s, of, first, j)), explained);
        for (int j = 0; j < p && !of->fit_intercept; j++)
            gradient[j] = vdd_fma(vdd_mul(weight, gap), mean_of(s, of, j), gradient[j]);
        if (!of->n_steps)
            break;
        /* Each step is as much smaller than the last as the second is than the first. */
        const vec squares = step_slopes(p, of->whiten, gradient, (vec *)(gradient + p), coef);
        whole = step ? whole : squares;
        rate = step == 1 ? v_div(squares, whole) : rate;
        if (!v_greater(v_mul(v_div(squares, whole), rate), v_set(LEFT_UNREFINED)))
            break;
    }
    double *out = of->n_steps ? of->coef : of->gradient;
    for (int j = 0; out && j < p; j++) {
        scatter(out + j, p, first, count, (of->n_steps ? coef : gradient)[j].hi);
        scatter(out + low + j, p, first, count, (of->n_steps ? coef : gradient)[j].lo);
    }
    if (!of->squares)
        return;
    if (of->fit_intercept) {
        scatter(of->intercept, 1, first, count, gap.hi);
        scatter(of->intercept + count, 1, first, count, gap.lo);
    } else {
        explained = vdd_sub(explained, vdd_mul(vdd_mul(weight, gap), gap));
    }
    const vec ssr = vdd_sub(with_y(s, of, first, p), explained).hi;
    scatter(of->squares, 1, first, count, v_max(v_set(0), ssr));
    scatter(of->squares + count, 1, first, count, explained.hi);
    explained = vdd_fma(vdd_mul(weight, y_mean), y_mean, explained);
    scatter(of->squares + 2 * count, 1, first, count, explained.hi);
}

/* `scratch` starts on a cache line. */
FUNCTION void try_slopes(double *scratch, const lf_sums *s, const lf_slopes *of, int start,
                         int stop)
{
    for (; start < stop; start += LANES)
        try_lanes((vdd *)scratch, s, of, start);
}
