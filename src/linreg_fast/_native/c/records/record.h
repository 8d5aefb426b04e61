/* The layout of a record: the sums of one group or window, for a bundle of targets.
 *
 * The targets of a bundle have the same rows, so X is summed and solved once for all of them.
 * A row is (1, x, y). One of the rows serves as the shift, and is subtracted from the x and y of
 * all. Their products are kept in double-double, by diagonals: entry [d][i] is the product of
 * columns i and (i + d) mod n_columns. Half of the diagonals hold every pair, and a row updates
 * each with whole vectors. Those of two targets mean nothing. The layout is the same for every
 * kernel. */
#pragma once

enum {
    LF_N_OBS,
    LF_N_DROPPED,
    LF_LOG_WEIGHT,
    LF_DISCOUNTED,   /* n_obs with the decay of exponential weighting */
    LF_SHIFT_WEIGHT, /* the weight of the row that is the shift; 0 while there is none */
    LF_HEADER = 8
};

/* `count` doubles, rounded up to whole vectors of the widest kernel. */
static inline int lf_padded(int count) { return (count + 7) / 8 * 8; }

/* From `shift_hi` on, these are offsets in doubles. A window's record ends before `minimum`. */
typedef struct {
    int n_features, n_columns, n_diagonals, pitch;
    int shift_hi, shift_lo, hi, lo, minimum, maximum, size;
} lf_record;

static inline lf_record lf_record_of(int n_features, int n_targets)
{
    lf_record r;
    r.n_features = n_features;
    r.n_columns = 1 + n_features + n_targets;
    r.n_diagonals = r.n_columns / 2 + 1;
    r.pitch = lf_padded(r.n_columns);
    r.shift_hi = LF_HEADER;
    r.shift_lo = r.shift_hi + r.pitch;
    r.hi = r.shift_lo + r.pitch;
    r.lo = r.hi + r.n_diagonals * r.pitch;
    r.minimum = r.lo + r.n_diagonals * r.pitch;
    r.maximum = r.minimum + r.pitch;
    r.size = r.maximum + r.pitch;
    return r;
}

/* The doubles of a group's record with the totals of so many levels after it; see levels.h. */
static inline int lf_group_size(const lf_record *r, int n_levels)
{
    return r->size + 2 * r->pitch * n_levels;
}

/* The doubles of scratch memory that merging two records needs. */
static inline size_t lf_record_scratch(const lf_record *r)
{
    return 8 * (size_t)r->pitch + (size_t)r->size;
}

/* Where the product of columns i <= j is, from `hi` or `lo`. */
static inline int lf_record_index(const lf_record *r, int i, int j)
{
    int d = j - i;
    return d < r->n_diagonals ? d * r->pitch + i : (r->n_columns - d) * r->pitch + j;
}
