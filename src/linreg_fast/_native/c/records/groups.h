/* Sums by group: adding rows to the groups' records, and merging those. */

/* How many rows ahead a group's record is fetched: enough to hide a cache miss, but few, since a
 * record is many cache lines. */
#define GROUP_LOOKAHEAD 6

/* A block goes by runs if they are this long on average. Each costs about as much to set up as
 * this many rows cost one by one. */
#define RUN_ROWS 16

/* If a group's first row is an outlier, its squares about that row outgrow those about its mean by
 * the number of rows, and so does their rounding. So the groups in one block of this many are
 * looked at, and a shift that accounts for over this share of a column's squares is moved. */
#define BLOCKS_PER_LOOK 16
#define FAR_SHARE (255.0 / 256)

typedef struct {
    block block;
    lf_record layout;
    double *rows; /* of the block, as records.h takes them */
    levels levels;
    run run;
    double *shift; /* a row of the run */
    double *scratch;
    /* Rows that are shifted and wait to be added. */
    double *slots, *records[SLOTS], counts[SLOTS];
    int n_waiting;
} grouper;

INLINE size_t grouper_carve(grouper *g, uintptr_t work, const lf_table *table, int n_shared)
{
    arena memory = {work};
    block_carve(&g->block, table, &memory);
    g->layout = lf_record_of(table->n_features, n_shared);
    run_carve(&g->run, table, &g->layout, &memory);
    g->rows = g->run.right; /* with `right_low` after it; a block goes by rows or by runs */
    g->shift = take_doubles(&memory, 2 * (size_t)g->layout.pitch);
    levels_carve(&g->levels, table, &memory);
    g->scratch = take_doubles(&memory, lf_record_scratch(&g->layout));
    g->slots = take_doubles(&memory, SLOTS * (size_t)slot_size(&g->layout));
    g->n_waiting = 0;
    return memory.next - work;
}

FUNCTION size_t groups_bytes(const lf_table *table, int n_shared)
{
    grouper g;
    return grouper_carve(&g, 0, table, n_shared) + LINE_BYTES;
}

INLINE void grouper_open(grouper *g, void *work, const lf_table *table, int n_shared)
{
    grouper_carve(g, (uintptr_t)work, table, n_shared);
    block_attach(&g->block, table);
    memset(g->slots, 0, SLOTS * (size_t)slot_size(&g->layout) * sizeof(double));
    for (int r = 0; r < PITCH; r++) { /* for choose_columns() */
        COLUMN(g->block.panel, -1)[r] = 1;
        COLUMN(g->block.low, -1)[r] = 0;
    }
    levels_open(&g->levels, table, &g->layout);
    run_open(&g->run);
}

/* Write where each run starts, and where the last ends. Returns their number. */
INLINE int find_runs(const int32_t *codes, int rows, int *starts)
{
    int count = 1;
    starts[0] = 0;
    for (int r = 1; r < rows; r++) {
        starts[count] = r;
        count += codes[r] != codes[r - 1];
    }
    starts[count] = rows;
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

/* Whether all targets lack the same rows of the block. */
INLINE int have_same_gaps(const block *b)
{
    const double *first = COLUMN(b->panel, b->table->n_features);
    unsigned differ = 0;
    for (int t = 1; t < b->table->n_targets; t++)
        for (int r = 0; r < b->padded; r += LANES)
            differ |= v_present(v_load(COLUMN(first, t) + r)) ^ v_present(v_load(first + r));
    return !differ;
}

/* Write the block's rows, from the vector that has the given column on. */
INLINE void transpose_rows(grouper *g, int first)
{
    const block *b = &g->block;
    const ptrdiff_t pitch = g->layout.pitch;
    for (int k = first / LANES * LANES; k < pitch; k += LANES)
        for (int low = 0; low < 2; low++) {
            const double *columns[LANES];
            UNROLL for (int i = 0; i < LANES; i++)
                columns[i] = g->run.columns[low][k + i];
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

/* Make `row` the record's shift: its first, or a heavier one. */
FUNCTION void take_shift(grouper *g, double *record, const double *row, double weight)
{
    const lf_record *layout = &g->layout;
    if (record[LF_SHIFT_WEIGHT] == 0) {
        copy_doubles(record + layout->minimum, row, layout->pitch);
        copy_doubles(record + layout->maximum, row, layout->pitch);
    } else {
        add_waiting(g);
        move_levels(layout, g->levels.count, record, record, row);
    }
    move_shift(layout, record, row, weight, g->scratch);
}

/* Move the shift to the mean, in the columns where it is far from it. No row may be waiting. */
FUNCTION void recentre(grouper *g, double *record)
{
    const lf_record *layout = &g->layout;
    if (record[LF_N_OBS] * (1 - FAR_SHARE) < 1)
        return;
    const double weight = record_product(layout, record, 0, 0).hi;
    int any_far = 0;
    copy_doubles(g->shift, record + layout->shift_hi, layout->pitch);
    copy_doubles(g->shift + layout->pitch, record + layout->shift_lo, layout->pitch);
    for (int j = 1; j < layout->n_columns; j++) {
        const double total = record_product(layout, record, 0, j).hi, gap = total / weight;
        if (gap * total > FAR_SHARE * record_product(layout, record, j, j).hi) {
            dd_add_to(g->shift + j, g->shift + layout->pitch + j, dd_of(gap));
            any_far = 1;
        }
    }
    if (any_far)
        take_shift(g, record, g->shift, record[LF_SHIFT_WEIGHT]);
}

/* Add the block's rows [first, stop). */
FUNCTION void add_run(grouper *g, int first, int stop, double *record)
{
    run *u = &g->run;
    add_waiting(g);
    u->first = first;
    u->rows = stop - first;
    u->padded = ROUND_UP(u->rows, LINE_ROWS);
    const double most = weigh_run(u, &g->block, record);
    if (most == 0)
        return;
    if (outweighs_shift(most, record)) {
        int heaviest = 0;
        while (u->weight[heaviest] != most)
            heaviest++;
        for (int low = 0; low < 2; low++)
            for (int c = 0; c < g->layout.pitch; c++)
                g->shift[low * g->layout.pitch + c] = u->columns[low][c][first + heaviest];
        take_shift(g, record, g->shift, most);
    }
    add_run_products(u, &g->block, &g->layout, record);
    if (g->levels.count)
        add_run_to_levels(u, &g->block, &g->levels, &g->layout, record);
}

/* Add row r of the block. */
INLINE void add_to_group(grouper *g, const lf_record *layout, double *record, int r, double weight)
{
    const lf_table *table = g->block.table;
    const double *row = g->rows + 2 * r * layout->pitch;
    if (outweighs_shift(weight, record))
        take_shift(g, record, row, weight);
    widen_to_row(record + layout->minimum, record + layout->maximum, row, layout->n_columns);
    if (table->weighted && !table->frequency)
        record[LF_LOG_WEIGHT] += log(weight);
    double *slot = g->slots + g->n_waiting * slot_size(layout);
    shift_row(layout, record, row, weight, slot);
    if (g->levels.count)
        add_to_level(layout, record + g->levels.of_row[r], slot);
    g->records[g->n_waiting] = record;
    g->counts[g->n_waiting] = table->frequency ? weight : 1;
    if (++g->n_waiting == SLOTS)
        add_waiting(g);
}

/* Add the block's rows for one bundle, whose record is at `place` in each group's sums. */
INLINE void add_single_rows(grouper *g, const destinations *to, ptrdiff_t place)
{
    const block *b = &g->block;
    const lf_record layout = g->layout;
    for (int r = 0; r < b->rows; r++) {
        double *record = to->of_row[r] + place, *later = to->of_row[r + GROUP_LOOKAHEAD] + place;
        if (later != record) {
            prefetch_doubles(later, layout.hi);
            prefetch_doubles(later + layout.minimum, layout.size - layout.minimum);
            if (g->levels.count)
                prefetch_doubles(later + g->levels.of_row[r + GROUP_LOOKAHEAD], 2 * layout.pitch);
            prefetch_doubles(record + layout.hi, layout.minimum - layout.hi);
        }
        const double weight = b->table->weighted ? b->weight[r] : 1;
        if (b->table->drop &&
            (isnan(weight) || !is_complete(g->rows + 2 * r * layout.pitch, layout.n_columns)))
            record[LF_N_DROPPED]++;
        else if (weight > 0)
            add_to_group(g, &layout, record, r, weight);
    }
}

/* Add rows to their groups' records, one for each bundle of `n_shared` targets. A missing target
 * drops the row for that target only, so a gap that not all have is a bad value unless each is
 * alone. `peak` is widened to each column's largest absolute value. */
FUNCTION int64_t add_to_groups(void *work, const lf_table *table, int n_shared, int64_t start,
                               int64_t stop, const lf_labels *groups, double *peak)
{
    grouper g;
    destinations to;
    grouper_open(&g, work, table, n_shared);
    block *b = &g.block;
    const ptrdiff_t size = lf_group_size(&g.layout, g.levels.count);
    for (int64_t done = 0; start + done < stop; done += b->rows) {
        block_seek(b, start + done, stop);
        find_labels(&to, groups, done, stop - start);
        int starts[BLOCK_ROWS + 1];
        const int n_runs = find_runs(groups->codes + done, b->rows, starts);
        const int by_runs = n_runs * RUN_ROWS <= b->rows;
        pack(b, b->start, NULL);
        if (!inspect(b, peak) || (n_shared > 1 && table->drop && !have_same_gaps(b)))
            return b->start;
        normalise_parts(b);
        if (g.levels.count)
            find_levels(&g.levels, b, &g.layout);
        for (ptrdiff_t t = 0, place = 0; t < table->n_targets; t += n_shared, place += size) {
            choose_columns(&g.run, b, &g.layout, (int)t);
            for (int k = 0; by_runs && k < n_runs; k++)
                add_run(&g, starts[k], starts[k + 1], to.of_row[starts[k]] + place);
            if (!by_runs) {
                transpose_rows(&g, t ? table->n_features + 1 : 0); /* X is there already */
                add_single_rows(&g, &to, place);
            }
            if (done / BLOCK_ROWS % BLOCKS_PER_LOOK == 0) {
                add_waiting(&g);
                for (int k = 0; k < n_runs; k++)
                    recentre(&g, to.of_row[starts[k]] + place);
            }
        }
    }
    add_waiting(&g);
    return LF_OK;
}

/* Merge a group's record into another. */
FUNCTION void merge_groups(const lf_record *layout, int n_levels, double *into, const double *other,
                           double *scratch)
{
    const lf_record r = *layout;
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
