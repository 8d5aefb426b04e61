"""Tables in local files."""
