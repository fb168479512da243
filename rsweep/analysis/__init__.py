"""Metrics, intervals, verdicts and comparisons, computed from stored outcomes alone."""
