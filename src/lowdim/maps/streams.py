"""The last word of the Philox counter, which keeps the families' bits apart. Fixed for ever."""

RADEMACHER = 0
GAUSSIAN = 1
ORTHOGONAL = 2
ACHLIOPTAS = 3
SPARSE = 4
HADAMARD_SIGNS = 5
HADAMARD_ROWS = 6
