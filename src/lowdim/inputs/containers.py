"""Frames and tensors: taking their values out, and giving results back in kind.

Their libraries are looked up, never imported: a caller who passes one has loaded it.
"""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from lowdim.inputs.sources import Source, as_source

OUTPUT_PREFIX = "lowdim"  # where columns need names, projected ones are lowdim0, lowdim1, ...


def _is(data: Any, module: str, kind: str) -> bool:
    return module in sys.modules and isinstance(data, getattr(sys.modules[module], kind))


def _is_frame(data: Any) -> bool:
    return _is(data, "pandas", "DataFrame") or _is(data, "polars", "DataFrame")


def _require_numbers(is_numeric: bool, column: Any, dtype: Any, name: str) -> None:
    if not is_numeric:
        raise TypeError(
            f"column {column!r} of {name} holds {dtype}, not real numbers; "
            "drop it or make it the index"
        )


def _frame_values(frame: Any, name: str) -> Any:
    for column, dtype in frame.dtypes.items():
        _require_numbers(dtype.kind in "fiub", column, dtype, name)
    if frame.shape[1] and all(getattr(dtype, "fill_value", None) == 0 for dtype in frame.dtypes):
        return frame.sparse.to_coo()
    if all(isinstance(dtype, np.dtype) for dtype in frame.dtypes):
        return frame.to_numpy(np.result_type(np.bool_, *set(frame.dtypes)))
    return frame.to_numpy(np.float64, na_value=np.nan)


def is_tensor(data: Any) -> bool:
    return _is(data, "torch", "Tensor")


def check_tensor(tensor: Any, name: str) -> None:
    if tensor.is_complex() or tensor.is_quantized:
        raise TypeError(f"{name} holds {tensor.dtype}; convert it to real numbers first")
    if tensor.layout != sys.modules["torch"].strided:
        raise TypeError(f"{name} is a sparse tensor; pass its to_dense(), or a SciPy sparse matrix")


def tensor_values(tensor: Any) -> Any:
    """View a CPU tensor as an array. ml_dtypes supplies the small floats that NumPy lacks."""
    torch, name = sys.modules["torch"], str(tensor.dtype).removeprefix("torch.")
    if hasattr(np, name):
        return tensor.numpy(force=True)
    import ml_dtypes

    bits = tensor.detach().view(torch.int16 if tensor.element_size() == 2 else torch.int8)
    return bits.numpy(force=True).view(getattr(ml_dtypes, name))


def values_of(data: Any, name: str) -> Any:
    """Return the numbers in a frame, a tensor or a source; anything else as it is."""
    if source := as_source(data):
        return source.whole()
    if _is(data, "sparse", "SparseArray"):  # the kind of block that Dask prefers
        return data.asformat("coo").to_scipy_sparse()
    if _is(data, "polars", "DataFrame"):
        for column, dtype in data.schema.items():
            _require_numbers(
                dtype.is_numeric() or dtype == sys.modules["polars"].Boolean, column, dtype, name
            )
        return data.to_numpy()
    if is_tensor(data):
        check_tensor(data, name)
        small_float = data.is_floating_point() and data.element_size() < 4
        return (data.float() if small_float else data).numpy(force=True)
    return _frame_values(data, name) if _is(data, "pandas", "DataFrame") else data


def index_of(data: Any) -> Any:
    """Return a frame's row labels, or None."""
    return data.index if _is(data, "pandas", "DataFrame") else None


def names_of(data: Any) -> tuple[str, ...] | None:
    """Return a frame's column names, if they are text and tell its columns apart."""
    if source := as_source(data):
        return source.columns
    names = tuple(data.columns) if _is_frame(data) else ()
    usable = names and all(isinstance(name, str) for name in names)
    return names if usable and len(set(names)) == len(names) else None


def positions_of(wanted: Sequence[str], given: Sequence[str], name: str) -> list[int]:
    """Return where each of the `wanted` columns is among those `given`."""
    places = {column: at for at, column in enumerate(given)}
    if missing := [column for column in wanted if column not in places]:
        raise ValueError(
            f"{name} lacks {len(missing):,} of the {len(wanted):,} columns needed, such as "
            + ", ".join(map(repr, missing[:3]))
        )
    return [places[column] for column in wanted]


def in_order(data: Any, wanted: Sequence[str] | None, name: str) -> Any:
    """Return a frame's `wanted` columns, in that order; anything without names as it is."""
    given = None if wanted is None else names_of(data)
    if wanted is None or given is None or given == wanted:
        return data
    order = positions_of(wanted, given, name)
    return data.whole()[:, order] if isinstance(data, Source) else data[list(wanted)]


def like(original: Any, values: Any) -> Any:
    """Return `values`, a row for each row of `original`, in the same kind of container."""
    if isinstance(original, Source):
        return original.like(values)
    if _is(original, "pandas", "DataFrame"):
        pandas = sys.modules["pandas"]
        if isinstance(values, np.ndarray):
            return pandas.DataFrame(values, index=original.index, copy=False)
        return pandas.DataFrame.sparse.from_spmatrix(values, index=original.index)
    if _is(original, "polars", "DataFrame"):
        names = [f"{OUTPUT_PREFIX}{at}" for at in range(values.shape[1])]
        return sys.modules["polars"].from_numpy(values, names, orient="row")
    if is_tensor(original):
        return sys.modules["torch"].from_numpy(values).to(original.device)
    return values
