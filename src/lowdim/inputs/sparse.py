"""Any SciPy sparse format as a CSR array whose indices a kernel can follow blindly."""

from typing import Any

import numpy as np
from scipy import sparse


def _validated(matrix: Any) -> Any:
    """Rebuild `matrix` around the same buffers and check it. The caller's object is untouched."""
    if matrix.format == "coo":
        return sparse.coo_array((matrix.data, matrix.coords), shape=matrix.shape)
    if matrix.format not in ("csr", "csc", "bsr"):
        return _validated(matrix.tocsr())
    rebuilt = type(matrix)((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape)
    if np.any(rebuilt.indptr[1:] < rebuilt.indptr[:-1]):  # SciPy skips this if the last is 0
        raise ValueError("indptr must not decrease")
    rebuilt.check_format(full_check=True)
    return rebuilt


def as_csr(matrix: Any, name: str) -> Any:
    """Return sorted CSR rows without repeated entries."""
    try:
        matrix = _validated(matrix)  # before converting: SciPy's converters trust the indices
    except ValueError as error:
        raise ValueError(f"{name} is a malformed sparse matrix: {error}") from error
    rows = sparse.csr_array(matrix.reshape((1, -1)) if matrix.ndim == 1 else matrix)
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows
