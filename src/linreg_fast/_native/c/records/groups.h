/* Sums by group.
 *
 * The groups are divided among the threads, not the rows: each thread reads every block and adds
 * the rows of its own groups. So there is one set of records, summed in one order, for any
 * number of threads. */

/* How many rows ahead a group's record is fetched: enough to hide a cache miss, but few, since a
 * record is many cache lines. */
#define GROUP_LOOKAHEAD 6

typedef struct {
    block block;
    lf_record layout;
    double *rows; /* the thread's own rows of the block, as records.h takes them */
    int *picked;  /* their places in the block */
    double *scratch;
    /* Rows that are shifted and wait to be added. */
    double *slots, *records[SLOTS], counts[SLOTS];
    int n_waiting;
} grouper;

INLINE size_t grouper_carve(grouper *g, uintptr_t work, const lf_table *table)
{
    arena memory = {work};
    block_carve(&g->block, table, &memory);
    g->layout = lf_record_of(table->n_features);
    g->rows = take_doubles(&memory, 2 * (size_t)g->layout.pitch * BLOCK_ROWS);
    g->picked = take(&memory, BLOCK_ROWS + GROUP_LOOKAHEAD, sizeof(int));
    g->scratch = take_doubles(&memory, lf_record_scratch(&g->layout));
    g->slots = take_doubles(&memory, SLOTS * (size_t)slot_size(&g->layout));
    g->n_waiting = 0;
    return memory.next - work;
}

FUNCTION size_t groups_bytes(const lf_table *table)
{
    grouper g;
    return grouper_carve(&g, 0, table) + LINE_BYTES;
}

INLINE void grouper_open(grouper *g, void *work, const lf_table *table)
{
    grouper_carve(g, (uintptr_t)work, table);
    const int pitch = g->layout.pitch;
    block_attach(&g->block, table);
    memset(g->rows, 0, 2 * (size_t)pitch * BLOCK_ROWS * sizeof(double));
    memset(g->slots, 0, SLOTS * (size_t)slot_size(&g->layout) * sizeof(double));
    for (int r = 0; r < BLOCK_ROWS; r++)
        g->rows[2 * r * pitch] = 1;
}

/* Note which rows of the block belong to this part of the groups, and return their number. A
 * multiplicative hash of the code assigns groups to parts. */
INLINE int pick_rows(grouper *g, const int32_t *codes, int part, int n_parts)
{
    int count = 0;
    for (int r = 0; r < g->block.rows; r++) {
        uint32_t mixed = (uint32_t)codes[r] * 2654435769u;
        g->picked[count] = r;
        count += (codes[r] >= 0) & ((int)((uint64_t)mixed * (uint32_t)n_parts >> 32) == part);
    }
    for (int k = 0; k < GROUP_LOOKAHEAD && count; k++)
        g->picked[count + k] = g->picked[count - 1];
    return count;
}

/* Copy a column of the block into place `to` of the picked rows. */
INLINE void pick_column(grouper *g, int count, int j, int to)
{
    const block *b = &g->block;
    const double *x = COLUMN(b->panel, j), *low = COLUMN(b->low, j);
    double *out = g->rows + to;
    const ptrdiff_t pitch = g->layout.pitch;
    if (has_two_parts(b, j)) {
        for (int k = 0; k < count; k++, out += 2 * pitch) {
            lf_dd value = dd_sum(x[g->picked[k]], low[g->picked[k]]);
            out[0] = value.hi;
            out[pitch] = value.lo;
        }
    } else {
        for (int k = 0; k < count; k++, out += 2 * pitch) {
            out[0] = x[g->picked[k]];
            out[pitch] = 0;
        }
    }
}

INLINE int is_complete(const double *row, int n_columns)
{
    unsigned present = ALL_LANES;
    for (int k = 0; k < n_columns; k += LANES)
        present &= v_present(v_load(row + k));
    return present == ALL_LANES;
}

INLINE void widen_to_row(double *minimum, double *maximum, const double *row, int n_columns)
{
    for (int k = 0; k < n_columns; k += LANES) {
        v_store(minimum + k, v_min(v_load(row + k), v_load(minimum + k)));
        v_store(maximum + k, v_max(v_load(row + k), v_load(maximum + k)));
    }
}

INLINE void prefetch_doubles(const double *p, int count)
{
    for (int k = 0; k < count; k += LINE_ROWS)
        __builtin_prefetch(p + k, 1, 3);
}

FUNCTION void add_waiting(grouper *g)
{
    const lf_record layout = g->layout;
    for (int k = 0; k < g->n_waiting; k++)
        add_slot(&layout, g->records[k], g->records[k], g->slots + k * slot_size(&layout),
                 g->counts[k]);
    g->n_waiting = 0;
}

INLINE void add_to_group(grouper *g, const lf_record *layout, double *record, const double *row,
                         double weight)
{
    const lf_table *table = g->block.table;
    if (outweighs_shift(weight, record)) {
        if (record[LF_SHIFT_WEIGHT] == 0) {
            copy_doubles(record + layout->minimum, row, layout->pitch);
            copy_doubles(record + layout->maximum, row, layout->pitch);
        } else {
            add_waiting(g);
        }
        move_shift(layout, record, row, weight, g->scratch);
    }
    widen_to_row(record + layout->minimum, record + layout->maximum, row, layout->n_columns);
    if (table->weighted && !table->frequency)
        record[LF_LOG_WEIGHT] += log(weight);
    shift_row(layout, record, row, weight, g->slots + g->n_waiting * slot_size(layout));
    prefetch_doubles(record + layout->hi, layout->minimum - layout->hi);
    g->records[g->n_waiting] = record;
    g->counts[g->n_waiting] = table->frequency ? weight : 1;
    if (++g->n_waiting == SLOTS)
        add_waiting(g);
}

/* Add rows to `records`, n_targets for each group. A missing target drops the row
 * for that target only. Part 0 also checks the values, and widens `peak` to each column's
 * largest absolute value. */
FUNCTION int64_t add_to_groups(void *work, const lf_table *table, int64_t start, int64_t stop,
                               const int32_t *codes, int part, int n_parts, double *records,
                               double *peak)
{
    grouper g;
    grouper_open(&g, work, table);
    block *b = &g.block;
    const lf_record layout = g.layout;
    const ptrdiff_t stride = (ptrdiff_t)layout.size * table->n_targets;
    for (; start < stop; start += b->rows, codes += b->rows) {
        block_seek(b, start, stop);
        prefetch_codes(codes, BLOCK_ROWS);
        pack(b, start, NULL);
        if (part == 0 && !inspect(b, peak))
            return start;
        int count = pick_rows(&g, codes, part, n_parts);
        for (int j = 0; j < table->n_features; j++)
            pick_column(&g, count, j, j + 1);
        for (int target = 0; target < table->n_targets; target++) {
            pick_column(&g, count, table->n_features + target, table->n_features + 1);
            double *own = records + (ptrdiff_t)target * layout.size;
            for (int k = 0; k < count; k++) {
                const double *later = own + codes[g.picked[k + GROUP_LOOKAHEAD]] * stride;
                prefetch_doubles(later, layout.hi);
                prefetch_doubles(later + layout.minimum, layout.size - layout.minimum);
                double *record = own + codes[g.picked[k]] * stride;
                const double *row = g.rows + 2 * k * layout.pitch;
                double weight = table->weighted ? b->weight[g.picked[k]] : 1;
                if (isnan(weight) || !is_complete(row, layout.n_columns))
                    record[LF_N_DROPPED]++;
                else if (weight > 0)
                    add_to_group(&g, &layout, record, row, weight);
            }
        }
    }
    add_waiting(&g);
    return LF_OK;
}

/* Merge a group's record into another. */
FUNCTION void merge_groups(int n_features, double *into, const double *other, double *scratch)
{
    const lf_record r = lf_record_of(n_features);
    double n_dropped = into[LF_N_DROPPED] + other[LF_N_DROPPED];
    double log_weight = into[LF_LOG_WEIGHT] + other[LF_LOG_WEIGHT];
    if (into[LF_N_OBS] == 0) {
        copy_doubles(into, other, r.size);
    } else if (other[LF_N_OBS] > 0) {
        merge_records(&r, into, into, other, scratch);
        widen_to_row(into + r.minimum, into + r.maximum, other + r.minimum, r.n_columns);
        widen_to_row(into + r.minimum, into + r.maximum, other + r.maximum, r.n_columns);
    }
    into[LF_N_DROPPED] = n_dropped;
    into[LF_LOG_WEIGHT] = log_weight;
}

INLINE size_t group_solver_carve(solver *s, double **queue, uintptr_t work, const lf_small_fit *fit)
{
    arena memory = {work};
    solver_carve(s, fit, &memory);
    *queue = take_doubles(&memory, (size_t)s->layout.minimum * LANES);
    return memory.next - work;
}

FUNCTION size_t solve_groups_bytes(const lf_small_fit *fit)
{
    solver s;
    double *queue;
    return group_solver_carve(&s, &queue, 0, fit) + LINE_BYTES;
}

/* Solve the records at records + order[k] * stride into row k, for k in [start, stop). */
FUNCTION void solve_groups(void *work, const lf_small_fit *fit, const double *records,
                           ptrdiff_t stride, const int64_t *order, int64_t start, int64_t stop,
                           const lf_estimates *out)
{
    solver s;
    double *queue;
    group_solver_carve(&s, &queue, (uintptr_t)work, fit);
    const int size = s.layout.minimum;
    for (; start < stop; start += LANES) {
        int64_t row[LANES];
        for (int lane = 0; lane < LANES; lane++) {
            int64_t k = MIN(start + lane, stop - 1);
            copy_doubles(queue + lane * size, records + order[k] * stride, size);
            out->n_obs[k] = (int64_t)queue[lane * size + LF_N_OBS];
            row[lane] = k;
        }
        solve_lanes(&s, queue, size, row, out);
    }
}
