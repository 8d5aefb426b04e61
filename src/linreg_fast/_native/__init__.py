"""The compiled code: Cython owns the memory and checks shapes, and ``c/`` does the arithmetic."""
