"""The design of a formula, and the passes that settle it."""
