"""In place of `GaussianRandomProjection` and `SparseRandomProjection`."""

import warnings
from typing import Any, Self

import numpy as np
from scipy import linalg, sparse
from sklearn.exceptions import DataDimensionalityWarning
from sklearn.utils.validation import check_array, check_is_fitted

from lowdim.inputs import scalars
from lowdim.inputs.points import Array, as_points, require_finite
from lowdim.planning.solve import plan
from lowdim.reduction.reduce import reduce
from lowdim.runtime.blocks import length, row_blocks
from lowdim.sklearn.base import Transformer


class RandomProjection(Transformer):
    """Reduce dimension with a map that is only a seed.

    Parameters
    ----------
    n_components : int or "auto"
        "auto" plans the least that proves `eps`, and keeps the features if that is not fewer.
    eps : float
        The allowed change in squared distances. Used only with "auto".
    delta, family
        As in `lowdim.plan`.
    smallest : bool
        Fit the map to the training rows, as `lowdim.reduce` does. It promises nothing for others.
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
        points = as_points(self._validated(X, fitting=True))
        require_finite(points)
        self._fit(points)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        self._fit(points := self._validated(X, fitting=True))
        return self._apply(points)

    def transform(self, X: Any) -> Array:
        return self._apply(self._validated(X, fitting=False))

    def inverse_transform(self, X: Any) -> Array:
        """Return the shortest rows that `transform` would send to `X`."""
        check_is_fitted(self)
        images = check_array(X, accept_sparse="csr", dtype=[np.float64, np.float32])
        if images.shape[1] != self.n_components_:
            raise ValueError(f"X has {images.shape[1]:,} columns, not {self.n_components_:,}")
        if hasattr(self, "inverse_components_"):
            return np.asarray(images @ self.inverse_components_.T)
        lifted = self.projection_.adjoint(images @ self._inverse_gram())
        return np.asarray(lifted, images.dtype)

    @property
    def components_(self) -> Array:
        check_is_fitted(self)
        return self.projection_.matrix(self._dtype)

    def _fit(self, points: Any) -> None:
        wanted: dict[str, Any] = {"delta": self.delta, "family": self.family}
        if isinstance(self.n_components, str):
            scalars.choice("n_components, unless it is an integer,", self.n_components, ["auto"])
            wanted["eps"] = self.eps
        else:
            wanted["k"] = scalars.integer("n_components", self.n_components)
        n, d = points.shape
        if self.smallest and self.n_samples is not None:
            raise ValueError("smallest fits only the rows that it sees; leave n_samples out")
        if self.smallest:
            result = reduce(points, **wanted, seed=self._seed(), smallest=True)
            self.plan_, self.projection_ = result.plan, result.projection
        else:
            n = (
                n
                if self.n_samples is None
                else max(n, scalars.integer("n_samples", self.n_samples))
            )
            self.plan_ = plan(n, d, **wanted, dtype=points.dtype)
            self.projection_ = self.plan_.reducing_projection(self._seed(), wanted.get("k"))
        self.n_components_ = self._n_features_out = self.projection_.k
        if self.projection_.family == "identity" and wanted.get("k") != d:
            message = (
                f"{self.plan_.k:,} components are not fewer than {d:,} features, which are kept"
            )
            warnings.warn(message, DataDimensionalityWarning, stacklevel=3)
        self._dtype = self.projection_.dtype_for(points.dtype)
        self.__dict__.pop("inverse_components_", None)  # of an earlier fit
        if self.compute_inverse_components:
            inverse = self.projection_.adjoint(self._inverse_gram())
            self.inverse_components_ = inverse.astype(self._dtype, copy=False).T

    def _apply(self, points: Any) -> Array:
        images = self.projection_.apply(points)
        return images if isinstance(images, np.ndarray) else np.asarray(images.toarray())

    def _inverse_gram(self) -> Array:
        """The pseudo-inverse of A is A' (A A')^+, and A A' is summed by blocks of columns."""
        p, k = self.projection_, self.n_components_
        gram = np.zeros((k, k))
        for part in row_blocks(p.d, k, 1 << 23):
            units, block = sparse.eye_array(length(part), format="csr"), np.empty((length(part), k))
            p.apply(units, offset=part.start, out=block)
            gram += block.T @ block
        return np.asarray(linalg.pinvh(gram))
