/* The totals of each absorbed level. Four rows at a time are transposed out of the
 * panel, and added to their levels. */

/* How many rows ahead the totals of a level or cluster are fetched: enough to hide a cache miss,
 * but not so many that they are evicted before use. */
#define TOTALS_LOOKAHEAD 16

/* Make column j the double-double product of its values and the weights, and widen its range. */
INLINE void weigh_column(block *b, int j, int with_low, double *minimum, double *maximum)
{
    double *x = COLUMN(b->panel, j), *low = COLUMN(b->low, j), least[LANES], most[LANES];
    const int two_parts = has_two_parts(b, j);
    vec lower = v_set(INFINITY), upper = v_set(-INFINITY);
    fetch share = prefetch_share(&b->ahead, with_low ? 8 : 3);
    FOR_ROWS(r, b->padded, share) {
        vec weight = v_load(b->weight + r);
        vdd value = vdd_of(v_load(x + r));
        if (two_parts)
            value = vdd_add(value, vdd_of(v_load(low + r)));
        vec counted = v_where_positive(weight, value.hi, v_set(NAN));
        lower = v_min(counted, lower);
        upper = v_max(counted, upper);
        if (with_low)
            vdd_store(x + r, low + r, vdd_mul(vdd_of(weight), value));
    }
    v_store(least, lower);
    v_store(most, upper);
    v_widen(least, most, dd_of(0), minimum, maximum);
}

/* Add (w, observations, w x, w y) to each level's totals: `pitch` high parts, then as many low
 * parts. `range` has each column's least value, and then each column's greatest. */
FUNCTION int64_t add_to_levels(void *work, const lf_table *table, int64_t start, int64_t stop,
                               const int32_t *codes, double *totals, ptrdiff_t pitch, double *range)
{
    block b = open_block(work, table);
    const int n = b.n_columns;
    int with_low = table->weighted;
    for (int j = 0; j < n; j++)
        with_low |= has_two_parts(&b, j);
    for (int j = -2; j < n + LANES; j++) {
        memset(COLUMN(b.panel, j), 0, BLOCK_ROWS * sizeof(double));
        memset(COLUMN(b.low, j), 0, BLOCK_ROWS * sizeof(double));
    }
    for (; start < stop; start += b.rows, codes += b.rows) {
        block_seek(&b, start, stop);
        prefetch_codes(codes, BLOCK_ROWS);
        pack(&b, start, NULL);
        if (!screen(&b))
            return start;
        for (int r = 0; r < b.padded; r += LANES) {
            vec weight = v_load(b.weight + r);
            v_store(COLUMN(b.panel, -2) + r, weight);
            v_store(COLUMN(b.panel, -1) + r,
                    table->frequency ? weight : v_where_positive(weight, v_set(1), weight));
        }
        for (int j = 0; j < n; j++)
            weigh_column(&b, j, with_low, range + j, range + n + j);
        fetch share = prefetch_share(&b.ahead, 12 * (n + 2));
        for (int r = 0; r < b.rows; r += 4) {
            prefetch(share, r);
            for (int j = 0; j < n + 2; j += LANES) {
                vec hi[4], lo[4] = {v_set(0), v_set(0), v_set(0), v_set(0)};
                v_load_rows((const char *)(COLUMN(b.panel, j - 2) + r), PITCH * 8, 0, hi);
                if (with_low)
                    v_load_rows((const char *)(COLUMN(b.low, j - 2) + r), PITCH * 8, 0, lo);
                UNROLL for (int i = 0; i < 4; i++) {
                    int64_t later = MIN(r + i + TOTALS_LOOKAHEAD, stop - start - 1);
                    double *total = totals + MAX(codes[later], 0) * 2 * pitch + j;
                    __builtin_prefetch(total, 1, 3);
                    __builtin_prefetch(total + pitch, 1, 3);
                    if (r + i < b.rows && codes[r + i] >= 0) {
                        total = totals + codes[r + i] * 2 * pitch + j;
                        vdd_add_to(total, total + pitch, (vdd){hi[i], lo[i]});
                    }
                }
            }
        }
    }
    return LF_OK;
}

/* Each row's weight: 1 if the table has none, and 0 for a row that is dropped. */
FUNCTION int64_t row_weights(void *work, const lf_table *table, double *out)
{
    block b = open_block(work, table);
    for (int64_t start = 0; start < table->n_rows; start += b.rows) {
        block_seek(&b, start, table->n_rows);
        pack(&b, start, NULL);
        if (!screen(&b))
            return start;
        memcpy(out + start, b.weight, (size_t)b.rows * sizeof(double));
    }
    return LF_OK;
}
