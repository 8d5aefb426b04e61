"""Dates and durations: their units, zones and periods."""
