"""Distances between rows, and the pairs that are close. It knows nothing of maps."""
