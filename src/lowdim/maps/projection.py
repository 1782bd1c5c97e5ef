"""The map that users hold."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from lowdim.errors import InputError, InputTypeError
from lowdim.maps import applying, storage
from lowdim.maps.families import FAMILIES
from lowdim.maps.fitted import Fit, Fitted
from lowdim.maps.product import Product
from lowdim.maps.spec import Spec
from lowdim.rows.base import Rows
from lowdim.rows.door import as_rows
from lowdim.rows.points import FLOAT32, FLOAT64, Array, check_shape
from lowdim.rows.tensors import check_tensor, is_tensor
from lowdim.runtime import archives, scalars
from lowdim.runtime.memory import allocate
from lowdim.runtime.threads import Progress, Workers, thread_limit


class Projection(Spec, archives.Saved):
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
        Set by ``reduce(smallest=True)``: a fitted map's `basis`, `eps` and `anchors`.
    columns : sequence of str, optional
        The names of the input's columns, by which `apply` matches those of a frame.
    first_index : {0, 1}, optional
        How the svmlight file that it was made from counted, so that later ones are read alike.

    Examples
    --------
    >>> Projection(1000, 64, seed=1).apply(np.ones((3, 1000), np.float32)).shape
    (3, 64)
    """

    FORMAT = archives.MAP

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
        first_index: int | None = None,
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
            first_index=None
            if first_index is None
            else scalars.integer("first_index", first_index, 0, 1),
        )
        if fit is not None and family != Fitted.name:
            raise InputError(f"the {family} family takes no fit")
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

        A random map states no eps, so this is plain arithmetic. A fitted map measures a sample of
        the rows, and gives a `DistortionWarning` with the share that is outside its eps.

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
        workers = Workers(scalars.threads(threads), progress, "projecting")
        if is_tensor(X):
            if out is not None:
                raise InputTypeError("out is for NumPy arrays; a tensor's result is a new tensor")
            return _multiply_tensor(self._product(offset, _tensor_width(X, "X"), workers), X)
        with thread_limit(workers.threads):
            wanted = self.columns if offset is None else None
            rows = as_rows(X, columns=wanted, exact=False, or_vector=True)
            if rows.held is None and (offset is not None or out is not None):
                raise InputTypeError(
                    "offset and out are for rows in memory, not for Dask or a file"
                )
            product = self._product(offset, rows.width, workers)
            if offset is not None and self.columns is not None and rows.columns is not None:
                rows = as_rows(
                    X, columns=self.columns[product.columns], exact=False, or_vector=True
                )
            if out is None:
                return rows.wrap(self._images(product, rows, None))
            shape = (self.k,) if rows.is_vector else (rows.shape[0], self.k)
            _check_out(out, shape, self.dtype_for(rows.dtype))
            images = self._images(product, rows, out).whole()
        if not np.may_share_memory(images, out):
            out[...] = images.reshape(shape)
        return out

    def _images(self, product: Product, rows: Rows, out: Array | None) -> Rows:
        if self.fit is None or product.width < self.d:
            return applying.multiply(product, rows, out)
        from lowdim.maps import new_rows  # it loads kernels, which planning must not

        if rows.is_lazy:
            return new_rows.project_lazily(self, rows, product.workers)
        images = applying.multiply(product, rows, out)
        new_rows.warn_of_new_rows(self, rows, images)
        return images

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
        product = Product(self, first, width, True, workers)
        if is_tensor(Y):
            self._require_k(_tensor_width(Y, "Y"))
            return _multiply_tensor(product, Y)
        with thread_limit(workers.threads):
            rows = as_rows(Y, "Y", exact=False, or_vector=True)
            self._require_k(rows.width)
            return rows.wrap(applying.multiply(product, rows.in_whole_rows()))

    def matrix(self, dtype: DTypeLike = np.float64) -> Array:
        """Return the dense k x d matrix, scale included, in float64 or float32."""
        if np.dtype(dtype) not in (FLOAT32, FLOAT64):
            raise InputTypeError(f"dtype must be float32 or float64, got {np.dtype(dtype)}")
        matrix = allocate(self.k, self.d, dtype)
        FAMILIES[self.family].fill_matrix(self, matrix, Workers())
        return matrix

    def _describe(self) -> archives.Description:
        return storage.describe(self)

    @classmethod
    def _restore(cls, description: archives.Description) -> Self:
        return cls(**storage.arguments_of(description))

    def _require_k(self, width: int) -> None:
        if width != self.k:
            raise InputError(f"Y has {width:,} columns but this map's k is {self.k:,}")

    def require_width(self, width: int) -> None:
        if width != self.d:
            hint = "; for a block of columns, pass offset=" if width < self.d else ""
            raise InputError(f"X has {width:,} columns but this map's d is {self.d:,}{hint}")

    def _product(self, offset: int | None, width: int, workers: Workers) -> Product:
        if offset is None:
            self.require_width(width)
            return Product(self, 0, width, False, workers)
        offset = scalars.integer("offset", offset, 0)
        if offset + width > self.d:
            raise InputError(
                f"{width:,} columns from offset {offset:,} run past this map's d of {self.d:,}"
            )
        return Product(self, offset, width, False, workers)


def _tensor_width(tensor: Any, name: str) -> int:
    check_tensor(tensor, name)
    check_shape(tuple(tensor.shape), name)
    return int(tensor.shape[-1])


def _multiply_tensor(product: Product, tensor: Any) -> Any:
    """A tensor does not become rows, as it must stay on its device and in its graph."""
    from lowdim.maps import tensors

    return tensors.multiply(product, tensor)


def _check_out(out: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if not isinstance(out, np.ndarray):
        raise InputTypeError(f"out must be a NumPy array, got {type(out).__name__}")
    if out.dtype != dtype:
        raise InputTypeError(f"out must be {dtype} for this input, got {out.dtype}")
    if out.shape != shape:
        raise InputError(f"out must have shape {shape}, got {out.shape}")
    if not out.flags.writeable:
        raise InputError("out is read-only")


from_description = Projection._restore  # as pickles of releases 0.1 and 0.2 name it
