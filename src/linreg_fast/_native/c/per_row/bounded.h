/* Predictions and residuals at the speed of memory, for rows that lie within the training range.
 *
 * That range bounds every partial sum, so exact_step() applies, and floats need not be packed. One
 * sweep reads each value, adds its term and checks that it is in range. A block that fails, as it
 * does for a missing value, is left to evaluate(). */

/* The sums about a bias are off by about 2^-104 of it. So from this share of it on, a value has all
 * the digits of float64. */
#define LEAST_SHARE_OF_BIAS 0x1p-42

/* Rows that lie side by side are swept once for every four columns, so a block should stay in the
 * second-level cache. */
#define SWEPT_VALUES (1 << 14)

typedef struct {
    double hi[BLOCK_ROWS], lo[BLOCK_ROWS];
    bits_vec strays; /* the bits of all (x - centre) reach, which is under 2 for an x in range */
} bounded_sums;

typedef enum { COLUMNS, ROWS_OF_DOUBLES, ROWS_OF_FLOATS } source_form;

/* With more targets, it pays to turn the rows into columns once for all of them. */
INLINE int sweeps_rows(const lf_model *model) { return model->n_targets <= 2; }

/* Set the block's `centre` and `reach` for all blocks to come. Returns 0 if the route is closed. */
INLINE int plan_bounded(block *b, const lf_table *table, const lf_model *model,
                        const lf_range *range)
{
    if (!range || model->effects || table->weighted || table->absent || table->offsets ||
        table->entries.columns)
        return 0;
    for (int j = 0; j < b->n_columns; j++) {
        const lf_type type = table->columns[j].type;
        if (j >= table->n_features ? type >= LF_INT64 : type > LF_INT64)
            return 0;
    }
    for (int j = 0; j < table->n_features; j++) {
        const double half = range->upper[j] / 2 - range->lower[j] / 2;
        const double most = table->columns[j].type == LF_INT64 ? 0x1p53 : 1e300;
        b->centre[j] = range->lower[j] + half;
        b->reach[j] = 2.01 / half;
        if (!(fabs(b->centre[j]) + half < most && fabs(b->centre[j]) * b->reach[j] < 0x1p40))
            return 0;
    }
    return 1;
}

/* Add the terms of `count` features from j on. In rows, all are read at the first source. */
INLINE void add_bounded(block *b, source_form form, int count, int j, const char *const *sources,
                        const double *coef, const double *coef_lo, bounded_sums *sums)
{
    const ptrdiff_t stride = b->table->columns[j].stride;
    const char *at[4] = {sources[0], sources[1], sources[2], sources[3]};
    struct { vec coef, coef_lo, centre, reach; } of[4];
    UNROLL for (int i = 0; i < count; i++) {
        of[i].coef = v_set(coef[j + i]);
        of[i].coef_lo = v_set(coef_lo[j + i]);
        of[i].reach = v_set(b->reach[j + i]);
        of[i].centre = v_set(-b->centre[j + i] * b->reach[j + i]);
    }
    const fetch first = prefetch_share(&b->ahead, count), second = prefetch_share(&b->ahead, count);
    bits_vec strays = sums->strays;
    FOR_ROWS(r, b->rows, first) {
        __asm__("" : "+m"(of)); /* left alone, GCC keeps these in registers and spills the sums */
        if (!part)
            prefetch(second, r);
        vec x[4], hi = v_load(sums->hi + r), lo = v_load(sums->lo + r);
        if (form != COLUMNS)
            v_load_rows(at[0], stride, form == ROWS_OF_FLOATS, x);
        at[0] += form != COLUMNS ? LANES * stride : 0;
        UNROLL for (int i = 0; i < count; i++) {
            x[i] = form == COLUMNS ? v_load_once((const double *)at[i] + r) : x[i];
            strays |= (bits_vec)v_fma(x[i], of[i].reach, of[i].centre);
            vec error = v_mul(of[i].coef_lo, x[i]);
            exact_step(of[i].coef, x[i], &hi, &error);
            lo = v_add(lo, error);
        }
        vdd_store(sums->hi + r, sums->lo + r, (vdd){hi, lo});
    }
    sums->strays = strays;
}

/* Column j of the block as contiguous float64. One that must be converted is so only `anew`. */
INLINE const char *as_doubles(block *b, int j, int anew)
{
    const lf_column *c = b->table->columns + j;
    if (is_float(c) && c->type == LF_FLOAT64 && c->stride == 8)
        return c->data + 8 * b->start;
    if (anew)
        pack_columns(b, c, 1, b->start, NULL, COLUMN(b->panel, j), NULL);
    return (const char *)COLUMN(b->panel, j);
}

/* What evaluate() gives, for a full block between two other rows. The targets must come in order.
 * Returns 0 if it fails. */
FUNCTION int evaluate_bounded(block *b, const lf_model *model, int target, double *out)
{
    const int p = b->table->n_features, residuals = b->table->n_targets > 0;
    const double *coef = model->coef_hi + (ptrdiff_t)target * p;
    const double *coef_lo = model->coef_lo + (ptrdiff_t)target * p;
    double bias = 0;
    for (int j = 0; j < p; j++)
        bias += fabs(coef[j]) * (4 * fabs(b->centre[j]) + 8.1 / b->reach[j]);
    bounded_sums sums;
    sums.strays = (bits_vec)v_set(0);
    for (int r = 0; r < b->rows; r += LANES)
        vdd_store(sums.hi + r, sums.lo + r, (vdd){v_set(bias), v_set(model->intercept_lo[target])});
    for (int j = 0, count; j < p; j += count) {
        const lf_column *c = b->table->columns + j;
        const int apart = sweeps_rows(model) && MAX(c->stride, -c->stride) >= 2 * c->size;
        for (count = 0; apart && count < MIN(MIN(p - j, 4), c->run) && is_float(c + count);)
            count++;
        const source_form form = count < 2 ? COLUMNS : ROWS_OF_DOUBLES + (c->type == LF_FLOAT32);
        const char *sources[4] = {c->data + b->start * c->stride};
        count = form == COLUMNS ? MIN(p - j, 4) : count;
        for (int i = 0; form == COLUMNS && i < count; i++)
            sources[i] = as_doubles(b, j + i, !target);
        UNROLL for (source_form own = COLUMNS; own <= ROWS_OF_FLOATS; own++)
            UNROLL for (int n = 4; n > 0; n--)
                if (own == form && n == count)
                    add_bounded(b, own, n, j, sources, coef, coef_lo, &sums);
    }
    const double *y = residuals ? (const double *)as_doubles(b, p + target, 1) : NULL;
    const vec intercept = v_set(model->intercept_hi[target]);
    vec least = v_set(INFINITY), total = v_set(0);
    const fetch share = prefetch_share(&b->ahead, 2);
    FOR_ROWS(r, b->rows, share) {
        vec terms = v_sub(v_load(sums.hi + r), v_set(bias)), value = v_add(terms, intercept);
        const vec rest = v_add(v_load(sums.lo + r), v_sum_error(terms, intercept, value));
        if (residuals) {
            const vec own = v_load(y + r), gap = v_sub(own, value);
            value = v_add(gap, v_sub(v_sum_error(own, v_sub(v_set(0), value), gap), rest));
        } else {
            value = v_add(value, rest);
        }
        least = v_min(v_abs(value), least);
        total = v_add(total, v_sub(value, value));
        v_store(out + r, value);
    }
    const vec strayed = (vec)(sums.strays & (bits_vec)v_set(2)); /* 2 has one bit */
    return v_greater(v_sub(v_set(1), strayed), total) == ALL_LANES &&
           v_greater(least, v_set(bias * LEAST_SHARE_OF_BIAS)) == ALL_LANES;
}
