/* The micro-kernels: products of a few panel columns with a few others.
 *
 * Accumulators are vectors along the rows, summed across their lanes at the end
 * of the block. The upper triangle is cut into strips of `held` columns: one
 * triangular tile on the diagonal, then rectangles. A strip's results are stored
 * column after column, so each tile writes one contiguous piece. */

/* The length of a tile's arrays, enough for any kernel. Unused entries cost nothing. */
#define MAX_TILE 40

/* Whether a diagonal tile has the registers to track its columns' ranges too. */
#define RANGES_IN_TILES (FAST_STREAMED >= 4)

/* Columns streamed past each strip in one go. More reload the strips less often, but must fit
 * the second-level cache beside the next block. */
#define CACHED_COLUMNS 96

typedef struct {
    int held;      /* columns per strip */
    int n_columns; /* the constant, features and targets */
    int n_crossed; /* those that multiply every later column: the constant and features */
    size_t *start; /* where each strip's results begin, then where they end */
    lf_share share;
} triangle;

/* Where the strip that starts at column `first` ends. Targets need only their own squares.
 * Every share needs the first strip, which has the columns' totals. */
INLINE int strip_end(const triangle *t, int first)
{
    if (first && !has_column(t->share, first))
        return first;
    return first < t->n_crossed ? t->n_columns : MIN(first + t->held, t->n_columns);
}

/* Fill in `start`, if given, and return the number of results, with room for a tile's excess. */
INLINE size_t triangle_measure(const triangle *t, size_t *start)
{
    size_t size = 0;
    for (int first = 0; first < t->n_columns; first += t->held) {
        if (start)
            *start++ = size;
        int count = ROUND_UP(strip_end(t, first) - first, 2);
        size += ROUND_UP((size_t)count * (size_t)t->held, LINE_ROWS);
    }
    return size + LINE_ROWS;
}

/* Where the product of columns i <= j is stored. */
INLINE size_t tile_index(const triangle *t, int held, int i, int j)
{
    return t->start[i / held] + (size_t)(j - i / held * held) * (size_t)held + (size_t)(i % held);
}

/* Run `diagonal(first, count)` and `rectangle(first, j, count)` over all tiles. */
#define FOR_TILES(t, held, streamed, diagonal, rectangle)                                \
    for (int left = 0; left < (t)->n_columns; left += CACHED_COLUMNS) {                  \
        int right = MIN(left + CACHED_COLUMNS, (t)->n_columns);                          \
        for (int i = 0; i < right; i += (held)) {                                        \
            int end = MIN(strip_end(t, i), right);                                       \
            if (i >= left && end > i)                                                    \
                diagonal(i, MIN(held, right - i));                                       \
            for (int j = MAX(left, i + (held)); j < end; j += (streamed))                \
                rectangle(i, j, MIN(streamed, end - j));                                 \
        }                                                                                \
    }

/* A vector of the least and of the greatest values of each column. */
typedef struct {
    double *least, *most;
} ranges;

/* out += a' b for `count` columns of b. On the diagonal b is a, and the columns widen
 * `range` if it is given: they are in registers anyway. */
INLINE void fast_tile(int diagonal, int count, const double *a, const double *b, int rows,
                      double *out, const ranges *range, prefetcher *ahead)
{
    vec least[FAST_HELD], most[FAST_HELD];
    const int n_bounded = range ? count : 0;
    UNROLL for (int j = 0; j < n_bounded; j++) {
        least[j] = v_load(range->least + j * LANES);
        most[j] = v_load(range->most + j * LANES);
    }
    const int size = ROUND_UP(count * FAST_HELD, LANES), held = diagonal ? count : FAST_HELD;
    vec sum[MAX_TILE];
    UNROLL for (int k = 0; k < size; k++)
        sum[k] = v_set(0);
    fetch share = prefetch_share(ahead, diagonal ? count * (count + 1) / 2 : count * FAST_HELD);
    FOR_ROWS(r, rows, share) {
        vec right[MAX(FAST_HELD, FAST_STREAMED)];
        UNROLL for (int j = 0; j < count; j++)
            right[j] = v_load_once(COLUMN(b, j) + r);
        UNROLL for (int j = 0; j < n_bounded; j++) {
            least[j] = v_min(right[j], least[j]);
            most[j] = v_max(right[j], most[j]);
        }
        UNROLL for (int i = 0; i < held; i++) {
            vec left = diagonal ? right[i] : v_load_once(COLUMN(a, i) + r);
            UNROLL for (int j = diagonal ? i : 0; j < count; j++)
                sum[j * FAST_HELD + i] = v_accumulate(sum[j * FAST_HELD + i], left, right[j]);
        }
    }
    UNROLL for (int k = 0; k < size; k += LANES)
        v_add_to(out + k, v_sum_each(sum + k));
    UNROLL for (int j = 0; j < n_bounded; j++) {
        v_store(range->least + j * LANES, least[j]);
        v_store(range->most + j * LANES, most[j]);
    }
}

/* Add the products of a panel's columns, starting with the constant, to `out`. */
FUNCTION void fast_products(const triangle *t, const double *panel, int rows, double *out,
                            const ranges *range, prefetcher *ahead)
{
#define TILE(diagonal, i, j, count, most, with)                                              \
    do {                                                                                     \
        const double *a = COLUMN(panel, i), *b = COLUMN(panel, j);                           \
        double *to = out + tile_index(t, FAST_HELD, i, j);                                   \
        UNROLL for (int n = most; n > 0; n--)                                                \
            if (n == (count))                                                                \
                fast_tile(diagonal, n, a, b, rows, to, with, ahead);                         \
    } while (0)
#define DIAGONAL(i, count)                                                                   \
    do {                                                                                     \
        if (RANGES_IN_TILES && range) {                                                      \
            ranges own = {range->least + (i) * LANES, range->most + (i) * LANES};            \
            TILE(1, i, i, count, FAST_HELD, &own);                                           \
        } else {                                                                             \
            TILE(1, i, i, count, FAST_HELD, NULL);                                           \
        }                                                                                    \
    } while (0)
#define RECTANGLE(i, j, count) TILE(0, i, j, count, FAST_STREAMED, NULL)
    FOR_TILES(t, FAST_HELD, FAST_STREAMED, DIAGONAL, RECTANGLE)
#undef TILE
#undef DIAGONAL
#undef RECTANGLE
}

/* What a column's products need, from least to most work. Small integers, such as dummies and
 * counts, multiply and add exactly in float64. The other cases say which factors have low parts. */
enum { INTEGERS, NO_LOW, LEFT_LOW, BOTH_LOW };

/* The factors of the exact kernel, each starting with the constant's column.
 * `left` is `right` times the weights. */
typedef struct {
    const double *left, *left_low, *right, *right_low;
    const double *bound; /* bound[i] bound[j] is at least three times any partial sum */
    const int *needs;
    int rows;
} factors;

INLINE void exact_tile(int diagonal, int count, int need, const factors *f, int first, int second,
                       double *out_hi, double *out_lo, prefetcher *ahead)
{
    const int size = ROUND_UP(count * EXACT_HELD, LANES), held = diagonal ? count : EXACT_HELD;
    const double *a = COLUMN(f->left, first), *a_low = COLUMN(f->left_low, first);
    const double *b = COLUMN(f->right, second), *b_low = COLUMN(f->right_low, second);
    vec hi[MAX_TILE], lo[MAX_TILE];
    double bias[MAX_TILE];
    UNROLL for (int k = 0; k < size; k++) {
        int i = k % EXACT_HELD, j = k / EXACT_HELD, used = j < count && (!diagonal || i <= j);
        bias[k] = used && need != INTEGERS ? f->bound[first + i] * f->bound[second + j] : 0;
        hi[k] = v_set(bias[k]);
        lo[k] = v_set(0);
    }
    fetch share = prefetch_share(ahead, (1 + need) * count * held);
    FOR_ROWS(r, f->rows, share) {
        vec left[EXACT_HELD];
        UNROLL for (int i = 0; i < held; i++)
            left[i] = v_load_once(COLUMN(a, i) + r);
        UNROLL for (int j = 0; j < count; j++) {
            vec right = v_load_once(COLUMN(b, j) + r);
            const int above = diagonal ? j + 1 : held;
            UNROLL for (int i = 0; i < above; i++) {
                vec *high = &hi[j * EXACT_HELD + i], *low = &lo[j * EXACT_HELD + i];
                if (need == INTEGERS)
                    *high = v_accumulate(*high, left[i], right);
                else
                    exact_step(left[i], right, high, low);
                if (need >= LEFT_LOW)
                    *low = v_fma(v_load(COLUMN(a_low, i) + r), right, *low);
                if (need == BOTH_LOW)
                    *low = v_fma(left[i], v_load(COLUMN(b_low, j) + r), *low);
            }
        }
    }
    /* Without the bias, the lanes are small multiples of one unit, so they add exactly. */
    UNROLL for (int k = 0; k < size; k++)
        hi[k] = v_sub(hi[k], v_set(bias[k]));
    UNROLL for (int k = 0; k < size; k += LANES)
        vdd_add_to(out_hi + k, out_lo + k, (vdd){v_sum_each(hi + k), v_sum_each(lo + k)});
}

INLINE int most_needed(const factors *f, int first, int count)
{
    int most = INTEGERS;
    for (int j = first; j < first + count; j++)
        most = MAX(f->needs[j], most);
    return most;
}

FUNCTION void exact_products(const triangle *t, const factors *f, double *hi, double *lo,
                             prefetcher *ahead)
{
#define TILE(diagonal, i, j, count, most)                                                    \
    do {                                                                                     \
        size_t at = tile_index(t, EXACT_HELD, i, j);                                         \
        int own = most_needed(f, j, count);                                                  \
        int held = diagonal ? own : most_needed(f, i, EXACT_HELD), needed = MAX(held, own);  \
        UNROLL for (int need = INTEGERS; need <= BOTH_LOW; need++)                           \
            UNROLL for (int n = most; n > 0; n--)                                            \
                if (need == needed && n == (count))                                          \
                    exact_tile(diagonal, n, need, f, i, j, hi + at, lo + at, ahead);         \
    } while (0)
#define DIAGONAL(i, count) TILE(1, i, i, count, EXACT_HELD)
#define RECTANGLE(i, j, count) TILE(0, i, j, count, EXACT_STREAMED)
    FOR_TILES(t, EXACT_HELD, EXACT_STREAMED, DIAGONAL, RECTANGLE)
#undef TILE
#undef DIAGONAL
#undef RECTANGLE
}
