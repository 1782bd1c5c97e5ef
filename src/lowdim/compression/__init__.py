"""Codes: a few bits of many rotated coordinates, with an interval for every distance."""
