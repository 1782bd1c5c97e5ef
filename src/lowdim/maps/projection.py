"""The map that users hold."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from lowdim.inputs import containers, scalars
from lowdim.inputs.points import (
    FLOAT32,
    FLOAT64,
    Array,
    Points,
    as_points_or_vector,
    check_shape,
    require_finite,
)
from lowdim.inputs.sources import as_source
from lowdim.maps import storage
from lowdim.maps.families import FAMILIES
from lowdim.maps.fitted import Fit, Fitted
from lowdim.maps.identity import Identity
from lowdim.maps.product import Product
from lowdim.maps.spec import Spec
from lowdim.runtime.files import Destination, PathLike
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
    fit : optional
        Set by ``reduce(smallest=True)``: the stored `basis` of a fitted map, and its `eps`.
    columns : sequence of str, optional
        The names of the input's columns, by which `apply` matches those of a frame.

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
        fit: Fit | None = None,
        columns: Iterable[str] | None = None,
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
            fit=fit,
            columns=None if columns is None else scalars.names("columns", columns, d),
        )
        if fit is not None and family != Fitted.name:
            raise ValueError(f"the {family} family takes no fit")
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
        X : array, SciPy sparse matrix, frame or tensor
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
        if type(X) is not np.ndarray and (source := as_source(X)):
            if offset is not None or out is not None:
                raise TypeError("offset and out are for rows in memory, not for Dask or a file")
            images = source.project(self, scalars.threads(threads), progress)
            return images if source is X else source.like(images)
        workers = Workers(scalars.threads(threads), progress, "projecting")

        def product_for(width: int) -> Product:
            return Product(self, self._first_column(offset, width), width, False, workers)

        if self.columns is not None and offset is None:
            X = containers.in_order(X, self.columns, "X")
        return _multiply(X, "X", product_for, out)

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
        first = scalars.integer("offset", offset, 0, self.d - 1)
        rest = self.d - first
        width = rest if width is None else scalars.integer("width", width, 1, rest)
        workers = Workers(scalars.threads(threads), progress, "lifting")

        def product_for(given: int) -> Product:
            if given != self.k:
                raise ValueError(f"Y has {given:,} columns but this map's k is {self.k:,}")
            return Product(self, first, width, True, workers)

        return _multiply(Y, "Y", product_for, None)

    def matrix(self, dtype: DTypeLike = np.float64) -> Array:
        """Return the dense k x d matrix, scale included, in float64 or float32."""
        if np.dtype(dtype) not in (FLOAT32, FLOAT64):
            raise TypeError(f"dtype must be float32 or float64, got {np.dtype(dtype)}")
        matrix = allocate(self.k, self.d, dtype)
        FAMILIES[self.family].fill_matrix(self, matrix, Workers())
        return matrix

    def save(self, path: Destination) -> None:
        """Write the map's description, and a fitted map's basis, for `lowdim.load`."""
        storage.write(self, path)

    def __reduce__(self) -> tuple[Callable[[Any], "Projection"], tuple[Any]]:
        return from_description, (storage.describe(self),)

    def require_width(self, width: int) -> None:
        if width != self.d:
            hint = "; for a block of columns, pass offset=" if width < self.d else ""
            raise ValueError(f"X has {width:,} columns but this map's d is {self.d:,}{hint}")

    def _first_column(self, offset: int | None, width: int) -> int:
        if offset is None:
            self.require_width(width)
            return 0
        offset = scalars.integer("offset", offset, 0)
        if offset + width > self.d:
            raise ValueError(
                f"{width:,} columns from offset {offset:,} run past this map's d of {self.d:,}"
            )
        return offset


def _multiply(
    data: Any, name: str, product_for: Callable[[int], Product], out: Array | None
) -> Any:
    """Multiply whatever was given by the product for its width, and answer in kind."""
    if containers.is_tensor(data):
        from lowdim.maps import tensors

        if out is not None:
            raise TypeError("out is for NumPy arrays; a tensor's result is a new tensor")
        containers.check_tensor(data, name)
        check_shape(tuple(data.shape), name)
        return tensors.multiply(product_for(data.shape[-1]), data)

    x, is_vector = as_points_or_vector(data, name)
    product = product_for(x.shape[1])
    dtype, spec = product.spec.dtype_for(x.dtype), product.spec
    shape = (product.outer,) if is_vector else (x.shape[0], product.outer)
    if out is not None:
        _check_out(out, shape, dtype)
    elif spec.family == Identity.name and not (isinstance(x, np.ndarray) or product.adjoint):
        require_finite(x)
        kept = Identity.keep_sparse(spec, x, product.offset, dtype)
        return kept.reshape(shape) if is_vector else containers.like(data, kept)
    rows = _rows_to_fill(out, x, product.outer, dtype)
    product.fill(x, rows)
    product.require_finite(x, rows)
    if out is None:
        return rows[0] if is_vector else containers.like(data, rows)
    if not np.may_share_memory(rows, out):
        out[...] = rows.reshape(shape)
    return out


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


def from_description(description: Any) -> Projection:
    """Rebuild a map from `storage.describe`. Pickles name this function, so it cannot move."""
    return Projection(**storage.arguments_of(description))


def load(path: PathLike) -> Projection:
    """Read a map that `Projection.save` wrote. Nothing in the file is executed."""
    try:
        return from_description(storage.read(path))
    except (ValueError, TypeError) as error:
        raise ValueError(f"cannot load a map from {path}: {error}") from error
