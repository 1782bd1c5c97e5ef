"""Seconds of one core. They choose between methods, and how many threads to wake."""

BLAS_SECONDS = 25e-12  # a multiply-add in float32, on a usual processor
MEMORY_SECONDS = 0.3e-9  # a value read or written

# These are weighed against each other, so all are from one processor, a Zen 5.
PRODUCT_SECONDS = 10e-12  # a multiply-add in float32
COMPARING_SECONDS = 0.15e-9  # a pair's bounds, from its product
TILE_SECONDS = 0.6e-9  # a product's way from BLAS through memory
FETCHING_SECONDS = 80e-9  # a pair of rows from anywhere in memory, before their values
SUMMING_SECONDS = 0.15e-9  # a column, in the distance of two dense rows
MERGING_SECONDS = 4e-9  # a non-zero, in the distance of two sparse rows
