/* The fast products of a wide table, as in a matrix multiplication: vectors run across the
 * columns, and each row adds its outer product to a tile of accumulators.
 *
 * Against tiles.h, this needs no sums across lanes and an eighth of the traffic from the
 * second-level cache, but it wastes half of each square on the diagonal.
 *
 * Half a block at a time is copied into a slab: slivers of LANES columns, starting with the
 * constant, each stored row after row. Results are laid out as in tiles.h. */

/* Terms that an accumulator adds, which bounds its rounding error. A strip's slivers must also
 * stay in the first-level cache. */
#define SLAB_ROWS 128
#define SLAB_VECTORS 3
#define SLAB_HELD (SLAB_VECTORS * LANES)

#define SLIVER_PITCH (SLAB_ROWS * LANES + LINE_ROWS)
#define SLIVER(values, j) ((values) + (ptrdiff_t)(j) / LANES * SLIVER_PITCH)

/* Slabs pay from this many features on. One that need not pass through the panel counts twice. */
#define SLAB_FEATURES 100

/* Rows copied in one sweep across the columns: as many streams as the hardware prefetches. */
#define SWEEP_ROWS 32

/* Where a column is read: in the panel, or in place as a whole column or as part of each row. */
typedef enum { IN_PANEL, IN_COLUMN, IN_ROWS } place;

/* Each array but `values` has an entry per column, from the constant to the last sliver's end. */
typedef struct {
    int width;
    double *values;
    place *places;
    const char **sources;   /* of the current block */
    double *shift, *least, *most;
} slab;

INLINE int is_float(const lf_column *c) { return c->type <= LF_FLOAT32 && !c->swapped && !c->mask; }

/* Where column j of the table can be read. */
INLINE place place_of(const lf_table *table, int j)
{
    const int n = table->n_features + table->n_targets, first = (j + 1) / LANES * LANES - 1;
    if (j < 0 || j >= n || is_screened(table))
        return IN_PANEL;
    const lf_column *c = table->columns;
    int in_rows = first >= 0 && first + LANES <= n && c[first].run >= LANES;
    for (int i = 0; in_rows && i < LANES; i++)
        in_rows = is_float(c + first + i);
    if (in_rows)
        return IN_ROWS;
    return is_float(c + j) && c[j].type == LF_FLOAT64 && c[j].stride == 8 ? IN_COLUMN : IN_PANEL;
}

/* Two lanes give a tile too few accumulators, and make the sums across them cheap. */
INLINE int takes_slabs(const lf_table *table)
{
    int count = table->n_features;
    for (int j = 0; j < table->n_features && count < SLAB_FEATURES; j++)
        count += place_of(table, j) != IN_PANEL;
    return LANES >= 4 && count >= SLAB_FEATURES;
}

INLINE void slab_carve(slab *s, int n_columns, arena *memory)
{
    size_t width = (size_t)(s->width = ROUND_UP(n_columns, LANES));
    s->values = take_doubles(memory, width / LANES * SLIVER_PITCH);
    s->places = take(memory, width, sizeof(place));
    s->sources = take(memory, width, sizeof(char *));
    s->shift = take_doubles(memory, width);
    s->least = take_doubles(memory, width);
    s->most = take_doubles(memory, width);
}

/* The panel's columns of the constant and of the last sliver's padding become ones and zeros. */
FUNCTION void slab_begin(slab *s, block *b, const lf_table *table)
{
    for (int j = 0; j < s->width; j++) {
        s->places[j] = place_of(table, j - 1);
        s->least[j] = INFINITY;
        s->most[j] = -INFINITY;
        for (int r = 0; r < BLOCK_ROWS && (j == 0 || j > b->n_columns); r++)
            COLUMN(b->panel, j - 1)[r] = j == 0;
    }
}

/* Pack those columns of a whole block that cannot be read in place. */
FUNCTION void pack_others(block *b, const place *places, const lf_dd *shift)
{
    for (int j = 0, end = 0; j < b->n_columns; j = ++end) {
        while (end < b->n_columns && places[end + 1] == IN_PANEL)
            end++;
        pack_columns(b, b->table->columns + j, end - j, b->start, shift + j, COLUMN(b->panel, j),
                     NULL);
    }
}

/* Copy `rows` rows of sliver j, from row `top` of the block on. They are shifted, tracked in the
 * columns' ranges, and scaled by `roots` if that is given. */
INLINE void fill_sliver(slab *s, const lf_column *in_rows, int single, int j, ptrdiff_t top,
                        int rows, const double *roots)
{
    vec shift = v_load(s->shift + j), least = v_load(s->least + j), most = v_load(s->most + j);
    double *out = SLIVER(s->values, j) + top % SLAB_ROWS * LANES;
    const char *sources[LANES];
    memcpy(sources, s->sources + j, sizeof sources);
    const ptrdiff_t stride = in_rows ? in_rows->stride : 0;
    for (ptrdiff_t r = top; r < top + rows; r += 4) {
        vec row[4];
        const char *at[LANES];
        UNROLL for (int i = 0; i < LANES; i++)
            at[i] = sources[i] + 8 * r;
        if (!in_rows)
            v_transpose(at, 0, row);
        UNROLL for (int i = 0; i < 4; i++, out += LANES) {
            const char *p = sources[0] + (r + i) * stride;
            vec x = v_sub(!in_rows ? row[i] : single ? v_load_single(p) : v_load(p), shift);
            least = v_min(x, least);
            most = v_max(x, most);
            v_store(out, roots ? v_mul(x, v_set(roots[r + i])) : x);
        }
    }
    v_store(s->least + j, least);
    v_store(s->most + j, most);
}

/* Given `roots`, every column is in the panel. */
FUNCTION void fill_slab(slab *s, const block *b, int top, int rows, const double *roots)
{
    for (int j = 0; j < s->width; j += LANES)
        if (roots)
            fill_sliver(s, NULL, 0, j, top, rows, roots);
        else if (s->places[j] != IN_ROWS)
            fill_sliver(s, NULL, 0, j, top, rows, NULL);
    for (int r = top; !roots && r < top + rows; r += SWEEP_ROWS)
        for (int j = 0; j < s->width; j += LANES) {
            if (s->places[j] != IN_ROWS)
                continue;
            const lf_column *c = b->table->columns + j - 1;
            if (c->type == LF_FLOAT64)
                fill_sliver(s, c, 0, j, r, SWEEP_ROWS, NULL);
            else
                fill_sliver(s, c, 1, j, r, SWEEP_ROWS, NULL);
        }
}

/* out += a' b, for `n_vectors` slivers of a and `count` columns of the sliver b. */
INLINE void slab_tile(int n_vectors, int count, const double *a, const double *b, int rows,
                      double *out, prefetcher *ahead)
{
    vec sum[LANES][SLAB_VECTORS];
    UNROLL for (int j = 0; j < count; j++)
        UNROLL for (int i = 0; i < n_vectors; i++) {
            sum[j][i] = v_set(0);
            __builtin_prefetch(out + j * SLAB_HELD + i * LANES, 1, 3);
        }
    /* A line of each span for every two rows, so new spans for each quarter of a block. */
    for (; rows > 0; rows -= BLOCK_ROWS / 4) {
        fetch share = prefetch_share(ahead, count * n_vectors);
        for (ptrdiff_t line = 0, end = MIN(4 * rows, BLOCK_ROWS); line < end; line += LINE_ROWS) {
            prefetch(share, line);
            UNROLL for (int r = 0; r < 2; r++, a += LANES, b += LANES) {
                if (r * LANES % LINE_ROWS == 0)
                    __builtin_prefetch(b + 8 * LINE_ROWS, 0, 3);
                vec held[SLAB_VECTORS];
                UNROLL for (int i = 0; i < n_vectors; i++)
                    held[i] = v_load_once(a + i * SLIVER_PITCH);
                UNROLL for (int j = 0; j < count; j++)
                    UNROLL for (int i = 0; i < n_vectors; i++)
                        sum[j][i] = v_accumulate(sum[j][i], held[i], v_set(b[j]));
            }
        }
    }
    UNROLL for (int j = 0; j < count; j++)
        UNROLL for (int i = 0; i < n_vectors; i++) {
            double *to = out + j * SLAB_HELD + i * LANES;
            v_store(to, v_add(v_load(to), sum[j][i]));
        }
}

FUNCTION void slab_products(const triangle *t, const double *values, int rows, double *out,
                            prefetcher *ahead)
{
    for (int i = 0; i < t->n_columns; i += SLAB_HELD)
        for (int j = i, end = strip_end(t, i); j < end; j += LANES) {
            double *to = out + tile_index(t, SLAB_HELD, i, j);
            int n_vectors = MIN((j - i) / LANES + 1, SLAB_VECTORS);
            int count = ROUND_UP(MIN(end - j, LANES), 2);
            UNROLL for (int v = SLAB_VECTORS; v > 0; v--)
                UNROLL for (int n = LANES; n > 0; n -= 2)
                    if (v == n_vectors && n == count)
                        slab_tile(v, n, SLIVER(values, i), SLIVER(values, j), rows, to, ahead);
        }
}

/* Add a block's products to `out`. With a `shift`, the block is whole and not yet packed.
 * Without, it is packed, shifted and screened. */
FUNCTION void add_slabs(slab *s, block *b, const triangle *t, const lf_dd *shift, double *out)
{
    if (shift)
        pack_others(b, s->places, shift);
    if (b->table->weighted)
        root_weights(b, b->weight);
    for (int j = 0; j < s->width; j++) {
        const lf_column *c = shift && s->places[j] != IN_PANEL ? b->table->columns + j - 1 : NULL;
        s->sources[j] = c ? c->data + b->start * c->stride : (char *)COLUMN(b->panel, j - 1);
        s->shift[j] = c ? shift[j - 1].hi : 0;
    }
    for (int top = 0; top < b->padded; top += SLAB_ROWS) {
        int rows = MIN(b->padded - top, SLAB_ROWS);
        fill_slab(s, b, top, rows, shift ? NULL : b->weight);
        slab_products(t, s->values, rows, out, &b->ahead);
    }
}
