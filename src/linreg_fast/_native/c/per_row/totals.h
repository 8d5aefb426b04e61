/* The totals of each absorbed level, and algebra on the levels' means. */

/* Make column j the double-double product of its values and the weights, and widen its range,
 * which is its greatest value and then the greatest of its negatives. */
INLINE void weigh_column(block *b, int j, int with_low, double *range)
{
    double *x = COLUMN(b->panel, j), *low = COLUMN(b->low, j), least[LANES], most[LANES];
    const int two_parts = has_two_parts(b, j);
    vec lower = v_set(INFINITY), upper = v_set(-INFINITY);
    fetch share = prefetch_share(&b->ahead, with_low ? 8 : 3);
    FOR_ROWS(r, b->padded, share) {
        vec weight = v_load(b->weight + r);
        vdd value = vdd_of(v_load(x + r));
        if (two_parts)
            value = vdd_add(value, vdd_of(v_load(low + r)));
        vec counted = v_where_positive(weight, value.hi, v_set(NAN));
        lower = v_min(counted, lower);
        upper = v_max(counted, upper);
        if (with_low)
            vdd_store(x + r, low + r, vdd_mul(vdd_of(weight), value));
    }
    v_store(least, lower);
    v_store(most, upper);
    for (int i = 0; i < LANES; i++) {
        range[0] = MAX(most[i], range[0]);
        range[1] = MAX(-least[i], range[1]);
    }
}

/* Multiply the columns, and the weights after them, by column k. */
INLINE void times_column(block *b, int k)
{
    memset(COLUMN(b->low, b->n_columns), 0, BLOCK_ROWS * sizeof(double));
    for (int r = 0; r < b->padded; r += LANES) {
        const vdd by = vdd_load(COLUMN(b->panel, k) + r, COLUMN(b->low, k) + r);
        for (int j = 0; j <= b->n_columns; j++) {
            double *x = COLUMN(b->panel, j) + r, *low = COLUMN(b->low, j) + r;
            vdd_store(x, low, vdd_mul(by, vdd_load(x, low)));
        }
    }
}

/* A narrow table's few values are added one by one, each in the place of its feature. */
INLINE void add_levels_by_code(const block *b, int with_low, const destinations *to, ptrdiff_t low)
{
    const entry_list *list = &b->entries;
    const int p = b->table->n_features, skipped = all_features(b->table) - p;
    for (int r = 0; r < b->rows; r++) {
        double *hi = to->of_row[r], *lo = hi + low;
        for (int j = 0; j < b->n_columns + 2; j++) {
            const ptrdiff_t at = j < p ? feature_of(b->table, j) : j + skipped;
            const lf_dd sum = dd_sum(hi[at], COLUMN(b->panel, j)[r]);
            if (with_low)
                dd_add_to(hi + at, lo + at, (lf_dd){COLUMN(b->panel, j)[r], COLUMN(b->low, j)[r]});
            else
                hi[at] = sum.hi, lo[at] += sum.lo;
        }
        for (int e = list->start[r]; b->weight[r] > 0 && e < list->start[r + 1]; e++)
            dd_add_to(hi + list->feature[e], lo + list->feature[e],
                      dd_mul(dd_of(b->weight[r]), entry_value(b, e)));
    }
}

/* Add (w x, w y, w, observations) to each level's totals: high parts, then as many low parts. */
FUNCTION int64_t add_to_levels(void *work, const lf_table *table, int64_t start, int64_t stop,
                               const lf_labels *levels, double *range)
{
    block b = open_block(work, table);
    const int n = b.n_columns;
    const ptrdiff_t pitch = levels->width / 2;
    destinations to;
    int with_low = table->weighted;
    for (int j = 0; j < n; j++)
        with_low |= has_two_parts(&b, j);
    for (int j = 0; j < ROUND_UP(n + 2, LANES); j++) {
        memset(COLUMN(b.panel, j), 0, BLOCK_ROWS * sizeof(double));
        memset(COLUMN(b.low, j), 0, with_low * BLOCK_ROWS * sizeof(double));
    }
    for (int64_t first = start; first < stop; first += b.rows) {
        block_seek(&b, first, stop);
        find_labels(&to, levels, first - start, stop - start);
        pack_and_list(&b);
        if (!screen(&b))
            return first;
        for (int r = 0; r < b.padded; r += LANES) {
            vec weight = v_load(b.weight + r);
            v_store(COLUMN(b.panel, n) + r, weight);
            v_store(COLUMN(b.panel, n + 1) + r,
                    table->frequency ? weight : v_where_positive(weight, v_set(1), weight));
        }
        if (table->multiplier)
            times_column(&b, table->multiplier);
        for (int j = 0; j < n; j++)
            weigh_column(&b, j, with_low, range + 2 * j);
        if (is_narrow(table))
            add_levels_by_code(&b, with_low, &to, pitch);
        for (int j = 0; !is_narrow(table) && j < n + 2; j += LANES)
            if (with_low)
                add_to_labels(&to, b.rows, COLUMN(b.panel, j), COLUMN(b.low, j), j, pitch,
                              &b.ahead);
            else
                add_to_labels(&to, b.rows, COLUMN(b.panel, j), NULL, j, pitch, &b.ahead);
    }
    return LF_OK;
}

/* Each row's weight: 1 if the table has none, and 0 for a row that is dropped. */
FUNCTION int64_t row_weights(void *work, const lf_table *table, int64_t start, int64_t stop,
                             double *out)
{
    block b = open_block(work, table);
    for (; start < stop; start += b.rows) {
        block_seek(&b, start, stop);
        pack(&b, start, NULL);
        if (!screen(&b))
            return start;
        memcpy(out + start, b.weight, (size_t)b.rows * sizeof(double));
    }
    return LF_OK;
}

/* Write the means of so many levels, padded with zeros; all zeros for a level with no weight. */
FUNCTION void level_means(const double *totals, int n, int64_t count, double *hi, double *lo)
{
    const ptrdiff_t pitch = lf_padded(n + 2);
    for (; count--; totals += 2 * pitch, hi += pitch, lo += pitch) {
        const vec weight = v_set(totals[n]);
        const vdd share = vdd_reciprocal((vdd){weight, v_set(totals[pitch + n])});
        for (ptrdiff_t j = 0; j < pitch; j += LANES) {
            vdd mean = vdd_mul(share, vdd_load(totals + j, totals + pitch + j));
            mean = vdd_where_positive(weight, vdd_normal(mean.hi, mean.lo), vdd_of(v_set(0)));
            vdd_store(hi + j, lo + j, mean);
        }
        hi[n] = hi[n + 1] = lo[n] = lo[n + 1] = 0;
    }
}

/* Sum products of the rows of `left` and `right`, which have one pitch, each less `origin`.
 *
 * `out` has a row for each feature, with w left[i] right[j] from about j = i on; then a row of
 * w left[j] right[j]; then one of w left[j]. Its low parts follow. Zeros in `left` are skipped. */
FUNCTION void add_outer_rows(void *work, int n_features, lf_rows left, lf_rows right,
                             lf_rows weights, const double *origin, int64_t start, int64_t stop,
                             double *out)
{
    const ptrdiff_t pitch = left.pitch, low = (n_features + 2) * pitch;
    double *own = out + n_features * pitch;
    for (; start < stop; start += LF_OUTER_ROWS) {
        /* For each row, two parts of the right factor and two of the left one. */
        const int count = (int)MIN(stop - start, LF_OUTER_ROWS);
        for (ptrdiff_t j = 0; j < pitch; j += LANES) {
            const vdd from = vdd_load(origin + j, origin + pitch + j);
            vdd squares = vdd_of(v_set(0)), total = squares;
            for (int64_t r = start; r < start + count; r++) {
                const double *a = left.values + r * pitch + j, *b = right.values + r * pitch + j;
                const double *w = weights.values + r * weights.pitch;
                double *factors = (double *)work + 4 * pitch * (r - start) + j;
                const vdd second = vdd_sub(vdd_load(b, b + right.low), from);
                vdd first = a == b ? second : vdd_sub(vdd_load(a, a + left.low), from);
                first = vdd_mul((vdd){v_set(w[0]), v_set(w[weights.low])}, first);
                vdd_store(factors, factors + pitch, second);
                vdd_store(factors + 2 * pitch, factors + 3 * pitch, first);
                squares = vdd_add_lazily(squares, vdd_mul(first, second));
                total = vdd_add_lazily(total, first);
            }
            vdd_add_to(own + j, own + low + j, squares);
            vdd_add_to(own + pitch + j, own + pitch + low + j, total);
        }
        for (ptrdiff_t i = 0; i < n_features; i++) {
            const double *rows[LF_OUTER_ROWS];
            int n = 0;
            for (int r = 0; r < count; r++) {
                rows[n] = (double *)work + 4 * pitch * r;
                n += rows[n][2 * pitch + i] != 0;
            }
            for (ptrdiff_t j = i / LANES * LANES; n && j < pitch; j += LANES) {
                vdd sum = vdd_of(v_set(0));
                for (int r = 0; r < n; r++) {
                    const double *a = rows[r] + 2 * pitch + i, *b = rows[r] + j;
                    const vdd factor = {v_set(a[0]), v_set(a[pitch])};
                    sum = vdd_add_lazily(sum, vdd_mul(factor, vdd_load(b, b + pitch)));
                }
                vdd_add_to(out + i * pitch + j, out + i * pitch + low + j, sum);
            }
        }
    }
}
