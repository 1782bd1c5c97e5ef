"""Validation, done once, of everything that callers pass in."""
