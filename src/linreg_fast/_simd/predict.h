/* Passes that give values per row: the rows themselves, predictions and residuals. */

FUNCTION size_t rows_bytes(const lf_table *table)
{
    block b;
    arena memory = {0};
    block_carve(&b, table, &memory);
    return memory.next + LINE_BYTES;
}

INLINE block open_block(void *work, const lf_table *table)
{
    block b;
    block_carve(&b, table, &(arena){(uintptr_t)work});
    block_attach(&b, table);
    return b;
}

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

/* (hi, lo) += factor * column j, with the rounding errors kept in lo. */
INLINE void add_term(block *b, int j, lf_dd factor, double *hi, double *lo)
{
    const double *x = COLUMN(b->panel, j), *low = COLUMN(b->low, j);
    int two_parts = has_two_parts(b, j), rows = b->padded;
    vec by = v_set(factor.hi), by_low = v_set(factor.lo);
    fetch share = prefetch_share(&b->ahead, 7);
    FOR_ROWS(r, rows, share) {
        vec value = v_load(x + r), error = v_load(lo + r), old = v_load(hi + r);
        if (two_parts) {
            vec coarse = value, fine = v_load(low + r);
            value = v_add(coarse, fine);
            error = v_fma(by, v_sum_error(coarse, fine, value), error);
        }
        vec product = v_mul(by, value), sum = v_add(old, product);
        error = v_add(v_fma(by_low, value, error), v_product_error(by, value, product));
        v_store(hi + r, sum);
        v_store(lo + r, v_add(error, v_sum_error(old, product, sum)));
    }
}

/* One target's predictions for a block packed with no shift, or its residuals if
 * the table has targets. Summing in double-double lets offsets and nearly
 * collinear columns cancel without loss. */
FUNCTION void evaluate(block *b, const lf_model *model, int target, double *out)
{
    int n_features = b->table->n_features, residuals = b->table->n_targets > 0;
    double low[BLOCK_ROWS], sign = residuals ? -1 : 1;
    for (int r = 0; r < b->padded; r += LANES) {
        v_store(out + r, v_set(sign * model->intercept_hi[target]));
        v_store(low + r, v_set(sign * model->intercept_lo[target]));
    }
    for (int r = 0; model->effects && r < b->rows; r++) {
        ptrdiff_t code = b->table->codes[(b->start + r) * b->table->codes_stride];
        lf_dd effect = code < 0 ? dd_of(NAN) : model->effects[code * model->n_targets + target];
        out[r] = sign * effect.hi;
        low[r] = sign * effect.lo;
    }
    for (int j = 0; j < n_features; j++) {
        ptrdiff_t at = (ptrdiff_t)target * n_features + j;
        add_term(b, j, (lf_dd){sign * model->coef_hi[at], sign * model->coef_lo[at]}, out, low);
    }
    if (residuals)
        add_term(b, n_features + target, dd_of(1), out, low);
    for (int r = 0; r < b->padded; r += LANES)
        v_store(out + r, v_add(v_load(out + r), v_load(low + r)));
}

FUNCTION void count_beyond(const block *b, const lf_range *range)
{
    unsigned char any[BLOCK_ROWS / LANES] = {0};
    int n_features = b->table->n_features;
    for (int j = 0; j < n_features; j++) {
        vec lower = v_set(range->lower[j]), upper = v_set(range->upper[j]);
        for (int r = 0; r < b->padded; r += LANES) {
            vec x = v_load(COLUMN(b->panel, j) + r);
            if (has_two_parts(b, j))
                x = v_add(x, v_load(COLUMN(b->low, j) + r));
            unsigned beyond = v_greater(lower, x) | v_greater(x, upper);
            if (beyond) {
                beyond &= v_greater(v_load(b->weight + r), v_set(0));
                range->beyond[j] += count_bits(beyond);
                any[r / LANES] |= (unsigned char)beyond;
            }
        }
    }
    for (int r = 0; r < b->padded; r += LANES)
        range->beyond[n_features] += count_bits(any[r / LANES]);
}

/* Write a row of n_targets values for each input row: NaN if it has a missing
 * value, and 0 if it has no weight. */
FUNCTION int64_t predict(void *work, const lf_table *table, int64_t start, int64_t stop,
                         const lf_model *model, const lf_range *range, double *out)
{
    block b = open_block(work, table);
    int n_targets = model->n_targets;
    for (; start < stop; start += b.rows, out += (ptrdiff_t)b.rows * n_targets) {
        block_seek(&b, start, stop);
        pack(&b, start, NULL);
        if (!screen(&b))
            return start;
        if (range)
            count_beyond(&b, range);
        for (int target = 0; target < n_targets; target++) {
            double values[BLOCK_ROWS];
            evaluate(&b, model, target, values);
            for (int r = 0; r < b.rows; r++)
                out[(ptrdiff_t)r * n_targets + target] = b.weight[r] > 0 ? values[r] : b.flags[r];
        }
    }
    return LF_OK;
}
