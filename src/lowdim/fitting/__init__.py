"""Fitting a linear map to given points, so that all their pairs hold in very few dimensions."""
