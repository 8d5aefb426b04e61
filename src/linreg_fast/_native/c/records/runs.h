/* Adding a run to a record: consecutive rows of a block that are all of one group.
 *
 * Vectors then go along the rows, through the exact kernel's tiles, and the record is updated once.
 * That is several times quicker than a row at a time. Columns are numbered as in the record. */

typedef struct {
    int first, rows, padded; /* its place in the block; `padded` is as the block's */
    double *weight;          /* from its first row on; 0 for the rows that are left out */
    double *right, *right_low, *left, *left_low, *bound; /* see `factors` in tiles.h */
    int *needs;
    const double **columns[2]; /* the high and low parts of the block's (1, x, y); then zeros */
    triangle triangle;
    size_t size; /* of the tiles' results: */
    double *hi, *lo;
} run;

INLINE void run_carve(run *u, const lf_table *table, const lf_record *layout, arena *memory)
{
    const int n = layout->n_columns;
    const size_t panel = (size_t)layout->pitch * PITCH;
    for (int low = 0; low < 2; low++)
        u->columns[low] = take(memory, (size_t)layout->pitch, sizeof(double *));
    u->right = take_doubles(memory, panel);
    u->right_low = take_doubles(memory, panel);
    u->left = table->weighted ? take_doubles(memory, panel) : u->right;
    u->left_low = table->weighted ? take_doubles(memory, panel) : u->right_low;
    u->weight = take_doubles(memory, BLOCK_ROWS);
    u->bound = take_doubles(memory, (size_t)n);
    u->needs = take(memory, (size_t)n, sizeof(int));
    u->triangle = (triangle){EXACT_HELD, n, layout->n_features + 1,
                             take(memory, (size_t)n, sizeof(size_t)), {0, 0}};
    u->size = triangle_measure(&u->triangle, NULL);
    u->hi = take_doubles(memory, u->size);
    u->lo = take_doubles(memory, u->size);
}

INLINE void run_open(run *u)
{
    const int n = u->triangle.n_columns;
    triangle_measure(&u->triangle, u->triangle.start);
    for (int c = 0; c < n; c++)
        u->needs[c] = BOTH_LOW;
}

/* Take the bundle that starts at this target. The table's last target fills up a short one. */
INLINE void choose_columns(run *u, const block *b, const lf_record *layout, int target)
{
    for (int c = 0; c < layout->pitch; c++) {
        const int j = c <= layout->n_features ? c - 1 : MIN(c + target, b->n_columns) - 1;
        const int used = c < layout->n_columns, two_parts = used && c > 0 && has_two_parts(b, j);
        u->columns[0][c] = used ? COLUMN(b->panel, j) : COLUMN(b->low, -1);
        u->columns[1][c] = COLUMN(b->low, two_parts ? j : -1);
    }
}

/* Set the run's weights, and add its counts to the record. Returns the largest weight. */
INLINE double weigh_run(run *u, const block *b, double *record)
{
    const lf_table *table = b->table;
    const int padded = u->padded;
    double *weight = u->weight;
    const vec zero = v_set(0);
    for (int r = 0; r < padded; r += LANES)
        v_store(weight + r, table->weighted ? v_load(b->weight + u->first + r) : v_set(1));
    for (int c = 1; table->drop && c <= u->triangle.n_crossed; c++) {
        const double *x = u->columns[0][c] + u->first;
        for (int r = 0; r < padded; r += LANES) /* NaN times 0 is NaN */
            v_store(weight + r, v_fma(v_load(x + r), zero, v_load(weight + r)));
    }
    for (int r = u->rows; r < padded; r++)
        weight[r] = 0;
    if (!table->weighted && !table->drop) {
        record[LF_N_OBS] += u->rows;
        return 1;
    }
    int n_kept = 0, n_dropped = padded;
    vec total = zero;
    for (int r = 0; r < padded; r += LANES) {
        vec w = v_load(weight + r);
        n_kept += count_bits(v_greater(w, zero));
        n_dropped -= count_bits(v_present(w));
        v_store(weight + r, w = v_max(w, zero));
        total = v_add(total, w);
    }
    double most = !table->weighted && n_kept, log_weight = 0;
    for (int r = 0; table->weighted && r < u->rows; r++) {
        most = MAX(weight[r], most);
        log_weight += weight[r] > 0 && !table->frequency ? log(weight[r]) : 0;
    }
    record[LF_N_OBS] += table->frequency ? v_total(total) : n_kept;
    record[LF_N_DROPPED] += n_dropped;
    record[LF_LOG_WEIGHT] += log_weight;
    return most;
}

/* Make the factors of column c, and widen the record's range to it. */
INLINE void shift_run(run *u, block *b, int c, const lf_record *layout, double *record)
{
    const double *x = u->columns[0][c] + u->first, *weights = u->weight;
    const double *low = u->columns[1][c] + u->first;
    double *right = COLUMN(u->right, c), *right_low = COLUMN(u->right_low, c);
    double *left = COLUMN(u->left, c), *left_low = COLUMN(u->left_low, c);
    const vdd shift = {v_set(record[layout->shift_hi + c]), v_set(record[layout->shift_lo + c])};
    const int weighted = b->table->weighted, rows = u->padded;
    vec squares = v_set(0), least = v_set(INFINITY), most = v_set(-INFINITY);
    fetch share = prefetch_share(&b->ahead, 8);
    FOR_ROWS(r, rows, share) {
        const vec w = v_load(weights + r), raw = v_where_positive(w, v_load(x + r), v_set(NAN));
        least = v_min(raw, least);
        most = v_max(raw, most);
        vdd value = vdd_sub((vdd){raw, v_load(low + r)}, shift);
        vdd product = value = vdd_where_positive(w, value, vdd_of(v_set(0)));
        vdd_store(right + r, right_low + r, value);
        if (weighted) {
            product = vdd_mul(vdd_of(w), value);
            vdd_store(left + r, left_low + r, product);
        }
        squares = v_fma(product.hi, value.hi, squares);
    }
    u->bound[c] = bound_from(v_total(squares));
    double range[2][LANES];
    v_store(range[0], least);
    v_store(range[1], most);
    v_widen(range[0], range[1], dd_of(0), record + layout->minimum + c,
            record + layout->maximum + c);
}

/* Add the products of a run that has been weighed, to a record that has its shift. */
FUNCTION void add_run_products(run *u, block *b, const lf_record *layout, double *record)
{
    for (int c = 0; c < layout->n_columns; c++)
        shift_run(u, b, c, layout, record);
    memset(u->hi, 0, u->size * sizeof(double));
    memset(u->lo, 0, u->size * sizeof(double));
    const factors f = {u->left, u->left_low, u->right, u->right_low, u->bound, u->needs, u->padded};
    exact_products(&u->triangle, &f, u->hi, u->lo, &b->ahead);
    for (int j = 0; j < layout->n_columns; j++)
        FOR_FACTORS(i, j, layout) {
            const size_t from = tile_index(&u->triangle, EXACT_HELD, i, j);
            double *to = record + lf_record_index(layout, i, j);
            dd_add_to(to + layout->hi, to + layout->lo, (lf_dd){u->hi[from], u->lo[from]});
        }
}

/* After that, add each row to the total of its level. Any past the end of the run are zeros. */
FUNCTION void add_run_to_levels(const run *u, block *b, const levels *l, const lf_record *layout,
                                double *record)
{
    destinations to;
    for (int r = 0; r < ROUND_UP(u->rows, 4) + LABELS_LOOKAHEAD; r++)
        to.of_row[r] = record + l->of_row[u->first + MIN(r, u->rows - 1)];
    for (int c = layout->n_columns; c % LANES; c++) { /* fill the last vector across the columns */
        memset(COLUMN(u->left, c), 0, (size_t)u->padded * sizeof(double));
        memset(COLUMN(u->left_low, c), 0, (size_t)u->padded * sizeof(double));
    }
    for (int k = 0; k < layout->n_columns; k += LANES)
        add_to_labels(&to, u->rows, COLUMN(u->left, k), COLUMN(u->left_low, k), k, layout->pitch,
                      &b->ahead);
}
