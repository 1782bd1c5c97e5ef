"""What the three estimators share."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from lowdim.inputs import scalars


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    random_state: Any

    def _validated(self, X: Any, *, fitting: bool) -> Any:
        """Check names and shape. NaN is left to lowdim, which finds it without another pass."""
        if not fitting:
            check_is_fitted(self)
        return validate_data(self, X, reset=fitting, accept_sparse=True, ensure_all_finite=False)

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
