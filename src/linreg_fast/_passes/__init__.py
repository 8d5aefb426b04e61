"""Passes over the rows: batches in, sums or values per row out."""
