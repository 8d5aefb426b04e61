/* The fast pass: shift, scale by the root of the weight, and sum in float64.
 *
 * Its caller checks the result and falls back on the exact pass. So where no row
 * is left out, blocks are not even screened: a NaN spoils the sums, the check
 * fails, and the exact pass finds the row. */

/* Rows that are summed in float64 before that sum is added in double-double. More are faster but
 * less accurate: on repeated data the rounding errors all point one way, so they grow in
 * proportion to this number, not to its root. */
#define MAX_PENDING (16 * BLOCK_ROWS)

FUNCTION void add_pending(gram *g)
{
    flush_targets(&g->targets, &g->triangle, g->pending);
    for (size_t k = 0; k < g->size; k += LANES) {
        vdd_add_to(g->hi + k, g->lo + k, vdd_of(v_load(g->pending + k)));
        v_store(g->pending + k, v_set(0));
    }
    g->n_pending = 0;
}

INLINE void finish_fast(gram *g)
{
    if (g->n_pending)
        add_pending(g);
    for (int j = 0; g->slab.width && j < g->block.n_columns; j++) {
        g->least[j * LANES] = g->slab.least[j + 1];
        g->most[j * LANES] = g->slab.most[j + 1];
    }
    for (int t = 0, j = g->block.n_columns; g->has_shift && t < g->targets.count; t++, j++) {
        g->shift[j] = dd_of(*target_state(&g->targets, t, TARGET_SHIFT));
        v_store(g->least + j * LANES, v_set(*target_state(&g->targets, t, TARGET_LEAST)));
        v_store(g->most + j * LANES, v_set(*target_state(&g->targets, t, TARGET_MOST)));
    }
}

/* Track the range of `count` shifted columns, then scale them if `weighted`. Rows left out are
 * zeros, which widen no range: 0 is the shift, itself a value of the data. */
INLINE void track_ranges(gram *g, int first, int count, int weighted)
{
    block *b = &g->block;
    double *x = COLUMN(b->panel, first);
    const double *roots = COLUMN(b->panel, -1);
    vec least[4], most[4];
    UNROLL for (int j = 0; j < count; j++) {
        least[j] = v_load(g->least + (first + j) * LANES);
        most[j] = v_load(g->most + (first + j) * LANES);
    }
    int rows = b->padded;
    fetch share = prefetch_share(&b->ahead, (2 + weighted) * count);
    FOR_ROWS(r, rows, share) {
        UNROLL for (int j = 0; j < count; j++) {
            vec value = v_load_once(COLUMN(x, j) + r);
            least[j] = v_min(value, least[j]);
            most[j] = v_max(value, most[j]);
            if (weighted)
                v_store(COLUMN(x, j) + r, v_mul(value, v_load(roots + r)));
        }
    }
    UNROLL for (int j = 0; j < count; j++) {
        v_store(g->least + (first + j) * LANES, least[j]);
        v_store(g->most + (first + j) * LANES, most[j]);
    }
}

INLINE void track_block_ranges(gram *g, int weighted)
{
    for (int j = 0, n = g->block.n_columns; j < n; j += 4)
        UNROLL for (int count = 4; count > 0; count--)
            if (count == MIN(n - j, 4))
                track_ranges(g, j, count, weighted);
}

/* One feature and one target, both contiguous float64, need no panel. */
INLINE int is_simple(const lf_table *table)
{
    int simple = table->n_features == 1 && table->n_targets == 1 && !table->weighted &&
                 !table->absent && !table->offsets;
    for (const lf_column *c = table->columns; simple && c < table->columns + 2; c++)
        simple = c->type == LF_FLOAT64 && c->stride == 8 && !c->swapped && !c->mask;
    return simple;
}

/* Add one whole block of such a table, unless it holds a value that is not finite. */
INLINE int add_simple(gram *g, int64_t start)
{
    const lf_column *columns = g->block.table->columns;
    const char *xs = columns[0].data + 8 * start, *ys = columns[1].data + 8 * start;
    vec x_shift = v_set(g->shift[0].hi), y_shift = v_set(g->shift[1].hi), zero = v_set(0);
    vec x_least = v_load(g->least), y_least = v_load(g->least + LANES);
    vec x_most = v_load(g->most), y_most = v_load(g->most + LANES);
    vec x_sum = zero, y_sum = zero, xx = zero, xy = zero, yy = zero;
    fetch share = prefetch_share(&g->block.ahead, 1);
    FOR_ROWS(r, BLOCK_ROWS, share) {
        vec x = v_sub(v_load(xs + 8 * r), x_shift), y = v_sub(v_load(ys + 8 * r), y_shift);
        x_least = v_min(x, x_least);
        x_most = v_max(x, x_most);
        y_least = v_min(y, y_least);
        y_most = v_max(y, y_most);
        x_sum = v_add(x_sum, x);
        y_sum = v_add(y_sum, y);
        xx = v_fma(x, x, xx);
        xy = v_fma(x, y, xy);
        yy = v_fma(y, y, yy);
    }
    if (v_greater(v_set(INFINITY), v_add(xx, yy)) != ALL_LANES)
        return 0;
    v_store(g->least, x_least);
    v_store(g->least + LANES, y_least);
    v_store(g->most, x_most);
    v_store(g->most + LANES, y_most);
    vec tile[MAX_TILE];
    UNROLL for (int k = 0; k < ROUND_UP(3 * FAST_HELD, LANES); k++)
        tile[k] = zero;
    tile[0] = v_set(BLOCK_ROWS / LANES);
    tile[FAST_HELD] = x_sum;
    tile[FAST_HELD + 1] = xx;
    tile[2 * FAST_HELD] = y_sum;
    tile[2 * FAST_HELD + 1] = xy;
    tile[2 * FAST_HELD + 2] = yy;
    UNROLL for (int k = 0; k < 3 * FAST_HELD; k += LANES)
        v_add_to(g->pending + k, v_sum_each(tile + k));
    g->out->counts.n_obs += BLOCK_ROWS;
    return 1;
}

/* Add a packed block with the tiles of tiles.h, without a slab. */
INLINE void add_narrow(gram *g, int screened)
{
    block *b = &g->block;
    double *constant = COLUMN(b->panel, -1);
    ranges range = {g->least - LANES, g->most - LANES};
    const int weighted = b->table->weighted;
    if (weighted) {
        root_weights(b, constant);
        track_block_ranges(g, 1);
    } else {
        if (screened) {
            memcpy(constant, b->weight, (size_t)b->padded * sizeof(double));
        } else if (g->n_ones != b->rows) {
            g->n_ones = b->rows;
            for (int r = 0; r < b->padded; r++)
                constant[r] = r < b->rows;
        }
        if (!RANGES_IN_TILES)
            track_block_ranges(g, 0);
    }
    triangle packed = g->triangle;
    packed.n_columns = b->n_columns + 1;
    fast_products(&packed, constant, b->padded, g->pending, weighted ? NULL : &range, &b->ahead);
    if (g->targets.count)
        add_targets(&g->targets, b);
}

/* Whether a packed block can skip screen(): it is full, and no row of it would be left out. A bad
 * value then spoils the sums, and the exact pass finds it. Without weights, the block keeps the
 * ones that screening the first block gave it. */
INLINE int can_skip_screen(const block *b)
{
    const lf_table *table = b->table;
    if (table->frequency || table->drop || b->rows < b->height)
        return 0;
    unsigned positive = ALL_LANES;
    for (int r = 0; table->weighted && r < b->rows; r += LANES)
        positive &= v_greater(v_load(b->weight + r), v_set(0));
    return positive == ALL_LANES;
}

/* Add the block. Returns 0 if it was screened, and holds a value that is an error. */
INLINE int add_block(gram *g)
{
    block *b = &g->block;
    const int use_slab = g->slab.width > 0;
    /* A slab reads in place past the ends of rows, so it needs a row before and after the block. */
    const int interior =
        b->rows == b->height && b->start && b->start + b->rows < b->table->n_rows;
    const int screened = is_screened(b->table) || (use_slab && !interior);
    b->counts = (lf_counts){.n_obs = b->rows};
    if (screened || !use_slab)
        pack(b, b->start, g->shift);
    if (screened && !can_skip_screen(b) && !screen(b))
        return 0;
    if (use_slab)
        add_slabs(&g->slab, b, &g->triangle, screened ? NULL : g->shift, g->pending);
    else
        add_narrow(g, screened);
    count_block(g);
    return 1;
}

FUNCTION int64_t add_fast(gram *g, int64_t start, int64_t stop)
{
    block *b = &g->block;
    const int simple = is_simple(b->table);
    for (; start < stop; start += b->rows) {
        block_seek(b, start, stop);
        if (!g->has_shift) {
            pack(b, start, NULL);
            if (!screen(b))
                return start;
            if (b->counts.n_obs == 0) {
                count_block(g);
                continue;
            }
            start_sums(g);
        }
        if (g->n_pending >= (g->targets.count ? TARGETS_PENDING : MAX_PENDING))
            add_pending(g);
        g->n_pending += b->height;
        if (!(simple && b->rows == BLOCK_ROWS && add_simple(g, start)) && !add_block(g))
            return start;
    }
    return LF_OK;
}
