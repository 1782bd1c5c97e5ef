"""Serial Numba kernels that release the GIL. Import on first use: Numba loads slowly."""
