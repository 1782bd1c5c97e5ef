"""What the three estimators share."""

import sys
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from lowdim.errors import InputTypeError
from lowdim.rows.base import Rows
from lowdim.rows.door import all_points, as_rows
from lowdim.rows.exactness import ALWAYS_EXACT
from lowdim.rows.points import Points
from lowdim.runtime import scalars


def _with_names(X: Any, rows: Rows, points: Points) -> Any:
    """Return something from which scikit-learn reads the right width and names."""
    if rows.columns is None:
        return points
    is_frame = rows.held is not None and hasattr(X, "columns")
    if is_frame and len(X.columns) != rows.width:
        return points
    if is_frame or "pandas" not in sys.modules:
        return X if is_frame else points
    return sys.modules["pandas"].DataFrame(columns=list(rows.columns))


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    random_state: Any
    _columns: tuple[str, ...] | None

    def _validated(self, X: Any, *, fitting: bool) -> Points:
        """Check names and shape. NaN is left to lowdim, which finds it without another pass."""
        if not fitting:
            check_is_fitted(self)
        if sparse.issparse(X) or (isinstance(X, np.ndarray) and not X.dtype.hasobject):
            return self._converted(X, fitting)
        # scikit-learn would round large integers, and knows neither AnnData nor columns of vectors.
        # It holds columns to their names only if those are text.
        is_ours = not (fitting or hasattr(self, "feature_names_in_"))
        try:
            rows = as_rows(X, columns=getattr(self, "_columns", None) if is_ours else None)
        except InputTypeError as error:  # it converts more kinds of column
            points = self._converted(X, fitting)
            if abs(points).max() >= ALWAYS_EXACT:
                raise error
            return points
        points = all_points(rows)
        validate_data(self, _with_names(X, rows, points), reset=fitting, skip_check_array=True)
        if fitting and not hasattr(self, "feature_names_in_"):
            self._columns = rows.columns
        return points

    def _converted(self, X: Any, fitting: bool) -> Points:
        if fitting:
            self._columns = None
        checked = validate_data(self, X, reset=fitting, accept_sparse=True, ensure_all_finite=False)
        return all_points(as_rows(checked))

    def _seed(self) -> int:
        """An integer `random_state` is the seed itself, so it gives the library's own result."""
        if isinstance(self.random_state, Integral):
            return scalars.integer("random_state", self.random_state, 0, scalars.MAX_SEED)
        if isinstance(self.random_state, np.random.Generator):
            return int(self.random_state.integers(1 << 63))
        return int(check_random_state(self.random_state).randint(1 << 63, dtype=np.uint64))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
