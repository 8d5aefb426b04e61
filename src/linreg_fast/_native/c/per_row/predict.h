/* Passes that give values per row: the rows themselves, predictions and residuals. */

/* Rows [start, stop) as a C-order float64 matrix, weights last, and if wanted their low
 * parts. Given `peak`, they are inspected too. */
FUNCTION int64_t read_rows(void *work, const lf_table *table, int64_t start, int64_t stop,
                           double *hi, double *lo, double *peak)
{
    block b = open_block(work, table);
    const ptrdiff_t width = b.n_columns + table->weighted;
    for (ptrdiff_t done = 0; start < stop; start += b.rows, done += b.rows * width) {
        block_seek(&b, start, stop);
        pack(&b, start, NULL);
        if (peak && !inspect(&b, peak))
            return start;
        for (int j = 0; j < width; j++) {
            const double *x = j < b.n_columns ? COLUMN(b.panel, j) : b.weight;
            int two_parts = j < b.n_columns && has_two_parts(&b, j);
            for (ptrdiff_t r = 0, at = done + j; r < b.rows; r++, at += width) {
                lf_dd value = two_parts ? dd_sum(x[r], COLUMN(b.low, j)[r]) : dd_of(x[r]);
                hi[at] = value.hi;
                if (lo)
                    lo[at] = value.lo;
            }
        }
    }
    return LF_OK;
}

/* (hi, lo) += the sum of factors[j] times column first + j, for j < count. The rounding errors
 * are kept in lo. */
INLINE void add_terms(block *b, int first, int count, int two_parts, const lf_dd *factors,
                      double *hi, double *lo)
{
    const double *x = COLUMN(b->panel, first), *low = COLUMN(b->low, first);
    vec by[4], by_low[4];
    UNROLL for (int j = 0; j < count; j++) {
        by[j] = v_set(factors[j].hi);
        by_low[j] = v_set(factors[j].lo);
    }
    fetch share = prefetch_share(&b->ahead, 6 * count);
    FOR_ROWS(r, b->padded, share) {
        vec error = v_load(lo + r), sum = v_load(hi + r);
        UNROLL for (int j = 0; j < count; j++) {
            vec value = v_load_once(COLUMN(x, j) + r), old = sum, own = v_set(0);
            if (two_parts) {
                vec coarse = value, fine = v_load(COLUMN(low, j) + r);
                value = v_add(coarse, fine);
                own = v_mul(by[j], v_sum_error(coarse, fine, value));
            }
            vec product = v_mul(by[j], value), rest = v_product_error(by[j], value, product);
            rest = v_fma(by_low[j], value, two_parts ? v_add(own, rest) : rest);
            sum = v_add(old, product);
            error = v_add(error, v_add(rest, v_sum_error(old, product, sum)));
        }
        v_store(hi + r, sum);
        v_store(lo + r, error);
    }
}

INLINE void add_term(block *b, int j, lf_dd factor, double *hi, double *lo)
{
    if (has_two_parts(b, j))
        add_terms(b, j, 1, 1, &factor, hi, lo);
    else
        add_terms(b, j, 1, 0, &factor, hi, lo);
}

/* The same for the entries that have no column, each with the coefficient of its feature. */
INLINE void add_entry_terms(const block *b, int valued, double sign, const double *coef_hi,
                            const double *coef_lo, double *hi, double *lo)
{
    const entry_list *list = &b->entries;
    for (int r = 0; r < b->rows; r++) {
        double sum = sign * hi[r], error = sign * lo[r];
        const int stop = b->weight[r] > 0 ? list->start[r + 1] : 0;
        for (int e = list->start[r]; e < stop; e++) {
            lf_dd term = {coef_hi[list->feature[e]], coef_lo[list->feature[e]]};
            if (valued) {
                const lf_dd x = list->value[e], product = dd_product(term.hi, x.hi);
                term = (lf_dd){product.hi, product.lo + (term.hi * x.lo + term.lo * x.hi)};
            }
            const lf_dd both = dd_sum(sum, term.hi);
            sum = both.hi;
            error += both.lo + term.lo;
        }
        hi[r] = sign * sum;
        lo[r] = sign * error;
    }
}

/* One target's predictions for a block packed with no shift, or its residuals if
 * the table has targets. Summing in double-double lets offsets and nearly
 * collinear columns cancel without loss. */
FUNCTION void evaluate(block *b, const lf_model *model, int target, double *out)
{
    int n_features = b->table->n_features, residuals = b->table->n_targets > 0;
    double low[BLOCK_ROWS], sign = residuals ? -1 : 1;
    const double *coef_hi = model->coef_hi + (ptrdiff_t)target * all_features(b->table);
    const double *coef_lo = model->coef_lo + (ptrdiff_t)target * all_features(b->table);
    for (int r = 0; r < b->padded; r += LANES) {
        v_store(out + r, v_set(sign * model->intercept_hi[target]));
        v_store(low + r, v_set(sign * model->intercept_lo[target]));
    }
    for (int e = 0; model->effects && e < b->table->n_effects; e++) {
        double by_hi[BLOCK_ROWS], by_lo[BLOCK_ROWS];
        const int is_slope = pack_slope(b, e, b->start, by_hi, by_lo);
        for (int r = 0; r < b->rows; r++) {
            const ptrdiff_t level = level_of(b->table, e, b->start + r);
            lf_dd own = dd_of(b->table->lacks_levels ? 0 : NAN); /* a dropped row stays finite */
            own = level < 0 ? own : model->effects[level * model->n_targets + target];
            own = (lf_dd){sign * own.hi, sign * own.lo};
            own = is_slope ? dd_mul(own, (lf_dd){by_hi[r], by_lo[r]}) : own;
            own = e ? dd_add(own, (lf_dd){out[r], low[r]}) : own;
            out[r] = own.hi;
            low[r] = own.lo;
        }
    }
    for (int j = 0; j < n_features;) {
        lf_dd factors[4];
        int plain = 0;
        for (int i = 0; i < MIN(n_features - j, 4); i++) {
            int at = feature_of(b->table, j + i);
            factors[i] = (lf_dd){sign * coef_hi[at], sign * coef_lo[at]};
            plain += !has_two_parts(b, j + i);
        }
        const int count = plain == MIN(n_features - j, 4) && plain % 2 == 0 ? plain : 1;
        if (count == 4)
            add_terms(b, j, 4, 0, factors, out, low);
        else if (count == 2)
            add_terms(b, j, 2, 0, factors, out, low);
        else
            add_term(b, j, factors[0], out, low);
        j += count;
    }
    if (is_narrow(b->table))
        add_entry_terms(b, b->table->entries.valued_by_code, sign, coef_hi, coef_lo, out, low);
    if (residuals)
        add_term(b, n_features + target, dd_of(1), out, low);
    for (int r = 0; r < b->padded; r += LANES)
        v_store(out + r, v_add(v_load(out + r), v_load(low + r)));
}

/* From this many targets on, a float64 product pays for finding the columns' ranges. */
#define SHARED_TARGETS 3

/* A target's float64 values are kept if half of them are at least this share of the largest norm
 * that a row's terms can have. That leaves a typical value 13 digits. */
#define LEAST_SHARE_OF_TERMS 0x1p-8

/* Add a column's fine parts to its coarse ones, keeping their sum. Returns 0 if any are left, as
 * they are of integers beyond 2^53. */
INLINE int fits_float64(block *b, int j)
{
    double *x = COLUMN(b->panel, j), *low = COLUMN(b->low, j);
    unsigned left = 0;
    for (int r = 0; r < b->padded; r += LANES) {
        const vec coarse = v_load(x + r), fine = v_load(low + r), sum = v_add(coarse, fine);
        const vdd both = {sum, v_sum_error(coarse, fine, sum)};
        left |= v_greater(v_abs(both.lo), v_set(0));
        vdd_store(x + r, low + r, both);
    }
    return !left;
}

/* Find what to subtract from each feature of a screened block, and how far the rows then reach.
 * Returns 0 if each target is to be evaluated by itself. */
FUNCTION int share_features(block *b, const lf_model *model)
{
    const int p = b->table->n_features;
    int shared = model->n_targets >= SHARED_TARGETS && !model->effects && !is_narrow(b->table);
    b->any_centre = 0;
    for (int j = 0; shared && j < p; j++)
        shared = !has_two_parts(b, j) || fits_float64(b, j);
    for (int j = 0; shared && j < p; j++) {
        double *x = COLUMN(b->panel, j), lanes[2][LANES], least = INFINITY, most = -INFINITY;
        vec lower = v_set(least), upper = v_set(most);
        for (int r = 0; r < b->padded; r += LANES) {
            const vec value = v_where_positive(v_load(b->weight + r), v_load(x + r), v_set(NAN));
            lower = v_min(value, lower);
            upper = v_max(value, upper);
        }
        for (int r = b->padded; r < ROUND_UP(b->padded, TILE_ROWS); r++)
            x[r] = 0;
        v_store(lanes[0], lower);
        v_store(lanes[1], upper);
        v_widen(lanes[0], lanes[1], dd_of(0), &least, &most);
        b->centre[j] = least > 0 || most < 0 ? least / 2 + most / 2 : 0;
        b->reach[j] = MAX(most - b->centre[j], b->centre[j] - least);
        b->any_centre |= b->centre[j] != 0;
    }
    return shared;
}

/* Turn a target's combination of the centred features into what evaluate() gives. Returns 0 if that
 * cancels too much. */
INLINE int finish_target(block *b, const lf_model *model, int target, double *out)
{
    const int p = b->table->n_features, residuals = b->table->n_targets > 0;
    const double *coef = model->coef_hi + (ptrdiff_t)target * p, *y = COLUMN(b->panel, p + target);
    const double *coef_lo = model->coef_lo + (ptrdiff_t)target * p;
    lf_dd at_centre = {model->intercept_hi[target], model->intercept_lo[target]};
    if (b->any_centre)
        at_centre = dd_add(at_centre, dd_dot(p, coef, coef_lo, b->centre, NULL));
    vec squares = v_set(0);
    for (int j = 0; j + LANES <= p; j += LANES) {
        const vec term = v_mul(v_load(coef + j), v_load(b->reach + j));
        squares = v_fma(term, term, squares);
    }
    double size = v_total(squares);
    for (int j = p / LANES * LANES; j < p; j++)
        size += (coef[j] * b->reach[j]) * (coef[j] * b->reach[j]);
    const vec hi = v_set(at_centre.hi), lo = v_set(at_centre.lo);
    const vec least = v_set(LEAST_SHARE_OF_TERMS * sqrt(size));
    int margin = 0;
    for (int r = 0; r < b->padded; r += LANES) {
        const vec rest = v_add(v_load(out + r), lo);
        const vec value = residuals ? v_sub(v_sub(v_load(y + r), hi), rest) : v_add(rest, hi);
        const unsigned counted = v_greater(v_load(b->weight + r), v_set(0));
        margin += 2 * count_bits(counted & v_greater(v_abs(value), least)) - count_bits(counted);
        v_store(out + r, value);
    }
    return margin >= 0 && !(residuals && has_two_parts(b, p + target));
}

/* The same as evaluate(), for up to TILE_OUTPUTS targets from `first` on. */
FUNCTION void evaluate_some(block *b, const lf_model *model, int shared, int first, double *out,
                            ptrdiff_t pitch)
{
    static const double zeros[TILE_OUTPUTS];
    const int p = b->table->n_features, count = MIN(model->n_targets - first, TILE_OUTPUTS);
    if (shared)
        combine(b, (combination){model->coef_hi + (ptrdiff_t)first * p, zeros, p, p,
                                 b->any_centre ? b->centre : NULL}, count, out, pitch);
    for (int i = 0; i < count; i++)
        if (!(shared && finish_target(b, model, first + i, out + i * pitch)))
            evaluate(b, model, first + i, out + i * pitch);
}

INLINE void evaluate_all(block *b, const lf_model *model, double *out, ptrdiff_t pitch)
{
    for (int t = 0, shared = share_features(b, model); t < model->n_targets; t += TILE_OUTPUTS)
        evaluate_some(b, model, shared, t, out + t * pitch, pitch);
}

INLINE int is_beyond(const lf_range *range, int feature, double x)
{
    return (x < range->lower[feature]) | (x > range->upper[feature]);
}

FUNCTION void count_beyond(const block *b, const lf_range *range)
{
    unsigned char any[BLOCK_ROWS / LANES] = {0};
    const entry_list *list = &b->entries;
    for (int j = 0; j < b->table->n_features; j++) {
        const int feature = feature_of(b->table, j);
        vec lower = v_set(range->lower[feature]), upper = v_set(range->upper[feature]);
        for (int r = 0; r < b->padded; r += LANES) {
            vec x = v_load(COLUMN(b->panel, j) + r);
            if (has_two_parts(b, j))
                x = v_add(x, v_load(COLUMN(b->low, j) + r));
            unsigned beyond = v_greater(lower, x) | v_greater(x, upper);
            if (beyond) {
                beyond &= v_greater(v_load(b->weight + r), v_set(0));
                range->beyond[feature] += count_bits(beyond);
                any[r / LANES] |= (unsigned char)beyond;
            }
        }
    }
    /* A feature whose range lacks zero has a column, so only the entries can lie beyond. */
    int any_entry = 0;
    for (int e = 0; is_narrow(b->table) && e < list->start[b->rows]; e++)
        any_entry |= is_beyond(range, list->feature[e], entry_value(b, e).hi);
    for (int r = 0; any_entry && r < b->rows; r++)
        for (int e = list->start[r]; b->weight[r] > 0 && e < list->start[r + 1]; e++) {
            if (is_beyond(range, list->feature[e], entry_value(b, e).hi)) {
                range->beyond[list->feature[e]]++;
                any[r / LANES] |= (unsigned char)(1 << r % LANES);
            }
        }
    for (int r = 0; r < b->padded; r += LANES)
        range->beyond[all_features(b->table)] += count_bits(any[r / LANES]);
}

/* Whether screen() and count_beyond() would surely find nothing in a packed block. */
INLINE int is_ordinary(block *b, const lf_range *range)
{
    if (b->table->weighted || is_narrow(b->table))
        return 0;
    const int whole = b->rows / LINE_ROWS * LINE_ROWS;
    unsigned inside = ALL_LANES;
    for (int j = 0; j < b->n_columns; j++) {
        const double *x = COLUMN(b->panel, j);
        const int bounded = range && j < b->table->n_features;
        const double lower = bounded ? range->lower[j] : -INFINITY;
        const double upper = bounded ? range->upper[j] : INFINITY;
        if (bounded && has_two_parts(b, j))
            return 0;
        fetch share = prefetch_share(&b->ahead, 2);
        FOR_ROWS(r, whole, share) {
            vec value = v_load_once(x + r);
            inside &= v_greater(value, v_set(lower)) & v_greater(v_set(upper), value);
        }
        for (int r = whole; r < b->rows; r++)
            inside &= x[r] > lower && x[r] < upper ? ALL_LANES : 0;
    }
    return inside == ALL_LANES;
}

/* Write a block's values of `count` targets, from `first` on, to their places in its rows. */
INLINE void write_rows(const block *b, double values[][BLOCK_ROWS], int first, int count,
                       int n_targets, double *out)
{
    if (n_targets == 1)
        memcpy(out, values, (size_t)b->rows * sizeof(double));
    for (int r = 0; n_targets > 1 && r < b->rows; r++)
        for (int i = 0; i < count; i++)
            out[(ptrdiff_t)r * n_targets + first + i] = values[i][r];
}

/* Write a row of n_targets values for each input row: NaN if it has a missing
 * value, and 0 if it has no weight. */
FUNCTION int64_t predict(void *work, const lf_table *table, int64_t start, int64_t stop,
                         const lf_model *model, const lf_range *range, double *out)
{
    block b;
    block_carve(&b, table, &(arena){(uintptr_t)work});
    const int n_targets = model->n_targets;
    /* Residuals that the user sees are promised all their digits. */
    const int may_share = n_targets >= SHARED_TARGETS && (!table->n_targets || model->only_summed);
    const int bounded = !may_share && stop - start > 64 && plan_bounded(&b, table, model, range);
    b.height = cached_height(b.n_columns);
    while (bounded && sweeps_rows(model) && b.height > 16 &&
           b.height * b.n_columns > SWEPT_VALUES && table->columns->run > 1)
        b.height /= 2;
    block_attach(&b, table);
    for (; start < stop; start += b.rows, out += (ptrdiff_t)b.rows * n_targets) {
        double values[TILE_OUTPUTS][BLOCK_ROWS];
        block_seek(&b, start, stop);
        for (ptrdiff_t r = 0; n_targets == 1 && r < b.rows; r += LINE_ROWS)
            __builtin_prefetch(out + r, 1, 3);
        int done = 0;
        const int interior = b.rows == b.height && start && start + b.rows < table->n_rows;
        while (bounded && interior && done < n_targets) {
            const int i = done % TILE_OUTPUTS;
            if (!evaluate_bounded(&b, model, done, values[i]))
                break;
            if (++done == n_targets || i + 1 == TILE_OUTPUTS)
                write_rows(&b, values, done - i - 1, i + 1, n_targets, out);
        }
        if (done == n_targets)
            continue;
        pack_and_list(&b);
        const int ordinary = is_ordinary(&b, range);
        if (!ordinary && !screen(&b))
            return start;
        if (!ordinary && range)
            count_beyond(&b, range);
        for (int r = 0; ordinary && may_share && r < b.padded; r++)
            b.weight[r] = r < b.rows;
        const int shared = may_share && share_features(&b, model);
        for (int t = 0; t < n_targets; t += TILE_OUTPUTS) {
            const int count = MIN(n_targets - t, TILE_OUTPUTS);
            evaluate_some(&b, model, shared, t, values[0], BLOCK_ROWS);
            for (int i = 0; !ordinary && i < count; i++)
                for (int r = 0; r < b.rows; r++)
                    values[i][r] = b.weight[r] > 0 ? values[i][r] : b.flags[r];
            write_rows(&b, values, t, count, n_targets, out);
        }
    }
    return LF_OK;
}
