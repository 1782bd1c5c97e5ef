"""Entries +sqrt(3), 0 and -sqrt(3) with chances 1/6, 2/3 and 1/6."""

from typing import Any

import numpy as np

from lowdim.bounds.comparison import ComparisonBound
from lowdim.maps import streams
from lowdim.maps.family import Family
from lowdim.maps.spec import Spec
from lowdim.maps.tiles import Entries
from lowdim.rows.points import Array
from lowdim.runtime.threads import Workers

_LEAST_LOOKUP_K = 96  # below this, building tables of 81 costs more than BLAS's whole product


class Achlioptas(Family):
    name = "achlioptas"
    bound = ComparisonBound("entries +sqrt(3), 0, -sqrt(3) with chances 1/6, 2/3, 1/6", order=5)
    has_free_columns = True

    def entries(self, spec: Spec, dtype: np.dtype[Any], workers: Workers) -> Entries:
        from lowdim.kernels.cpu.ternary import ROWS_PER_BLOCK, fill_ternary

        return Entries.drawn(fill_ternary, ROWS_PER_BLOCK, spec.seed, streams.ACHLIOPTAS, dtype, 30)

    def apply_dense(self, spec: Spec, x: Array, offset: int, out: Array, workers: Workers) -> None:
        import lowdim.maps.lookup as lookup
        from lowdim.kernels.cpu.processor import matches_blas_vectors

        if spec.k >= _LEAST_LOOKUP_K and matches_blas_vectors():
            lookup.apply_dense(spec, lookup.TERNARY, x, offset, out, workers)
        else:
            super().apply_dense(spec, x, offset, out, workers)
