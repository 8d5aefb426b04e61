/* Adding a block's rows to the sums of their labels. Four rows at a time are transposed out of a
 * panel, so that each is added with whole vectors. A label's rows are added in their order, so its
 * sums do not depend on which other rows share the block. */

/* How many rows ahead a label's sums are fetched: enough to hide a cache miss, but not so many
 * that they are evicted before use. */
#define LABELS_LOOKAHEAD 24

typedef struct {
    double *of_row[BLOCK_ROWS + LABELS_LOOKAHEAD];
} destinations;

/* For the block that starts `first` rows into a call of `count`. */
INLINE void find_labels(destinations *to, const lf_labels *labels, int64_t first, int64_t count)
{
    const lf_labels l = *labels;
    const ptrdiff_t known = MIN(count - first, BLOCK_ROWS + LABELS_LOOKAHEAD);
    const uintptr_t size = 8 * l.width, spare = (uintptr_t)l.spare + l.shift * size;
    for (ptrdiff_t r = 0; r < known; r++) {
        const int32_t code = l.codes[first + r];
        const uintptr_t own = (code < l.n_earlier ? spare : (uintptr_t)l.sums) + code * size;
        to->of_row[r] = (double *)(code < 0 ? (uintptr_t)l.unused : own);
    }
    for (ptrdiff_t r = known; r < BLOCK_ROWS + LABELS_LOOKAHEAD; r++)
        to->of_row[r] = l.unused;
}

/* Add LANES columns to the sums from `place` on. If `low` is not 0 they are double-double, with
 * their low parts so much further on, and so are the columns if `lo` is not NULL. */
INLINE void add_to_labels(const destinations *to, int rows, const double *hi, const double *lo,
                          ptrdiff_t place, ptrdiff_t low, prefetcher *ahead)
{
    fetch share = prefetch_share(ahead, low ? 60 : 30);
    for (ptrdiff_t r = 0; r < rows; r += 4) {
        vec row[4], row_low[4];
        prefetch(share, r);
        v_load_rows((const char *)(hi + r), PITCH * 8, 0, row);
        if (lo)
            v_load_rows((const char *)(lo + r), PITCH * 8, 0, row_low);
        UNROLL for (int i = 0; i < 4; i++) {
            double *sum = to->of_row[r + i] + place, *later = to->of_row[r + i + LABELS_LOOKAHEAD];
            __builtin_prefetch(later + place, 1, 3);
            if (low) {
                __builtin_prefetch(later + place + low, 1, 3);
                const vdd old = vdd_load(sum, sum + low);
                vdd_store(sum, sum + low, lo ? vdd_add(old, (vdd){row[i], row_low[i]})
                                             : vdd_add_float(old, row[i]));
            } else {
                v_add_to(sum, row[i]);
            }
        }
    }
}
