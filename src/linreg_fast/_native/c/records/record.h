/* The layout of a record: the sums of one group or window, for one target.
 *
 * Rows are (1, x, y), less a shift that is one of the rows, and their products
 * are kept in double-double. Entry [d][i] is the product of columns i and
 * i + d, modulo their number: half of these diagonals hold every pair, and a row
 * updates each with whole vectors. The layout is the same for every kernel. */
#pragma once

enum {
    LF_N_OBS,
    LF_N_DROPPED,
    LF_LOG_WEIGHT,
    LF_DISCOUNTED,    /* n_obs with the decay of exponential weighting */
    LF_ANCHOR_WEIGHT, /* of the row that is the shift; 0 while there is none */
    LF_HEADER = 8
};

/* The other fields are offsets in doubles. A window's record ends before `minimum`. */
typedef struct {
    int n_columns, n_diagonals, pitch;
    int shift_hi, shift_lo, hi, lo, minimum, maximum, size;
} lf_record;

static inline lf_record lf_record_of(int n_features)
{
    lf_record r;
    r.n_columns = n_features + 2;
    r.n_diagonals = r.n_columns / 2 + 1;
    r.pitch = (r.n_columns + 7) / 8 * 8;
    r.shift_hi = LF_HEADER;
    r.shift_lo = r.shift_hi + r.pitch;
    r.hi = r.shift_lo + r.pitch;
    r.lo = r.hi + r.n_diagonals * r.pitch;
    r.minimum = r.lo + r.n_diagonals * r.pitch;
    r.maximum = r.minimum + r.pitch;
    r.size = r.maximum + r.pitch;
    return r;
}

/* Where the product of columns i <= j is, from `hi` or `lo`. */
static inline int lf_record_index(const lf_record *r, int i, int j)
{
    int d = j - i;
    return d < r->n_diagonals ? d * r->pitch + i : (r->n_columns - d) * r->pitch + j;
}
