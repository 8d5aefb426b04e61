/* Least squares for many records, one in each lane, in double-double.
 *
 * This is the elimination and the rule for aliased columns of _linalg.factor, with
 * its branches turned into masks, so a group or window gets the answer that a fit
 * of its own rows would. */

typedef struct {
    const lf_small_fit *fit;
    lf_record layout;
    vec *entries;       /* the records, transposed */
    vdd *centred, *mean; /* of the features and y; the upper triangle, in rows of n_features + 1 */
    vdd *upper, *lower, *own_mean;
    vec *limits; /* three for each feature */
    vec *variance, *kept;
    vec intercept_variance, rank;
    vdd constant; /* the residual sum of squares of a constant, without an intercept */
} solver;

INLINE void solver_carve(solver *s, const lf_small_fit *fit, arena *memory)
{
    size_t q = (size_t)fit->n_features + 1;
    s->fit = fit;
    s->layout = lf_record_of(fit->n_features);
    s->entries = take(memory, (size_t)s->layout.minimum, sizeof(vec));
    s->centred = take(memory, q * q, sizeof(vdd));
    s->upper = take(memory, q * q, sizeof(vdd));
    s->lower = take(memory, q * q, sizeof(vdd));
    s->mean = take(memory, q, sizeof(vdd));
    s->own_mean = take(memory, q, sizeof(vdd));
    s->limits = take(memory, 3 * q, sizeof(vec));
    s->variance = take(memory, q, sizeof(vec));
    s->kept = take(memory, q, sizeof(vec));
}

INLINE void transpose(const double *records, ptrdiff_t stride, int count, vec *out)
{
    for (int k = 0; k < count; k += 4)
        v_load_rows((const char *)(records + k), stride * (ptrdiff_t)sizeof(double), 0, out + k);
}

INLINE vdd lanes_product(const solver *s, int i, int j)
{
    int at = lf_record_index(&s->layout, i, j);
    return (vdd){s->entries[s->layout.hi + at], s->entries[s->layout.lo + at]};
}

INLINE void centre_lanes(solver *s, vdd weight)
{
    int p = s->fit->n_features, q = p + 1;
    vdd share = vdd_neg(vdd_reciprocal(weight));
    for (int j = 0; j < q; j++) {
        vdd offset = vdd_mul(share, lanes_product(s, 0, j + 1)); /* negated */
        vdd shift = {s->entries[s->layout.shift_hi + j + 1],
                     s->entries[s->layout.shift_lo + j + 1]};
        s->mean[j] = vdd_sub(shift, offset);
        for (int i = 0; i <= j; i++)
            s->centred[i * q + j] =
                vdd_fma(lanes_product(s, 0, i + 1), offset, lanes_product(s, i + 1, j + 1));
    }
    for (int j = 0; j < p; j++) { /* the squares of _linalg.alias_limits */
        vec spread = s->centred[j * q + j].hi, mean = s->mean[j].hi;
        vec size = v_fma(v_mul(weight.hi, mean), mean, spread);
        double roundoff = s->fit->roundoff[j];
        s->limits[3 * j] = v_mul(spread, v_set(1e-26));
        s->limits[3 * j + 1] = v_mul(size, v_set(64 * roundoff * roundoff));
        vec varies = v_sub(spread, v_mul(size, v_set(4 * roundoff * roundoff)));
        vec negligible = v_set(roundoff > 0x1p-53 ? 1e-6 : 1e-18);
        s->limits[3 * j + 2] = v_mul(spread, v_where_positive(varies, negligible, v_set(4)));
    }
}

/* Positive in the lanes where column j, whose residual has the squared norm d, is kept. */
INLINE vec is_kept(const solver *s, int j, const vdd *v, vec d)
{
    vec norms[3];
    UNROLL for (int n = 0; n < 3; n++)
        norms[n] = s->limits[3 * j + n];
    for (int k = 0; k < j; k++)
        UNROLL for (int n = 0; n < 3; n++)
            norms[n] = v_fma(v_mul(v[k].hi, s->limits[3 * k + n]), v[k].hi, norms[n]);
    /* The floor is for a column whose last variation has decayed to the edge of float64. */
    return v_sub(d, v_max(v_max(norms[0], v_min(norms[1], norms[2])), v_set(1e-280)));
}

INLINE void eliminate_lanes(solver *s, int intercept, vdd weight)
{
    const int p = s->fit->n_features, q = p + 1;
    const vdd zero = vdd_of(v_set(0));
    vdd *m = s->own_mean, t = weight;
    for (int i = 0; i < q; i++) {
        m[i] = s->mean[i];
        for (int k = i; k < q; k++)
            s->upper[i * q + k] = s->centred[i * q + k];
    }
    s->rank = v_set(intercept);
    s->intercept_variance = v_div(v_set(1), weight.hi);
    for (int j = 0; j < p; j++) {
        const vdd *source = s->upper + j * q, *v = s->lower + j * q;
        vdd c = source[j], d = c, tm = zero;
        vec varies = c.hi;
        if (!intercept) {
            varies = v_sub(v_abs(c.hi), v_mul(v_set(1e-29), s->centred[j * q + j].hi));
            c = vdd_where_positive(varies, c, zero);
            tm = vdd_mul(t, m[j]);
            d = vdd_fma(tm, m[j], c);
        }
        vec kept = s->kept[j] = is_kept(s, j, v, d.hi);
        vdd over_d = vdd_where_positive(kept, vdd_reciprocal(d), zero), over_c = over_d;
        if (!intercept) {
            over_c = vdd_where_positive(v_min(kept, varies), vdd_reciprocal(c), zero);
            t = vdd_where_positive(kept, vdd_mul(t, vdd_mul(c, over_d)), t);
        }
        vdd minus_over_c = vdd_neg(over_c);
        for (int i = j + 1; i < q; i++) {
            vdd step = vdd_mul(source[i], minus_over_c), full = step;
            if (!intercept) {
                vdd shared = vdd_where_positive(varies, source[i], zero);
                full = vdd_mul(vdd_fma(tm, m[i], shared), vdd_neg(over_d));
            }
            vdd *coefficients = s->lower + i * q, *row = s->upper + i * q;
            for (int k = 0; k < j; k++)
                coefficients[k] = vdd_fma(full, v[k], coefficients[k]);
            coefficients[j] = full;
            m[i] = vdd_fma(step, m[j], m[i]);
            for (int k = i; k < q; k++)
                row[k] = vdd_fma(step, source[k], row[k]);
        }
        for (int k = 0; k < j; k++)
            s->variance[k] = v_fma(v_mul(v[k].hi, over_d.hi), v[k].hi, s->variance[k]);
        s->variance[j] = over_d.hi;
        s->intercept_variance = v_fma(v_mul(m[j].hi, over_d.hi), m[j].hi, s->intercept_variance);
        s->rank = v_add(s->rank, v_where_positive(kept, v_set(1), v_set(0)));
    }
    s->constant = intercept ? zero : t;
}

FUNCTION void eliminate_with_intercept(solver *s, vdd weight) { eliminate_lanes(s, 1, weight); }
FUNCTION void eliminate_without_intercept(solver *s, vdd weight) { eliminate_lanes(s, 0, weight); }

/* out[row[lane] * stride] = x[lane], for the lanes that have a row. */
INLINE void scatter_lanes(vec x, double *out, const int64_t row[LANES], int stride)
{
    double lanes[LANES];
    v_store(lanes, x);
    UNROLL for (int lane = 0; lane < LANES; lane++)
        if (row[lane] >= 0)
            out[row[lane] * stride] = lanes[lane];
}

/* Solve LANES records that lie `stride` apart, and write the results to the given rows.
 * Returns a vector that is positive in the lanes with enough observations. */
FUNCTION vec solve_lanes(solver *s, const double *records, ptrdiff_t stride,
                         const int64_t row[LANES], const lf_estimates *out)
{
    const int p = s->fit->n_features, q = p + 1, intercept = s->fit->fit_intercept;
    const vec zero = v_set(0), nan = v_set(NAN);
    transpose(records, stride, s->layout.minimum, s->entries);
    vdd weight = lanes_product(s, 0, 0);
    centre_lanes(s, weight);
    vdd total = s->centred[p * q + p];
    if (intercept) {
        eliminate_with_intercept(s, weight);
    } else {
        /* The columns span a constant if adding one does not raise their rank. */
        eliminate_with_intercept(s, weight);
        vec with_constant = s->rank;
        eliminate_without_intercept(s, weight);
        vdd about_zero = vdd_fma(vdd_mul(weight, s->mean[p]), s->mean[p], total);
        total = vdd_where_positive(v_sub(with_constant, s->rank), about_zero, total);
    }
    vdd gap = s->own_mean[p], ssr = s->upper[p * q + p];
    if (!intercept)
        ssr = vdd_fma(vdd_mul(s->constant, gap), gap, ssr);
    ssr = vdd_where_positive(ssr.hi, ssr, vdd_of(zero));

    vec n_obs = s->entries[LF_N_OBS];
    vec enough = v_min(v_sub(n_obs, v_set(s->fit->min_nobs - 0.5)), weight.hi);
    vec df = v_sub(out->df_resid ? s->entries[LF_DISCOUNTED] : n_obs, s->rank);
    vec sigma = v_where_positive(v_min(enough, df), v_sqrt(v_div(ssr.hi, df)), nan);
    vec rsquared = v_div(vdd_sub(total, ssr).hi, total.hi);
    scatter_lanes(v_where_positive(v_min(enough, total.hi), rsquared, nan), out->rsquared, row, 1);
    if (out->df_resid)
        scatter_lanes(df, out->df_resid, row, 1);
    const int n_params = p + intercept;
    if (intercept) {
        scatter_lanes(v_where_positive(enough, gap.hi, nan), out->params, row, n_params);
        scatter_lanes(v_mul(v_sqrt(s->intercept_variance), sigma), out->bse, row, n_params);
    }
    for (int j = 0; j < p; j++) {
        vec known = v_min(s->kept[j], enough);
        vec slope = v_sub(v_sub(zero, s->lower[p * q + j].hi), s->lower[p * q + j].lo);
        vec error = v_mul(v_sqrt(s->variance[j]), sigma);
        int at = intercept + j;
        scatter_lanes(v_where_positive(known, slope, nan), out->params + at, row, n_params);
        scatter_lanes(v_where_positive(known, error, nan), out->bse + at, row, n_params);
    }
    return enough;
}

/* The predictions of the lanes' fits for LANES rows, which lie one after the other. */
INLINE vec predict_lanes(solver *s, const double *rows)
{
    const int p = s->fit->n_features, q = p + 1, pitch = s->layout.pitch;
    transpose(rows, 2 * pitch, 2 * pitch, s->entries);
    vdd minus = s->fit->fit_intercept ? vdd_neg(s->own_mean[p]) : vdd_of(v_set(0));
    for (int j = 0; j < p; j++) {
        vdd x = {s->entries[j + 1], s->entries[pitch + j + 1]};
        minus = vdd_fma(s->lower[p * q + j], x, minus);
    }
    return v_sub(v_set(0), minus.hi);
}
