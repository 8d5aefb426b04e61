"""The result of targets that have different gaps, or several axes."""
