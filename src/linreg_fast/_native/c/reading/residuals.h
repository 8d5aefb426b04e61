/* Fill the columns that hold what is left of a dependent column, once the others are taken out.
 * _passes/dependent.py says what they are for. */

/* Vectors of rows that are summed side by side, so that no step waits for the last. */
#define RESIDUAL_VECTORS 4

/* The terms cancel to a small part of each, so they are summed without rounding. A residual that is
 * not finite becomes 0, which leaves its row to be judged by the other columns. */
INLINE void fill_residual(block *b, const lf_residuals *of, int k)
{
    const double *factors = of->factors + (ptrdiff_t)k * b->n_columns;
    const vec bias = v_set(of->bias[k]), zero = v_set(0);
    double *out = COLUMN(b->panel, of->first + k);
    vec first_hi = bias, first_lo = zero;
    exact_step(v_set(of->constant[k]), v_set(1), &first_hi, &first_lo);
    fetch share = prefetch_share(&b->ahead, 2 * b->n_columns);
    for (int r = 0; r < b->padded; r += RESIDUAL_VECTORS * LANES) {
        vec hi[RESIDUAL_VECTORS], lo[RESIDUAL_VECTORS];
        UNROLL for (int i = 0; i < RESIDUAL_VECTORS; i++) {
            prefetch(share, r + i * LANES);
            hi[i] = first_hi;
            lo[i] = first_lo;
        }
        for (int j = 0; j < b->n_columns; j++) {
            const double *x = COLUMN(b->panel, j) + r, *low = COLUMN(b->low, j) + r;
            const vec factor = v_set(factors[j]);
            if (factors[j] != 0 && has_two_parts(b, j))
                UNROLL for (int i = 0; i < RESIDUAL_VECTORS; i++) {
                    vec coarse = v_load(x + i * LANES), fine = v_load(low + i * LANES);
                    vec value = v_add(coarse, fine);
                    exact_step(value, factor, hi + i, lo + i);
                    lo[i] = v_fma(v_sum_error(coarse, fine, value), factor, lo[i]);
                }
            else if (factors[j] != 0)
                UNROLL for (int i = 0; i < RESIDUAL_VECTORS; i++)
                    exact_step(v_load_once(x + i * LANES), factor, hi + i, lo + i);
        }
        UNROLL for (int i = 0; i < RESIDUAL_VECTORS; i++) {
            vec value = v_add(v_sub(hi[i], bias), lo[i]);
            v_store(out + r + i * LANES, v_where_positive(v_sub(bias, v_abs(value)), value, zero));
        }
    }
}

/* Fill them in a block that was packed with no shift, and then subtract the shift if there is one.
 * The rows that pad the block are left for screen() to zero. */
FUNCTION void fill_residuals(block *b, const lf_dd *shift)
{
    for (int k = 0; k < b->table->residuals.count; k++)
        fill_residual(b, &b->table->residuals, k);
    for (int j = 0; shift && j < b->n_columns; j++) {
        double *x = COLUMN(b->panel, j), *low = COLUMN(b->low, j);
        const vec coarse = v_set(shift[j].hi), fine = v_set(shift[j].lo);
        fetch share = prefetch_share(&b->ahead, 2);
        if (has_two_parts(b, j))
            FOR_ROWS(r, b->padded, share)
                v_store(x + r, v_add(v_sub(v_load(x + r), coarse), v_sub(v_load(low + r), fine)));
        else
            FOR_ROWS(r, b->padded, share)
                v_store(x + r, v_sub(v_load(x + r), coarse));
    }
}
