"""k-means: found on cheap estimates, and reported in float64."""
