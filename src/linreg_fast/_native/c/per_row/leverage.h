/* The leverages of a narrow table's rows, as u' inverse u over the few values in u that are not 0.
 *
 * u is a row's (1, x): centred in the features that have a column, and as it stands in the others.
 * Unlike a sum of squares this can cancel, so the size of its terms is given too. */

typedef struct {
    ptrdiff_t place; /* in u */
    double value;
} nonzero;

/* Row r's k-th value: the constant, then the columns, then the entries. */
INLINE nonzero nonzero_of(const block *b, int r, int k)
{
    const int n_features = b->table->n_features, e = b->entries.start[r] + k - n_features - 1;
    if (k == 0)
        return (nonzero){0, 1};
    if (k <= n_features)
        return (nonzero){1 + feature_of(b->table, k - 1), COLUMN(b->panel, k - 1)[r]};
    return (nonzero){1 + b->entries.feature[e], entry_value(b, e).hi};
}

INLINE int count_nonzeros(const block *b, int r)
{
    return 1 + b->table->n_features + b->entries.start[r + 1] - b->entries.start[r];
}

/* Row r's leverage per unit of weight, and in `size` a bound on the sum of its absolute terms.
 * Only the upper triangle of `inverse` is read. */
INLINE double look_up_leverage(const block *b, int r, const double *inverse, double *size)
{
    const ptrdiff_t pitch = all_features(b->table) + 1;
    const int count = b->weight[r] > 0 ? count_nonzeros(b, r) : 0;
    double diagonal = 0, beside = 0;
    for (int k = 0; k < count; k++) {
        const nonzero u = nonzero_of(b, r, k);
        double sum = 0;
        for (int earlier = 0; earlier < k; earlier++) {
            const nonzero v = nonzero_of(b, r, earlier);
            sum += inverse[MIN(u.place, v.place) * pitch + MAX(u.place, v.place)] * v.value;
        }
        beside += sum * u.value;
        diagonal += inverse[u.place * (pitch + 1)] * u.value * u.value;
    }
    *size = diagonal * count;
    return diagonal + 2 * beside;
}

/* Fill the columns of `out`, `pitch` apart: z, the model's values, the leverage per unit of weight,
 * and the weight. Each column needs room for its rows rounded up to a multiple of 64. A narrow
 * table has no z, and the first of those columns gets the size of each leverage's terms. */
FUNCTION int64_t project(void *work, const lf_table *table, int64_t start, int64_t stop,
                         const lf_model *model, const lf_whitening *whitening,
                         const double *inverse, double *out, ptrdiff_t pitch)
{
    block b = open_block(work, table);
    int n_features = table->n_features;
    for (; start < stop; start += b.rows, out += b.rows) {
        block_seek(&b, start, stop);
        pack_and_list(&b);
        if (!screen(&b))
            return start;
        evaluate_all(&b, model, out + n_features * pitch, pitch);
        double *norms = out + (n_features + model->n_targets) * pitch;
        memcpy(norms + pitch, b.weight, (size_t)b.padded * sizeof(double));
        centre(&b, whitening);
        if (!is_narrow(table))
            whiten(&b, whitening, out, pitch, norms);
        for (int r = 0; is_narrow(table) && r < b.rows; r++)
            norms[r] = look_up_leverage(&b, r, inverse, out + r);
    }
    return LF_OK;
}

/* Write each row's u times the root of its weight, as the arrays of a CSR matrix. */
FUNCTION int64_t sparse_rows(void *work, const lf_table *table, int64_t start, int64_t stop,
                             const lf_whitening *whitening, int64_t *starts, int64_t *places,
                             double *values)
{
    block b = open_block(work, table);
    int64_t n = *starts++ = 0;
    for (; start < stop; start += b.rows) {
        block_seek(&b, start, stop);
        pack_and_list(&b);
        if (!screen(&b))
            return start;
        centre(&b, whitening);
        for (int r = 0; r < b.rows; r++) {
            for (int k = 0; b.weight[r] > 0 && k < count_nonzeros(&b, r); k++, n++) {
                const nonzero u = nonzero_of(&b, r, k);
                places[n] = u.place;
                values[n] = u.value * sqrt(b.weight[r]);
            }
            *starts++ = n;
        }
    }
    return LF_OK;
}
