/* Standard errors under weights that fade.
 *
 * A fading weight d says how much a row should count, and not how precise it is. So with
 * A = sum d w x x' and B = sum d^2 w x x', the coefficients have the variance
 * sigma^2 inv(A) B inv(A), and ssr has the mean sigma^2 (sum d - trace(inv(A) B)).
 * B is a second record about the same shift. It is turned, in double-double, into the
 * coordinates in which A is the identity, where nothing is left to cancel. */

/* B leaves the range of float64 long before A does. Under this, a variance is NaN. */
#define SMALLEST_FADED_SQUARES 1e-290

/* The divisor of ssr is a float64 difference. Under this share of sum d it has too few digits. */
#define MIN_DIVISOR_SHARE 1e-9

/* Row j of `basis` is the j-th residual column of the elimination, in terms of (1, x - shift). */
INLINE void fill_basis(solver *s, vdd weight)
{
    const int p = s->fit->n_features, q = p + 1;
    const vdd one = vdd_of(v_set(1)), share = vdd_neg(vdd_reciprocal(weight));
    vdd *shift = s->partial; /* less the mean, if there is an intercept */
    s->basis[0] = one;
    for (int j = 0; j < p; j++) {
        vdd *row = s->basis + (j + 1) * q;
        shift[j] = s->fit->fit_intercept ? vdd_mul(share, lanes_product(s, s->entries, 0, j + 1))
                                         : lanes_shift(s, j + 1);
        row[0] = shift[j];
        for (int k = 0; k < j; k++) {
            row[k + 1] = s->lower[j * q + k];
            row[0] = vdd_fma(row[k + 1], shift[k], row[0]);
        }
        row[j + 1] = one;
    }
}

/* The lower triangle of basis B basis'. */
INLINE void fill_middle(solver *s, const vec *second)
{
    const int q = s->fit->n_features + 1;
    for (int j = 0; j < q; j++) {
        const vdd *row = s->basis + j * q;
        for (int m = 0; m <= j; m++) {
            vdd sum = lanes_product(s, second, m, j);
            for (int l = 0; l < j; l++)
                sum = vdd_fma(row[l], lanes_product(s, second, MIN(l, m), MAX(l, m)), sum);
            s->partial[m] = sum;
        }
        for (int k = 0; k <= j; k++) {
            vdd sum = s->partial[k];
            for (int m = 0; m < k; m++)
                sum = vdd_fma(s->basis[k * q + m], s->partial[m], sum);
            s->middle[j * q + k] = sum.hi;
        }
    }
}

/* Replace the solver's variances, and return what ssr is to be divided by. */
FUNCTION vec fade_variances(solver *s, const vec *second, vdd weight)
{
    const int q = s->fit->n_features + 1;
    fill_basis(s, weight);
    fill_middle(s, second);
    vec divisor = s->entries[LF_DISCOUNTED];
    for (int k = 0; k < q; k++) {
        vec variance = v_set(0);
        for (int j = k; j < q; j++) {
            vec coefficient = k ? s->basis[j * q + k].hi
                                : j ? v_sub(v_set(0), s->resid_mean[j - 1].hi) : v_set(1);
            vec loading = s->loadings[j] = v_mul(coefficient, s->over_squares[j]);
            vec sum = v_mul(s->middle[j * q + j], loading);
            for (int i = k; i < j; i++)
                sum = v_fma(s->middle[j * q + i], v_add(s->loadings[i], s->loadings[i]), sum);
            variance = v_fma(sum, loading, variance);
        }
        vec own = s->middle[k * q + k];
        vec in_range = v_sub(own, v_set(SMALLEST_FADED_SQUARES));
        s->variance[k] = v_where_positive(in_range, variance, v_set(NAN));
        divisor = v_sub(divisor, v_mul(own, s->over_squares[k]));
    }
    vec resolved = v_sub(divisor, v_mul(v_set(MIN_DIVISOR_SHARE), s->entries[LF_DISCOUNTED]));
    return v_where_positive(resolved, divisor, v_set(NAN));
}
