"""Tables and columns in memory, each library read through its own API."""
