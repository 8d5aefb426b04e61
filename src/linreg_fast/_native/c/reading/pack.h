/* Copy a block of any dtype and layout into the panel, as float64 columns. */

/* Columns transposed in one sweep down the rows. With more, the sweep reads fewer cache lines
 * twice, but their shifts no longer stay in registers. */
#define SWEEP_COLUMNS 16

/* Whole cache lines' rows of `width` columns that lie side by side in each row. */
INLINE void pack_sweep(int float32, int width, const char *p, ptrdiff_t stride, int rows,
                       const lf_dd *shift, double *out, prefetcher *ahead)
{
    vec by[SWEEP_COLUMNS];
    UNROLL for (int j = 0; j < width; j++)
        by[j] = v_set(shift[j].hi);
    fetch share = prefetch_share(ahead, 2 * ROUND_UP(width, 4));
    FOR_ROWS(r, rows, share) {
        UNROLL for (int j = 0; j < width; j += 4) {
            vec column[4];
            v_load_rows(p + j * (float32 ? 4 : 8), stride, float32, column);
            UNROLL for (int i = 0; i < 4; i++)
                if (j + i < width)
                    v_store(COLUMN(out, j + i) + r, v_sub(column[i], by[j + i]));
        }
        p += LANES * stride;
    }
}

FUNCTION void pack_rows(int float32, int width, const char *p, ptrdiff_t stride, int rows,
                        const lf_dd *shift, double *out, prefetcher *ahead)
{
    UNROLL for (int n = 1; n <= SWEEP_COLUMNS; n++)
        if (n == width && float32)
            pack_sweep(1, n, p, stride, rows, shift, out, ahead);
        else if (n == width)
            pack_sweep(0, n, p, stride, rows, shift, out, ahead);
}

/* Pack one or more columns with vector loads, leaving the last rows % LINE_ROWS to the caller.
 * Returns the number of columns done: 0 where the layout does not allow it. */
INLINE int pack_vectors(block *b, const lf_column *c, int most, int64_t start,
                        const lf_dd *shift, double *out)
{
    static const lf_dd no_shift[SWEEP_COLUMNS];
    if (c->swapped || c->type > LF_FLOAT32)
        return 0;
    shift = shift ? shift : no_shift;
    const char *p = c->data + start * c->stride;
    int rows = b->rows / LINE_ROWS * LINE_ROWS;
    if (c->type == LF_FLOAT64 && c->stride == 8) {
        vec by = v_set(shift->hi);
        fetch share = prefetch_share(&b->ahead, 3);
        FOR_ROWS(r, rows, share)
            v_store(out + r, v_sub(v_load(p + 8 * r), by));
        return 1;
    }
    /* Fewer than four columns are still loaded as four. That is safe only between two other
     * rows, where the excess cannot reach past the end of the array. */
    int width = MIN(MIN(c->run, most), SWEEP_COLUMNS);
    ptrdiff_t step = c->stride < 0 ? -c->stride : c->stride;
    if (start == 0 || start + rows == b->table->n_rows || width < 2 || step < width * c->size)
        width -= width % 4;
    if (width)
        pack_rows(c->type == LF_FLOAT32, width, p, c->stride, rows, shift, out, &b->ahead);
    return width;
}

INLINE void pack_columns(block *b, const lf_column *columns, int count, int64_t start,
                         const lf_dd *shift, double *panel, double *low)
{
    for (int j = 0; j < count;) {
        int width = pack_vectors(b, columns + j, count - j, start, shift ? shift + j : NULL,
                                 COLUMN(panel, j));
        int done = width ? b->rows / LINE_ROWS * LINE_ROWS : 0;
        for (int end = j + MAX(width, 1); j < end; j++) {
            const lf_column *c = columns + j;
            double *out = COLUMN(panel, j), *fine = low ? COLUMN(low, j) : NULL;
            if (done < b->rows)
                convert(c, start + done, b->rows - done, shift ? shift[j] : dd_of(0), out + done,
                        fine);
            if (c->mask)
                for (int r = 0; r < b->rows; r++)
                    out[r] = c->mask[(start + r) * c->mask_stride] ? NAN : out[r];
            for (int r = b->rows; r < b->padded; r++) {
                out[r] = 0;
                if (fine)
                    fine[r] = 0;
            }
        }
    }
}

/* How many rows ahead a level's offsets are fetched: enough to hide a cache miss, but not so
 * many that they are evicted before use. */
#define OFFSETS_LOOKAHEAD 32

INLINE int32_t level_of(const lf_table *table, int effect, int64_t row)
{
    return READ(int32_t, table->levels[effect].data + row * table->levels[effect].stride);
}

/* If the effect is a slope, read its variable in double-double. Returns 0 if it is not. */
FUNCTION int pack_slope(block *b, int effect, int64_t start, double *hi, double *lo)
{
    const lf_table *table = b->table;
    if (effect < table->n_effects - table->n_slopes)
        return 0;
    memset(lo, 0, BLOCK_ROWS * sizeof(double));
    pack_columns(b, table->levels + table->n_slopes + effect, 1, start, NULL, hi, lo);
    for (int r = 0; r < b->padded; r += LANES)
        vdd_store(hi + r, lo + r, vdd_add(vdd_of(v_load(hi + r)), vdd_of(v_load(lo + r))));
    return 1;
}

INLINE int absent_cause(const lf_table *table, int64_t row)
{
    return table->absent ? (uint8_t)table->absent->data[row * table->absent->stride] : 0;
}

INLINE void subtract_offset(block *b, int effect, int j, int r, vdd offset, const lf_dd *shift)
{
    double *x = COLUMN(b->panel, j) + r, *low = COLUMN(b->low, j) + r;
    vdd value = vdd_of(v_load(x));
    if (effect > 0) /* as the effect before left it */
        value = vdd_sub(vdd_load(x, low), offset);
    else if (b->table->columns[j].type >= LF_INT64)
        value = vdd_sub(vdd_add(value, vdd_of(v_load(low))), offset);
    else if (shift) /* fast pass: this rounds no more than the float64 result must */
        value = (vdd){v_sub(value.hi, offset.hi), v_sub(value.lo, offset.lo)};
    else
        value = vdd_sub(value, offset);
    if (shift)
        v_store(x, v_add(v_sub(value.hi, v_set(shift[j].hi)), v_sub(value.lo, v_set(shift[j].lo))));
    else
        vdd_store(x, low, value);
}

/* Subtract the offsets of each row's level of one effect, and then the shift, from a block packed
 * with no shift. */
FUNCTION void subtract_offsets(block *b, int effect, int64_t start, const lf_dd *shift)
{
    const lf_table *table = b->table;
    const int n = b->n_columns, rows = b->rows, padded = b->padded;
    const ptrdiff_t size = 8 * table->offsets_pitch, low = 8 * table->offsets_low;
    const ptrdiff_t known = MIN(table->n_rows - start, padded + OFFSETS_LOOKAHEAD);
    const char *of_row[BLOCK_ROWS + OFFSETS_LOOKAHEAD], *offsets = (const char *)table->offsets;
    double by_hi[BLOCK_ROWS], by_lo[BLOCK_ROWS];
    const int is_slope = pack_slope(b, effect, start, by_hi, by_lo);
    for (ptrdiff_t r = 0; r < known; r++)
        of_row[r] = offsets + MAX(level_of(table, effect, start + r), 0) * size;
    for (ptrdiff_t r = known; r < padded + OFFSETS_LOOKAHEAD; r++)
        of_row[r] = offsets;
    for (int j = 0; j < n; j += 4) {
        const int far = j % LINE_ROWS == 0 && low > LF_CACHED_BYTES;
        fetch share = prefetch_share(&b->ahead, 40);
        FOR_ROWS(r, padded, share) {
            const char *at[2][LANES];
            UNROLL for (int i = 0; i < LANES; i++) {
                at[0][i] = of_row[r + i] + 8 * j;
                at[1][i] = at[0][i] + low;
            }
            UNROLL for (int i = 0; far && i < LANES; i++) {
                __builtin_prefetch(of_row[r + i + OFFSETS_LOOKAHEAD] + 8 * j);
                __builtin_prefetch(of_row[r + i + OFFSETS_LOOKAHEAD] + 8 * j + low);
            }
            vec hi[4], lo[4];
            v_transpose(at[0], 0, hi);
            v_transpose(at[1], 0, lo);
            UNROLL for (int i = 0; i < 4; i++) {
                const vdd own = {hi[i], lo[i]};
                if (j + i < n)
                    subtract_offset(b, effect, j + i, r,
                                    is_slope ? vdd_mul(own, vdd_load(by_hi + r, by_lo + r)) : own,
                                    shift);
            }
        }
    }
    for (int j = 0; j < n; j++)
        for (int r = rows; r < padded; r++)
            COLUMN(b->panel, j)[r] = COLUMN(b->low, j)[r] = 0;
}

/* Pack the block that starts at row `start`. Masked values become NaN. */
FUNCTION void pack(block *b, int64_t start, const lf_dd *shift)
{
    const lf_column *columns = b->table->columns;
    const lf_dd *early_shift = b->table->offsets || b->table->residuals.count ? NULL : shift;
    pack_columns(b, columns, b->n_columns, start, early_shift, b->panel,
                 early_shift ? NULL : b->low);
    if (b->table->entries.any_spread)
        spread_entries(b, early_shift);
    for (int effect = 0; b->table->offsets && effect < b->table->n_effects; effect++)
        subtract_offsets(b, effect, start, effect + 1 == b->table->n_effects ? shift : NULL);
    if (b->table->lacks_levels)
        for (int r = 0; r < b->rows; r++)
            b->panel[r] = level_of(b->table, 0, start + r) < 0 ? NAN : b->panel[r];
    if (b->table->residuals.count)
        fill_residuals(b, shift);
    if (b->table->absent)
        for (int r = 0; r < b->rows; r++)
            if (absent_cause(b->table, start + r))
                for (int j = 0; j < b->n_columns; j++)
                    COLUMN(b->panel, j)[r] = isinf(COLUMN(b->panel, j)[r]) ? INFINITY : NAN;
    if (b->table->weighted)
        pack_columns(b, columns + b->table->n_features + b->table->n_targets, 1, start, NULL,
                     b->weight, NULL);
}

/* Pack the block with no shift, for a pass that also takes the entries which have no column. */
FUNCTION void pack_and_list(block *b)
{
    pack(b, b->start, NULL);
    if (b->table->entries.columns && !b->table->entries.any_spread)
        spread_entries(b, NULL);
    if (has_only_dummies(&b->table->entries))
        list_dummies(b);
}
