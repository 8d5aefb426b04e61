/* What each group's fit needs in order to predict new rows.
 *
 * A group has two linear functions, each as the high parts of its slopes and its constant, and
 * then the low parts. The first is the prediction. The second is a probe, as in aliasing.py: it is
 * beyond +-1 in a row that breaks the relation for which one of the group's columns was aliased. */

/* function += factor times column j's residual on the earlier columns, less the column itself. */
INLINE void add_residual(const solver *s, int j, vec factor, vdd *function)
{
    const int p = s->fit->n_features;
    for (int k = 0; k < j; k++)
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

/* Write the functions of the groups in [start, stop), 4 (n_features + 1) values each. They are
 * NaN for a group with too few rows. `work` has solve_groups_bytes() bytes. */
FUNCTION void model_groups(void *work, const lf_small_fit *fit, const double *records,
                           ptrdiff_t stride, int64_t start, int64_t stop,
                           const lf_probing *probing, double *out)
{
    group_solver g;
    group_solver_carve(&g, (uintptr_t)work, fit);
    solver *s = &g.solver;
    const int p = fit->n_features, q = p + 1, size = s->layout.minimum;
    vdd *prediction = g.functions, *probe = prediction + q;
    for (; start < stop; start += LANES) {
        int64_t row[LANES];
        for (int lane = 0; lane < LANES; lane++) {
            row[lane] = MIN(start + lane, stop - 1);
            copy_doubles(g.queue + lane * size, records + row[lane] * stride, size);
        }
        transpose(g.queue, size, size, s->entries);
        const vdd weight = lanes_product(s, s->entries, 0, 0);
        centre_lanes(s, weight);
        (fit->fit_intercept ? eliminate_with_intercept : eliminate_without_intercept)(s, weight);
        memset(g.functions, 0, 2 * (size_t)q * sizeof(vdd));
        add_residual(s, p, v_set(-1), prediction);
        for (int j = 0; j < p; j++) {
            if (v_greater(s->kept[j], v_set(0)) == ALL_LANES)
                continue;
            vec factor = v_div(v_set(probing->mixture[j]), tolerance_of(s, probing, j, weight.hi));
            probe[j].hi = v_where_positive(s->kept[j], v_set(0), factor);
            add_residual(s, j, probe[j].hi, probe);
        }
        const vec enough = has_enough(s, weight.hi);
        for (int k = 0; k < 2 * q; k++) {
            vdd value = vdd_where_positive(enough, g.functions[k], vdd_of(v_set(NAN)));
            scatter_lanes(value.hi, out + k + k / q * q, row, 4 * q);
            scatter_lanes(value.lo, out + k + k / q * q + q, row, 4 * q);
        }
    }
}
