/* Read a block's entries: the dummies of a formula's terms, or the values of a sparse matrix.
 *
 * An entry whose feature has a column is written over the zero that was packed there. The others
 * are listed row by row, for the passes that take them by code. */

INLINE int is_narrow(const lf_table *table) { return table->entries.feature_of != NULL; }

INLINE int all_features(const lf_table *table)
{
    return is_narrow(table) ? table->entries.n_features : table->n_features;
}

INLINE int feature_of(const lf_table *table, int column)
{
    return is_narrow(table) ? table->entries.feature_of[column] : column;
}

INLINE lf_dd entry_value(const block *b, int e)
{
    return b->table->entries.valued_by_code ? b->entries.value[e] : dd_of(1);
}

/* Of a column of int32 or int64. */
INLINE int64_t read_index(const lf_column *c, int64_t row)
{
    const char *p = c->data + row * c->stride;
    return c->type == LF_INT32 ? READ(int32_t, p) : READ(int64_t, p);
}

/* Write a coarse and a fine part to row r of column j, as convert() would have. */
INLINE void spread(block *b, int r, int j, lf_dd parts, const lf_dd *shift)
{
    if (shift)
        parts.hi = (parts.hi - shift[j].hi) + (parts.lo - shift[j].lo);
    else if (b->table->columns[j].type >= LF_INT64)
        COLUMN(b->low, j)[r] = parts.lo;
    COLUMN(b->panel, j)[r] = parts.hi;
    if (isnan(parts.hi))
        b->entries.first_missing[r] = MIN(j, b->entries.first_missing[r]);
}

/* Spread an entry of row r, or list it after `count` others. Returns the new count. */
INLINE int take_entry(block *b, int r, int32_t feature, int valued, lf_dd parts,
                      const lf_dd *shift, int count)
{
    const int column = b->table->entries.column_of[feature];
    if (column >= 0) {
        spread(b, r, column, parts, shift);
        return count;
    }
    b->entries.feature[count] = feature;
    if (valued)
        b->entries.value[count] = dd_sum(parts.hi, parts.lo);
    return count + 1;
}

/* The feature that term t gives a row; -1 for none. */
INLINE int32_t term_feature(const lf_entries *of, int t, int64_t row)
{
    const lf_column *c = of->columns + (of->of_cell ? 0 : 2 * t);
    const int32_t code = READ(int32_t, c->data + row * c->stride);
    return of->of_cell ? of->of_cell[(code + 1) * of->most + t] : code;
}

INLINE int has_only_dummies(const lf_entries *of) { return of->n_terms && !of->valued; }

INLINE void list_terms(block *b, const lf_dd *shift)
{
    const lf_entries of = b->table->entries;
    const entry_list list = b->entries;
    for (int t = 0; t < of.n_terms; t++) {
        memset(COLUMN(list.terms_low, t), 0, (size_t)b->rows * sizeof(double));
        convert(of.columns + 2 * t + 1, b->start, b->rows, dd_of(0), COLUMN(list.terms, t),
                COLUMN(list.terms_low, t));
    }
    for (int r = 0, count = 0; r < b->rows; r++) {
        for (int t = 0; t < of.n_terms; t++) {
            const int32_t feature = term_feature(&of, t, b->start + r);
            const lf_dd parts = {COLUMN(list.terms, t)[r], COLUMN(list.terms_low, t)[r]};
            if (feature >= 0)
                count = take_entry(b, r, feature, 1, parts, shift, count);
        }
        list.start[r + 1] = count;
    }
}

/* Levels come in no order, so this and the next have no branch that depends on them. */
INLINE void spread_dummies(block *b, const lf_dd *shift)
{
    const lf_entries of = b->table->entries;
    double *const panel = b->panel;
    const ptrdiff_t unused = (double *)b->entries.value - panel; /* dummies have no values */
    for (int t = 0; t < of.most; t++)
        for (int64_t r = 0, first = b->start, rows = of.spreads[t] ? b->rows : 0; r < rows; r++) {
            const ptrdiff_t j = of.column_of[term_feature(&of, t, first + r)], none = -(j < 0);
            const double one = shift ? 1 - shift[j & ~none].hi - shift[j & ~none].lo : 1;
            panel[((j * PITCH & ~none) | (unused & none)) + r] = one;
        }
}

INLINE void list_dummies(block *b)
{
    const lf_entries of = b->table->entries;
    int32_t *restrict features = b->entries.feature;
    int *restrict start = b->entries.start;
    const int64_t first = b->start;
    for (int r = 0, count = 0, rows = b->rows; r < rows; r++) {
        if (of.by_cell)
            features[count++] = b->table->n_features + 1 +
                                READ(int32_t, of.columns->data + (first + r) * of.columns->stride);
        for (int t = 0; !of.by_cell && t < of.most; t++) {
            const int32_t feature = features[count] = term_feature(&of, t, first + r);
            count += of.column_of[feature] == -1;
        }
        start[r + 1] = count;
    }
}

INLINE void list_sparse_rows(block *b, int float64, const lf_dd *shift)
{
    const lf_entries of = b->table->entries;
    for (int r = 0, count = 0; r < b->rows; r++) {
        const int64_t stop = read_index(of.columns + 1, b->start + r);
        for (int64_t e = read_index(of.columns, b->start + r); e < stop; e++) {
            lf_dd parts = read_value(float64 ? LF_FLOAT64 : of.values.type,
                                     of.values.data + e * of.values.stride, of.values.tick);
            count = take_entry(b, r, (int32_t)read_index(&of.features, e), of.valued_by_code,
                               parts, shift, count);
        }
        b->entries.start[r + 1] = count;
    }
}

/* For a block whose columns have been packed, with this shift or with none. Entries with values are
 * listed as well. */
FUNCTION void spread_entries(block *b, const lf_dd *shift)
{
    const lf_entries *of = &b->table->entries;
    b->entries.start[0] = 0;
    for (int r = 0, rows = b->rows, none = b->n_columns; r < rows; r++)
        b->entries.first_missing[r] = none;
    if (has_only_dummies(of))
        spread_dummies(b, shift);
    else if (of->n_terms)
        list_terms(b, shift);
    else if (of->values.type == LF_FLOAT64)
        list_sparse_rows(b, 1, shift);
    else
        list_sparse_rows(b, 0, shift);
}
