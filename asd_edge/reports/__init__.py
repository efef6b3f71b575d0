"""Counts, occupancy and dwell times per interval, from the history in a totals file."""
