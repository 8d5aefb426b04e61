"""Formulas: text to terms (``parsing``), and chunks to batches (``planning``, ``design``)."""
