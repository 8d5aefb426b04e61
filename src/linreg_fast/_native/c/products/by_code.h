/* The products in which a narrow table's entries have a part, summed by code in double-double.
 *
 * An entry times the columns is one vector add to its feature's totals. Two entries of a row are
 * one add to their cell. So a row costs the same however many features there are. */

/* Make column j its values less the shift, times any weights, in double-double. */
INLINE void shift_and_weigh(block *b, int j, double shift)
{
    double *x = COLUMN(b->panel, j), *low = COLUMN(b->low, j);
    const int two_parts = has_two_parts(b, j), weighted = b->table->weighted;
    fetch share = prefetch_share(&b->ahead, 8);
    FOR_ROWS(r, b->padded, share) {
        vdd value = vdd_sub(vdd_of(v_load(x + r)), vdd_of(v_set(shift)));
        if (two_parts)
            value = vdd_add(value, vdd_of(v_load(low + r)));
        vdd_store(x + r, low + r, weighted ? vdd_mul(vdd_of(v_load(b->weight + r)), value) : value);
    }
}

/* Four rows at a time are transposed out of the panel, whose column -1 holds the weights. */
INLINE void add_to_totals(const block *b, int valued, const lf_entry_sums *of, double *result)
{
    const entry_list list = b->entries;
    const ptrdiff_t pitch = of->pitch, low = of->low;
    const int rows = b->rows;
    for (int j = 0; j <= b->n_columns; j += LANES) {
        double *const totals = result + j;
        for (int first = 0; first < rows; first += 4) {
            vec hi[4], lo[4];
            v_load_rows((const char *)(COLUMN(b->panel, j - 1) + first), PITCH * 8, 0, hi);
            v_load_rows((const char *)(COLUMN(b->low, j - 1) + first), PITCH * 8, 0, lo);
            UNROLL for (int i = 0; i < 4; i++) {
                const int r = first + i;
                if (r >= rows || !(b->weight[r] > 0))
                    continue;
                for (int e = list.start[r], stop = list.start[r + 1]; e < stop; e++) {
                    vdd row = {hi[i], lo[i]};
                    if (valued)
                        row = vdd_mul(row, (vdd){v_set(list.value[e].hi), v_set(list.value[e].lo)});
                    double *total = totals + list.feature[e] * pitch;
                    vdd_add_to(total, total + low, row);
                }
            }
        }
    }
}

/* Without values or weights a cell is a count, which one float64 holds exactly. */
INLINE void add_to_cells(const block *b, int valued, int weighted, const lf_entry_sums *of,
                         double *result)
{
    const entry_list list = b->entries;
    const ptrdiff_t pitch = b->table->entries.n_features;
    double *const hi = result + of->cells, *const lo = hi + of->low, *counts = hi + pitch * pitch;
    int kept = 0;
    for (int r = 0; r < b->rows; r++) {
        const double weight = b->weight[r];
        if (!(weight > 0))
            continue;
        kept++;
        for (int e = list.start[r], stop = list.start[r + 1]; e < stop; e++) {
            const int32_t i = list.feature[e];
            lf_dd left = dd_of(weight);
            if (valued) {
                left = dd_mul(left, list.value[e]);
                double *range = result + 2 * (of->low + i);
                range[0] = MAX(list.value[e].hi, range[0]);
                range[1] = MAX(-list.value[e].hi, range[1]);
                counts[i]++;
            }
            for (int other = valued ? e : e + 1; other < stop; other++) {
                const int32_t j = list.feature[other];
                const ptrdiff_t at = MIN(i, j) * pitch + MAX(i, j);
                if (valued || weighted)
                    dd_add_to(hi + at, lo + at, valued ? dd_mul(left, list.value[other]) : left);
                else
                    hi[at]++;
            }
        }
    }
    counts[pitch] += kept;
}

FUNCTION int64_t add_entries(void *work, const lf_table *table, int64_t start, int64_t stop,
                             const lf_entry_sums *of, double *result)
{
    block b = open_block(work, table);
    for (int j = -1; j < b.n_columns + LANES; j++) {
        memset(COLUMN(b.panel, j), 0, BLOCK_ROWS * sizeof(double));
        memset(COLUMN(b.low, j), 0, BLOCK_ROWS * sizeof(double));
    }
    for (; start < stop; start += b.rows) {
        block_seek(&b, start, stop);
        pack_and_list(&b);
        if (!screen(&b))
            return start;
        memcpy(COLUMN(b.panel, -1), b.weight, (size_t)b.padded * sizeof(double));
        for (int j = 0; j < b.n_columns; j++)
            shift_and_weigh(&b, j, of->shift[j]);
        if (table->entries.by_cell) {
            add_to_totals(&b, 0, of, result + of->by_cell);
        } else if (table->entries.valued_by_code) {
            add_to_totals(&b, 1, of, result);
            add_to_cells(&b, 1, 1, of, result);
        } else {
            add_to_totals(&b, 0, of, result);
            if (table->weighted)
                add_to_cells(&b, 0, 1, of, result);
            else
                add_to_cells(&b, 0, 0, of, result);
        }
    }
    return LF_OK;
}
