"""Formulas: text to terms (``parsing``, ``syntax``), and chunks to batches (``design``)."""
