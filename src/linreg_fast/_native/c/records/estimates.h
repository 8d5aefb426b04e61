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

/* The first column whose squares have underflowed in a lane that is `used`, or -1. */
INLINE int first_too_small(const solver *s, vec used, vec weight)
{
    const int q = s->fit->n_features + 1;
    const vec zero = v_set(0), smallest = v_set(LF_SMALLEST_SQUARES);
    for (int j = 0; j < q; j++) {
        unsigned small = v_greater(smallest, s->centred[j * q + j].hi) & v_greater(used, zero);
        if (!small)
            continue;
        vec mean = s->mean[j].hi, size = v_mul(v_mul(weight, mean), mean);
        unsigned varies = v_greater(v_abs(lanes_product(s, s->entries, 0, j + 1).hi), zero);
        if (small & (varies | (v_greater(v_abs(mean), zero) & v_greater(smallest, size))))
            return j;
    }
    return -1;
}

/* Positive in the lanes that have enough observations for a fit. */
INLINE vec has_enough(const solver *s, vec weight)
{
    return v_min(v_sub(s->entries[LF_N_OBS], v_set(s->fit->min_nobs - 0.5)), weight);
}

/* out[row[lane] * stride] = x[lane], for the lanes that have a row. */
INLINE void scatter_lanes(vec x, double *out, const int64_t row[LANES], int stride)
{
    double lanes[LANES];
    v_store(lanes, x);
    UNROLL for (int lane = 0; lane < LANES; lane++)
        if (row[lane] >= 0)
            out[row[lane] * stride] = lanes[lane];
}

/* Solve the records in `entries`, and write the results to the given rows. Returns a vector that is
 * positive in the lanes with enough observations. */
FUNCTION vec solve_entries(solver *s, const int64_t row[LANES], const lf_estimates *out)
{
    const int p = s->fit->n_features, q = p + 1, intercept = s->fit->fit_intercept;
    const int size = s->layout.minimum, fading = s->fit->fading;
    const vec zero = v_set(0), nan = v_set(NAN);
    vdd weight = lanes_product(s, s->entries, 0, 0);
    centre_lanes(s, weight);
    vdd total = s->centred[p * q + p];
    eliminate_with_intercept(s, weight);
    if (!intercept) {
        /* The columns span a constant if adding one does not raise their rank. */
        vec with_constant = s->rank;
        eliminate_without_intercept(s, weight);
        vdd about_zero = vdd_fma(vdd_mul(weight, s->mean[p]), s->mean[p], total);
        total = vdd_where_positive(v_sub(with_constant, s->rank), about_zero, total);
    }
    vdd gap = s->resid_mean[p], ssr = s->upper[p * q + p];
    if (!intercept)
        ssr = vdd_fma(vdd_mul(s->constant, gap), gap, ssr);
    ssr = vdd_where_positive(ssr.hi, ssr, vdd_of(zero));

    vec n_obs = s->entries[LF_N_OBS], enough = has_enough(s, weight.hi);
    vec df = v_sub(n_obs, s->rank), divisor = v_where_positive(df, df, nan), varies = total.hi;
    if (fading) {
        const vec *second = s->entries + size;
        divisor = v_where_positive(df, fade_variances(s, second, weight), nan);
        /* Convert to a number of equally weighted rows, by Kish's (sum d)^2 / sum d^2. */
        df = v_mul(divisor, v_div(s->entries[LF_DISCOUNTED], second[LF_DISCOUNTED]));
        df = v_max(df, v_set(1));
        /* A target whose variation has decayed out of float64's range gives NaN, not an error. */
        varies = v_sub(varies, v_set(LF_SMALLEST_SQUARES));
        divisor = v_where_positive(varies, divisor, nan);
    } else if (*out->too_small < 0) {
        *out->too_small = first_too_small(s, enough, weight.hi);
    }
    vec sigma = v_sqrt(v_div(ssr.hi, divisor)), rsquared = v_div(vdd_sub(total, ssr).hi, total.hi);
    scatter_lanes(v_where_positive(v_min(enough, varies), rsquared, nan), out->rsquared, row, 1);
    if (out->df_resid)
        scatter_lanes(df, out->df_resid, row, 1);
    mark_known(s, enough, weight.hi);
    for (int j = !intercept; j < q; j++) {
        const vdd *minus_slopes = s->lower + p * q;
        vec value = j ? v_sub(v_sub(zero, minus_slopes[j - 1].hi), minus_slopes[j - 1].lo) : gap.hi;
        vec error = v_mul(v_sqrt(s->variance[j]), sigma);
        int at = j - !intercept, n_params = p + intercept;
        scatter_lanes(v_where_positive(s->known[j], value, nan), out->params + at, row, n_params);
        scatter_lanes(v_where_positive(s->known[j], error, nan), out->bse + at, row, n_params);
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
 * The target counts as 0, so for it this is minus the prediction. */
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

/* The predictions of the lanes' fits for the rows that are now in `entries`. They are NaN for a
 * row of a level, or a combination of levels, that the fit has no rows of. */
INLINE vec predict_entries(const solver *s, vec weight)
{
    const int p = s->fit->n_features;
    vec prediction = v_sub(v_set(0), residual_of_rows(s, p));
    for (int j = 0; j < p; j++) {
        if (!lacks_levels(s, j))
            continue;
        vec typical = v_sqrt(v_div(column_size(s, j, weight), weight));
        vec tolerance = v_mul(v_max(v_abs(s->entries[j + 1]), typical), v_set(LF_LEVEL_TOLERANCE));
        vec excess = v_sub(v_abs(residual_of_rows(s, j)), tolerance);
        excess = v_where_positive(s->kept[j], v_set(0), excess);
        prediction = v_where_positive(excess, v_set(NAN), prediction);
    }
    return prediction;
}

/* The same for LANES rows that lie one after the other. */
INLINE vec predict_lanes(solver *s, const double *rows)
{
    const vec weight = lanes_product(s, s->entries, 0, 0).hi;
    transpose(rows, 2 * s->layout.pitch, 2 * s->layout.pitch, s->entries);
    return predict_entries(s, weight);
}
