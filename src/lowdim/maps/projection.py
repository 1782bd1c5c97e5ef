"""The map that users hold."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from lowdim.errors import OutputOverflowError
from lowdim.inputs import containers, scalars
from lowdim.inputs.points import (
    FLOAT32,
    FLOAT64,
    Array,
    Points,
    as_points_or_vector,
    require_finite,
    working_dtype,
)
from lowdim.maps import storage
from lowdim.maps.families import FAMILIES
from lowdim.maps.identity import Identity
from lowdim.maps.spec import Spec
from lowdim.maps.tiles import MEMORY_SECONDS
from lowdim.runtime.blocks import row_blocks
from lowdim.runtime.files import PathLike
from lowdim.runtime.memory import allocate
from lowdim.runtime.threads import Progress, Workers


class Projection(Spec):
    """A random linear map from `d` dimensions to `k`, whose entries follow from its seed.

    It is an immutable value: equal arguments give the same map on every machine.

    Parameters
    ----------
    d, k : int
        The width of the input (up to 2**63) and of the output.
    family : str
        The law of the entries; see docs/families.md.
    seed : int
        From 0 to 2**64 - 1.
    scale : float, optional
        Multiplies the entries, which have variance 1. The default, ``1 / sqrt(k)``, keeps squared
        distances right on average.
    sparsity : int, optional
        The non-zeros in each column, for the sparse family.
    precision : {"auto", "float64"}
        "auto" computes in the input's type. `reduce` sets "float64" where float32 broke eps.

    Examples
    --------
    >>> Projection(1000, 64, seed=1).apply(np.ones((3, 1000), np.float32)).shape
    (3, 64)
    """

    def __init__(
        self,
        d: int,
        k: int,
        family: str = "rademacher",
        seed: int = 0,
        *,
        scale: float | None = None,
        sparsity: int | None = None,
        precision: str = "auto",
    ) -> None:
        kind = FAMILIES[scalars.choice("family", family, FAMILIES)]
        k = scalars.integer("k", k, highest=scalars.MAX_K)
        spec = Spec(
            d=scalars.integer("d", d),
            k=k,
            family=family,
            seed=scalars.seed(seed),
            scale=kind.default_scale(k) if scale is None else scalars.positive("scale", scale),
            sparsity=None if sparsity is None else scalars.integer("sparsity", sparsity, 1, k),
            precision=scalars.choice("precision", precision, ("auto", "float64")),
        )
        super().__init__(**vars(kind.complete(spec)))

    def apply(
        self,
        X: Any,
        *,
        offset: int | None = None,
        out: Array | None = None,
        threads: int | None = None,
        progress: Progress | None = None,
    ) -> Any:
        """Project one vector or rows.

        Parameters
        ----------
        X : array, SciPy sparse matrix or frame
            Of width `d` exactly, unless `offset` is given.
        offset : int, optional
            `X` holds the columns from here on of a wider input. The blocks' results add up.
        out : ndarray, optional
            Receives the result; it must have the result's shape and dtype.
        threads : int, optional
            By default, every core that the process may use.
        progress : callable, optional
            Called with the name of the stage and the share of it that is done.
        """
        x, is_vector = as_points_or_vector(X)
        offset = self._first_column(offset, x.shape[1])
        workers = Workers(scalars.threads(threads), progress, "projecting")
        family, dtype = FAMILIES[self.family], self._dtype_for(x)
        if isinstance(family, Identity) and not isinstance(x, np.ndarray) and out is None:
            require_finite(x)
            kept = family.keep_sparse(self, x, offset, dtype)
            return kept.reshape(self.k) if is_vector else containers.like(X, kept)
        shape = (self.k,) if is_vector else (x.shape[0], self.k)
        if out is not None:
            _check_out(out, shape, dtype)
        rows = _rows_to_fill(out, x, self.k, dtype)
        if isinstance(x, np.ndarray):
            family.apply_dense(self, x, offset, rows, workers)
        else:
            family.apply_sparse(self, x, offset, rows, workers)
        _require_finite_result(rows, x, "X", workers)
        if out is None:
            return rows[0] if is_vector else containers.like(X, rows)
        if not np.may_share_memory(rows, out):
            out[...] = rows.reshape(shape)
        return out

    def adjoint(
        self,
        Y: Any,
        *,
        offset: int = 0,
        width: int | None = None,
        threads: int | None = None,
        progress: Progress | None = None,
    ) -> Any:
        """Return ``Y @ matrix()``, or its `width` columns from `offset` on.

        This is the transpose of the map, not its inverse.
        """
        y, is_vector = as_points_or_vector(Y, "Y")
        if y.shape[1] != self.k:
            raise ValueError(f"Y has {y.shape[1]:,} columns but this map's k is {self.k:,}")
        offset = scalars.integer("offset", offset, 0, self.d - 1)
        rest = self.d - offset
        width = rest if width is None else scalars.integer("width", width, 1, rest)
        workers = Workers(scalars.threads(threads), progress, "lifting")
        rows, family = allocate(y.shape[0], width, self._dtype_for(y)), FAMILIES[self.family]
        if isinstance(y, np.ndarray):
            family.adjoint(self, y, offset, rows, workers)
        else:
            for part in row_blocks(y.shape[0], self.k, 1 << 24):
                family.adjoint(self, y[part].toarray(), offset, rows[part], workers.silent())
        _require_finite_result(rows, y, "Y", workers)
        return rows[0] if is_vector else containers.like(Y, rows)

    def matrix(self, dtype: DTypeLike = np.float64) -> Array:
        """Return the dense k x d matrix, scale included, in float64 or float32."""
        if np.dtype(dtype) not in (FLOAT32, FLOAT64):
            raise TypeError(f"dtype must be float32 or float64, got {np.dtype(dtype)}")
        matrix = allocate(self.k, self.d, dtype)
        FAMILIES[self.family].fill_matrix(self, matrix, Workers())
        return matrix

    def save(self, path: PathLike) -> None:
        """Write the map's description, a few lines of JSON, for `lowdim.load`."""
        storage.write(self, path)

    def __reduce__(self) -> tuple[Callable[[Any], "Projection"], tuple[Any]]:
        return from_description, (storage.describe(self),)

    def _dtype_for(self, points: Points) -> np.dtype[Any]:
        return FLOAT64 if self.precision == "float64" else working_dtype(points.dtype)

    def _first_column(self, offset: int | None, width: int) -> int:
        if offset is None:
            if width != self.d:
                hint = "; for a block of columns, pass offset=" if width < self.d else ""
                raise ValueError(f"X has {width:,} columns but this map's d is {self.d:,}{hint}")
            return 0
        offset = scalars.integer("offset", offset, 0)
        if offset + width > self.d:
            raise ValueError(
                f"{width:,} columns from offset {offset:,} run past this map's d of {self.d:,}"
            )
        return offset


def _check_out(out: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, got {type(out).__name__}")
    if out.dtype != dtype:
        raise TypeError(f"out must be {dtype} for this input, got {out.dtype}")
    if out.shape != shape:
        raise ValueError(f"out must have shape {shape}, got {out.shape}")
    if not out.flags.writeable:
        raise ValueError("out is read-only")


def _rows_to_fill(out: Array | None, x: Points, k: int, dtype: np.dtype[Any]) -> Array:
    """Return `out` as rows if kernels can safely write straight into it, or else new rows."""
    source = x if isinstance(x, np.ndarray) else x.data
    if out is not None and out.flags.carray and not np.may_share_memory(out, source):
        return np.asarray(out).reshape(-1, k)
    return allocate(x.shape[0], k, dtype)


def _require_finite_result(result: Array, source: Points, name: str, workers: Workers) -> None:
    """NaN and infinity reach the result, which is the cheaper of the two to search."""

    def check(rows: slice) -> None:
        if not np.isfinite(result[rows]).all():
            require_finite(source, name)
            way_out = "convert it to float64" if result.dtype == FLOAT32 else "scale it down"
            raise OutputOverflowError(f"the sums of {name} overflow {result.dtype}; {way_out}")

    workers.silent().each(check, row_blocks(*result.shape), result.size * MEMORY_SECONDS)


def from_description(description: Any) -> Projection:
    """Rebuild a map from `storage.describe`. Pickles name this function, so it cannot move."""
    return Projection(**storage.arguments_of(description))


def load(path: PathLike) -> Projection:
    """Read a map that `Projection.save` wrote. Nothing in the file is executed."""
    try:
        return from_description(storage.read(path))
    except (ValueError, TypeError) as error:
        raise ValueError(f"cannot load a map from {path}: {error}") from error
