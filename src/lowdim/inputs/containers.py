"""Frames and tensors: taking their values out, and giving results back in kind.

Their libraries are looked up, never imported: a caller who passes one has loaded it.
"""

import sys
from typing import Any

import numpy as np


def _is(data: Any, module: str, kind: str) -> bool:
    return module in sys.modules and isinstance(data, getattr(sys.modules[module], kind))


def _frame_values(frame: Any, name: str) -> Any:
    for column, dtype in frame.dtypes.items():
        if dtype.kind not in "fiub":
            raise TypeError(
                f"column {column!r} of {name} holds {dtype}, not real numbers; "
                "drop it or make it the index"
            )
    if frame.shape[1] and all(getattr(dtype, "fill_value", None) == 0 for dtype in frame.dtypes):
        return frame.sparse.to_coo()
    if all(isinstance(dtype, np.dtype) for dtype in frame.dtypes):
        return frame.to_numpy(np.result_type(np.bool_, *set(frame.dtypes)))
    return frame.to_numpy(np.float64, na_value=np.nan)


def values_of(data: Any, name: str) -> Any:
    """Return the numbers in a frame; anything else as it is."""
    return _frame_values(data, name) if _is(data, "pandas", "DataFrame") else data


def like(original: Any, values: Any) -> Any:
    """Return `values`, a row for each row of `original`, in the same kind of container."""
    if _is(original, "pandas", "DataFrame"):
        pandas = sys.modules["pandas"]
        if isinstance(values, np.ndarray):
            return pandas.DataFrame(values, index=original.index, copy=False)
        return pandas.DataFrame.sparse.from_spmatrix(values, index=original.index)
    return values
