/* The outer products of one group's scores for one target, with Bartlett's weights over their lags.
 *
 * As in series.py, those are the products of the sums of each lags + 1 consecutive scores, over
 * lags + 1. With no lags they are the plain products. It is plain C, as Cython needs it too. */
#pragma once

/* A score has q values, padded to whole quads. What the padding holds has no effect. */
typedef double lf_quad __attribute__((vector_size(32), aligned(8), may_alias));

static inline ptrdiff_t lf_quads(int q) { return (q + 3) / 4; }

/* It starts as zeros. Rows as long as a score follow: a square of the products of the windows that
 * lie within the series; then the last window's sum, a ring of its scores, and the first scores. */
typedef struct __attribute__((may_alias)) {
    int64_t count, lags, oldest, unused;
    lf_quad rows[];
} lf_scored;

/* Add `factor` times the outer products of `count` rows that are `pitch` apart. Only the upper
 * triangle is sure to be filled. */
static inline void lf_add_outer(lf_quad *products, int q, double factor, const double *rows,
                                int64_t count, ptrdiff_t pitch)
{
    for (ptrdiff_t n = lf_quads(q), i = 0; i < q; i += 4)
        for (ptrdiff_t k = i / 4; k < n; k++) {
            lf_quad sums[4] = {{0}};
            for (const double *row = rows; row < rows + count * pitch; row += pitch)
                for (int j = 0; j < 4; j++)
                    sums[j] += row[i + j] * ((const lf_quad *)row)[k];
            for (int j = 0; j < 4; j++)
                products[(i + j) * n + k] += factor * sums[j];
        }
}

/* Append `count` scores, each a row of z times its factor. `sums` has room for as many. */
static inline void lf_add_scores(lf_scored *s, int q, int64_t lags, const double *factors,
                                 const double *z, int64_t count, ptrdiff_t pitch, double *sums)
{
    const int64_t n = lf_quads(q), n_first = s->count < lags ? lags - s->count : 0;
    int64_t oldest = s->oldest;
    for (int64_t k = 0; k < n; k++) {
        lf_quad *last = s->rows + 4 * n * n + k, *ring = last + n, window = *last;
        oldest = s->oldest;
        for (int64_t r = 0; r < count; r++, oldest = oldest < lags ? oldest + 1 : 0) {
            const lf_quad score = factors[r] * ((const lf_quad *)(z + r * pitch))[k];
            ((lf_quad *)sums)[r * n + k] = window += score - ring[oldest * n];
            ring[oldest * n] = score;
            if (r < n_first)
                ring[(lags + 1 + s->count + r) * n] = score;
        }
        *last = window;
    }
    if (count > n_first)
        lf_add_outer(s->rows, q, 1, sums + 4 * n * n_first, count - n_first, 4 * n);
    *s = (lf_scored){s->count + count, lags, oldest, 0};
}

/* Append a later series. Its first scores complete the windows that cross the border. */
static inline void lf_join_scored(lf_scored *s, const lf_scored *later, int q, double *sums)
{
    const int64_t n = lf_quads(q), lags = later->lags, count = s->count + later->count;
    const int64_t square = 4 * n * n, first = square + (lags + 2) * n;
    const double one = 1;
    for (int64_t r = 0; r < lags && r < later->count; r++)
        lf_add_scores(s, q, lags, &one, (double *)(later->rows + first + r * n), 1, 0, sums);
    for (int64_t k = 0; k < square; k++)
        s->rows[k] += later->rows[k];
    if (later->count > lags) {
        for (int64_t k = square; k < first; k++)
            s->rows[k] = later->rows[k];
        *s = (lf_scored){count, lags, later->oldest, 0};
    }
}

/* What a row adds to its label: its scores to a series for each target, or to the sums of a cell,
 * which is a cluster or a time within a group; or its w z z' to a cell's. For each set of targets,
 * a cell's sums are a quad of its count, weight and leverage, and then each target's score. */
enum { LF_TO_SERIES, LF_TO_CELLS, LF_TO_PRODUCTS };

/* Rows to be scored by their groups' models, which have the orthonormal columns (group_models.h).
 * A set is a bundle of `n_shared` targets. */
typedef struct {
    int adds, n_sets, n_shared;
    int leverage_power; /* as in lf_scores; negative if rows of leverage 1 get no stand-in */
    ptrdiff_t size;     /* of a label's sums for one set */
    const double *models;
    const int32_t *groups; /* of each label */
    const double *sigma;   /* for each group and target; NaN if its rows are to be left out */
    const int64_t *lags;   /* likewise */
} lf_group_scores;
