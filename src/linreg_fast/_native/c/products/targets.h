/* The fast products of a few features with many targets: floats that lie side by side in each row,
 * or integers of one byte, such as genotypes, which may also lie in columns.
 *
 * Each target meets so few columns that copying it to the panel would be most of the work. So the
 * targets are read in place, with vectors across them, and only the features are packed. */

/* From this many targets on; and up to this many features, beyond which a slab is faster. */
#define MANY_TARGETS 32
#define FEW_FEATURES 40

/* Rows that are held in registers at a time. */
#define TARGET_ROWS (2 * LANES)

/* The sums of this many rows are added to the triangle: 128 terms for each accumulator. */
#define TARGETS_PENDING (128 * TARGET_ROWS)

/* What is kept for each vector of targets. The products with the features come last. */
enum { TARGET_SHIFT, TARGET_LEAST, TARGET_MOST, TARGET_SQUARES, TARGET_SUM, TARGET_PRODUCTS };

typedef enum { DOUBLES, FLOATS, BYTES_IN_ROWS, BYTES_IN_COLUMNS } target_form;

typedef struct {
    int count; /* 0 unless the targets are read this way */
    target_form form;
    int pitch; /* from one vector's state to the next */
    double *state;
} many_targets;

INLINE int is_byte(const lf_column *c)
{
    return (c->type == LF_INT8 || c->type == LF_UINT8) && !c->mask;
}

/* The targets are not screened. Bytes are never missing, so they still allow weights and gaps. */
INLINE int has_many_targets(const lf_table *table)
{
    const lf_column *c = table->columns + table->n_features;
    const int k = table->n_targets;
    lf_table rest = *table;
    if (k && is_byte(c))
        rest.weighted = rest.drop = 0;
    int many = k >= MANY_TARGETS && table->n_features <= FEW_FEATURES && !is_screened(&rest);
    for (int j = 0; many && j < k; j++)
        many = is_byte(c + j) ? c[j].type == c->type && (c->run >= k || c[j].stride == 1)
                              : c->run >= k && is_float(c + j);
    return many;
}

INLINE void targets_carve(many_targets *t, const lf_table *table, int count, arena *memory)
{
    const lf_column *c = table->columns + table->n_features;
    *t = (many_targets){count, DOUBLES, (TARGET_PRODUCTS + table->n_features) * LANES, NULL};
    if (count && c->type != LF_FLOAT64)
        t->form = !is_byte(c) ? FLOATS : c->run >= count ? BYTES_IN_ROWS : BYTES_IN_COLUMNS;
    t->state = take_doubles(memory, (size_t)(ROUND_UP(count, LANES) / LANES) * (size_t)t->pitch);
}

/* The first target of the vector that holds target j. The last vector overlaps the one before. */
INLINE int first_in_vector(const many_targets *t, int j)
{
    return MIN(j / LANES * LANES, t->count - LANES);
}

INLINE double *target_state(const many_targets *t, int j, int field)
{
    return t->state + (ptrdiff_t)(j / LANES) * t->pitch + field * LANES + j - first_in_vector(t, j);
}

INLINE uint64_t word_of(const char *p, int n_bytes)
{
    uint64_t word = 0;
    UNROLL for (int i = 0; i < n_bytes; i++)
        word |= (uint64_t)(uint8_t)p[i] << 8 * i;
    return word;
}

/* y[r] = the LANES targets from `c` on in row `row + r`, less the shift.
 *
 * A byte is converted by making it the last digits of 2^52, which then goes with the shift.
 * A signed one has its first bit flipped, which adds 128. */
INLINE void load_targets(const lf_column *c, target_form form, int64_t row, int rows, vec shift,
                         vec *y)
{
    const double origin = 0x1p52 + (c->type == LF_INT8 ? 128 : 0);
    const char *p = c->data + row * c->stride;
    bits_vec places, words = {0};
    UNROLL for (int i = 0; i < LANES; i++)
        places[i] = 8 * (uint64_t)i;
    UNROLL for (int r = 0; r < rows; r++, p += c->stride) {
        if (form != BYTES_IN_COLUMNS)
            __builtin_prefetch((const void *)((uintptr_t)p + (uintptr_t)(rows * c->stride)), 0, 2);
        else if (r % 8 == 0)
            UNROLL for (int i = 0; i < LANES; i++)
                words[i] = word_of(c[i].data + row + r, MIN(rows - r, 8));
        if (form < BYTES_IN_ROWS) {
            y[r] = v_sub(form == FLOATS ? v_load_float32(p) : v_load(p), shift);
            continue;
        }
        bits_vec bits = form == BYTES_IN_ROWS ? word_of(p, LANES) >> places : words >> r % 8 * 8;
        y[r] = v_sub((vec)((bits & 255) ^ (bits_vec)v_set(origin)), v_add(shift, v_set(origin)));
    }
}

/* Zero the sums. Each target's shift is the value nearest the mean of its first few rows that
 * count, of which the screened block must have one. */
FUNCTION void start_targets(many_targets *t, const block *b)
{
    for (int j = 0; j < t->count; j += LANES) {
        const lf_column *c = b->table->columns + b->table->n_features + first_in_vector(t, j);
        double *state = t->state + (ptrdiff_t)(j / LANES) * t->pitch;
        vec y[32], mean = v_set(0), shift = mean;
        int rows = 0;
        for (int r = 0; r < b->rows && rows < 32; r++)
            if (b->weight[r] > 0)
                load_targets(c, t->form, b->start + r, 1, v_set(0), y + rows++);
        for (int r = 0; r < rows; r++)
            mean = v_fma(y[r], v_set(1.0 / rows), mean);
        for (int r = 0; r < rows; r++) {
            vec nearer = v_sub(v_abs(v_sub(shift, mean)), v_abs(v_sub(y[r], mean)));
            shift = r ? v_where_positive(nearer, y[r], shift) : y[0];
        }
        memset(state, 0, (size_t)t->pitch * sizeof(double));
        v_store(state + TARGET_SHIFT * LANES, shift);
    }
}

/* Add `rows` rows of the vector that holds target j, from the block's row `top` on. If they are
 * `scaled`, the constant's column has the roots of their weights. */
INLINE void add_vector(many_targets *t, const block *b, target_form form, int scaled, int j,
                       int top, int rows)
{
    const int n_features = b->table->n_features;
    double *state = t->state + (ptrdiff_t)(j / LANES) * t->pitch;
    vec y[TARGET_ROWS], sum = v_set(0), squares = v_set(0);
    vec least = v_load(state + TARGET_LEAST * LANES), most = v_load(state + TARGET_MOST * LANES);
    load_targets(b->table->columns + n_features + first_in_vector(t, j), form, b->start + top, rows,
                 v_load(state), y);
    UNROLL for (int r = 0; r < rows; r++) {
        const vec root = v_set(scaled ? COLUMN(b->panel, -1)[top + r] : 1);
        y[r] = scaled ? v_where_positive(root, y[r], v_set(0)) : y[r];
        least = v_min(y[r], least);
        most = v_max(y[r], most);
        y[r] = scaled ? v_mul(y[r], root) : y[r];
        sum = scaled ? v_fma(y[r], root, sum) : v_add(sum, y[r]);
        squares = v_fma(y[r], y[r], squares);
    }
    v_store(state + TARGET_LEAST * LANES, least);
    v_store(state + TARGET_MOST * LANES, most);
    v_add_to(state + TARGET_SQUARES * LANES, squares);
    v_add_to(state + TARGET_SUM * LANES, sum);
    for (int i = 0; i < n_features; i++) {
        const double *x = COLUMN(b->panel, i) + top;
        vec products[2] = {v_set(0), v_set(0)};
        UNROLL for (int r = 0; r < rows; r++)
            products[r % 2] = v_fma(y[r], v_set(x[r]), products[r % 2]);
        v_add_to(state + (TARGET_PRODUCTS + i) * LANES, v_add(products[0], products[1]));
    }
}

/* Memory is read in its own order: a few rows of all the targets, or the block of a few targets. */
INLINE void sweep_targets(many_targets *t, const block *b, target_form form, int scaled)
{
    const lf_column *c = b->table->columns + b->table->n_features;
    const int width = form == BYTES_IN_COLUMNS ? LANES : t->count;
    for (int first = 0, top; first < t->count; first += width) {
        for (int j = first; form == BYTES_IN_COLUMNS && j < MIN(first + LANES, t->count); j++)
            for (int r = b->rows; r <= 2 * b->rows; r += LINE_BYTES)
                __builtin_prefetch((const void *)((uintptr_t)c[j].data + b->start + r), 0, 2);
        for (top = 0; top + TARGET_ROWS <= b->rows; top += TARGET_ROWS)
            for (int j = first; j < first + width; j += LANES)
                add_vector(t, b, form, scaled, j, top, TARGET_ROWS);
        for (; top < b->rows; top++)
            for (int j = first; j < first + width; j += LANES)
                add_vector(t, b, form, scaled, j, top, 1);
    }
}

/* Add a block whose features are packed, shifted and scaled. */
FUNCTION void add_targets(many_targets *t, const block *b)
{
    const int scaled = b->table->weighted || b->counts.n_dropped;
    UNROLL for (target_form form = DOUBLES; form <= BYTES_IN_COLUMNS; form++)
        if (form == t->form && form >= BYTES_IN_ROWS && scaled)
            sweep_targets(t, b, form, 1);
        else if (form == t->form)
            sweep_targets(t, b, form, 0);
}

/* Move the sums so far to their places in the triangle. */
FUNCTION void flush_targets(many_targets *t, const triangle *to, double *out)
{
    for (int j = 0; j < t->count; j++) {
        const int column = to->n_crossed + j;
        double *sums = target_state(t, j, TARGET_SQUARES);
        for (int i = -1; i < to->n_crossed; i++, sums += LANES) {
            out[tile_index(to, FAST_HELD, i < 0 ? column : i, column)] = *sums;
            *sums = 0;
        }
    }
}
