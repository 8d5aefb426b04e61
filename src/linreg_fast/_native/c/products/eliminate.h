/* The trace of a matrix's inverse, which decides whether float64 sums will do.
 *
 * This is not left to LAPACK because it runs between passes: BLAS threads keep
 * spinning after a call and would take the cores from the pass that follows.
 *
 * Gaussian elimination turns each row into the coefficients v of its column's
 * residual on the earlier features, and its diagonal into that residual's squared
 * norm d. lf_elimination has the layout. */

/* Pivot rows that are subtracted in one sweep, and the columns that it covers. More mean fewer
 * sweeps, but together they must stay in the first-level cache for all the rows of a call. */
#define PIVOTS LF_GAP
#define PIVOT_COLUMNS 256

/* row += the sum of factor[k] times row k of `sources`, over whole cache lines. */
INLINE void add_rows(double *row, int count, const double *factor, const double *sources,
                     ptrdiff_t pitch, ptrdiff_t from, ptrdiff_t to)
{
    vec by[PIVOTS];
    UNROLL for (int k = 0; k < count; k++)
        by[k] = v_set(factor[k]);
    for (; from < to; from += LANES) {
        vec sum = v_load(row + from);
        UNROLL for (int k = 0; k < count; k++)
            sum = v_fma(by[k], v_load(sources + k * pitch + from), sum);
        v_store(row + from, sum);
    }
}

/* Subtract the finished rows [first, first + count) from rows [start, stop). */
INLINE void apply_pivots(const lf_elimination *e, int first, int count, int start, int stop)
{
    const double *sources = lf_row_of(e, first);
    const ptrdiff_t pitch = e->pitch, left_end = ROUND_UP(first + count, LF_GAP);
    const int targets = start >= e->n_features;
    double factors[LF_ELIMINATED_ROWS][PIVOTS];
    for (int k = 0; k < count; k++) {
        const double *right = sources + k * pitch + LF_GAP, share = -1 / right[first + k];
        for (int i = start; i < stop; i++) {
            factors[i - start][k] = share * right[i];
            if (targets)
                *lf_diagonal_of(e, i) += share * right[i] * right[i];
        }
    }
    for (ptrdiff_t from = 0; from < (targets ? left_end : pitch); from += PIVOT_COLUMNS)
        for (int i = start; i < stop; i++) {
            double *row = lf_row_of(e, i);
            const ptrdiff_t to = from + PIVOT_COLUMNS, right = i / LF_GAP * LF_GAP + LF_GAP;
            add_rows(row, count, factors[i - start], sources, pitch, from, MIN(to, left_end));
            if (!targets)
                add_rows(row, count, factors[i - start], sources, pitch, MAX(from, right),
                         MIN(to, pitch));
        }
}

/* Eliminate rows [start, stop), all features or all targets, given that earlier rows are done.
 *
 * Returns the features' sum of (1 + |v|^2) / d, which over all of them is the trace
 * of the inverse, or the largest such term of the targets; infinity if singular. */
FUNCTION double eliminate(const lf_elimination *e, int start, int stop)
{
    const int p = e->n_features;
    int done = 0;
    for (; done + PIVOTS <= MIN(start, p); done += PIVOTS)
        apply_pivots(e, done, PIVOTS, start, stop);
    double result = 0;
    for (int i = start; i < stop; i++) {
        if (done + PIVOTS <= MIN(i, p)) {
            apply_pivots(e, done, PIVOTS, i, stop);
            done += PIVOTS;
        }
        for (int j = done; j < MIN(i, p); j++)
            apply_pivots(e, j, 1, i, i + 1);
        double *row = lf_row_of(e, i);
        vec squares = v_set(0);
        for (int j = 0; j < MIN(i, p); j += LANES)
            squares = v_fma(v_load(row + j), v_load(row + j), squares);
        double term = (1 + v_total(squares)) / *lf_diagonal_of(e, i);
        if (!(term > 0))
            return INFINITY;
        if (i < p)
            row[i] = 1;
        result = i < p ? result + term : MAX(term, result);
    }
    return result;
}
