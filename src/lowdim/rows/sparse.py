"""Any SciPy sparse format as a CSR array whose indices a kernel can follow blindly."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lowdim.errors import InputError


def _validated(matrix: Any) -> Any:
    """Rebuild `matrix` around the same buffers and check it. The caller's object is untouched."""
    if matrix.format == "coo":
        return sparse.coo_array((matrix.data, matrix.coords), shape=matrix.shape)
    if matrix.format not in ("csr", "csc", "bsr"):
        return _validated(matrix.tocsr())
    rebuilt = type(matrix)((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape)
    if np.any(rebuilt.indptr[1:] < rebuilt.indptr[:-1]):  # SciPy skips this if the last is 0
        raise InputError("indptr must not decrease")
    rebuilt.check_format(full_check=True)
    return rebuilt


def as_csr(matrix: Any, name: str) -> Any:
    """Return sorted CSR rows without repeated entries."""
    try:
        matrix = _validated(matrix)  # before converting: SciPy's converters trust the indices
    except ValueError as error:
        raise InputError(f"{name} is a malformed sparse matrix: {error}") from error
    rows = sparse.csr_array(matrix.reshape((1, -1)) if matrix.ndim == 1 else matrix)
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def squeeze_columns(rows: Any) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the columns that CSR rows use, and each non-zero's position among those."""
    if rows.shape[1] > 8 * rows.nnz:
        used, positions = np.unique(rows.indices, return_inverse=True)
        return used.astype(np.int64), positions
    present = np.zeros(rows.shape[1], bool)  # linear time, where sorting is not
    present[rows.indices] = True
    return np.flatnonzero(present), (present.cumsum() - 1)[rows.indices]
