"""Telling from their codes that later rows are unlike those that the encoder was fitted on."""

import math
import warnings

import numpy as np

from lowdim.compression.storage import Fitted
from lowdim.compression.tables import Tables
from lowdim.errors import DriftWarning
from lowdim.rows.base import Rows
from lowdim.rows.points import FLOAT32, Array
from lowdim.runtime.blocks import ceil_div

_WATCHED_ROWS = 1024  # of a batch
_SOMEWHAT, _FAR = 1.2, 2  # times the fitted rows' 90% and 99% quantiles of error
_PAIRS, _LEAST_PAIRS = 64, 15
_ALIKE = 0.2  # the cosine of two residuals; that of unrelated rows is near 0


@np.errstate(over="ignore")
def likely_errors(tables: Tables, data: Array) -> Array:
    """The scale of each row's error in a product with a query like itself."""
    factors = tables.factors(data)
    own_lengths = factors.run_lengths / np.sqrt([1 + run.squared_tangent for run in tables.runs])
    return np.asarray(np.hypot.reduce(factors.noises(tables.runs) * own_lengths, axis=1))


def _are_imprecise(fitted: Fitted, data: Array) -> bool:
    errors, (usual, rare) = likely_errors(fitted.tables, data), fitted.usual_errors
    chance = 1 / math.sqrt(len(errors))
    many_somewhat = np.mean(errors > _SOMEWHAT * usual) > 0.25 + 1.3 * chance
    return bool(many_somewhat or np.mean(errors > _FAR * rare) > 0.1 + 0.5 * chance)


def _are_crowded(tables: Tables, data: Array) -> bool:
    """Whether the bits go to what the rows share, and not to what tells them apart."""
    distinct = np.unique(data[:: ceil_div(len(data), 2 * _PAIRS)], axis=0)
    if len(distinct) < 2 * _LEAST_PAIRS:
        return False
    distinct = np.random.default_rng(0).permutation(distinct)
    factors = tables.factors(distinct)
    shares = factors.run_lengths / np.maximum(factors.lengths, 1e-300)[:, None]
    residuals = tables.coordinates(distinct, shares, FLOAT32)
    return bool(np.median(np.einsum("ij,ij->i", residuals[1:], residuals[:-1])) > _ALIKE)


def warn_of_drift(fitted: Fitted, data: Rows) -> None:
    n = data.shape[0]
    some = np.asarray(data.take(np.arange(0, n, ceil_div(n, _WATCHED_ROWS))))
    if _are_crowded(fitted.tables, some):
        cause = "these rows lie together, away from"
    elif _are_imprecise(fitted, some):
        cause = "many of these rows are coded less precisely than"
    else:
        return
    warnings.warn(
        f"{cause} those that the encoder was fitted on, so recall will be lower than it measured. "
        "Their intervals still hold. Check that they are scaled alike, or compress all rows afresh",
        DriftWarning,
        stacklevel=3,
    )
