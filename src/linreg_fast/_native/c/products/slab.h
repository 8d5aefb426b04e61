/* The fast products of many columns, as in a matrix multiplication: vectors run across the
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
#define FETCH_ROWS (LANES == 8 ? 2 : 4)

#define SLIVER_PITCH (SLAB_ROWS * LANES + LINE_ROWS)
#define SLIVER(values, j) ((values) + (ptrdiff_t)(j) / LANES * SLIVER_PITCH)

/* A slab is faster than the panel from this many features on; or from fewer if they are read in
 * place, which saves a copy. */
#define SLAB_FEATURES (LANES == 8 ? 96 : 32)
#define SLAB_FEATURES_IN_PLACE (LANES == 8 ? 36 : 9)

/* Rows copied in one sweep across the columns: as many streams as the hardware prefetches. */
#define SWEEP_ROWS 32

/* Where a column is read: in the panel, or in place as a whole column or as part of each row. */
typedef enum { IN_PANEL, IN_COLUMN, IN_ROWS } place;

/* Each array but `values` has an entry per column, from the constant to the last sliver's end. */
typedef struct {
    int width, any_in_panel;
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
 * lanes that it saves are cheap. Nor does one whose second strip has a single column. */
INLINE int takes_slabs(const lf_table *table)
{
    if (LANES < 4 || table->n_features + table->n_targets == SLAB_HELD)
        return 0;
    int in_place = 0, in_rows = features_in_rows(table);
    for (int j = 0; j < table->n_features && in_place < SLAB_FEATURES_IN_PLACE; j++)
        in_place += place_of(table, in_rows, j) != IN_PANEL;
    return table->n_features >= SLAB_FEATURES || in_place == SLAB_FEATURES_IN_PLACE;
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
        s->any_in_panel |= j && j <= b->n_columns && s->places[j] == IN_PANEL;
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

/* Shift a sliver's row, and widen its ranges. */
INLINE vec shifted(vec x, vec shift, vec *least, vec *most)
{
    x = v_sub(x, shift);
    *least = v_min(x, *least);
    *most = v_max(x, *most);
    return x;
}

/* Copy sliver j from its columns, scaled by `roots` if that is given. */
INLINE void fill_from_columns(slab *s, block *b, int j, int rows, const double *roots)
{
    vec shift = v_load(s->shift + j), least = v_load(s->least + j), most = v_load(s->most + j);
    double *out = SLIVER(s->values, j);
    const char *sources[LANES];
    memcpy(sources, s->sources + j, sizeof sources);
    const fetch share = prefetch_share(&b->ahead, LANES);
    for (ptrdiff_t line = 0; line < rows; line += LINE_ROWS) {
        prefetch(share, line);
        UNROLL for (ptrdiff_t half = 0, r = line; half < 2; half++, r += 4) {
            vec x[4];
            const char *at[LANES];
            UNROLL for (int i = 0; i < LANES; i++)
                at[i] = sources[i] + 8 * r;
            v_transpose(at, 0, x);
            UNROLL for (int i = 0; i < 4; i++, out += LANES) {
                x[i] = shifted(x[i], shift, &least, &most);
                v_store(out, roots ? v_mul(x[i], v_set(roots[r + i])) : x[i]);
            }
        }
    }
    v_store(s->least + j, least);
    v_store(s->most + j, most);
}

/* Copy SWEEP_ROWS rows of `count` slivers from the rows, from column j and row `top` on. If they are
 * `mixed`, the first may have the constant and the last the target. */
INLINE void fill_from_rows(slab *s, block *b, int float32, int mixed, int count, int j, int top)
{
    const ptrdiff_t stride = b->table->columns->stride, size = float32 ? 4 : 8;
    const char *row = s->sources[1] + (j - 1) * size + top * stride;
    const char *target = s->sources[MIN(b->table->n_features + 1, s->width - 1)] + 8 * top;
    const vec first = v_load(s->in_rows + j), last = v_load(s->in_rows + j + (count - 1) * LANES);
    double *out = SLIVER(s->values, j) + top * LANES;
    vec shift[SLAB_VECTORS], least[SLAB_VECTORS], most[SLAB_VECTORS];
    UNROLL for (int i = 0; i < count; i++) {
        shift[i] = v_load(s->shift + j + i * LANES);
        least[i] = v_load(s->least + j + i * LANES);
        most[i] = v_load(s->most + j + i * LANES);
    }
    const fetch share = prefetch_share(&b->ahead, count);
    for (ptrdiff_t line = 0; line < SLAB_ROWS; line += LINE_ROWS) {
        prefetch(share, line);
        UNROLL for (int r = 0; r < SWEEP_ROWS * LINE_ROWS / SLAB_ROWS; r++) {
            UNROLL for (int i = 0; i < count; i++) {
                vec x = float32 ? v_load_float32(row + i * LANES * 4) : v_load(row + i * LANES * 8);
                if (mixed && i == count - 1)
                    x = v_where_positive(last, x, v_set(READ(double, target)));
                else if (mixed && i == 0)
                    x = v_where_positive(first, x, v_set(1));
                v_store(out + i * SLIVER_PITCH, shifted(x, shift[i], least + i, most + i));
            }
            row += stride, target += 8, out += LANES;
        }
    }
    UNROLL for (int i = 0; i < count; i++) {
        v_store(s->least + j + i * LANES, least[i]);
        v_store(s->most + j + i * LANES, most[i]);
    }
}

/* Given `roots`, the square roots of the weights, every column is read from the panel. Without
 * them the block must be full. */
FUNCTION void fill_slab(slab *s, block *b, const double *roots)
{
    int end = 0; /* of the slivers that are read from the rows */
    while (!roots && end < s->width && s->in_rows[MAX(end, 1)])
        end += LANES;
    for (int top = 0; top < SLAB_ROWS; top += SWEEP_ROWS)
        for (int j = 0; j < end; j += SLAB_HELD) {
            const int count = MIN(end - j, SLAB_HELD) / LANES;
            const int mixed = !j || !s->in_rows[j + count * LANES - 1];
            UNROLL for (int form = 0; form < 4; form++)
                UNROLL for (int n = SLAB_VECTORS; n > 0; n--)
                    if (n == count && form == 2 * (b->table->columns->type == LF_FLOAT32) + mixed)
                        fill_from_rows(s, b, form / 2, form % 2, n, j, top);
        }
    for (int j = end; j < s->width; j += LANES)
        if (roots)
            fill_from_columns(s, b, j, b->padded, roots);
        else
            fill_from_columns(s, b, j, SLAB_ROWS, NULL);
}

/* out += a' b, for `n_vectors` slivers of a and `count` columns of b. These may run on into the
 * next sliver, whose columns then meet one more of a: that is the corner of a strip. */
INLINE void slab_tile(int n_vectors, int count, const double *a, const double *b, int rows,
                      double *out, prefetcher *ahead)
{
#define FOR_PRODUCTS(j, i)                 \
    UNROLL for (int j = 0; j < count; j++) \
        UNROLL for (int i = 0; i < n_vectors + j / LANES; i++)
    vec sum[2 * LANES][SLAB_VECTORS];
    int cost = 0;
    FOR_PRODUCTS(j, i) {
        sum[j][i] = v_set(0);
        __builtin_prefetch(out + j * SLAB_HELD + i * LANES, 1, 3);
        cost++;
    }
    for (const int span = SLAB_ROWS / LINE_ROWS * FETCH_ROWS; rows > 0; rows -= span) {
        fetch share = prefetch_share(ahead, cost);
        const ptrdiff_t end = MIN(rows, span) / FETCH_ROWS * LINE_ROWS;
        for (ptrdiff_t line = 0; line < end; line += LINE_ROWS) {
            prefetch(share, line);
            UNROLL for (int r = 0; r < FETCH_ROWS; r++, a += LANES, b += LANES) {
                if (r * LANES % LINE_ROWS == 0)
                    __builtin_prefetch(b + 8 * LINE_ROWS, 0, 3);
                vec held[SLAB_VECTORS];
                UNROLL for (int i = 0; i < n_vectors + (count > LANES); i++)
                    held[i] = v_load_once(a + i * SLIVER_PITCH);
                FOR_PRODUCTS(j, i)
                    sum[j][i] = v_accumulate(sum[j][i], held[i], v_set(SLIVER(b, j)[j % LANES]));
            }
        }
    }
    FOR_PRODUCTS(j, i)
        v_add_to(out + j * SLAB_HELD + i * LANES, sum[j][i]);
#undef FOR_PRODUCTS
}

FUNCTION void slab_products(const triangle *t, const double *values, int rows, double *out,
                            prefetcher *ahead)
{
    for (int left = 0; left < t->n_columns; left += SLAB_CACHED)
        for (int i = 0, right = left + SLAB_CACHED; i < MIN(right, t->n_columns); i += SLAB_HELD)
            for (int j = MAX(i, left), end = MIN(strip_end(t, i), right); j < end; j += LANES) {
                double *to = out + tile_index(t, SLAB_HELD, i, j);
                const double *a = SLIVER(values, i), *b = SLIVER(values, j);
                /* Alone, the first sliver's four accumulators would wait for each other. */
                const int corner = LANES == 4 && j == i && end - j > LANES;
                const int n_vectors = MIN((j - i) / LANES + 1, SLAB_VECTORS);
                const int count = ROUND_UP(MIN(end - j, LANES << corner), 2);
                UNROLL for (int v = SLAB_VECTORS; v > 0; v--)
                    UNROLL for (int n = 8; n > 0; n -= 2)
                        if (v == n_vectors && n == count && (v == 1 || n <= LANES))
                            slab_tile(v, n, a, b, rows, to, ahead);
                j += corner * LANES;
            }
}

/* Add a block's products to `out`. With a `shift`, the block has rows on either side and is not
 * yet packed. Without, it is packed, shifted and screened. */
FUNCTION void add_slabs(slab *s, block *b, const triangle *t, const lf_dd *shift, double *out)
{
    if (shift && s->any_in_panel)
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
