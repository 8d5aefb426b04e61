/* Fetch the next block from memory while this one is being worked on.
 *
 * The hardware prefetcher runs only while the input is being read, so with it alone the time for
 * memory and the time for arithmetic add up. Here the next block's memory is cut into spans,
 * each the size of a panel column. A loop over the current block prefetches one cache line of a
 * span for every eight rows, and takes spans in proportion to its cost. That keeps the memory
 * bus evenly busy.
 *
 * The best order depends on the CPU, and does not affect the sums. AMD CPUs are quickest on long
 * sequential reads, so they fetch in rounds of several blocks: that much of one array, then of
 * the next. Intel CPUs go on fetching by themselves in any page that is touched, so there a
 * round is one block, and the even spans come before the odd ones. */

/* The most blocks and spans in a round. More give longer sequential reads, but must wait in the
 * second-level cache until they are used. */
#define ROUND_BLOCKS 8
#define ROUND_SPANS 128

#define CPU_PREFETCHES_PAGES lf_cpu_is_intel

#define LINE_ROWS 8 /* rows of a panel column in one cache line */
#define LINE_BYTES 64

typedef struct {
    uintptr_t address; /* when the block starts at row 0 */
    ptrdiff_t stride;
} span;

typedef struct {
    span *spans;
    int n_spans;        /* for each block */
    int n_blocks, phase; /* the blocks in a round, and which of them this is */
    int next;           /* among this block's spans */
    int64_t row;        /* where the next round starts */
    int spent, budget;  /* the cost of this block so far, and of the whole last block */
    uintptr_t dummy;    /* an address already in cache, for loops that get no span */
} prefetcher;

/* The two spans that one loop fetches. */
typedef struct {
    uintptr_t first, second;
} fetch;

INLINE size_t max_spans(int n_columns) { return 10 * (size_t)n_columns + ROUND_SPANS; }

/* List the spans of `n_blocks` blocks of `rows` rows, and return their number. */
INLINE int list_spans(span *spans, const lf_column *columns, int n_columns, int rows, int n_blocks)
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
            first -= (uintptr_t)(step * (n_blocks * rows - 1));
        const int turns = CPU_PREFETCHES_PAGES ? 2 : 1, bytes = LINE_BYTES / LINE_ROWS;
        for (int turn = 0; turn < turns; turn++)
            for (ptrdiff_t byte = turn * bytes; byte < step * n_blocks; byte += turns * bytes)
                spans[count++] = (span){first + (uintptr_t)(byte * rows), c->stride};
    }
    return count;
}

FUNCTION void prefetch_plan(prefetcher *ahead, const lf_column *columns, int n_columns, int rows)
{
    int n_spans = list_spans(ahead->spans, columns, n_columns, rows, 1);
    int most = CPU_PREFETCHES_PAGES ? 1 : ROUND_BLOCKS;
    ahead->n_blocks = MAX(MIN(ROUND_SPANS / MAX(n_spans, 1), most), 1);
    int total = list_spans(ahead->spans, columns, n_columns, rows, ahead->n_blocks);
    ahead->n_spans = (total + ahead->n_blocks - 1) / ahead->n_blocks;
    while (total < ahead->n_spans * ahead->n_blocks)
        ahead->spans[total++] = (span){ahead->dummy, 0};
    ahead->phase = ahead->n_blocks - 1;
    ahead->next = ahead->n_spans;
}

/* Begin a block of `rows` rows. */
INLINE void prefetch_begin_block(prefetcher *ahead, int64_t start, int rows)
{
    if (++ahead->phase == ahead->n_blocks) {
        ahead->phase = 0;
        ahead->row = start + ahead->n_blocks * rows;
    }
    ahead->next = 0;
    ahead->budget = ahead->spent;
    ahead->spent = 0;
}

INLINE uintptr_t next_span(prefetcher *ahead)
{
    int64_t due = (int64_t)ahead->spent * ahead->n_spans;
    if (ahead->next == ahead->n_spans || (int64_t)ahead->next * ahead->budget >= due)
        return ahead->dummy;
    const span *s = &ahead->spans[ahead->phase * ahead->n_spans + ahead->next++];
    return s->address + (uintptr_t)(ahead->row * s->stride);
}

/* The spans for a loop that takes about `cost` cycles per eight rows. */
INLINE fetch prefetch_share(prefetcher *ahead, int cost)
{
    ahead->spent += cost;
    uintptr_t first = next_span(ahead);
    return (fetch){first, next_span(ahead)};
}

INLINE void prefetch(fetch share, ptrdiff_t row)
{
    __builtin_prefetch((const void *)(share.first + 8 * (uintptr_t)row), 0, 2);
    __builtin_prefetch((const void *)(share.second + 8 * (uintptr_t)row), 0, 2);
}

/* Run the statement that follows for each vector of `rows` rows, fetching as it goes. */
#define FOR_ROWS(r, rows, share)                                                            \
    for (ptrdiff_t line = 0, end = (rows); line < end && (prefetch(share, line), 1);        \
         line += LINE_ROWS)                                                                 \
        UNROLL for (ptrdiff_t part = 0, r = line; part < LINE_ROWS / LANES; part++, r += LANES)

/* Fetch the codes of the block after the next, given those of this one. */
INLINE void prefetch_codes(const int32_t *codes, size_t rows)
{
    for (size_t byte = 0; byte < 4 * rows; byte += LINE_BYTES)
        __builtin_prefetch((const void *)((uintptr_t)codes + 8 * rows + byte), 0, 2);
}
