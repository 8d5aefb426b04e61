/* Least squares for many records, one in each lane, in double-double.
 *
 * This is the elimination and the rule for aliased columns of `eliminate` in factors.pyx, with its
 * branches turned into masks, so a group or window gets the answer that a fit of its own rows
 * would. That function explains the names c, d, m and t. */

/* A residual's squares under this have decayed to the edge of float64: the column is aliased. */
#define SMALLEST_PIVOT 1e-280

typedef struct {
    const lf_small_fit *fit;
    lf_record layout;
    vec *entries; /* the records, transposed */
    /* The features and then the targets each have a mean, and rows of n_features + 1 in the next
     * two. A row has the column's products with the earlier features, and then its own squares. */
    vdd *mean, *centred;
    vdd *lower; /* the same, once eliminated: the coefficients of its residual, and its squares */
    vdd *resid_mean; /* the mean of that residual */
    vdd *pivot;      /* what remains of each column's product with the one being eliminated */
    vec *limits; /* three for each feature: those of `alias_limits` in factors.pyx, squared */
    vec *kept;   /* positive for a feature that is not aliased */
    vec rank;
    vdd constant; /* the residual sum of squares of a constant, without an intercept */
    /* For the intercept and then each feature: */
    vec *over_squares; /* one over the squares of its residual; 0 if it is left out */
    vec *variance, *known, *params, *errors;
    /* For fading.h: */
    vdd *basis, *partial;
    vec *middle, *loadings;
} solver;

INLINE void solver_carve(solver *s, const lf_small_fit *fit, arena *memory)
{
    size_t q = (size_t)fit->n_features + 1, n = q - 1 + (size_t)fit->n_targets;
    size_t fading = fit->fading != 0;
    s->fit = fit;
    s->layout = lf_record_of(fit->n_features, fit->n_targets);
    s->entries = take(memory, (1 + fading) * (size_t)s->layout.minimum, sizeof(vec));
    s->centred = take(memory, n * q, sizeof(vdd));
    s->lower = take(memory, n * q, sizeof(vdd));
    s->mean = take(memory, n, sizeof(vdd));
    s->resid_mean = take(memory, n, sizeof(vdd));
    s->pivot = take(memory, q, sizeof(vdd));
    s->limits = take(memory, 3 * q, sizeof(vec));
    s->kept = take(memory, q, sizeof(vec));
    s->over_squares = take(memory, q, sizeof(vec));
    s->variance = take(memory, q, sizeof(vec));
    s->known = take(memory, q, sizeof(vec));
    s->params = take(memory, q, sizeof(vec));
    s->errors = take(memory, q, sizeof(vec));
    s->basis = take(memory, fading * q * q, sizeof(vdd));
    s->partial = take(memory, fading * q, sizeof(vdd));
    s->middle = take(memory, fading * q * q, sizeof(vec));
    s->loadings = take(memory, fading * q, sizeof(vec));
}

INLINE void transpose(const double *records, ptrdiff_t stride, int count, vec *out)
{
    for (int k = 0; k < count; k += 4)
        v_load_rows((const char *)(records + k), stride * (ptrdiff_t)sizeof(double), 0, out + k);
}

INLINE vdd lanes_product(const solver *s, const vec *record, int i, int j)
{
    int at = lf_record_index(&s->layout, i, j);
    return (vdd){record[s->layout.hi + at], record[s->layout.lo + at]};
}

INLINE vdd lanes_shift(const solver *s, int j)
{
    return (vdd){s->entries[s->layout.shift_hi + j], s->entries[s->layout.shift_lo + j]};
}

INLINE vec v_squared(double x) { return v_set(x * x); }

INLINE void centre_lanes(solver *s, vdd weight)
{
    int p = s->fit->n_features, q = p + 1;
    const vec *record = s->entries;
    vdd share = vdd_neg(vdd_reciprocal(weight));
    for (int j = 0, n = p + s->fit->n_targets; j < n; j++) {
        vdd minus_offset = vdd_mul(share, lanes_product(s, record, 0, j + 1));
        s->mean[j] = vdd_sub(lanes_shift(s, j + 1), minus_offset);
        for (int k = 0; k <= MIN(j, p); k++) {
            const int i = k < p ? k : j;
            s->centred[j * q + k] = vdd_fma(lanes_product(s, record, 0, i + 1), minus_offset,
                                            lanes_product(s, record, i + 1, j + 1));
        }
    }
    for (int j = 0; j < p; j++) { /* the limits of rules.h, squared to save the roots */
        vec spread = s->centred[j * q + j].hi, mean = s->mean[j].hi;
        double roundoff = s->fit->roundoff[j];
        vec rounding = v_mul(v_fma(v_mul(weight.hi, mean), mean, spread), v_squared(roundoff));
        vec varies = v_sub(spread, v_mul(rounding, v_squared(LF_SPREAD_OF_ROUNDING)));
        vec negligible = v_where_positive(varies, v_squared(lf_negligible_share(roundoff)),
                                          v_squared(LF_SPREAD_OF_ROUNDING));
        s->limits[3 * j] = v_mul(spread, v_squared(LF_UNRESOLVED));
        s->limits[3 * j + 1] = v_mul(rounding, v_squared(LF_ROUNDINGS));
        s->limits[3 * j + 2] = v_mul(spread, negligible);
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
    return v_sub(d, v_max(v_max(norms[0], v_min(norms[1], norms[2])), v_set(SMALLEST_PIVOT)));
}

INLINE void eliminate_lanes(solver *s, int intercept, vdd weight)
{
    const int p = s->fit->n_features, q = p + 1, n = p + s->fit->n_targets;
    const vdd zero = vdd_of(v_set(0));
    vdd *m = s->resid_mean, *pivot = s->pivot, t = weight;
    for (int i = 0; i < n; i++) {
        m[i] = s->mean[i];
        for (int k = 0; k <= MIN(i, p); k++)
            s->lower[i * q + k] = s->centred[i * q + k];
    }
    s->rank = v_set(intercept);
    s->variance[0] = s->over_squares[0] = v_div(v_set(intercept), weight.hi);
    for (int j = 0; j < p; j++) {
        const vdd *v = s->lower + j * q;
        vdd c = v[j], d = c, tm = zero;
        vec varies = c.hi;
        if (!intercept) {
            varies = v_sub(v_abs(c.hi), v_mul(v_set(LF_CANCELLED), s->centred[j * q + j].hi));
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
        for (int i = j + 1; i < n; i++) {
            const int last = MIN(i, p);
            vdd *row = s->lower + i * q, product = pivot[last] = row[j];
            vdd step = vdd_mul(product, minus_over_c), full = step;
            if (!intercept) {
                vdd shared = vdd_where_positive(varies, product, zero);
                full = vdd_mul(vdd_fma(tm, m[i], shared), vdd_neg(over_d));
            }
            for (int k = 0; k < j; k++)
                row[k] = vdd_fma(full, v[k], row[k]);
            row[j] = full;
            for (int k = j + 1; k <= last; k++)
                row[k] = vdd_fma(step, pivot[k], row[k]);
            m[i] = vdd_fma(step, m[j], m[i]);
        }
        for (int k = 0; k < j; k++)
            s->variance[k + 1] = v_fma(v_mul(v[k].hi, over_d.hi), v[k].hi, s->variance[k + 1]);
        s->variance[j + 1] = s->over_squares[j + 1] = over_d.hi;
        s->variance[0] = v_fma(v_mul(m[j].hi, over_d.hi), m[j].hi, s->variance[0]);
        s->rank = v_add(s->rank, v_where_positive(kept, v_set(1), v_set(0)));
    }
    s->constant = intercept ? zero : t;
}

FUNCTION void eliminate_with_intercept(solver *s, vdd weight) { eliminate_lanes(s, 1, weight); }
FUNCTION void eliminate_without_intercept(solver *s, vdd weight) { eliminate_lanes(s, 0, weight); }

/* Fit the centred lanes. Ridge adds to the features' squares, and so settles the coefficients of
 * columns that differ by their rounding alone. */
INLINE void fit_lanes(solver *s, vdd weight)
{
    for (int j = 0, p = s->fit->n_features; s->fit->alpha && j < p; j++) {
        s->centred[j * (p + 2)] = vdd_add(s->centred[j * (p + 2)], vdd_of(v_set(s->fit->alpha)));
        s->limits[3 * j + 1] = v_set(0);
    }
    (s->fit->fit_intercept ? eliminate_with_intercept : eliminate_without_intercept)(s, weight);
}
