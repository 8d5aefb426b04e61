"""Algebra on sums. Nothing here sees a row."""
