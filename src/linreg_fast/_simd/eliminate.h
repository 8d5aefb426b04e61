/* The trace of a matrix's inverse, which decides whether float64 sums will do.
 *
 * This is not left to LAPACK because it runs between passes: BLAS threads keep
 * spinning after a call and would take the cores from the pass that follows. */

/* row -= factor * source, over [from, to). The compiler vectorises this loop. */
INLINE void subtract_row(double *restrict row, double factor, const double *restrict source,
                         int from, int to)
{
    for (ptrdiff_t k = from; k < to; k++)
        row[k] -= factor * source[k];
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
            subtract_row(row, factor, source, 0, j);
            row[j] = -factor;
            if (targets)
                row[earlier] -= factor * source[i];
            else
                subtract_row(row, factor, source, i, n_columns);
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
