"""Algebra on sums, in float64 and in double-double."""
