/* From records to what the user sees of each small fit: its estimates, and its forecasts. */

/* Whether column j comes from a category and is aliased in some lane, which means that the
 * lane's rows lack some of its levels. */
INLINE int lacks_levels(const solver *s, int j)
{
    return s->fit->kinds[j] != LF_NUMBERS && v_greater(s->kept[j], v_set(0)) != ALL_LANES;
}

/* A column's sum of squares about zero. An indicator counts as a column of ones, so that a rare
 * level does not look negligible. */
INLINE vec column_size(const solver *s, int j, vec weight)
{
    const int q = s->fit->n_features + 1;
    if (s->fit->kinds[j] == LF_LEVELS)
        return weight;
    return v_fma(v_mul(weight, s->mean[j].hi), s->mean[j].hi, s->centred[j * q + j].hi);
}

/* Mark the parameters, the intercept first, that the rows determine.
 *
 * Leaving out an aliased numeric column only gives a smaller model. But a category's column is
 * aliased when the rows lack the reference level. The columns that it is a combination of would
 * then be measured against another level, so their parameters are marked unknown too. */
INLINE void mark_known(solver *s, vec enough, vec weight)
{
    const int p = s->fit->n_features, q = p + 1;
    s->known[0] = enough;
    for (int j = 0; j < p; j++) {
        s->known[j + 1] = v_min(s->kept[j], enough);
        if (!lacks_levels(s, j))
            continue;
        vec least = v_mul(column_size(s, j, weight), v_set(LF_INVOLVED * LF_INVOLVED));
        least = v_where_positive(s->kept[j], v_set(INFINITY), least);
        for (int k = -1; k < j; k++) {
            vec share = k < 0 ? s->resid_mean[j].hi : s->lower[j * q + k].hi;
            vec size = v_mul(v_mul(share, k < 0 ? weight : column_size(s, k, weight)), share);
            s->known[k + 1] = v_where_positive(v_sub(size, least), v_set(0), s->known[k + 1]);
        }
    }
}

/* Report the first column whose squares have underflowed in a lane that is `used`. */
INLINE void find_too_small(const solver *s, vec used, vec weight, const int64_t row[LANES],
                           const lf_estimates *out)
{
    const int p = s->fit->n_features;
    const vec zero = v_set(0), smallest = v_set(LF_SMALLEST_SQUARES);
    for (int j = 0; j < p + s->fit->n_targets && *out->too_small < 0; j++) {
        unsigned small = v_greater(smallest, s->centred[j * (p + 1) + MIN(j, p)].hi);
        if (!(small &= v_greater(used, zero)))
            continue;
        vec mean = s->mean[j].hi, size = v_mul(v_mul(weight, mean), mean);
        unsigned varies = v_greater(v_abs(lanes_product(s, s->entries, 0, j + 1).hi), zero);
        if (small &= varies | (v_greater(v_abs(mean), zero) & v_greater(smallest, size)))
            *out->too_small = j + (j >= p) * (int)(MAX(row[__builtin_ctz(small)], 0) / out->n_rows);
    }
}

/* Positive in the lanes that have enough observations for a fit. A window that is not to be fitted
 * has minus its count. */
INLINE vec has_enough(const solver *s, vec weight)
{
    return v_min(v_sub(s->entries[LF_N_OBS], v_set(s->fit->min_nobs - 0.5)), weight);
}

/* out[row[lane]] = x[lane], for the lanes that have a row. */
INLINE void scatter_lanes(vec x, double *out, const int64_t row[LANES])
{
    double lanes[LANES];
    v_store(lanes, x);
    UNROLL for (int lane = 0; lane < LANES; lane++)
        if (row[lane] >= 0)
            out[row[lane]] = lanes[lane];
}

/* Solve the records in `entries`, and write the results of their first targets to the given rows.
 * Returns a vector that is positive in the lanes with enough observations. */
FUNCTION vec solve_entries(solver *s, const int64_t row[LANES], const lf_estimates *out)
{
    const int p = s->fit->n_features, q = p + 1, intercept = s->fit->fit_intercept;
    const int n_params = p + intercept, fading = s->fit->fading;
    const double alpha = s->fit->alpha;
    const vec zero = v_set(0), nan = v_set(NAN);
    vdd weight = lanes_product(s, s->entries, 0, 0);
    centre_lanes(s, weight);
    vec lacks_constant = zero; /* the columns span one if adding it does not raise their rank */
    if (!intercept) {
        eliminate_with_intercept(s, weight);
        lacks_constant = s->rank;
        eliminate_without_intercept(s, weight);
        lacks_constant = v_sub(lacks_constant, s->rank);
    }
    if (intercept || alpha)
        fit_lanes(s, weight);

    vec n_obs = s->entries[LF_N_OBS], enough = has_enough(s, weight.hi);
    vec df = v_sub(n_obs, s->rank), divisor = v_where_positive(df, df, nan);
    if (fading) {
        const vec *second = s->entries + s->layout.minimum;
        divisor = v_where_positive(df, fade_variances(s, second, weight), nan);
        /* Convert to a number of equally weighted rows, by Kish's (sum d)^2 / sum d^2. */
        df = v_mul(divisor, v_div(s->entries[LF_DISCOUNTED], second[LF_DISCOUNTED]));
        df = v_max(df, v_set(1));
    } else {
        find_too_small(s, enough, weight.hi, row, out);
    }
    mark_known(s, enough, weight.hi);
    for (int j = !intercept; j < q; j++) /* from here on, they are the roots */
        s->variance[j] = alpha ? nan : v_where_positive(s->known[j], v_sqrt(s->variance[j]), nan);

    for (ptrdiff_t t = p, at = 0; t < p + s->fit->n_targets; t++, at += out->n_rows) {
        const vdd *minus_slopes = s->lower + t * q, gap = s->resid_mean[t];
        vdd total = s->centred[t * q + p], ssr = s->lower[t * q + p];
        if (!intercept) {
            vdd about_zero = vdd_fma(vdd_mul(weight, s->mean[t]), s->mean[t], total);
            total = vdd_where_positive(lacks_constant, about_zero, total);
            ssr = vdd_fma(vdd_mul(s->constant, gap), gap, ssr);
        }
        for (int j = 0; alpha && j < p; j++) /* so far it holds the penalty too */
            ssr = vdd_fma(vdd_mul(vdd_of(v_set(-alpha)), minus_slopes[j]), minus_slopes[j], ssr);
        ssr = vdd_where_positive(ssr.hi, ssr, vdd_of(zero));
        vec varies = total.hi, sigma = v_sqrt(v_div(ssr.hi, divisor));
        if (fading) { /* variation that has decayed out of range gives NaN, not an error */
            varies = v_sub(varies, v_set(LF_SMALLEST_SQUARES));
            sigma = v_where_positive(varies, sigma, nan);
        }
        vec rsquared = v_div(vdd_sub(total, ssr).hi, total.hi);
        rsquared = v_where_positive(v_min(enough, varies), rsquared, nan);
        vec *const params = s->params, *const errors = s->errors;
        for (int j = !intercept, k = 0; j < q; j++, k++) {
            vec value = gap.hi;
            if (j)
                value = v_sub(v_sub(zero, minus_slopes[j - 1].hi), minus_slopes[j - 1].lo);
            params[k] = v_where_positive(s->known[j], value, nan);
            errors[k] = v_mul(s->variance[j], sigma);
        }
        const lf_estimates to = *out;
        UNROLL for (int lane = 0; lane < LANES; lane++) {
            if (row[lane] < 0)
                continue;
            const ptrdiff_t place = at + row[lane];
            to.rsquared[place] = rsquared[lane];
            to.n_obs[place] = (int64_t)fabs(n_obs[lane]);
            if (to.df_resid)
                to.df_resid[place] = df[lane];
            for (ptrdiff_t k = 0; k < n_params; k++) {
                to.params[place * n_params + k] = params[k][lane];
                to.bse[place * n_params + k] = errors[k][lane];
            }
        }
    }
    return enough;
}

/* The same for LANES records that lie `stride` apart. If weights fade, each is followed by its
 * second record. */
INLINE vec solve_lanes(solver *s, const double *records, ptrdiff_t stride, const int64_t row[LANES],
                       const lf_estimates *out)
{
    transpose(records, stride, (1 + s->fit->fading) * s->layout.minimum, s->entries);
    return solve_entries(s, row, out);
}

/* What is left of column j of the rows in `entries`, after its regression on the earlier ones.
 * A target counts as 0, so for it this is minus the prediction. */
INLINE vec residual_of_rows(const solver *s, int j)
{
    const int p = s->fit->n_features, q = p + 1, pitch = s->layout.pitch;
    vdd sum = s->fit->fit_intercept ? vdd_neg(s->resid_mean[j]) : vdd_of(v_set(0));
    for (int k = 0; k <= MIN(j, p - 1); k++) {
        vdd x = {s->entries[k + 1], s->entries[pitch + k + 1]};
        sum = k < j ? vdd_fma(s->lower[j * q + k], x, sum) : vdd_add(x, sum);
    }
    return sum.hi;
}

/* Write the predictions of the lanes' fits for the rows that are now in `entries`. They are NaN
 * where `valid` is not positive, and for a level or a combination of levels that a fit lacks. */
INLINE void forecast_entries(const solver *s, vec weight, vec valid, const int64_t row[LANES],
                             const lf_estimates *out)
{
    const int p = s->fit->n_features;
    const vec zero = v_set(0);
    for (int j = 0; j < p; j++) {
        if (!lacks_levels(s, j))
            continue;
        vec typical = v_sqrt(v_div(column_size(s, j, weight), weight));
        vec tolerance = v_mul(v_max(v_abs(s->entries[j + 1]), typical), v_set(LF_LEVEL_TOLERANCE));
        vec excess = v_sub(v_abs(residual_of_rows(s, j)), tolerance);
        valid = v_where_positive(v_where_positive(s->kept[j], zero, excess), zero, valid);
    }
    for (int t = 0; t < s->fit->n_targets; t++) {
        vec forecast = v_where_positive(valid, v_sub(zero, residual_of_rows(s, p + t)), v_set(NAN));
        scatter_lanes(forecast, out->forecast + t * out->n_rows, row);
    }
}
