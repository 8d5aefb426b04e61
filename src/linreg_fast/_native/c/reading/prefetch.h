/* Fetch the next block from memory while this one is being worked on.
 *
 * The hardware prefetcher runs only while the input is being read, so with it alone the time for
 * memory and the time for arithmetic add up. Here the next block's memory is cut into spans,
 * each the size of a panel column. A loop over the current block prefetches one cache line of a
 * span for every eight rows, and takes spans in proportion to its cost. That keeps the memory
 * bus evenly busy.
 *
 * The best way depends on the CPU, and does not affect the sums. Intel CPUs go on fetching by
 * themselves in any page that is touched, so there the even spans come before the odd ones, and
 * lines go to the second-level cache. Others are quickest with lines in order, to the first. */

#define LINE_ROWS 8 /* rows of a panel column in one cache line */
#define LINE_BYTES 64

typedef struct {
    uintptr_t address; /* when the block starts at row 0 */
    ptrdiff_t stride;
} span;

typedef struct {
    span *spans;
    int n_spans, next;
    int64_t row;       /* where the next block starts */
    int spent, budget; /* the cost of this block so far, and of the whole last block */
    uintptr_t dummy;   /* an address already in cache, for loops that get no span */
} prefetcher;

/* The two spans that one loop fetches. */
typedef struct {
    uintptr_t first, second;
    int to_second_level;
} fetch;

INLINE size_t max_spans(int n_columns) { return 10 * (size_t)n_columns; }

/* List the spans of a block of `rows` rows. */
FUNCTION void prefetch_plan(prefetcher *ahead, const lf_column *columns, int n_columns, int rows)
{
    int count = 0;
    const lf_column *last = NULL;
    for (const lf_column *c = columns; c < columns + n_columns; c += c->run) {
        ptrdiff_t step = c->stride < 0 ? -c->stride : c->stride;
        /* Rows that lie a cache line or more apart would make spans fetch unused memory. */
        if (step >= (ptrdiff_t)c->run * c->size + LINE_BYTES)
            continue;
        uintptr_t first = (uintptr_t)c->data;
        if (last && last->stride == c->stride &&
            first - (uintptr_t)last->data + (uintptr_t)step < 2 * (uintptr_t)step)
            continue; /* interleaved with the last column, so already covered */
        last = c;
        if (c->stride < 0)
            first -= (uintptr_t)(step * (rows - 1));
        const int turns = lf_cpu_is_intel ? 2 : 1, bytes = LINE_BYTES / LINE_ROWS;
        for (int turn = 0; turn < turns; turn++)
            for (ptrdiff_t byte = turn * bytes; byte < step; byte += turns * bytes)
                ahead->spans[count++] = (span){first + (uintptr_t)(byte * rows), c->stride};
    }
    ahead->n_spans = ahead->next = count;
}

/* Begin a block of `rows` rows. */
INLINE void prefetch_begin_block(prefetcher *ahead, int64_t start, int rows)
{
    ahead->row = start + rows;
    ahead->next = 0;
    ahead->budget = ahead->spent;
    ahead->spent = 0;
}

INLINE uintptr_t next_span(prefetcher *ahead)
{
    int64_t due = (int64_t)ahead->spent * ahead->n_spans;
    if (ahead->next == ahead->n_spans || (int64_t)ahead->next * ahead->budget >= due)
        return ahead->dummy;
    const span *s = &ahead->spans[ahead->next++];
    return s->address + (uintptr_t)(ahead->row * s->stride);
}

/* The spans for a loop that takes about `cost` cycles per eight rows. */
INLINE fetch prefetch_share(prefetcher *ahead, int cost)
{
    ahead->spent += cost;
    uintptr_t first = next_span(ahead);
    return (fetch){first, next_span(ahead), lf_cpu_is_intel};
}

INLINE void prefetch(fetch share, ptrdiff_t row)
{
    const void *first = (const void *)(share.first + 8 * (uintptr_t)row);
    const void *second = (const void *)(share.second + 8 * (uintptr_t)row);
    if (share.to_second_level) {
        __builtin_prefetch(first, 0, 2);
        __builtin_prefetch(second, 0, 2);
    } else {
        __builtin_prefetch(first, 0, 3);
        __builtin_prefetch(second, 0, 3);
    }
}

/* Run the statement that follows for each vector of `rows` rows, fetching as it goes. */
#define FOR_ROWS(r, rows, share)                                                            \
    for (ptrdiff_t line = 0, end = (rows); line < end && (prefetch(share, line), 1);        \
         line += LINE_ROWS)                                                                 \
        UNROLL for (ptrdiff_t part = 0, r = line; part < LINE_ROWS / LANES; part++, r += LANES)
