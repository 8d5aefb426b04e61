/* Decide which rows of a packed block count, and with what weight. */

INLINE int count_bits(unsigned bits) { return __builtin_popcount(bits); }

/* Whether rows can be left out, weighted or changed, so that even the fast pass must pack and
 * screen them. */
INLINE int is_screened(const lf_table *table)
{
    return table->weighted || table->drop || table->absent || table->offsets ||
           table->entries.any_spread || table->residuals.count;
}

/* Zero the rows of one vector whose `flag` is not positive. Returns 0 on an infinity, a negative
 * weight, or a missing value that may not be dropped. */
INLINE int leave_out(block *b, int r, vec flag)
{
    const lf_table *table = b->table;
    vec zero = v_set(0), weight = v_load(b->weight + r), peak = v_max(weight, zero);
    vec features = weight;
    unsigned some_target = 0;
    for (int j = 0; j < b->n_columns; j++) {
        double *at = COLUMN(b->panel, j) + r;
        vec x = v_load(at);
        peak = v_max(v_abs(x), peak);
        if (table->n_targets > 1) {
            if (j < table->n_features)
                features = v_fma(x, zero, features);
            else
                some_target |= v_present(x);
        }
        v_store(at, v_where_positive(flag, x, zero));
        if (has_two_parts(b, j)) {
            at = COLUMN(b->low, j) + r;
            v_store(at, v_where_positive(flag, v_load(at), zero));
        }
    }
    unsigned missing = ~v_present(flag) & ALL_LANES;
    if (v_greater(peak, v_set(0x1.fffffffffffffp1023)) || v_greater(zero, weight) ||
        (missing && !table->drop))
        return 0;
    v_store(b->weight + r, v_where_positive(flag, weight, zero));
    b->counts.n_dropped += count_bits(missing);
    b->counts.n_lost += count_bits(missing & some_target & v_present(features));
    return 1;
}

/* Set n_obs to the sum of the weights. Returns 0 unless all are whole numbers; adding and
 * subtracting 2^52 rounds to a whole number. */
INLINE int count_frequencies(block *b)
{
    vec total = v_set(0), fraction = v_set(0), big = v_set(0x1p52);
    for (int r = 0; r < b->padded; r += LANES) {
        vec weight = v_load(b->weight + r), capped = v_min(weight, big);
        total = v_add(total, weight);
        fraction = v_max(v_abs(v_sub(v_sub(v_add(capped, big), big), capped)), fraction);
    }
    b->counts.n_obs = v_total(total);
    return !v_greater(fraction, v_set(0));
}

/* Zero the rows with a missing value or no weight, and set the block's weights
 * and counts. Returns 0 if the block holds a value that is an error. */
FUNCTION int screen(block *b)
{
    if (!b->table->weighted) {
        for (int r = 0; r < b->padded; r += LANES)
            v_store(b->weight + r, v_set(1));
        for (int r = b->rows; r < b->padded; r++)
            b->weight[r] = 0;
    }
    b->counts = (lf_counts){0};

    /* x * 0 is NaN for NaN and infinity, so a row's flag is its weight, or else NaN. */
    double *flags = b->flags;
    const vec zero = v_set(0);
    for (int r = 0; r < b->padded; r += LANES) {
        vec weight = v_load(b->weight + r);
        v_store(flags + r, v_fma(weight, zero, weight));
    }
    for (int j = 0, last = b->n_columns - 1; j <= last; j += 4) {
        const double *x[4];
        UNROLL for (int i = 0; i < 4; i++)
            x[i] = COLUMN(b->panel, MIN(j + i, last));
        fetch share = prefetch_share(&b->ahead, 5);
        FOR_ROWS(r, b->padded, share) {
            vec flag = v_load(flags + r);
            UNROLL for (int i = 0; i < 4; i++)
                flag = v_fma(v_load(x[i] + r), zero, flag);
            v_store(flags + r, flag);
        }
    }

    int kept = 0;
    for (int r = 0; r < b->padded; r += LANES) {
        vec flag = v_load(flags + r);
        unsigned positive = v_greater(flag, zero);
        kept += count_bits(positive);
        if (positive != ALL_LANES && !leave_out(b, r, flag))
            return 0;
    }
    b->counts.n_obs = kept;
    return b->table->frequency ? count_frequencies(b) : 1;
}

/* Check a block for values that are errors, as screen() does, but leave it as it is.
 * Widens `peak` to each column's largest absolute value. */
FUNCTION int inspect(block *b, double *peak)
{
    const lf_table *table = b->table;
    vec zero = v_set(0), check = zero;
    for (int j = 0; j < b->n_columns + table->weighted; j++) {
        const double *x = j < b->n_columns ? COLUMN(b->panel, j) : b->weight;
        vec least = zero, most = zero, sum = zero;
        fetch share = prefetch_share(&b->ahead, 3);
        FOR_ROWS(r, b->padded, share) {
            least = v_min(v_load(x + r), least);
            most = v_max(v_load(x + r), most);
            sum = v_fma(v_load(x + r), zero, sum);
        }
        double sizes[LANES];
        v_store(sizes, v_max(v_abs(least), most));
        for (int lane = 0; lane < LANES; lane++)
            peak[j] = MAX(sizes[lane], peak[j]);
        if (isinf(peak[j]) || (j == b->n_columns && v_greater(zero, least)))
            return 0;
        check = v_add(check, sum);
    }
    if (table->frequency)
        for (int r = 0; r < b->rows; r++)
            if (b->weight[r] > floor(b->weight[r]))
                return 0;
    return table->drop || v_present(check) == ALL_LANES;
}

typedef uint64_t bits_vec __attribute__((vector_size(8 * LANES)));

/* Write the square roots of a screened block's weights, and set its sum of log w. Mantissas are
 * multiplied and exponents added, so a block needs one logarithm. The roots are used for that
 * because, unlike weights, they are never subnormal. */
FUNCTION void root_weights(block *b, double *roots)
{
    const uint64_t fraction = ((uint64_t)1 << 52) - 1, one = (uint64_t)1023 << 52;
    bits_vec exponents = {0};
    vec mantissas = v_set(1);
    fetch share = prefetch_share(&b->ahead, 18);
    FOR_ROWS(r, b->padded, share) {
        vec root = v_sqrt(v_load(b->weight + r));
        v_store(roots + r, root);
        bits_vec bits = (bits_vec)v_where_positive(root, root, v_set(1));
        exponents += (bits >> 52) - 1023;
        mantissas = v_mul(mantissas, (vec)((bits & fraction) | one));
    }
    double lanes[LANES], product = 1;
    uint64_t exponent = 0;
    v_store(lanes, mantissas);
    for (int lane = 0; lane < LANES; lane++) {
        product *= lanes[lane];
        exponent += exponents[lane];
    }
    int more;
    double rest = 2 * frexp(product, &more), power = (double)((int64_t)exponent + more - 1);
    if (!b->table->frequency)
        b->counts.log_weight = 2 * (log(rest) + power * 0.693147180559945309417);
}
