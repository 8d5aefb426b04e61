/* Sums by group.
 *
 * The groups are divided among the threads, not the rows: each thread reads the blocks that have
 * rows of its own groups, and adds those. So there is one set of records, summed in one order, for
 * any number of threads. */

/* How many rows ahead a group's record is fetched: enough to hide a cache miss, but few, since a
 * record is many cache lines. */
#define GROUP_LOOKAHEAD 6

typedef struct {
    block block;
    lf_record layout;
    double *rows; /* of the block, as records.h takes them */
    int *picked;  /* the thread's own among them */
    int n_levels, *level_of; /* see levels.h */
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
    g->level_of = take(&memory, (size_t)all_features(table), sizeof(int));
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
    for (int r = 0; r < BLOCK_ROWS; r++) {
        COLUMN(g->block.panel, -1)[r] = 1;
        COLUMN(g->block.low, -1)[r] = 0;
    }
    g->n_levels = number_levels(table, g->level_of);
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

/* Make the coarse and fine parts of each column that has both a double-double. */
INLINE void normalise_parts(block *b)
{
    for (int j = 0; j < b->n_columns; j++)
        for (int r = 0; has_two_parts(b, j) && r < b->padded; r += LANES) {
            double *x = COLUMN(b->panel, j) + r, *low = COLUMN(b->low, j) + r;
            vec sum = v_add(v_load(x), v_load(low));
            vdd_store(x, low, (vdd){sum, v_sum_error(v_load(x), v_load(low), sum)});
        }
}

/* The high or low parts of column c of (1, x, y). Past those, the zeros of column -1 of `low`. */
INLINE const double *record_column(const block *b, int target, int c, int low)
{
    const int p = b->table->n_features, j = c <= p ? c - 1 : p + target;
    if (c > p + 1 || (low && (c == 0 || !has_two_parts(b, j))))
        return COLUMN(b->low, -1);
    return COLUMN(low ? b->low : b->panel, j);
}

/* Write the block's rows for this target. Only y differs from those for the one before. */
INLINE void transpose_rows(grouper *g, int target)
{
    const block *b = &g->block;
    const ptrdiff_t pitch = g->layout.pitch, n = g->layout.n_columns;
    for (int k = target ? (n - 1) / LANES * LANES : 0; k < n; k += LANES)
        for (int low = 0; low < 2; low++) {
            const double *columns[LANES];
            UNROLL for (int i = 0; i < LANES; i++)
                columns[i] = record_column(b, target, k + i, low);
            for (ptrdiff_t r = 0; r < b->rows; r += 4) {
                const char *at[LANES];
                vec rows[4];
                UNROLL for (int i = 0; i < LANES; i++)
                    at[i] = (const char *)(columns[i] + r);
                v_transpose(at, 0, rows);
                UNROLL for (int i = 0; i < 4; i++)
                    v_store(g->rows + (2 * (r + i) + low) * pitch + k, rows[i]);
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

INLINE double *level_total(const grouper *g, double *record, int r)
{
    return record + lf_group_size(&g->layout, level_of_row(&g->block, g->level_of, r));
}

/* Add row r of the block. */
INLINE void add_to_group(grouper *g, const lf_record *layout, double *record, int r, double weight)
{
    const lf_table *table = g->block.table;
    const double *row = g->rows + 2 * r * layout->pitch;
    if (outweighs_shift(weight, record)) {
        if (record[LF_SHIFT_WEIGHT] == 0) {
            copy_doubles(record + layout->minimum, row, layout->pitch);
            copy_doubles(record + layout->maximum, row, layout->pitch);
        } else {
            add_waiting(g);
            move_levels(layout, g->n_levels, record, record, row);
        }
        move_shift(layout, record, row, weight, g->scratch);
    }
    widen_to_row(record + layout->minimum, record + layout->maximum, row, layout->n_columns);
    if (table->weighted && !table->frequency)
        record[LF_LOG_WEIGHT] += log(weight);
    double *slot = g->slots + g->n_waiting * slot_size(layout);
    shift_row(layout, record, row, weight, slot);
    if (g->n_levels)
        add_to_level(layout, level_total(g, record, r), slot);
    g->records[g->n_waiting] = record;
    g->counts[g->n_waiting] = table->frequency ? weight : 1;
    if (++g->n_waiting == SLOTS)
        add_waiting(g);
}

/* Add the picked rows for one target, whose records lie `stride` apart. */
INLINE void add_picked(grouper *g, int count, const int32_t *codes, double *records,
                       ptrdiff_t stride)
{
    const block *b = &g->block;
    const lf_record layout = g->layout;
    for (int k = 0; k < count; k++) {
        const int r = g->picked[k], ahead = g->picked[k + GROUP_LOOKAHEAD];
        if (codes[ahead] != codes[r]) {
            double *later = records + codes[ahead] * stride;
            prefetch_doubles(later, layout.hi);
            prefetch_doubles(later + layout.minimum, layout.size - layout.minimum);
            if (g->n_levels)
                prefetch_doubles(level_total(g, later, ahead), 2 * layout.pitch);
            prefetch_doubles(records + codes[r] * stride + layout.hi, layout.minimum - layout.hi);
        }
        double *record = records + codes[r] * stride;
        const double weight = b->table->weighted ? b->weight[r] : 1;
        if (b->table->drop &&
            (isnan(weight) || !is_complete(g->rows + 2 * r * layout.pitch, layout.n_columns)))
            record[LF_N_DROPPED]++;
        else if (weight > 0)
            add_to_group(g, &layout, record, r, weight);
    }
}

/* Add rows to `records`, n_targets for each group. A missing target drops the row for that target
 * only. The blocks that are read are checked, and widen `peak` to each column's largest absolute
 * value. Part 0 also reads those that may have no rows of any group. */
FUNCTION int64_t add_to_groups(void *work, const lf_table *table, int64_t start, int64_t stop,
                               const int32_t *codes, int part, int n_parts, double *records,
                               double *peak)
{
    grouper g;
    grouper_open(&g, work, table);
    block *b = &g.block;
    const ptrdiff_t size = lf_group_size(&g.layout, g.n_levels);
    for (; start < stop; start += b->rows, codes += b->rows) {
        block_seek(b, start, stop);
        prefetch_codes(codes, BLOCK_ROWS);
        const int count = pick_rows(&g, codes, part, n_parts);
        if (!count && (part > 0 || codes[0] >= 0))
            continue;
        if (g.n_levels)
            pack_and_list(b);
        else
            pack(b, start, NULL);
        if (!inspect(b, peak))
            return start;
        normalise_parts(b);
        for (int target = 0; target < table->n_targets; target++) {
            transpose_rows(&g, target);
            add_picked(&g, count, codes, records + target * size, size * table->n_targets);
        }
    }
    add_waiting(&g);
    return LF_OK;
}

/* Merge a group's record into another. */
FUNCTION void merge_groups(int n_features, int n_levels, double *into, const double *other,
                           double *scratch)
{
    const lf_record r = lf_record_of(n_features);
    double n_dropped = into[LF_N_DROPPED] + other[LF_N_DROPPED];
    double log_weight = into[LF_LOG_WEIGHT] + other[LF_LOG_WEIGHT];
    if (into[LF_N_OBS] == 0) {
        copy_doubles(into, other, lf_group_size(&r, n_levels));
    } else if (other[LF_N_OBS] > 0) {
        const double *shift = with_heavier_shift(into, other) + r.shift_hi;
        move_levels(&r, n_levels, into, into, shift);
        move_levels(&r, n_levels, into, other, shift);
        merge_records(&r, into, into, other, scratch);
        widen_to_row(into + r.minimum, into + r.maximum, other + r.minimum, r.n_columns);
        widen_to_row(into + r.minimum, into + r.maximum, other + r.maximum, r.n_columns);
    }
    into[LF_N_DROPPED] = n_dropped;
    into[LF_LOG_WEIGHT] = log_weight;
}

typedef struct {
    solver solver;
    double *queue;  /* a record for each lane */
    vdd *functions; /* for group_models.h */
} group_solver;

INLINE size_t group_solver_carve(group_solver *g, uintptr_t work, const lf_small_fit *fit)
{
    arena memory = {work};
    solver_carve(&g->solver, fit, &memory);
    g->queue = take_doubles(&memory, (size_t)g->solver.layout.minimum * LANES);
    g->functions = take(&memory, 2 * ((size_t)fit->n_features + 1), sizeof(vdd));
    return memory.next - work;
}

FUNCTION size_t solve_groups_bytes(const lf_small_fit *fit)
{
    group_solver g;
    return group_solver_carve(&g, 0, fit) + LINE_BYTES;
}

/* Solve the records at records + order[k] * stride into row k, for k in [start, stop). */
FUNCTION void solve_groups(void *work, const lf_small_fit *fit, const double *records,
                           ptrdiff_t stride, const int64_t *order, int64_t start, int64_t stop,
                           const lf_estimates *out)
{
    group_solver g;
    group_solver_carve(&g, (uintptr_t)work, fit);
    const int size = g.solver.layout.minimum;
    for (; start < stop; start += LANES) {
        int64_t row[LANES];
        for (int lane = 0; lane < LANES; lane++) {
            int64_t k = MIN(start + lane, stop - 1);
            copy_doubles(g.queue + lane * size, records + order[k] * stride, size);
            out->n_obs[k] = (int64_t)g.queue[lane * size + LF_N_OBS];
            row[lane] = k;
        }
        solve_lanes(&g.solver, g.queue, size, row, out);
    }
}
