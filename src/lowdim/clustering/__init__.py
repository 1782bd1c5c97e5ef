"""k-means: found in a small space, finished and reported in the original one."""
