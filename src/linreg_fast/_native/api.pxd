# Declarations from c/api.h, the headers that it includes, and c/arithmetic/dd.h. See those.
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, int64_t, uint8_t


cdef extern from "api.h" nogil:
    const int LF_BLOCK_ROWS, LF_CACHED_BYTES, LF_MAX_SLOPES, LF_OUTER_ROWS
    const int64_t LF_PRODUCTS_PER_POLL

    ctypedef struct lf_dd:
        double hi
        double lo

    ctypedef enum lf_type:
        LF_FLOAT64, LF_FLOAT32, LF_FLOAT16, LF_BOOL
        LF_INT8, LF_INT16, LF_INT32, LF_UINT8, LF_UINT16, LF_UINT32
        LF_INT64, LF_UINT64, LF_LONG_DOUBLE, LF_TIME

    ctypedef struct lf_column:
        const char *data
        ptrdiff_t stride
        const char *mask
        ptrdiff_t mask_stride
        lf_type type
        int size
        int swapped
        int run
        lf_dd tick

    ctypedef struct lf_entries:
        const lf_column *columns
        int n_terms
        const int32_t *of_cell
        bint by_cell
        lf_column features
        lf_column values
        int most
        bint valued
        bint valued_by_code
        bint any_spread
        const uint8_t *spreads
        int n_features
        const int32_t *column_of
        const int32_t *feature_of

    ctypedef struct lf_residuals:
        int count, first
        const double *factors
        const double *constant
        const double *bias

    ctypedef struct lf_table:
        const lf_column *columns
        const lf_column *absent
        const lf_column *levels
        int n_effects, n_slopes, multiplier
        bint lacks_levels
        const double *offsets
        ptrdiff_t offsets_pitch, offsets_low
        int64_t n_rows
        int n_features
        int n_targets
        bint weighted
        bint frequency
        bint drop
        lf_entries entries
        lf_residuals residuals

    ctypedef struct lf_counts:
        double n_obs
        int64_t n_dropped
        int64_t n_lost
        double log_weight

    ctypedef struct lf_share:
        int number, count

    ctypedef struct lf_sums:
        int n_features
        int n_columns
        lf_counts counts
        lf_dd weight
        double *origin
        double *offset_hi
        double *offset_lo
        double *minimum
        double *maximum
        double *rounded
        double *hi
        double *lo
        int64_t *missing
        lf_share share

    enum:
        LF_QUIET_WIDTH
        LF_SLOPES
        LF_SLOPES_SCRATCH

    ctypedef struct lf_slopes:
        bint fit_intercept
        int count, first_column, n_steps
        const double *means
        const double *whiten
        double *coef
        double *gradient
        double *intercept
        double *squares

    ctypedef struct lf_model:
        int n_targets
        const double *coef_hi
        const double *coef_lo
        const double *intercept_hi
        const double *intercept_lo
        const lf_dd *effects
        bint only_summed

    ctypedef struct lf_range:
        const double *lower
        const double *upper
        double *beyond

    ctypedef struct lf_whitening:
        const double *matrix
        const double *mean_hi
        const double *mean_lo
        const double *centre
        double constant
        const double *level_weights

    ctypedef struct lf_labels:
        const int32_t *codes
        double *sums
        ptrdiff_t width
        int32_t n_earlier
        double *spare
        ptrdiff_t shift
        double *unused

    ctypedef struct lf_scores:
        bint by_row, products
        const double *scale
        int leverage_power
        const uint8_t *alone
        double unit_size
        const double *inverse
        const double *bounds
        const double *steps
        ptrdiff_t steps_stride
        const double *levels

    ctypedef struct lf_rows:
        double *values
        ptrdiff_t pitch, low

    enum:
        LF_N_OBS, LF_N_DROPPED, LF_LOG_WEIGHT, LF_NEW_GROUP, LF_WARMING, LF_TIED, LF_HELD
        LF_SHIFT_WEIGHT, LF_NUMBERS, LF_LEVELS, LF_LEVELS_AND_NUMBERS

    const double LF_SMALLEST_SQUARES, LF_LARGEST_SQUARES, LF_MIN_SLACK, LF_MAX_SQUARED_MEAN
    const double LF_UNRESOLVED, LF_ROUNDINGS, LF_SPREAD_OF_ROUNDING, LF_CANCELLED
    const double LF_INVOLVED, LF_LEVEL_TOLERANCE
    double lf_negligible_share(double roundoff)

    ctypedef struct lf_record:
        int n_features, n_columns
        int pitch
        int shift_hi
        int shift_lo
        int hi
        int lo
        int minimum
        int maximum
        int size

    int lf_padded(int count)
    lf_record lf_record_of(int n_features, int n_targets)
    int lf_group_size(const lf_record *, int n_levels)
    int lf_record_index(const lf_record *, int i, int j)

    ctypedef struct lf_cells:
        int64_t n_cells, n_anchor, n_levels
        int n_others
        ptrdiff_t pitch
        const int64_t *starts
        const lf_column *columns
        const int64_t *firsts
        bint weighted
        lf_rows anchor_weights
        bint has_slopes
        int n_own

    ctypedef struct lf_small_fit:
        int n_features
        bint fit_intercept
        int n_targets
        bint fading
        double min_nobs
        const double *roundoff
        const uint8_t *kinds
        double alpha

    ctypedef struct lf_estimates:
        int64_t n_rows
        double *params
        double *bse
        double *rsquared
        int64_t *n_obs
        double *forecast
        double *df_resid
        int *too_small

    ctypedef struct lf_probing:
        const double *share
        const double *roundoff
        const double *mixture
        double least

    ctypedef struct lf_group_scores:
        int adds, n_sets, n_shared, leverage_power
        Py_ssize_t size
        const double *models
        const int32_t *groups
        const double *sigma
        const int64_t *lags

    ctypedef struct lf_group_models:
        const double *models
        int n_targets, n_bundles, n_shared
        const int32_t *codes
        double *out

    ctypedef struct lf_series:
        const double *hi
        const double *lo
        int n_columns
        bint weighted
        bint frequency
        bint timed
        int64_t n_positions
        int64_t n_history
        const int64_t *order
        const int32_t *codes
        const uint8_t *flags
        const int64_t *first
        const double *decay

    ctypedef struct lf_entry_sums:
        const double *shift
        ptrdiff_t pitch, cells, low, by_cell

    ctypedef struct lf_poll:
        int (*should_stop)(void *) noexcept nogil
        void *context

    const int64_t LF_OK

    # Its functions are declared as methods, which compiles to the same calls.
    ctypedef struct lf_kernel:
        const char *name
        size_t gram_bytes(const lf_table *, int) nogil
        void gram_begin(void *, const lf_table *, int, const uint8_t *, lf_sums *) nogil
        int64_t gram_add(void *, const lf_table *, int64_t, int64_t) nogil
        void gram_end(void *) nogil
        size_t rows_bytes(const lf_table *) nogil
        int64_t read(void *, const lf_table *, int64_t, int64_t, double *, double *, double *) nogil
        int64_t predict(
            void *, const lf_table *, int64_t, int64_t, const lf_model *, const lf_range *, double *
        ) nogil
        int64_t project(
            void *, const lf_table *, int64_t, int64_t, const lf_model *, const lf_whitening *,
            const double *, double *, ptrdiff_t,
        ) nogil
        size_t scores_bytes(const lf_table *, int) nogil
        int64_t add_scores(
            void *, const lf_table *, int64_t, int64_t, const lf_model *, const lf_whitening *,
            const lf_scores *, const lf_labels *, double *,
        ) nogil
        int64_t add_to_levels(
            void *, const lf_table *, int64_t, int64_t, const lf_labels *, double *
        ) nogil
        int64_t row_weights(void *, const lf_table *, int64_t, int64_t, double *) nogil
        void level_means(const double *, int, int64_t, double *, double *) nogil
        void add_outer_rows(
            void *, int, lf_rows, lf_rows, lf_rows, const double *, int64_t, int64_t, double *
        ) nogil
        void sweep_cells(
            const lf_cells *, int64_t, int64_t, lf_rows, const double *, lf_rows, double *
        ) nogil
        size_t groups_bytes(const lf_table *, int) nogil
        int64_t add_to_groups(
            void *, const lf_table *, int, int64_t, int64_t, const lf_labels *, double *
        ) nogil
        void merge_groups(const lf_record *, int, double *, const double *, double *) nogil
        size_t solve_groups_bytes(const lf_small_fit *) nogil
        void solve_groups(
            void *, const lf_small_fit *, const double *, int, const int64_t *, int64_t,
            int64_t, const lf_estimates *,
        ) nogil
        void model_groups(
            void *, const lf_small_fit *, const double *, int, int64_t, int64_t,
            const lf_probing *, double *,
        ) nogil
        int64_t predict_by_group(
            void *, const lf_table *, int64_t, int64_t, const lf_group_models *, double *, double *
        ) nogil
        size_t group_scores_bytes(const lf_table *) nogil
        int64_t score_by_group(
            void *, const lf_table *, int64_t, int64_t, const lf_group_scores *, const lf_labels *,
            double *,
        ) nogil
        size_t roll_bytes(const lf_small_fit *, int64_t, int64_t) nogil
        void slide(
            void *, const lf_small_fit *, const lf_series *, int, int64_t, int64_t, int64_t,
            int64_t, const lf_estimates *, lf_poll,
        ) nogil
        void expand(
            void *, const lf_small_fit *, const lf_series *, int, int64_t, int64_t, double *,
            double *, bint, const lf_estimates *,
        ) nogil
        void merge(lf_sums *, const lf_sums *, double *) nogil
        void try_slopes(double *, const lf_sums *, const lf_slopes *, int, int) nogil
        void dd_axpy(int, lf_dd, const double *, const double *, double *, double *) nogil
        lf_dd dd_dot(int, const double *, const double *, const double *, const double *) nogil
        int64_t add_entries(
            void *, const lf_table *, int64_t, int64_t, const lf_entry_sums *, double *
        ) nogil
        int64_t sparse_rows(
            void *, const lf_table *, int64_t, int64_t, const lf_whitening *, int64_t *, int64_t *,
            double *,
        ) nogil

    const lf_kernel *lf_available_kernel(int index)


cdef extern from "portable.h" nogil:
    lf_dd dd_of(double x)
    lf_dd dd_neg(lf_dd a)
    lf_dd dd_sum(double a, double b)
    lf_dd dd_add(lf_dd a, lf_dd b)
    lf_dd dd_sub(lf_dd a, lf_dd b)
    lf_dd dd_mul(lf_dd a, lf_dd b)
    lf_dd dd_div(lf_dd a, lf_dd b)
    lf_dd dd_fma(lf_dd a, lf_dd b, lf_dd c)
