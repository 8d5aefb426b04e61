/* The trace of a matrix's inverse, which decides whether float64 sums will do.
 *
 * This is not left to LAPACK because it runs between passes: BLAS threads keep
 * spinning after a call and would take the cores from the pass that follows. */

/* Rows updated together, so that each earlier row is loaded once for all of them. */
#define ROWS_TOGETHER 4

/* rows[k] -= factor[k] * source, over [from, to). */
INLINE void subtract_rows(int count, double *const rows[], const double factor[],
                          const double *source, int from, int to)
{
    for (; from + LANES <= to; from += LANES) {
        vec x = v_load(source + from);
        UNROLL for (int k = 0; k < count; k++)
            v_store(rows[k] + from, v_fma(x, v_set(-factor[k]), v_load(rows[k] + from)));
    }
    for (; from < to; from++)
        UNROLL for (int k = 0; k < count; k++)
            rows[k][from] -= factor[k] * source[from];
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
    int targets = start >= n_features;
    double *rest = matrix + (ptrdiff_t)n_features * n_columns;
    for (int i = start; i < stop; i++) {
        double *row = targets ? rest + (ptrdiff_t)(i - n_features) * (n_features + 1)
                              : matrix + (ptrdiff_t)i * n_columns;
        int earlier = MIN(i, n_features);
        for (int j = 0; j < earlier; j++) {
            const double *source = matrix + (ptrdiff_t)j * n_columns;
            double factor = source[i] / source[j];
            subtract_rows(1, &row, &factor, source, 0, j);
            row[j] = -factor;
            if (targets)
                row[earlier] -= factor * source[i];
            else
                subtract_rows(1, &row, &factor, source, i, n_columns);
        }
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
