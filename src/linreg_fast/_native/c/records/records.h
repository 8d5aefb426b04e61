/* Adding rows to records, and merging records. record.h has the layout.
 *
 * A row is given as `pitch` high parts of (1, x, y), then as many low parts. Sums
 * are only ever added, so a row that is left out of one leaves no trace in it. */

/* If the shift is a light row far from the heavy ones, centring cancels digits. So a row this
 * many times heavier than the shift's row becomes the shift. A lower ratio keeps more digits,
 * but moves the shift more often. */
#define MAX_WEIGHT_RATIO 4096.0

/* Rows are shifted this many at a time, each into a slot, and only then added. A rotated load
 * from a slot spans two stores, and would stall if those were still in flight. */
#define SLOTS 16

/* Each column i <= j whose product with column j is needed. */
#define FOR_FACTORS(i, j, r) \
    for (int i = 0; i <= (j); i = i < (r)->n_features || i == (j) ? i + 1 : (j))

INLINE lf_dd record_product(const lf_record *r, const double *record, int i, int j)
{
    int at = lf_record_index(r, i, j);
    return (lf_dd){record[r->hi + at], record[r->lo + at]};
}

/* How far the record's shift lies above `row`, in column j. */
INLINE lf_dd shift_gap(const lf_record *r, const double *record, const double *row, int j)
{
    return dd_add(dd_sum(record[r->shift_hi + j], -row[j]),
                  dd_sum(record[r->shift_lo + j], -row[r->pitch + j]));
}

/* Make `row`, of the given weight, the shift, and convert the sums to it. */
FUNCTION void move_shift(const lf_record *r, double *record, const double *row, double weight,
                         double *scratch)
{
    lf_dd *gap = (lf_dd *)scratch, *before = gap + r->pitch, *after = before + r->pitch;
    lf_dd total = record_product(r, record, 0, 0);
    for (int j = 1; j < r->n_columns; j++) {
        gap[j] = shift_gap(r, record, row, j);
        record[r->shift_hi + j] = row[j];
        record[r->shift_lo + j] = row[r->pitch + j];
        before[j] = record_product(r, record, 0, j);
        after[j] = dd_fma(total, gap[j], before[j]);
    }
    record[LF_SHIFT_WEIGHT] = weight;
    for (int j = 1; j < r->n_columns && total.hi != 0; j++)
        FOR_FACTORS(i, j, r) {
            lf_dd sum = i == 0 ? after[j]
                               : dd_fma(gap[i], after[j],
                                        dd_fma(before[i], gap[j], record_product(r, record, i, j)));
            record[r->hi + lf_record_index(r, i, j)] = sum.hi;
            record[r->lo + lf_record_index(r, i, j)] = sum.lo;
        }
}

INLINE void copy_doubles(double *to, const double *from, int count)
{
    for (ptrdiff_t k = 0; k < count; k += LANES)
        v_store(to + k, v_load_once(from + k)); /* or else this becomes a call to memmove */
}

INLINE int outweighs_shift(double weight, const double *record)
{
    return weight > MAX_WEIGHT_RATIO * record[LF_SHIFT_WEIGHT];
}

INLINE int slot_size(const lf_record *r) { return 6 * r->pitch; }

/* Write a row less the record's shift to a slot. Its high parts are stored twice, end to end, so
 * that a load from place d gives the row rotated by d; then its low parts likewise; then both
 * parts times the weight. */
INLINE void shift_row(const lf_record *r, const double *record, const double *row, double weight,
                      double *slot)
{
    const int pitch = r->pitch;
    for (int k = ROUND_UP(r->n_columns, LANES) - LANES; k >= 0; k -= LANES) {
        vdd shift = vdd_load(record + r->shift_hi + k, record + r->shift_lo + k);
        vdd value = vdd_sub(vdd_load(row + k, row + pitch + k), shift);
        vdd_store(slot + k, slot + 2 * pitch + k, value);
        vdd_store(slot + r->n_columns + k, slot + 2 * pitch + r->n_columns + k, value);
        vdd_store(slot + 4 * pitch + k, slot + 5 * pitch + k,
                  weight == 1 ? value : vdd_mul(vdd_of(v_set(weight)), value));
    }
}

/* Give `to` the header and shift of `from`, with `count` more observations. The count is added
 * as a whole vector, because a vector load stalls after a store to a part of it. */
INLINE void copy_head(const lf_record *r, double *to, const double *from, double count)
{
    static const double counted[LF_HEADER] = {[LF_N_OBS] = 1};
    v_store(to, v_fma(v_set(count), v_load(counted), v_load(from)));
    if (to != from)
        copy_doubles(to + LANES, from + LANES, r->hi - LANES);
}

/* to = from + the row in the slot, which counts as `count` observations. They may be one record. */
INLINE void add_slot(const lf_record *r, double *to, const double *from, const double *slot,
                     double count)
{
    const ptrdiff_t pitch = r->pitch, hi = r->hi, lo = r->lo, n_diagonals = r->n_diagonals;
    copy_head(r, to, from, count);
    for (ptrdiff_t k = 0, n = r->n_columns; k < n; k += LANES) {
        vdd left = vdd_load(slot + 4 * pitch + k, slot + 5 * pitch + k);
        for (ptrdiff_t d = 0, at = k; d < n_diagonals; d++, at += pitch) {
            vdd right = vdd_load(slot + k + d, slot + 2 * pitch + k + d);
            vdd_store(to + hi + at, to + lo + at,
                      vdd_fma(left, right, vdd_load(from + hi + at, from + lo + at)));
        }
    }
}

/* to = a + b, for records with the same shift. `to` may be a. */
INLINE void merge_same_shift(const lf_record *r, double *to, const double *a, const double *b)
{
    const ptrdiff_t pitch = r->pitch, hi = r->hi, lo = r->lo;
    copy_head(r, to, a, b[LF_N_OBS]);
    for (ptrdiff_t k = 0, n = r->n_columns; k < n; k += LANES)
        for (ptrdiff_t at = k; at < lo - hi; at += pitch)
            vdd_store(to + hi + at, to + lo + at,
                      vdd_add(vdd_load(a + hi + at, a + lo + at),
                              vdd_load(b + hi + at, b + lo + at)));
}

INLINE const double *with_heavier_shift(const double *a, const double *b)
{
    return b[LF_SHIFT_WEIGHT] > a[LF_SHIFT_WEIGHT] ? b : a;
}

/* to = a + b, about the shift whose row is heavier. `to` may be a. */
FUNCTION void merge_records(const lf_record *r, double *to, const double *a, const double *b,
                            double *scratch)
{
    if (with_heavier_shift(a, b) != a) {
        const double *lighter = a;
        a = b;
        b = lighter;
    }
    double *moved = scratch + 8 * r->pitch;
    copy_doubles(moved, b, r->minimum);
    move_shift(r, moved, a + r->shift_hi, a[LF_SHIFT_WEIGHT], scratch);
    merge_same_shift(r, to, a, moved);
}
