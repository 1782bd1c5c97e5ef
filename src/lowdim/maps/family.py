"""What a family of maps must supply, and what it gets for that."""

import abc
from typing import Any, ClassVar

import numpy as np

from lowdim.bounds.bound import Bound
from lowdim.errors import InputError
from lowdim.maps import tiles
from lowdim.maps.spec import Spec
from lowdim.rows.points import Array, Csr
from lowdim.runtime.threads import Workers


class Family(abc.ABC):
    """A family supplies its entries; products then run tile by tile, unless it has faster ones.

    Products overwrite `out`, whose rows are contiguous and whose dtype is the one to compute in.
    `offset` is the map's column for the input's first. Inputs are valid but may hold NaN, which
    must reach the output. Kernels are imported inside methods, as planning must not load Numba.
    """

    name: ClassVar[str]
    bound: ClassVar[Bound | None] = None
    has_free_columns: ClassVar[bool] = False  # any column can be drawn without the others
    needs_sorted_rows: ClassVar[bool] = True  # of `apply_sparse`

    def complete(self, spec: Spec) -> Spec:
        """Fill in this family's defaults, and refuse what it cannot draw."""
        if spec.sparsity is not None:
            raise InputError(f"the {self.name} family takes no sparsity")
        return spec

    def default_scale(self, k: int) -> float:
        return float(1 / np.sqrt(k))

    @abc.abstractmethod
    def entries(self, spec: Spec, dtype: np.dtype[Any], workers: Workers) -> tiles.Entries:
        """Return the source of this map's unscaled entries for the length of one call."""

    def apply_dense(self, spec: Spec, x: Array, offset: int, out: Array, workers: Workers) -> None:
        tiles.apply_dense(spec, self.entries(spec, out.dtype, workers), x, offset, out, workers)

    def apply_sparse(self, spec: Spec, x: Csr, offset: int, out: Array, workers: Workers) -> None:
        tiles.apply_sparse(spec, self.entries(spec, out.dtype, workers), x, offset, out, workers)

    def adjoint(self, spec: Spec, y: Array, offset: int, out: Array, workers: Workers) -> None:
        tiles.adjoint(spec, self.entries(spec, out.dtype, workers), y, offset, out, workers)

    def fill_matrix(self, spec: Spec, out: Array, workers: Workers) -> None:
        tiles.fill_matrix(spec, self.entries(spec, out.dtype, workers), out, workers)
