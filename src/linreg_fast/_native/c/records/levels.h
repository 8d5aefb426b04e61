/* The dummies of one term, summed by code beside a group's record.
 *
 * A row has at most one of them, so two of them have no product, and the others come from a total
 * for each level: the sum of w (1, x - shift, y - shift) over its rows. The record then has only
 * the columns of a narrow table, and the totals follow it, each as `pitch` high parts and as many
 * low ones. The first is of the rows that have none of the dummies. When all rows are in,
 * grouping.pyx spreads them into a record of all columns. */

/* Number the features that have no column from 1 on. Returns how many totals there are. */
INLINE int number_levels(const lf_table *table, int *level_of)
{
    int count = 0;
    for (int j = 0; is_narrow(table) && j < all_features(table); j++)
        if (table->entries.column_of[j] < 0)
            level_of[j] = ++count;
    return count ? count + 1 : 0;
}

INLINE int level_of_row(const block *b, const int *level_of, int r)
{
    const entry_list *list = &b->entries;
    return list->start[r] < list->start[r + 1] ? level_of[list->feature[list->start[r]]] : 0;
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
