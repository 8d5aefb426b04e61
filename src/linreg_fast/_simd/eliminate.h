/* The trace of a matrix's inverse, which decides whether float64 sums will do.
 *
 * This is not left to LAPACK because it runs between passes: BLAS threads keep
 * spinning after a call and would take the cores from the pass that follows. */

/* Earlier rows that are subtracted from a row in one sweep. */
#define PIVOTS 8

/* row -= the sum of factor[k] times row k of `sources`, over [from, to). */
INLINE void subtract_rows(double *row, int count, const double *factor, const double *sources,
                          ptrdiff_t pitch, ptrdiff_t from, ptrdiff_t to)
{
    vec minus[PIVOTS];
    UNROLL for (int k = 0; k < count; k++)
        minus[k] = v_set(-factor[k]);
    for (; from + LANES <= to; from += LANES) {
        vec sum = v_load(row + from);
        UNROLL for (int k = 0; k < count; k++)
            sum = v_fma(minus[k], v_load(sources + k * pitch + from), sum);
        v_store(row + from, sum);
    }
    for (; from < to; from++) {
        double sum = row[from];
        UNROLL for (int k = 0; k < count; k++)
            sum -= factor[k] * sources[k * pitch + from];
        row[from] = sum;
    }
}

INLINE double *row_of(double *matrix, int n_features, ptrdiff_t n_columns, int i)
{
    return matrix + MIN(i, n_features) * n_columns + MAX(i - n_features, 0) * (n_features + 1L);
}

/* Subtract rows [first, first + count) from row i. */
INLINE void apply_pivots(double *matrix, int n_features, ptrdiff_t n_columns, int i, int first,
                         int count)
{
    double *row = row_of(matrix, n_features, n_columns, i), factor[PIVOTS];
    const double *sources = matrix + first * n_columns;
    UNROLL for (int k = 0; k < count; k++) {
        const double *source = sources + k * n_columns;
        factor[k] = source[i] / source[first + k];
        for (int j = first; j < first + k; j++)
            row[j] -= factor[k] * source[j];
        row[first + k] = -factor[k];
        if (i >= n_features)
            row[n_features] -= factor[k] * source[i];
    }
    subtract_rows(row, count, factor, sources, n_columns, 0, first);
    if (i < n_features)
        subtract_rows(row, count, factor, sources, n_columns, i, n_columns);
}

/* Gaussian elimination of rows [start, stop) of a symmetric matrix, earlier rows done.
 *
 * Row i < n_features holds the matrix from column i on and zeros before it. The
 * zeros become the coefficients v of column i's residual on the earlier columns,
 * and the diagonal its squared norm d. A target's row has n_features + 1 entries,
 * zeros and then its diagonal, and is regressed on the features alone.
 *
 * Returns the features' sum of (1 + |v|^2) / d, which over all of them is the trace
 * of the inverse, or the largest such term of the targets; infinity if singular.
 * The range must not hold both features and targets. */
FUNCTION double eliminate(double *matrix, int n_features, int n_columns, int start, int stop)
{
    double result = 0;
    const int targets = start >= n_features, done = MIN(start, n_features) / PIVOTS * PIVOTS;
    for (int first = 0; first < done; first += PIVOTS) /* each stays in cache for all rows */
        for (int i = start; i < stop; i++)
            apply_pivots(matrix, n_features, n_columns, i, first, PIVOTS);
    for (int i = start; i < stop; i++) {
        const double *row = row_of(matrix, n_features, n_columns, i);
        int earlier = MIN(i, n_features);
        for (int j = done; j < earlier; j++)
            apply_pivots(matrix, n_features, n_columns, i, j, 1);
        double term = 1;
        for (int j = 0; j < earlier; j++)
            term += row[j] * row[j];
        term /= row[earlier];
        if (!(term > 0))
            return INFINITY;
        result = targets ? MAX(term, result) : result + term;
    }
    return result;
}
