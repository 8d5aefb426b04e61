/* The dummies of one term, summed by code beside a group's record.
 *
 * A row has at most one of them, so two of them have no product, and the others come from a total
 * for each level: the sum of w (1, x - shift, y - shift) over its rows. The record then has only
 * the columns of a narrow table, and the totals follow it, each as `pitch` high parts and as many
 * low ones. The first is of the rows that have none of the dummies. When all rows are in,
 * grouping.pyx spreads them into a record of all columns. */

typedef struct {
    int count;       /* of the totals; 0 if the table is not narrow */
    int *of_feature; /* from -1 on: how far its total lies from the first; 0 if it has none */
    int *of_row;     /* for each row of the block, where its total is in the group's record */
} levels;

INLINE void levels_carve(levels *l, const lf_table *table, arena *memory)
{
    l->of_feature = take(memory, (size_t)all_features(table) + 1, sizeof(int));
    l->of_row = take(memory, BLOCK_ROWS + LINE_ROWS, sizeof(int));
}

INLINE void levels_open(levels *l, const lf_table *table, const lf_record *r)
{
    int n_dummies = 0;
    *l->of_feature++ = 0;
    for (int j = 0; is_narrow(table) && j < all_features(table); j++)
        l->of_feature[j] = table->entries.column_of[j] < 0 ? 2 * r->pitch * ++n_dummies : 0;
    l->count = n_dummies ? n_dummies + 1 : 0;
}

/* Fill `of_row`, a little beyond the last row. Only one term has features that add to it. */
INLINE void find_levels(levels *l, const block *b, const lf_record *r)
{
    const lf_entries entries = b->table->entries;
    int *restrict of_row = l->of_row;
    const int *restrict of_feature = l->of_feature;
    const int rows = b->rows, first = r->size;
    for (int k = 0; k < rows + LINE_ROWS; k++)
        of_row[k] = first;
    for (int t = 0; t < entries.most; t++)
        for (int k = 0; k < rows; k++)
            of_row[k] += of_feature[term_feature(&entries, t, b->start + k)];
}

/* Add the row that shift_row() has written to a slot. */
INLINE void add_to_level(const lf_record *r, double *total, const double *slot)
{
    for (ptrdiff_t k = 0, pitch = r->pitch; k < r->n_columns; k += LANES)
        vdd_add_to(total + k, total + pitch + k,
                   vdd_load(slot + 4 * pitch + k, slot + 5 * pitch + k));
}

/* Convert the totals of the record `from` to another shift. They are added to those of `to`, or
 * replace them if it is the same record. */
FUNCTION void move_levels(const lf_record *r, int n_levels, double *to, const double *from,
                          const double *shift)
{
    const int pitch = r->pitch;
    for (int at = r->size; at < lf_group_size(r, n_levels); at += 2 * pitch) {
        const lf_dd weight = {from[at], from[at + pitch]};
        for (int j = 0; j < r->n_columns && weight.hi != 0; j++) {
            lf_dd total = {from[at + j], from[at + pitch + j]};
            if (j > 0)
                total = dd_fma(weight, shift_gap(r, from, shift, j), total);
            if (to != from)
                total = dd_add(total, (lf_dd){to[at + j], to[at + pitch + j]});
            to[at + j] = total.hi;
            to[at + pitch + j] = total.lo;
        }
    }
}
