"""Rows on which rounding goes wrong, and every order of precisions that a processor may take."""

import contextlib

import numpy as np
import pytest

from lowdim.geometry.precision import Precision


def _near_duplicates(random, X):
    X[1::2] = X[: len(X) // 2 * 2 : 2] * (1 + 1e-6 * random.standard_normal(X[1::2].shape))
    return X


def _one_far_value(random, X):
    X[len(X) // 2, 0] = 1e30
    return X


DATA = {
    "plain": lambda random, X: X,
    "duplicates": lambda random, X: X[random.integers(len(X) // 2 + 1, size=len(X))],
    "near-duplicates": _near_duplicates,
    "large offset": lambda random, X: X + 1e6,
    "tight, far clusters": lambda random, X: X * 1e-3 + random.integers(3, size=(len(X), 1)) * 1e3,
    "mostly zero": lambda random, X: X * (random.random(X.shape) < 0.05),
    "mixed sizes": lambda random, X: X * 10.0 ** random.integers(-25, 25, (len(X), 1)),
    "one far value": _one_far_value,
    "one large column": lambda random, X: X * (1 + 1e7 * np.eye(1, X.shape[1])),
    # Every value of such a row rounds the same way, which is the worst case of the bounds.
    "constant rows": lambda random, X: X[:, :1] + 3 * np.eye(1, X.shape[1]),
}

LADDERS = [("int8", "int16", "float64"), ("int16", "float64"), ("float32", "float64")]


@contextlib.contextmanager
def using(ladder):
    """Give dense rows these precisions. Every kernel runs on any processor, if slowly."""
    with pytest.MonkeyPatch.context() as patch:
        precisions = tuple(map(Precision, ladder))
        patch.setattr("lowdim.geometry.base.dense_precisions", lambda *_: precisions)
        yield
