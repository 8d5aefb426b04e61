/* Adding rows and records to records (record.h).
 *
 * A row is given as `pitch` high parts of (1, x, y), then as many low parts. Sums
 * are only ever added, so a row that is left out of one leaves no trace in it. */

/* A shift that is far from rows which outweigh it would cost their digits. So a
 * row this much heavier than the shift's own becomes the shift. */
#define MAX_WEIGHT_RATIO 4096.0

INLINE size_t record_scratch(const lf_record *r) { return 8 * (size_t)r->pitch + (size_t)r->size; }

INLINE lf_dd record_product(const lf_record *r, const double *record, int i, int j)
{
    int at = lf_record_index(r, i, j);
    return (lf_dd){record[r->hi + at], record[r->lo + at]};
}

/* Take the sums about another row, which has the given weight. */
FUNCTION void reanchor(const lf_record *r, double *record, const double *row, double weight,
                       double *scratch)
{
    lf_dd *gap = (lf_dd *)scratch, *before = gap + r->pitch, *after = before + r->pitch;
    lf_dd total = record_product(r, record, 0, 0);
    for (int j = 1; j < r->n_columns; j++) {
        double *hi = record + r->shift_hi + j, *lo = record + r->shift_lo + j;
        gap[j] = dd_add(dd_sum(*hi, -row[j]), dd_sum(*lo, -row[r->pitch + j]));
        *hi = row[j];
        *lo = row[r->pitch + j];
        before[j] = record_product(r, record, 0, j);
        after[j] = dd_fma(total, gap[j], before[j]);
    }
    record[LF_ANCHOR_WEIGHT] = weight;
    for (int j = 1; j < r->n_columns && total.hi != 0; j++)
        for (int i = 0; i <= j; i++) {
            lf_dd sum = i == 0 ? after[j]
                               : dd_fma(gap[i], after[j],
                                        dd_fma(before[i], gap[j], record_product(r, record, i, j)));
            record[r->hi + lf_record_index(r, i, j)] = sum.hi;
            record[r->lo + lf_record_index(r, i, j)] = sum.lo;
        }
}

INLINE void copy_doubles(double *to, const double *from, int count)
{
    for (int k = 0; k < count; k += LANES)
        v_store(to + k, v_load(from + k));
}

/* to = from + the row, which counts as `count` observations. The two may be one record. */
INLINE void add_row(const lf_record *r, double *to, const double *from, const double *row,
                    double weight, double count, double *scratch)
{
    const int pitch = r->pitch, used = ROUND_UP(r->n_columns, LANES);
    if (weight > MAX_WEIGHT_RATIO * from[LF_ANCHOR_WEIGHT]) {
        copy_doubles(to, from, r->minimum);
        reanchor(r, to, row, weight, scratch);
        from = to;
    }
    if (to != from)
        copy_doubles(to, from, r->hi);
    to[LF_N_OBS] = from[LF_N_OBS] + count;

    /* The shifted row is written twice in a row, so that a load from place d rotates it. */
    double *twice_hi = scratch, *twice_lo = scratch + 2 * pitch;
    double *left_hi = scratch + 4 * pitch, *left_lo = scratch + 5 * pitch;
    for (int k = used - LANES; k >= 0; k -= LANES) {
        vdd shift = vdd_load(from + r->shift_hi + k, from + r->shift_lo + k);
        vdd value = vdd_add(vdd_load(row + k, row + pitch + k), vdd_neg(shift));
        vdd_store(twice_hi + k, twice_lo + k, value);
        vdd_store(twice_hi + r->n_columns + k, twice_lo + r->n_columns + k, value);
        vdd_store(left_hi + k, left_lo + k, weight == 1 ? value : vdd_mul(vdd_of(v_set(weight)), value));
    }
    for (int k = 0; k < used; k += LANES) {
        vdd left = vdd_load(left_hi + k, left_lo + k);
        for (int d = 0, at = k; d < r->n_diagonals; d++, at += pitch) {
            vdd right = vdd_load(twice_hi + k + d, twice_lo + k + d);
            vdd_store(to + r->hi + at, to + r->lo + at,
                      vdd_fma(left, right, vdd_load(from + r->hi + at, from + r->lo + at)));
        }
    }
}

/* to = a + b, for records with one shift. `to` may be a. */
INLINE void add_alike(const lf_record *r, double *to, const double *a, const double *b)
{
    double n_obs = a[LF_N_OBS] + b[LF_N_OBS];
    copy_doubles(to, a, r->hi);
    to[LF_N_OBS] = n_obs;
    for (int k = 0; k < r->n_columns; k += LANES)
        for (int d = 0, at = k; d < r->n_diagonals; d++, at += r->pitch)
            vdd_store(to + r->hi + at, to + r->lo + at,
                      vdd_add(vdd_load(a + r->hi + at, a + r->lo + at),
                              vdd_load(b + r->hi + at, b + r->lo + at)));
}

/* to = a + b, about the heavier of their shifts. `to` may be a. */
FUNCTION void add_records(const lf_record *r, double *to, const double *a, const double *b,
                          double *scratch)
{
    if (b[LF_ANCHOR_WEIGHT] > a[LF_ANCHOR_WEIGHT]) {
        const double *lighter = a;
        a = b;
        b = lighter;
    }
    double *moved = scratch + 8 * r->pitch;
    copy_doubles(moved, b, r->minimum);
    reanchor(r, moved, a + r->shift_hi, a[LF_ANCHOR_WEIGHT], scratch);
    add_alike(r, to, a, moved);
}
