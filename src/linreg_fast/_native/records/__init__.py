"""The many small fits of groups and windows."""
