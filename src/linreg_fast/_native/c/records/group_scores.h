/* The second pass of groups. A row's score is its weighted residual times z: its (1, x) in the
 * coordinates in which its group's columns are orthonormal. series.h says where the scores go.
 * The rows come in runs of one group, which are taken for one set of targets at a time. */

/* With more features than this it pays to pass over those that are zero, as most dummies are. */
#define FEW_TO_SCORE 8

typedef struct {
    block block;
    lf_group_scores of;
    int q, pitch;
    double *z, *factors; /* panels: a target's score is its factor times z */
    double *weight;      /* 0 for the rows that do not count */
    double *leverage, *plain; /* `plain` is positive if a row counts, and needs no stand-in */
    double *rows, *sums;      /* z by rows, and scratch */
    int *used;                /* the features that are not zero in LANES rows, and then p */
    vec count, squares;       /* of all residuals, by which other rows than the first pass's show */
} group_scorer;

INLINE size_t group_scorer_carve(group_scorer *g, uintptr_t work, const lf_table *table)
{
    arena memory = {work};
    block_carve(&g->block, table, &memory);
    g->q = table->n_features + 1, g->pitch = lf_padded(g->q);
    g->z = take_doubles(&memory, (size_t)g->pitch * PITCH);
    g->factors = take_doubles(&memory, (size_t)table->n_targets * PITCH);
    g->weight = take_doubles(&memory, 3 * PITCH);
    g->leverage = g->weight + PITCH, g->plain = g->leverage + PITCH;
    g->rows = take_doubles(&memory, (size_t)g->pitch * PITCH);
    g->sums = take_doubles(&memory, (size_t)g->pitch * PITCH);
    g->used = take(&memory, (size_t)g->q, sizeof(int));
    return memory.next - work;
}

FUNCTION size_t group_scores_bytes(const lf_table *table)
{
    group_scorer g;
    return group_scorer_carve(&g, 0, table) + LINE_BYTES;
}

INLINE vdd column_at(const block *b, int j, int r)
{
    const vec low = has_two_parts(b, j) ? v_load(COLUMN(b->low, j) + r) : v_set(0);
    return (vdd){v_load(COLUMN(b->panel, j) + r), low};
}

/* One function of a model, which uses the first `count` of p features, at LANES rows. */
INLINE vdd function_at(const group_scorer *g, int r, const double *model, ptrdiff_t low, int p,
                       int count)
{
    const block *b = &g->block;
    const double *line = model + 2 * low * p;
    vdd sum = {v_set(line[0]), v_set(line[low])};
    for (int k = 0, j; (j = p > FEW_TO_SCORE ? g->used[k] : k) < count; k++) {
        const vdd coefficient = {v_set(model[2 * low * j]), v_set(model[2 * low * j + low])};
        sum = vdd_add_lazily(sum, vdd_mul(coefficient, column_at(b, j, r)));
    }
    return sum;
}

/* Fill in the rows [first, stop). Their factors follow weigh_rows() in scores.h. */
INLINE void score_run(group_scorer *g, int q, int first, int stop, ptrdiff_t group, int set)
{
    static const double lanes[] = {0, 1, 2, 3, 4, 5, 6, 7};
    const block *b = &g->block;
    const int n = g->of.n_shared, y = q - 1 + set * n, power = g->of.leverage_power;
    const int frequency = b->table->frequency;
    const ptrdiff_t low = (ptrdiff_t)g->of.n_sets * (n + q);
    const double *model = g->of.models + group * 2 * low * q + set * (n + q);
    const double *sigma = g->of.sigma + (group * g->of.n_sets + set) * n;
    const vec zero = v_set(0), one = v_set(1);
    for (int r = first; r < stop; r += LANES) {
        vec norm = zero, weight = b->table->weighted ? v_load(b->weight + r) : one;
        for (int j = 0, k = 0; j < q && q - 1 > FEW_TO_SCORE; j++) { /* NaN counts as used */
            g->used[k] = j;
            k += v_greater(v_set(0x1p-1074), v_abs(column_at(b, j, r).hi)) != ALL_LANES;
        }
        for (int j = 0; j < q; j++) {
            const vdd z = function_at(g, r, model + n + j, low, q - 1, j);
            v_store(COLUMN(g->z, j) + r, v_add(z.hi, z.lo));
            norm = v_fma(v_add(z.hi, z.lo), v_add(z.hi, z.lo), norm);
        }
        const vec all = v_add(v_add(norm, column_at(b, y, r).hi), v_set(*sigma));
        weight = v_where_positive(v_sub(v_set(stop - r), v_load(lanes)), weight, zero);
        weight = v_where_positive(v_fma(all, zero, weight), weight, zero); /* NaN is not */
        const vec slack = v_sub(one, frequency ? norm : v_mul(weight, norm));
        const vec margin = power < 0 ? one : v_sub(slack, v_set(LF_MIN_SLACK));
        vec factor = frequency && g->of.adds == LF_TO_SERIES ? v_sqrt(weight) : weight;
        if (power > 0)
            factor = v_div(factor, power == 1 ? v_sqrt(slack) : slack);
        const vec root = v_greater(margin, zero) == ALL_LANES ? zero : v_sqrt(weight);
        v_store(g->weight + r, weight);
        v_store(g->leverage + r, v_mul(weight, norm));
        v_store(g->plain + r, v_where_positive(weight, margin, zero));
        g->count = v_add(g->count, frequency ? weight : v_where_positive(weight, one, zero));
        for (int t = 0; t < n; t++) {
            const vdd fitted = function_at(g, r, model + t, low, q - 1, q - 1);
            const vdd own = column_at(b, y + t, r);
            vec e = v_add(v_sub(own.hi, fitted.hi), v_sub(own.lo, fitted.lo));
            e = v_where_positive(weight, e, zero);
            g->squares = v_fma(v_mul(weight, e), e, g->squares);
            v_store(COLUMN(g->factors, t) + r,
                    v_where_positive(margin, v_mul(factor, e), v_mul(root, v_set(sigma[t]))));
        }
    }
    for (int k = 0; k < 4 * lf_quads(q); k += LANES)
        for (ptrdiff_t r = first; r < stop; r += 4) {
            vec rows[4];
            v_load_rows((const char *)(COLUMN(g->z, k) + r), PITCH * 8, 0, rows);
            UNROLL for (int i = 0; i < 4; i++)
                v_store(g->rows + (r + i) * g->pitch + k, rows[i]);
        }
}

/* A stand-in takes its row's place in the series, but has no products with other scores. */
INLINE void add_run_to_series(group_scorer *g, int first, int stop, int64_t lags, double *sums)
{
    const ptrdiff_t size = g->of.size / g->of.n_shared;
    for (int r = first, end = r + 1; r < stop; r = end++) {
        while (end + LANES <= stop && g->plain[r] > 0 &&
               v_greater(v_load(g->plain + end), v_set(0)) == ALL_LANES)
            end += LANES;
        while (end < stop && g->plain[r] > 0 && g->plain[end] > 0)
            end++;
        for (int t = 0; t < g->of.n_shared && g->weight[r] > 0; t++) {
            lf_scored *series = (lf_scored *)(sums + t * size);
            double *factors = COLUMN(g->factors, t) + r, *z = g->rows + r * g->pitch;
            if (!(g->plain[r] > 0)) {
                lf_add_outer(series->rows, g->q, (lags + 1) * *factors * *factors, z, 1, g->pitch);
                *factors = 0;
            }
            lf_add_scores(series, g->q, lags, factors, z, end - r, g->pitch, g->sums);
        }
    }
}

INLINE void add_row_to_cell(const group_scorer *g, ptrdiff_t r, lf_quad *cell)
{
    const double *z = g->rows + r * g->pitch;
    const ptrdiff_t n = lf_quads(g->q), n_shared = g->of.n_shared;
    if (g->of.adds == LF_TO_PRODUCTS) {
        lf_add_outer(cell, g->q, g->weight[r], z, 1, g->pitch);
        return;
    }
    *cell++ += (lf_quad){1, g->weight[r], g->leverage[r], 0};
    for (ptrdiff_t k = 0; k < n; k++)
        for (ptrdiff_t t = 0; t < n_shared; t++)
            cell[t * n + k] += COLUMN(g->factors, t)[r] * ((const lf_quad *)z)[k];
}

FUNCTION int64_t score_by_group(void *work, const lf_table *table, int64_t start, int64_t stop,
                                const lf_group_scores *of, const lf_labels *labels, double *check)
{
    group_scorer g = {.of = *of};
    block *b = &g.block;
    destinations to;
    group_scorer_carve(&g, (uintptr_t)work, table);
    block_attach(b, table);
    memset(g.z, 0, (size_t)g.pitch * PITCH * sizeof(double));
    for (int64_t done = 0; start + done < stop; done += b->rows) {
        const int32_t *codes = labels->codes + done;
        block_seek(b, start + done, stop);
        find_labels(&to, labels, done, stop - start);
        pack(b, b->start, NULL);
        normalise_parts(b);
        for (int first = 0, end = 1; first < b->rows; first = end++) {
            const int32_t code = codes[first];
            const ptrdiff_t group = code < 0 ? -1 : of->groups[code];
            while (end + 8 <= b->rows && !memcmp(codes + end - 1, codes + end, 8 * sizeof(code)))
                end += 8;
            while (end < b->rows &&
                   (codes[end] == code || (codes[end] >= 0 && of->groups[codes[end]] == group)))
                end++;
            for (int set = 0; set < of->n_sets && group >= 0; set++) {
                const int64_t lags = of->lags[(group * of->n_sets + set) * of->n_shared];
                switch (g.q) { /* so that the compiler unrolls the loops of small models */
                case 2: score_run(&g, 2, first, end, group, set); break;
                case 3: score_run(&g, 3, first, end, group, set); break;
                case 4: score_run(&g, 4, first, end, group, set); break;
                default: score_run(&g, g.q, first, end, group, set);
                }
                if (of->adds == LF_TO_SERIES)
                    add_run_to_series(&g, first, end, lags, to.of_row[first] + set * of->size);
                for (int r = first; r < end && of->adds != LF_TO_SERIES; r++)
                    if (g.weight[r] > 0)
                        add_row_to_cell(&g, r, (lf_quad *)(to.of_row[r] + set * of->size));
            }
        }
    }
    check[0] += v_total(g.count) * of->n_shared;
    check[1] += v_total(g.squares);
    return LF_OK;
}
