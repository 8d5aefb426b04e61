/* What robust errors need from the rows, summed while each block is in cache:
 * the outer products of the rows' scores, or the scores' totals by cluster. */

/* A row with less slack than this is fitted exactly, whatever its y. Its residual is
 * rounding error, and says nothing of its variance. */
#define MIN_SLACK 1e-10

typedef struct {
    block block;
    triangle triangle;
    size_t size;       /* of one target's products */
    double *products;  /* of the scores, as tiles */
    double *residuals; /* a column for each target */
    double *norms, *factor;
} scorer;

INLINE size_t scorer_carve(scorer *s, uintptr_t work, const lf_table *table, int by_row)
{
    arena memory = {work};
    block_carve(&s->block, table, &memory);
    int n = table->n_features + 1;
    s->triangle = (triangle){FAST_HELD, n, n, take(&memory, (size_t)n, sizeof(size_t))};
    s->size = by_row ? triangle_measure(&s->triangle, NULL) : 0;
    s->products = take_doubles(&memory, s->size * (size_t)table->n_targets);
    s->residuals = take_doubles(&memory, (size_t)table->n_targets * PITCH);
    s->norms = take_doubles(&memory, PITCH);
    s->factor = take_doubles(&memory, PITCH);
    return memory.next - work;
}

FUNCTION size_t scores_bytes(const lf_table *table, int by_row)
{
    scorer s;
    return scorer_carve(&s, 0, table, by_row) + LINE_BYTES;
}

/* Add the outer products of e w (constant, z), with e inflated for the row's leverage. */
INLINE void add_row_scores(scorer *s, const lf_whitening *whitening, const lf_scores *out)
{
    block *b = &s->block;
    const lf_table *table = b->table;
    const vec one = v_set(1);
    whiten(b, whitening, b->low, PITCH, s->norms);
    for (int r = 0; r < b->padded; r += LANES) {
        /* A row of frequency 3 is three rows of weight 1. */
        vec weight = v_load(b->weight + r), factor = table->frequency ? v_sqrt(weight) : weight;
        if (out->leverage_power) {
            vec slack = v_sub(one, v_mul(table->frequency ? one : weight, v_load(s->norms + r)));
            factor = v_div(factor, out->leverage_power == 1 ? v_sqrt(slack) : slack);
            factor = v_where_positive(v_sub(slack, v_set(MIN_SLACK)), factor, v_set(0));
        }
        v_store(s->factor + r, factor);
    }
    for (int target = 0; target < table->n_targets; target++) {
        double *score = COLUMN(s->residuals, target);
        const vec unit = v_set(1 / sqrt(out->scale[target]));
        for (int r = 0; r < b->padded; r += LANES) {
            vec value = v_mul(v_mul(v_load(score + r), unit), v_load(s->factor + r));
            v_store(score + r, value);
            v_store(COLUMN(b->panel, -1) + r, v_mul(value, v_set(whitening->constant)));
        }
        for (int j = 0; j < table->n_features; j++) {
            double *scaled = COLUMN(b->panel, j);
            const double *z = COLUMN(b->low, j);
            fetch share = prefetch_share(&b->ahead, 3);
            FOR_ROWS(r, b->padded, share)
                v_store(scaled + r, v_mul(v_load(score + r), v_load(z + r)));
        }
        fast_products(&s->triangle, COLUMN(b->panel, -1), b->padded, s->products + target * s->size,
                      NULL, &b->ahead);
    }
}

/* Add e w (1, x - mean) to each row's cluster. The caller whitens the totals, which is linear. */
INLINE void add_cluster_scores(scorer *s, const lf_clusters *c, int64_t first, int64_t n_left)
{
    block *b = &s->block;
    const lf_table *table = b->table;
    const int32_t *restrict codes = c->codes + first;
    const double *restrict weights = b->weight;
    const ptrdiff_t stride = c->pitch * table->n_targets, rows = b->rows;
    uint8_t *restrict seen = c->seen;
    int32_t *restrict homes = c->homes;
    prefetch_codes(codes, BLOCK_ROWS);
    for (ptrdiff_t r = 0; r < rows; r++)
        if (codes[r] >= 0 && weights[r] > 0)
            seen[codes[r]] = 1;
    /* A row that is left out adds zeros, so any cluster will do for it. */
    ptrdiff_t places[BLOCK_ROWS + TOTALS_LOOKAHEAD] = {0};
    for (ptrdiff_t r = 0, end = MIN(n_left, rows + TOTALS_LOOKAHEAD); r < end; r++)
        places[r] = MAX(codes[r], 0) * stride;
    for (ptrdiff_t r = 0; homes && r < rows; r++)
        if (weights[r] > 0) {
            int32_t *home = homes + table->codes[(b->start + r) * table->codes_stride];
            if (*home != codes[r])
                *home = *home == -1 ? codes[r] : -2;
        }
    for (int target = 0; target < table->n_targets; target++) {
        const double *restrict residuals = COLUMN(s->residuals, target);
        for (ptrdiff_t r = 0; r < b->padded; r += LANES)
            v_store(s->factor + r, v_mul(v_load(weights + r), v_load(residuals + r)));
        for (ptrdiff_t j = 0; j <= table->n_features; j += LANES) {
            double *restrict sums = c->sums + target * c->pitch + j;
            const double *columns = COLUMN(b->panel, j - 1);
            fetch share = prefetch_share(&b->ahead, 40);
            for (ptrdiff_t r = 0; r < rows; r += 4) {
                vec row[4];
                prefetch(share, r);
                v_load_rows((const char *)(columns + r), PITCH * 8, 0, row);
                UNROLL for (int i = 0; i < 4; i++) {
                    double *total = sums + places[r + i];
                    __builtin_prefetch(sums + places[r + i + TOTALS_LOOKAHEAD], 1, 3);
                    v_store(total, v_fma(v_set(s->factor[r + i]), row[i], v_load(total)));
                }
            }
        }
    }
}

FUNCTION int64_t add_scores(void *work, const lf_table *table, int64_t start, int64_t stop,
                            const lf_model *model, const lf_whitening *whitening, lf_scores *out)
{
    scorer s;
    block *b = &s.block;
    const int p = table->n_features;
    scorer_carve(&s, (uintptr_t)work, table, out->outer != NULL);
    block_attach(b, table);
    triangle_measure(&s.triangle, s.triangle.start);
    memset(s.products, 0, s.size * (size_t)table->n_targets * sizeof(double));
    for (int j = -1; j < p + LANES; j++)
        for (int r = 0; r < BLOCK_ROWS; r++)
            COLUMN(b->panel, j)[r] = j < 0;
    for (int64_t first = start; first < stop; first += b->rows) {
        block_seek(b, first, stop);
        pack(b, first, NULL);
        if (!screen(b))
            return first;
        out->n_obs += b->counts.n_obs;
        for (int target = 0; target < table->n_targets; target++) {
            double *e = COLUMN(s.residuals, target);
            evaluate(b, model, target, e);
            vec squares = v_set(0);
            for (int r = 0; r < b->padded; r += LANES) {
                vec residual = v_load(e + r);
                squares = v_fma(v_mul(v_load(b->weight + r), residual), residual, squares);
            }
            out->ssr[target] += v_total(squares);
        }
        centre(b, whitening);
        for (int k = 0; k < out->n_clusterings && b->counts.n_obs > 0; k++)
            add_cluster_scores(&s, out->clusters + k, first - start, stop - first);
        if (out->outer)
            add_row_scores(&s, whitening, out);
    }
    double *outer = out->outer;
    for (int target = 0; outer && target < table->n_targets; target++)
        for (int i = 0; i <= p; i++, outer += p + 1)
            for (int j = i; j <= p; j++)
                outer[j] += s.products[target * s.size + tile_index(&s.triangle, FAST_HELD, i, j)];
    return LF_OK;
}
