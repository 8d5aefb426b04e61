/* A record for each of many targets whose gaps differ, over all the rows.
 *
 * Each target has the same long run of rows, so vectors go along the rows. A block is summed about
 * the mean of the target's own rows in it, and is then merged into the target's record. */

typedef struct {
    block block;
    double *weight;        /* of the target's rows; 0 for those that it lacks */
    double *logs;          /* of the table's weights */
    double *value, *low;   /* panels of x and y, less the shift */
    double *record, *peak; /* of this block alone */
    double *scratch;
} gap_summer;

INLINE size_t gap_summer_carve(gap_summer *g, uintptr_t work, const lf_table *table,
                               const lf_record *layout)
{
    arena memory = {work};
    block_carve(&g->block, table, &memory);
    g->weight = take_doubles(&memory, PITCH);
    g->logs = take_doubles(&memory, PITCH);
    g->value = take_doubles(&memory, (size_t)layout->n_columns * PITCH);
    g->low = take_doubles(&memory, (size_t)layout->n_columns * PITCH);
    g->record = take_doubles(&memory, (size_t)layout->size);
    g->peak = take_doubles(&memory, (size_t)g->block.n_columns + 1);
    g->scratch = take_doubles(&memory, lf_record_scratch(layout));
    return memory.next - work;
}

FUNCTION size_t gaps_bytes(const lf_table *table, const lf_record *layout)
{
    gap_summer g;
    return gap_summer_carve(&g, 0, table, layout) + LINE_BYTES;
}

INLINE void put_total(const lf_record *layout, double *record, int i, int j, vdd lanes)
{
    double hi[LANES], lo[LANES];
    lf_dd total = dd_of(0);
    vdd_store(hi, lo, lanes);
    UNROLL for (int lane = 0; lane < LANES; lane++)
        total = dd_add(total, (lf_dd){hi[lane], lo[lane]});
    record[layout->hi + lf_record_index(layout, i, j)] = total.hi;
    record[layout->lo + lf_record_index(layout, i, j)] = total.lo;
}

/* Set the block's flags to the rows' weights, or NaN where a feature is missing. */
INLINE void flag_rows(gap_summer *g)
{
    block *b = &g->block;
    const lf_table *table = b->table;
    for (int r = 0; r < b->padded; r++) {
        b->flags[r] = table->weighted ? b->weight[r] : r < b->rows;
        g->logs[r] = table->weighted && !table->frequency && b->flags[r] > 0 ? log(b->flags[r]) : 0;
    }
    for (int j = 0; j < table->n_features; j++)
        for (int r = 0; r < b->padded; r += LANES)
            v_add_to(b->flags + r, v_mul(v_load(COLUMN(b->panel, j) + r), v_set(0)));
}

/* Set the weights of the rows that have this y, and the record's counts. */
INLINE void weigh_target(gap_summer *g, const double *y, const lf_record *layout)
{
    const block *b = &g->block;
    const vec zero = v_set(0);
    vdd total = vdd_of(zero);
    vec logs = zero;
    int kept = 0, present = 0;
    for (ptrdiff_t r = 0, end = b->padded; r < end; r += LANES) {
        vec flag = v_fma(v_load(y + r), zero, v_load(b->flags + r)); /* NaN times 0 is NaN */
        vec weight = v_max(flag, zero);
        present += count_bits(v_present(flag));
        kept += count_bits(v_greater(flag, zero));
        v_store(g->weight + r, weight);
        total = vdd_add_float(total, weight);
        logs = v_add(logs, v_where_positive(flag, v_load(g->logs + r), zero));
    }
    put_total(layout, g->record, 0, 0, total);
    g->record[LF_SHIFT_WEIGHT] = g->record[layout->hi];
    g->record[LF_N_OBS] = b->table->frequency ? g->record[layout->hi] : kept;
    g->record[LF_N_DROPPED] = b->padded - present;
    g->record[LF_LOG_WEIGHT] = v_total(logs);
}

/* Choose the shift of the record's column c, which is column j of the block, and find its range.
 * The mean is taken from a row that counts, so that a constant column becomes exactly zero. */
INLINE vdd mean_shift(gap_summer *g, int j, int c, int first, const lf_record *layout)
{
    block *b = &g->block;
    const double *x = COLUMN(b->panel, j), *low = COLUMN(b->low, has_two_parts(b, j) ? j : -1);
    const vec from = v_set(x[first]);
    vec gaps = v_set(0), least = from, most = from;
    fetch share = prefetch_share(&b->ahead, 4);
    FOR_ROWS(r, b->padded, share) {
        const vec w = v_load(g->weight + r), raw = v_where_positive(w, v_load(x + r), from);
        least = v_min(raw, least);
        most = v_max(raw, most);
        gaps = v_fma(w, v_sub(raw, from), gaps);
    }
    double range[2][LANES], *record = g->record;
    v_store(range[0], least);
    v_store(range[1], most);
    record[layout->minimum + c] = record[layout->maximum + c] = x[first];
    v_widen(range[0], range[1], dd_of(0), record + layout->minimum + c,
            record + layout->maximum + c);
    const lf_dd gap = dd_of(v_total(gaps) / record[LF_SHIFT_WEIGHT]);
    const lf_dd shift = dd_add((lf_dd){x[first], low[first]}, gap);
    record[layout->shift_hi + c] = shift.hi;
    record[layout->shift_lo + c] = shift.lo;
    return (vdd){v_set(shift.hi), v_set(shift.lo)};
}

/* Shift column c, and sum its products with the constant and with the columns up to itself. */
INLINE void sum_column(gap_summer *g, int j, int c, vdd shift, int weighted,
                       const lf_record *layout)
{
    block *b = &g->block;
    const double *x = COLUMN(b->panel, j), *low = COLUMN(b->low, has_two_parts(b, j) ? j : -1);
    const vdd zero = vdd_of(v_set(0));
    double *value = COLUMN(g->value, c), *value_low = COLUMN(g->low, c);
    vdd total = zero, squares = zero;
    fetch share = prefetch_share(&b->ahead, 10);
    FOR_ROWS(r, b->padded, share) {
        const vec w = v_load(g->weight + r);
        const vdd own = vdd_where_positive(w, vdd_sub(vdd_load(x + r, low + r), shift), zero);
        const vdd left = weighted ? vdd_mul(vdd_of(w), own) : own;
        vdd_store(value + r, value_low + r, own);
        total = vdd_add_lazily(total, left);
        squares = vdd_add_lazily(squares, vdd_mul(left, own));
    }
    put_total(layout, g->record, 0, c, total);
    put_total(layout, g->record, c, c, squares);
    for (int i = 1; i < c; i++) {
        total = zero;
        for (ptrdiff_t r = 0, end = b->padded; r < end; r += LANES) {
            vdd left = vdd_load(value + r, value_low + r);
            left = weighted ? vdd_mul(vdd_of(v_load(g->weight + r)), left) : left;
            const vdd right = vdd_load(COLUMN(g->value, i) + r, COLUMN(g->low, i) + r);
            total = vdd_add_lazily(total, vdd_mul(left, right));
        }
        put_total(layout, g->record, i, c, total);
    }
}

/* Add rows to the records of the table's targets, which lie one after the other. */
FUNCTION int64_t add_with_gaps(void *work, const lf_table *table, int64_t start, int64_t stop,
                               const lf_record *layout, double *records)
{
    gap_summer g;
    block *b = &g.block;
    const int p = table->n_features;
    gap_summer_carve(&g, (uintptr_t)work, table, layout);
    block_attach(b, table);
    memset(COLUMN(b->low, -1), 0, PITCH * sizeof(double));
    memset(g.record, 0, (size_t)layout->size * sizeof(double));
    memset(g.peak, 0, ((size_t)b->n_columns + 1) * sizeof(double));
    for (; start < stop; start += b->rows) {
        block_seek(b, start, stop);
        pack(b, start, NULL);
        if (!inspect(b, g.peak))
            return start;
        normalise_parts(b);
        flag_rows(&g);
        for (int t = 0; t < table->n_targets; t++) {
            weigh_target(&g, COLUMN(b->panel, p + t), layout);
            int first = 0;
            while (first < b->rows && g.weight[first] == 0)
                first++;
            for (int c = 1; first < b->rows && c <= p + 1; c++) {
                const int j = c <= p ? c - 1 : p + t;
                const vdd shift = mean_shift(&g, j, c, first, layout);
                if (table->weighted)
                    sum_column(&g, j, c, shift, 1, layout);
                else
                    sum_column(&g, j, c, shift, 0, layout);
            }
            merge_groups(layout, 0, records + (ptrdiff_t)t * layout->size, g.record, g.scratch);
        }
    }
    return LF_OK;
}
