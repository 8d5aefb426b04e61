"""Taking absorbed effects out of the sums."""
