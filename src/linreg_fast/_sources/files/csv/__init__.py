"""CSV files: bytes to lines (``text``), to columns (``header``, ``blocks``), to ``values``."""
