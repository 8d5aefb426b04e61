/* The fast products of a few features with many targets that lie side by side in each row.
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

typedef struct {
    int count; /* 0 unless the targets are read this way */
    int pitch; /* from one vector's state to the next */
    double *state;
} many_targets;

INLINE int has_many_targets(const lf_table *table)
{
    const lf_column *c = table->columns + table->n_features;
    const int k = table->n_targets;
    int many = k >= MANY_TARGETS && table->n_features <= FEW_FEATURES && !is_screened(table);
    for (int j = 0; many && j < k; j++)
        many = c->run >= k && is_float(c + j);
    return many;
}

INLINE void targets_carve(many_targets *t, const lf_table *table, int count, arena *memory)
{
    *t = (many_targets){count, (TARGET_PRODUCTS + table->n_features) * LANES, NULL};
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

INLINE vec load_targets(const lf_column *c, int float32, int64_t row)
{
    const char *p = c->data + row * c->stride;
    return float32 ? v_load_float32(p) : v_load(p);
}

/* Zero the sums. Each target's shift is the value nearest the mean of its first few rows. */
FUNCTION void start_targets(many_targets *t, const block *b)
{
    const lf_column *targets = b->table->columns + b->table->n_features;
    const int rows = MIN(b->rows, 32), float32 = targets->type == LF_FLOAT32;
    for (int j = 0; j < t->count; j += LANES) {
        const lf_column *c = targets + first_in_vector(t, j);
        double *state = t->state + (ptrdiff_t)(j / LANES) * t->pitch;
        vec mean = v_set(0), shift = load_targets(c, float32, b->start);
        for (int r = 0; r < rows; r++)
            mean = v_fma(load_targets(c, float32, b->start + r), v_set(1.0 / rows), mean);
        for (int r = 1; r < rows; r++) {
            vec y = load_targets(c, float32, b->start + r);
            vec nearer = v_sub(v_abs(v_sub(shift, mean)), v_abs(v_sub(y, mean)));
            shift = v_where_positive(nearer, y, shift);
        }
        memset(state, 0, (size_t)t->pitch * sizeof(double));
        v_store(state + TARGET_SHIFT * LANES, shift);
    }
}

/* Add `rows` rows from the block's row `top` on, and prefetch as many after them. */
INLINE void sweep_targets(many_targets *t, const block *b, int float32, int top, int rows)
{
    const int n_features = b->table->n_features;
    const lf_column *targets = b->table->columns + n_features;
    const ptrdiff_t stride = targets->stride, size = float32 ? 4 : 8;
    double *state = t->state;
    for (int j = 0; j < t->count; j += LANES, state += t->pitch) {
        const char *p = targets->data + (b->start + top) * stride + first_in_vector(t, j) * size;
        vec y[TARGET_ROWS], shift = v_load(state), sum = v_set(0), squares = v_set(0);
        vec least = v_load(state + TARGET_LEAST * LANES), most = v_load(state + TARGET_MOST * LANES);
        UNROLL for (int r = 0; r < rows; r++, p += stride) {
            __builtin_prefetch((const void *)((uintptr_t)p + (uintptr_t)(rows * stride)), 0, 2);
            y[r] = v_sub(float32 ? v_load_float32(p) : v_load(p), shift);
            least = v_min(y[r], least);
            most = v_max(y[r], most);
            sum = v_add(sum, y[r]);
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
}

/* Add a block whose features are packed and shifted. */
FUNCTION void add_targets(many_targets *t, const block *b)
{
    const int float32 = b->table->columns[b->table->n_features].type == LF_FLOAT32;
    int top = 0;
    for (; top + TARGET_ROWS <= b->rows; top += TARGET_ROWS)
        if (float32)
            sweep_targets(t, b, 1, top, TARGET_ROWS);
        else
            sweep_targets(t, b, 0, top, TARGET_ROWS);
    for (; top < b->rows; top++)
        sweep_targets(t, b, float32, top, 1);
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
