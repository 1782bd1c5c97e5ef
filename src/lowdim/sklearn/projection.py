"""In place of `GaussianRandomProjection` and `SparseRandomProjection`."""

import warnings
from typing import Any, Self

import numpy as np
from scipy import linalg, sparse
from sklearn.exceptions import DataDimensionalityWarning
from sklearn.utils.validation import check_array, check_is_fitted

from lowdim.errors import DistortionWarning, InputError
from lowdim.maps.new_rows import warn_of_new_rows
from lowdim.maps.projection import Projection
from lowdim.planning.solve import plan
from lowdim.reduction.guard import Guard, Promise
from lowdim.reduction.precision import Guarded, in_enough_precision, project_guarded
from lowdim.reduction.reduce import reduce
from lowdim.rows.base import Rows
from lowdim.rows.memory import MemoryRows
from lowdim.rows.points import Array, dense
from lowdim.runtime import scalars
from lowdim.runtime.blocks import length, row_blocks
from lowdim.runtime.callers import caller_level
from lowdim.runtime.threads import Workers
from lowdim.sklearn.base import Transformer


def _warn(failures: tuple[str, ...]) -> None:
    for failure in failures:
        warnings.warn(failure, DistortionWarning, caller_level())


class RandomProjection(Transformer):
    """Reduce dimension with a map that is only a seed.

    The output is float64 where float32 rounding would break eps.

    Parameters
    ----------
    n_components : int or "auto"
        "auto" plans the least that proves `eps`, and keeps the features if that is not fewer.
    eps : float
        The allowed change in squared distances. Used only with "auto".
    delta, family
        As in `lowdim.plan`.
    smallest : bool
        Fit the map to the training rows, as `lowdim.reduce` does. `transform` warns
        of the share of other rows' pairs that it does not keep.
    n_samples : int, optional
        How many rows the guarantee must cover, if `fit` sees only some of them.
    compute_inverse_components : bool
        Store the pseudo-inverse in `fit`; otherwise each `inverse_transform` works it out.
    random_state : int, RandomState, Generator or None

    Attributes
    ----------
    n_components_ : int
    projection_ : Projection
    plan_ : Plan
    components_ : ndarray of shape (n_components_, n_features_in_)
        Drawn each time that it is read.
    inverse_components_ : ndarray of shape (n_features_in_, n_components_)

    Examples
    --------
    >>> RandomProjection(eps=0.5, random_state=0).fit_transform(np.eye(100, 5000)).shape
    (100, 253)
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        eps: float = 0.1,
        delta: float = 0.01,
        family: str = "auto",
        smallest: bool = False,
        n_samples: int | None = None,
        compute_inverse_components: bool = False,
        random_state: Any = None,
    ) -> None:
        self.n_components, self.eps, self.delta, self.family = n_components, eps, delta, family
        self.smallest, self.n_samples = smallest, n_samples
        self.compute_inverse_components, self.random_state = (
            compute_inverse_components,
            random_state,
        )

    def fit(self, X: Any, y: Any = None) -> Self:
        rows = MemoryRows(self._validated(X, fitting=True))
        if self.smallest:
            self._fit_smallest(rows)
            return self
        guard, planned = Guard(rows, Workers()), self._plan(rows)

        def attempt(projection: Projection) -> Projection:
            guard.fingerprints(projection)  # finds NaN, even where there is no pair to guard
            _warn(guard.review(projection, self._promise()))
            return projection

        self._adopt(in_enough_precision(rows, planned, attempt)[0], rows)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        rows = MemoryRows(self._validated(X, fitting=True))
        if self.smallest:
            return self._fit_smallest(rows)
        result = self._project(self._plan(rows), rows)
        self._adopt(result.projection, rows)
        return dense(result.images.whole())

    def transform(self, X: Any) -> Array:
        rows = MemoryRows(self._validated(X, fitting=False))
        result = self._project(self.projection_, rows)
        warn_of_new_rows(result.projection, rows, result.images)
        return dense(result.images.whole())

    def inverse_transform(self, X: Any) -> Array:
        """Return the shortest rows that `transform` would send to `X`."""
        check_is_fitted(self)
        images = check_array(X, accept_sparse="csr", dtype=[np.float64, np.float32])
        if images.shape[1] != self.n_components_:
            raise InputError(f"X has {images.shape[1]:,} columns, not {self.n_components_:,}")
        if hasattr(self, "inverse_components_"):
            return np.asarray(images @ self.inverse_components_.T)
        lifted = self.projection_.adjoint(images @ self._inverse_gram())
        return np.asarray(lifted, images.dtype)

    @property
    def components_(self) -> Array:
        check_is_fitted(self)
        return self.projection_.matrix(self._dtype)

    def __dir__(self) -> list[str]:
        # scikit-learn reads every listed attribute to display an estimator, and this one is drawn.
        names = (name for name in object.__dir__(self) if name != "components_")
        return [name for name in names if hasattr(self, name)]

    def _wanted(self) -> dict[str, Any]:
        wanted: dict[str, Any] = {"delta": self.delta, "family": self.family}
        if not isinstance(self.n_components, str):
            return wanted | {"k": scalars.integer("n_components", self.n_components)}
        scalars.choice("n_components, unless it is an integer,", self.n_components, ["auto"])
        return wanted | {"eps": self.eps}

    def _promise(self) -> Promise:
        return Promise.of(self.plan_, is_binding=isinstance(self.n_components, str))

    def _plan(self, rows: Rows) -> Projection:
        (n, d), wanted = rows.shape, self._wanted()
        if self.n_samples is not None:
            n = max(n, scalars.integer("n_samples", self.n_samples))
        self.plan_ = plan(n, d, **wanted, dtype=rows.dtype)
        return self.plan_.reducing_projection(self._seed(), wanted.get("k"))

    def _fit_smallest(self, rows: Rows) -> Array:
        if self.n_samples is not None:
            raise InputError("smallest fits only the rows that it sees; leave n_samples out")
        result = reduce(rows, **self._wanted(), seed=self._seed(), smallest=True)
        self.plan_ = result.plan
        self._adopt(result.projection, rows)
        return dense(result.points)

    def _project(self, projection: Projection, rows: Rows) -> Guarded:
        result = project_guarded(projection, rows, self._promise(), Workers())
        _warn(result.failures)
        return result

    def _adopt(self, projection: Projection, rows: Rows) -> None:
        self.projection_, self._dtype = projection, projection.dtype_for(rows.dtype)
        self.n_components_ = self._n_features_out = projection.k
        if projection.family == "identity" and self.n_components != rows.width:
            k, d = self.plan_.k, rows.width
            message = f"{k:,} components are not fewer than {d:,} features, which are kept"
            warnings.warn(message, DataDimensionalityWarning, caller_level())
        self.__dict__.pop("inverse_components_", None)  # of an earlier fit
        if self.compute_inverse_components:
            inverse = projection.adjoint(self._inverse_gram())
            self.inverse_components_ = inverse.astype(self._dtype, copy=False).T

    def _inverse_gram(self) -> Array:
        """The pseudo-inverse of A is A' (A A')^+, and A A' is summed by blocks of columns."""
        p, k = self.projection_, self.n_components_
        gram = np.zeros((k, k))
        for part in row_blocks(p.d, k, 1 << 23):
            units, block = sparse.eye_array(length(part), format="csr"), np.empty((length(part), k))
            p.apply(units, offset=part.start, out=block)
            gram += block.T @ block
        return np.asarray(linalg.pinvh(gram))
