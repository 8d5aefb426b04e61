/* The second pass's view of the rows: residuals, and features in coordinates in
 * which they are orthonormal. Robust errors, leverages and intervals are sums of
 * squares in those coordinates, so neither offsets nor collinearity cancel in them. */

/* A tile of the triangular product: this many outputs for this many vectors of rows. A larger
 * one loads less per product, but must fit the registers. */
#define PROJECT_OUTPUTS 4
#define PROJECT_VECTORS (LANES == 8 ? 4 : 2)
#define PROJECT_ROWS (PROJECT_VECTORS * LANES)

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
    for (int r = b->padded; r < ROUND_UP(b->padded, PROJECT_ROWS); r++)
        x[r] = 0;
}

INLINE void centre(block *b, const lf_whitening *w)
{
    for (int j = 0; j < b->table->n_features; j++) {
        const int feature = feature_of(b->table, j);
        centre_column(b, j, (lf_dd){w->mean_hi[feature], w->mean_lo[feature]});
    }
}

/* Outputs [first, first + count) of z, and their squares added to `norms`. */
INLINE void whiten_outputs(block *b, const lf_whitening *w, int first, int count, double *out,
                           ptrdiff_t pitch, double *norms)
{
    ptrdiff_t n_features = b->table->n_features;
    const double *matrix = w->matrix + first * n_features;
    fetch share = prefetch_share(&b->ahead, count * (first + count + 2));
    for (ptrdiff_t r = 0; r < b->padded; r += PROJECT_ROWS) {
        UNROLL for (int line = 0; line < PROJECT_ROWS; line += LINE_ROWS)
            prefetch(share, r + line);
        vec z[PROJECT_OUTPUTS][PROJECT_VECTORS];
        UNROLL for (int i = 0; i < count; i++)
            UNROLL for (int v = 0; v < PROJECT_VECTORS; v++)
                z[i][v] = v_set(w->centre[first + i]);
        for (ptrdiff_t j = 0; j < first + count; j++) {
            vec x[PROJECT_VECTORS];
            UNROLL for (int v = 0; v < PROJECT_VECTORS; v++)
                x[v] = v_load_once(COLUMN(b->panel, j) + r + v * LANES);
            UNROLL for (int i = 0; i < count; i++) {
                vec factor = v_set(matrix[i * n_features + j]);
                UNROLL for (int v = 0; v < PROJECT_VECTORS; v++)
                    z[i][v] = v_accumulate(z[i][v], factor, x[v]);
            }
        }
        UNROLL for (int v = 0; v < PROJECT_VECTORS; v++) {
            vec norm = v_load(norms + r + v * LANES);
            UNROLL for (int i = 0; i < count; i++) {
                v_store(out + (first + i) * pitch + r + v * LANES, z[i][v]);
                norm = v_fma(z[i][v], z[i][v], norm);
            }
            v_store(norms + r + v * LANES, norm);
        }
    }
}

/* Write z for a centred block, and each row's leverage per unit of weight. */
FUNCTION void whiten(block *b, const lf_whitening *w, double *out, ptrdiff_t pitch, double *norms)
{
    const lf_table *table = b->table;
    for (int r = 0; r < ROUND_UP(b->padded, PROJECT_ROWS); r += LANES)
        v_store(norms + r, v_set(w->constant * w->constant));
    for (int r = 0; w->level_weights && r < b->rows; r++)
        if (b->weight[r] > 0)
            norms[r] = 1 / w->level_weights[level_of(table, 0, b->start + r)];
    for (int first = 0; first < table->n_features; first += PROJECT_OUTPUTS)
        UNROLL for (int count = PROJECT_OUTPUTS; count > 0; count--)
            if (count == MIN(table->n_features - first, PROJECT_OUTPUTS))
                whiten_outputs(b, w, first, count, out, pitch, norms);
}
