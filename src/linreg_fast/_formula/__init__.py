"""Text to terms, and terms to columns. Nothing here knows where the rows are stored."""
