"""Triton kernels. Import on first use: they need the torch extra."""
