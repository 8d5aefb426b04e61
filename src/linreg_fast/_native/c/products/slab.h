/* The fast products of a wide table, as in a matrix multiplication: vectors run across the
 * columns, and each row adds its outer product to a tile of accumulators.
 *
 * Compared with tiles.h, this needs no sums across lanes and an eighth of the traffic from the
 * second-level cache, but it wastes half of each square on the diagonal.
 *
 * Each block is copied into a slab. Its columns, the constant first, are cut into slivers of
 * LANES columns, and each sliver is stored row after row. Results are laid out as in tiles.h. */

/* The rows of a block. More spread a tile's stores over more products. But an accumulator adds
 * this many terms, which sets its rounding error, and a strip's slivers must stay in the
 * first-level cache. */
#define SLAB_ROWS 128
#define SLAB_VECTORS 3 /* slivers in a strip; a tile needs LANES registers for each */
#define SLAB_HELD (SLAB_VECTORS * LANES)

/* Columns streamed past each strip in one go: half of a small second-level cache. */
#define SLAB_CACHED 240

/* A tile prefetches a line of each span for so many rows. Small tiles are many, so each needs to
 * fetch less. */
#define FETCH_ROWS (LANES == 8 ? 2 : 8)

#define SLIVER_PITCH (SLAB_ROWS * LANES + LINE_ROWS)
#define SLIVER(values, j) ((values) + (ptrdiff_t)(j) / LANES * SLIVER_PITCH)

/* A slab is faster than the panel from this many features on; or from fewer if they are read in
 * place, which saves a copy. */
#define SLAB_FEATURES 96
#define SLAB_FEATURES_IN_PLACE (LANES == 8 ? 36 : 48)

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
    double *in_rows;        /* 1 where the place is IN_ROWS, else 0; a vector mask */
    double *shift, *least, *most;
} slab;

INLINE int is_float(const lf_column *c) { return c->type <= LF_FLOAT32 && !c->swapped && !c->mask; }

/* Whether the features are floats that lie side by side in each row. A sliver that holds some of
 * them may then be loaded whole from any row between two others, where the excess cannot reach
 * past the end of the array. */
INLINE int features_in_rows(const lf_table *table)
{
    const lf_column *c = table->columns;
    const int p = table->n_features;
    int in_rows = p >= 2 * LANES && c->run >= p && MAX(c->stride, -c->stride) >= p * c->size;
    for (int j = 0; in_rows && j < p; j++)
        in_rows = is_float(c + j);
    return in_rows;
}

/* Where column j of the table can be read. A sliver that is read from the rows may hold only one
 * column that is not a feature: the constant, or a sole target. */
INLINE place place_of(const lf_table *table, int in_rows, int j)
{
    const int p = table->n_features, sliver_end = ROUND_UP(j + 2, LANES) - 1;
    if (j < 0 || j >= p + table->n_targets || is_screened(table))
        return IN_PANEL;
    if (in_rows && j < p && (sliver_end <= p || table->n_targets == 1))
        return IN_ROWS;
    const lf_column *c = table->columns + j;
    return is_float(c) && c->type == LF_FLOAT64 && c->stride == 8 ? IN_COLUMN : IN_PANEL;
}

/* With two lanes a slab never pays: its tiles have too few accumulators, and the sums across
 * lanes that it saves are cheap. */
INLINE int takes_slabs(const lf_table *table)
{
    int in_place = 0, in_rows = features_in_rows(table);
    for (int j = 0; j < table->n_features && in_place < SLAB_FEATURES_IN_PLACE; j++)
        in_place += place_of(table, in_rows, j) != IN_PANEL;
    return LANES >= 4 && (table->n_features >= SLAB_FEATURES || in_place == SLAB_FEATURES_IN_PLACE);
}

INLINE void slab_carve(slab *s, int n_columns, arena *memory)
{
    size_t width = (size_t)(s->width = ROUND_UP(n_columns, LANES));
    s->values = take_doubles(memory, width / LANES * SLIVER_PITCH);
    s->places = take(memory, width, sizeof(place));
    s->sources = take(memory, width, sizeof(char *));
    s->in_rows = take_doubles(memory, width);
    s->shift = take_doubles(memory, width);
    s->least = take_doubles(memory, width);
    s->most = take_doubles(memory, width);
}

/* The panel's columns of the constant and of the last sliver's padding become ones and zeros. */
FUNCTION void slab_begin(slab *s, block *b, const lf_table *table)
{
    for (int j = 0, in_rows = features_in_rows(table); j < s->width; j++) {
        s->places[j] = place_of(table, in_rows, j - 1);
        s->in_rows[j] = s->places[j] == IN_ROWS;
        s->least[j] = INFINITY;
        s->most[j] = -INFINITY;
        for (int r = 0; r < SLAB_ROWS && (j == 0 || j > b->n_columns); r++)
            COLUMN(b->panel, j - 1)[r] = j == 0;
    }
}

/* Pack those columns of a whole block that cannot be read in place. */
FUNCTION void pack_panel_columns(block *b, const place *places, const lf_dd *shift)
{
    for (int j = 0, end = 0; j < b->n_columns; j = ++end) {
        while (end < b->n_columns && places[end + 1] == IN_PANEL)
            end++;
        pack_columns(b, b->table->columns + j, end - j, b->start, shift + j, COLUMN(b->panel, j),
                     NULL);
    }
}

enum { FROM_COLUMNS, FROM_ROWS, FROM_BOTH };

/* Copy `rows` rows of sliver j, from row `top` on. They are shifted, tracked in the columns'
 * ranges, and scaled by `roots` if that is given. */
INLINE void fill_sliver(slab *s, const block *b, int from, int float32, int j, ptrdiff_t top,
                        int rows, const double *roots)
{
    vec shift = v_load(s->shift + j), least = v_load(s->least + j), most = v_load(s->most + j);
    const vec in_rows = v_load(s->in_rows + j);
    double *out = SLIVER(s->values, j) + top * LANES;
    const char *sources[LANES], *other = s->sources[j ? b->table->n_features + 1 : 0];
    memcpy(sources, s->sources + j, sizeof sources);
    const char *first = j ? sources[0] : sources[1] - (float32 ? 4 : 8);
    const ptrdiff_t stride = b->table->columns->stride;
    for (ptrdiff_t r = top; r < top + rows; r += 4) {
        vec x[4];
        const char *at[LANES];
        UNROLL for (int i = 0; i < LANES; i++)
            at[i] = sources[i] + 8 * r;
        if (from == FROM_COLUMNS)
            v_transpose(at, 0, x);
        UNROLL for (int i = 0; i < 4; i++, out += LANES) {
            if (from != FROM_COLUMNS)
                x[i] = float32 ? v_load_float32(first + (r + i) * stride)
                               : v_load(first + (r + i) * stride);
            if (from == FROM_BOTH)
                x[i] = v_where_positive(in_rows, x[i], v_set(READ(double, other + 8 * (r + i))));
            x[i] = v_sub(x[i], shift);
            least = v_min(x[i], least);
            most = v_max(x[i], most);
            v_store(out, roots ? v_mul(x[i], v_set(roots[r + i])) : x[i]);
        }
    }
    v_store(s->least + j, least);
    v_store(s->most + j, most);
}

INLINE void fill_from_rows(slab *s, const block *b, int float32)
{
    for (int top = 0; top < SLAB_ROWS; top += SWEEP_ROWS)
        for (int j = 0; j < s->width; j += LANES)
            if (s->in_rows[j] && s->in_rows[j + LANES - 1])
                fill_sliver(s, b, FROM_ROWS, float32, j, top, SWEEP_ROWS, NULL);
            else if (s->in_rows[MAX(j, 1)])
                fill_sliver(s, b, FROM_BOTH, float32, j, top, SWEEP_ROWS, NULL);
}

/* Given `roots`, the square roots of the weights, every column is read from the panel. Without
 * them the block must be full. */
FUNCTION void fill_slab(slab *s, const block *b, const double *roots)
{
    for (int j = 0; j < s->width; j += LANES)
        if (roots)
            fill_sliver(s, b, FROM_COLUMNS, 0, j, 0, b->padded, roots);
        else if (!s->in_rows[MAX(j, 1)])
            fill_sliver(s, b, FROM_COLUMNS, 0, j, 0, SLAB_ROWS, NULL);
    if (roots || !s->in_rows[1])
        return;
    if (b->table->columns->type == LF_FLOAT64)
        fill_from_rows(s, b, 0);
    else
        fill_from_rows(s, b, 1);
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
    for (const int span = SLAB_ROWS / LINE_ROWS * FETCH_ROWS; rows > 0; rows -= span) {
        fetch share = prefetch_share(ahead, count * n_vectors);
        const ptrdiff_t end = MIN(rows, span) / FETCH_ROWS * LINE_ROWS;
        for (ptrdiff_t line = 0; line < end; line += LINE_ROWS) {
            prefetch(share, line);
            UNROLL for (int r = 0; r < FETCH_ROWS; r++, a += LANES, b += LANES) {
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
        UNROLL for (int i = 0; i < n_vectors; i++)
            v_add_to(out + j * SLAB_HELD + i * LANES, sum[j][i]);
}

FUNCTION void slab_products(const triangle *t, const double *values, int rows, double *out,
                            prefetcher *ahead)
{
    for (int left = 0; left < t->n_columns; left += SLAB_CACHED)
        for (int i = 0, right = left + SLAB_CACHED; i < MIN(right, t->n_columns); i += SLAB_HELD)
            for (int j = MAX(i, left), end = MIN(strip_end(t, i), right); j < end; j += LANES) {
                double *to = out + tile_index(t, SLAB_HELD, i, j);
                int n_vectors = MIN((j - i) / LANES + 1, SLAB_VECTORS);
                int count = ROUND_UP(MIN(end - j, LANES), 2);
                UNROLL for (int v = SLAB_VECTORS; v > 0; v--)
                    UNROLL for (int n = LANES; n > 0; n -= 2)
                        if (v == n_vectors && n == count)
                            slab_tile(v, n, SLIVER(values, i), SLIVER(values, j), rows, to, ahead);
            }
}

/* Add a block's products to `out`. With a `shift`, the block has rows on either side and is not
 * yet packed. Without, it is packed, shifted and screened. */
FUNCTION void add_slabs(slab *s, block *b, const triangle *t, const lf_dd *shift, double *out)
{
    if (shift)
        pack_panel_columns(b, s->places, shift);
    if (b->table->weighted)
        root_weights(b, b->weight);
    for (int j = 0; j < s->width; j++) {
        const lf_column *c = shift && s->places[j] != IN_PANEL ? b->table->columns + j - 1 : NULL;
        s->sources[j] = c ? c->data + b->start * c->stride : (char *)COLUMN(b->panel, j - 1);
        s->shift[j] = c ? shift[j - 1].hi : 0;
    }
    fill_slab(s, b, shift ? NULL : b->weight);
    slab_products(t, s->values, b->padded, out, &b->ahead);
}
