"""What every layer shares: errors, threads, batches of rows and their sums."""
