"""What every layer uses: errors, threads, labels, times, and columns in memory."""
