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

/* A column is aliased if its residual on the earlier columns is too small for the sums to
 * resolve, or is both within the rounding of the columns' dtypes and negligible beside their
 * spread. Larger limits drop more real columns; smaller ones fit more rounding error.
 * docs/accuracy.md has the formula. */
#define LF_UNRESOLVED 1e-13       /* the least share of the spread that the sums resolve */
#define LF_ROUNDINGS 8            /* units of roundoff that count as within the rounding */
#define LF_SPREAD_OF_ROUNDING 2   /* a spread of so many roundings is negligible as a whole */
#define LF_CANCELLED 1e-29        /* a share of a sum of squares that cancellation may leave */

/* The share of the spread that is negligible: larger for float32 and float16. */
static inline double lf_negligible_share(double roundoff)
{
    return roundoff > 0x1p-53 ? 1e-3 : 1e-9;
}

/* An aliased column is a combination of others. A term of it that is under this share of the
 * column's size is rounding error, and that term's column does not count as involved. */
#define LF_INVOLVED 1e-8

/* An aliased column of a category equals a combination of other columns in the fitted rows. A
 * new row that breaks this equality by more than this share of the column's size has a level
 * that the fit never saw. */
#define LF_LEVEL_TOLERANCE 1e-11

/* The kind of a feature: numeric, an indicator of levels, or an indicator times a number. */
enum { LF_NUMBERS, LF_LEVELS, LF_LEVELS_AND_NUMBERS };

/* LAPACK's blocked routines wake the threads of BLAS, which then spin on the cores of the next pass
 * for a tenth of a second. Up to this many columns, that costs more than they save. */
#define LF_QUIET_WIDTH 800
