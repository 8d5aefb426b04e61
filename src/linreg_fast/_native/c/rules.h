/* The numerical rules that C, Cython and Python all follow. */
#pragma once

/* Sums of squares keep their 32 digits only this far inside the range of float64. */
#define LF_SMALLEST_SQUARES 1e-260
#define LF_LARGEST_SQUARES 1e280

/* A row whose leverage is within this of 1 is fitted exactly, whatever its y. Its residual is
 * rounding error, and says nothing of its variance. */
#define LF_MIN_SLACK 1e-10

/* The exact kernel sums a column about zero while its squared mean is at most this many
 * variances. Centring then cancels 5 of the 106 bits. */
#define LF_MAX_SQUARED_MEAN 31

/* When a column is aliased; docs/accuracy.md has the formula. A residual counts as nothing if the
 * sums cannot resolve it, or if it is both within the rounding of the columns' dtypes and
 * negligible beside their spread. */
#define LF_UNRESOLVED 1e-13       /* a share of the spread */
#define LF_ROUNDINGS 8            /* units of roundoff */
#define LF_SPREAD_OF_ROUNDING 2   /* a spread of so many roundings is negligible as a whole */
#define LF_CANCELLED 1e-29        /* a share of a sum of squares that cancellation may leave */

static inline double lf_negligible_share(double roundoff)
{
    return roundoff > 0x1p-53 ? 1e-3 : 1e-9;
}

/* A coefficient that moves a column by less than this share of its size is no part of it. */
#define LF_INVOLVED 1e-8

/* A new row has levels that the fitted rows lacked, if it misses the combination that an aliased
 * column of a category is by more than this share of that column's size. */
#define LF_LEVEL_TOLERANCE 1e-11

/* What a column of a formula is a product of. */
enum { LF_NUMBERS, LF_LEVELS, LF_LEVELS_AND_NUMBERS };
