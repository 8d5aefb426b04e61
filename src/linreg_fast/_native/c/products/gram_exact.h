/* The exact pass: every product is summed without rounding, to about 30 digits.
 *
 * That needs exact factors. A column near zero is not shifted at all. Any other
 * is shifted by one of its values, which is nearly always exact; where it is not,
 * the remainder goes to the `low` panel, at the cost of two more FMAs per product of its tiles.
 * When the rows have drifted from the shift, the sums are centred and a new one
 * is chosen. */

/* Shift and weight column j, and write its float64 sum and sum of squares to `rough`. Returns
 * whether the shifted values have low parts. */
INLINE int prepare_column(gram *g, int j, int shifted, int weighted, int some_left_out,
                          double rough[2])
{
    block *b = &g->block;
    double *x = COLUMN(b->panel, j), *low = COLUMN(b->low, j);
    double *wx = COLUMN(g->weighted, weighted ? j : 0);
    double *wx_low = COLUMN(g->weighted_low, weighted ? j : 0);
    const double *weights = b->weight;
    int two_parts = has_two_parts(b, j), rows = b->padded;
    vec zero = v_set(0), sum = zero, squares = zero, remainder = zero;
    vec minus_shift = v_set(-g->shift[j].hi), fine_shift = v_set(g->shift[j].lo);
    vec least = v_load(g->least + j * LANES), most = v_load(g->most + j * LANES);
    fetch share = prefetch_share(&b->ahead, 4 + 4 * shifted + 3 * weighted);
    FOR_ROWS(r, rows, share) {
        vec value = v_load(x + r), raw = value, value_low = zero;
        vec w = some_left_out || weighted ? v_load(weights + r) : zero;
        if (shifted) {
            value = v_add(raw, minus_shift);
            value_low = v_sum_error(raw, minus_shift, value);
            if (two_parts) {
                vec fine = v_load(low + r), coarse = value;
                vec rest = v_add(value_low, v_sub(fine, fine_shift));
                raw = v_add(raw, fine);
                value = v_add(coarse, rest);
                value_low = v_sum_error(coarse, rest, value);
            }
            if (some_left_out) {
                value = v_where_positive(w, value, zero);
                value_low = v_where_positive(w, value_low, zero);
            }
            remainder = v_max(v_abs(value_low), remainder);
            v_store(x + r, value);
            v_store(low + r, value_low);
        }
        if (some_left_out)
            raw = v_where_positive(w, raw, v_set(NAN));
        least = v_min(raw, least);
        most = v_max(raw, most);
        vec product = value;
        if (weighted) {
            product = v_mul(w, value);
            v_store(wx + r, product);
            v_store(wx_low + r, v_fma(w, value_low, v_product_error(w, value, product)));
        }
        sum = v_add(sum, product);
        squares = v_fma(product, value, squares);
    }
    v_store(g->least + j * LANES, least);
    v_store(g->most + j * LANES, most);
    rough[0] = v_total(sum);
    rough[1] = v_total(squares);
    return v_greater(remainder, zero) != 0;
}

INLINE int needs_shifting(const gram *g, int j)
{
    return g->shift[j].hi != 0 || has_two_parts(&g->block, j);
}

/* By Cauchy-Schwarz, no partial sum of products exceeds the product of two norms, and 1.75^2 > 3
 * gives the margin that exact_step needs. 2^-1000 covers squares that underflowed. */
INLINE double bound_from(double squares) { return 1.75 * sqrt(squares + 0x1p-1000); }

/* Whether a column holds integers so small that float64 sums its products with any other such
 * column exactly. */
INLINE int is_small_integers(const double *x, int rows, double squares)
{
    const vec big = v_set(0x1.8p52);
    if (!(squares <= 0x1p52))
        return 0;
    for (int r = 0; r < rows; r += LANES) {
        vec value = v_load(x + r), rounded = v_sub(v_add(value, big), big);
        if (v_greater(value, rounded) | v_greater(rounded, value))
            return 0;
    }
    return 1;
}

/* Prepare a screened block for the tiles. Returns 0 if a column has drifted from its shift. */
FUNCTION int prepare(gram *g)
{
    block *b = &g->block;
    int weighted = b->table->weighted, any_inexact = 0, near = 1;
    vec total = v_set(0);
    for (int r = 0; r < b->padded; r += LANES) {
        vec w = v_load(b->weight + r);
        total = v_add(total, w);
        v_store(COLUMN(b->panel, -1) + r, v_where_positive(w, v_set(1), w));
        if (weighted) {
            v_store(COLUMN(g->weighted, -1) + r, w);
            v_store(COLUMN(g->weighted_low, -1) + r, v_set(0));
        }
    }
    double weight = v_total(total);
    g->weight += weight;
    g->bound[0] = bound_from(weight);
    g->needs[0] = weighted ? LEFT_LOW : INTEGERS;
    for (int j = 0; j < b->n_columns; j++) {
        double rough[2];
        int shifted = needs_shifting(g, j), inexact;
        if (weighted)
            inexact = shifted ? prepare_column(g, j, 1, 1, 1, rough)
                              : prepare_column(g, j, 0, 1, 1, rough);
        else if (weight < b->padded)
            inexact = shifted ? prepare_column(g, j, 1, 0, 1, rough)
                              : prepare_column(g, j, 0, 0, 1, rough);
        else
            inexact = shifted ? prepare_column(g, j, 1, 0, 0, rough)
                              : prepare_column(g, j, 0, 0, 0, rough);
        any_inexact |= inexact;
        if (inexact || weighted)
            g->needs[j + 1] = inexact ? BOTH_LOW : LEFT_LOW;
        else
            g->needs[j + 1] =
                is_small_integers(COLUMN(b->panel, j), b->padded, rough[1]) ? INTEGERS : NO_LOW;
        g->bound[j + 1] = bound_from(rough[1]);
        g->sums[j] += rough[0];
        g->squares[j] += rough[1];
        if (g->sums[j] / g->weight * g->sums[j] > MAX_MEAN_SHARE * g->squares[j])
            near &= is_unshifted(g, j);
    }
    for (int j = -1; any_inexact && j < b->n_columns; j++)
        if (j < 0 || !needs_shifting(g, j))
            memset(COLUMN(b->low, j), 0, (size_t)b->padded * sizeof(double));
    return near;
}

FUNCTION int64_t add_exact(gram *g, int64_t start, int64_t stop)
{
    block *b = &g->block;
    int weighted = b->table->weighted;
    while (start < stop) {
        block_seek(b, start, stop);
        pack(b, start, NULL);
        if (!screen(b))
            return start;
        if (b->counts.n_obs > 0) {
            int fresh = !g->has_shift;
            if (fresh)
                start_sums(g);
            if (!prepare(g) && !fresh) {
                merge_into_result(g);
                continue; /* the same block again, about a new shift */
            }
            factors f = {
                .left = COLUMN(weighted ? g->weighted : b->panel, -1),
                .left_low = COLUMN(weighted ? g->weighted_low : b->low, -1),
                .right = COLUMN(b->panel, -1),
                .right_low = COLUMN(b->low, -1),
                .bound = g->bound,
                .needs = g->needs,
                .rows = b->padded,
            };
            exact_products(&g->triangle, &f, g->hi, g->lo, &b->ahead);
            if (weighted)
                root_weights(b, COLUMN(b->panel, -1));
        }
        count_block(g);
        start += b->rows;
    }
    return LF_OK;
}
