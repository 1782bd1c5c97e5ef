"""Nearest neighbours: bound distances from below in a small space, and measure what is left."""
