/* The fits of groups: their estimates, and their predictions of new rows.
 *
 * To predict, a bundle has a linear function for each target. Its last function is a probe, as in
 * aliasing.py: that is beyond +-1 in a row that breaks the relation for which one of the group's
 * columns was aliased. A group's model has a line for each feature, and last for the constant. A
 * line has the high parts of the coefficients of all its bundles' functions, then the low parts. */

typedef struct {
    solver solver;
    double *queue; /* a record for each lane */
    vdd *function;
} group_solver;

INLINE size_t group_solver_carve(group_solver *g, uintptr_t work, const lf_small_fit *fit)
{
    arena memory = {work};
    solver_carve(&g->solver, fit, &memory);
    g->queue = take_doubles(&memory, (size_t)g->solver.layout.minimum * LANES);
    g->function = take(&memory, (size_t)fit->n_features + 1, sizeof(vdd));
    return memory.next - work;
}

FUNCTION size_t solve_groups_bytes(const lf_small_fit *fit)
{
    group_solver g;
    return group_solver_carve(&g, 0, fit) + LINE_BYTES;
}

/* Solve the records [start, stop) of all, counted by bundle. Group order[k] goes to row k. */
FUNCTION void solve_groups(void *work, const lf_small_fit *fit, const double *records,
                           int n_bundles, const int64_t *order, int64_t start, int64_t stop,
                           const lf_estimates *out)
{
    group_solver g;
    group_solver_carve(&g, (uintptr_t)work, fit);
    const lf_record *r = &g.solver.layout;
    for (; start < stop; start += LANES) {
        int64_t row[LANES];
        for (int lane = 0; lane < LANES; lane++) {
            const int64_t item = MIN(start + lane, stop - 1);
            const int64_t bundle = item / out->n_rows, k = item % out->n_rows;
            const double *record = records + (order[k] * n_bundles + bundle) * r->size;
            copy_doubles(g.queue + lane * r->minimum, record, r->minimum);
            row[lane] = bundle * fit->n_targets * out->n_rows + k;
        }
        solve_lanes(&g.solver, g.queue, r->minimum, row, out);
    }
}

/* function += factor times column j's residual on the earlier columns, less the column itself. */
INLINE void add_residual(const solver *s, int j, vec factor, vdd *function)
{
    const int p = s->fit->n_features;
    for (int k = 0; k < MIN(j, p); k++)
        function[k] = vdd_fma(vdd_of(factor), s->lower[j * (p + 1) + k], function[k]);
    if (s->fit->fit_intercept)
        function[p] = vdd_fma(vdd_of(factor), vdd_neg(s->resid_mean[j]), function[p]);
}

/* By how much a new row may miss the relation of column j. */
INLINE vec tolerance_of(const solver *s, const lf_probing *probing, int j, vec weight)
{
    const int q = s->fit->n_features + 1;
    vec tolerance = v_set(probing->least);
    for (int k = 0; k <= j; k++) {
        vec variance = v_div(v_abs(s->centred[k * q + k].hi), weight), mean = s->mean[k].hi;
        vec own = v_fma(v_set(probing->share[j]), v_sqrt(variance),
                        v_mul(v_set(probing->roundoff[k]), v_sqrt(v_fma(mean, mean, variance))));
        tolerance = v_fma(k < j ? v_abs(s->lower[j * q + k].hi) : v_set(1), own, tolerance);
    }
    return tolerance;
}

INLINE void add_probe(const solver *s, const lf_probing *probing, vec weight, vdd *probe)
{
    for (int j = 0; j < s->fit->n_features; j++) {
        if (v_greater(s->kept[j], v_set(0)) == ALL_LANES)
            continue;
        vec factor = v_div(v_set(probing->mixture[j]), tolerance_of(s, probing, j, weight));
        probe[j].hi = v_where_positive(s->kept[j], v_set(0), factor);
        add_residual(s, j, probe[j].hi, probe);
    }
}

/* The j-th orthonormal column, the constant first. It is zero if that column is left out. */
INLINE void add_orthonormal(const solver *s, int j, vdd *function)
{
    const vec factor = v_sqrt(s->over_squares[j]);
    function[j ? j - 1 : s->fit->n_features].hi = factor;
    if (j)
        add_residual(s, j - 1, factor, function);
}

/* Write the functions of the records [start, stop) to their groups' models. They are NaN for a
 * record with too few rows. Without `probing`, the orthonormal columns take the probe's place.
 * `work` has solve_groups_bytes() bytes. */
FUNCTION void model_groups(void *work, const lf_small_fit *fit, const double *records,
                           int n_bundles, int64_t start, int64_t stop, const lf_probing *probing,
                           double *models)
{
    group_solver g;
    group_solver_carve(&g, (uintptr_t)work, fit);
    solver *s = &g.solver;
    const int p = fit->n_features, n = fit->n_targets, size = s->layout.minimum;
    const ptrdiff_t count = n + (probing ? 1 : p + 1), low = n_bundles * count;
    for (; start < stop; start += LANES) {
        int64_t place[LANES];
        for (int lane = 0; lane < LANES; lane++) {
            const int64_t k = MIN(start + lane, stop - 1);
            copy_doubles(g.queue + lane * size, records + k * s->layout.size, size);
            place[lane] = k / n_bundles * (p + 1) * 2 * low + k % n_bundles * count;
        }
        transpose(g.queue, size, size, s->entries);
        const vdd weight = lanes_product(s, s->entries, 0, 0);
        centre_lanes(s, weight);
        fit_lanes(s, weight);
        const vec enough = has_enough(s, weight.hi);
        for (int t = 0; t < count; t++) {
            memset(g.function, 0, (size_t)(p + 1) * sizeof(vdd));
            if (t < n)
                add_residual(s, p + t, v_set(-1), g.function);
            else if (probing)
                add_probe(s, probing, weight.hi, g.function);
            else
                add_orthonormal(s, t - n, g.function);
            for (int k = 0; k <= p; k++) {
                vdd value = vdd_where_positive(enough, g.function[k], vdd_of(v_set(NAN)));
                scatter_lanes(value.hi, models + 2 * k * low + t, place);
                scatter_lanes(value.lo, models + 2 * k * low + low + t, place);
            }
        }
    }
}

/* LANES adjacent functions of a model, at row r of the block. Only dummies may lack a column. The
 * low part may be large if the terms cancel. */
INLINE vdd functions_at(const block *b, int wide, int r, const double *model, ptrdiff_t low)
{
    const double *line = model + 2 * low * all_features(b->table);
    vdd sum = vdd_load(line, line + low);
    for (int j = 0; j < b->table->n_features; j++) {
        line = model + 2 * low * feature_of(b->table, j);
        const vec x = v_set(COLUMN(b->panel, j)[r]), coefficient = v_load_once(line);
        const vec product = v_mul(coefficient, x), old = sum.hi;
        sum.hi = v_add(old, product);
#if HAS_FMA /* v_sum_error(), in which one FMA also finds the product's error */
        const vec taken = v_sub(sum.hi, old);
        vec rest = v_add(v_sub(old, v_sub(sum.hi, taken)), v_fms(coefficient, x, taken));
#else
        vec rest = v_product_error(coefficient, x, product);
        rest = v_add(v_sum_error(old, product, sum.hi), rest);
#endif
        if (wide && has_two_parts(b, j))
            rest = v_fma(coefficient, v_set(COLUMN(b->low, j)[r]), rest);
        sum.lo = v_add(sum.lo, v_fma(v_load(line + low), x, rest));
    }
    if (is_narrow(b->table))
        for (int e = b->entries.start[r]; e < b->entries.start[r + 1]; e++) {
            line = model + 2 * low * b->entries.feature[e];
            sum = vdd_add_lazily(sum, vdd_load(line, line + low));
        }
    return sum;
}

/* `wide` is 0 if no column has two parts. */
INLINE void predict_block(block *b, int wide, const lf_group_models *of, double *values)
{
    const int p = b->table->n_features, n = of->n_shared, n_targets = of->n_targets;
    const int residuals = b->table->n_targets > 0;
    const ptrdiff_t low = (ptrdiff_t)of->n_bundles * (n + 1);
    const ptrdiff_t size = 2 * low * (all_features(b->table) + 1);
    double *const lows = values + ROUND_UP(low, LANES);
    fetch share = {0};
    for (int r = 0; r < b->rows; r++) {
        if (r % LINE_ROWS == 0) /* so that these rows fetch one span */
            share = prefetch_share(&b->ahead, b->n_columns);
        for (int line = r % LINE_ROWS; line < BLOCK_ROWS / LINE_ROWS; line += LINE_ROWS)
            prefetch(share, line * LINE_ROWS);
        const ptrdiff_t code = of->codes[b->start + r];
        for (ptrdiff_t k = 0; code >= 0 && k < low; k += LANES)
            vdd_store(values + k, lows + k,
                      functions_at(b, wide, r, of->models + code * size + k, low));
        double *restrict out = of->out + (b->start + r) * n_targets;
        const double *y = COLUMN(b->panel, p) + r, *y_low = COLUMN(b->low, p) + r;
        for (int first = 0, k = 0; first < n_targets; first += n, k++) {
            const int valid = code >= 0 && fabs(values[first + k + n] + lows[first + k + n]) <= 1;
            for (int t = first; t < MIN(first + n, n_targets); t++) {
                double value = values[t + k] + lows[t + k];
                if (residuals) {
                    const double fine = wide && has_two_parts(b, p + t) ? *COLUMN(y_low, t) : 0;
                    value = (*COLUMN(y, t) - values[t + k]) + (fine - lows[t + k]);
                }
                out[t] = valid ? value : NAN;
            }
        }
    }
}

/* Write each row's predictions by its group's model, or its residuals if the table has targets.
 * They are NaN for a row of no group, and for one that a probe refuses. `work` has rows_bytes()
 * bytes, and `values` room for a line of a model and two more vectors. */
FUNCTION int64_t predict_by_group(void *work, const lf_table *table, int64_t start, int64_t stop,
                                  const lf_group_models *of, double *values, double *peak)
{
    block b = open_block(work, table);
    int wide = 0;
    for (int j = 0; j < b.n_columns; j++)
        wide |= has_two_parts(&b, j);
    for (; start < stop; start += b.rows) {
        block_seek(&b, start, stop);
        pack_and_list(&b);
        if (!inspect(&b, peak))
            return start;
        normalise_parts(&b);
        if (wide)
            predict_block(&b, 1, of, values);
        else
            predict_block(&b, 0, of, values);
    }
    return LF_OK;
}
