/* What the fast and the exact pass share: their state, the choice of a shift, and the step from
 * products about the shift to centred sums. */

/* LF_MAX_SQUARED_MEAN as a share of the mean square. */
#define MAX_MEAN_SHARE (LF_MAX_SQUARED_MEAN / (LF_MAX_SQUARED_MEAN + 1.0))

typedef struct {
    block block;
    slab slab; /* of width 0 unless it is used */
    many_targets targets; /* if they are used, the block has only the features */
    triangle triangle;
    lf_sums *out;
    int exact, has_shift;
    lf_dd *shift; /* a coarse and a fine part, as pack() reads them */
    size_t size;  /* of the three arrays of products that follow */
    double *hi, *lo;
    double *pending; /* fast: float64 products not yet added to hi and lo */
    int n_pending;   /* the rows in them */
    int n_ones;           /* fast: how many ones the panel's constant column holds */
    double *least, *most; /* a vector per column; those at -1 are the constant's, and unused */
    double *scratch;
    /* exact only */
    double *weighted, *weighted_low; /* the panel times the weights */
    double *bound;                   /* this and `needs`: see `factors` in tiles.h */
    int *needs;
    const uint8_t *unshifted; /* the columns that the caller knows to need no shift */
    double *sums, *squares, weight; /* rough totals about the current shift, to detect drift */
} gram;

INLINE size_t gram_carve(gram *g, uintptr_t work, const lf_table *table, int exact)
{
    arena memory = {work + sizeof(gram)};
    block_carve(&g->block, table, &memory);
    int n = g->block.n_columns;
    targets_carve(&g->targets, table, !exact && has_many_targets(table) ? table->n_targets : 0,
                  &memory);
    g->block.n_columns -= g->targets.count;
    int use_slab = !exact && !g->targets.count && takes_slabs(table);
    int held = use_slab ? SLAB_HELD : FAST_HELD;
    g->block.height = use_slab ? SLAB_ROWS : exact ? BLOCK_ROWS : cached_height(g->block.n_columns);
    slab_carve(&g->slab, use_slab ? n + 1 : 0, &memory);
    g->triangle = (triangle){exact ? EXACT_HELD : held, n + 1, table->n_features + 1, NULL,
                             g->out ? g->out->share : (lf_share){0, 0}};
    g->triangle.start = take(&memory, (size_t)n + 1, sizeof(size_t));
    g->size = triangle_measure(&g->triangle, NULL);
    g->shift = take(&memory, (size_t)n, sizeof(lf_dd));
    g->hi = take_doubles(&memory, g->size);
    g->lo = take_doubles(&memory, g->size);
    g->pending = take_doubles(&memory, exact ? 0 : g->size);
    g->least = take_doubles(&memory, ((size_t)n + 1) * LANES);
    g->most = take_doubles(&memory, ((size_t)n + 1) * LANES);
    g->scratch = take_doubles(&memory, 5 * (size_t)n);
    g->bound = take_doubles(&memory, (size_t)n + 1);
    g->needs = take(&memory, (size_t)n + 1, sizeof(int));
    g->sums = take_doubles(&memory, (size_t)n);
    g->squares = take_doubles(&memory, (size_t)n);
    g->weighted = take_panel(&memory, exact && table->weighted ? n : 0);
    g->weighted_low = take_panel(&memory, exact && table->weighted ? n : 0);
    return memory.next - work;
}

FUNCTION size_t gram_bytes(const lf_table *table, int exact)
{
    gram g = {.out = NULL};
    return gram_carve(&g, 0, table, exact) + LINE_BYTES;
}

/* `out` must hold no rows yet. `unshifted` may be NULL. */
FUNCTION void gram_begin(void *work, const lf_table *table, int exact, const uint8_t *unshifted,
                         lf_sums *out)
{
    gram *g = work;
    *g = (gram){.out = out, .exact = exact, .unshifted = unshifted};
    gram_carve(g, (uintptr_t)work, table, exact);
    triangle_measure(&g->triangle, g->triangle.start);
    slab_begin(&g->slab, &g->block, table);
    memset(g->least, 0, LANES * sizeof(double));
    memset(g->most, 0, LANES * sizeof(double));
    g->least += LANES;
    g->most += LANES;
    if (!exact)
        memset(g->pending, 0, g->size * sizeof(double));
}

INLINE int is_unshifted(const gram *g, int j) { return g->unshifted && g->unshifted[j]; }

/* The first row whose gap is nearest to `mean`; `origin`, whose gap is 0, unless one is nearer. */
INLINE int nearest_row(const double *gaps, int rows, double mean, int origin)
{
    vec distance = v_set(fabs(mean));
    for (int r = 0; r < rows; r += LANES)
        distance = v_min(v_abs(v_sub(v_load(gaps + r), v_set(mean))), distance);
    double lanes[LANES], least = fabs(mean);
    v_store(lanes, distance);
    for (int lane = 0; lane < LANES; lane++)
        least = MIN(lanes[lane], least);
    for (int r = 0; least < fabs(mean) && r < rows; r += LANES) {
        unsigned farther = v_greater(v_abs(v_sub(v_load(gaps + r), v_set(mean))), v_set(least));
        if (farther != ALL_LANES)
            return r + __builtin_ctz(~farther);
    }
    return origin;
}

/* The shift for column j of a screened, unshifted block: the value nearest its mean. Taking it
 * from the data leaves a constant column exactly zero, and whole numbers whole. Where the mean is
 * small beside the spread, it is 0. A tiny shift would give all float32 values the same last bits,
 * and their products would then all round one way. */
INLINE lf_dd choose_shift(const gram *g, int j, int heaviest, double weight)
{
    const block *b = &g->block;
    const double *x = COLUMN(b->panel, j), *low = COLUMN(b->low, j);
    int two_parts = has_two_parts(b, j);
    lf_dd first = {x[heaviest], two_parts ? low[heaviest] : 0};
    double gaps[BLOCK_ROWS];
    vec sum = v_set(0), squares = v_set(0), least = v_set(0), most = v_set(0);
    for (int r = 0; r < b->padded; r += LANES) {
        vec w = v_load(b->weight + r), gap = v_sub(v_load(x + r), v_set(first.hi));
        if (two_parts)
            gap = v_add(gap, v_sub(v_load(low + r), v_set(first.lo)));
        sum = v_fma(w, gap, sum);
        squares = v_fma(v_mul(w, gap), gap, squares);
        least = v_min(v_where_positive(w, gap, least), least);
        most = v_max(v_where_positive(w, gap, most), most);
        v_store(gaps + r, v_where_positive(w, gap, v_set(INFINITY)));
    }
    double mean_gap = v_total(sum) / weight, mean = first.hi + first.lo + mean_gap;
    double variance = v_total(squares) / weight - mean_gap * mean_gap;
    /* Half the allowed share, so that the next block does not undo the choice. */
    if (g->exact && variance > 0 && mean * mean * 2 * (1 - MAX_MEAN_SHARE) <= variance)
        return dd_of(0);
    /* The fast pass loses a share of its digits to any mean, and needs a shift within the range. */
    vec zero = v_set(-first.hi);
    if (16 * mean * mean < variance && v_greater(zero, least) && v_greater(most, zero))
        return dd_of(0);
    int nearest = nearest_row(gaps, b->padded, mean_gap, heaviest);
    return (lf_dd){x[nearest], two_parts ? low[nearest] : 0};
}

/* Choose the shifts from the block, which must have a row of positive weight, and zero the sums. */
FUNCTION void start_sums(gram *g)
{
    const block *b = &g->block;
    int heaviest = 0;
    double weight = 0;
    for (int r = 0; r < b->rows; r++) {
        weight += b->weight[r];
        if (b->weight[r] > b->weight[heaviest])
            heaviest = r;
    }
    for (int j = 0; j < b->n_columns; j++) {
        g->shift[j] = is_unshifted(g, j) ? dd_of(0) : choose_shift(g, j, heaviest, weight);
        g->sums[j] = g->squares[j] = 0;
        v_store(g->least + j * LANES, v_set(INFINITY));
        v_store(g->most + j * LANES, v_set(-INFINITY));
    }
    if (g->targets.count)
        start_targets(&g->targets, b);
    memset(g->hi, 0, g->size * sizeof(double));
    memset(g->lo, 0, g->size * sizeof(double));
    g->weight = 0;
    g->has_shift = 1;
}

/* Add a screened block's counts to the result. Each dropped row is counted under the first value
 * that it lacks. */
INLINE void count_block(gram *g)
{
    const block *b = &g->block;
    const lf_table *table = b->table;
    add_counts(&g->out->counts, &b->counts);
    for (int r = 0, left = g->out->missing ? (int)b->counts.n_dropped : 0; left; r++) {
        if (!isnan(b->flags[r]))
            continue;
        int64_t row = b->start + r;
        int cause = absent_cause(table, row), j = 0;
        int last = table->entries.any_spread ? b->entries.first_missing[r] : b->n_columns;
        while (!cause && j < last && !is_missing(table->columns + j, row))
            j++;
        g->out->missing[cause || j == b->n_columns ? g->out->n_columns + cause : j]++;
        left--;
    }
}

INLINE void add_tiles(gram *g, int held)
{
    lf_sums *out = g->out;
    for (int i = 0; i < out->n_columns; i++) {
        if (!has_column(out->share, i + 1))
            continue;
        size_t from = tile_index(&g->triangle, held, i + 1, i + 1);
        const double *restrict from_hi = g->hi + from, *restrict from_lo = g->lo + from;
        double *restrict hi = out->hi + product_index(out, i, i);
        double *restrict lo = out->lo + product_index(out, i, i);
        int count = i < out->n_features ? out->n_columns - i : 1;
        for (int j = 0; j < count; j++)
            dd_add_to(hi + j, lo + j, (lf_dd){from_hi[j * held], from_lo[j * held]});
        if (!g->exact)
            out->rounded[i] += from_hi[0];
    }
}

/* Centre the products summed since start_sums() and merge them into the result. */
FUNCTION void merge_into_result(gram *g)
{
    if (!g->has_shift)
        return;
    g->has_shift = 0;
    lf_sums *out = g->out;
    int n = out->n_columns, held = g->triangle.held;
    double *origin = g->scratch, *mean_hi = origin + n, *mean_lo = mean_hi + n;
    lf_dd weight = dd_sum(g->hi[0], g->lo[0]);
    for (int j = 0; j < n; j++) {
        size_t at = tile_index(&g->triangle, held, 0, j + 1);
        lf_dd mean = dd_div((lf_dd){g->hi[at], g->lo[at]}, weight);
        mean_hi[j] = mean.hi;
        mean_lo[j] = mean.lo;
    }
    if (g->exact)
        add_tiles(g, EXACT_HELD);
    else if (g->slab.width)
        add_tiles(g, SLAB_HELD);
    else
        add_tiles(g, FAST_HELD);
    add_outer(out, dd_neg(weight), mean_hi, mean_lo);
    for (int j = 0; j < n; j++) {
        lf_dd shift = dd_sum(g->shift[j].hi, g->shift[j].lo);
        origin[j] = shift.hi;
        dd_add_to(mean_hi + j, mean_lo + j, dd_of(shift.lo));
        if (has_column(out->share, j + 1))
            v_widen(g->least + j * LANES, g->most + j * LANES, g->exact ? dd_of(0) : shift,
                    out->minimum + j, out->maximum + j);
    }
    merge_means(out, weight, origin, mean_hi, mean_lo, mean_lo + n);
}
