/* What Cython sees of the native code: plain structs and one table of functions
 * per instruction set. Nothing here allocates, locks or calls Python. */
#ifndef LF_API_H
#define LF_API_H

#include <stddef.h>
#include <stdint.h>

#include "records/record.h"
#include "records/series.h"
#include "rules.h"

/* The most rows in a block. Every kernel's block height divides this, so work that is cut at its
 * multiples is cut between blocks. reading/block.h says what the height trades. */
#define LF_BLOCK_ROWS 256

/* Products between two chances to stop, some tens of milliseconds. Fewer answer Ctrl-C sooner,
 * but take the GIL more often. */
#define LF_PRODUCTS_PER_POLL ((int64_t)1 << 28)

/* The most slopes that an absorbed level may have. */
#define LF_MAX_SLOPES 7

/* A double-double: the unevaluated sum of two float64, about 32 digits. */
typedef struct {
    double hi, lo;
} lf_dd;

/* The types from LF_INT64 on hold more digits than one float64. */
typedef enum {
    LF_FLOAT64, LF_FLOAT32, LF_FLOAT16, LF_BOOL,
    LF_INT8, LF_INT16, LF_INT32, LF_UINT8, LF_UINT16, LF_UINT32,
    LF_INT64, LF_UINT64, LF_LONG_DOUBLE, LF_TIME
} lf_type;

typedef struct {
    const char *data;
    ptrdiff_t stride;
    const char *mask; /* a non-zero byte marks a missing value; may be NULL */
    ptrdiff_t mask_stride;
    lf_type type;
    int size;    /* bytes per value */
    int swapped; /* stored in the other byte order */
    int run;     /* columns, from this one on, that lie side by side in each row */
    lf_dd tick;  /* for LF_TIME, the seconds in one unit */
} lf_column;

/* Features that are mostly zero, given as entries: in each row, a few features with their values.
 * A formula's term gives a row at most one entry. A sparse matrix gives it any number.
 *
 * A feature that has a column in the table is spread over it, so any pass can read any table. A
 * narrow table has columns for only some features, and its passes take the others by code. */
typedef struct {
    /* For each term, the rows' features (int32, negative for none) and then their values. For a
     * sparse matrix, where each row starts in `features` and `values`, and where it stops. NULL if
     * the table has no entries. */
    const lf_column *columns;
    int n_terms; /* 0 for a sparse matrix */
    /* Terms of dummies may share one column instead: the row's cell, from -1 on. This then has each
     * cell's feature of each of the `most` terms. With `by_cell`, the cell is the only entry. */
    const int32_t *of_cell;
    int by_cell;
    lf_column features, values;
    int most;                  /* entries in one row */
    int valued;                /* not all values are 1 */
    int valued_by_code;        /* nor are those of the entries that have no column */
    int any_spread;            /* some entries have a column */
    const uint8_t *spreads;    /* for each term, whether some of its entries have one */
    int n_features;            /* with a column or without */
    const int32_t *column_of;  /* for each feature; -1 if it has none. For no feature, it is -2. */
    const int32_t *feature_of; /* for each column of a narrow table; NULL in any other */
} lf_entries;

/* The last features of a table may be residuals: a constant plus the other columns times their
 * factors. In the table they are zeros. */
typedef struct {
    int count, first;
    const double *factors; /* a row of n_features + n_targets for each */
    const double *constant;
    const double *bias; /* at least three times any partial sum; see exact_step() */
} lf_residuals;

/* Features, then targets, then the weights if there are any. */
typedef struct {
    const lf_column *columns;
    const lf_column *absent; /* NULL, or a byte per row: 0, or a number that says which value
                              * outside the table, such as a label, is missing */
    const lf_column *levels; /* NULL, or an int32 per row for each effect; negative for none */
    /* The last effects may be slopes. Their variables then follow in `levels`, and multiply
     * whatever their levels add to a row or take from it. */
    int n_effects, n_slopes;
    int multiplier; /* unless 0, the levels' totals are of the rows times this column */
    int lacks_levels; /* some rows have none, of any effect, and are to be dropped */
    const double *offsets; /* NULL, or for each level what is subtracted from the columns */
    ptrdiff_t offsets_pitch, offsets_low; /* from one level to the next, and to the low parts */
    int64_t n_rows;
    int n_features, n_targets;
    int weighted;
    int frequency; /* weights are counts, and must be whole */
    int drop;      /* leave out rows with a missing value; if 0, such a row is an error */
    lf_entries entries;
    lf_residuals residuals;
} lf_table;

typedef struct {
    double n_obs;      /* rows of positive weight, or the sum of frequency weights */
    int64_t n_dropped; /* rows with a missing value */
    int64_t n_lost;    /* those among them that lacked only some of their targets */
    double log_weight; /* sum of log w */
} lf_counts;

/* Threads may share the products of a wide table instead of its rows. Each then has the strips of
 * columns whose number is its own, modulo their count. Zeros stand for all the columns. */
typedef struct {
    int number, count;
} lf_share;

/* Centred sums of n_columns = n_features + n_targets columns.
 *
 * A mean is origin + offset: three float64, so that the difference of two means
 * keeps 32 digits however far from zero they lie.
 *
 * `hi` and `lo` have n_features + 1 rows of n_columns. Row i < n_features holds
 * sum w (x_i - mean_i)(z_j - mean_j) for j >= i. The last row holds each
 * target's own sum of squares, in that target's column. */
typedef struct {
    int n_features, n_columns;
    lf_counts counts;
    lf_dd weight;
    double *origin, *offset_hi, *offset_lo, *minimum, *maximum;
    double *rounded; /* sums of squares taken in float64: the scale of the rounding errors */
    double *hi, *lo;
    /* The dropped rows by the first value that each lacks: a count for each column, one for the
     * weights, and one for each of the 255 causes of `absent`. May be NULL. */
    int64_t *missing;
    lf_share share;
} lf_sums;

/* Vectors of slopes to try on some sums. Double-double arrays have their low parts after all the
 * high ones. An output that is not wanted is NULL. */
typedef struct {
    int fit_intercept;
    int count;
    int first_column;     /* of the first vector's y, which the others' follow; -1 if y is zero */
    const double *means;  /* of all the columns */
    double *coef;         /* `count` rows of n_features */
    int n_steps;          /* at most, of refinement from zero, which then fills `coef`, */
    const double *whiten; /* by this lower triangle, whose square is about the inverse of X'X */
    double *gradient;     /* X'(y - X coef), laid out as `coef` is */
    double *intercept;
    double *squares; /* ssr, the centred total less that, the uncentred total less that */
} lf_slopes;

/* A call starts at a multiple of so many vectors, and has this much scratch for each feature. */
#define LF_SLOPES 8
#define LF_SLOPES_SCRATCH (5 * LF_SLOPES)

/* y = intercept + x . coef for each target. `coef` is n_targets rows of n_features. */
typedef struct {
    int n_targets;
    const double *coef_hi, *coef_lo, *intercept_hi, *intercept_lo;
    const lf_dd *effects; /* if not NULL, what each of the table's levels adds to the intercepts */
    int only_summed;      /* its residuals go into sums, for which 13 digits will do */
} lf_model;

/* `beyond` counts the rows outside [lower, upper]: for each feature, and last in any feature. */
typedef struct {
    const double *lower, *upper;
    double *beyond;
} lf_range;

/* z = matrix (x - mean) + centre. The matrix is lower triangular, in rows of n_features. */
typedef struct {
    const double *matrix, *mean_hi, *mean_lo, *centre;
    double constant;             /* the intercept's column in these coordinates */
    const double *level_weights; /* total weight of each absorbed level; may be NULL */
} lf_whitening;

/* Where the sums of each row's label are; see labelled.pyx. */
typedef struct {
    const int32_t *codes; /* from the first row of the call on; negative for none */
    double *sums;         /* `width` values for each label */
    ptrdiff_t width;
    int32_t n_earlier;    /* the labels that earlier rows may have had go to `spare`, */
    double *spare;        /* at their number plus `shift` */
    ptrdiff_t shift;
    double *unused;       /* takes the rows of no label */
} lf_labels;

/* What robust errors need. A row's score is its weighted residual times (constant, z).
 *
 * The result has n_obs, the count of the rows marked `alone`, and each target's ssr. If `by_row`,
 * it then has the scores' (n_features + 1)^2 products for each target.
 *
 * A cluster's sums are its scores in (1, x - mean), padded, for each target. Its size follows the
 * last target's. With `products`, the upper triangle of its products of w (1, z) comes after. */
typedef struct {
    int by_row, products;
    const double *scale; /* for each target, a residual variance that the products are divided by */
    int leverage_power;  /* divides squared scores by (1 - leverage) to this power: 0, 1 or 2 */
    const uint8_t *alone; /* NULL, or marks the only rows that count, each as its own cluster */
    /* A row adds its weight times `unit_size` to its cluster's size, and given `inverse` at least
     * its leverage too. A narrow table's is looked up there. For another, `bounds` may give factors
     * of the centred features' squares that add up to more, which saves whitening the rows. */
    double unit_size;
    const double *inverse, *bounds;
    /* NULL, or coefficients of (1, x) for each cluster, whose fitted values then take the place of
     * the residuals. That multiplies them by the cluster's own X'X. */
    const double *steps;
    ptrdiff_t steps_stride;
    /* NULL, unless a narrow table's rows still hold their effects. Each level then has two padded
     * rows: what it takes from (1, x), and `inverse` times that, led by their product. */
    const double *levels;
} lf_scores;

/* Rows that are looked up in an array of this size stay in cache, and need no fetching. */
#define LF_CACHED_BYTES (384 << 10)

/* Rows whose outer products are summed in registers. More would no longer stay in cache. */
#define LF_OUTER_ROWS 32

/* Rows of double-doubles, `pitch` apart. Their low parts are `low` places on. */
typedef struct {
    double *values;
    ptrdiff_t pitch, low;
} lf_rows;

/* The occupied cells of several absorbed effects; see per_row/cells.h. */
typedef struct {
    int64_t n_cells, n_anchor;
    int64_t n_levels; /* of all the other effects, which are numbered in one sequence */
    int n_others;
    ptrdiff_t pitch;
    const int64_t *starts; /* each anchor level's first cell, and then n_cells */
    /* Each cell's level of each other effect, as int32; if `weighted`, then the two parts of its
     * weight. Each of these columns is contiguous. If there are slopes, each counts as an effect,
     * and then come the two parts of a multiplier for each other effect and for each of the
     * anchor's `n_own`. It has a stride of 0 unless it is a slope's. */
    const lf_column *columns;
    const int64_t *firsts; /* where each other effect's levels start in the sequence */
    int weighted;
    lf_rows anchor_weights; /* those of the anchor's slopes follow its own, as in all its arrays */
    int has_slopes, n_own;
} lf_cells;

/* The settings that the fits of all groups or windows share. */
typedef struct {
    int n_features, fit_intercept;
    int n_targets; /* in a record */
    int fading; /* weights decay, so each record is followed by a second; see fading.h */
    double min_nobs;
    const double *roundoff; /* the unit roundoff of each feature's dtype */
    const uint8_t *kinds;   /* of each feature: LF_NUMBERS, LF_LEVELS or LF_LEVELS_AND_NUMBERS */
    double alpha;           /* of ridge; 0 for least squares */
} lf_small_fit;

/* The results of those fits: a row for each, for one target after the other. */
typedef struct {
    int64_t n_rows;
    double *params, *bse, *rsquared;
    int64_t *n_obs;
    double *forecast, *df_resid; /* may be NULL */
    int *too_small; /* starts at -1; set to a column whose squares underflow in some fit */
} lf_estimates;

/* How the probe of a group's aliased columns is mixed; `Probing` in aliasing.py explains it. */
typedef struct {
    const double *share, *roundoff, *mixture; /* for each feature */
    double least;
} lf_probing;

/* Rows to be predicted by their groups' models, which records/group_models.h describes. */
typedef struct {
    const double *models;
    int n_targets, n_bundles, n_shared;
    const int32_t *codes; /* each row's group; negative for none */
    double *out;          /* n_targets values for each row */
} lf_group_models;

/* The flags of a position in an lf_series. */
enum {
    LF_NEW_GROUP = 1,
    LF_WARMING = 2, /* the window does not have all its rows yet */
    LF_TIED = 4,    /* the row has the time of the one before it */
    LF_HELD = 8     /* keep this window: the tied rows that follow are forecast from it */
};

/* Rows for windows. A position is a row's index once the rows are sorted by group. */
typedef struct {
    const double *hi, *lo; /* as `read` gives them; `lo` may be NULL */
    int n_columns, weighted, frequency;
    int timed; /* rows have times, and so may be tied */
    int64_t n_positions;
    int64_t n_history;    /* the first rows, which have no output */
    const int64_t *order; /* the row at each position; NULL without groups */
    const int32_t *codes; /* for each position: its group, */
    const uint8_t *flags; /* its flags, */
    const int64_t *first; /* where its sliding window starts, */
    const double *decay;  /* or what earlier weights shrink by; may be NULL */
} lf_series;

/* The sums of the entries that have no column, which are taken about zero.
 *
 * For each of the p features the result has `pitch` sums of w v (1, columns - shift). From `cells`
 * on it has the p x p products of the entries, then each feature's count, and then that of the
 * rows. The low parts of all these are `low` places on. Last comes each feature's range, as its
 * greatest value and the greatest of its negatives. If all entries are 1, their squares, counts and
 * ranges are not summed. */
typedef struct {
    const double *shift; /* of each column */
    ptrdiff_t pitch, cells, low;
    ptrdiff_t by_cell; /* where a table that goes by cell has its totals, which are all it sums */
} lf_entry_sums;

/* Asked now and then whether to give up. */
typedef struct {
    int (*should_stop)(void *context);
    void *context;
} lf_poll;

/* Passes return LF_OK, or the first row of the block that holds a bad value. */
#define LF_OK ((int64_t)-1)

typedef struct {
    const char *name;

    /* Rows to sums. `work` has gram_bytes() bytes and carries the pass from call to call. */
    size_t (*gram_bytes)(const lf_table *, int exact);
    void (*gram_begin)(void *work, const lf_table *, int exact, const uint8_t *unshifted,
                       lf_sums *out);
    int64_t (*gram_add)(void *work, const lf_table *, int64_t start, int64_t stop);
    void (*gram_end)(void *work);

    /* Rows to values per row. `work` has rows_bytes() bytes. */
    size_t (*rows_bytes)(const lf_table *);
    int64_t (*read)(void *work, const lf_table *, int64_t start, int64_t stop, double *hi,
                    double *lo, double *peak);
    int64_t (*predict)(void *work, const lf_table *, int64_t start, int64_t stop,
                       const lf_model *, const lf_range *, double *out);
    int64_t (*project)(void *work, const lf_table *, int64_t start, int64_t stop,
                       const lf_model *, const lf_whitening *, const double *inverse, double *out,
                       ptrdiff_t pitch);
    int64_t (*add_to_levels)(void *work, const lf_table *, int64_t start, int64_t stop,
                             const lf_labels *, double *range);
    size_t (*scores_bytes)(const lf_table *, int by_row);
    int64_t (*add_scores)(void *work, const lf_table *, int64_t start, int64_t stop,
                          const lf_model *, const lf_whitening *, const lf_scores *,
                          const lf_labels *, double *result);

    /* Labels and absorbed effects. */
    int64_t (*row_weights)(void *work, const lf_table *, int64_t start, int64_t stop, double *out);
    void (*level_means)(const double *totals, int n_columns, int64_t count, double *hi, double *lo);
    void (*add_outer_rows)(void *work, int n_features, lf_rows left, lf_rows right, lf_rows weights,
                           const double *origin, int64_t start, int64_t stop, double *out);
    void (*sweep_cells)(const lf_cells *, int64_t start, int64_t stop, lf_rows means,
                        const double *values, lf_rows anchor, double *out);

    /* Groups and windows: records/groups.h and records/windows.h. */
    size_t (*groups_bytes)(const lf_table *, int n_shared);
    int64_t (*add_to_groups)(void *work, const lf_table *, int n_shared, int64_t start,
                             int64_t stop, const lf_labels *, double *peak);
    void (*merge_groups)(const lf_record *, int n_levels, double *into, const double *other,
                         double *scratch);
    size_t (*solve_groups_bytes)(const lf_small_fit *);
    void (*solve_groups)(void *work, const lf_small_fit *, const double *records, int n_bundles,
                         const int64_t *order, int64_t start, int64_t stop, const lf_estimates *);
    size_t (*roll_bytes)(const lf_small_fit *, int64_t n_rows, int64_t longest);
    void (*slide)(void *work, const lf_small_fit *, const lf_series *, int target, int64_t lead,
                  int64_t start, int64_t stop, int64_t longest, const lf_estimates *, lf_poll);
    void (*expand)(void *work, const lf_small_fit *, const lf_series *, int target, int64_t start,
                   int64_t stop, double *running, double *carried, int carries, const lf_estimates *);

    /* Algebra on sums. A merge's `scratch` holds 4 n_columns values. */
    void (*merge)(lf_sums *into, const lf_sums *other, double *scratch);
    void (*try_slopes)(double *scratch, const lf_sums *, const lf_slopes *, int start, int stop);
    void (*dd_axpy)(int n, lf_dd a, const double *x_hi, const double *x_lo, double *y_hi,
                    double *y_lo);
    lf_dd (*dd_dot)(int n, const double *x_hi, const double *x_lo, const double *y_hi,
                    const double *y_lo);

    /* Passes over a narrow table. `work` has rows_bytes() bytes. */
    int64_t (*add_entries)(void *work, const lf_table *, int64_t start, int64_t stop,
                           const lf_entry_sums *, double *result);
    int64_t (*sparse_rows)(void *work, const lf_table *, int64_t start, int64_t stop,
                           const lf_whitening *, int64_t *starts, int64_t *places, double *values);

    /* Predictions by group: records/group_models.h. */
    void (*model_groups)(void *work, const lf_small_fit *, const double *records, int n_bundles,
                         int64_t start, int64_t stop, const lf_probing *, double *out);
    int64_t (*predict_by_group)(void *work, const lf_table *, int64_t start, int64_t stop,
                                const lf_group_models *, double *values, double *peak);
    size_t (*group_scores_bytes)(const lf_table *);
    int64_t (*score_by_group)(void *work, const lf_table *, int64_t start, int64_t stop,
                              const lf_group_scores *, const lf_labels *, double *check);
} lf_kernel;

/* The kernels this CPU can run, fastest first; NULL past the last. */
const lf_kernel *lf_available_kernel(int index);
extern int lf_cpu_is_intel; /* set by that function */

/* The tests define LF_SIMDE, which translates an instruction set to portable C. */
#if defined(__x86_64__) || defined(_M_X64) || defined(LF_SIMDE)
#define LF_BUILD_X86 1
#endif
#if defined(__aarch64__) || defined(_M_ARM64) || defined(LF_SIMDE)
#define LF_BUILD_NEON 1
#endif

#endif
