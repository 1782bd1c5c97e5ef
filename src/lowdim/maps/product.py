"""One multiplication by a block of a map's columns, or by its transpose, on the CPU."""

from typing import Any, NamedTuple

import numpy as np

from lowdim.errors import OutputOverflowError
from lowdim.maps.families import FAMILIES
from lowdim.maps.spec import Spec
from lowdim.rows.points import FLOAT32, Array, Place, Points, require_finite
from lowdim.runtime.blocks import row_blocks
from lowdim.runtime.costs import MEMORY_SECONDS
from lowdim.runtime.threads import Workers

_ABOVE_ANY_ENTRY = 2.0**32


class Product(NamedTuple):
    spec: Spec
    offset: int
    width: int
    adjoint: bool
    workers: Workers = Workers()

    @property
    def columns(self) -> slice:
        return slice(self.offset, self.offset + self.width)

    @property
    def outer(self) -> int:
        """The width of the result."""
        return self.width if self.adjoint else self.spec.k

    def fill(self, x: Points, out: Array) -> None:
        spec, family = self.spec, FAMILIES[self.spec.family]
        if isinstance(x, np.ndarray):
            multiply = family.adjoint if self.adjoint else family.apply_dense
            multiply(spec, x, self.offset, out, self.workers)
        elif self.adjoint:
            for part in row_blocks(len(out), spec.k, 1 << 24):
                self.fill(x[part].toarray(), out[part])
        else:
            family.apply_sparse(spec, x, self.offset, out, self.workers)

    def require_finite(self, x: Points, result: Array, place: Place) -> None:
        """NaN and infinity reach the result, which is usually the cheaper of the two to search."""

        def check(rows: slice) -> None:
            finite = np.isfinite(result[rows])
            if np.count_nonzero(finite) < finite.size:  # quicker than all() on short rows
                self.explain_non_finite(x, result.dtype, place)

        if result.size <= 1 << 18:
            check(slice(None))
        elif (
            isinstance(x, np.ndarray)
            or x.nnz >= result.size
            or not self._surely_finite(x.data, result.dtype)
        ):
            seconds = result.size * MEMORY_SECONDS
            self.workers.silent().each(check, row_blocks(*result.shape), seconds)

    def _surely_finite(self, values: Array, dtype: np.dtype[Any]) -> bool:
        """Whether even the largest entries, all with one sign, could not make these overflow."""
        largest = max(-float(values.min(initial=0)), float(values.max(initial=0)))
        reach = largest * len(values) * max(1, self.spec.scale) * _ABOVE_ANY_ENTRY
        return reach < float(np.finfo(dtype).max)  # NaN fails too

    def explain_non_finite(self, x: Points, dtype: np.dtype[Any], place: Place) -> None:
        """Raise the error that says why the result was not finite."""
        require_finite(x, place)
        way_out = "convert it to float64" if dtype == FLOAT32 else "scale it down"
        raise OutputOverflowError(f"the sums of {place.name} overflow {dtype}; {way_out}")
