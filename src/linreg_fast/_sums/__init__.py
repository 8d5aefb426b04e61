"""Rows that are ready to be summed, their sums, and the plain models that come of those."""
