"""Numbering labels, the labelled pass, and the sums of absorbed effects."""
