"""The exact map for k >= d: the points as they are, padded with zeros."""

from typing import Any

import numpy as np
from scipy import sparse

from lowdim.errors import InputError
from lowdim.maps.family import Family
from lowdim.maps.spec import Spec
from lowdim.maps.tiles import Entries, indices
from lowdim.rows.points import Array, Csr
from lowdim.runtime.threads import Workers


class Identity(Family):
    name = "identity"

    def complete(self, spec: Spec) -> Spec:
        if spec.k < spec.d:
            raise InputError(f"an identity map needs k of at least d={spec.d}, got k={spec.k}")
        if spec.scale != 1:
            raise InputError(f"an identity map has scale 1, got {spec.scale}")
        return super().complete(spec)

    def default_scale(self, k: int) -> float:
        return 1.0

    def entries(self, spec: Spec, dtype: np.dtype[Any], workers: Workers) -> Entries:
        return Entries(lambda rows, columns: (indices(rows)[:, None] == columns).astype(dtype), 8)

    def apply_dense(self, spec: Spec, x: Array, offset: int, out: Array, workers: Workers) -> None:
        end = offset + x.shape[1]
        out[:, :offset], out[:, offset:end], out[:, end:] = 0, x, 0

    def apply_sparse(self, spec: Spec, x: Csr, offset: int, out: Array, workers: Workers) -> None:
        out[:] = 0
        entries = x.tocoo()
        out[entries.row, entries.col + offset] = entries.data

    def adjoint(self, spec: Spec, y: Array, offset: int, out: Array, workers: Workers) -> None:
        out[:] = y[:, offset : offset + out.shape[1]]

    @staticmethod
    def keep_sparse(spec: Spec, x: Csr, offset: int, dtype: np.dtype[Any]) -> Csr:
        parts = x.data.astype(dtype), x.indices.astype(np.int64) + offset, x.indptr.copy()
        return sparse.csr_array(parts, shape=(x.shape[0], spec.k))
