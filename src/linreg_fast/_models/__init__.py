"""The entry points. Each reads from top to bottom: open, check, sum, solve, second pass, wrap."""
