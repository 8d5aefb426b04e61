/* The second pass's view of the rows: residuals, and features in coordinates in
 * which they are orthonormal. Robust errors, leverages and intervals are sums of
 * squares in those coordinates, so neither offsets nor collinearity cancel in them. */

INLINE void centre_column(block *b, int j, lf_dd mean)
{
    double *x = COLUMN(b->panel, j);
    const double *low = COLUMN(b->low, j);
    int two_parts = has_two_parts(b, j);
    fetch share = prefetch_share(&b->ahead, 3);
    FOR_ROWS(r, b->padded, share) {
        vec value = v_sub(v_load(x + r), v_set(mean.hi));
        if (two_parts) {
            vec coarse = v_load(x + r), fine = v_load(low + r), sum = v_add(coarse, fine);
            value = v_add(v_sub(sum, v_set(mean.hi)), v_sum_error(coarse, fine, sum));
        }
        value = v_sub(value, v_set(mean.lo));
        v_store(x + r, v_where_positive(v_load(b->weight + r), value, v_set(0)));
    }
    for (int r = b->padded; r < ROUND_UP(b->padded, TILE_ROWS); r++)
        x[r] = 0;
}

INLINE void centre(block *b, const lf_whitening *w)
{
    for (int j = 0; j < b->table->n_features; j++) {
        const int feature = feature_of(b->table, j);
        centre_column(b, j, (lf_dd){w->mean_hi[feature], w->mean_lo[feature]});
    }
}

/* Write z for a centred block, and each row's leverage per unit of weight. */
FUNCTION void whiten(block *b, const lf_whitening *w, double *out, ptrdiff_t pitch, double *norms)
{
    const lf_table *table = b->table;
    for (int r = 0; r < ROUND_UP(b->padded, TILE_ROWS); r += LANES)
        v_store(norms + r, v_set(w->constant * w->constant));
    for (int r = 0; w->level_weights && r < b->rows; r++)
        if (b->weight[r] > 0)
            norms[r] = 1 / w->level_weights[level_of(table, 0, b->start + r)];
    for (int first = 0, p = table->n_features; first < p; first += TILE_OUTPUTS) {
        const int count = MIN(p - first, TILE_OUTPUTS);
        const double *matrix = w->matrix + (ptrdiff_t)first * p;
        combine(b, (combination){matrix, w->centre + first, p, first + count, NULL}, count, out,
                pitch);
        for (int i = 0; i < count; i++, out += pitch)
            for (int r = 0; r < b->padded; r += LANES)
                v_store(norms + r, v_fma(v_load(out + r), v_load(out + r), v_load(norms + r)));
    }
}
