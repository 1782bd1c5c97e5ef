"""Compiled code. Nothing outside this package imports Numba or Triton."""
