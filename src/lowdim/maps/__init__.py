"""Random maps as small values: a file for each family, and the machinery they share."""
