/* What robust errors need from the rows, summed while each block is in cache:
 * the outer products of the rows' scores, or the scores' totals by cluster. To tell whether few
 * clusters carry a coefficient, each cluster's leverage and its own X'X can be summed too. */

typedef struct {
    block block;
    triangle triangle;
    size_t size;       /* of one target's products */
    double *products;  /* of the scores, as tiles */
    double *residuals; /* a column for each target */
    double *norms;     /* leverage per unit of weight */
    double *factor;    /* what each residual is multiplied by */
    double *stand_in; /* the score of a row that is fitted exactly; 0 for the others */
    double *sizes;    /* what each row adds to its cluster's size */
    double *pulls;    /* a panel of LANES columns, on their way to the clusters */
    double *rows;     /* (1, z) times the root of the weight, row by row; then a row of zeros */
} scorer;

INLINE size_t scorer_carve(scorer *s, uintptr_t work, const lf_table *table, int by_row)
{
    arena memory = {work};
    block_carve(&s->block, table, &memory);
    int n = table->n_features + 1;
    s->triangle = (triangle){FAST_HELD, n, n, take(&memory, (size_t)n, sizeof(size_t)), {0, 0}};
    s->size = by_row ? triangle_measure(&s->triangle, NULL) : 0;
    s->products = take_doubles(&memory, s->size * (size_t)table->n_targets);
    s->residuals = take_doubles(&memory, (size_t)table->n_targets * PITCH);
    s->norms = take_doubles(&memory, PITCH);
    s->factor = take_doubles(&memory, PITCH);
    s->stand_in = take_doubles(&memory, PITCH);
    s->sizes = take_doubles(&memory, PITCH);
    s->pulls = take_doubles(&memory, LANES * PITCH);
    s->rows = take_doubles(&memory, (size_t)(BLOCK_ROWS + 1) * (size_t)lf_padded(n));
    return memory.next - work;
}

FUNCTION size_t scores_bytes(const lf_table *table, int by_row)
{
    scorer s;
    return scorer_carve(&s, 0, table, by_row) + LINE_BYTES;
}

/* Set what each residual is multiplied by: its weight, inflated for the row's leverage. A row of
 * leverage 1 has a residual of 0 whatever its variance, so the fit's residual variance is used
 * for it instead. */
INLINE void weigh_rows(scorer *s, int leverage_power)
{
    const block *b = &s->block;
    const int frequency = b->table->frequency;
    const vec zero = v_set(0), one = v_set(1);
    for (int r = 0; r < b->padded; r += LANES) {
        /* A row of frequency 3 is three rows of weight 1. */
        vec weight = v_load(b->weight + r), factor = frequency ? v_sqrt(weight) : weight;
        vec slack = v_sub(one, v_mul(frequency ? one : weight, v_load(s->norms + r)));
        if (leverage_power)
            factor = v_div(factor, leverage_power == 1 ? v_sqrt(slack) : slack);
        vec margin = v_sub(slack, v_set(LF_MIN_SLACK));
        int any_exact = v_greater(margin, zero) != ALL_LANES;
        v_store(s->factor + r, v_where_positive(margin, factor, zero));
        v_store(s->stand_in + r, any_exact ? v_where_positive(margin, zero, v_sqrt(weight)) : zero);
    }
}

/* Like weigh_rows, where only the rows marked in `alone` count, each as a cluster of its own.
 * Returns how many of them have a positive weight. */
INLINE int weigh_lone_rows(scorer *s, const uint8_t *alone)
{
    const block *b = &s->block;
    int count = 0;
    for (int r = 0; r < b->padded; r++) {
        s->factor[r] = r < b->rows && alone[r] ? b->weight[r] : 0;
        s->stand_in[r] = 0;
        count += s->factor[r] > 0;
    }
    return count;
}

/* Add the outer products of the rows' scores, e w (constant, z). */
INLINE void add_row_scores(scorer *s, const lf_whitening *whitening, const lf_scores *wanted,
                           double *n_alone)
{
    block *b = &s->block;
    const lf_table *table = b->table;
    if (wanted->alone)
        *n_alone += weigh_lone_rows(s, wanted->alone + b->start);
    else
        weigh_rows(s, wanted->leverage_power);
    for (int target = 0; target < table->n_targets; target++) {
        double *score = COLUMN(s->residuals, target);
        const vec unit = v_set(1 / sqrt(wanted->scale[target]));
        for (int r = 0; r < b->padded; r += LANES) {
            vec value = v_mul(v_load(score + r), unit);
            value = v_fma(value, v_load(s->factor + r), v_load(s->stand_in + r));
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

/* The two rows of `levels` for a row's level of one effect. */
INLINE const double *level_rows(const block *b, const double *levels, int effect, int64_t r)
{
    const int32_t level = level_of(b->table, effect, MIN(b->start + r, b->table->n_rows - 1));
    return levels + 2 * lf_padded(all_features(b->table) + 1) * (ptrdiff_t)MAX(level, 0);
}

/* Add `factor` times (1, x), less its levels' parts, of each row of a narrow table to the sums at
 * its place. The features that have no column are not centred, which the caller makes up for. */
INLINE void add_scores_by_code(const block *b, const double *factor, const double *levels,
                               const destinations *to, ptrdiff_t place)
{
    const entry_list *list = &b->entries;
    const ptrdiff_t pitch = lf_padded(all_features(b->table) + 1);
    for (int r = 0; r < b->rows; r++) {
        if (!(b->weight[r] > 0))
            continue;
        double *total = to->of_row[r] + place;
        for (int e = 0; levels && e < b->table->n_effects; e++) {
            const double *m = level_rows(b, levels, e, r), *later = level_rows(b, levels, e, r + 2);
            const vec minus = v_set(-factor[r]);
            const double *next = to->of_row[r + 2] + place;
            for (ptrdiff_t j = 0; j < pitch; j += LANES) {
                if (next != total) {
                    __builtin_prefetch(later + j, 0, 3);
                    __builtin_prefetch(next + j, 1, 3);
                }
                v_store(total + j, v_fma(minus, v_load(m + j), v_load(total + j)));
            }
        }
        *total++ += factor[r];
        for (int j = 0; j < b->table->n_features; j++)
            total[feature_of(b->table, j)] += factor[r] * COLUMN(b->panel, j)[r];
        for (int e = list->start[r]; e < list->start[r + 1]; e++)
            total[list->feature[e]] += factor[r] * entry_value(b, e).hi;
    }
}

/* What turns the leverage of a narrow table's row u into that of u - m, less its levels' parts. */
INLINE double leverage_of_levels(const block *b, const double *levels, int r)
{
    const ptrdiff_t pitch = lf_padded(all_features(b->table) + 1);
    vec between = v_set(0);
    double squares = 0, cross = 0;
    for (int e = 0; e < b->table->n_effects; e++) {
        const double *inverted = level_rows(b, levels, e, r) + pitch;
        __builtin_prefetch(level_rows(b, levels, e, r + 8) + pitch, 0, 3);
        squares += inverted[0];
        for (int other = 0; other < e; other++) {
            const double *m = level_rows(b, levels, other, r);
            for (ptrdiff_t j = 0; j < pitch; j += LANES)
                between = v_fma(v_load(m + j), v_load(inverted + j), between);
        }
        for (int k = 1; k < count_nonzeros(b, r); k++)
            cross += nonzero_of(b, r, k).value * inverted[nonzero_of(b, r, k).place];
    }
    return squares + 2 * (v_total(between) - cross) + 1e-14 * fabs(cross);
}

/* Each row's fitted value under the `steps` of its cluster, times its weight. */
INLINE void weigh_steps(scorer *s, const lf_scores *wanted, const int32_t *codes)
{
    const block *b = &s->block;
    for (int first = 0, last = b->rows - 1; first <= last; first += 4) { /* four sums overlap */
        const double *step[4];
        double value[4] = {0};
        UNROLL for (int i = 0; i < 4; i++)
            step[i] = wanted->steps + MAX(codes[MIN(first + i, last)], 0) * wanted->steps_stride;
        for (int j = 0; j <= b->table->n_features; j++) {
            const int place = j ? 1 + feature_of(b->table, j - 1) : 0;
            UNROLL for (int i = 0; i < 4; i++)
                value[i] += step[i][place] * COLUMN(b->panel, j - 1)[first + i];
        }
        for (int i = 0, r = first; i < 4 && r < b->rows; i++, r++) {
            if (is_narrow(b->table))
                for (int e = b->entries.start[r]; e < b->entries.start[r + 1]; e++)
                    value[i] += step[i][1 + b->entries.feature[e]] * entry_value(b, e).hi;
            s->factor[r] = b->weight[r] > 0 ? b->weight[r] * value[i] : 0;
        }
    }
}

/* Add e w (1, x - mean) to each row's cluster. The caller whitens the totals, which is linear. */
INLINE void add_cluster_scores(scorer *s, const lf_scores *wanted, const destinations *to,
                               const int32_t *codes)
{
    block *b = &s->block;
    const int n = b->table->n_features + 1, n_targets = b->table->n_targets;
    const ptrdiff_t pitch = lf_padded(all_features(b->table) + 1);
    for (ptrdiff_t r = 0; r < b->padded; r += LANES)
        v_store(COLUMN(b->panel, -1) + r, v_set(1));
    for (int target = 0; target < n_targets; target++) {
        const double *residuals = COLUMN(s->residuals, target);
        const int sized = target + 1 == n_targets;
        for (ptrdiff_t r = 0; r < b->padded; r += LANES)
            v_store(s->factor + r, v_mul(v_load(b->weight + r), v_load(residuals + r)));
        if (wanted->steps)
            weigh_steps(s, wanted, codes);
        if (is_narrow(b->table)) {
            add_scores_by_code(b, s->factor, wanted->levels, to, target * pitch);
            for (int r = 0; sized && r < b->rows; r++)
                to->of_row[r][target * pitch + all_features(b->table) + 1] += s->sizes[r];
            continue;
        }
        for (int j = 0; j < n + sized; j += LANES) {
            const double *columns = COLUMN(b->panel, j - 1);
            for (ptrdiff_t r = 0; r < b->padded; r += LANES)
                UNROLL for (int i = 0; i < LANES; i++) {
                    vec pull = j + i == n && sized ? v_load(s->sizes + r) : v_set(0);
                    if (j + i < n)
                        pull = v_mul(v_load(s->factor + r), v_load(COLUMN(columns, i) + r));
                    v_store(COLUMN(s->pulls, i) + r, pull);
                }
            add_to_labels(to, b->rows, s->pulls, NULL, target * pitch + j, 0, &b->ahead);
        }
    }
}

INLINE void measure_rows(scorer *s, const lf_scores *wanted, int whitened)
{
    block *b = &s->block;
    const int narrow = is_narrow(b->table), p = b->table->n_features;
    double size;
    for (int r = 0; wanted->inverse && narrow && r < b->rows; r++) {
        const double leverage = look_up_leverage(b, r, wanted->inverse, &size);
        s->norms[r] = leverage + 1e-15 * size; /* so that rounding cannot make it too small */
        if (wanted->levels)
            s->norms[r] += leverage_of_levels(b, wanted->levels, r);
    }
    for (int r = 0; r < b->padded; r += LANES) {
        const vec weight = v_load(b->weight + r);
        vec leverage = wanted->inverse && (narrow || whitened) ? v_load(s->norms + r) : v_set(0);
        for (int j = 0; wanted->bounds && !narrow && !whitened && j < p; j++) {
            const vec x = v_load(COLUMN(b->panel, j) + r);
            leverage = v_add(leverage, v_mul(v_mul(v_set(wanted->bounds[j]), x), x));
        }
        const vec added = v_mul(weight, v_add(leverage, v_set(wanted->unit_size)));
        v_store(s->sizes + r, v_where_positive(weight, added, v_set(0)));
    }
}

/* Up to four rows of one cluster, which wait so that its products are loaded and stored once. */
typedef struct {
    double *products;
    int16_t count, rows[4];
} quartet;

INLINE void add_quartet(const scorer *s, quartet *q)
{
    const ptrdiff_t n = s->block.table->n_features + 1, pitch = lf_padded(n);
    double *restrict products = q->products;
    const double *row[4];
    UNROLL for (int r = 0; r < 4; r++)
        row[r] = s->rows + (r < q->count ? q->rows[r] : BLOCK_ROWS) * pitch;
    q->count = 0;
    for (ptrdiff_t j = 0; j < n; j += LANES) {
        vec x[4];
        UNROLL for (int r = 0; r < 4; r++)
            x[r] = v_load_once(row[r] + j);
        for (ptrdiff_t i = 0, end = MIN(j + LANES, n); i < end; i++) {
            vec sum = v_load(products + i * pitch + j);
            UNROLL for (int r = 0; r < 4; r++)
                sum = v_fma(v_set(row[r][i]), x[r], sum);
            v_store(products + i * pitch + j, sum);
        }
    }
}

/* Add the products of each row's (1, z) to its cluster's. */
INLINE void add_cluster_products(scorer *s, const destinations *to, const int32_t *codes,
                                 ptrdiff_t size)
{
    block *b = &s->block;
    const ptrdiff_t n = b->table->n_features + 1, width = ROUND_UP(n, LANES), pitch = lf_padded(n);
    for (ptrdiff_t r = 0; r < b->padded; r += LANES) {
        v_store(COLUMN(b->low, -1) + r, v_set(1));
        v_store(s->factor + r, v_sqrt(v_load(b->weight + r)));
    }
    for (ptrdiff_t j = n; j < width; j++)
        memset(COLUMN(b->low, j - 1), 0, BLOCK_ROWS * sizeof(double));
    for (ptrdiff_t j = 0; j < width; j += LANES)
        for (ptrdiff_t r = 0; r < b->rows; r += 4) {
            vec row[4];
            v_load_rows((const char *)(COLUMN(b->low, j - 1) + r), PITCH * 8, 0, row);
            UNROLL for (int i = 0; i < 4; i++)
                v_store(s->rows + (r + i) * pitch + j, v_mul(v_set(s->factor[r + i]), row[i]));
        }
    memset(s->rows + BLOCK_ROWS * pitch, 0, (size_t)pitch * sizeof(double));
    quartet waiting[128] = {{0}};
    for (int r = 0; r < b->rows; r++) {
        quartet *q = waiting + (codes[r] & 127);
        if (codes[r] < 0 || !(b->weight[r] > 0))
            continue;
        double *products = to->of_row[r] + size - n * pitch;
        if (q->count == 4 || (q->count && q->products != products))
            add_quartet(s, q);
        q->products = products;
        q->rows[q->count++] = (int16_t)r;
    }
    for (quartet *q = waiting; q < waiting + 128; q++)
        if (q->count)
            add_quartet(s, q);
}

/* `clusters` may be NULL. */
FUNCTION int64_t add_scores(void *work, const lf_table *table, int64_t start, int64_t stop,
                            const lf_model *model, const lf_whitening *whitening,
                            const lf_scores *wanted, const lf_labels *clusters, double *result)
{
    scorer s;
    destinations to;
    block *b = &s.block;
    const int p = table->n_features;
    scorer_carve(&s, (uintptr_t)work, table, wanted->by_row);
    block_attach(b, table);
    triangle_measure(&s.triangle, s.triangle.start);
    memset(s.products, 0, s.size * (size_t)table->n_targets * sizeof(double));
    const int whitened = wanted->by_row || wanted->products ||
                         (wanted->inverse && !wanted->bounds && !is_narrow(table));
    for (int64_t first = start; first < stop; first += b->rows) {
        block_seek(b, first, stop);
        pack_and_list(b);
        if (!screen(b))
            return first;
        result[0] += b->counts.n_obs;
        evaluate_all(b, model, s.residuals, PITCH);
        for (int target = 0; target < table->n_targets; target++) {
            const double *e = COLUMN(s.residuals, target);
            vec squares = v_set(0);
            for (int r = 0; r < b->padded; r += LANES) {
                vec residual = v_load(e + r);
                squares = v_fma(v_mul(v_load(b->weight + r), residual), residual, squares);
            }
            result[2 + target] += v_total(squares);
        }
        centre(b, whitening);
        if (whitened)
            whiten(b, whitening, b->low, PITCH, s.norms);
        if (clusters && b->counts.n_obs > 0) {
            const int32_t *codes = clusters->codes + (first - start);
            find_labels(&to, clusters, first - start, stop - start);
            measure_rows(&s, wanted, whitened);
            add_cluster_scores(&s, wanted, &to, codes);
            if (wanted->products)
                add_cluster_products(&s, &to, codes, clusters->width);
        }
        if (wanted->by_row)
            add_row_scores(&s, whitening, wanted, result + 1);
    }
    double *outer = result + 2 + table->n_targets;
    for (int target = 0; wanted->by_row && target < table->n_targets; target++)
        for (int i = 0; i <= p; i++, outer += p + 1)
            for (int j = i; j <= p; j++)
                outer[j] += s.products[target * s.size + tile_index(&s.triangle, FAST_HELD, i, j)];
    return LF_OK;
}
