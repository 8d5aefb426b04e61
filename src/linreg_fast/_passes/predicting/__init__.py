"""Values per row from a fitted model."""
