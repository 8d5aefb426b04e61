/* A block of rows in cache, and the workspace it is carved from. */

/* More rows spread a tile's final sums over more products; fewer keep the panel
 * in cache. No lane adds more than 64 terms, which bounds its rounding error. */
#define BLOCK_ROWS MIN(LF_BLOCK_ROWS, 64 * LANES)

/* Doubles from one panel column to the next. An odd number of cache lines, near
 * the golden section of the 64 cache sets, spreads the columns over all sets. */
#define PITCH (39 * LINE_ROWS)
#define COLUMN(panel, j) ((panel) + (ptrdiff_t)(j) * PITCH)

/* A block's entries that have no column. Those of row r are from start[r] to start[r + 1]. */
typedef struct {
    int *start;
    int32_t *feature;
    lf_dd *value;          /* not set if all are 1 */
    double *terms, *terms_low; /* panels of the terms' values */
    int *first_missing;    /* for each row, the first column that was given an entry of NaN */
} entry_list;

typedef struct {
    const lf_table *table;
    int n_columns;    /* features and targets */
    int height;       /* the rows of a full block: BLOCK_ROWS, or fewer */
    int64_t start;
    int rows, padded; /* `padded` rounds up to whole cache lines, with rows of zeros */
    double *panel;    /* column -1 is for the constant, the intercept's column */
    double *low;      /* a second panel, for the digits that one float64 cannot hold */
    double *weight;   /* after screening; 0 for the rows that are left out */
    double *flags;    /* the same, but NaN for the rows with a missing value */
    lf_counts counts; /* after screening */
    double *centre, *reach; /* see share_features() */
    int any_centre;
    entry_list entries;
    prefetcher ahead;
} block;

/* Hands out aligned pieces of a workspace. Each *_carve function runs twice: from address 0 to
 * learn the size, and then on the real memory. */
typedef struct {
    uintptr_t next;
} arena;

INLINE void *take(arena *memory, size_t count, size_t size)
{
    uintptr_t start = ROUND_UP(memory->next, LINE_BYTES);
    memory->next = start + count * size;
    return (void *)start;
}

INLINE double *take_doubles(arena *memory, size_t count)
{
    return take(memory, count, sizeof(double));
}

/* A panel with a column before the first and two after the last, and room to read whole vectors
 * across those. */
INLINE double *take_panel(arena *memory, int n_columns)
{
    take_doubles(memory, PITCH);
    return take_doubles(memory, (size_t)(n_columns + 1 + LANES) * PITCH);
}

INLINE void entries_carve(entry_list *list, const lf_entries *of, arena *memory)
{
    const size_t rows = of->columns ? BLOCK_ROWS + 1 : 0, most = rows * (size_t)of->most + 1;
    const size_t term_values = of->valued ? (size_t)of->n_terms * PITCH : 0;
    list->start = take(memory, rows, sizeof(int));
    list->first_missing = take(memory, rows, sizeof(int));
    list->feature = take(memory, most, sizeof(int32_t));
    list->value = take(memory, most, sizeof(lf_dd));
    list->terms = take_doubles(memory, term_values);
    list->terms_low = take_doubles(memory, term_values);
}

INLINE void block_carve(block *b, const lf_table *table, arena *memory)
{
    b->n_columns = table->n_features + table->n_targets;
    b->height = BLOCK_ROWS;
    b->weight = take_doubles(memory, PITCH);
    b->flags = take_doubles(memory, PITCH);
    b->panel = take_panel(memory, b->n_columns);
    b->low = take_panel(memory, b->n_columns);
    b->centre = take_doubles(memory, (size_t)table->n_features);
    b->reach = take_doubles(memory, (size_t)table->n_features);
    entries_carve(&b->entries, &table->entries, memory);
    b->ahead = (prefetcher){.dummy = (uintptr_t)b->weight};
    b->ahead.spans = take(memory, max_spans(b->n_columns + 1), sizeof(span));
}

/* Half the rows keep a panel of middling width in the first-level cache, with the rows that it is
 * packed from. A narrower one fits anyway, and a wider one never. */
INLINE int cached_height(int n_columns)
{
    return n_columns >= 8 && n_columns <= 44 ? MIN(BLOCK_ROWS, 128) : BLOCK_ROWS;
}

INLINE void block_attach(block *b, const lf_table *table)
{
    b->table = table;
    prefetch_plan(&b->ahead, table->columns, b->n_columns + table->weighted, b->height);
}

INLINE void block_seek(block *b, int64_t start, int64_t stop)
{
    b->start = start;
    b->rows = (int)MIN(stop - start, b->height);
    b->padded = ROUND_UP(b->rows, LINE_ROWS);
    prefetch_begin_block(&b->ahead, start, b->height);
}

FUNCTION size_t rows_bytes(const lf_table *table)
{
    block b;
    arena memory = {0};
    block_carve(&b, table, &memory);
    return memory.next + LINE_BYTES;
}

INLINE block open_block(void *work, const lf_table *table)
{
    block b;
    block_carve(&b, table, &(arena){(uintptr_t)work});
    block_attach(&b, table);
    return b;
}
