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

INLINE void list_terms(block *b, int valued, const lf_dd *shift)
{
    const lf_column *columns = b->table->entries.columns;
    const int n_terms = b->table->entries.n_terms, rows = b->rows;
    const entry_list list = b->entries;
    for (int t = 0; valued && t < n_terms; t++) {
        memset(COLUMN(list.terms_low, t), 0, (size_t)rows * sizeof(double));
        convert(columns + 2 * t + 1, b->start, rows, dd_of(0), COLUMN(list.terms, t),
                COLUMN(list.terms_low, t));
    }
    for (int r = 0, count = 0; r < rows; r++) {
        for (int t = 0; t < n_terms; t++) {
            const lf_column *c = columns + 2 * t;
            const int32_t feature = READ(int32_t, c->data + (b->start + r) * c->stride);
            lf_dd parts = dd_of(1);
            if (valued)
                parts = (lf_dd){COLUMN(list.terms, t)[r], COLUMN(list.terms_low, t)[r]};
            if (feature >= 0)
                count = take_entry(b, r, feature, valued, parts, shift, count);
        }
        list.start[r + 1] = count;
    }
}

/* The usual case, in which every entry is a 1 and has no column. Each row first gets a place for
 * each term, and the gaps, if there are any, are closed afterwards. */
INLINE void list_dummies(block *b)
{
    const lf_column *columns = b->table->entries.columns;
    const int n_terms = b->table->entries.n_terms, rows = b->rows;
    int32_t *restrict features = b->entries.feature;
    int *restrict start = b->entries.start;
    int32_t signs = 0;
    for (int t = 0; t < n_terms; t++) {
        const ptrdiff_t stride = columns[2 * t].stride;
        const char *p = columns[2 * t].data + b->start * stride;
        for (ptrdiff_t r = 0; r < rows; r++) {
            const int32_t feature = READ(int32_t, p + r * stride);
            features[r * n_terms + t] = feature;
            signs |= feature;
        }
    }
    for (int r = 0; r < rows; r++)
        start[r + 1] = (r + 1) * n_terms;
    for (int r = 0, count = 0; signs < 0 && r < rows; r++) {
        for (int e = r * n_terms; e < (r + 1) * n_terms; e++) {
            const int32_t feature = features[e];
            features[count] = feature;
            count += feature >= 0;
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

/* For a block whose columns have been packed, with this shift or with none. */
FUNCTION void list_entries(block *b, const lf_dd *shift)
{
    const lf_entries *of = &b->table->entries;
    b->entries.start[0] = 0;
    for (int r = 0; r < b->rows; r++)
        b->entries.first_missing[r] = b->n_columns;
    if (of->n_terms && of->valued)
        list_terms(b, 1, shift);
    else if (of->n_terms && of->any_spread)
        list_terms(b, 0, shift);
    else if (of->n_terms)
        list_dummies(b);
    else if (of->values.type == LF_FLOAT64)
        list_sparse_rows(b, 1, shift);
    else
        list_sparse_rows(b, 0, shift);
}
