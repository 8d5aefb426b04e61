/* Fill the columns that hold what is left of a dependent column, once the others are taken out.
 * _passes/dependent.py says what they are for. */

/* Vectors of rows that are summed side by side, so that no step waits for the last. */
#define RESIDUAL_VECTORS 4

/* (hi, lo) += factor times some rows of column j, and then subtract its shift, if that is given. */
INLINE void add_residual_term(block *b, int j, int r, int two_parts, double factor,
                              const lf_dd *shift, vec *hi, vec *lo)
{
    double *x = COLUMN(b->panel, j) + r;
    UNROLL for (int i = 0; i < RESIDUAL_VECTORS; i++) {
        vec coarse = v_load_once(x + i * LANES), value = coarse;
        vec shifted = shift ? v_sub(coarse, v_set(shift[j].hi)) : coarse;
        if (two_parts) {
            vec fine = v_load(COLUMN(b->low, j) + r + i * LANES);
            value = v_add(coarse, fine);
            lo[i] = v_fma(v_sum_error(coarse, fine, value), v_set(factor), lo[i]);
            shifted = shift ? v_add(shifted, v_sub(fine, v_set(shift[j].lo))) : coarse;
        }
        exact_step(value, v_set(factor), hi + i, lo + i);
        if (shift)
            v_store(x + i * LANES, shifted);
    }
}

/* The terms cancel to a small part of each, so they are summed without rounding. A residual that is
 * not finite becomes 0, which leaves its row to be judged by the other columns. */
INLINE void fill_residual(block *b, int k, const lf_dd *shift)
{
    const lf_residuals *of = &b->table->residuals;
    const double *factors = of->factors + (ptrdiff_t)k * b->n_columns;
    const int own = of->first + k, n_columns = b->n_columns;
    const vec bias = v_set(of->bias[k]), zero = v_set(0);
    vec first_hi = bias, first_lo = zero;
    exact_step(v_set(of->constant[k]), v_set(1), &first_hi, &first_lo);
    for (int r = 0; r < b->padded; r += RESIDUAL_VECTORS * LANES) {
        vec hi[RESIDUAL_VECTORS], lo[RESIDUAL_VECTORS];
        UNROLL for (int i = 0; i < RESIDUAL_VECTORS; i++) {
            hi[i] = first_hi;
            lo[i] = first_lo;
        }
        for (int j = 0; j < n_columns; j++)
            if (!shift && factors[j] == 0)
                continue;
            else if (has_two_parts(b, j))
                add_residual_term(b, j, r, 1, factors[j], shift, hi, lo);
            else
                add_residual_term(b, j, r, 0, factors[j], shift, hi, lo);
        UNROLL for (int i = 0; i < RESIDUAL_VECTORS; i++) {
            vec value = v_add(v_sub(hi[i], bias), lo[i]);
            value = v_where_positive(v_sub(bias, v_abs(value)), value, zero);
            v_store(COLUMN(b->panel, own) + r + i * LANES,
                    shift ? v_sub(value, v_set(shift[own].hi)) : value);
        }
    }
}

/* Fill them in a block that was packed with no shift. The last one also subtracts the shift, if
 * there is one. The rows that pad the block are left for screen() to zero. */
FUNCTION void fill_residuals(block *b, const lf_dd *shift)
{
    for (int k = 0, count = b->table->residuals.count; k < count; k++)
        if (shift && k + 1 == count)
            fill_residual(b, k, shift);
        else
            fill_residual(b, k, NULL);
}
